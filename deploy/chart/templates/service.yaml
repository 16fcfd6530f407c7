apiVersion: v1
kind: Service
metadata:
  name: allot
  namespace: {{ .Release.Namespace | quote }}
  labels:
    {{- include "allot.labels" (list $ "scheduler") | nindent 4 }}
spec:
  selector:
    {{- include "allot.selector" . | nindent 4 }}
  ports:
    - {name: http, port: {{ .Values.http.port }}, targetPort: http}

{{- if and .Values.webhook.enabled (not .Values.shadow) }}
apiVersion: v1
kind: Service
metadata:
  name: allot-webhook
  namespace: {{ .Release.Namespace | quote }}
  labels:
    {{- include "allot.labels" (list $ "webhook") | nindent 4 }}
spec:
  selector:
    {{- include "allot.selector" . | nindent 4 }}
  ports:
    - {name: https, port: {{ .Values.webhook.port }}, targetPort: webhook}
---
# allot keeps its certificates here, and so needs no right to create Secrets.
apiVersion: v1
kind: Secret
metadata:
  name: allot-webhook
  namespace: {{ .Release.Namespace | quote }}
  labels:
    {{- include "allot.labels" (list $ "webhook") | nindent 4 }}
{{- range list "Mutating" "Validating" }}
---
# allot writes the hooks, which follow its settings. Until it runs there are none to refuse a pod.
apiVersion: admissionregistration.k8s.io/v1
kind: {{ . }}WebhookConfiguration
metadata:
  name: allot
  labels:
    {{- include "allot.labels" (list $ "webhook") | nindent 4 }}
  annotations:
    allot.scheduler/service-port: {{ $.Values.webhook.port | quote }}
{{- end }}
{{- end }}

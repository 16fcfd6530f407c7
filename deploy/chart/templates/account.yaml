{{- $held := list }}
{{- range (include "allot.lasting" . | fromJson).items }}
{{- $held = append $held (printf "%s/%s" .kind .metadata.name) }}
{{- end -}}
apiVersion: v1
kind: ServiceAccount
metadata:
  name: allot
  namespace: {{ .Release.Namespace | quote }}
  labels:
    {{- include "allot.labels" (list $ "rights") | nindent 4 }}
  annotations:
    allot.scheduler/holds: {{ join "," $held | quote }}

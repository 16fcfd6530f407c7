{{- if or .Values.settings .Values.kueueConfiguration }}
apiVersion: v1
kind: ConfigMap
metadata:
  name: kai-scheduler-config
  namespace: {{ .Release.Namespace | quote }}
  labels:
    {{- include "allot.labels" (list $ "settings") | nindent 4 }}
data:
  {{- with .Values.settings }}
  config.yaml: |
    {{- toYaml . | nindent 4 }}
  {{- end }}
  {{- with .Values.kueueConfiguration }}
  kueue.yaml: |
    {{- toYaml . | nindent 4 }}
  {{- end }}
{{- end }}
{{- with and (not .Values.shadow) .Values.scheduler.args }}
---
apiVersion: kai.scheduler/v1
kind: SchedulingShard
metadata:
  name: default
  labels:
    {{- include "allot.labels" (list $ "settings") | nindent 4 }}
spec:
  args:
    {{- range $name, $value := . }}
    {{ $name | quote }}: {{ kindIs "string" $value | ternary $value (toJson $value) | quote }}
    {{- end }}
{{- end }}

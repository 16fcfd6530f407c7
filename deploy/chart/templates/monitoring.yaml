{{- if and .Values.serviceMonitor.enabled (.Capabilities.APIVersions.Has "monitoring.coreos.com/v1/ServiceMonitor") }}
apiVersion: monitoring.coreos.com/v1
kind: ServiceMonitor
metadata:
  name: allot
  namespace: {{ .Release.Namespace | quote }}
  labels:
    {{- merge (include "allot.labels" (list $ "monitoring") | fromYaml) .Values.serviceMonitor.labels | toYaml | nindent 4 }}
spec:
  # The rules expect the job "allot".
  jobLabel: app.kubernetes.io/name
  selector:
    matchLabels:
      app.kubernetes.io/name: allot
  endpoints:
    - port: http
      interval: {{ .Values.serviceMonitor.interval }}
      # A series' "namespace" is that of the work, not allot's.
      honorLabels: true
{{- end }}
{{- if and .Values.prometheusRule.enabled (.Capabilities.APIVersions.Has "monitoring.coreos.com/v1/PrometheusRule") }}
---
apiVersion: monitoring.coreos.com/v1
kind: PrometheusRule
metadata:
  name: allot
  namespace: {{ .Release.Namespace | quote }}
  labels:
    {{- merge (include "allot.labels" (list $ "monitoring") | fromYaml) .Values.prometheusRule.labels | toYaml | nindent 4 }}
spec:
  {{- .Files.Get "files/rules.yaml" | fromYaml | toYaml | nindent 2 }}
{{- end }}

{{- if .Values.shardDeployments.enabled }}
{{- if .Values.shadow }}{{ fail "shadow cannot go with shardDeployments.enabled: a shadow makes nothing" }}{{ end }}
# allot makes each shard's Deployment from this. It owns them, so they go when it does.
apiVersion: v1
kind: PodTemplate
metadata:
  name: allot-shard
  namespace: {{ .Release.Namespace | quote }}
  labels:
    {{- include "allot.labels" (list $ "shard") | nindent 4 }}
  annotations:
    allot.scheduler/replicas: {{ .Values.shardDeployments.replicas | quote }}
template:
  {{- include "allot.pod" (list $ "shard") | nindent 2 }}
---
# For Prometheus to find their pods.
apiVersion: v1
kind: Service
metadata:
  name: allot-shards
  namespace: {{ .Release.Namespace | quote }}
  labels:
    {{- include "allot.labels" (list $ "shard") | nindent 4 }}
spec:
  clusterIP: None
  selector:
    app.kubernetes.io/name: allot
    app.kubernetes.io/component: shard
  ports:
    - {name: http, port: {{ .Values.http.port }}, targetPort: http}
{{- end }}

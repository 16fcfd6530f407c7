{{- $persistence := .Values.ledger.persistence -}}
{{- $replicas := .Values.shadow | ternary (min 1 .Values.replicas) .Values.replicas -}}
{{- /* One claim for all would tie the replicas to one node, and they would fail together. */ -}}
apiVersion: apps/v1
kind: {{ $persistence.enabled | ternary "StatefulSet" "Deployment" }}
metadata:
  name: allot
  namespace: {{ .Release.Namespace | quote }}
  labels:
    {{- include "allot.labels" (list $ "scheduler") | nindent 4 }}
spec:
  replicas: {{ $replicas }}
  revisionHistoryLimit: 3
  {{- if $persistence.enabled }}
  serviceName: allot
  podManagementPolicy: Parallel
  volumeClaimTemplates:
    - apiVersion: v1
      kind: PersistentVolumeClaim
      metadata:
        name: ledger
      spec:
        accessModes: [ReadWriteOnce]
        {{- with $persistence.storageClass }}
        storageClassName: {{ quote . }}
        {{- end }}
        resources:
          requests: {storage: {{ $persistence.size }}}
  {{- else }}
  strategy:
    rollingUpdate: {maxSurge: 1, maxUnavailable: 0}
  {{- end }}
  selector:
    matchLabels:
      {{- include "allot.selector" . | nindent 6 }}
  template:
    {{- include "allot.pod" (list $ "scheduler") | nindent 4 }}
{{- if gt (int $replicas) 1 }}
---
apiVersion: policy/v1
kind: PodDisruptionBudget
metadata:
  name: allot
  namespace: {{ .Release.Namespace | quote }}
  labels:
    {{- include "allot.labels" (list $ "scheduler") | nindent 4 }}
spec:
  maxUnavailable: 1
  unhealthyPodEvictionPolicy: AlwaysAllow
  selector:
    matchLabels:
      {{- include "allot.selector" . | nindent 6 }}
{{- end }}

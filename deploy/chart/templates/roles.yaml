apiVersion: rbac.authorization.k8s.io/v1
kind: Role
metadata:
  name: allot
  namespace: {{ .Release.Namespace | quote }}
  labels:
    {{- include "allot.labels" (list $ "rights") | nindent 4 }}
rules:
  - apiGroups: [""]
    resources: [configmaps]
    resourceNames: [kai-scheduler-config]
    verbs: [list, watch]
  {{- if not .Values.shadow }}
  - apiGroups: [coordination.k8s.io]
    resources: [leases]
    verbs: [get, list, watch, create, update]
  {{- if .Values.shardDeployments.enabled }}
  - apiGroups: [""]
    resources: [podtemplates]
    resourceNames: [allot-shard]
    verbs: [list, watch]
  - apiGroups: [apps]
    resources: [deployments]
    verbs: [create, delete]
  {{- end }}
  {{- if .Values.webhook.enabled }}
  - apiGroups: [""]
    resources: [secrets]
    resourceNames: [allot-webhook]
    verbs: [list, watch, update]
  {{- end }}
  {{- end }}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: RoleBinding
metadata:
  name: allot
  namespace: {{ .Release.Namespace | quote }}
  labels:
    {{- include "allot.labels" (list $ "rights") | nindent 4 }}
roleRef: {apiGroup: rbac.authorization.k8s.io, kind: Role, name: allot}
{{ include "allot.subjects" . }}
{{- if and .Values.gpuSharing.enabled (not .Values.shadow) }}
---
# The only place where allot may create pods.
apiVersion: rbac.authorization.k8s.io/v1
kind: Role
metadata:
  name: allot-reservations
  namespace: kai-resource-reservation
  labels:
    {{- include "allot.labels" (list $ "rights") | nindent 4 }}
rules:
  - apiGroups: [""]
    resources: [pods]
    verbs: [create]
---
apiVersion: rbac.authorization.k8s.io/v1
kind: RoleBinding
metadata:
  name: allot-reservations
  namespace: kai-resource-reservation
  labels:
    {{- include "allot.labels" (list $ "rights") | nindent 4 }}
roleRef: {apiGroup: rbac.authorization.k8s.io, kind: Role, name: allot-reservations}
{{ include "allot.subjects" . }}
{{- end }}

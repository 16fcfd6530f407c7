{{- define "allot.rules" -}}
rules:
  # What decisions are made from.
  - apiGroups: [""]
    resources: [nodes, pods, namespaces, limitranges, persistentvolumeclaims, persistentvolumes]
    verbs: [list, watch]
  - apiGroups: [apiextensions.k8s.io]
    resources: [customresourcedefinitions]
    verbs: [list, watch]
  - apiGroups: [scheduling.k8s.io]
    resources: [priorityclasses]
    verbs: [list, watch]
  - apiGroups: [policy]
    resources: [poddisruptionbudgets]
    verbs: [list, watch]
  - apiGroups: [node.k8s.io]
    resources: [runtimeclasses]
    verbs: [list, watch]
  - apiGroups: [storage.k8s.io]
    resources: [storageclasses, csinodes, csidrivers, csistoragecapacities, volumeattachments]
    verbs: [list, watch]
  - apiGroups: [nvidia.com]
    resources: [clusterpolicies]
    verbs: [list, watch]

  # Placing and evicting.
  - apiGroups: [""]
    resources: [pods]
    verbs: [get, patch, delete]
  - apiGroups: [""]
    resources: [pods/binding, pods/eviction]
    verbs: [create]
  - apiGroups: [""]
    resources: [pods/status, persistentvolumeclaims, persistentvolumes]
    verbs: [patch]
  - apiGroups: [events.k8s.io]
    resources: [events]
    verbs: [create]
  - apiGroups: [scheduling.k8s.io]
    resources: [priorityclasses]
    verbs: [create]

  # KAI's kinds.
  - apiGroups: [scheduling.run.ai]
    resources: [queues, podgroups]
    verbs: [list, watch, patch]
  - apiGroups: [scheduling.run.ai]
    resources: [podgroups]
    verbs: [create]
  - apiGroups: [scheduling.run.ai]
    resources: [queues/status, podgroups/status]
    verbs: [patch]
  - apiGroups: [kai.scheduler]
    resources: [schedulingshards, topologies]
    verbs: [list, watch]
  - apiGroups: [kai.scheduler]
    resources: [schedulingshards/status]
    verbs: [patch]

  # Run:ai's kinds, and the namespaces of Projects.
  - apiGroups: [run.ai]
    resources: [projects, departments]
    verbs: [list, watch, patch]
  - apiGroups: [run.ai]
    resources: [projects/status, departments/status]
    verbs: [patch]
  - apiGroups: [""]
    resources: [namespaces]
    verbs: [create, patch]
  - apiGroups: [""]
    resources: [namespaces]
    resourceNames: [{{ .Release.Namespace | quote }}]
    verbs: [get]

  # Kueue's kinds. The first four are patched to remove the finalizers that Kueue left.
  - apiGroups: [kueue.x-k8s.io]
    resources: [clusterqueues, resourceflavors, admissionchecks, topologies]
    verbs: [list, watch, patch]
  - apiGroups: [kueue.x-k8s.io]
    resources: [localqueues, cohorts, workloadpriorityclasses]
    verbs: [list, watch]
  - apiGroups: [kueue.x-k8s.io]
    resources: [workloads]
    verbs: [get, list, watch, create, patch, delete]
  - apiGroups: [kueue.x-k8s.io]
    resources:
      - workloads/status
      - clusterqueues/status
      - localqueues/status
      - cohorts/status
      - admissionchecks/status
    verbs: [patch]
  - apiGroups: [admissionregistration.k8s.io]
    resources: [mutatingwebhookconfigurations, validatingwebhookconfigurations]
    resourceNames: [kueue-mutating-webhook-configuration, kueue-validating-webhook-configuration]
    verbs: [list, watch]

  # Workloads are followed. Those with a switch are stopped and resumed, and those that are admitted
  # whole are deleted when their retention has passed.
  {{- .Files.Get "files/kind-rights.yaml" | trim | nindent 2 }}
  - apiGroups: [batch]
    resources: [jobs/status]
    verbs: [patch]
  - apiGroups: [trainer.kubeflow.org]
    resources: [trainjobs/status]
    verbs: [patch]

  # Who may see the dashboard.
  - apiGroups: [authentication.k8s.io]
    resources: [tokenreviews]
    verbs: [create]
  - apiGroups: [authorization.k8s.io]
    resources: [subjectaccessreviews]
    verbs: [create]
  - apiGroups: [discovery.k8s.io]
    resources: [endpointslices]
    resourceNames: [kubernetes]
    verbs: [list, watch]
  {{- if .Values.gpuSharing.enabled }}

  # A pod with a fraction learns its GPU from a ConfigMap of its own.
  - apiGroups: [""]
    resources: [configmaps]
    verbs: [create, patch]
  {{- end }}
  {{- if .Values.webhook.enabled }}

  # Its own two configurations, which it cannot make again once they are uninstalled.
  - apiGroups: [admissionregistration.k8s.io]
    resources: [mutatingwebhookconfigurations, validatingwebhookconfigurations]
    resourceNames: [allot]
    verbs: [list, watch, update]
  {{- end }}
{{- end -}}
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata:
  name: allot
  labels:
    {{- include "allot.labels" (list $ "rights") | nindent 4 }}
{{- if .Values.shadow }}
rules:
  {{- range (include "allot.rules" . | fromYaml).rules }}
  {{- if has "watch" .verbs }}
  - {{ set . "verbs" (list "list" "watch") | toJson }}
  {{- end }}
  {{- end }}
{{- else }}
{{ include "allot.rules" . }}
{{- end }}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRoleBinding
metadata:
  name: allot
  labels:
    {{- include "allot.labels" (list $ "rights") | nindent 4 }}
roleRef: {apiGroup: rbac.authorization.k8s.io, kind: ClusterRole, name: allot}
{{ include "allot.subjects" . }}

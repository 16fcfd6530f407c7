# Rights around the dashboard; see docs/dashboard.md. Nothing is bound here.

# For those who may look. They see the names of every namespace's work.
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata:
  name: allot-dashboard-viewer
rules:
  - {apiGroups: [allot.scheduler], resources: [dashboards], verbs: [get]}
---
# For the scheduler: to have tokens checked, and to know the API server by its addresses.
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata:
  name: allot-dashboard-guard
rules:
  - {apiGroups: [authentication.k8s.io], resources: [tokenreviews], verbs: [create]}
  - {apiGroups: [authorization.k8s.io], resources: [subjectaccessreviews], verbs: [create]}
  - apiGroups: [discovery.k8s.io]
    resources: [endpointslices]
    resourceNames: [kubernetes]
    verbs: [list, watch]

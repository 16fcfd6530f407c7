# What the pods that hold shared GPUs need; see docs/gpu-sharing.md. A scheduler with the rights to
# create these makes them itself when they are first missed.
apiVersion: v1
kind: Namespace
metadata:
  name: kai-resource-reservation
---
apiVersion: v1
kind: ServiceAccount
metadata:
  name: kai-resource-reservation
  namespace: kai-resource-reservation
---
# Each pod writes the UUID of its GPU on itself.
apiVersion: rbac.authorization.k8s.io/v1
kind: Role
metadata:
  name: kai-resource-reservation
  namespace: kai-resource-reservation
rules:
  - apiGroups: [""]
    resources: [pods]
    verbs: [patch]
---
apiVersion: rbac.authorization.k8s.io/v1
kind: RoleBinding
metadata:
  name: kai-resource-reservation
  namespace: kai-resource-reservation
roleRef:
  apiGroup: rbac.authorization.k8s.io
  kind: Role
  name: kai-resource-reservation
subjects:
  - kind: ServiceAccount
    name: kai-resource-reservation
    namespace: kai-resource-reservation

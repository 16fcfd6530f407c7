# What a researcher needs for allot's commands. Bind the first role in the project's namespace only,
# and the second for the whole cluster:
#
#   kubectl create rolebinding alice --clusterrole allot-researcher --user alice -n runai-vision
#   kubectl create clusterrolebinding alice-allot --clusterrole allot-queue-reader --user alice
#
# docs/researchers.md says what these rights imply.
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata:
  name: allot-researcher
rules:
  # submit
  - apiGroups: [batch]
    resources: [jobs]
    verbs: [create]
  - apiGroups: [apps]
    resources: [deployments]
    verbs: [create]
  - apiGroups: [""]
    resources: [services, secrets, persistentvolumeclaims]
    verbs: [create]
  - apiGroups: [networking.k8s.io]
    resources: [ingresses]
    verbs: [create]

  # list and describe. Of namespaces, this gives only the one that it is bound in.
  - apiGroups: [""]
    resources: [namespaces]
    verbs: [get]
  - apiGroups: [""]
    resources: [pods, events, services]
    verbs: [get, list, watch]
  - apiGroups: [scheduling.run.ai]
    resources: [podgroups]
    verbs: [get, list, watch]
  - apiGroups: [kueue.x-k8s.io]
    resources: [localqueues, workloads]
    verbs: [get, list, watch]

  # logs, exec, attach and port-forward
  - apiGroups: [""]
    resources: [pods/log]
    verbs: [get]
  - apiGroups: [""]
    resources: [pods/exec, pods/attach, pods/portforward]
    verbs: [get, create]

  # suspend, resume and delete. A Workload's status is a resource of its own, and is not granted.
  - apiGroups: [""]
    resources: [pods]
    verbs: [delete]
  - apiGroups: [kueue.x-k8s.io]
    resources: [workloads]
    verbs: [patch]
  - apiGroups: [batch]
    resources: [jobs, cronjobs]
    verbs: &manage [get, list, watch, patch, delete]
  - apiGroups: [apps]
    resources: [deployments, replicasets, statefulsets]
    verbs: *manage
  - apiGroups: [kubeflow.org]
    resources: [pytorchjobs, tfjobs, xgboostjobs, jaxjobs, paddlejobs, mpijobs, notebooks]
    verbs: *manage
  - apiGroups: [trainer.kubeflow.org]
    resources: [trainjobs]
    verbs: *manage
  - apiGroups: [ray.io]
    resources: [rayclusters, rayjobs, rayservices]
    verbs: *manage
  - apiGroups: [jobset.x-k8s.io]
    resources: [jobsets]
    verbs: *manage
  - apiGroups: [leaderworkerset.x-k8s.io]
    resources: [leaderworkersets]
    verbs: *manage
  - apiGroups: [argoproj.io]
    resources: [workflows]
    verbs: *manage
  - apiGroups: [run.ai]
    resources: [runaijobs]
    verbs: *manage

  # These have no way to be suspended.
  - apiGroups: [run.ai]
    resources:
      - trainingworkloads
      - interactiveworkloads
      - inferenceworkloads
      - distributedworkloads
      - distributedinferenceworkloads
    verbs: &remove [get, list, watch, delete]
  - apiGroups: [serving.knative.dev]
    resources: [services, configurations, revisions]
    verbs: *remove
  - apiGroups: [grove.io]
    resources: [podcliquesets, podgangsets, podcliquescalinggroups, podcliques]
    verbs: *remove
  - apiGroups: [nvidia.com]
    resources: [dynamographdeployments]
    verbs: *remove
  - apiGroups: [amlarc.azureml.com]
    resources: [amljobs]
    verbs: *remove
  - apiGroups: [egx.nvidia.io]
    resources: [spotrequests]
    verbs: *remove
  - apiGroups: [scheduler.grove.io]
    resources: [podgangs]
    verbs: [get, list, watch]
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata:
  name: allot-queue-reader
rules:
  - apiGroups: [run.ai]
    resources: [projects, departments]
    verbs: &read [get, list, watch]
  - apiGroups: [scheduling.run.ai]
    resources: [queues]
    verbs: *read
  - apiGroups: [kueue.x-k8s.io]
    resources: [clusterqueues, cohorts]
    verbs: *read
  - apiGroups: [""]
    resources: [nodes]
    verbs: *read

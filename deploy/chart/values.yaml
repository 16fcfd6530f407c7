# docs/install.md explains the choices.

image:
  # None is published: build the Dockerfile, and name your registry's copy.
  repository: allot
  # The chart's appVersion if empty. A digest, such as sha256:..., wins over a tag.
  tag: ""
  digest: ""
  pullPolicy: IfNotPresent
imagePullSecrets: []

# With true, one replica that may only read reports what it would do differently from the present
# scheduler. It has no webhook and makes no queue. See docs/kai-migration.md.
shadow: false

# One leads; the others stand by, and all serve the webhook.
replicas: 2

# Whose pods allot places. Beside KAI, give [allot].
schedulerNames: [allot, kai-scheduler, runai-scheduler]
# Served too, and the name that the webhook writes into pods. The first of the above if empty.
defaultSchedulerName: ""

scheduler:
  # As in KAI: the args of the SchedulingShard "default", such as {v: "3"}.
  args: {}
  # Further flags of `allot scheduler`, such as [--require-token].
  extraArgs: []

shardDeployments:
  # A Deployment kai-scheduler-<shard> for each SchedulingShard, instead of one process for all.
  enabled: false
  replicas: 2

log:
  # debug, info, warning or error.
  level: info
  # text or json.
  format: text

# If either is given, the chart owns the ConfigMap kai-scheduler-config.
# config.yaml. We recommend {restrictProjects: true}.
settings: {}
# kueue.yaml, a Configuration of Kueue's.
kueueConfiguration: {}

defaults:
  # KAI's priority classes and default queues. Those that exist are left as they are.
  enabled: true

gpuSharing:
  # The namespace and the rights that the pods which hold shared GPUs need.
  enabled: true

webhook:
  enabled: true
  port: 9443

# The dashboard, its API, metrics and health.
http:
  port: 8080
# "[::]" on a cluster whose pods have no IPv4 address.
listenHost: 0.0.0.0

ledger:
  persistence:
    # Without it, usage records last as long as their pod. With it, the replicas are a StatefulSet
    # and each has a claim.
    enabled: false
    # The cluster's default if empty.
    storageClass: ""
    size: 10Gi

# Each is made only where the cluster has its CRD.
serviceMonitor:
  enabled: true
  interval: 30s
  labels: {}
prometheusRule:
  enabled: true
  labels: {}

flowSchema:
  enabled: true

resources:
  requests: {cpu: 250m, memory: 256Mi}
  limits: {memory: 2Gi}

podSecurityContext:
  runAsNonRoot: true
  runAsUser: 65532
  runAsGroup: 65532
  fsGroup: 65532
  seccompProfile: {type: RuntimeDefault}
securityContext:
  allowPrivilegeEscalation: false
  readOnlyRootFilesystem: true
  capabilities: {drop: [ALL]}

priorityClassName: ""
nodeSelector: {}
tolerations: []
# Replaces the chart's own rule, which keeps replicas on different nodes where it can.
affinity: {}
podLabels: {}
podAnnotations: {}

# What allot stores on objects, and reads back after a restart.
apiVersion: v1
kind: ConfigMap
metadata: {name: kai-scheduler-config, namespace: kai-scheduler}
data:
  config.yaml: "{strictKai: false, autoscaling: false, gpuSharing: {enabled: true}}"
  kueue.yaml: "{apiVersion: config.kueue.x-k8s.io/v1beta2, kind: Configuration, waitForPodsReady: {timeout: 5m}}"
---
apiVersion: v1
kind: Node
metadata: {name: node-a, labels: {zone: a, nvidia.com/gpu.memory: "40960"}}
status: {allocatable: {cpu: "8", memory: 8Gi, pods: "9", nvidia.com/gpu: "4"}}
---
apiVersion: scheduling.run.ai/v2
kind: Queue
metadata:
  name: team
  annotations:
    allot.scheduler/namespaces: default, team-*
    allot.scheduler/usage-history: '{"version":1,"queue":[[1767560000,1767570000,1,2,3,4,5,6]],"own":[]}'
spec:
  resources: {gpu: {quota: 2}}
  timeBasedFairshare: {enabled: true, windowDuration: 24h}
---
apiVersion: scheduling.run.ai/v2alpha2
kind: PodGroup
metadata:
  name: gang
  annotations:
    allot.scheduler/time-limit: 2h
    allot.scheduler/hold: '{"version":1,"expires":"2026-01-05T00:02:30Z","nodes":[["node-a",1]]}'
    allot.scheduler/time-used: '{"version":1,"limitMs":7200000,"limitOf":"owner","classes":["training"],"usedMs":95000,"stoppedAt":"2026-01-04T09:02:30.000Z"}'
    allot.scheduler/timed-out: '{"version":1,"limitMs":60000}'
spec: {queue: team, minMember: 1}
---
apiVersion: v1
kind: Pod
metadata: {name: member, annotations: {pod-group-name: gang}}
spec:
  schedulerName: allot
  affinity:
    nodeAffinity:
      requiredDuringSchedulingIgnoredDuringExecution:
        nodeSelectorTerms: [{matchExpressions: [{key: zone, operator: In, values: [a]}]}]
  containers: [{name: main, image: work, resources: {limits: {nvidia.com/gpu: 1}}}]
---
apiVersion: v1
kind: Pod
metadata:
  name: half
  labels: {kai.scheduler/queue: team, runai-gpu-group: g}
  annotations:
    gpu-fraction: "0.5"
    allot.scheduler/gpus: '{"version":1,"groups":{"g":"GPU-1"}}'
    allot.scheduler/queue: team
    allot.scheduler/preemptible: "true"
spec: {schedulerName: allot, nodeName: node-a, containers: [{name: main, image: work}]}
---
apiVersion: apps/v1
kind: Deployment
metadata: {name: paused, annotations: {allot.scheduler/suspended: '{"version":1,"replicas":3}'}}
spec: {replicas: 0, template: {spec: {schedulerName: allot, containers: [{name: main, image: work}]}}}
---
apiVersion: batch/v1
kind: Job
metadata:
  name: admitted
  labels: {kueue.x-k8s.io/queue-name: main}
  annotations:
    allot.scheduler/injected: '{"version":1,"sets":{"main":{"nodeSelector":{"zone":"a"}}},"replaced":{"parallelism":2}}'
spec:
  suspend: false
  template: {spec: {nodeSelector: {zone: a}, containers: [{name: main, image: work}]}}

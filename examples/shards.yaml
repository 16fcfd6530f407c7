# Two node pools: training packs its pods, and inference spreads them over nodes of its own.
apiVersion: kai.scheduler/v1
kind: SchedulingShard
metadata:
  name: inference
spec:
  partitionLabelValue: l4
  placementStrategy: {gpu: spread}
---
apiVersion: v1
kind: Node
metadata:
  name: h100-a
status:
  allocatable: {cpu: "96", memory: 1Ti, nvidia.com/gpu: "8"}
---
apiVersion: v1
kind: Node
metadata:
  name: l4-a
  labels: {kai.scheduler/node-pool: l4}
status:
  allocatable: {cpu: "48", memory: 192Gi, nvidia.com/gpu: "4"}
---
apiVersion: v1
kind: Node
metadata:
  name: l4-b
  labels: {kai.scheduler/node-pool: l4}
status:
  allocatable: {cpu: "48", memory: 192Gi, nvidia.com/gpu: "4"}
---
apiVersion: scheduling.run.ai/v2
kind: Queue
metadata:
  name: training
spec:
  resources:
    gpu: {quota: 8}
---
apiVersion: scheduling.run.ai/v2
kind: Queue
metadata:
  name: serving
  labels: {kai.scheduler/node-pool: l4}
spec:
  resources:
    gpu: {quota: 8}
---
# Its third pod waits, although the other pool has room.
apiVersion: batch/v1
kind: Job
metadata:
  name: train
  labels: {kai.scheduler/queue: training}
spec:
  parallelism: 3
  template:
    spec:
      schedulerName: allot
      restartPolicy: Never
      containers:
        - name: main
          image: trainer
          resources:
            limits: {nvidia.com/gpu: 4}
---
apiVersion: apps/v1
kind: Deployment
metadata:
  name: serve
  labels: {kai.scheduler/queue: serving, kai.scheduler/node-pool: l4}
spec:
  replicas: 2
  selector:
    matchLabels: {app: serve}
  template:
    metadata:
      labels: {app: serve}
    spec:
      schedulerName: allot
      containers:
        - name: main
          image: server
          resources:
            limits: {nvidia.com/gpu: 1}

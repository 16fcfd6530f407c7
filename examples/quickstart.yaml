# Two teams on two nodes: allot simulate -f examples/quickstart.yaml
apiVersion: v1
kind: Node
metadata: {name: node-a}
status: {allocatable: {pods: 110, cpu: "64", memory: 512Gi, nvidia.com/gpu: "8"}}
---
apiVersion: v1
kind: Node
metadata: {name: node-b}
status: {allocatable: {pods: 110, cpu: "64", memory: 512Gi, nvidia.com/gpu: "8"}}
---
apiVersion: scheduling.run.ai/v2
kind: Queue
metadata: {name: vision}
spec:
  resources:
    gpu: {quota: 4, overQuotaWeight: 3}
---
apiVersion: scheduling.run.ai/v2
kind: Queue
metadata: {name: speech}
spec:
  resources:
    gpu: {quota: 4, limit: 6}
---
apiVersion: batch/v1
kind: Job
metadata:
  name: detect
  labels: {kai.scheduler/queue: vision}
spec:
  parallelism: 8
  template:
    spec:
      schedulerName: allot
      restartPolicy: Never
      containers:
        - name: main
          image: trainer
          resources: {limits: {nvidia.com/gpu: 2}}
---
apiVersion: batch/v1
kind: Job
metadata:
  name: transcribe
  labels: {kai.scheduler/queue: speech}
spec:
  parallelism: 4
  template:
    spec:
      schedulerName: allot
      restartPolicy: Never
      containers:
        - name: main
          image: trainer
          resources: {limits: {nvidia.com/gpu: 2}}

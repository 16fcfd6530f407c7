# Two teams in one Department, on one node of 8 GPUs. Vision borrows what speech leaves idle, and
# gives it back after a minute:  allot simulate -f examples/runai.yaml
apiVersion: run.ai/v1
kind: Department
metadata: {name: lab}
spec: {deservedGpus: 8}
---
apiVersion: run.ai/v1
kind: Project
metadata: {name: vision}
spec:
  department: lab
  deservedGpus: 5
  interactiveJobTimeLimitSecs: 28800
---
apiVersion: run.ai/v1
kind: Project
metadata: {name: speech}
spec: {department: lab, deservedGpus: 3, maxAllowedGpus: 6}
---
apiVersion: v1
kind: Node
metadata: {name: node-a}
status:
  allocatable: {cpu: 64, memory: 512Gi, nvidia.com/gpu: 8}
---
apiVersion: batch/v1
kind: Job
metadata: {name: detect, namespace: runai-vision}
spec:
  parallelism: 8
  template:
    spec:
      schedulerName: runai-scheduler
      restartPolicy: Never
      containers:
        - {name: main, image: trainer, resources: {limits: {nvidia.com/gpu: 1}}}
---
apiVersion: batch/v1
kind: Job
metadata:
  name: transcribe
  namespace: runai-speech
  annotations: {allot.scheduler/submit-at: 1m}
spec:
  template:
    spec:
      schedulerName: runai-scheduler
      restartPolicy: Never
      containers:
        - {name: main, image: trainer, resources: {limits: {nvidia.com/gpu: 3}}}

# With batch-min-member, that many pods of a Job start together or not at all.
apiVersion: batch/v1
kind: Job
metadata:
  name: speech-pretrain
  labels:
    kai.scheduler/queue: speech
  annotations:
    kai.scheduler/batch-min-member: "6"
    allot.scheduler/submit-at: 4m
    allot.scheduler/delete-at: 6m
spec:
  parallelism: 6
  completions: 6
  template:
    spec:
      schedulerName: allot
      restartPolicy: Never
      containers:
        - name: main
          image: busybox
          command: [sleep, "3600"]
          resources:
            limits:
              nvidia.com/gpu: 4
---
apiVersion: batch/v1
kind: Job
metadata:
  name: language-pretrain
  labels:
    kai.scheduler/queue: language
  annotations:
    kai.scheduler/batch-min-member: "8"
    allot.scheduler/submit-at: 4m
spec:
  parallelism: 8
  completions: 8
  template:
    spec:
      schedulerName: allot
      restartPolicy: Never
      containers:
        - name: main
          image: busybox
          command: [sleep, "3600"]
          resources:
            limits:
              nvidia.com/gpu: 4

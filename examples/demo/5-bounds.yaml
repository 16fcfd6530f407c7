# A job that is larger than its queue's limit, and work of the class `build`, which cannot be
# preempted and therefore may not borrow.
apiVersion: batch/v1
kind: Job
metadata:
  name: ranking-refresh
  labels:
    kai.scheduler/queue: ranking
  annotations:
    allot.scheduler/submit-at: 5m
spec:
  parallelism: 4
  completions: 4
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
  name: notebooks
  labels:
    kai.scheduler/queue: notebooks
    priorityClassName: build
  annotations:
    allot.scheduler/submit-at: 5m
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
              nvidia.com/gpu: 1

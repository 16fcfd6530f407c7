# Two teams ask for 48 GPUs each. The pods of a plain Job start one by one, as room appears.
apiVersion: batch/v1
kind: Job
metadata:
  name: speech-sweep
  labels:
    kai.scheduler/queue: speech
  annotations:
    allot.scheduler/submit-at: 3m
    allot.scheduler/delete-at: 4m
spec:
  parallelism: 12
  completions: 12
  podFailurePolicy:
    rules:
      - action: Ignore
        onPodConditions: [{type: DisruptionTarget}]
  completionMode: Indexed
  backoffLimitPerIndex: 1
  template:
    spec:
      schedulerName: allot
      restartPolicy: Never
      terminationGracePeriodSeconds: 10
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
  name: language-sweep
  labels:
    kai.scheduler/queue: language
  annotations:
    allot.scheduler/submit-at: 3m
    allot.scheduler/delete-at: 4m
spec:
  parallelism: 12
  completions: 12
  podFailurePolicy:
    rules:
      - action: Ignore
        onPodConditions: [{type: DisruptionTarget}]
  completionMode: Indexed
  backoffLimitPerIndex: 1
  template:
    spec:
      schedulerName: allot
      restartPolicy: Never
      terminationGracePeriodSeconds: 10
      containers:
        - name: main
          image: busybox
          command: [sleep, "3600"]
          resources:
            limits:
              nvidia.com/gpu: 4

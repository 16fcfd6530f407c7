# One team asks for the whole cluster: its quota for training that must not be interrupted, and the
# rest for a sweep that may be. The allot.scheduler annotations time the story; only the simulator
# and scripts/demo read them.
apiVersion: batch/v1
kind: Job
metadata:
  name: vision-train
  labels:
    kai.scheduler/queue: vision
    kai.scheduler/preemptibility: non-preemptible
  annotations:
    allot.scheduler/submit-at: 1m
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
  name: vision-sweep
  labels:
    kai.scheduler/queue: vision
  annotations:
    allot.scheduler/submit-at: 1m
    allot.scheduler/delete-at: 3m
spec:
  parallelism: 12
  completions: 12
  # An eviction is not a failure: without this rule it would count towards the back-off limit.
  podFailurePolicy:
    rules:
      - action: Ignore
        onPodConditions: [{type: DisruptionTarget}]
  # Each evicted pod is replaced after 10 s. With one back-off for the whole Job, every further
  # eviction would double that delay.
  completionMode: Indexed
  backoffLimitPerIndex: 1
  template:
    spec:
      schedulerName: allot
      restartPolicy: Never
      # The longest that an owner waits for these GPUs.
      terminationGracePeriodSeconds: 10
      containers:
        - name: main
          image: busybox
          command: [sleep, "3600"]
          resources:
            limits:
              nvidia.com/gpu: 4

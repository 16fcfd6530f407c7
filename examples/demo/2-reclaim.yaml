# A team asks for its quota while the cluster is full of borrowed work.
apiVersion: batch/v1
kind: Job
metadata:
  name: speech-train
  labels:
    kai.scheduler/queue: speech
  annotations:
    allot.scheduler/submit-at: 2m
    allot.scheduler/delete-at: 3m
spec:
  parallelism: 2
  completions: 2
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

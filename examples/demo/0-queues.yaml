# Two departments and their teams. A quota is a queue's own; idle GPUs are lent by weight (1 unless
# given), up to the limit (none unless given).
apiVersion: scheduling.run.ai/v2
kind: Queue
metadata:
  name: research
spec:
  resources:
    gpu:
      quota: 32
---
apiVersion: scheduling.run.ai/v2
kind: Queue
metadata:
  name: vision
spec:
  parentQueue: research
  resources:
    gpu:
      quota: 16
---
apiVersion: scheduling.run.ai/v2
kind: Queue
metadata:
  name: speech
spec:
  parentQueue: research
  resources:
    gpu:
      quota: 8
      overQuotaWeight: 3
---
apiVersion: scheduling.run.ai/v2
kind: Queue
metadata:
  name: language
spec:
  parentQueue: research
  resources:
    gpu:
      quota: 8
---
apiVersion: scheduling.run.ai/v2
kind: Queue
metadata:
  name: product
spec:
  resources:
    gpu:
      quota: 12
---
apiVersion: scheduling.run.ai/v2
kind: Queue
metadata:
  name: ranking
spec:
  parentQueue: product
  resources:
    gpu:
      quota: 8
      limit: 8
---
apiVersion: scheduling.run.ai/v2
kind: Queue
metadata:
  name: notebooks
spec:
  parentQueue: product
  resources:
    gpu:
      quota: 4

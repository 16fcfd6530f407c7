# What manifests written for KAI Scheduler expect to find. Apply it after deploy/crds.
apiVersion: v1
kind: Namespace
metadata:
  name: kai-scheduler
---
apiVersion: scheduling.k8s.io/v1
kind: PriorityClass
metadata:
  name: train
value: 50
description: Training. Preemptible, so it may borrow beyond its queue's quota.
---
apiVersion: scheduling.k8s.io/v1
kind: PriorityClass
metadata:
  name: build-preemptible
value: 75
description: Interactive work that accepts preemption, so it may borrow beyond its queue's quota.
---
apiVersion: scheduling.k8s.io/v1
kind: PriorityClass
metadata:
  name: build
value: 100
description: Interactive work. Not preemptible, so it stays within its queue's quota.
---
apiVersion: scheduling.k8s.io/v1
kind: PriorityClass
metadata:
  name: inference
value: 125
description: Serving. Not preemptible, so it stays within its queue's quota.
---
apiVersion: scheduling.k8s.io/v1
kind: PriorityClass
metadata:
  name: kai-high-priority
value: 1000
description: Goes before the other classes. Not preemptible, so it stays within its queue's quota.
---
# Work that names no queue runs here. It is guaranteed nothing and may borrow whatever is idle.
apiVersion: scheduling.run.ai/v2
kind: Queue
metadata:
  name: default-parent-queue
spec:
  resources:
    gpu: {quota: 0, limit: -1, overQuotaWeight: 1}
    cpu: {quota: 0, limit: -1, overQuotaWeight: 1}
    memory: {quota: 0, limit: -1, overQuotaWeight: 1}
---
apiVersion: scheduling.run.ai/v2
kind: Queue
metadata:
  name: default-queue
spec:
  parentQueue: default-parent-queue
  resources:
    gpu: {quota: 0, limit: -1, overQuotaWeight: 1}
    cpu: {quota: 0, limit: -1, overQuotaWeight: 1}
    memory: {quota: 0, limit: -1, overQuotaWeight: 1}

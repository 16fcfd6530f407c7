apiVersion: apiextensions.k8s.io/v1
kind: CustomResourceDefinition
metadata:
  name: queues.scheduling.run.ai
spec:
  group: scheduling.run.ai
  scope: Cluster
  names: {kind: Queue, listKind: QueueList, plural: queues, singular: queue}
  versions:
    - name: v2
      served: true
      storage: true
      subresources: {status: {}}
      additionalPrinterColumns:
        - {name: Parent, type: string, jsonPath: .spec.parentQueue}
        - {name: Quota, type: string, jsonPath: .status.understood.gpu.quota}
        - {name: Limit, type: string, jsonPath: .status.understood.gpu.limit}
        - {name: Weight, type: string, jsonPath: .status.understood.gpu.overQuotaWeight, priority: 1}
        - {name: Priority, type: integer, jsonPath: .spec.priority, priority: 1}
        - {name: Requested, type: string, jsonPath: .status.requested.gpu, priority: 1}
        - {name: Fair-Share, type: string, jsonPath: .status.fairShare.gpu}
        - {name: Allocated, type: string, jsonPath: .status.allocated.gpu}
        - {name: Running, type: integer, jsonPath: .status.runningPods}
        - {name: Waiting, type: integer, jsonPath: .status.waitingPods}
        - {name: Status, type: string, jsonPath: '.status.conditions[?(@.type=="Ready")].reason'}
        - {name: CPU, type: string, jsonPath: .status.allocated.cpu, priority: 1}
        - {name: Memory, type: string, jsonPath: .status.allocated.memory, priority: 1}
        - {name: Display-Name, type: string, jsonPath: .spec.displayName, priority: 1}
      schema:
        openAPIV3Schema:
          type: object
          description: A team's claim on the cluster. Queues form trees, and siblings share what their parent gets.
          properties:
            apiVersion: {type: string}
            kind: {type: string}
            metadata: {type: object}
            spec:
              type: object
              description: What the queue is guaranteed and how much more it may borrow.
              properties:
                displayName:
                  type: string
                  description: A name for people.
                parentQueue:
                  type: string
                  description: The queue above this one. Without it, the queue is a root.
                priority:
                  type: integer
                  description: Among siblings, the higher gets surplus first. 100 if omitted.
                resources:
                  type: object
                  description: >-
                    The allowance of each resource. Without a gpu block the GPU quota is 0. Without a
                    cpu or memory block that resource has no limit and its quota is not tested.
                  properties: &resources
                    gpu:
                      type: object
                      description: In devices. Fractions are allowed.
                      # A schema has no type for "a number or a string", so allot checks these itself.
                      properties: &allowance
                        quota:
                          x-kubernetes-preserve-unknown-fields: true
                          description: >-
                            The guaranteed amount, a number or a quantity. Non-preemptible work stays
                            within it. 0 if omitted; -1 is unlimited.
                        limit:
                          x-kubernetes-preserve-unknown-fields: true
                          description: >-
                            The most that the queue and those below it may hold, a number or a
                            quantity. There is none if it is omitted or -1.
                        overQuotaWeight:
                          x-kubernetes-preserve-unknown-fields: true
                          description: The queue's part of the surplus, relative to its siblings. 1 if omitted.
                    cpu:
                      type: object
                      description: >-
                        A string is a quantity. A bare number counts millicores, unless the queue has
                        a string amount anywhere or uses resourceQuota; then it counts cores.
                      properties: *allowance
                    memory:
                      type: object
                      description: A string is a quantity. A bare number counts megabytes of 1,000,000 bytes.
                      properties: *allowance
                resourceQuota:
                  type: object
                  description: Another name for resources, in which bare CPU numbers count cores.
                  properties: *resources
                preemptMinRuntime:
                  type: string
                  description: >-
                    How long work runs before work of its own queue may evict it, such as 10m. Elastic
                    pods are not protected. If omitted, that of the parent, else of the settings.
                reclaimMinRuntime:
                  type: string
                  description: >-
                    How long work in or below this queue runs before the queue's siblings may evict it.
                    Elastic pods are not protected. If omitted, that of the parent, else of the settings.
                timeBasedFairshare:
                  type: object
                  description: Quota left unused earns credit. While it has credit, the queue is offered surplus first.
                  properties:
                    enabled: {type: boolean, description: Whether the queue earns credit. True if omitted.}
                    windowDuration: {type: string, description: 'How far back use is counted, from 1m. 168h if omitted.'}
            status:
              type: object
              description: Written by allot. Amounts include the queues below, and the key gpu counts every kind of GPU.
              properties:
                allocated:
                  type: object
                  description: Held by pods that have a node, terminating ones included.
                  additionalProperties: &quantity
                    x-kubernetes-int-or-string: true
                allocatedNonPreemptible:
                  type: object
                  description: The part of allocated that is held by non-preemptible work.
                  additionalProperties: *quantity
                requested:
                  type: object
                  description: Asked for by running and waiting pods.
                  additionalProperties: *quantity
                fairShare:
                  type: object
                  description: >-
                    What quotas, weights, demand and any past use entitle the queue to. It orders work
                    and decides who may reclaim, and caps nothing.
                  additionalProperties: *quantity
                runningPods: {type: integer, description: Pods that have a node and are not terminating.}
                waitingPods: {type: integer, description: 'Pods that wait for quota, room or the rest of their gang.'}
                childQueues:
                  type: array
                  description: The names of the queues directly below.
                  items: {type: string}
                understood:
                  type: object
                  description: Each amount of the spec as allot read it, with its unit, by resource.
                  additionalProperties:
                    type: object
                    properties:
                      quota: {type: string, description: The guaranteed amount.}
                      limit: {type: string, description: The cap.}
                      overQuotaWeight: {type: string, description: The weight.}
                ignored:
                  type: array
                  description: The fields of the spec that have no effect, and why.
                  items: {type: string}
                conditions:
                  type: array
                  description: >-
                    Ready says whether work can start, and if not, why. OverQuota says whether the
                    queue borrows. Orphan appears when an ancestor is missing.
                  items:
                    type: object
                    required: [type, status]
                    properties:
                      type: {type: string, description: 'Ready, OverQuota or Orphan.'}
                      status: {type: string, description: True or False.}
                      reason: {type: string, description: The cause in one word.}
                      message: {type: string, description: The cause for a person.}
                      lastTransitionTime: {type: string, format: date-time, description: When the status last flipped.}
                      lastProbeTime: {type: string, format: date-time, description: Not set by allot.}

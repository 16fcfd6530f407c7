apiVersion: apiextensions.k8s.io/v1
kind: CustomResourceDefinition
metadata:
  name: projects.run.ai
spec:
  group: run.ai
  scope: Cluster
  names: {kind: Project, listKind: ProjectList, plural: projects, singular: project, shortNames: [rp]}
  versions:
    - name: v1
      served: true
      storage: true
      subresources: {status: {}}
      additionalPrinterColumns:
        - {name: Department, type: string, jsonPath: .spec.department}
        - {name: Namespace, type: string, jsonPath: .status.namespace}
        - {name: Deserved, type: string, jsonPath: .status.understood.gpu.quota}
        - {name: Max-Allowed, type: string, jsonPath: .status.understood.gpu.limit}
        - {name: Weight, type: string, jsonPath: .status.understood.gpu.overQuotaWeight, priority: 1}
        - {name: Requested, type: string, jsonPath: .status.requested.gpu, priority: 1}
        - {name: Fair-Share, type: string, jsonPath: .status.fairShare.gpu}
        - {name: Allocated, type: string, jsonPath: .status.allocated.gpu}
        - {name: Running, type: integer, jsonPath: .status.runningPods}
        - {name: Waiting, type: integer, jsonPath: .status.waitingPods}
        - {name: Status, type: string, jsonPath: '.status.conditions[?(@.type=="Ready")].reason'}
        - {name: Train-Limit, type: string, jsonPath: .status.timeLimits.training, priority: 1}
        - {name: Interactive-Limit, type: string, jsonPath: .status.timeLimits.interactive, priority: 1}
      schema:
        openAPIV3Schema:
          type: object
          description: A team's claim on the cluster's GPUs, with a namespace for its work.
          properties:
            apiVersion: {type: string}
            kind: {type: string}
            metadata: {type: object}
            spec:
              type: object
              description: What it is guaranteed, how much more it may borrow, and the rules for its work.
              # Fields that allot does not know are kept, and listed in status.ignored.
              x-kubernetes-preserve-unknown-fields: true
              properties:
                department:
                  type: string
                  description: The Department above it. If omitted, the one named default, where that exists.
                deservedGpus:
                  type: number
                  minimum: -1
                  description: The guaranteed GPUs, fractions included. Non-preemptible work stays within them. 0 if omitted; -1 is unlimited.
                maxAllowedGpus:
                  type: number
                  minimum: -1
                  description: The most GPUs that it may hold, borrowed ones included. There is no cap if it is omitted or -1.
                overQuotaWeight:
                  x-kubernetes-preserve-unknown-fields: true
                  description: >-
                    Its part of the idle GPUs, relative to its siblings: a number, or None, Low, Medium or
                    High for 0 to 3. If omitted, its deserved GPUs, and at least 1.
                interactiveJobTimeLimitSecs:
                  type: integer
                  minimum: 0
                  description: How long interactive work may run in all. There is no limit if it is omitted or 0.
                trainJobTimeLimitSecs:
                  type: integer
                  minimum: 0
                  description: The same for training work.
                trainingJobTimeLimitSecs:
                  type: integer
                  minimum: 0
                  description: Another name for trainJobTimeLimitSecs. If both are set, the shorter counts.
                nodeAffinityTrain:
                  type: array
                  description: Training work runs only on nodes whose label run.ai/type is one of these. Any node, if there are none.
                  items: {type: string}
                nodeAffinityInteractive:
                  type: array
                  description: The same for interactive work.
                  items: {type: string}
                nodeAffinityType:
                  type: string
                  description: Accepted. It names no node type, so it has no effect.
            status:
              type: object
              description: Written by allot. The key gpu counts every kind of GPU.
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
                    What quotas, weights, demand and any past use entitle it to. It orders work
                    and decides who may reclaim, and caps nothing.
                  additionalProperties: *quantity
                runningPods: {type: integer, description: Pods that have a node and are not terminating.}
                waitingPods: {type: integer, description: 'Pods that wait for quota, room or the rest of their gang.'}
                namespace: {type: string, description: 'Where its work is submitted: the oldest of its namespaces.'}
                namespaces:
                  type: array
                  description: All that are labelled runai/queue with its name.
                  items: {type: string}
                timeLimits:
                  type: object
                  description: The time limits as allot read them, for training and for interactive work.
                  additionalProperties: {type: string}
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
                    Ready says whether work can start, and if not, why. OverQuota says whether it borrows,
                    and NamespaceReady whether it has a namespace. Orphan appears when its Department is missing.
                  items:
                    type: object
                    required: [type, status]
                    properties:
                      type: {type: string, description: The aspect.}
                      status: {type: string, description: True or False.}
                      reason: {type: string, description: The cause in one word.}
                      message: {type: string, description: The cause for a person.}
                      lastTransitionTime: {type: string, format: date-time, description: When the status last flipped.}
                      lastProbeTime: {type: string, format: date-time, description: Not set by allot.}

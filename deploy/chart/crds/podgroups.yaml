apiVersion: apiextensions.k8s.io/v1
kind: CustomResourceDefinition
metadata:
  name: podgroups.scheduling.run.ai
spec:
  group: scheduling.run.ai
  scope: Namespaced
  names: {kind: PodGroup, listKind: PodGroupList, plural: podgroups, singular: podgroup, shortNames: [pg]}
  versions:
    - name: v2alpha2
      served: true
      storage: true
      subresources: {status: {}}
      additionalPrinterColumns:
        - {name: Queue, type: string, jsonPath: .spec.queue}
        - {name: Min, type: integer, jsonPath: .spec.minMember}
        - {name: Class, type: string, jsonPath: .spec.priorityClassName}
        - {name: GPUs-Requested, type: string, jsonPath: .status.resourcesStatus.requested.nvidia\.com/gpu}
        - {name: GPUs-Allocated, type: string, jsonPath: .status.resourcesStatus.allocated.nvidia\.com/gpu}
        - {name: Waiting, type: string, jsonPath: '.status.schedulingConditions[0].reasons[0].reason'}
        - {name: Age, type: date, jsonPath: .metadata.creationTimestamp}
        - {name: Message, type: string, jsonPath: '.status.schedulingConditions[0].message', priority: 1}
      schema:
        openAPIV3Schema:
          type: object
          description: >-
            Pods that are scheduled as one workload. allot makes one for each workload; pods join a
            hand-written one with the annotation pod-group-name.
          properties:
            apiVersion: {type: string}
            kind: {type: string}
            metadata: {type: object}
            spec:
              type: object
              description: The queue, the gang and the priority.
              properties:
                queue:
                  type: string
                  description: The Queue that is charged. Editing it moves the workload.
                minMember:
                  type: integer
                  format: int32
                  minimum: 0
                  description: >-
                    How many pods must start together; any more follow one by one. 1 if omitted.
                    Ignored when there are subGroups.
                minSubGroup:
                  type: integer
                  format: int32
                  minimum: 0
                  description: How many of the top subgroups must start together. All if omitted.
                subGroups:
                  type: array
                  description: >-
                    Parts of the gang, as a flat list that forms a tree. Pods name their leaf with
                    the label kai.scheduler/subgroup-name.
                  items:
                    type: object
                    required: [name]
                    properties:
                      name: {type: string, minLength: 1, description: Unique within the PodGroup.}
                      parent: {type: string, description: 'The subgroup above, if any.'}
                      minMember: {type: integer, format: int32, minimum: 0, description: The pods that a leaf needs.}
                      minSubGroup:
                        type: integer
                        format: int32
                        minimum: 0
                        description: The children that an inner subgroup needs. All if omitted.
                      topologyConstraint: &topology
                        type: object
                        description: How close together the pods must be.
                        properties:
                          topology: {type: string, description: The name of a Topology.}
                          requiredTopologyLevel:
                            type: string
                            description: The level, by its label or alias, at which all pods must share a domain.
                          preferredTopologyLevel: {type: string, description: The level at which they should.}
                priorityClassName:
                  type: string
                  description: >-
                    Orders the work within its queue, where it may preempt lower priorities. If omitted
                    or unknown, the global default class, else 50.
                preemptibility:
                  type: string
                  enum: [preemptible, non-preemptible]
                  description: >-
                    Non-preemptible work stays within quota and is not evicted for other work. If
                    omitted, work is preemptible below priority 100.
                topologyConstraint: *topology
                markUnschedulable:
                  type: boolean
                  description: With false, waiting pods get events but no PodScheduled condition.
                schedulingBackoff:
                  type: integer
                  format: int32
                  description: Accepted without effect, since waiting work costs allot nothing.
                preemptionDelay:
                  type: string
                  description: How long its pods wait before they may evict others, such as 10m. 0 if omitted.
                stalenessGracePeriod:
                  type: string
                  description: >-
                    How long a gang that fell below its minimum keeps running before the rest of it is
                    evicted. 60s if omitted; a negative duration means never.
            status:
              type: object
              description: Written by allot.
              properties:
                resourcesStatus:
                  type: object
                  description: The sums of the pods' effective requests.
                  properties:
                    requested:
                      type: object
                      description: Of running and waiting pods.
                      additionalProperties: &quantity
                        x-kubernetes-int-or-string: true
                    allocated: {type: object, description: Of pods that have a node., additionalProperties: *quantity}
                    allocatedNonPreemptible:
                      type: object
                      description: The same, if the work is non-preemptible.
                      additionalProperties: *quantity
                schedulingConditions:
                  type: array
                  description: Why the group waits, while none of it runs.
                  items:
                    type: object
                    properties:
                      type: &type {type: string, description: What the condition is about.}
                      status: &status {type: string, description: True or False.}
                      reason: &reason {type: string, description: The cause in one word.}
                      message: &message {type: string, description: The cause for a person.}
                      transitionID: &transition {type: string, description: Counts the times that it began to wait.}
                      lastTransitionTime: &time {type: string, format: date-time, description: When it began to wait.}
                      nodePool: {type: string, description: The pool that it waits in.}
                      reasons:
                        type: array
                        description: The check that refused it.
                        items:
                          type: object
                          properties:
                            reason: *reason
                            message: *message
                            details:
                              type: object
                              description: The amounts, when a queue refused it.
                              properties:
                                queueDetails:
                                  type: object
                                  description: allot fills in the three amounts that were compared.
                                  properties:
                                    name: {type: string, description: The queue that refused it.}
                                    queueResourceLimits: &amounts
                                      type: object
                                      description: Quantities by resource name.
                                      additionalProperties: *quantity
                                    queueDeservedResources: *amounts
                                    queueRequestedResources: *amounts
                                    queueAllocatedResources: *amounts
                                    queueAllocatedNonPreemptibleResources: *amounts
                                    podGroupRequestedResources: *amounts
                                    podGroupRequestedNonPreemptibleResources: *amounts
                conditions:
                  type: array
                  description: Not set by allot.
                  items:
                    type: object
                    properties:
                      type: *type
                      status: *status
                      reason: *reason
                      message: *message
                      transitionID: *transition
                      lastTransitionTime: *time

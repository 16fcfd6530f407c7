apiVersion: apiextensions.k8s.io/v1
kind: CustomResourceDefinition
metadata:
  name: clusterqueues.kueue.x-k8s.io
spec:
  group: kueue.x-k8s.io
  scope: Cluster
  names:
    kind: ClusterQueue
    listKind: ClusterQueueList
    plural: clusterqueues
    singular: clusterqueue
    shortNames: [cq]
  # Nothing converts between the versions, so their one schema has the fields of both.
  versions:
    - name: v1beta2
      served: true
      storage: true
      subresources: {status: {}}
      additionalPrinterColumns: &columns
        - {name: Cohort, type: string, jsonPath: .status.understood.cohort}
        - {name: Strategy, type: string, jsonPath: .spec.queueingStrategy, priority: 1}
        - {name: Pending Workloads, type: integer, jsonPath: .status.pendingWorkloads}
        - {name: Admitted Workloads, type: integer, jsonPath: .status.admittedWorkloads, priority: 1}
        - {name: Status, type: string, jsonPath: '.status.conditions[?(@.type=="Active")].reason', priority: 1}
      schema: &schema
        openAPIV3Schema:
          type: object
          description: A pool of quota, with the rules for admitting, borrowing and preempting.
          properties:
            apiVersion: {type: string}
            kind: {type: string}
            metadata: {type: object}
            spec:
              type: object
              properties:
                cohortName:
                  type: string
                  description: The cohort whose members lend to each other. It need not exist as an object.
                  maxLength: 253
                  pattern: &name '^[a-z0-9]([-a-z0-9]*[a-z0-9])?(\.[a-z0-9]([-a-z0-9]*[a-z0-9])?)*$'
                cohort: {type: string, maxLength: 253, pattern: *name, description: The v1beta1 name of cohortName.}
                resourceGroups:
                  type: array
                  description: The quota. A pod set gets one flavor for all the resources of a group.
                  maxItems: 16
                  items:
                    type: object
                    required: [coveredResources, flavors]
                    properties:
                      coveredResources:
                        type: array
                        description: The resources that each flavor of this group lists, in the same order.
                        minItems: 1
                        maxItems: 64
                        items: {type: string}
                      flavors:
                        type: array
                        description: In the order in which they are tried.
                        minItems: 1
                        maxItems: 64
                        x-kubernetes-list-type: map
                        x-kubernetes-list-map-keys: [name]
                        items:
                          type: object
                          required: [name, resources]
                          properties:
                            name: {type: string, maxLength: 253, pattern: *name, description: A ResourceFlavor.}
                            resources:
                              type: array
                              minItems: 1
                              maxItems: 64
                              x-kubernetes-list-type: map
                              x-kubernetes-list-map-keys: [name]
                              items: &quota
                                type: object
                                required: [name, nominalQuota]
                                # A schema has no type for "a number or a string", so allot checks these itself.
                                properties:
                                  name: {type: string, description: Such as cpu or nvidia.com/gpu.}
                                  nominalQuota:
                                    x-kubernetes-preserve-unknown-fields: true
                                    description: The guaranteed amount, a number or a quantity.
                                  borrowingLimit:
                                    x-kubernetes-preserve-unknown-fields: true
                                    description: The most that may be borrowed from the cohort above. No limit if omitted.
                                  lendingLimit:
                                    x-kubernetes-preserve-unknown-fields: true
                                    description: The most that the cohort above may borrow. No limit if omitted.
                resources:
                  type: array
                  description: Quota without flavors, for any node. Use it in place of resourceGroups.
                  maxItems: 64
                  x-kubernetes-list-type: map
                  x-kubernetes-list-map-keys: [name]
                  items: *quota
                namespaceSelector:
                  type: object
                  description: The namespaces whose work may be admitted. {} is all of them; omitted, it is none.
                  x-kubernetes-map-type: atomic
                  properties:
                    matchLabels: {type: object, additionalProperties: {type: string}}
                    matchExpressions:
                      type: array
                      items:
                        type: object
                        required: [key, operator]
                        properties:
                          key: {type: string}
                          operator: {type: string, description: 'In, NotIn, Exists or DoesNotExist.'}
                          values: {type: array, items: {type: string}}
                queueingStrategy:
                  type: string
                  description: Under StrictFIFO, a workload that cannot start holds up those behind it.
                  enum: [BestEffortFIFO, StrictFIFO]
                  default: BestEffortFIFO
                flavorFungibility:
                  type: object
                  description: Whether to take a flavor that needs borrowing or preemption, or to try the next.
                  default: {}
                  properties:
                    whenCanBorrow:
                      type: string
                      description: Borrow is the v1beta1 name of MayStopSearch.
                      enum: [MayStopSearch, TryNextFlavor, Borrow]
                      default: MayStopSearch
                    whenCanPreempt:
                      type: string
                      description: Preempt is the v1beta1 name of MayStopSearch.
                      enum: [MayStopSearch, TryNextFlavor, Preempt]
                      default: TryNextFlavor
                    preference:
                      type: string
                      description: Decides among the flavors when both of the others are TryNextFlavor.
                      enum: [BorrowingOverPreemption, PreemptionOverBorrowing]
                preemption:
                  type: object
                  description: Whom this queue's waiting workloads may evict.
                  default: {}
                  properties:
                    withinClusterQueue:
                      type: string
                      description: Which workloads of this queue.
                      enum: [Never, LowerPriority, LowerOrNewerEqualPriority]
                      default: Never
                    reclaimWithinCohort:
                      type: string
                      description: Which workloads of the queues in the cohort that are borrowing.
                      enum: [Never, LowerPriority, Any]
                      default: Never
                    borrowWithinCohort:
                      type: object
                      description: Which of those, for a workload that must itself borrow.
                      default: {}
                      properties:
                        policy: {type: string, enum: [Never, LowerPriority], default: Never}
                        maxPriorityThreshold: {type: integer, format: int32, description: Higher priorities are spared.}
                admissionChecksStrategy:
                  type: object
                  description: The AdmissionChecks that a workload must pass once it holds quota.
                  properties:
                    admissionChecks:
                      type: array
                      maxItems: 64
                      x-kubernetes-list-type: map
                      x-kubernetes-list-map-keys: [name]
                      items:
                        type: object
                        required: [name]
                        properties:
                          name: {type: string, minLength: 1, maxLength: 316}
                          onFlavors:
                            type: array
                            description: The flavors to which the check applies. All if omitted.
                            maxItems: 64
                            x-kubernetes-list-type: set
                            items: {type: string, maxLength: 253, pattern: *name}
                admissionChecks:
                  type: array
                  description: The v1beta1 form of admissionChecksStrategy, with checks for every flavor.
                  items: {type: string, maxLength: 316}
                stopPolicy:
                  type: string
                  description: Hold admits nothing new. HoldAndDrain also evicts what was admitted.
                  enum: [None, Hold, HoldAndDrain]
                  default: None
                fairSharing:
                  type: object
                  properties:
                    weight:
                      x-kubernetes-preserve-unknown-fields: true
                      default: 1
                      description: Under Fair Sharing, its part of what can be borrowed, relative to its siblings.
                admissionScope:
                  type: object
                  required: [admissionMode]
                  properties:
                    admissionMode:
                      type: string
                      description: Whether the LocalQueue that has used least goes first.
                      enum: [UsageBasedAdmissionFairSharing, NoAdmissionFairSharing]
                concurrentAdmissionPolicy:
                  type: object
                  description: An alpha field of Kueue. It is kept, and has no effect.
                  x-kubernetes-preserve-unknown-fields: true
            status:
              type: object
              description: Written by allot.
              properties:
                pendingWorkloads: {type: integer, format: int32, description: Workloads that wait for quota.}
                reservingWorkloads: {type: integer, format: int32, description: Unfinished workloads that hold quota.}
                admittedWorkloads: {type: integer, format: int32, description: Unfinished workloads that were admitted.}
                flavorsReservation:
                  type: array
                  description: The quota that workloads hold, admitted or not.
                  maxItems: 64
                  x-kubernetes-list-type: map
                  x-kubernetes-list-map-keys: [name]
                  items: &usage
                    type: object
                    required: [name, resources]
                    properties:
                      name: {type: string, description: The flavor.}
                      resources:
                        type: array
                        maxItems: 64
                        x-kubernetes-list-type: map
                        x-kubernetes-list-map-keys: [name]
                        items:
                          type: object
                          required: [name]
                          properties:
                            name: {type: string, description: The resource.}
                            total: {x-kubernetes-preserve-unknown-fields: true, description: The amount held.}
                            borrowed: {x-kubernetes-preserve-unknown-fields: true, description: The part above nominalQuota.}
                flavorsUsage:
                  type: array
                  description: The quota that admitted workloads hold.
                  maxItems: 64
                  x-kubernetes-list-type: map
                  x-kubernetes-list-map-keys: [name]
                  items: *usage
                fairSharing:
                  type: object
                  required: [weightedShare]
                  properties:
                    weightedShare:
                      type: integer
                      format: int64
                      description: Thousandths borrowed of the most borrowed resource, divided by the weight.
                    admissionFairSharingStatus:
                      type: object
                      description: Not set by allot.
                      x-kubernetes-preserve-unknown-fields: true
                pendingWorkloadsStatus:
                  type: object
                  description: Not set by allot.
                  x-kubernetes-preserve-unknown-fields: true
                understood:
                  type: object
                  description: The spec as allot read it, whichever form it was written in.
                  x-kubernetes-preserve-unknown-fields: true
                conditions:
                  type: array
                  description: Active says whether work can be admitted, and if not, why.
                  x-kubernetes-list-type: map
                  x-kubernetes-list-map-keys: [type]
                  items:
                    type: object
                    required: [type, status, reason, message, lastTransitionTime]
                    properties:
                      type: {type: string, maxLength: 316}
                      status: {type: string, enum: ['True', 'False', Unknown]}
                      reason: {type: string, minLength: 1, maxLength: 1024, description: The cause in one word.}
                      message: {type: string, maxLength: 32768, description: The cause for a person.}
                      lastTransitionTime: {type: string, format: date-time, description: When the status last flipped.}
                      observedGeneration: {type: integer, format: int64, minimum: 0}
    - name: v1beta1
      served: true
      storage: false
      subresources: {status: {}}
      additionalPrinterColumns: *columns
      schema: *schema

apiVersion: apiextensions.k8s.io/v1
kind: CustomResourceDefinition
metadata:
  name: localqueues.kueue.x-k8s.io
spec:
  group: kueue.x-k8s.io
  scope: Namespaced
  names:
    kind: LocalQueue
    listKind: LocalQueueList
    plural: localqueues
    singular: localqueue
    # Not queue or queues, as in Kueue: those name the kind Queue.
    shortNames: [lq]
  # Nothing converts between the versions, so their one schema has the fields of both.
  versions:
    - name: v1beta2
      served: true
      storage: true
      subresources: {status: {}}
      additionalPrinterColumns: &columns
        - {name: ClusterQueue, type: string, jsonPath: .spec.clusterQueue}
        - {name: Pending Workloads, type: integer, jsonPath: .status.pendingWorkloads}
        - {name: Admitted Workloads, type: integer, jsonPath: .status.admittedWorkloads}
        - {name: Status, type: string, jsonPath: '.status.conditions[?(@.type=="Active")].reason', priority: 1}
      schema: &schema
        openAPIV3Schema:
          type: object
          description: A namespace's way into a ClusterQueue. Jobs name it in the label kueue.x-k8s.io/queue-name.
          properties:
            apiVersion: {type: string}
            kind: {type: string}
            metadata: {type: object}
            spec:
              type: object
              properties:
                clusterQueue:
                  type: string
                  description: The ClusterQueue whose quota is used. It cannot be changed.
                  maxLength: 253
                  pattern: '^[a-z0-9]([-a-z0-9]*[a-z0-9])?(\.[a-z0-9]([-a-z0-9]*[a-z0-9])?)*$'
                queueingStrategy:
                  type: string
                  description: Has no effect, since the ClusterQueue's governs. The status says so if they differ.
                  enum: [BestEffortFIFO, StrictFIFO]
                stopPolicy:
                  type: string
                  description: Hold admits nothing new. HoldAndDrain also evicts what was admitted.
                  enum: [None, Hold, HoldAndDrain]
                  default: None
                fairSharing:
                  type: object
                  properties:
                    # A schema has no type for "a number or a string", so allot checks this itself.
                    weight:
                      x-kubernetes-preserve-unknown-fields: true
                      default: 1
                      description: Under admission fair sharing, the queue's past use is divided by this.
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
                flavorsUsage:
                  type: array
                  description: The quota that admitted workloads hold.
                  maxItems: 64
                  x-kubernetes-list-type: map
                  x-kubernetes-list-map-keys: [name]
                  items: *usage
                flavorUsage:
                  type: array
                  description: The v1beta1 name of flavorsUsage.
                  maxItems: 64
                  x-kubernetes-list-type: map
                  x-kubernetes-list-map-keys: [name]
                  items: *usage
                flavors:
                  type: array
                  description: Not set by allot.
                  maxItems: 64
                  x-kubernetes-list-type: map
                  x-kubernetes-list-map-keys: [name]
                  items:
                    type: object
                    required: [name]
                    properties: {name: {type: string}}
                    x-kubernetes-preserve-unknown-fields: true
                fairSharing:
                  type: object
                  required: [weightedShare]
                  properties:
                    weightedShare: {type: integer, format: int64}
                    admissionFairSharingStatus:
                      type: object
                      required: [consumedResources, lastUpdate]
                      properties:
                        consumedResources:
                          type: object
                          description: Past use by resource, fading with time.
                          additionalProperties: {x-kubernetes-preserve-unknown-fields: true}
                        lastUpdate: {type: string, format: date-time, description: When it was last sampled.}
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

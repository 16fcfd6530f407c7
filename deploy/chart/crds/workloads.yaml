apiVersion: apiextensions.k8s.io/v1
kind: CustomResourceDefinition
metadata:
  name: workloads.kueue.x-k8s.io
spec:
  group: kueue.x-k8s.io
  scope: Namespaced
  names:
    kind: Workload
    listKind: WorkloadList
    plural: workloads
    singular: workload
    shortNames: [kwl, kueueworkload, kueueworkloads]
  # Nothing converts between the versions, so their one schema has the fields of both.
  versions:
    - name: v1beta2
      served: true
      storage: true
      subresources: {status: {}}
      selectableFields: &selectable [{jsonPath: .status.admission.clusterQueue}]
      additionalPrinterColumns: &columns
        - {name: Queue, type: string, jsonPath: .spec.queueName}
        - {name: Reserved in, type: string, jsonPath: .status.admission.clusterQueue}
        - {name: Admitted, type: string, jsonPath: '.status.conditions[?(@.type=="Admitted")].status'}
        - {name: Finished, type: string, jsonPath: '.status.conditions[?(@.type=="Finished")].status'}
        - {name: Age, type: date, jsonPath: .metadata.creationTimestamp}
      schema: &schema
        openAPIV3Schema:
          type: object
          description: What one job asks for, and whether it was admitted. allot makes one for each queued job.
          properties:
            apiVersion: {type: string}
            kind: {type: string}
            metadata: {type: object}
            spec:
              type: object
              properties:
                queueName:
                  type: string
                  description: The LocalQueue.
                  maxLength: 253
                  pattern: &name '^[a-z0-9]([-a-z0-9]*[a-z0-9])?(\.[a-z0-9]([-a-z0-9]*[a-z0-9])?)*$'
                active:
                  type: boolean
                  description: False evicts the workload and keeps it out of the queue.
                  default: true
                podSets:
                  type: array
                  description: The job's pods, in sets of like ones.
                  minItems: 1
                  maxItems: 18
                  x-kubernetes-list-type: map
                  x-kubernetes-list-map-keys: [name]
                  items:
                    type: object
                    required: [template]
                    properties:
                      name: &podSetName
                        type: string
                        maxLength: 63
                        pattern: '^[a-z0-9]([-a-z0-9]*[a-z0-9])?$'
                        default: main
                      count: {type: integer, format: int32, minimum: 0, default: 1, description: The number of pods.}
                      minCount:
                        type: integer
                        format: int32
                        minimum: 1
                        description: The fewest pods with which the job may be admitted.
                      template:
                        type: object
                        description: The job's pod template, as it was before admission.
                        x-kubernetes-preserve-unknown-fields: true
                      topologyRequest:
                        type: object
                        description: How close together the pods should be. Levels are named by their node label.
                        properties:
                          required: {type: string, description: The level at which all pods must share a group.}
                          preferred: {type: string, description: The level at which they should.}
                          unconstrained: {type: boolean, description: Any nodes will do.}
                          podIndexLabel: {type: string, description: The label that numbers the pods.}
                          subGroupIndexLabel: {type: string, description: The label that numbers their subgroups.}
                          subGroupCount: {type: integer, format: int32, minimum: 0}
                          podSetGroupName: {type: string, description: Pod sets that share it are placed together.}
                          podSetSliceRequiredTopology: {type: string, description: The level that holds each slice.}
                          podSetSliceSize: {type: integer, format: int32, minimum: 1, description: The pods in a slice.}
                          podsetSliceRequiredTopologyConstraints:
                            type: array
                            description: Slices within slices.
                            maxItems: 3
                            items:
                              type: object
                              required: [topology, size]
                              properties:
                                topology: {type: string}
                                size: {type: integer, format: int32, minimum: 1}
                priority: {type: integer, format: int32, description: The higher goes first.}
                priorityClassRef:
                  type: object
                  description: Where the priority came from.
                  required: [group, kind, name]
                  properties:
                    group: {type: string, enum: [kueue.x-k8s.io, scheduling.k8s.io]}
                    kind: {type: string, enum: [WorkloadPriorityClass, PriorityClass]}
                    name: {type: string, maxLength: 253, pattern: *name}
                priorityClassName:
                  type: string
                  description: With priorityClassSource, the v1beta1 form of priorityClassRef.
                  maxLength: 253
                  pattern: *name
                priorityClassSource:
                  type: string
                  enum: [kueue.x-k8s.io/workloadpriorityclass, scheduling.k8s.io/priorityclass, '']
                maximumExecutionTimeSeconds:
                  type: integer
                  format: int32
                  minimum: 1
                  description: How long it may be admitted in all. Then it is deactivated.
                preemptionGates: &gates
                  type: array
                  description: An alpha field of Kueue. It is kept, and has no effect.
                  maxItems: 8
                  x-kubernetes-list-type: map
                  x-kubernetes-list-map-keys: [name]
                  items:
                    type: object
                    required: [name]
                    properties: {name: {type: string}}
                    x-kubernetes-preserve-unknown-fields: true
            status:
              type: object
              description: Written by allot, and by the controllers of admission checks.
              properties:
                admission:
                  type: object
                  description: The quota that the workload holds.
                  properties:
                    clusterQueue: {type: string, maxLength: 253, pattern: *name}
                    podSetAssignments:
                      type: array
                      maxItems: 18
                      x-kubernetes-list-type: map
                      x-kubernetes-list-map-keys: [name]
                      items:
                        type: object
                        properties:
                          name: *podSetName
                          count: {type: integer, format: int32, minimum: 0, description: The pods admitted.}
                          flavors:
                            type: object
                            description: The flavor of each resource.
                            additionalProperties: {type: string}
                          resourceUsage: &amounts
                            type: object
                            description: The amount of each resource, for the whole pod set.
                            additionalProperties: {x-kubernetes-preserve-unknown-fields: true}
                          topologyAssignment:
                            type: object
                            description: Where the pods go, as domains (v1beta1) or slices (v1beta2).
                            x-kubernetes-preserve-unknown-fields: true
                          delayedTopologyRequest: {type: string, enum: [Pending, Ready]}
                admissionChecks:
                  type: array
                  description: One entry for each check that applies. Its controller writes the verdict.
                  maxItems: 8
                  x-kubernetes-list-type: map
                  x-kubernetes-list-map-keys: [name]
                  items:
                    type: object
                    required: [name, state, message, lastTransitionTime]
                    properties:
                      name: {type: string, minLength: 1, maxLength: 316}
                      state:
                        type: string
                        description: Retry evicts the workload and queues it again. Rejected deactivates it.
                        enum: [Pending, Ready, Retry, Rejected]
                      message: {type: string, maxLength: 32768}
                      lastTransitionTime: {type: string, format: date-time}
                      requeueAfterSeconds: {type: integer, format: int32, minimum: 0, description: The wait after a Retry.}
                      retryCount: {type: integer, format: int32, minimum: 0}
                      podSetUpdates:
                        type: array
                        description: What to add to the pod templates at admission.
                        maxItems: 18
                        items:
                          type: object
                          required: [name]
                          properties:
                            name: {type: string, description: The pod set.}
                            labels: {type: object, additionalProperties: {type: string}}
                            annotations: {type: object, additionalProperties: {type: string}}
                            nodeSelector: {type: object, additionalProperties: {type: string}}
                            tolerations:
                              type: array
                              maxItems: 8
                              items: {type: object, x-kubernetes-preserve-unknown-fields: true}
                resourceRequests:
                  type: array
                  description: What each pod set of a waiting workload would be charged.
                  maxItems: 18
                  x-kubernetes-list-type: map
                  x-kubernetes-list-map-keys: [name]
                  items:
                    type: object
                    required: [name]
                    properties:
                      name: {type: string}
                      resources: *amounts
                reclaimablePods:
                  type: array
                  description: For each pod set, the pods that are done and whose quota was returned.
                  maxItems: 18
                  x-kubernetes-list-type: map
                  x-kubernetes-list-map-keys: [name]
                  items:
                    type: object
                    required: [name, count]
                    properties:
                      name: {type: string}
                      count: {type: integer, format: int32, minimum: 0}
                requeueState:
                  type: object
                  description: The back-off after an eviction.
                  properties:
                    count: {type: integer, format: int32, minimum: 0, description: How often it was queued again.}
                    requeueAt: {type: string, format: date-time, description: When it returns to the queue.}
                accumulatedPastExecutionTimeSeconds:
                  type: integer
                  format: int32
                  description: The time spent admitted, up to the last eviction.
                accumulatedPastExexcutionTimeSeconds:
                  type: integer
                  format: int32
                  description: The v1beta1 spelling of accumulatedPastExecutionTimeSeconds.
                schedulingStats:
                  type: object
                  properties:
                    evictions:
                      type: array
                      description: How often it was evicted, by cause.
                      x-kubernetes-list-type: map
                      x-kubernetes-list-map-keys: [reason, underlyingCause]
                      items:
                        type: object
                        required: [reason, underlyingCause, count]
                        properties:
                          reason: {type: string, maxLength: 316}
                          underlyingCause: {type: string, maxLength: 316}
                          count: {type: integer, format: int32, minimum: 0}
                unhealthyNodes:
                  type: array
                  description: Nodes of the topology assignment that have failed.
                  x-kubernetes-list-type: map
                  x-kubernetes-list-map-keys: [name]
                  items:
                    type: object
                    required: [name]
                    properties: {name: {type: string}}
                clusterName: {type: string, description: For MultiKueue. Not set by allot.}
                nominatedClusterNames: {type: array, items: {type: string}, description: For MultiKueue. Not set by allot.}
                preemptionGates: *gates
                conditions:
                  type: array
                  description: >-
                    QuotaReserved says whether it holds quota, and if not, why. Admitted, PodsReady,
                    Evicted, Preempted, Requeued and Finished tell the rest of its life.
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
      selectableFields: *selectable
      additionalPrinterColumns: *columns
      schema: *schema

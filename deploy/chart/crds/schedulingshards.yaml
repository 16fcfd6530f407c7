apiVersion: apiextensions.k8s.io/v1
kind: CustomResourceDefinition
metadata:
  name: schedulingshards.kai.scheduler
spec:
  group: kai.scheduler
  scope: Cluster
  names: {kind: SchedulingShard, listKind: SchedulingShardList, plural: schedulingshards, singular: schedulingshard}
  versions:
    - name: v1
      served: true
      storage: true
      subresources: {status: {}}
      additionalPrinterColumns:
        - {name: Pool, type: string, jsonPath: .spec.partitionLabelValue}
        - {name: Nodes, type: integer, jsonPath: .status.nodes}
        - {name: GPUs, type: integer, jsonPath: .status.gpus}
        - {name: GPU, type: string, jsonPath: .spec.placementStrategy.gpu}
        - {name: CPU, type: string, jsonPath: .spec.placementStrategy.cpu}
        - {name: Ready, type: string, jsonPath: '.status.conditions[?(@.type=="Ready")].status'}
        - {name: Age, type: date, jsonPath: .metadata.creationTimestamp}
        - {name: Message, type: string, jsonPath: '.status.conditions[?(@.type=="Ready")].message', priority: 1}
      schema:
        openAPIV3Schema:
          type: object
          description: Has one node pool scheduled, and holds its settings. The default pool is scheduled without one too.
          properties:
            apiVersion: {type: string}
            kind: {type: string}
            metadata: {type: object}
            spec:
              type: object
              description: Read live. If a value is bad, the status says so and the last good settings stay.
              properties:
                partitionLabelValue:
                  type: string
                  description: The value of the pool label, kai.scheduler/node-pool unless the settings name another. Empty for the default pool.
                placementStrategy:
                  type: object
                  description: binpack (the default) takes the fullest node that fits, and spread the emptiest.
                  properties:
                    gpu:
                      type: string
                      description: >-
                        For pods that ask for GPUs, by free GPUs. It may also be fragmentation-aware,
                        which takes the node whose room the pods that came lately would miss least.
                    cpu: {type: string, description: 'For all other pods, by free CPU.'}
                actions:
                  type: object
                  description: >-
                    Switches for allocate, reclaim, preempt, consolidation, stalegangeviction and
                    reserve, by name. They go before those of the settings ConfigMap.
                  additionalProperties:
                    type: object
                    properties:
                      enabled: {type: boolean, description: Whether it runs.}
                      priority:
                        type: integer
                        description: Of reclaim (300) and preempt (200), the higher is tried first. The others have a fixed order.
                      after:
                        type: string
                        description: Only for reserve. How long work waits before room is reserved for it. 5m if omitted.
                queueDepthPerAction:
                  type: object
                  description: >-
                    How many of each queue's first waiting workloads an action looks at: allocate,
                    reclaim, preempt, consolidation or reserve. All if omitted or -1.
                  additionalProperties: {type: integer}
                minRuntime:
                  type: object
                  description: How long work is safe from eviction for other work, where no queue sets a time.
                  properties:
                    preemptMinRuntime: {type: string, description: Against work of its own queue.}
                    reclaimMinRuntime: {type: string, description: Against other queues.}
                kValue:
                  type: number
                  description: How strongly past use bends the weights. 1 if omitted; with 0 it does not.
                usageDBConfig:
                  type: object
                  description: If given, past use counts in the fair share. allot keeps the history itself, on each Queue.
                  properties:
                    clientType: &unused {type: string, description: Accepted without effect.}
                    connectionString: *unused
                    connectionStringEnvVar: *unused
                    usageParams:
                      type: object
                      description: The window of history.
                      properties:
                        windowType: {type: string, description: 'sliding (the default), tumbling or cron.'}
                        windowSize:
                          type: string
                          description: The length of a sliding or tumbling window. If omitted, that of the settings ConfigMap, else 168h.
                        halfLifePeriod: {type: string, description: The age at which use counts half. None if omitted.}
                        tumblingWindowStartTime: {type: string, description: 'When any one tumbling window begins, in RFC 3339.'}
                        cronString: {type: string, description: 'When a cron window starts anew, as five fields in UTC.'}
                        fetchInterval: *unused
                        stalenessPeriod: *unused
                        waitTimeout: *unused
                        extraParams: &strings
                          type: object
                          description: Accepted without effect.
                          additionalProperties: {type: string}
                scenarioSearchBudgets:
                  type: object
                  description: KAI's time limits on the search for victims. Accepted without effect.
                  properties:
                    maxActionSearchDuration: *strings
                    maxGeneratorSearchDuration: *strings
                    maxJobSearchDuration: *unused
                    minJobSearchDuration: *unused
                plugins:
                  type: object
                  description: >-
                    KAI's plugins, by name. minruntime, gpupack, gpuspread and gpusharingorder can be
                    switched, and the arguments of minruntime, nodeplacement and proportion count.
                    The status lists what has no effect.
                  additionalProperties:
                    type: object
                    properties:
                      enabled: {type: boolean, description: Whether it runs.}
                      priority: {type: integer, description: Accepted without effect.}
                      arguments:
                        type: object
                        description: They replace what minRuntime, placementStrategy or kValue says.
                        additionalProperties: {type: string}
                args:
                  type: object
                  description: >-
                    KAI's flags. v, max-consolidation-preemptees, default-staleness-grace-period and
                    stuck-in-releasing-threshold count. The status lists what has no effect.
                  additionalProperties: {type: string}
                goMemLimit:
                  x-kubernetes-int-or-string: true
                  description: Accepted; allot has no Go heap.
                goMemLimitRatio:
                  type: number
                  description: Accepted; allot has no Go heap.
            status:
              type: object
              description: Written by allot.
              properties:
                nodes: {type: integer, format: int64, description: The nodes of its pool.}
                gpus: {type: integer, format: int64, description: The GPUs that they have.}
                conditions:
                  type: array
                  description: Ready says whether the spec is in force, and which of its fields are ignored.
                  items:
                    type: object
                    required: [type, status]
                    properties:
                      type: {type: string, description: What the condition is about.}
                      status: {type: string, description: True or False.}
                      reason: {type: string, description: The cause in one word.}
                      message: {type: string, description: The cause for a person.}
                      observedGeneration: {type: integer, format: int64, description: The generation of the spec that it is about.}
                      lastTransitionTime: {type: string, format: date-time, description: When the status last flipped.}

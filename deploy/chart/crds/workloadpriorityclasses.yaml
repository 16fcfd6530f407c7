apiVersion: apiextensions.k8s.io/v1
kind: CustomResourceDefinition
metadata:
  name: workloadpriorityclasses.kueue.x-k8s.io
spec:
  group: kueue.x-k8s.io
  scope: Cluster
  names:
    kind: WorkloadPriorityClass
    listKind: WorkloadPriorityClassList
    plural: workloadpriorityclasses
    singular: workloadpriorityclass
    shortNames: [wpc]
  versions:
    - name: v1beta2
      served: true
      storage: true
      additionalPrinterColumns: &columns
        - {name: Value, type: integer, jsonPath: .value}
      schema: &schema
        openAPIV3Schema:
          type: object
          description: >-
            A priority for queueing and preemption that leaves the pods' own alone. Jobs name it in
            the label kueue.x-k8s.io/priority-class.
          required: [value]
          properties:
            apiVersion: {type: string}
            kind: {type: string}
            metadata: {type: object}
            value: {type: integer, format: int32, description: The higher goes first.}
            description: {type: string, description: When to use the class.}
    - name: v1beta1
      served: true
      storage: false
      additionalPrinterColumns: *columns
      schema: *schema

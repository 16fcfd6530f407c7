apiVersion: apiextensions.k8s.io/v1
kind: CustomResourceDefinition
metadata:
  name: topologies.kueue.x-k8s.io
spec:
  group: kueue.x-k8s.io
  scope: Cluster
  names:
    kind: Topology
    listKind: TopologyList
    plural: topologies
    singular: topology
    shortNames: [topo]
  versions:
    - name: v1beta2
      served: true
      storage: true
      schema: &schema
        openAPIV3Schema:
          type: object
          description: How nodes are grouped, as into blocks and racks.
          properties:
            apiVersion: {type: string}
            kind: {type: string}
            metadata: {type: object}
            spec:
              type: object
              required: [levels]
              properties:
                levels:
                  type: array
                  description: The widest first. kubernetes.io/hostname may only be the last.
                  minItems: 1
                  maxItems: 16
                  items:
                    type: object
                    required: [nodeLabel]
                    properties:
                      nodeLabel:
                        type: string
                        description: The label whose value names a node's group at this level.
                        minLength: 1
                        maxLength: 316
    - name: v1beta1
      served: true
      storage: false
      schema: *schema

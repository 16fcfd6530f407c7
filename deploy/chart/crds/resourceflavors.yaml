apiVersion: apiextensions.k8s.io/v1
kind: CustomResourceDefinition
metadata:
  name: resourceflavors.kueue.x-k8s.io
spec:
  group: kueue.x-k8s.io
  scope: Cluster
  names:
    kind: ResourceFlavor
    listKind: ResourceFlavorList
    plural: resourceflavors
    singular: resourceflavor
    shortNames: [rf, flavor, flavors]
  versions:
    - name: v1beta2
      served: true
      storage: true
      schema: &schema
        openAPIV3Schema:
          type: object
          description: A class of nodes, such as one GPU model, that has quota of its own.
          properties:
            apiVersion: {type: string}
            kind: {type: string}
            metadata: {type: object}
            spec:
              type: object
              description: If it is empty, any node will do.
              properties:
                nodeLabels:
                  type: object
                  description: The labels of the nodes. They join the nodeSelector of admitted pods.
                  maxProperties: 8
                  x-kubernetes-map-type: atomic
                  additionalProperties: {type: string}
                nodeTaints:
                  type: array
                  description: What a pod must tolerate to be given this flavor.
                  maxItems: 8
                  items:
                    type: object
                    required: [key, effect]
                    properties:
                      key: {type: string}
                      value: {type: string}
                      effect: {type: string, description: 'NoSchedule, NoExecute or PreferNoSchedule.'}
                      timeAdded: {type: string, format: date-time}
                tolerations:
                  type: array
                  description: Added to admitted pods.
                  maxItems: 8
                  items: {type: object, x-kubernetes-preserve-unknown-fields: true}
                topologyName:
                  type: string
                  description: The Topology of the nodes. It needs nodeLabels, and cannot be changed once set.
                  maxLength: 253
                  pattern: '^[a-z0-9]([-a-z0-9]*[a-z0-9])?(\.[a-z0-9]([-a-z0-9]*[a-z0-9])?)*$'
    - name: v1beta1
      served: true
      storage: false
      schema: *schema

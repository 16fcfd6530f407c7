apiVersion: apiextensions.k8s.io/v1
kind: CustomResourceDefinition
metadata:
  name: cohorts.kueue.x-k8s.io
spec:
  group: kueue.x-k8s.io
  scope: Cluster
  names:
    kind: Cohort
    listKind: CohortList
    plural: cohorts
    singular: cohort
    shortNames: [co]
  # Nothing converts between the versions, so their one schema has the fields of both.
  versions:
    - name: v1beta2
      served: true
      storage: true
      subresources: {status: {}}
      schema: &schema
        openAPIV3Schema:
          type: object
          description: ClusterQueues and other cohorts that lend to each other. Cohorts form trees.
          properties:
            apiVersion: {type: string}
            kind: {type: string}
            metadata: {type: object}
            spec:
              type: object
              properties:
                parentName:
                  type: string
                  description: The cohort above this one. Without it, the cohort is a root.
                  maxLength: 253
                  pattern: &name '^[a-z0-9]([-a-z0-9]*[a-z0-9])?(\.[a-z0-9]([-a-z0-9]*[a-z0-9])?)*$'
                resourceGroups:
                  type: array
                  description: Quota that is added to that of the members, and limits for all of them together.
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
                              items:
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
                fairSharing:
                  type: object
                  properties:
                    weight:
                      x-kubernetes-preserve-unknown-fields: true
                      default: 1
                      description: Under Fair Sharing, its part of what can be borrowed, relative to its siblings.
            status:
              type: object
              description: Written by allot.
              properties:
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
    - name: v1beta1
      served: true
      storage: false
      subresources: {status: {}}
      schema: *schema

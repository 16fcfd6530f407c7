apiVersion: apiextensions.k8s.io/v1
kind: CustomResourceDefinition
metadata:
  name: admissionchecks.kueue.x-k8s.io
spec:
  group: kueue.x-k8s.io
  scope: Cluster
  names:
    kind: AdmissionCheck
    listKind: AdmissionCheckList
    plural: admissionchecks
    singular: admissioncheck
    shortNames: [ac]
  # Nothing converts between the versions, so their one schema has the fields of both.
  versions:
    - name: v1beta2
      served: true
      storage: true
      subresources: {status: {}}
      schema: &schema
        openAPIV3Schema:
          type: object
          description: A test, made by another controller, that a workload must pass once it holds quota.
          properties:
            apiVersion: {type: string}
            kind: {type: string}
            metadata: {type: object}
            spec:
              type: object
              required: [controllerName]
              properties:
                controllerName:
                  type: string
                  description: The controller that makes the test. It cannot be changed.
                  minLength: 1
                  maxLength: 253
                parameters:
                  type: object
                  description: An object that holds settings for the controller.
                  required: [apiGroup, kind, name]
                  properties:
                    apiGroup: {type: string, minLength: 1, maxLength: 253}
                    kind: {type: string, minLength: 1, maxLength: 63}
                    name: {type: string, minLength: 1, maxLength: 63}
                retryDelayMinutes: {type: integer, format: int64, description: A v1beta1 field that has no effect.}
            status:
              type: object
              description: Written by the controller.
              properties:
                conditions:
                  type: array
                  description: Until Active is True, the ClusterQueues that name this check admit nothing.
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
      schema: *schema

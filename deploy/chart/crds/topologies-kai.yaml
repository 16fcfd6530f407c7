apiVersion: apiextensions.k8s.io/v1
kind: CustomResourceDefinition
metadata:
  name: topologies.kai.scheduler
spec:
  group: kai.scheduler
  scope: Cluster
  names:
    kind: Topology
    listKind: TopologyList
    plural: topologies
    singular: topology
  versions:
    - name: v1alpha1
      served: true
      storage: true
      schema:
        openAPIV3Schema:
          type: object
          description: How nodes are grouped, as into zones and racks, for work in Queues.
          required: [spec]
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
                  description: The widest first. Only their aliases can change later.
                  minItems: 1
                  maxItems: 16
                  items:
                    type: object
                    required: [nodeLabel]
                    properties:
                      nodeLabel:
                        type: string
                        description: The label whose value names a node's domain at this level.
                        minLength: 1
                        maxLength: 316
                      alias:
                        type: string
                        description: Another name by which work may ask for the level.
                        minLength: 1
                        maxLength: 316
                  x-kubernetes-validations:
                    - rule: self.all(a, self.exists_one(b, b.nodeLabel == a.nodeLabel))
                      message: each level needs a nodeLabel of its own
                    - rule: >-
                        self.all(a, a.nodeLabel != 'kubernetes.io/hostname' ||
                        a.nodeLabel == self[size(self) - 1].nodeLabel)
                      message: kubernetes.io/hostname may only be the last level
                    - rule: >-
                        self.all(a, !has(a.alias) ||
                        self.exists_one(b, b.nodeLabel == a.alias || (has(b.alias) && b.alias == a.alias)) &&
                        a.alias != a.nodeLabel)
                      message: an alias may not be the name of another level, or a nodeLabel
                    - rule: oldSelf.map(a, a.nodeLabel) == self.map(a, a.nodeLabel)
                      message: only aliases can change; for other levels, create the Topology anew

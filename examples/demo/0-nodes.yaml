# Eight nodes of eight GPUs. They are only objects: do not apply this file to a real cluster.
apiVersion: v1
kind: List
items:
  - apiVersion: v1
    kind: Node
    metadata: {name: node-0}
    status: &status
      capacity: &size {cpu: "96", memory: 768Gi, pods: "110", nvidia.com/gpu: "8"}
      allocatable: *size
      conditions: [{type: Ready, status: "True"}]
  - {apiVersion: v1, kind: Node, metadata: {name: node-1}, status: *status}
  - {apiVersion: v1, kind: Node, metadata: {name: node-2}, status: *status}
  - {apiVersion: v1, kind: Node, metadata: {name: node-3}, status: *status}
  - {apiVersion: v1, kind: Node, metadata: {name: node-4}, status: *status}
  - {apiVersion: v1, kind: Node, metadata: {name: node-5}, status: *status}
  - {apiVersion: v1, kind: Node, metadata: {name: node-6}, status: *status}
  - {apiVersion: v1, kind: Node, metadata: {name: node-7}, status: *status}

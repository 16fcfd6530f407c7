# deploy/chart with its default values, as scripts/manifests renders it. Apply it after crds/,
# defaults.yaml and gpu-sharing.yaml, which hold what should outlast it.
apiVersion: policy/v1
kind: PodDisruptionBudget
metadata:
  name: allot
  namespace: "kai-scheduler"
  labels:
    app.kubernetes.io/name: allot
    app.kubernetes.io/component: scheduler
    app.kubernetes.io/version: "0.1.0"
spec:
  maxUnavailable: 1
  unhealthyPodEvictionPolicy: AlwaysAllow
  selector:
    matchLabels:
      app.kubernetes.io/name: allot
      app.kubernetes.io/component: scheduler
---
apiVersion: v1
kind: ServiceAccount
metadata:
  name: allot
  namespace: "kai-scheduler"
  labels:
    app.kubernetes.io/name: allot
    app.kubernetes.io/component: rights
    app.kubernetes.io/version: "0.1.0"
---
# allot keeps its certificates here, and so needs no right to create Secrets.
apiVersion: v1
kind: Secret
metadata:
  name: allot-webhook
  namespace: "kai-scheduler"
  labels:
    app.kubernetes.io/name: allot
    app.kubernetes.io/component: webhook
    app.kubernetes.io/version: "0.1.0"
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata:
  name: allot
  labels:
    app.kubernetes.io/name: allot
    app.kubernetes.io/component: rights
    app.kubernetes.io/version: "0.1.0"
rules:
  # What decisions are made from.
  - apiGroups: [""]
    resources: [nodes, pods, namespaces, limitranges, persistentvolumeclaims, persistentvolumes]
    verbs: [list, watch]
  - apiGroups: [apiextensions.k8s.io]
    resources: [customresourcedefinitions]
    verbs: [list, watch]
  - apiGroups: [scheduling.k8s.io]
    resources: [priorityclasses]
    verbs: [list, watch]
  - apiGroups: [policy]
    resources: [poddisruptionbudgets]
    verbs: [list, watch]
  - apiGroups: [node.k8s.io]
    resources: [runtimeclasses]
    verbs: [list, watch]
  - apiGroups: [storage.k8s.io]
    resources: [storageclasses, csinodes, csidrivers, csistoragecapacities, volumeattachments]
    verbs: [list, watch]
  - apiGroups: [nvidia.com]
    resources: [clusterpolicies]
    verbs: [list, watch]

  # Placing and evicting.
  - apiGroups: [""]
    resources: [pods]
    verbs: [get, patch, delete]
  - apiGroups: [""]
    resources: [pods/binding, pods/eviction]
    verbs: [create]
  - apiGroups: [""]
    resources: [pods/status, persistentvolumeclaims, persistentvolumes]
    verbs: [patch]
  - apiGroups: [events.k8s.io]
    resources: [events]
    verbs: [create]
  - apiGroups: [scheduling.k8s.io]
    resources: [priorityclasses]
    verbs: [create]

  # KAI's kinds.
  - apiGroups: [scheduling.run.ai]
    resources: [queues, podgroups]
    verbs: [list, watch, patch]
  - apiGroups: [scheduling.run.ai]
    resources: [podgroups]
    verbs: [create]
  - apiGroups: [scheduling.run.ai]
    resources: [queues/status, podgroups/status]
    verbs: [patch]
  - apiGroups: [kai.scheduler]
    resources: [schedulingshards, topologies]
    verbs: [list, watch]
  - apiGroups: [kai.scheduler]
    resources: [schedulingshards/status]
    verbs: [patch]

  # Run:ai's kinds, and the namespaces of Projects.
  - apiGroups: [run.ai]
    resources: [projects, departments]
    verbs: [list, watch, patch]
  - apiGroups: [run.ai]
    resources: [projects/status, departments/status]
    verbs: [patch]
  - apiGroups: [""]
    resources: [namespaces]
    verbs: [create, patch]
  - apiGroups: [""]
    resources: [namespaces]
    resourceNames: ["kai-scheduler"]
    verbs: [get]

  # Kueue's kinds. The first four are patched to remove the finalizers that Kueue left.
  - apiGroups: [kueue.x-k8s.io]
    resources: [clusterqueues, resourceflavors, admissionchecks, topologies]
    verbs: [list, watch, patch]
  - apiGroups: [kueue.x-k8s.io]
    resources: [localqueues, cohorts, workloadpriorityclasses]
    verbs: [list, watch]
  - apiGroups: [kueue.x-k8s.io]
    resources: [workloads]
    verbs: [get, list, watch, create, patch, delete]
  - apiGroups: [kueue.x-k8s.io]
    resources:
      - workloads/status
      - clusterqueues/status
      - localqueues/status
      - cohorts/status
      - admissionchecks/status
    verbs: [patch]
  - apiGroups: [admissionregistration.k8s.io]
    resources: [mutatingwebhookconfigurations, validatingwebhookconfigurations]
    resourceNames: [kueue-mutating-webhook-configuration, kueue-validating-webhook-configuration]
    verbs: [list, watch]

  # Workloads are followed. Those with a switch are stopped and resumed, and those that are admitted
  # whole are deleted when their retention has passed.
  # Made by scripts/manifests, from src/dialect/kinds/table.c.
  - {apiGroups: [batch], resources: [jobs], verbs: [list, watch, patch, delete]}
  - {apiGroups: [batch], resources: [cronjobs], verbs: [list, watch, patch]}
  - {apiGroups: [apps], resources: [deployments], verbs: [list, watch, patch]}
  - {apiGroups: [apps], resources: [replicasets], verbs: [list, watch, patch]}
  - {apiGroups: [apps], resources: [statefulsets], verbs: [list, watch, patch]}
  - {apiGroups: [kubeflow.org], resources: [pytorchjobs], verbs: [list, watch, patch, delete]}
  - {apiGroups: [kubeflow.org], resources: [tfjobs], verbs: [list, watch, patch, delete]}
  - {apiGroups: [kubeflow.org], resources: [xgboostjobs], verbs: [list, watch, patch, delete]}
  - {apiGroups: [kubeflow.org], resources: [jaxjobs], verbs: [list, watch, patch, delete]}
  - {apiGroups: [kubeflow.org], resources: [paddlejobs], verbs: [list, watch, patch, delete]}
  - {apiGroups: [kubeflow.org], resources: [mpijobs], verbs: [list, watch, patch, delete]}
  - {apiGroups: [ray.io], resources: [rayclusters], verbs: [list, watch, patch, delete]}
  - {apiGroups: [ray.io], resources: [rayjobs], verbs: [list, watch, patch, delete]}
  - {apiGroups: [ray.io], resources: [rayservices], verbs: [list, watch, patch, delete]}
  - {apiGroups: [jobset.x-k8s.io], resources: [jobsets], verbs: [list, watch, patch, delete]}
  - {apiGroups: [leaderworkerset.x-k8s.io], resources: [leaderworkersets], verbs: [list, watch]}
  - {apiGroups: [trainer.kubeflow.org], resources: [trainjobs], verbs: [list, watch, patch]}
  - {apiGroups: [kubeflow.org], resources: [notebooks], verbs: [list, watch, patch]}
  - {apiGroups: [serving.knative.dev], resources: [services], verbs: [list, watch]}
  - {apiGroups: [serving.knative.dev], resources: [configurations], verbs: [list, watch]}
  - {apiGroups: [serving.knative.dev], resources: [revisions], verbs: [list, watch]}
  - {apiGroups: [grove.io], resources: [podcliquesets], verbs: [list, watch]}
  - {apiGroups: [grove.io], resources: [podgangsets], verbs: [list, watch]}
  - {apiGroups: [grove.io], resources: [podcliquescalinggroups], verbs: [list, watch]}
  - {apiGroups: [grove.io], resources: [podcliques], verbs: [list, watch]}
  - {apiGroups: [scheduler.grove.io], resources: [podgangs], verbs: [list, watch]}
  - {apiGroups: [amlarc.azureml.com], resources: [amljobs], verbs: [list, watch]}
  - {apiGroups: [run.ai], resources: [runaijobs], verbs: [list, watch, patch]}
  - {apiGroups: [egx.nvidia.io], resources: [spotrequests], verbs: [list, watch]}
  - {apiGroups: [argoproj.io], resources: [workflows], verbs: [list, watch]}
  - {apiGroups: [nvidia.com], resources: [dynamographdeployments], verbs: [list, watch]}
  - {apiGroups: [run.ai], resources: [trainingworkloads], verbs: [list, watch]}
  - {apiGroups: [run.ai], resources: [interactiveworkloads], verbs: [list, watch]}
  - {apiGroups: [run.ai], resources: [inferenceworkloads], verbs: [list, watch]}
  - {apiGroups: [run.ai], resources: [distributedworkloads], verbs: [list, watch]}
  - {apiGroups: [run.ai], resources: [distributedinferenceworkloads], verbs: [list, watch]}
  - apiGroups: [batch]
    resources: [jobs/status]
    verbs: [patch]
  - apiGroups: [trainer.kubeflow.org]
    resources: [trainjobs/status]
    verbs: [patch]

  # Who may see the dashboard.
  - apiGroups: [authentication.k8s.io]
    resources: [tokenreviews]
    verbs: [create]
  - apiGroups: [authorization.k8s.io]
    resources: [subjectaccessreviews]
    verbs: [create]
  - apiGroups: [discovery.k8s.io]
    resources: [endpointslices]
    resourceNames: [kubernetes]
    verbs: [list, watch]

  # A pod with a fraction learns its GPU from a ConfigMap of its own.
  - apiGroups: [""]
    resources: [configmaps]
    verbs: [create, patch]

  # Its own two configurations, which it cannot make again once they are uninstalled.
  - apiGroups: [admissionregistration.k8s.io]
    resources: [mutatingwebhookconfigurations, validatingwebhookconfigurations]
    resourceNames: [allot]
    verbs: [list, watch, update]
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRoleBinding
metadata:
  name: allot
  labels:
    app.kubernetes.io/name: allot
    app.kubernetes.io/component: rights
    app.kubernetes.io/version: "0.1.0"
roleRef: {apiGroup: rbac.authorization.k8s.io, kind: ClusterRole, name: allot}
subjects:
  - kind: ServiceAccount
    name: allot
    namespace: "kai-scheduler"
---
apiVersion: rbac.authorization.k8s.io/v1
kind: Role
metadata:
  name: allot
  namespace: "kai-scheduler"
  labels:
    app.kubernetes.io/name: allot
    app.kubernetes.io/component: rights
    app.kubernetes.io/version: "0.1.0"
rules:
  - apiGroups: [""]
    resources: [configmaps]
    resourceNames: [kai-scheduler-config]
    verbs: [list, watch]
  - apiGroups: [coordination.k8s.io]
    resources: [leases]
    verbs: [get, list, watch, create, update]
  - apiGroups: [""]
    resources: [secrets]
    resourceNames: [allot-webhook]
    verbs: [list, watch, update]
---
# The only place where allot may create pods.
apiVersion: rbac.authorization.k8s.io/v1
kind: Role
metadata:
  name: allot-reservations
  namespace: kai-resource-reservation
  labels:
    app.kubernetes.io/name: allot
    app.kubernetes.io/component: rights
    app.kubernetes.io/version: "0.1.0"
rules:
  - apiGroups: [""]
    resources: [pods]
    verbs: [create]
---
apiVersion: rbac.authorization.k8s.io/v1
kind: RoleBinding
metadata:
  name: allot
  namespace: "kai-scheduler"
  labels:
    app.kubernetes.io/name: allot
    app.kubernetes.io/component: rights
    app.kubernetes.io/version: "0.1.0"
roleRef: {apiGroup: rbac.authorization.k8s.io, kind: Role, name: allot}
subjects:
  - kind: ServiceAccount
    name: allot
    namespace: "kai-scheduler"
---
apiVersion: rbac.authorization.k8s.io/v1
kind: RoleBinding
metadata:
  name: allot-reservations
  namespace: kai-resource-reservation
  labels:
    app.kubernetes.io/name: allot
    app.kubernetes.io/component: rights
    app.kubernetes.io/version: "0.1.0"
roleRef: {apiGroup: rbac.authorization.k8s.io, kind: Role, name: allot-reservations}
subjects:
  - kind: ServiceAccount
    name: allot
    namespace: "kai-scheduler"
---
apiVersion: v1
kind: Service
metadata:
  name: allot
  namespace: "kai-scheduler"
  labels:
    app.kubernetes.io/name: allot
    app.kubernetes.io/component: scheduler
    app.kubernetes.io/version: "0.1.0"
spec:
  selector:
    app.kubernetes.io/name: allot
    app.kubernetes.io/component: scheduler
  ports:
    - {name: http, port: 8080, targetPort: http}
---
apiVersion: v1
kind: Service
metadata:
  name: allot-webhook
  namespace: "kai-scheduler"
  labels:
    app.kubernetes.io/name: allot
    app.kubernetes.io/component: webhook
    app.kubernetes.io/version: "0.1.0"
spec:
  selector:
    app.kubernetes.io/name: allot
    app.kubernetes.io/component: scheduler
  ports:
    - {name: https, port: 9443, targetPort: webhook}
---
apiVersion: apps/v1
kind: Deployment
metadata:
  name: allot
  namespace: "kai-scheduler"
  labels:
    app.kubernetes.io/name: allot
    app.kubernetes.io/component: scheduler
    app.kubernetes.io/version: "0.1.0"
spec:
  replicas: 2
  revisionHistoryLimit: 3
  strategy:
    rollingUpdate: {maxSurge: 1, maxUnavailable: 0}
  selector:
    matchLabels:
      app.kubernetes.io/name: allot
      app.kubernetes.io/component: scheduler
  template:
    metadata:
      labels:
        app.kubernetes.io/component: scheduler
        app.kubernetes.io/name: allot
        app.kubernetes.io/version: 0.1.0
    spec:
      serviceAccountName: allot
      enableServiceLinks: false
      securityContext:
        fsGroup: 65532
        runAsGroup: 65532
        runAsNonRoot: true
        runAsUser: 65532
        seccompProfile:
          type: RuntimeDefault
      affinity:
        podAntiAffinity:
          preferredDuringSchedulingIgnoredDuringExecution:
            - weight: 100
              podAffinityTerm:
                topologyKey: kubernetes.io/hostname
                labelSelector:
                  matchLabels:
                    app.kubernetes.io/name: allot
                    app.kubernetes.io/component: scheduler
      containers:
        - name: allot
          image: "allot:0.1.0"
          imagePullPolicy: IfNotPresent
          command: [allot]
          args:
            - scheduler
            - --leader-elect
            - --log-level=info
            - --log-format=text
            - --listen=0.0.0.0:8080
            - --system-namespace=kai-scheduler
            - --scheduler-names=allot,kai-scheduler,runai-scheduler
            - --reservation-image=allot:0.1.0
            - --ledger=/var/lib/allot/ledger.db
            - --webhook-listen=0.0.0.0:9443
            - --webhook-service=allot-webhook
          ports:
            - {name: http, containerPort: 8080}
            - {name: webhook, containerPort: 9443}
          readinessProbe:
            httpGet: {path: /readyz, port: http}
            periodSeconds: 2
            timeoutSeconds: 5
          livenessProbe:
            httpGet: {path: /healthz, port: http}
            periodSeconds: 10
            timeoutSeconds: 5
            failureThreshold: 6
          # It answers until the Service has stopped sending it requests.
          lifecycle:
            preStop:
              sleep: {seconds: 3}
          terminationMessagePolicy: FallbackToLogsOnError
          resources:
            limits:
              memory: 2Gi
            requests:
              cpu: 250m
              memory: 256Mi
          securityContext:
            allowPrivilegeEscalation: false
            capabilities:
              drop:
              - ALL
            readOnlyRootFilesystem: true
          volumeMounts:
            - {name: ledger, mountPath: /var/lib/allot}
      volumes:
        - name: ledger
          emptyDir: {}
---
# allot writes the hooks, which follow its settings. Until it runs there are none to refuse a pod.
apiVersion: admissionregistration.k8s.io/v1
kind: MutatingWebhookConfiguration
metadata:
  name: allot
  labels:
    app.kubernetes.io/name: allot
    app.kubernetes.io/component: webhook
    app.kubernetes.io/version: "0.1.0"
  annotations:
    allot.scheduler/service-port: "9443"
---
# allot writes the hooks, which follow its settings. Until it runs there are none to refuse a pod.
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingWebhookConfiguration
metadata:
  name: allot
  labels:
    app.kubernetes.io/name: allot
    app.kubernetes.io/component: webhook
    app.kubernetes.io/version: "0.1.0"
  annotations:
    allot.scheduler/service-port: "9443"
---
# Otherwise a Lease's renewal waits in workload-low, behind allot's own bindings.
apiVersion: flowcontrol.apiserver.k8s.io/v1
kind: FlowSchema
metadata:
  name: allot-leases
  labels:
    app.kubernetes.io/name: allot
    app.kubernetes.io/component: rights
    app.kubernetes.io/version: "0.1.0"
spec:
  priorityLevelConfiguration: {name: leader-election}
  matchingPrecedence: 250
  distinguisherMethod: {type: ByUser}
  rules:
    - subjects:
        - kind: ServiceAccount
          serviceAccount: {name: allot, namespace: "kai-scheduler"}
      resourceRules:
        - apiGroups: [coordination.k8s.io]
          resources: [leases]
          verbs: [get, create, update]
          namespaces: ["kai-scheduler"]
---
# The rest goes where kube-scheduler's requests go.
apiVersion: flowcontrol.apiserver.k8s.io/v1
kind: FlowSchema
metadata:
  name: allot
  labels:
    app.kubernetes.io/name: allot
    app.kubernetes.io/component: rights
    app.kubernetes.io/version: "0.1.0"
spec:
  priorityLevelConfiguration: {name: workload-high}
  matchingPrecedence: 850
  distinguisherMethod: {type: ByNamespace}
  rules:
    - subjects:
        - kind: ServiceAccount
          serviceAccount: {name: allot, namespace: "kai-scheduler"}
      resourceRules:
        - apiGroups: ["*"]
          resources: ["*"]
          verbs: ["*"]
          clusterScope: true
          namespaces: ["*"]

#include "dialect/kinds/table.h"

#include "dialect/kinds/rows.h"

#include <assert.h>

#define STORAGE_VERSION "storage.k8s.io/v1"
#define KUEUE_VERSIONS                                                                             \
    {                                                                                              \
        "kueue.x-k8s.io/v1beta2", "kueue.x-k8s.io/v1beta1"                                         \
    }

#define OPTIONAL(name, plural, version, row)                                                       \
    {                                                                                              \
        name, plural, {version}, .workload = &(row), .optional = true                              \
    }
#define OPTIONAL_METADATA(name, plural, version, row)                                              \
    {                                                                                              \
        name, plural, {version}, .metadata_only = true, .workload = &(row), .optional = true       \
    }
#define KNATIVE "serving.knative.dev/v1"
#define GROVE "grove.io/v1alpha1"
#define RUN_AI "run.ai/v2alpha1"

static const struct kind kinds[] = {
    [KIND_NAMESPACE] =
        {"Namespace", "namespaces", {"v1"}, .cluster_scoped = true, .metadata_only = true},
    [KIND_PRIORITY_CLASS] = {"PriorityClass",
                             "priorityclasses",
                             {"scheduling.k8s.io/v1"},
                             .cluster_scoped = true},
    [KIND_SETTINGS] = {"ConfigMap", "configmaps", {"v1"}},
    [KIND_SHARD] = {"SchedulingShard",
                    "schedulingshards",
                    {"kai.scheduler/v1"},
                    .cluster_scoped = true},
    [KIND_NODE] = {"Node", "nodes", {"v1"}, .cluster_scoped = true},
    [KIND_QUEUE] = {"Queue", "queues", {"scheduling.run.ai/v2"}, .cluster_scoped = true},
    [KIND_PROJECT] = {"Project", "projects", {"run.ai/v1"}, .cluster_scoped = true},
    [KIND_DEPARTMENT] = {"Department", "departments", {"run.ai/v1"}, .cluster_scoped = true},
    [KIND_POD_GROUP] = {"PodGroup", "podgroups", {"scheduling.run.ai/v2alpha2"}},
    [KIND_BUDGET] = {"PodDisruptionBudget", "poddisruptionbudgets", {"policy/v1"}},
    [KIND_LIMIT_RANGE] = {"LimitRange", "limitranges", {"v1"}},
    [KIND_GPU_OPERATOR] = {"ClusterPolicy",
                           "clusterpolicies",
                           {"nvidia.com/v1"},
                           .cluster_scoped = true},
    [KIND_RUNTIME_CLASS] = {"RuntimeClass",
                            "runtimeclasses",
                            {"node.k8s.io/v1"},
                            .cluster_scoped = true},
    [KIND_KAI_TOPOLOGY] = {"Topology",
                           "topologies",
                           {"kai.scheduler/v1alpha1"},
                           .cluster_scoped = true,
                           .full_name = "Topology.kai.scheduler"},
    [KIND_CLAIM] = {"PersistentVolumeClaim", "persistentvolumeclaims", {"v1"}},
    [KIND_VOLUME] = {"PersistentVolume", "persistentvolumes", {"v1"}, .cluster_scoped = true},
    [KIND_STORAGE_CLASS] = {"StorageClass",
                            "storageclasses",
                            {STORAGE_VERSION},
                            .cluster_scoped = true},
    [KIND_CSI_NODE] = {"CSINode", "csinodes", {STORAGE_VERSION}, .cluster_scoped = true},
    [KIND_CSI_DRIVER] = {"CSIDriver", "csidrivers", {STORAGE_VERSION}, .cluster_scoped = true},
    [KIND_CAPACITY] = {"CSIStorageCapacity", "csistoragecapacities", {STORAGE_VERSION}},
    [KIND_ATTACHMENT] = {"VolumeAttachment",
                         "volumeattachments",
                         {STORAGE_VERSION},
                         .cluster_scoped = true},
    [KIND_FLAVOR] = {"ResourceFlavor", "resourceflavors", KUEUE_VERSIONS, .cluster_scoped = true},
    [KIND_TOPOLOGY] = {"Topology", "topologies", KUEUE_VERSIONS, .cluster_scoped = true},
    [KIND_CHECK] = {"AdmissionCheck", "admissionchecks", KUEUE_VERSIONS, .cluster_scoped = true},
    [KIND_WORKLOAD_CLASS] = {"WorkloadPriorityClass", "workloadpriorityclasses", KUEUE_VERSIONS,
                             .cluster_scoped = true},
    [KIND_COHORT] = {"Cohort", "cohorts", KUEUE_VERSIONS, .cluster_scoped = true},
    [KIND_CLUSTER_QUEUE] = {"ClusterQueue", "clusterqueues", KUEUE_VERSIONS,
                            .cluster_scoped = true},
    [KIND_LOCAL_QUEUE] = {"LocalQueue", "localqueues", KUEUE_VERSIONS},
    [KIND_WORKLOAD] = {"Workload", "workloads", KUEUE_VERSIONS},
    [KIND_POD] = {"Pod", "pods", {"v1"}},

    {"Job", "jobs", {"batch/v1"}, .workload = &job_kind},
    {"CronJob", "cronjobs", {"batch/v1"}, .metadata_only = true, .workload = &cron_job_kind},
    {"Deployment", "deployments", {"apps/v1"}, .metadata_only = true, .workload = &deployment_kind},
    {"ReplicaSet",
     "replicasets",
     {"apps/v1"},
     .metadata_only = true,
     .workload = &replica_set_kind},
    {"StatefulSet", "statefulsets", {"apps/v1"}, .workload = &stateful_set_kind},
    {"PyTorchJob", "pytorchjobs", {"kubeflow.org/v1"}, .workload = &pytorch_kind},
    {"TFJob", "tfjobs", {"kubeflow.org/v1"}, .workload = &tensorflow_kind},
    {"XGBoostJob", "xgboostjobs", {"kubeflow.org/v1"}, .workload = &xgboost_kind},
    {"JAXJob", "jaxjobs", {"kubeflow.org/v1"}, .workload = &jax_kind},
    {"PaddleJob", "paddlejobs", {"kubeflow.org/v1"}, .workload = &paddle_kind},
    {"MPIJob", "mpijobs", {"kubeflow.org/v2beta1", "kubeflow.org/v1"}, .workload = &mpi_kind},
    {"RayCluster", "rayclusters", {"ray.io/v1", "ray.io/v1alpha1"}, .workload = &ray_cluster_kind},
    {"RayJob", "rayjobs", {"ray.io/v1", "ray.io/v1alpha1"}, .workload = &ray_job_kind},
    {"RayService", "rayservices", {"ray.io/v1", "ray.io/v1alpha1"}, .workload = &ray_service_kind},
    {"JobSet", "jobsets", {"jobset.x-k8s.io/v1alpha2"}, .workload = &jobset_kind},
    {"LeaderWorkerSet",
     "leaderworkersets",
     {"leaderworkerset.x-k8s.io/v1"},
     .workload = &leader_worker_set_kind},
    {"TrainJob", "trainjobs", {"trainer.kubeflow.org/v1alpha1"}, .workload = &train_job_kind},

    /* Those that are admitted whole come before these, since each has a bit of one word. */
    {"Notebook",
     "notebooks",
     {"kubeflow.org/v1", "kubeflow.org/v1beta1"},
     .metadata_only = true,
     .workload = &notebook_kind,
     .optional = true},
    OPTIONAL_METADATA("Service", "services", KNATIVE, knative_kind),
    OPTIONAL_METADATA("Configuration", "configurations", KNATIVE, knative_kind),
    OPTIONAL_METADATA("Revision", "revisions", KNATIVE, knative_revision_kind),
    OPTIONAL_METADATA("PodCliqueSet", "podcliquesets", GROVE, clique_set_kind),
    OPTIONAL_METADATA("PodGangSet", "podgangsets", GROVE, clique_set_kind),
    OPTIONAL_METADATA("PodCliqueScalingGroup", "podcliquescalinggroups", GROVE, plain_kind),
    OPTIONAL_METADATA("PodClique", "podcliques", GROVE, plain_kind),
    OPTIONAL("PodGang", "podgangs", POD_GANG_VERSION, pod_gang_kind),
    OPTIONAL("AmlJob", "amljobs", "amlarc.azureml.com/v1alpha1", aml_job_kind),
    OPTIONAL_METADATA("RunaiJob", "runaijobs", "run.ai/v1", runai_job_kind),
    OPTIONAL_METADATA("SPOTRequest", "spotrequests", "egx.nvidia.io/v1", spot_request_kind),
    OPTIONAL_METADATA("Workflow", "workflows", "argoproj.io/v1alpha1", wrapper_kind),
    {"DynamoGraphDeployment",
     "dynamographdeployments",
     {"nvidia.com/v1beta1", "nvidia.com/v1alpha1"},
     .metadata_only = true,
     .workload = &wrapper_kind,
     .optional = true},
    OPTIONAL_METADATA("TrainingWorkload", "trainingworkloads", RUN_AI, wrapper_kind),
    OPTIONAL_METADATA("InteractiveWorkload", "interactiveworkloads", RUN_AI, wrapper_kind),
    OPTIONAL_METADATA("InferenceWorkload", "inferenceworkloads", RUN_AI, wrapper_kind),
    OPTIONAL_METADATA("DistributedWorkload", "distributedworkloads", RUN_AI, wrapper_kind),
    OPTIONAL_METADATA("DistributedInferenceWorkload", "distributedinferenceworkloads", RUN_AI,
                      wrapper_kind),
};

size_t kind_count(void)
{
    return ARRAY_LEN(kinds);
}

const struct kind *kind_at(size_t id)
{
    return &kinds[id];
}

size_t kind_id(const struct kind *kind)
{
    return (size_t)(kind - kinds);
}

uint64_t kind_bit(const struct kind *kind)
{
    assert(kind_id(kind) < 64 || !kind_admission(kind));
    return kind_id(kind) < 64 ? (uint64_t)1 << kind_id(kind) : 0;
}

static bool same_group(const char *a, const char *b)
{
    const char *slash = strchr(a, '/');

    return slash ? strncmp(a, b, (size_t)(slash - a) + 1) == 0 : !strchr(b, '/');
}

const struct kind *kind_find(const char *api_version, const char *name)
{
    for (size_t i = 0; api_version && i < ARRAY_LEN(kinds); i++) {
        if (str_equal(kinds[i].name, name) && same_group(kinds[i].api_versions[0], api_version))
            return &kinds[i];
    }
    return NULL;
}

const struct kind *kind_named_by_pods(const struct workload_kind *row)
{
    for (size_t i = KIND_FIRST_OWNER; row && row->part_label && i < ARRAY_LEN(kinds); i++) {
        if (str_equal(kinds[i].name, row->part_kind))
            return &kinds[i];
    }
    return NULL;
}

bool gang_rule_equal(const struct gang_rule *a, const struct gang_rule *b)
{
    return a->hash == b->hash && a->pods == b->pods && a->last_pods == b->last_pods &&
           gang_equal(&a->gang, &b->gang) && gang_equal(&a->opening_gang, &b->opening_gang);
}

void gang_rule_release(struct gang_rule *rule)
{
    gang_release(&rule->gang);
    gang_release(&rule->opening_gang);
    map_release(&rule->cuts);
    map_release(&rule->roles_by_pod);
    arena_release(&rule->arena);
    *rule = (struct gang_rule){0};
}

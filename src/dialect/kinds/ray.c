/* RayCluster, and the RayJob and RayService that wrap one: a head and groups of workers. */
#include "dialect/kinds/pod_index.h"
#include "dialect/kinds/rows.h"
#include "dialect/kinds/segments.h"

#define GROUP_LABEL "ray.io/group"
#define HEAD_GROUP "headgroup"

static int64_t pods_of(const struct doc *group, int64_t replicas)
{
    int64_t hosts = row_count(group, "numOfHosts", 1);

    return doc_bool(group, "suspend", false) ? 0 : replicas * GREATER(hosts, 1);
}

static int64_t pods_wanted(const struct doc *group)
{
    int64_t replicas = row_count(group, "replicas", 0);
    int64_t least = row_count(group, "minReplicas", 0);
    int64_t most = row_count(group, "maxReplicas", INT32_MAX);

    return pods_of(group, GREATER(least, LESSER(replicas, most)));
}

static struct numbering numbering_of(const struct doc *group)
{
    int64_t hosts = row_count(group, "numOfHosts", 1);

    return hosts > 1 ? (struct numbering){RAY_HOST_LABEL, RAY_REPLICA_LABEL, 0, hosts}
                     : (struct numbering){RAY_REPLICA_LABEL};
}

static void add_template(struct pod_templates *templates, const char *group, const char *node_type,
                         const struct doc *spec, int64_t count)
{
    const char *suffix = str_equal(group, HEAD_GROUP) ? node_type : group;
    struct doc *labels = row_add_template(templates, row_lower(templates->arena, suffix),
                                          doc_get(spec, "template"), count)
                             ->labels;

    doc_put_string(templates->arena, labels, GROUP_LABEL, group);
    doc_put_string(templates->arena, labels, "ray.io/node-type", node_type);
}

static void ray_templates(const struct doc *spec, struct pod_templates *templates)
{
    if (!spec)
        return;
    add_template(templates, HEAD_GROUP, "head", doc_get(spec, "headGroupSpec"), 1);
    DOC_EACH(group, doc_get(spec, "workerGroupSpecs")) {
        add_template(templates, str_or(doc_string(group, "groupName"), "workers"), "worker", group,
                     pods_wanted(group));
        VEC_LAST(&templates->list).numbering = numbering_of(group);
    }
}

static bool ray_gang(const struct doc *object, const struct doc *spec, struct gang_rule *rule,
                     struct error *err)
{
    const struct doc *groups = doc_get(spec, "workerGroupSpecs");
    SCOPED(arena) struct arena arena = {0};

    (void)object;
    if (doc_count(groups) + 2 > GANG_MAX_SETS)
        return error_set(err, "it has more than %d worker groups", GANG_MAX_SETS - 2);
    gang_add(&rule->gang, 0, NULL, GANG_ALL);
    gang_wish(&rule->gang, gang_add(&rule->gang, 0, HEAD_GROUP, 1),
              role_wishes_of(doc_at(spec, "headGroupSpec.template"), NULL).whole);
    DOC_EACH(group, groups) {
        int64_t least = row_count(group, "minReplicas", 0);
        int64_t minimum = pods_of(group, least ? least : row_count(group, "replicas", 0));
        const char *name = str_or(doc_string(group, "groupName"), "workers");
        struct role role = {row_lower(&arena, name), LESSER(pods_wanted(group), INT32_MAX),
                            LESSER(minimum, INT32_MAX),
                            role_wishes_of(doc_get(group, "template"), NULL),
                            row_count(group, "numOfHosts", 1)};

        /* Older operators number no pods, so a size without a level must not hold them up. */
        if (!wish_has_level(role.wishes.segment))
            role.wishes.segment_size = NULL;
        if (minimum && !role_add(rule, &rule->gang, 0, &role, err))
            return error_wrap(err, "worker group '%.64s'", name);
    }
    return true;
}

/* A RayJob's submitter has no group, and starts only after the cluster. */
static const char *ray_role(struct arena *arena, const struct pairs *labels)
{
    return row_lower(arena, pairs_get(labels, GROUP_LABEL));
}

static struct doc *small_container(struct arena *arena, const char *name, const char *memory)
{
    struct doc *container = doc_new(arena, DOC_OBJECT, NULL);
    struct doc *requests =
        doc_put_object(arena, doc_put_object(arena, container, "resources"), "requests");

    doc_put_string(arena, container, "name", name);
    doc_put_string(arena, requests, "cpu", "500m");
    doc_put_string(arena, requests, "memory", memory);
    return container;
}

static bool cluster_sets(struct arena *arena, const struct doc *object, const struct doc *spec,
                         struct job_sets *sets, struct error *err)
{
    struct job_set *head =
        row_add_set(arena, sets, "head", doc_at(spec, "headGroupSpec.template"), 1);

    (void)object;
    if (doc_bool(spec, "enableInTreeAutoscaling", false)) {
        struct doc *autoscaler = small_container(arena, "autoscaler", "512Mi");
        const struct doc *resources = doc_at(spec, "autoscalerOptions.resources");

        if (resources)
            doc_set(autoscaler, "resources", doc_copy(arena, resources));
        head->sidecar = autoscaler;
    }
    DOC_EACH(group, doc_get(spec, "workerGroupSpecs")) {
        const char *name = str_or(doc_string(group, "groupName"), "workers");
        struct job_set *set =
            row_add_set(arena, sets, name, doc_get(group, "template"), pods_wanted(group));

        set->numbering = numbering_of(group);
        if (str_equal(set->name, "head"))
            return error_set(err, "a worker group may not be named 'head'");
    }
    return true;
}

/* As the operator makes it when the RayJob has none. */
static struct doc *default_submitter(struct arena *arena, const struct job_set *head)
{
    struct doc *template = doc_new(arena, DOC_OBJECT, NULL);
    struct doc *spec = doc_put_object(arena, template, "spec");
    struct doc *container = doc_append(doc_put_array(arena, spec, "containers"), NULL,
                                       small_container(arena, "ray-job-submitter", "200Mi"));

    doc_put_string(arena, container, "image",
                   doc_string(doc_first(doc_at(head->template, "spec.containers")), "image"));
    doc_put_string(arena, spec, "restartPolicy", "Never");
    return template;
}

static bool ray_job_sets(struct arena *arena, const struct doc *object, const struct doc *spec,
                         struct job_sets *sets, struct error *err)
{
    const char *mode = str_or(doc_string(object, "spec.submissionMode"), "K8sJobMode");
    const struct doc *own = doc_at(object, "spec.submitterPodTemplate");

    if (!doc_bool(object, "spec.shutdownAfterJobFinishes", false))
        return error_set(
            err,
            "spec.shutdownAfterJobFinishes must be true, or its cluster would outlast its quota");
    if (!cluster_sets(arena, object, spec, sets, err))
        return false;
    if (str_equal(mode, "SidecarMode"))
        sets->items[0].sidecar = small_container(arena, "ray-job-submitter", "200Mi");
    if (str_equal(mode, "K8sJobMode")) {
        struct job_set *submitter = row_add_set(
            arena, sets, "submitter", own ? own : default_submitter(arena, sets->items), 1);

        submitter->home = own ? NULL : doc_get(object, "spec");
        submitter->home_key = "submitterPodTemplate";
    }
    return true;
}

static struct job_progress cluster_progress(const struct doc *cluster)
{
    bool ready = str_equal(doc_string(cluster, "status.state"), "ready");

    return (struct job_progress){.active = ready, .ready = ready};
}

static struct job_progress ray_job_progress(const struct doc *job)
{
    const char *stage = str_or(doc_string(job, "status.jobDeploymentStatus"), "Suspended");
    bool finished = str_equal(stage, "Complete") || str_ends(stage, "Failed");

    return (struct job_progress){
        finished, str_equal(doc_string(job, "status.jobStatus"), "SUCCEEDED"),
        doc_string(job, "status.message"), !finished && !str_equal(stage, "Suspended"),
        str_equal(doc_string(job, "status.rayClusterStatus.state"), "ready")};
}

static struct job_progress service_progress(const struct doc *service)
{
    bool ready = row_has_condition(service, "Ready");

    return (struct job_progress){.active = ready, .ready = ready};
}

static const struct admission_rule cluster_rule = {"ray.io/raycluster", false, cluster_sets,
                                                   cluster_progress};
static const struct admission_rule job_rule = {"ray.io/rayjob", false, ray_job_sets,
                                               ray_job_progress};
static const struct admission_rule service_rule = {"ray.io/rayservice", false, cluster_sets,
                                                   service_progress};

#define RAY_KIND(cluster_spec, suspend, child, rule)                                               \
    {                                                                                              \
        .class_label = "ray.io/priority-class-name", .spec_path = cluster_spec,                    \
        .suspend_path = suspend, .gang_from = child, .read_templates = ray_templates,              \
        .read_gang = ray_gang, .role_of = ray_role, .admission = &rule,                            \
    }

const struct workload_kind ray_cluster_kind = RAY_KIND("spec", "spec.suspend", NULL, cluster_rule);
const struct workload_kind ray_job_kind =
    RAY_KIND("spec.rayClusterSpec", "spec.suspend", "RayCluster", job_rule);
const struct workload_kind ray_service_kind =
    RAY_KIND("spec.rayClusterConfig", "spec.rayClusterConfig.suspend", "RayCluster", service_rule);

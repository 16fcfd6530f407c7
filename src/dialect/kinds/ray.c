/* RayCluster, and the RayJob and RayService that wrap one: a head and groups of workers. */
#include "dialect/kinds/rows.h"

#define GROUP_LABEL "ray.io/group"
#define HEAD_GROUP "headgroup"

static int64_t pods_of(const struct doc *group, int64_t replicas)
{
    int64_t hosts = row_count(group, "numOfHosts", 1);

    return doc_bool(group, "suspend", false) ? 0 : replicas * GREATER(hosts, 1);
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
        int64_t replicas = row_count(group, "replicas", 0);
        int64_t least = row_count(group, "minReplicas", 0);
        int64_t most = row_count(group, "maxReplicas", INT32_MAX);

        add_template(templates, str_or(doc_string(group, "groupName"), "workers"), "worker", group,
                     pods_of(group, GREATER(least, LESSER(replicas, most))));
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
    gang_add(&rule->gang, 0, HEAD_GROUP, 1);
    DOC_EACH(group, groups) {
        int64_t least = row_count(group, "minReplicas", 0);
        int64_t minimum = pods_of(group, least ? least : row_count(group, "replicas", 0));
        const char *name = str_or(doc_string(group, "groupName"), "workers");

        if (minimum)
            gang_add(&rule->gang, 0, row_lower(&arena, name), LESSER(minimum, INT32_MAX));
    }
    return true;
}

/* A RayJob's submitter has no group, and starts only after the cluster. */
static const char *ray_role(struct arena *arena, const struct pairs *labels)
{
    return row_lower(arena, pairs_get(labels, GROUP_LABEL));
}

#define RAY_KIND(cluster_spec, child)                                                              \
    {                                                                                              \
        .class_label = "ray.io/priority-class-name", .spec_path = cluster_spec,                    \
        .suspend_path = "spec.suspend", .gang_from = child, .read_templates = ray_templates,       \
        .read_gang = ray_gang, .role_of = ray_role,                                                \
    }

const struct workload_kind ray_cluster_kind = RAY_KIND("spec", NULL);
const struct workload_kind ray_job_kind = RAY_KIND("spec.rayClusterSpec", "RayCluster");
const struct workload_kind ray_service_kind = RAY_KIND("spec.rayClusterConfig", "RayCluster");

/* LeaderWorkerSet: replicas, each a gang of one leader and its workers. */
#include "dialect/kinds/rows.h"

#define GROUP_INDEX_LABEL "leaderworkerset.sigs.k8s.io/group-index"
#define WORKER_INDEX_LABEL "leaderworkerset.sigs.k8s.io/worker-index"

static int64_t workers_of(const struct doc *spec)
{
    int64_t size = row_count(spec, "leaderWorkerTemplate.size", 1);

    return GREATER(size - 1, 0);
}

static bool workers_come_later(const struct doc *spec)
{
    return str_equal(doc_string(spec, "startupPolicy"), "LeaderReady");
}

static struct pod_template *add_template(struct pod_templates *templates, int replica, bool leader,
                                         const struct doc *spec)
{
    struct arena *arena = templates->arena;
    const struct doc *workers = doc_at(spec, "leaderWorkerTemplate.workerTemplate");
    const struct doc *own = leader ? doc_at(spec, "leaderWorkerTemplate.leaderTemplate") : NULL;
    struct pod_template *template = row_add_template(
        templates, arena_printf(arena, "%d-%s", replica, leader ? "leader" : "worker"),
        own ? own : workers, leader ? 1 : workers_of(spec));

    doc_put_string(arena, template->labels, GROUP_INDEX_LABEL, arena_printf(arena, "%d", replica));
    doc_put_string(arena, template->labels, WORKER_INDEX_LABEL, leader ? "0" : "1");
    return template;
}

static void lws_templates(const struct doc *spec, struct pod_templates *templates)
{
    int64_t replicas = row_count(spec, "replicas", 1);

    for (int i = 0; i < replicas && templates->list.count <= MOST_POD_TEMPLATES; i++) {
        uint32_t leader = templates->list.count;

        add_template(templates, i, true, spec);

        struct pod_template *workers = add_template(templates, i, false, spec);

        workers->after = leader;
        workers->until = leader + workers_come_later(spec);
    }
}

static void add_sets(struct gang *gang, int64_t workers, int64_t workers_needed)
{
    gang_add(gang, 0, NULL, GANG_ALL);
    gang_add(gang, 0, "leader", 1);
    if (workers)
        gang_add(gang, 0, "workers", workers_needed);
}

static bool lws_gang(const struct doc *object, const struct doc *spec, struct gang_rule *rule,
                     struct error *err)
{
    (void)object;
    (void)err;
    add_sets(&rule->gang, workers_of(spec), workers_of(spec));
    if (workers_come_later(spec)) {
        rule->opening = OPENING_WHILE_LEAD_ALONE;
        add_sets(&rule->opening_gang, workers_of(spec), 0);
    }
    return true;
}

static const char *lws_role(struct arena *arena, const struct pairs *labels)
{
    (void)arena;
    return str_equal(pairs_get(labels, WORKER_INDEX_LABEL), "0") ? "leader" : "workers";
}

/* Those of one replica. */
static bool lws_sets(struct arena *arena, const struct doc *object, const struct doc *spec,
                     struct job_sets *sets, struct error *err)
{
    const struct doc *leader = doc_at(spec, "leaderWorkerTemplate.leaderTemplate");
    const struct doc *worker = doc_at(spec, "leaderWorkerTemplate.workerTemplate");

    (void)object;
    (void)err;
    if (leader)
        row_add_set(arena, sets, "leader", leader, 1);
    row_add_set(arena, sets, leader ? "worker" : "main", worker, workers_of(spec) + !leader);
    return true;
}

const struct workload_kind leader_worker_set_kind = {
    .admission =
        &(const struct admission_rule){"leaderworkerset.x-k8s.io/leaderworkerset", true, lws_sets},
    .grouping = GROUP_EACH_REPLICA,
    .replica_label = GROUP_INDEX_LABEL,
    .spec_path = "spec",
    .rolls = true,
    .read_templates = lws_templates,
    .read_gang = lws_gang,
    .role_of = lws_role,
};

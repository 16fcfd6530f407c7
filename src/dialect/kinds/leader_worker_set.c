/* LeaderWorkerSet: replicas, each a gang of one leader and its workers. */
#include "dialect/kinds/pod_index.h"
#include "dialect/kinds/rows.h"
#include "dialect/kinds/segments.h"

#define GROUP_INDEX_LABEL "leaderworkerset.sigs.k8s.io/group-index"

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
    doc_put_string(arena, template->labels, LWS_INDEX_LABEL, leader ? "0" : "1");
    template->numbering = (struct numbering){LWS_INDEX_LABEL, .first = !leader};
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

/* One replica. */
struct replica {
    int64_t workers, segment_size; /* the second is 0 if it has no segments */
    bool leader_excluded;
    struct role_wishes of_leader, of_workers;
};

static bool read_replica(const struct doc *spec, struct replica *replica, struct error *err)
{
    const struct doc *templates = doc_get(spec, "leaderWorkerTemplate");
    const struct doc *policy = doc_get(templates, "subGroupPolicy");

    *replica =
        (struct replica){workers_of(spec), doc_int(policy, "subGroupSize", 0),
                         str_equal(doc_string(policy, "subGroupPolicyType"), "LeaderExcluded"),
                         role_wishes_of(doc_get(templates, "leaderTemplate"), NULL),
                         role_wishes_of(doc_get(templates, "workerTemplate"), NULL)};
    if (!doc_get(policy, "subGroupSize") &&
        !role_segment_size(&replica->of_workers, &replica->segment_size, err))
        return false;
    /* Subgroups of one pod are the operator's own business, unless a level is asked for them. */
    if (replica->segment_size == 1 && doc_get(policy, "subGroupSize") &&
        !wish_has_level(replica->of_workers.segment)) {
        replica->segment_size = 0;
        return true;
    }
    return (!replica->segment_size && !doc_get(policy, "subGroupSize")) ||
           (replica->segment_size >= 2 && replica->segment_size <= replica->workers + 1) ||
           error_set(err, "its segment size: expected from 2 to its size of %lld, got %lld",
                     (long long)replica->workers + 1, (long long)replica->segment_size);
}

static void add_leader(struct gang *gang, uint32_t parent, const struct replica *replica)
{
    gang_wish(gang, gang_add(gang, parent, "leader", 1), replica->of_leader.whole);
}

/* The leader has index 0. It is an extra in the first segment if the workers divide evenly. */
static bool add_segments(struct gang_rule *rule, struct gang *gang, const struct replica *replica,
                         bool workers_needed, struct error *err)
{
    int64_t size = replica->segment_size;
    int64_t first = replica->leader_excluded || replica->workers % size == 0;
    int64_t end = replica->workers + 1;
    struct cut cut = {"segment", replica->leader_excluded ? NULL : "workers",
                      size,      (end - first + size - 1) / size,
                      first,     .names_end_in_index = true};
    uint32_t parent = 0;

    if (!cut_add(rule, gang, "workers", cut, err))
        return false;
    if (replica->leader_excluded)
        add_leader(gang, 0, replica);
    if (wish_has_level(replica->of_workers.whole)) {
        parent = gang_add(gang, 0, "segments", cut.count);
        gang_wish(gang, parent, replica->of_workers.whole);
    }
    for (int64_t i = 0; i < cut.count; i++) {
        AUTO_FREE char *name = str_printf("%s-%lld", cut.prefix, (long long)i);
        int64_t from = first + i * size;
        int64_t workers = workers_needed ? LESSER(from + size, end) - GREATER(from, 1) : 0;
        bool has_leader = !i && cut.first_leaf;
        uint32_t segment = gang_add(gang, parent, name, has_leader ? 2 : workers);

        gang_wish(gang, segment, replica->of_workers.segment);
        if (has_leader) {
            add_leader(gang, segment, replica);
            gang_add(gang, segment, cut.first_leaf, workers);
        }
    }
    return true;
}

static bool add_sets(struct gang_rule *rule, struct gang *gang, const struct replica *replica,
                     bool workers_needed, struct error *err)
{
    gang_add(gang, 0, NULL, GANG_ALL);
    if (replica->segment_size)
        return add_segments(rule, gang, replica, workers_needed, err);
    add_leader(gang, 0, replica);
    if (replica->workers)
        gang_wish(gang, gang_add(gang, 0, "workers", workers_needed ? replica->workers : 0),
                  replica->of_workers.whole);
    return true;
}

static bool lws_gang(const struct doc *object, const struct doc *spec, struct gang_rule *rule,
                     struct error *err)
{
    struct replica replica;

    (void)object;
    if (!read_replica(spec, &replica, err) || !add_sets(rule, &rule->gang, &replica, true, err))
        return false;
    if (!workers_come_later(spec))
        return true;
    rule->pods = UNLIKE_PODS_FOLLOW;
    rule->opening = OPENING_WHILE_LEAD_ALONE;
    return add_sets(rule, &rule->opening_gang, &replica, false, err);
}

static const char *lws_role(struct arena *arena, const struct pairs *labels)
{
    (void)arena;
    return str_equal(pairs_get(labels, LWS_INDEX_LABEL), "0") ? "leader" : "workers";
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
    row_add_set(arena, sets, leader ? "worker" : "main", worker, workers_of(spec) + !leader)
        ->numbering = (struct numbering){LWS_INDEX_LABEL, .first = leader != NULL};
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

#include "reconcile/shards/pools.h"

#include "dialect/kai/names.h"
#include "reconcile/kueue/admission.h"

bool pools_are_divided(const struct reconciler *reconciler)
{
    const struct partition *partition = reconciler->pools.partition;

    return partition && partition->pools.count > (map_get(&partition->pools, "") != NULL);
}

const char *pool_label(const struct reconciler *reconciler)
{
    const struct partition *partition = reconciler->pools.partition;

    return partition ? partition->label : NODE_POOL_LABEL;
}

const char *pool_of(const struct reconciler *reconciler, const struct doc *object)
{
    return str_or(meta_label(object, pool_label(reconciler)), NULL);
}

enum pool_standing pool_standing(const struct reconciler *reconciler, const char *pool)
{
    const struct pools_state *pools = &reconciler->pools;

    if (pool && !(pools->partition && map_get(&pools->partition->pools, pool)))
        return pools->own ? POOL_ELSEWHERE : POOL_UNSERVED;
    return (pool ? str_equal(pool, pools->own) : !pools->own) ? POOL_OWN : POOL_ELSEWHERE;
}

uint64_t pool_hash(const struct reconciler *reconciler, uint64_t seed, const char *pool)
{
    return hash_number(hash_string(seed, pool), pool_standing(reconciler, pool));
}

const char *pool_own_name(const struct reconciler *reconciler)
{
    return str_or(reconciler->pools.own, "default");
}

bool pod_is_elsewhere(const struct reconciler *reconciler, const struct managed_pod *pod)
{
    if (pod->group)
        return pod->group->elsewhere;
    if (pod->admission)
        return pod->admission->elsewhere;

    const char *pool = str_or(pairs_get(pod->meta.labels, pool_label(reconciler)), NULL);

    return pool_standing(reconciler, pool) == POOL_ELSEWHERE;
}

bool node_is_elsewhere(const struct reconciler *reconciler, const char *name)
{
    const struct object *node = map_get(&reconciler->shelves[KIND_NODE].objects, name);

    return node ? node->elsewhere : reconciler->pools.own != NULL;
}

bool queue_is_elsewhere(const struct reconciler *reconciler, const struct queue *queue)
{
    const struct object *object =
        queue->kind == QUEUE_DIVIDED
            ? queue->owner
            : store_find(reconciler,
                         kind_at(queue->kind == QUEUE_COHORT ? KIND_COHORT : KIND_CLUSTER_QUEUE),
                         NULL, queue->name);

    return object && object->elsewhere;
}

const char *pool_words(struct arena *arena, const char *pool)
{
    return pool ? arena_printf(arena, "node pool '%.64s'", pool) : "the default node pool";
}

const char *pool_unserved_words(struct arena *arena, const char *pool)
{
    return arena_printf(arena, "%s, which no SchedulingShard serves", pool_words(arena, pool));
}

void arrival_begin(struct reconciler *reconciler, struct arrival *arrival,
                   void (*welcome)(struct reconciler *reconciler, struct arrival *arrival))
{
    arrival->welcome = welcome;
    list_add(&reconciler->pools.arriving, &arrival->link);
}

void arrivals_welcome(struct reconciler *reconciler)
{
    struct arrival *arrival;

    while ((arrival = LIST_POP(&reconciler->pools.awaited, struct arrival, link))) {
        arrival->welcome(reconciler, arrival);
        reconciler->settled = false;
        arena_release(&reconciler->scratch);
    }
}

static bool admits_elsewhere(const struct reconciler *reconciler, const struct intent *intent)
{
    if (!intent->chore || intent->chore->type != &admission_step_chore)
        return false;

    const struct admission *admission = CONTAINER_OF(intent->chore, struct admission, step);
    const struct queue *queue = admission->ticket.workload.queue;

    return queue && queue_is_elsewhere(reconciler, queue);
}

static bool reserves_elsewhere(const struct reconciler *reconciler, const struct intent *intent)
{
    return intent->type == INTENT_CREATE && kind_id(intent->kind) == KIND_POD &&
           node_is_elsewhere(reconciler, doc_string(intent->body, "spec.nodeName"));
}

bool pool_has_let_go(const struct reconciler *reconciler)
{
    /* Its Bindings are never sent. */
    if (reconciler->shadow)
        return true;
    LIST_EACH(pod, &reconciler->pools.binding_pods, struct managed_pod, waiting) {
        const struct object *node =
            map_get(&reconciler->shelves[KIND_NODE].objects, pod->entry->pod.facts.node->name);

        if ((node && node->elsewhere) || (pod->group && pod->group->departing) ||
            pod_is_elsewhere(reconciler, pod))
            return false;
    }
    LIST_EACH(intent, &reconciler->chores.in_flight, struct intent, link) {
        if (admits_elsewhere(reconciler, intent) || reserves_elsewhere(reconciler, intent))
            return false;
    }
    return true;
}

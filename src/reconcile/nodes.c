#include "dialect/core/node.h"
#include "reconcile/state.h"

#define FIRST_BACK_OFF_MS (10 * SECOND_MS)
#define LONGEST_BACK_OFF_MS (10 * MINUTE_MS)

/* The node stays `elsewhere` meanwhile, and is then read from this copy. */
struct node_arrival {
    struct arrival arrival;
    struct node_entry *entry;
    struct arena arena;
    const struct doc *doc;
};

static void forget_arrival(struct node_entry *entry)
{
    if (!entry->arrival)
        return;
    list_remove(&entry->arrival->arrival.link);
    arena_release(&entry->arrival->arena);
    free(STEAL(entry->arrival));
}

/* What has yet to be bound there need not hold up the pool that gains the node. */
static void turn_back_preparing(struct reconciler *reconciler, const struct node *node)
{
    LIST_EACH(pod, &reconciler->pools.binding_pods, struct managed_pod, waiting) {
        if (pod->binding == BINDING_PREPARING && pod->entry->pod.facts.node == node) {
            binding_withdraw(reconciler, pod);
            pod_touch(reconciler, pod);
        }
    }
}

static void apply(struct reconciler *reconciler, struct node_entry *entry, const struct doc *doc,
                  enum pool_standing standing)
{
    struct object *object = &entry->object;
    AUTO_FREE struct pairs *labels = doc_pairs(doc_at(doc, "metadata.labels"), NULL);
    struct node_spec spec = {.labels = labels};
    struct error err;
    bool sound = node_read(&reconciler->scratch, doc, &spec, &err);
    uint64_t hash = hash_string(node_spec_hash(&spec), sound ? NULL : err.message);

    hash = hash_number(hash, standing);
    if (entry->node && hash == entry->hash)
        return;
    if (!entry->node)
        entry->node = node_hold(reconciler->engine, object->name);
    entry->hash = hash;
    object->elsewhere = standing == POOL_ELSEWHERE;
    remarks_release(&entry->remarks);
    if (!sound) {
        remark(&entry->remarks, SEVERITY_ERROR, "%s; the node offers none of it", err.message);
        chores_warn(reconciler, object, "InvalidNode", remarks_error(&entry->remarks));
    }
    if (standing == POOL_UNSERVED) {
        remark(&entry->remarks, SEVERITY_WARNING, "it is not used: it is in %s",
               pool_unserved_words(&reconciler->scratch, pool_of(reconciler, doc)));
    }
    if (standing != POOL_OWN)
        turn_back_preparing(reconciler, entry->node);
    node_set(reconciler->engine, entry->node, standing == POOL_OWN ? &spec : NULL);
    sharing_review_node(reconciler, entry->node);
    settings_report_shard(reconciler);
}

static void welcome(struct reconciler *reconciler, struct arrival *arrival)
{
    struct node_entry *entry = CONTAINER_OF(arrival, struct node_arrival, arrival)->entry;

    apply(reconciler, entry, entry->arrival->doc, POOL_OWN);
    forget_arrival(entry);
}

/* A node that is new to this shard may not be so to another. One that has yet to decide anything
 * waits for the others anyway. */
static bool may_be_in_other_hands(const struct reconciler *reconciler,
                                  const struct node_entry *entry)
{
    if (entry->node)
        return entry->object.elsewhere;
    return reconciler->holds_restored && !reconciler->engine->passive &&
           pools_are_divided(reconciler);
}

static bool update(struct reconciler *reconciler, struct object *object, const struct doc *doc)
{
    struct node_entry *entry = (struct node_entry *)object;
    enum pool_standing standing = pool_standing(reconciler, pool_of(reconciler, doc));

    if (standing != POOL_OWN || !may_be_in_other_hands(reconciler, entry)) {
        forget_arrival(entry);
        apply(reconciler, entry, doc, standing);
        return false;
    }
    if (!entry->arrival) {
        entry->arrival = NEW(struct node_arrival);
        entry->arrival->entry = entry;
        arrival_begin(reconciler, &entry->arrival->arrival, welcome);
    }
    arena_release(&entry->arrival->arena);
    entry->arrival->doc = doc_copy(&entry->arrival->arena, doc);
    apply(reconciler, entry, doc, POOL_ELSEWHERE);
    return false;
}

static void release(struct reconciler *reconciler, struct object *object)
{
    struct node_entry *entry = (struct node_entry *)object;

    node_set(reconciler->engine, entry->node, NULL);
    node_shun(reconciler->engine, entry->node, false);
    chore_cancel(reconciler, &entry->pardon);
    sharing_review_node(reconciler, entry->node);
    node_drop(reconciler->engine, entry->node);
    remarks_release(&entry->remarks);
    forget_arrival(entry);
    settings_report_shard(reconciler);
}

const struct keeper node_keeper = {sizeof(struct node_entry), update, release};

static void pardon(struct reconciler *reconciler, struct chore *chore)
{
    struct node_entry *entry = CONTAINER_OF(chore, struct node_entry, pardon);

    entry->pardoned_ms = reconciler->now_ms;
    reconciler->settled = false;
    node_shun(reconciler->engine, entry->node, false);
}

static const struct chore_type pardon_chore = {URGENCY_DECISION, .wake = pardon};

void node_back_off(struct reconciler *reconciler, const struct node *node, const char *reason)
{
    struct node_entry *entry = store_find(reconciler, kind_at(KIND_NODE), NULL, node->name);

    /* Pods that were bound together are refused together, which is one fault. */
    if (!entry || entry->object.elsewhere || node->shunned)
        return;

    bool again =
        entry->back_off_ms && reconciler->now_ms - entry->pardoned_ms < LONGEST_BACK_OFF_MS;

    entry->back_off_ms =
        again ? LESSER(2 * entry->back_off_ms, LONGEST_BACK_OFF_MS) : FIRST_BACK_OFF_MS;
    node_shun(reconciler->engine, entry->node, true);
    chore_want_after(reconciler, &entry->pardon, &pardon_chore, entry->back_off_ms);
    chores_tell(
        reconciler, &entry->object, true, "KubeletRefusedPod",
        arena_printf(&reconciler->scratch,
                     "its kubelet refused a pod (%.64s), so allot places none on it for %lld s",
                     reason, (long long)(entry->back_off_ms / SECOND_MS)));
}

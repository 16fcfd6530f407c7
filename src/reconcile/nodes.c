#include "dialect/core/node.h"
#include "dialect/kai/names.h"
#include "reconcile/state.h"

#define FIRST_BACK_OFF_MS (10 * SECOND_MS)
#define LONGEST_BACK_OFF_MS (10 * MINUTE_MS)

static bool update(struct reconciler *reconciler, struct object *object, const struct doc *doc)
{
    struct node_entry *entry = (struct node_entry *)object;
    AUTO_FREE struct pairs *labels = doc_pairs(doc_at(doc, "metadata.labels"), NULL);
    const char *pool = str_or(pairs_get(labels, NODE_POOL_LABEL), NULL);
    struct node_spec spec = {.labels = labels};
    struct error err;
    bool sound = node_read(&reconciler->scratch, doc, &spec, &err);
    uint64_t hash = hash_string(node_spec_hash(&spec), sound ? NULL : err.message);

    if (entry->node && hash == entry->hash)
        return false;
    if (!entry->node)
        entry->node = node_hold(reconciler->engine, object->name);
    entry->hash = hash;
    remarks_release(&entry->remarks);
    if (!sound) {
        remark(&entry->remarks, SEVERITY_ERROR, "%s; the node offers none of it", err.message);
        chores_warn(reconciler, object, "InvalidNode", remarks_error(&entry->remarks));
    }
    if (pool) {
        remark(&entry->remarks, SEVERITY_WARNING, "it is not used: it is in node pool '%s', and %s",
               pool, ONLY_DEFAULT_POOL);
    }
    node_set(reconciler->engine, entry->node, pool ? NULL : &spec);
    sharing_review_node(reconciler, entry->node);
    return false;
}

static void release(struct reconciler *reconciler, struct object *object)
{
    struct node_entry *entry = (struct node_entry *)object;

    node_set(reconciler->engine, entry->node, NULL);
    node_shun(reconciler->engine, entry->node, false);
    chore_cancel(reconciler, &entry->pardon);
    node_drop(reconciler->engine, entry->node);
    remarks_release(&entry->remarks);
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
    if (!entry || node->shunned)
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

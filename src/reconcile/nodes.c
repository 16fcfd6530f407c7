#include "dialect/core/node.h"
#include "dialect/kai/names.h"
#include "reconcile/state.h"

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
    repulsions_review_node(reconciler, entry->node);
    return false;
}

static void release(struct reconciler *reconciler, struct object *object)
{
    struct node_entry *entry = (struct node_entry *)object;

    node_set(reconciler->engine, entry->node, NULL);
    repulsions_review_node(reconciler, entry->node);
    node_drop(reconciler->engine, entry->node);
    remarks_release(&entry->remarks);
}

const struct keeper node_keeper = {sizeof(struct node_entry), update, release};

/* Anti-affinity is symmetric: a running pod's term also keeps out the pods that it selects, though
 * they say nothing of it. Each distinct term is kept once, with the nodes that carry it, and
 * becomes part of the constraint of every waiting pod that it selects. */
#include "dialect/core/affinity.h"
#include "reconcile/state.h"

struct repulsion {
    struct arena arena;
    const char *key;
    size_t key_length;
    struct anti_affinity term;
    VEC(struct node *) nodes; /* one entry for each pod that carries it */
    struct link stale;
};

/* The terms of one pod. They never change, and neither does its node. */
struct repulsions_held {
    struct node *node;
    VEC(struct repulsion *) terms;
};

static struct repulsion *repulsion_for(struct reconciler *reconciler, struct anti_affinity term)
{
    SCOPED(text) struct text key = {0};

    key_add_string(&key, term.topology_key);
    selector_add_key(&key, &term.pods);
    selector_add_key(&key, &term.named_namespaces);
    selector_add_key(&key, &term.labelled_namespaces);

    struct repulsion *repulsion = map_get_bytes(&reconciler->repulsions, key.bytes, key.length);

    if (repulsion)
        return repulsion;
    repulsion = NEW(struct repulsion);

    struct arena *arena = &repulsion->arena;

    repulsion->key = arena_strndup(arena, key.bytes, key.length);
    repulsion->key_length = key.length;
    repulsion->term = (struct anti_affinity){
        selector_copy(arena, &term.pods), selector_copy(arena, &term.named_namespaces),
        selector_copy(arena, &term.labelled_namespaces), arena_strdup(arena, term.topology_key)};
    map_put_bytes(&reconciler->repulsions, repulsion->key, key.length, repulsion);
    return repulsion;
}

static struct node **find_node(const struct repulsion *repulsion, const struct node *node)
{
    VEC_EACH(entry, &repulsion->nodes) {
        if (*entry == node)
            return entry;
    }
    return NULL;
}

static void let_go(struct reconciler *reconciler, struct repulsions_held *held)
{
    VEC_EACH(entry, &held->terms) {
        struct repulsion *repulsion = *entry;
        struct node **node = find_node(repulsion, held->node);

        if (node)
            VEC_SWAP_REMOVE(&repulsion->nodes, node);
        list_add(&reconciler->stale_repulsions, &repulsion->stale);
    }
    node_drop(reconciler->engine, held->node);
    VEC_RELEASE(&held->terms);
    free(held);
}

void repulsions_update(struct reconciler *reconciler, struct pod_entry *entry,
                       const struct doc *doc)
{
    const struct doc *terms = affinity_required_terms(doc_get(doc, "spec"), "podAntiAffinity");
    const char *node = doc_string(doc, "spec.nodeName");
    bool repels = doc_first(terms) && !str_empty(node) && pod_read_phase(doc) == PHASE_LIVE;

    if (entry->repulsions && !repels)
        let_go(reconciler, STEAL(entry->repulsions));
    if (entry->repulsions || !repels)
        return;
    entry->repulsions = NEW(struct repulsions_held);
    entry->repulsions->node = node_hold(reconciler->engine, node);
    DOC_EACH(term, terms) {
        struct repulsion *repulsion = repulsion_for(
            reconciler, affinity_read_anti(&reconciler->scratch, term, entry->object.namespace));

        VEC_PUSH(&repulsion->nodes, entry->repulsions->node);
        VEC_PUSH(&entry->repulsions->terms, repulsion);
        list_add(&reconciler->stale_repulsions, &repulsion->stale);
    }
}

void repulsions_review_node(struct reconciler *reconciler, const struct node *node)
{
    MAP_EACH(repulsion, &reconciler->repulsions, struct repulsion) {
        if (find_node(repulsion, node))
            list_add(&reconciler->stale_repulsions, &repulsion->stale);
    }
}

static bool selects(const struct reconciler *reconciler, const struct anti_affinity *term,
                    const struct managed_pod *pod)
{
    const char *name = pod->entry->object.namespace;

    if (!selector_matches(&term->pods, NULL, pod->meta.labels))
        return false;

    const struct namespace_entry *namespace =
        map_get(&reconciler->shelves[KIND_NAMESPACE].objects, name);

    return selector_matches(&term->named_namespaces, name, NULL) ||
           selector_matches(&term->labelled_namespaces, name, namespace ? namespace->labels : NULL);
}

void repulsions_settle(struct reconciler *reconciler)
{
    struct repulsion *repulsion;

    while ((repulsion = LIST_POP(&reconciler->stale_repulsions, struct repulsion, stale))) {
        LIST_EACH(pod, &reconciler->waiting_pods, struct managed_pod, waiting) {
            if (selects(reconciler, &repulsion->term, pod))
                pod_touch(reconciler, pod);
        }
        if (repulsion->nodes.count)
            continue;
        map_remove_bytes(&reconciler->repulsions, repulsion->key, repulsion->key_length);
        VEC_RELEASE(&repulsion->nodes);
        arena_release(&repulsion->arena);
        free(repulsion);
    }
}

static struct requirement outside_domains(struct arena *arena, const struct repulsion *repulsion)
{
    struct requirement requirement = {repulsion->term.topology_key, MATCH_NOT_IN,
                                      ARENA_NEW(arena, const char *, repulsion->nodes.count)};

    VEC_EACH(node, &repulsion->nodes) {
        const char *domain = pairs_get((*node)->labels, requirement.key);

        if (domain)
            requirement.values[requirement.value_count++] = domain;
    }
    return requirement;
}

static int by_key(const void *left, const void *right)
{
    const struct repulsion *a = *(struct repulsion *const *)left;
    const struct repulsion *b = *(struct repulsion *const *)right;

    return a->key_length != b->key_length ? COMPARE(a->key_length, b->key_length)
                                          : memcmp(a->key, b->key, a->key_length);
}

struct shape *repulsions_confine(struct reconciler *reconciler, const struct managed_pod *pod)
{
    SCOPED(arena) struct arena arena = {0};
    VEC(struct repulsion *) selecting = {0};

    MAP_EACH(repulsion, &reconciler->repulsions, struct repulsion) {
        if (selects(reconciler, &repulsion->term, pod))
            VEC_PUSH(&selecting, repulsion);
    }
    if (!selecting.count)
        return shape_share(pod->shape);

    struct selector allowed = {ARENA_NEW(&arena, struct requirement, selecting.count)};

    /* Sorted, so that the same terms make the same shape however the map has grown. */
    VEC_SORT(&selecting, by_key);
    VEC_EACH(repulsion, &selecting)
        allowed.requirements[allowed.count++] = outside_domains(&arena, *repulsion);
    VEC_RELEASE(&selecting);
    return shape_hold_confined(reconciler->engine, pod->shape, allowed);
}

/* PodDisruptionBudgets, so that a gang is evicted only if all of it may be. The API server enforces
 * them too, but one pod at a time. */
#include "dialect/core/affinity.h"
#include "reconcile/state.h"

struct budget_entry {
    struct object object;
    struct budget budget;
    struct arena arena;
    struct selector selector;
    struct link of_namespace;
};

struct namespace_budgets {
    struct list entries;
    char name[];
};

static struct list *budgets_in(struct reconciler *reconciler, const char *namespace)
{
    struct namespace_budgets *budgets = map_get(&reconciler->budgets, namespace);

    if (!budgets) {
        budgets = xcalloc(1, sizeof(*budgets) + strlen(namespace) + 1);
        stpcpy(budgets->name, namespace);
        map_put(&reconciler->budgets, budgets->name, budgets);
    }
    return &budgets->entries;
}

static bool update(struct reconciler *reconciler, struct object *object, const struct doc *doc)
{
    struct budget_entry *entry = (struct budget_entry *)object;
    struct selector selector =
        affinity_read_label_selector(&reconciler->scratch, doc_at(doc, "spec.selector"));
    bool current =
        doc_int(doc, "status.observedGeneration", 0) >= doc_int(doc, "metadata.generation", 0);
    SCOPED(text) struct text former = {0}, latest = {0};

    entry->budget.allowed = current ? doc_int(doc, "status.disruptionsAllowed", 0) : 0;
    reconciler->engine->sweep_wanted = true;
    selector_add_key(&former, &entry->selector);
    selector_add_key(&latest, &selector);
    if (entry->of_namespace.list && former.length == latest.length &&
        memcmp(former.bytes, latest.bytes, latest.length) == 0)
        return false;
    arena_release(&entry->arena);
    entry->selector = selector_copy(&entry->arena, &selector);
    list_add(budgets_in(reconciler, object->namespace), &entry->of_namespace);
    store_notify(reconciler, kind_at(KIND_NAMESPACE), NULL, object->namespace);
    return false;
}

static void release(struct reconciler *reconciler, struct object *object)
{
    struct budget_entry *entry = (struct budget_entry *)object;

    list_remove(&entry->of_namespace);
    if (!budgets_in(reconciler, object->namespace)->count)
        free(map_remove(&reconciler->budgets, object->namespace));
    LIST_EACH(eviction, &reconciler->evictions, struct pod_eviction, listed) {
        if (eviction->budget == &entry->budget)
            eviction->budget = NULL;
    }
    arena_release(&entry->arena);
    store_notify(reconciler, kind_at(KIND_NAMESPACE), NULL, object->namespace);
}

const struct keeper budget_keeper = {sizeof(struct budget_entry), update, release};

struct budget *budget_of(struct reconciler *reconciler, const struct managed_pod *pod)
{
    const struct namespace_budgets *budgets =
        map_get(&reconciler->budgets, pod->entry->object.namespace);
    struct budget *found = NULL;

    if (pod->eviction && pod->eviction->state == EVICTION_REFUSED)
        return &reconciler->closed_budget;
    if (!budgets)
        return NULL;
    /* The API server evicts no pod that two budgets cover. */
    LIST_EACH(entry, &budgets->entries, struct budget_entry, of_namespace) {
        if (selector_matches(&entry->selector, NULL, pod->meta.labels))
            found = found ? &reconciler->closed_budget : &entry->budget;
    }
    return found;
}

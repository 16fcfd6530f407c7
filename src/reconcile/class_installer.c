/* Installs built-in priority classes that are missing. The API server refuses a pod whose
 * spec.priorityClassName does not exist before any webhook sees it, so nothing else lets one in.
 *
 * Those that name a kind of work are made at the start, since a refused pod leaves no trace. The
 * others have names that a cluster may want for itself, and a class's value cannot be changed, so
 * each is made only when a pod template for allot names it. */
#include "reconcile/state.h"

enum {
    DEEPEST_TEMPLATE = 10
};

static const char *next_missing(struct reconciler *reconciler, int64_t *value)
{
    struct class_installer *installer = &reconciler->class_installer;
    const struct shelf *shelf = &reconciler->shelves[KIND_PRIORITY_CLASS];
    const char *name;

    for (size_t i = 0; (name = class_builtin_name(i)); i++) {
        if (installer->wanted >> i & 1 && !map_get(&shelf->objects, name)) {
            class_builtin_priority(name, value);
            installer->sent = 1U << i;
            return name;
        }
        installer->wanted &= ~(1U << i);
    }
    return NULL;
}

static bool draft(struct reconciler *reconciler, struct chore *chore, struct intent *intent)
{
    const struct shelf *shelf = &reconciler->shelves[KIND_PRIORITY_CLASS];
    struct arena *arena = &reconciler->scratch;
    int64_t value;
    const char *name = shelf->unserved ? NULL : next_missing(reconciler, &value);

    (void)chore;
    if (!name)
        return false;

    const struct object class = {.kind = kind_at(KIND_PRIORITY_CLASS), .name = name};
    struct reference self = object_reference(&class);
    struct doc *object = doc_new(arena, DOC_OBJECT, NULL);

    write_header(arena, object, &self);
    doc_put_int(arena, object, "value", value);
    doc_put_string(arena, object, "description", "Made by allot, so that pods may name it.");
    return intent_fill(intent, INTENT_CREATE, &class, object);
}

static bool finish(struct reconciler *reconciler, struct chore *chore, const struct intent *intent,
                   const struct outcome *outcome)
{
    struct class_installer *installer = &reconciler->class_installer;

    (void)intent;
    if (!outcome->status || outcome->status >= 500)
        return true;
    /* Without the right to make them it asks only once. */
    installer->enabled = outcome->status != 403;
    installer->wanted &= ~installer->sent;
    if (installer->enabled)
        chore_want(reconciler, chore, chore->type);
    return false;
}

static void want(struct reconciler *reconciler, size_t index)
{
    static const struct chore_type install_chore = {URGENCY_RECORD, draft, finish};
    struct class_installer *installer = &reconciler->class_installer;

    installer->wanted |= 1U << index;
    chore_want(reconciler, &installer->chore, &install_chore);
}

void class_installer_start(struct reconciler *reconciler)
{
    reconciler->class_installer.enabled = true;
    for (size_t i = 0; i < CLASSES_THAT_NAME_WORK; i++)
        want(reconciler, i);
}

static void search(struct reconciler *reconciler, const struct doc *doc, int depth)
{
    if (!doc_at(doc, "spec.containers")) {
        DOC_EACH(child, depth < DEEPEST_TEMPLATE ? doc : NULL)
            search(reconciler, child, depth + 1);
        return;
    }

    const char *asked = doc_string(doc, "spec.priorityClassName"), *name;

    for (size_t i = 0; asked && (name = class_builtin_name(i)); i++) {
        if (str_equal(name, asked) && pod_names_scheduler(doc, reconciler->scheduler_names))
            want(reconciler, i);
    }
}

void class_installer_observe(struct reconciler *reconciler, const struct doc *owner)
{
    if (reconciler->class_installer.enabled)
        search(reconciler, doc_get(owner, "spec"), 0);
}

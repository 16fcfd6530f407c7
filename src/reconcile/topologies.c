/* Topology objects, KAI's and Kueue's. The engine knows Kueue's by a prefixed name. */
#include "dialect/levels.h"
#include "reconcile/kueue/objects.h"

static void declare(struct reconciler *reconciler, const struct object *object,
                    const struct levels *levels)
{
    AUTO_FREE char *name =
        str_printf("%s%s", kind_is_kueue(object->kind) ? KUEUE_TOPOLOGY_PREFIX : "", object->name);

    topology_set(reconciler->engine, name, levels->items, levels->count);
}

static bool update(struct reconciler *reconciler, struct object *object, const struct doc *doc)
{
    struct kept *kept = (struct kept *)object;

    kept_replace(reconciler, kept, doc);

    struct levels levels = levels_read(doc, !kind_is_kueue(object->kind), &kept->remarks);

    if (kept_review(reconciler, kept))
        declare(reconciler, object, &levels);
    return false;
}

static void release(struct reconciler *reconciler, struct object *object)
{
    declare(reconciler, object, &(struct levels){0});
    kept_release(reconciler, object);
}

const struct keeper topology_keeper = {sizeof(struct kept), update, release};

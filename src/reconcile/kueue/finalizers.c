/* Kueue's finalizers would keep their objects for ever once Kueue is gone. */
#include "dialect/kueue/names.h"
#include "format/json_patch.h"
#include "reconcile/state.h"

struct finalizer_removal {
    struct object *object;
    const char *name;
    size_t index;
    struct chore chore;
};

static bool draft(struct reconciler *reconciler, struct chore *chore, struct intent *intent)
{
    const struct finalizer_removal *removal = CONTAINER_OF(chore, struct finalizer_removal, chore);
    struct arena *arena = &reconciler->scratch;
    struct doc *patch = doc_new(arena, DOC_ARRAY, NULL);
    const char *path = arena_printf(arena, "/metadata/finalizers/%zu", removal->index);

    json_patch_add(arena, patch, "test", path, doc_new(arena, DOC_STRING, removal->name));
    json_patch_add(arena, patch, "remove", path, NULL);
    return intent_fill(intent, INTENT_PATCH, removal->object, patch);
}

static bool finish(struct reconciler *reconciler, struct chore *chore, const struct intent *intent,
                   const struct outcome *outcome)
{
    (void)reconciler;
    (void)chore;
    (void)intent;
    return !outcome_ok(outcome) && outcome->status != 404;
}

static const struct chore_type removal_chore = {URGENCY_RECORD, draft, finish};

void finalizers_observe(struct reconciler *reconciler, struct object *object, const struct doc *doc)
{
    const char *name = kind_id(object->kind) == KIND_POD ? KUEUE_MANAGED : KUEUE_FINALIZER;
    const struct doc *finalizer = doc_first(doc_at(doc, "metadata.finalizers"));
    size_t index = 0;

    for (; finalizer && !str_equal(doc_string(finalizer, ""), name); finalizer = finalizer->next)
        index++;
    if (object->removal && (!finalizer || object->removal->index != index)) {
        chore_cancel(reconciler, &object->removal->chore);
        free(STEAL(object->removal));
    }
    if (!finalizer || object->removal || reconciler->pools.own)
        return;
    object->removal = NEW(struct finalizer_removal);
    *object->removal = (struct finalizer_removal){object, name, index};
    chore_want(reconciler, &object->removal->chore, &removal_chore);
}

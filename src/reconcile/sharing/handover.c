/* The writes that hand a placed pod its devices, before its Binding. */
#include "dialect/kai/gpu_wiring.h"
#include "reconcile/kueue/objects.h"
#include "reconcile/sharing/shared_gpu.h"

#define FAILURE "GpuNotShared"

enum {
    MOST_TRIES = 6
};

static struct gpu_groups groups_of(struct arena *arena, const struct sharer *sharer)
{
    struct gpu_groups groups = {ARENA_NEW(arena, const char *, sharer->use_count),
                                sharer->use_count};

    for (size_t i = 0; i < groups.count; i++)
        groups.names[i] = sharer->uses[i].gpu->group;
    return groups;
}

static const char **devices_of(struct arena *arena, const struct sharer *sharer)
{
    const char **devices = ARENA_NEW(arena, const char *, sharer->use_count);

    for (size_t i = 0; i < sharer->use_count; i++)
        devices[i] = sharer->uses[i].gpu->device;
    return devices;
}

static bool uses_cdi(const struct reconciler *reconciler)
{
    if (reconciler->policy.gpu_sharing.cdi_is_set)
        return reconciler->policy.gpu_sharing.cdi;
    MAP_EACH(policy, &reconciler->shelves[KIND_GPU_OPERATOR].objects, struct kept) {
        if (gpu_operator_uses_cdi(policy->doc))
            return true;
    }
    return false;
}

static struct gpu_grant grant_of(struct reconciler *reconciler, const struct sharer *sharer)
{
    const struct pod_facts *facts = &sharer->entry->pod.facts;
    const struct fraction *fraction = &facts->shape->fraction;
    int64_t device_mib = facts->node->device_spec.memory_mib;
    int64_t memory_mib = fraction->memory_mib + fraction->share * device_mib / NANO;

    return (struct gpu_grant){
        .devices = devices_of(&reconciler->scratch, sharer),
        .count = sharer->use_count,
        .share = fraction_share_of(fraction, device_mib),
        .memory_mib = reconciler->policy.gpu_sharing.tells_memory_limit ? memory_mib : 0,
        .cdi = uses_cdi(reconciler),
    };
}

/* With the version, it can neither miss a stale label nor relabel a pod that has been bound. */
static bool draft_labels(struct arena *arena, const struct sharer *sharer, struct intent *intent)
{
    const struct managed_pod *pod = sharer->entry->managed;
    struct doc *patch = doc_new(arena, DOC_OBJECT, NULL);
    struct doc *metadata = doc_put_object(arena, patch, "metadata");

    doc_put_string(arena, metadata, "resourceVersion", str_or(pod->version, NULL));
    doc_set(metadata, "labels",
            gpu_groups_write(arena, groups_of(arena, sharer), pod->meta.labels));
    return intent_fill(intent, INTENT_UPDATE, &sharer->entry->object, patch);
}

static bool draft(struct reconciler *reconciler, struct chore *chore, struct intent *intent)
{
    struct sharer *sharer = CONTAINER_OF(chore, struct sharer, chore);
    struct arena *arena = &reconciler->scratch;

    if (sharer->step == SHARER_LABELS)
        return draft_labels(arena, sharer, intent);

    struct reference self = object_reference(&sharer->entry->object);
    struct gpu_grant grant = grant_of(reconciler, sharer);
    const struct doc *map =
        gpu_map_write(arena, &self, sharer->map,
                      sharer->step == SHARER_MAIN_MAP ? GPU_MAP_MAIN : GPU_MAP_EXTRA, &grant);
    struct object subject = {kind_at(KIND_SETTINGS), .namespace = self.namespace,
                             .name = doc_string(map, "metadata.name")};

    return sharer->map_exists
               ? intent_fill(intent, INTENT_PATCH, &subject, gpu_map_rewrite(arena, map))
               : intent_fill(intent, INTENT_CREATE, &subject, map);
}

static const struct chore_type sharer_chore;

static void advance(struct reconciler *reconciler, struct sharer *sharer)
{
    sharer->step =
        sharer->step == SHARER_LABELS && !sharer->map ? SHARER_PREPARED : sharer->step + 1;
    sharer->map_exists = false;
    if (sharer->step == SHARER_PREPARED)
        binding_prepared(reconciler, sharer->entry->managed, &device_preparer);
    else
        chore_want(reconciler, &sharer->chore, &sharer_chore);
}

static const char *failure_words(struct arena *arena, const struct intent *intent,
                                 const struct outcome *outcome)
{
    const char *problem = str_or(outcome->problem, "no reason was given");

    if (intent->type == INTENT_UPDATE)
        return arena_printf(arena, "it cannot be labelled: %.400s", problem);
    if (intent->type == INTENT_PATCH && outcome->status == 422)
        return arena_printf(arena,
                            "ConfigMap %s is not its own; a copy of a pod must leave out the "
                            "annotation " GPU_MAP_PREFIX_ANNOTATION,
                            intent->subject.name);
    return arena_printf(arena, "ConfigMap %s cannot be written: %.400s", intent->subject.name,
                        problem);
}

static bool finish(struct reconciler *reconciler, struct chore *chore, const struct intent *intent,
                   const struct outcome *outcome)
{
    struct sharer *sharer = CONTAINER_OF(chore, struct sharer, chore);

    if (outcome_ok(outcome)) {
        advance(reconciler, sharer);
        return false;
    }
    if (chore->failures + 1 >= MOST_TRIES) {
        sharer_fail(reconciler, sharer, failure_words(&reconciler->scratch, intent, outcome));
        return false;
    }
    if (intent->type == INTENT_CREATE && outcome->status == 409) {
        sharer->map_exists = true;
        chore_want(reconciler, chore, &sharer_chore);
        return false;
    }
    sharer->map_exists &= outcome->status != 404;
    return true;
}

static const struct chore_type sharer_chore = {URGENCY_DECISION, draft, finish};

void sharer_fail(struct reconciler *reconciler, struct sharer *sharer, const char *why)
{
    struct managed_pod *pod = sharer->entry->managed;

    if (sharer->step < SHARER_AWAITS_DEVICES || sharer->step == SHARER_BOUND ||
        pod->binding != BINDING_PREPARING)
        return;

    AUTO_FREE char *message = str_printf("it cannot share a GPU of node %s: %s",
                                         sharer->uses[0].gpu->host->node->name, why);

    sharer_note_failure(reconciler, sharer);
    sharer->step = SHARER_FAILED;
    chore_cancel(reconciler, &sharer->chore);
    binding_fail(reconciler, pod, FAILURE, message);
}

void sharer_settle(struct reconciler *reconciler, struct sharer *sharer)
{
    bool known = true;

    if (sharer->step < SHARER_AWAITS_DEVICES || sharer->step == SHARER_BOUND)
        return;
    for (size_t i = 0; i < sharer->use_count; i++) {
        const struct reservation_pod *holder = shared_gpu_holder(sharer->uses[i].gpu);

        known &= holder && holder->device;
    }
    if (sharer->step == SHARER_AWAITS_DEVICES && known)
        advance(reconciler, sharer);
    else if (sharer->step != SHARER_AWAITS_DEVICES && !known)
        sharer_fail(reconciler, sharer, "its reservation pod went before it could be bound");
}

static bool begin(struct reconciler *reconciler, struct managed_pod *pod)
{
    struct sharer *sharer = pod->entry->sharer;
    const struct pod_facts *facts = &pod->entry->pod.facts;
    const struct fraction *fraction = &facts->shape->fraction;

    if (!sharer)
        return false;
    sharer->uses = xcalloc((size_t)fraction->count, sizeof(*sharer->uses));
    sharer->step = SHARER_AWAITS_DEVICES;
    /* A restart repeats the names, and so meets an order that was still on its way. */
    for (int i = 0; i < fraction->count; i++)
        sharer_join(sharer, shared_gpu_of_slot(reconciler, facts->node, fraction->devices[i],
                                               hash_string(0, pod->entry->object.uid)));
    return true;
}

static void end(struct reconciler *reconciler, struct managed_pod *pod)
{
    struct sharer *sharer = pod->entry->sharer;

    if (sharer && sharer->step != SHARER_BOUND)
        sharer_leave(reconciler, sharer);
}

static void explain_wait(struct reconciler *reconciler, const struct managed_pod *pod,
                         struct explanation *explanation)
{
    (void)reconciler;
    (void)pod;
    *explanation = (struct explanation){"WaitingForGpu", "its share of a GPU to be reserved"};
}

const struct preparer device_preparer = {begin, end, explain_wait};

void sharer_annotate(struct reconciler *reconciler, const struct managed_pod *pod,
                     struct doc *annotations)
{
    const struct sharer *sharer = pod->entry->sharer;
    struct arena *arena = &reconciler->scratch;

    doc_put_string(arena, annotations, GPU_RECEIVED_ANNOTATION,
                   gpu_received_type(pod->entry->pod.facts.shape));
    if (sharer)
        gpu_devices_write(arena, annotations, groups_of(arena, sharer), devices_of(arena, sharer));
}

void sharer_announce(struct reconciler *reconciler, const struct managed_pod *pod)
{
    if (pod->entry->sharer && !pod->entry->sharer->map)
        chores_tell(reconciler, &pod->entry->object, true, "GpuNotInjected",
                    "its share of a GPU is reserved, but its container was not given the device: "
                    "the pod was created without allot's webhook, which sets " GPU_VISIBLE_VARIABLE
                    "; run the scheduler with --webhook-listen, and create the pod again");
}

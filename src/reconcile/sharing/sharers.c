/* A pod that asks for a fraction, and which shared GPUs it uses. */
#include "dialect/core/affinity.h"
#include "dialect/core/fraction.h"
#include "dialect/kai/gpu_wiring.h"
#include "reconcile/sharing/shared_gpu.h"

enum {
    MOST_FAILED_NODES = 8
};

void sharer_leave(struct reconciler *reconciler, struct sharer *sharer)
{
    for (struct gpu_use *use = sharer->uses; use < sharer->uses + sharer->use_count; use++) {
        host_touch(reconciler, use->gpu->host);
        list_remove(&use->of_gpu);
    }
    chore_cancel(reconciler, &sharer->chore);
    free(STEAL(sharer->uses));
    sharer->use_count = 0;
    sharer->step = SHARER_UNPLACED;
}

void sharer_join(struct sharer *sharer, struct shared_gpu *gpu)
{
    struct gpu_use *use = &sharer->uses[sharer->use_count++];

    *use = (struct gpu_use){sharer, gpu};
    list_add(&gpu->uses, &use->of_gpu);
}

static bool uses_exactly(const struct sharer *sharer, const char *node, struct gpu_groups groups)
{
    size_t found = 0;

    for (size_t i = 0; i < sharer->use_count; i++) {
        const struct shared_gpu *gpu = sharer->uses[i].gpu;

        for (size_t j = 0; j < groups.count; j++)
            found +=
                str_equal(gpu->group, groups.names[j]) && str_equal(gpu->host->node->name, node);
    }
    return found == sharer->use_count && found == groups.count;
}

static struct gpu_groups labelled_groups(struct arena *arena, const struct doc *pod)
{
    struct gpu_groups groups = gpu_groups_read(arena, pod);

    groups.count = LESSER(groups.count, (size_t)FRACTION_MAX_DEVICES);
    return groups;
}

static void observe_bound(struct reconciler *reconciler, struct sharer *sharer,
                          const struct doc *doc, const char *node)
{
    /* It stays on its GPUs, whatever becomes of its labels. */
    if (sharer->step == SHARER_BOUND && sharer->use_count)
        return;

    struct gpu_groups groups = labelled_groups(&reconciler->scratch, doc);

    chore_cancel(reconciler, &sharer->chore);
    if (!uses_exactly(sharer, node, groups)) {
        sharer_leave(reconciler, sharer);
        sharer->uses = xcalloc(groups.count, sizeof(*sharer->uses));
        for (size_t i = 0; i < groups.count; i++)
            sharer_join(sharer, shared_gpu_of_group(reconciler, node, groups.names[i]));
    }
    sharer->step = SHARER_BOUND;
    for (size_t i = 0; i < sharer->use_count; i++) {
        struct shared_gpu *gpu = sharer->uses[i].gpu;

        if (!gpu->device)
            gpu->device = xstrdup(gpu_devices_read(&reconciler->scratch, doc, gpu->group));
        if (!shared_gpu_holder(gpu))
            host_touch(reconciler, gpu->host);
    }
}

void sharer_forget(struct reconciler *reconciler, struct pod_entry *entry)
{
    if (!entry->sharer)
        return;
    sharer_leave(reconciler, entry->sharer);
    VEC_EACH(node, &entry->sharer->failed_nodes)
        free(*node);
    VEC_RELEASE(&entry->sharer->failed_nodes);
    free(entry->sharer->map);
    free(STEAL(entry->sharer));
}

/* Another scheduler's pod counts only if it runs on reservations that allot keeps. */
static bool read_fraction(struct reconciler *reconciler, const struct pod_entry *entry,
                          const struct doc *doc, struct fraction *fraction, struct error *err)
{
    struct arena *arena = &reconciler->scratch;
    struct gpu_groups groups = {0};

    *fraction = (struct fraction){0};
    if (fraction_is_asked(doc) && !str_empty(doc_string(doc, "spec.nodeName")))
        groups = labelled_groups(arena, doc);
    if ((!entry->managed || entry->managed->foreign) &&
        !(groups.count &&
          (reconciler->sharing.serves_kai || gpu_devices_read(arena, doc, groups.names[0]))))
        return true;
    if (fraction_read(doc, fraction, err))
        return true;
    /* Nobody knows how much it uses. */
    if (groups.count)
        *fraction = (struct fraction){.share = NANO, .count = (int32_t)groups.count};
    return false;
}

bool sharer_observe(struct reconciler *reconciler, struct pod_entry *entry, const struct doc *doc,
                    struct fraction *fraction, struct error *err)
{
    bool sound = true;

    if (entry->sharer && entry->sharer->step != SHARER_UNPLACED)
        *fraction = entry->sharer->fraction;
    else
        sound = read_fraction(reconciler, entry, doc, fraction, err);
    if (!fraction->count || pod_read_phase(doc) != PHASE_LIVE) {
        sharer_forget(reconciler, entry);
        return sound;
    }
    if (!entry->sharer)
        entry->sharer = NEW(struct sharer);

    struct sharer *sharer = entry->sharer;
    const char *node = doc_string(doc, "spec.nodeName");

    sharer->entry = entry;
    sharer->fraction = *fraction;
    if (!str_empty(node))
        observe_bound(reconciler, sharer, doc, node);
    else if (sharer->step == SHARER_UNPLACED)
        xstrset(&sharer->map, gpu_wiring_read(&reconciler->scratch, doc));
    return sound;
}

void sharer_review(const struct reconciler *reconciler, struct managed_pod *pod)
{
    if (pod->entry->sharer && !reconciler->policy.gpu_sharing.enabled)
        hold_set(&pod->unshared, "GpuSharingOff", FRACTIONS_ARE_OFF);
    else if (pod->entry->sharer && pod->admission)
        hold_set(&pod->unshared, "Misconfigured", FRACTIONS_NEED_QUEUE);
    else
        hold_clear(&pod->unshared);
}

static void remember_failure(struct sharer *sharer, const char *node)
{
    size_t kept = 0;

    for (size_t i = 0; i < sharer->failed_nodes.count; i++) {
        char *former = sharer->failed_nodes.items[i];

        if (str_equal(former, node) || (!i && sharer->failed_nodes.count == MOST_FAILED_NODES))
            free(former);
        else
            sharer->failed_nodes.items[kept++] = former;
    }
    sharer->failed_nodes.count = (uint32_t)kept;
    VEC_PUSH(&sharer->failed_nodes, xstrdup(node));
}

void sharer_note_failure(struct reconciler *reconciler, const struct sharer *sharer)
{
    const struct pod_facts *facts = &sharer->entry->pod.facts;

    if (!group_of(facts->workload))
        return;
    LIST_EACH(pod, &facts->workload->pods, struct pod, member) {
        struct pod_entry *entry = CONTAINER_OF(pod, struct pod_entry, pod);

        if (entry->sharer && entry->sharer->step != SHARER_BOUND) {
            remember_failure(entry->sharer, facts->node->name);
            pod_touch(reconciler, entry->managed);
        }
    }
}

/* Only a preference, since the fault may lie with every node, or have been mended. */
bool sharer_shape(struct arena *arena, const struct pod_entry *entry, struct shape_spec *spec)
{
    const struct sharer *sharer = entry->sharer;
    struct constraint_spec *constraint = &spec->constraint;

    if (!sharer || !sharer->failed_nodes.count || sharer->step == SHARER_BOUND)
        return false;

    struct preference *all = ARENA_NEW(arena, struct preference, constraint->preference_count + 1);
    struct requirement elsewhere = {NULL, MATCH_NOT_IN, (const char **)sharer->failed_nodes.items,
                                    sharer->failed_nodes.count};
    int64_t weight = 1; /* it outweighs the pod's own */

    for (size_t i = 0; i < constraint->preference_count; i++) {
        all[i] = constraint->preferences[i];
        weight += all[i].weight;
    }
    all[constraint->preference_count++] =
        (struct preference){selector_of_one(arena, elsewhere), weight};
    constraint->preferences = all;
    return true;
}

struct shape *sharer_land(const struct pod_entry *entry, struct shape *shape)
{
    const struct sharer *sharer = entry->sharer;
    uint16_t slots[FRACTION_MAX_DEVICES];

    if (!sharer || !sharer->use_count || sharer->use_count < (size_t)shape->fraction.count)
        return shape;
    for (size_t i = 0; i < sharer->use_count; i++)
        slots[i] = sharer->uses[i].gpu->slot;
    return shape_land(shape, sharer->uses[0].gpu->host->node, slots);
}

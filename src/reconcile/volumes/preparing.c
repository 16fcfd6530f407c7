/* Between a pod's placement and its Binding: each of its open claims gets a volume or a node, and
 * the pod holds its room until all are bound. Nothing of that is stored but the marks on the claims
 * and volumes, which lead a restarted scheduler back to the same node. */
#include "reconcile/volumes/objects.h"

#define FAILED_REASON "VolumeBindingFailed"

enum {
    TIME_OUT_MINUTES = 10
};

static struct claim_entry *claim_at(const struct reconciler *reconciler,
                                    const struct volume_user *user, size_t index)
{
    const char *name = user->volumes.items[index].claim;

    return name ? claim_find(reconciler, user->namespace, name) : NULL;
}

/* The first that is not bound to a volume that has been seen, or NULL. */
static const struct claim_entry *awaited_claim(const struct reconciler *reconciler,
                                               const struct volume_user *user)
{
    for (size_t i = 0; i < user->volumes.count; i++) {
        const struct claim_entry *claim = claim_at(reconciler, user, i);

        if (claim && !(claim->reading.bound && claim_volume(reconciler, claim)))
            return claim;
    }
    return NULL;
}

static void stop_waiting(struct reconciler *reconciler, struct volume_user *user)
{
    user->preparing = false;
    chore_cancel(reconciler, &user->time_out);
}

static void fail(struct reconciler *reconciler, struct volume_user *user, const char *claim,
                 const char *words)
{
    AUTO_FREE char *message = str_printf("its volume claim '%.253s' %s", claim, words);

    stop_waiting(reconciler, user);
    binding_fail(reconciler, user->pod->managed, FAILED_REASON, message);
}

static void time_out(struct reconciler *reconciler, struct chore *chore)
{
    struct volume_user *user = CONTAINER_OF(chore, struct volume_user, time_out);
    const struct claim_entry *claim = awaited_claim(reconciler, user);
    AUTO_FREE char *words = str_printf("was not bound within %d minutes", TIME_OUT_MINUTES);

    if (claim)
        fail(reconciler, user, claim->object.name, words);
}

static const struct chore_type time_out_chore = {.wake = time_out};

/* The pod's own booking has just been given back, so the engine chooses as it did for that. */
static void choose(struct reconciler *reconciler, const struct volume_user *user)
{
    SCOPED(arena) struct arena arena = {0};
    const struct node *node = user->pod->pod.facts.node;
    struct claim_entry **claims;
    struct storage_spec spec = needs_open_wants(reconciler, &arena, user, &claims);
    struct storage *storage = storage_hold(reconciler->engine, &spec);
    const char **names = ARENA_NEW(&arena, const char *, spec.want_count);
    bool found = storage && disks_suffice(node, storage, names);

    for (size_t i = 0; found && i < spec.want_count; i++)
        claim_choose(reconciler, claims[i],
                     map_get(&reconciler->shelves[KIND_VOLUME].objects, names[i]), node->name);
    storage_drop(reconciler->engine, storage);
}

static bool begin(struct reconciler *reconciler, struct managed_pod *pod)
{
    struct volume_user *user = pod->entry->volumes;

    if (!user || !awaited_claim(reconciler, user))
        return false;
    choose(reconciler, user);
    user->preparing = true;
    chore_want_after(reconciler, &user->time_out, &time_out_chore, TIME_OUT_MINUTES * MINUTE_MS);
    list_add(&reconciler->volumes.stale_users, &user->stale);
    return true;
}

static void end(struct reconciler *reconciler, struct managed_pod *pod)
{
    struct volume_user *user = pod->entry->volumes;

    if (!user)
        return;
    stop_waiting(reconciler, user);
    for (size_t i = 0; i < user->volumes.count; i++) {
        struct claim_entry *claim = claim_at(reconciler, user, i);

        if (claim)
            claim_withdraw_choice(reconciler, claim);
    }
}

static void explain_wait(struct reconciler *reconciler, const struct managed_pod *pod,
                         struct explanation *explanation)
{
    const struct volume_user *user = pod->entry->volumes;
    const struct claim_entry *claim = user ? awaited_claim(reconciler, user) : NULL;

    if (claim)
        *explanation = (struct explanation){
            "WaitingForVolumes", arena_printf(&reconciler->scratch, "volume claim '%s' to be bound",
                                              claim->object.name)};
}

const struct preparer volume_preparer = {begin, end, explain_wait};

static bool reaches(const struct volume_reading *volume, const struct node *node)
{
    bool reached = node_choice_admits(&volume->reach, node);

    for (size_t i = 0; i < volume->zone_count; i++)
        reached &= node_choice_admits(&volume->zones[i], node);
    return reached;
}

/* Why the claim will not be of use on that node, or NULL while it may. */
static const char *setback_of(struct reconciler *reconciler, const struct claim_entry *claim,
                              const struct node *node)
{
    const struct volume_entry *volume = claim_volume(reconciler, claim);
    struct arena *arena = &reconciler->scratch;

    if (volume && claim->reading.bound && !(node->present && reaches(&volume->reading, node)))
        return arena_printf(arena, "was bound to volume '%s', which node %s cannot reach",
                            volume->object.name, node->name);
    if (volume || claim->reading.volume_name || claim_node(claim))
        return NULL;
    if (claim_write_failure(claim))
        return arena_printf(arena, "cannot be bound: %s", claim_write_failure(claim));
    return claim->setback
               ? "was given back by its provisioner, which could not make the volume"
               : arena_printf(arena, "lost the volume that it was to get on node %s", node->name);
}

void preparing_review(struct reconciler *reconciler, struct volume_user *user)
{
    for (size_t i = 0; i < user->volumes.count; i++) {
        const struct pod_volume *volume = &user->volumes.items[i];
        const char *words = volume->claim ? needs_claim_fault(reconciler, user, volume) : NULL;

        if (volume->claim && !words)
            words =
                setback_of(reconciler, claim_at(reconciler, user, i), user->pod->pod.facts.node);
        if (words) {
            fail(reconciler, user, volume->claim, words);
            return;
        }
    }
    if (awaited_claim(reconciler, user))
        return;
    stop_waiting(reconciler, user);
    binding_prepared(reconciler, user->pod->managed, &volume_preparer);
}

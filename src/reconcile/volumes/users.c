/* Who has volumes, and is looked at again when their objects change. */
#include "reconcile/kueue/admission.h"
#include "reconcile/volumes/objects.h"

struct interest {
    struct dependency dependency;
    struct volume_user *user;
};

struct volume_interest {
    struct interest claim, volume;
};

static void touch(struct reconciler *reconciler, struct volume_user *user)
{
    list_add(&reconciler->volumes.stale_users, &user->stale);
    reconciler->settled = false;
}

static void ring(struct reconciler *reconciler, struct dependency *dependency)
{
    touch(reconciler, CONTAINER_OF(dependency, struct interest, dependency)->user);
}

void users_touch_all(struct reconciler *reconciler)
{
    LIST_EACH(user, &reconciler->volumes.users, struct volume_user, listed)
        touch(reconciler, user);
}

bool users_share_claim(const struct reconciler *reconciler, const char *namespace, const char *name)
{
    return store_count_dependents(reconciler, kind_at(KIND_CLAIM), namespace, name) > 1;
}

/* A claim's first user is told when it gains company, and its last when it loses it. */
static void tell_company(struct reconciler *reconciler, const char *namespace, const char *claim)
{
    if (store_count_dependents(reconciler, kind_at(KIND_CLAIM), namespace, claim) == 2)
        store_notify(reconciler, kind_at(KIND_CLAIM), namespace, claim);
}

static void user_free(struct reconciler *reconciler, struct volume_user *user)
{
    if (!user)
        return;
    for (size_t i = 0; i < user->volumes.count; i++) {
        struct volume_interest *interest = &user->interests[i];

        if (!user->volumes.items[i].claim)
            continue;
        tell_company(reconciler, user->namespace, user->volumes.items[i].claim);
        store_undepend(reconciler, &interest->claim.dependency);
        if (interest->volume.dependency.link.list)
            store_undepend(reconciler, &interest->volume.dependency);
    }
    chore_cancel(reconciler, &user->time_out);
    list_remove(&user->listed);
    list_remove(&user->stale);
    hold_clear(&user->hold);
    arena_release(&user->arena);
    free(user);
}

static struct volume_user *user_new(struct reconciler *reconciler, const char *namespace,
                                    const struct doc *spec, const char *pod_name)
{
    struct volume_user *user = NEW(struct volume_user);

    user->namespace = arena_strdup(&user->arena, namespace);
    user->hash = doc_hash(doc_get(spec, "volumes"), NULL);
    user->volumes = pod_read_volumes(&user->arena, spec, pod_name);
    user->interests = ARENA_NEW(&user->arena, struct volume_interest, user->volumes.count);
    for (size_t i = 0; i < user->volumes.count; i++) {
        struct volume_interest *interest = &user->interests[i];
        const char *claim = user->volumes.items[i].claim;

        interest->claim = interest->volume = (struct interest){{.ring = ring}, user};
        if (!claim)
            continue;
        store_depend(reconciler, &interest->claim.dependency, kind_at(KIND_CLAIM), namespace,
                     claim);
        tell_company(reconciler, namespace, claim);
    }
    list_add(&reconciler->volumes.users, &user->listed);
    touch(reconciler, user);
    return user;
}

static bool is_current(const struct volume_user *user, const struct doc *spec)
{
    return user && user->hash == doc_hash(doc_get(spec, "volumes"), NULL);
}

void volumes_observe_pod(struct reconciler *reconciler, struct pod_entry *entry,
                         const struct doc *doc)
{
    const struct doc *spec = doc_get(doc, "spec");
    bool wanted = pod_has_volumes(spec) && pod_read_phase(doc) == PHASE_LIVE;

    if (wanted ? is_current(entry->volumes, spec) : !entry->volumes)
        return;
    /* Only a rehearsal can change the volumes of a pod. */
    if (doc && entry->managed) {
        binding_withdraw(reconciler, entry->managed);
        pod_touch(reconciler, entry->managed);
    }
    user_free(reconciler, STEAL(entry->volumes));
    if (!wanted)
        return;
    entry->volumes = user_new(reconciler, entry->object.namespace, spec, entry->object.name);
    entry->volumes->pod = entry;
}

void volumes_observe_admission(struct reconciler *reconciler, struct admission *admission,
                               const struct doc *pod_sets)
{
    SCOPED(arena) struct arena arena = {0};
    struct doc *all = NULL;

    DOC_EACH(set, pod_sets) {
        const struct doc *spec = doc_at(set, "template.spec");

        DOC_EACH(volume, pod_has_volumes(spec) ? doc_get(spec, "volumes") : NULL) {
            all = all ? all : doc_new(&arena, DOC_OBJECT, NULL);
            doc_append(doc_ensure_array(&arena, all, "volumes"), NULL, doc_copy(&arena, volume));
        }
    }
    if (all && is_current(admission->volumes, all))
        return;
    user_free(reconciler, STEAL(admission->volumes));
    if (!all)
        return;
    admission->volumes = user_new(reconciler, admission->namespace, all, NULL);
    admission->volumes->admission = admission;
}

const struct kind *volumes_unread_kind(const struct reconciler *reconciler)
{
    for (size_t id = KIND_CLAIM; id <= KIND_ATTACHMENT; id++) {
        if (!reconciler->shelves[id].listing_done)
            return kind_at(id);
    }
    return NULL;
}

void volumes_note_listed(struct reconciler *reconciler, const struct kind *kind)
{
    if (!kind_is_storage(kind))
        return;
    users_touch_all(reconciler);
    reconciler->kueue.context_stale = true;
}

const struct hold *volumes_hold(const struct pod_entry *entry)
{
    return entry->volumes && entry->volumes->hold.reason ? &entry->volumes->hold : NULL;
}

static void follow_volumes(struct reconciler *reconciler, struct volume_user *user)
{
    for (size_t i = 0; i < user->volumes.count; i++) {
        struct dependency *dependency = &user->interests[i].volume.dependency;
        const char *name = user->volumes.items[i].claim;
        const struct claim_entry *claim =
            name ? claim_find(reconciler, user->namespace, name) : NULL;

        if (dependency->link.list)
            store_undepend(reconciler, dependency);
        if (claim && claim->reading.volume_name)
            store_depend(reconciler, dependency, kind_at(KIND_VOLUME), NULL,
                         claim->reading.volume_name);
    }
}

static void review_pod(struct reconciler *reconciler, struct volume_user *user)
{
    const char *obstacle = needs_obstacle(reconciler, user);

    if (obstacle)
        hold_set(&user->hold, "VolumeNotReady", "%s", obstacle);
    else
        hold_clear(&user->hold);
    if (user->preparing)
        preparing_review(reconciler, user);
}

void volumes_settle(struct reconciler *reconciler)
{
    struct volume_user *user;

    attachments_settle(reconciler);
    while ((user = LIST_POP(&reconciler->volumes.stale_users, struct volume_user, stale))) {
        follow_volumes(reconciler, user);
        if (user->admission) {
            admission_touch(reconciler, user->admission);
            continue;
        }
        if (user->pod->managed)
            review_pod(reconciler, user);
        shaping_redo(reconciler, user->pod);
        arena_release(&reconciler->scratch);
    }
}

/* What a pod's volumes need of a node, in the engine's terms. */
#include "reconcile/volumes/objects.h"

struct open_want {
    struct want want;
    struct claim_entry *claim; /* NULL in a template */
    size_t order;
};

struct needs {
    struct reconciler *reconciler;
    struct arena *arena;
    bool ours; /* else only what it holds counts, since allot will neither place nor move it */
    bool waits;
    VEC(struct mount) mounts;
    VEC(struct open_want) wants;
    VEC(struct node_choice) choices;
    VEC(const char *) crowds;
    VEC(struct rule_spec) rules;
};

static void needs_release(struct needs *needs)
{
    VEC_RELEASE(&needs->mounts);
    VEC_RELEASE(&needs->wants);
    VEC_RELEASE(&needs->choices);
    VEC_RELEASE(&needs->crowds);
    VEC_RELEASE(&needs->rules);
}

static const struct class_reading *class_named(const struct reconciler *reconciler,
                                               const char *name)
{
    const struct class_entry *entry =
        map_get(&reconciler->shelves[KIND_STORAGE_CLASS].objects, name);

    return entry ? &entry->reading : NULL;
}

const char *needs_claim_fault(struct reconciler *reconciler, const struct volume_user *user,
                              const struct pod_volume *volume)
{
    const struct claim_entry *claim = claim_find(reconciler, user->namespace, volume->claim);
    const struct claim_reading *reading = claim ? &claim->reading : NULL;
    struct arena *arena = &reconciler->scratch;

    if (!claim)
        return volume->ephemeral ? "has yet to be made" : "does not exist";
    if (volume->ephemeral && !str_equal(reading->owner_uid, user->pod->object.uid))
        return "was not made for this pod";
    if (reading->deleting)
        return "is being deleted";
    if (reading->lost)
        return arena_printf(arena, "has lost its volume '%s'", str_or(reading->volume_name, ""));
    return reading->terms.problem && !reading->bound
               ? arena_printf(arena, "is invalid: %s", reading->terms.problem)
               : NULL;
}

/* What others must do for the claim before any node can be chosen, or NULL. */
static const char *claim_delay(struct reconciler *reconciler, const struct claim_entry *claim)
{
    const struct claim_reading *reading = &claim->reading;
    const char *name = reading->terms.class_name;
    const struct class_reading *class = class_named(reconciler, name);
    struct arena *arena = &reconciler->scratch;

    if (reading->bound)
        return claim_volume(reconciler, claim)
                   ? NULL
                   : arena_printf(arena, "is bound to volume '%s', which does not exist",
                                  reading->volume_name);
    if (reading->volume_name)
        return arena_printf(arena, "is not yet bound to its volume '%s'", reading->volume_name);
    if (str_empty(name))
        return "is not bound, and has no storage class";
    if (!class)
        return arena_printf(arena, "is not bound, and its storage class '%s' does not exist", name);
    return class->waits_for_pod
               ? NULL
               : arena_printf(arena, "is not yet bound, which its storage class '%s' does first",
                              name);
}

const char *needs_obstacle(struct reconciler *reconciler, const struct volume_user *user)
{
    const struct kind *unread = volumes_unread_kind(reconciler);

    if (unread)
        return arena_printf(&reconciler->scratch, "it has volumes, and allot may not list %s",
                            unread->plural);
    if (user->volumes.too_many)
        return arena_printf(&reconciler->scratch,
                            "it has more than the limit of %d claims and disks", MOST_POD_VOLUMES);
    for (size_t i = 0; i < user->volumes.count; i++) {
        const struct pod_volume *volume = &user->volumes.items[i];

        if (!volume->claim)
            continue;

        const char *words = needs_claim_fault(reconciler, user, volume);

        if (!words)
            words = claim_delay(reconciler, claim_find(reconciler, user->namespace, volume->claim));
        if (words)
            return arena_printf(&reconciler->scratch, "its volume claim '%.253s' %s", volume->claim,
                                words);
    }
    return NULL;
}

static void add_mount(struct needs *needs, struct mount mount)
{
    VEC_EACH(other, &needs->mounts) {
        if (mount.id && other->id == mount.id && str_equal(other->driver, mount.driver))
            return;
    }
    if (mount.driver)
        VEC_PUSH(&needs->mounts, mount);
}

static void avoid(struct needs *needs, const char *crowd, const char *domain)
{
    if (needs->ours)
        VEC_PUSH(&needs->rules, {RULE_AVOID, crowd, domain, REFUSAL_VOLUME_IN_USE});
}

static void add_disk(struct needs *needs, const struct pod_volume *volume)
{
    add_mount(needs, volume->mount);
    if (!volume->disk)
        return;

    const char *users = arena_printf(needs->arena, "users of disk %s", volume->disk);
    const char *writers = arena_printf(needs->arena, "writers of disk %s", volume->disk);

    VEC_PUSH(&needs->crowds, users);
    if (!volume->read_only)
        VEC_PUSH(&needs->crowds, writers);
    avoid(needs, volume->read_only ? writers : users, DOMAIN_NODE);
}

static struct want want_of(const struct reconciler *reconciler, const struct claim_reading *claim,
                           const struct class_reading *class)
{
    const struct driver_entry *driver =
        map_get(&reconciler->shelves[KIND_CSI_DRIVER].objects, class->driver);

    return (struct want){
        .pool = claim->terms.class_name,
        .bytes = claim->terms.bytes,
        .takes_disk = true,
        .form = claim->terms.form,
        .abilities = claim->terms.modes,
        .labels = claim->labels,
        .making = !class->driver                       ? MAKING_NEVER
                  : driver && driver->reports_capacity ? MAKING_WITHIN_CAPACITY
                                                       : MAKING_FREELY,
        .made_on = class->topologies,
    };
}

static void add_only_node(struct needs *needs, const char *node)
{
    struct requirement named = {NULL, MATCH_IN, &node, 1};

    VEC_PUSH(&needs->choices,
             node_choice_copy(needs->arena, &(struct node_choice){&(struct selector){&named, 1}, 1,
                                                                  REFUSAL_VOLUME_ELSEWHERE}));
}

static void add_want(struct needs *needs, struct claim_entry *claim,
                     const struct class_reading *class, uint64_t id)
{
    struct want want = want_of(needs->reconciler, &claim->reading, class);
    struct node_choice untried;

    want.id = id;
    want.takes_disk = !claim_node(claim);
    VEC_PUSH(&needs->wants, {want, claim, needs->wants.count});
    if (claim_node(claim))
        add_only_node(needs, claim_node(claim));
    else if (claim_untried_nodes(needs->arena, claim, &untried))
        VEC_PUSH(&needs->choices, untried);
}

static void join(struct needs *needs, const char *crowd, const char *label)
{
    if (!str_empty(label) && *label != '/')
        VEC_PUSH(&needs->rules, {RULE_JOIN, crowd, label, REFUSAL_VOLUME_APART});
}

/* The volume will be made near the first of its users, so they must all agree on the labels that
 * will confine it: the driver's, else the class's, else the zone unless many nodes may have it. */
static void keep_users_together(struct needs *needs, const struct claim_entry *claim,
                                const struct class_reading *class)
{
    const struct driver_labels *labels =
        map_get(&needs->reconciler->volumes.driver_labels, class->driver);
    const struct selector *allowed = class->topologies.alternatives;
    const char *crowd = arena_printf(needs->arena, "first users of claim %s", claim->object.key);

    VEC_PUSH(&needs->crowds, crowd);
    for (size_t i = 0; labels && i < labels->keys.count; i++)
        join(needs, crowd, labels->keys.items[i]);
    for (size_t i = 0; !labels && i < allowed->count; i++)
        join(needs, crowd, allowed->requirements[i].key);
    if (!labels && !allowed->count &&
        !(claim->reading.terms.modes & (ACCESS_MANY_READERS | ACCESS_MANY_WRITERS)))
        join(needs, crowd, ZONE_LABEL);
}

static uint64_t claim_id(const struct claim_entry *claim)
{
    return hash_string(0, claim->object.key) | 1;
}

static void add_claim(struct needs *needs, struct claim_entry *claim, bool shared)
{
    const struct claim_reading *reading = &claim->reading;
    const struct volume_entry *volume = claim_volume(needs->reconciler, claim);
    const struct class_reading *class = class_named(needs->reconciler, reading->terms.class_name);
    uint64_t id = claim_id(claim);
    /* Until it is bound it counts as it did when its node was chosen, under its class's driver. */
    struct mount mount = volume && reading->volume_name
                             ? volume->reading.mount
                             : (struct mount){class ? class->driver : NULL, id};

    /* Pods that wait stay alike, but one on a node must be matched with its VolumeAttachment. */
    if (needs->waits && !shared)
        mount.id = 0;
    add_mount(needs, mount);
    if (shared && reading->terms.modes & ACCESS_ONE_POD) {
        VEC_PUSH(&needs->crowds,
                 arena_printf(needs->arena, "users of claim %s", claim->object.key));
        avoid(needs, VEC_LAST(&needs->crowds), DOMAIN_CLUSTER);
    }
    if (!needs->ours)
        return;
    if (volume && volume->reading.reach.alternatives[0].count)
        VEC_PUSH(&needs->choices, volume->reading.reach);
    for (size_t i = 0; volume && reading->bound && i < volume->reading.zone_count; i++)
        VEC_PUSH(&needs->choices, volume->reading.zones[i]);
    if (!needs->waits || volume || !class || reading->volume_name)
        return;
    add_want(needs, claim, class, shared ? id : 0);
    if (shared && class->driver && !claim_node(claim))
        keep_users_together(needs, claim, class);
}

static int by_size(const void *left, const void *right)
{
    const struct open_want *a = left, *b = right;

    return a->want.bytes != b->want.bytes ? COMPARE(a->want.bytes, b->want.bytes)
                                          : COMPARE(a->order, b->order);
}

static void gather(struct needs *needs, const struct volume_user *user)
{
    for (size_t i = 0; i < user->volumes.count; i++) {
        const struct pod_volume *volume = &user->volumes.items[i];
        struct claim_entry *claim =
            volume->claim ? claim_find(needs->reconciler, user->namespace, volume->claim) : NULL;

        if (claim)
            add_claim(needs, claim,
                      users_share_claim(needs->reconciler, user->namespace, volume->claim));
        else
            add_disk(needs, volume);
    }
}

/* The first array with the second after it. */
static void *joined(struct arena *arena, const void *items, size_t *count, const void *more,
                    size_t more_count, size_t size)
{
    char *all = arena_alloc(arena, (*count + more_count) * size);

    if (*count)
        memcpy(all, items, *count * size);
    if (more_count)
        memcpy(all + *count * size, more, more_count * size);
    *count += more_count;
    return all;
}

#define APPEND(arena, array, length, vec)                                                          \
    ((array) = joined(arena, array, &(length), (vec)->items, (vec)->count, sizeof(*(vec)->items)))

static void add_to_spec(struct needs *needs, struct shape_spec *spec)
{
    struct arena *arena = needs->arena;
    struct want *wants = ARENA_NEW(arena, struct want, needs->wants.count);

    VEC_SORT(&needs->wants, by_size);
    for (size_t i = 0; i < needs->wants.count; i++)
        wants[i] = needs->wants.items[i].want;
    spec->storage = (struct storage_spec){.wants = wants, .want_count = needs->wants.count};
    APPEND(arena, spec->storage.mounts, spec->storage.mount_count, &needs->mounts);
    APPEND(arena, spec->constraint.choices, spec->constraint.choice_count, &needs->choices);
    APPEND(arena, spec->crowds, spec->crowd_count, &needs->crowds);
    APPEND(arena, spec->rules, spec->rule_count, &needs->rules);
}

bool volumes_shape_pod(struct reconciler *reconciler, struct arena *arena,
                       const struct pod_entry *entry, struct shape_spec *spec)
{
    if (!entry->volumes)
        return false;

    bool ours = entry->managed && !entry->managed->foreign;
    SCOPED(needs) struct needs needs = {reconciler, arena, ours, ours && pod_waits(entry->managed)};

    gather(&needs, entry->volumes);
    add_to_spec(&needs, spec);
    return true;
}

struct storage_spec needs_open_wants(struct reconciler *reconciler, struct arena *arena,
                                     const struct volume_user *user, struct claim_entry ***claims)
{
    SCOPED(needs) struct needs needs = {reconciler, arena, true, true};
    size_t count = 0;

    gather(&needs, user);
    VEC_SORT(&needs.wants, by_size);

    struct want *wants = ARENA_NEW(arena, struct want, needs.wants.count);

    *claims = ARENA_NEW(arena, struct claim_entry *, needs.wants.count);
    VEC_EACH(open, &needs.wants) {
        if (claim_node(open->claim))
            continue;
        (*claims)[count] = open->claim;
        wants[count++] = open->want;
    }
    return (struct storage_spec){.wants = wants, .want_count = count};
}

/* Of several the newest applies. */
static const char *default_class(const struct reconciler *reconciler)
{
    const struct class_entry *best = NULL;

    MAP_EACH(entry, &reconciler->shelves[KIND_STORAGE_CLASS].objects, struct class_entry) {
        if (entry->reading.is_default && (!best || entry->reading.age > best->reading.age ||
                                          (entry->reading.age == best->reading.age &&
                                           strcmp(entry->object.name, best->object.name) < 0)))
            best = entry;
    }
    return best ? best->object.name : NULL;
}

/* A class that binds at once decides by itself where the volume lies. */
static bool add_ephemeral(struct needs *needs, const struct doc *source)
{
    struct claim_reading claim = claim_read(needs->arena, doc_get(source, "volumeClaimTemplate"));

    if (!claim.terms.class_name)
        claim.terms.class_name = default_class(needs->reconciler);

    const struct class_reading *class = class_named(needs->reconciler, claim.terms.class_name);

    if (!class || !class->waits_for_pod || claim.volume_name || claim.terms.problem)
        return false;
    add_mount(needs, (struct mount){class->driver});
    VEC_PUSH(&needs->wants, {want_of(needs->reconciler, &claim, class), NULL, needs->wants.count});
    return true;
}

/* An unbound claim's selected node is not heeded, so that seats stay where they are while its
 * volume is made. */
static bool add_named(struct needs *needs, const char *namespace, const char *name)
{
    struct claim_entry *claim = claim_find(needs->reconciler, namespace, name);

    if (!claim || claim->reading.lost || claim->reading.deleting)
        return false;
    if (claim_volume(needs->reconciler, claim)) {
        add_claim(needs, claim, true);
        return true;
    }

    const struct class_reading *class =
        class_named(needs->reconciler, claim->reading.terms.class_name);

    if (!class || !class->waits_for_pod || claim->reading.volume_name ||
        claim->reading.terms.problem)
        return false;
    VEC_PUSH(&needs->wants,
             {want_of(needs->reconciler, &claim->reading, class), NULL, needs->wants.count});
    VEC_LAST(&needs->wants).want.id = claim_id(claim);
    if (class->driver)
        keep_users_together(needs, claim, class);
    return true;
}

bool volumes_shape_template(struct reconciler *reconciler, struct arena *arena,
                            const char *namespace, const struct doc *pod, struct shape_spec *spec)
{
    SCOPED(needs) struct needs needs = {reconciler, arena, true, true};

    if (!pod_has_volumes(doc_get(pod, "spec")))
        return true;

    struct pod_volumes volumes = pod_read_volumes(arena, doc_get(pod, "spec"), NULL);
    bool known = !volumes_unread_kind(reconciler) && !volumes.too_many;

    for (size_t i = 0; known && i < volumes.count; i++) {
        const struct pod_volume *volume = &volumes.items[i];

        if (volume->template)
            known = add_ephemeral(&needs, volume->template);
        else if (volume->claim)
            known = add_named(&needs, namespace, volume->claim);
        else
            add_disk(&needs, volume);
    }
    if (known)
        add_to_spec(&needs, spec);
    return known;
}

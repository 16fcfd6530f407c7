/* Claims, volumes, classes, drivers and capacities. Only their readings are kept. */
#include "reconcile/volumes/objects.h"

#include "dialect/core/affinity.h"

struct capacity_entry {
    struct object object;
    struct disk *offer; /* or NULL */
};

struct claim_entry *claim_find(const struct reconciler *reconciler, const char *namespace,
                               const char *name)
{
    return store_find(reconciler, kind_at(KIND_CLAIM), namespace, name);
}

struct volume_entry *claim_volume(const struct reconciler *reconciler,
                                  const struct claim_entry *claim)
{
    if (claim->reading.volume_name)
        return map_get(&reconciler->shelves[KIND_VOLUME].objects, claim->reading.volume_name);
    if (claim_chosen_volume(claim))
        return claim_chosen_volume(claim);

    struct volume_entry *volume = map_get(&reconciler->volumes.earmarks, claim->object.uid);

    volume = volume ? volume : map_get(&reconciler->volumes.earmarks, claim->object.key);
    return volume && volume_can_hold(&volume->reading.terms, &claim->reading.terms) ? volume : NULL;
}

void claim_notify(struct reconciler *reconciler, const struct claim_entry *claim)
{
    store_notify(reconciler, claim->object.kind, claim->object.namespace, claim->object.name);
}

static bool update_claim(struct reconciler *reconciler, struct object *object,
                         const struct doc *doc)
{
    struct claim_entry *claim = (struct claim_entry *)object;
    struct arena former = claim->arena;
    const char *former_node = claim->reading.selected_node;

    claim->arena = (struct arena){0};
    claim->reading = claim_read(&claim->arena, doc);
    claim_observe(reconciler, claim, former_node);
    arena_release(&former);
    return true;
}

static void release_claim(struct reconciler *reconciler, struct object *object)
{
    struct claim_entry *claim = (struct claim_entry *)object;

    claim_forget(reconciler, claim);
    arena_release(&claim->arena);
}

const struct keeper claim_keeper = {sizeof(struct claim_entry), update_claim, release_claim};

void volume_reoffer(struct reconciler *reconciler, struct volume_entry *volume)
{
    const struct volume_reading *reading = &volume->reading;
    const struct volume_terms *terms = &reading->terms;
    struct disk *former = STEAL(volume->disk);

    if (reading->available && !volume->chosen_for && !str_empty(terms->class_name))
        volume->disk = disk_offer(reconciler->engine,
                                  &(struct supply_spec){volume->object.name, terms->class_name,
                                                        reading->reach, terms->bytes, false,
                                                        terms->form, terms->modes, volume->labels});
    disk_withdraw(reconciler->engine, former);
}

static void notify_claimant(struct reconciler *reconciler, const struct volume_reading *reading)
{
    if (reading->claim_name)
        store_notify(reconciler, kind_at(KIND_CLAIM), reading->claim_namespace,
                     reading->claim_name);
}

static void forget_reading(struct reconciler *reconciler, struct volume_entry *volume)
{
    notify_claimant(reconciler, &volume->reading);
    if (map_get(&reconciler->volumes.earmarks, volume->earmark) == volume)
        map_remove(&reconciler->volumes.earmarks, volume->earmark);
    volume->earmark = NULL;
    volume->reading = (struct volume_reading){0};
    free(STEAL(volume->labels));
    arena_release(&volume->arena);
}

static void review_offer(struct reconciler *reconciler, struct volume_entry *volume)
{
    if (volume->chosen_for && !volume->reading.available)
        claim_drop_choice(reconciler, volume->chosen_for);
    volume_reoffer(reconciler, volume);
}

static bool update_volume(struct reconciler *reconciler, struct object *object,
                          const struct doc *doc)
{
    struct volume_entry *volume = (struct volume_entry *)object;
    const struct volume_reading *reading = &volume->reading;

    forget_reading(reconciler, volume);
    volume->reading = volume_read(&volume->arena, doc);
    if (reading->terms.problem)
        chores_warn(reconciler, object, "InvalidVolume", reading->terms.problem);
    if (reading->available)
        volume->labels = doc_pairs(doc_at(doc, "metadata.labels"), NULL);
    if (reading->claim_name && !reading->spent) {
        volume->earmark = reading->claim_uid ? reading->claim_uid
                                             : arena_printf(&volume->arena, "%s/%s",
                                                            str_or(reading->claim_namespace, ""),
                                                            reading->claim_name);
        map_put(&reconciler->volumes.earmarks, volume->earmark, volume);
    }
    notify_claimant(reconciler, reading);
    review_offer(reconciler, volume);
    return true;
}

static void release_volume(struct reconciler *reconciler, struct object *object)
{
    forget_reading(reconciler, (struct volume_entry *)object);
    review_offer(reconciler, (struct volume_entry *)object);
}

const struct keeper volume_keeper = {sizeof(struct volume_entry), update_volume, release_volume};

static void release_class(struct reconciler *reconciler, struct object *object)
{
    arena_release(&((struct class_entry *)object)->arena);
    users_touch_all(reconciler);
}

static bool update_class(struct reconciler *reconciler, struct object *object,
                         const struct doc *doc)
{
    struct class_entry *entry = (struct class_entry *)object;

    release_class(reconciler, object);
    entry->reading = class_read(&entry->arena, doc);
    return false;
}

const struct keeper storage_class_keeper = {sizeof(struct class_entry), update_class,
                                            release_class};

static bool update_driver(struct reconciler *reconciler, struct object *object,
                          const struct doc *doc)
{
    ((struct driver_entry *)object)->reports_capacity =
        doc_bool(doc, "spec.storageCapacity", false);
    users_touch_all(reconciler);
    return false;
}

static void release_driver(struct reconciler *reconciler, struct object *object)
{
    (void)object;
    users_touch_all(reconciler);
}

const struct keeper driver_keeper = {sizeof(struct driver_entry), update_driver, release_driver};

static bool update_capacity(struct reconciler *reconciler, struct object *object,
                            const struct doc *doc)
{
    struct capacity_entry *entry = (struct capacity_entry *)object;
    struct disk *former = entry->offer;
    struct selector nodes =
        affinity_read_label_selector(&reconciler->scratch, doc_get(doc, "nodeTopology"));

    entry->offer = disk_offer(reconciler->engine,
                              &(struct supply_spec){object->key,
                                                    str_or(doc_string(doc, "storageClassName"), ""),
                                                    {&nodes, 1},
                                                    capacity_read_bytes(doc),
                                                    .is_capacity = true});
    disk_withdraw(reconciler->engine, former);
    return false;
}

static void release_capacity(struct reconciler *reconciler, struct object *object)
{
    disk_withdraw(reconciler->engine, ((struct capacity_entry *)object)->offer);
}

const struct keeper capacity_keeper = {sizeof(struct capacity_entry), update_capacity,
                                       release_capacity};

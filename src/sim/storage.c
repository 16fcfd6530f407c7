/* The simulated PersistentVolume controller, and a provisioner for every class that names one. */
#include "dialect/core/meta.h"
#include "dialect/core/volumes.h"
#include "sim/world.h"

void storage_touch(struct sim *sim, struct sim_object *object)
{
    size_t id = kind_id(object->kind);

    if (id == KIND_CLAIM) {
        list_add(&sim->stale_claims, &object->unsynced);
    } else if (id == KIND_VOLUME) {
        list_add(&sim->stale_volumes, &object->unsynced);
    } else if (id == KIND_STORAGE_CLASS) {
        list_add(&sim->storage_classes, &object->active);
        sim->storage_gained = true;
    } else if (id == KIND_POD && pod_has_volumes(doc_get(object->doc, "spec"))) {
        list_add(&sim->pods_with_volumes, &object->unsynced);
    }
}

static struct doc *edit(struct sim *sim, struct sim_object *object, const char *phase)
{
    struct doc *doc = doc_copy_top(&sim->arena, object->doc);

    doc_put_string(&sim->arena, doc_open(&sim->arena, doc, "status"), "phase", phase);
    object->doc = doc;
    return doc;
}

static void bind(struct sim *sim, struct sim_object *claim, struct sim_object *volume)
{
    struct arena *arena = &sim->arena;
    struct doc *reference =
        doc_open(arena, doc_open(arena, edit(sim, volume, "Bound"), "spec"), "claimRef");
    struct doc *doc = edit(sim, claim, "Bound");

    doc_put_string(arena, reference, "namespace", claim->namespace);
    doc_put_string(arena, reference, "name", claim->name);
    doc_put_string(arena, reference, "uid", claim->uid);
    doc_put_string(arena, doc_open(arena, doc, "spec"), "volumeName", volume->name);
    doc_put_string(arena, doc_open(arena, doc_open(arena, doc, "metadata"), "annotations"),
                   BIND_COMPLETED_ANNOTATION, "yes");
    list_remove(&volume->active);
    list_remove(&claim->active);
    alarm_set(sim, &claim->timer, NEVER, TURN_CREATE, NULL);
    sim_publish(sim, volume);
    sim_publish(sim, claim);
}

static bool is_kept_for(const struct volume_reading *volume, const struct sim_object *claim)
{
    return str_equal(volume->claim_name, claim->name) &&
           str_equal(volume->claim_namespace, claim->namespace) &&
           (!volume->claim_uid || str_equal(volume->claim_uid, claim->uid));
}

static void sync_volume(struct sim *sim, struct sim_object *volume)
{
    if (!doc_at(volume->doc, "spec.claimRef")) {
        edit(sim, volume, "Available");
        sim_publish(sim, volume);
        sim->storage_gained = true;
    }
    volume->volume = ARENA_NEW(&sim->arena, struct volume_reading, 1);
    *volume->volume = volume_read(&sim->arena, volume->doc);
    list_add(&sim->loose_volumes, &volume->active);

    const struct volume_reading *reading = volume->volume;
    struct sim_object *claim =
        reading->claim_name
            ? sim_find(sim, kind_at(KIND_CLAIM), reading->claim_namespace, reading->claim_name)
            : NULL;

    if (claim)
        storage_touch(sim, claim);
}

static bool suits(const struct sim_object *volume, const struct claim_reading *claim)
{
    const struct volume_terms *terms = &volume->volume->terms;

    if (!volume->volume->available || !volume_can_hold(terms, &claim->terms) ||
        claim->terms.modes & ~terms->modes ||
        !str_equal(str_or(terms->class_name, ""), str_or(claim->terms.class_name, "")))
        return false;

    AUTO_FREE struct pairs *labels = doc_pairs(doc_at(volume->doc, "metadata.labels"), NULL);

    return claim->volume_name || selector_matches(&claim->labels, NULL, labels);
}

/* The volume that is kept for the claim, or else the smallest that suits it. */
static struct sim_object *find_volume(const struct sim *sim, const struct sim_object *claim,
                                      const struct claim_reading *reading, bool any)
{
    struct sim_object *best = NULL;

    LIST_EACH(volume, &sim->loose_volumes, struct sim_object, active) {
        const struct volume_reading *offered = volume->volume;

        if (reading->volume_name && !str_equal(reading->volume_name, volume->name))
            continue;
        if (is_kept_for(offered, claim) && !offered->spent &&
            volume_can_hold(&offered->terms, &reading->terms))
            return volume;
        if (any && (!best || offered->terms.bytes < best->volume->terms.bytes) &&
            suits(volume, reading))
            best = volume;
    }
    return best;
}

static void require(struct arena *arena, struct doc *expressions, const char *key,
                    const char *value)
{
    if (!key || !value)
        return;

    struct doc *expression = doc_put_object(arena, expressions, NULL);

    doc_put_string(arena, expression, "key", key);
    doc_put_string(arena, expression, "operator", "In");
    doc_put_string(arena, doc_put_array(arena, expression, "values"), NULL, value);
}

/* Where a new volume can be reached: by the labels that the driver reports for the node or that
 * the class allows; failing both, a volume for one node lies in that node's zone. */
static struct doc *place_volume(struct sim *sim, const struct claim_reading *claim,
                                const struct doc *class)
{
    struct arena *arena = &sim->arena;
    const char *name = str_or(claim->selected_node, "");
    const struct sim_object *node = sim_find(sim, kind_at(KIND_NODE), NULL, name),
                            *drivers = sim_find(sim, kind_at(KIND_CSI_NODE), NULL, name);
    const struct doc *driver = doc_find(doc_at(drivers ? drivers->doc : NULL, "spec.drivers"),
                                        "name", doc_string(class, "provisioner"));
    const struct doc *allowed = doc_first(doc_get(class, "allowedTopologies"));
    const struct doc *labelled = node ? node->doc : NULL;
    struct doc *expressions = doc_new(arena, DOC_ARRAY, NULL);

    DOC_EACH(key, doc_get(driver, "topologyKeys"))
        require(arena, expressions, doc_string(key, ""),
                meta_label(labelled, str_or(doc_string(key, ""), "")));
    DOC_EACH(expression, driver ? NULL : doc_get(allowed, "matchLabelExpressions")) {
        const char *key = str_or(doc_string(expression, "key"), "");

        require(arena, expressions, key,
                node ? meta_label(labelled, key)
                     : doc_scalar(doc_first(doc_get(expression, "values")), ""));
    }
    if (!driver && !allowed && !(claim->terms.modes & (ACCESS_MANY_READERS | ACCESS_MANY_WRITERS)))
        require(arena, expressions, ZONE_LABEL, meta_label(labelled, ZONE_LABEL));
    return doc_first(expressions) ? expressions : NULL;
}

static void provision(struct sim *sim, struct alarm *alarm)
{
    struct sim_object *claim = CONTAINER_OF(alarm, struct sim_object, timer);
    struct arena *arena = &sim->arena;
    struct claim_reading reading = claim_read(arena, claim->doc);
    const struct sim_object *class =
        sim_find(sim, kind_at(KIND_STORAGE_CLASS), NULL, str_or(reading.terms.class_name, ""));
    const char *name;

    if (!class || reading.volume_name || reading.terms.problem)
        return;
    do
        name = arena_printf(arena, "pvc-%s-%llu", claim->uid, (unsigned long long)sim->sequence++);
    while (sim_find(sim, kind_at(KIND_VOLUME), NULL, name));

    struct doc *doc = doc_new(arena, DOC_OBJECT, NULL),
               *expressions = place_volume(sim, &reading, class->doc);
    struct doc *spec = doc_set(doc, "spec", doc_copy_top(arena, doc_get(claim->doc, "spec")));
    struct doc *csi = doc_open(arena, spec, "csi");

    doc_put_string(arena, doc_open(arena, spec, "capacity"), "storage",
                   doc_scalar(spec, "resources.requests.storage"));
    doc_put_string(arena, spec, "persistentVolumeReclaimPolicy",
                   str_or(doc_string(class->doc, "reclaimPolicy"), "Delete"));
    doc_put_string(arena, csi, "driver", class_read(arena, class->doc).driver);
    doc_put_string(arena, csi, "volumeHandle", name);
    if (expressions) {
        struct doc *required = doc_open(arena, doc_open(arena, spec, "nodeAffinity"), "required");

        doc_set(doc_put_object(arena, doc_put_array(arena, required, "nodeSelectorTerms"), NULL),
                "matchExpressions", expressions);
    }
    bind(sim, claim, sim_create(sim, kind_at(KIND_VOLUME), NULL, name, doc));
}

static void start_provisioning(struct sim *sim, struct sim_object *claim, int64_t takes_ms)
{
    if (takes_ms && !sim->options.all_at_once)
        alarm_set(sim, &claim->timer, sim->now_ms + takes_ms, TURN_CREATE, provision);
    else
        provision(sim, &claim->timer);
}

static void give_default_class(struct sim *sim, struct sim_object *claim)
{
    SCOPED(arena) struct arena arena = {0};
    const struct sim_object *newest = NULL;

    LIST_EACH(class, &sim->storage_classes, struct sim_object, active)
        newest = class_read(&arena, class->doc).is_default ? class : newest;
    if (!newest)
        return;
    doc_put_string(&sim->arena, doc_open(&sim->arena, edit(sim, claim, "Pending"), "spec"),
                   "storageClassName", newest->name);
    sim_publish(sim, claim);
}

static void sync_claim(struct sim *sim, struct sim_object *claim)
{
    SCOPED(arena) struct arena arena = {0};
    struct claim_reading reading = claim_read(&arena, claim->doc);

    if (!reading.terms.class_name && !reading.volume_name) {
        give_default_class(sim, claim);
        reading = claim_read(&arena, claim->doc);
    }
    if (reading.bound) {
        struct sim_object *volume = sim_find(sim, kind_at(KIND_VOLUME), NULL, reading.volume_name);

        /* Either may have been given without the other's part. */
        if (!volume)
            list_add(&sim->unbound_claims, &claim->active);
        else if (volume->active.list &&
                 (!volume->volume->claim_name || is_kept_for(volume->volume, claim)))
            bind(sim, claim, volume);
        return;
    }

    const struct sim_object *class =
        sim_find(sim, kind_at(KIND_STORAGE_CLASS), NULL, str_or(reading.terms.class_name, ""));
    struct class_reading rules = class ? class_read(&arena, class->doc) : (struct class_reading){0};
    struct sim_object *volume =
        reading.terms.problem
            ? NULL
            : find_volume(sim, claim, &reading, !rules.waits_for_pod || reading.volume_name);

    list_add(&sim->unbound_claims, &claim->active);
    if (volume)
        bind(sim, claim, volume);
    else if (class && rules.driver && !reading.volume_name && !claim->timer.slot.position &&
             (!rules.waits_for_pod || reading.selected_node))
        start_provisioning(sim, claim, manifest_provision_ms(class->doc));
}

void storage_sync(struct sim *sim)
{
    struct sim_object *object;

    while ((object = LIST_POP(&sim->pods_with_volumes, struct sim_object, unsynced)))
        claims_make_ephemeral(sim, object);
    while ((object = LIST_POP(&sim->stale_volumes, struct sim_object, unsynced)))
        sync_volume(sim, object);
    if (sim->storage_gained) {
        LIST_EACH(claim, &sim->unbound_claims, struct sim_object, active)
            storage_touch(sim, claim);
    }
    sim->storage_gained = false;
    while ((object = LIST_POP(&sim->stale_claims, struct sim_object, unsynced)))
        sync_claim(sim, object);
}

void storage_release(struct sim *sim, const struct sim_object *claim)
{
    struct sim_object *volume = sim_find(sim, kind_at(KIND_VOLUME), NULL,
                                         str_or(doc_string(claim->doc, "spec.volumeName"), ""));

    if (!volume || !str_equal(doc_string(volume->doc, "spec.claimRef.uid"), claim->uid))
        return;
    if (str_equal(doc_string(volume->doc, "spec.persistentVolumeReclaimPolicy"), "Delete")) {
        VEC_PUSH(&sim->garbage, xstrdup(volume->key));
        return;
    }
    edit(sim, volume, "Released");
    sim_publish(sim, volume);
}

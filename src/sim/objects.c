/* The simulated API server and its garbage collector. */
#include "base/timestamp.h"
#include "sim/world.h"

/* What a kubelet reports by default. */
#define POD_SLOTS "110"

struct sim_object *sim_find(const struct sim *sim, const struct kind *kind, const char *namespace,
                            const char *name)
{
    AUTO_FREE char *key = manifest_key(kind, kind->cluster_scoped ? NULL : namespace, name);

    return map_get(&sim->objects, key);
}

/* It does not depend on other objects, so the names that derive from it are the same in a rerun
 * with more manifests. */
static const char *make_uid(const struct sim *sim, struct arena *home, const char *key)
{
    unsigned long long high = hash_string((uint64_t)sim->now_ms, key), low = hash_number(high, 1);

    return arena_printf(home, "%08llx-%04llx-%04llx-%04llx-%012llx", high >> 32,
                        high >> 16 & 0xffff, high & 0xffff, low >> 48, low & 0xffffffffffff);
}

void sim_ensure_namespace(struct sim *sim, const char *namespace)
{
    const struct kind *namespaces = kind_at(KIND_NAMESPACE);

    if (namespace && !sim_find(sim, namespaces, NULL, namespace))
        sim_publish(sim, sim_create(sim, namespaces, NULL, namespace, NULL));
}

struct sim_object *sim_create(struct sim *sim, const struct kind *kind, const char *namespace,
                              const char *name, const struct doc *doc)
{
    return sim_create_in(sim, &sim->arena, kind, namespace, name, doc);
}

struct sim_object *sim_create_in(struct sim *sim, struct arena *home, const struct kind *kind,
                                 const char *namespace, const char *name, const struct doc *doc)
{
    sim_ensure_namespace(sim, namespace);

    struct sim_object *object = NEW(struct sim_object);
    const char *uid = doc_string(doc, "metadata.uid");
    char *key = manifest_key(kind, namespace, name);

    /* Within an instant, age follows the order of creation. */
    sim->last_created_ns = GREATER(sim->last_created_ns + 1, (sim->epoch_ms + sim->now_ms) * MS_NS);
    *object = (struct sim_object){.kind = kind,
                                  .key = key,
                                  .arena = home,
                                  .namespace = namespace,
                                  .name = name,
                                  .uid = str_empty(uid) ? make_uid(sim, home, key) : uid,
                                  .created_ns = sim->last_created_ns,
                                  .doc = doc};
    map_put(&sim->objects, object->key, object);
    list_add(kind_id(kind) == KIND_POD ? &sim->pods : &sim->others, &object->listed);
    if (kind_id(kind) == KIND_BUDGET)
        list_add(&sim->budgets, &object->active);
    if (kind_id(kind) == KIND_LIMIT_RANGE)
        list_add(&sim->limit_ranges, &object->active);
    return object;
}

void sim_adopt(struct sim_object *owner, struct sim_object *object)
{
    if (!owner)
        return;
    object->owner = owner;
    list_add(&owner->owned, &object->sibling);
}

static void describe_owner(struct arena *arena, const struct sim_object *owner,
                           struct doc *metadata)
{
    struct doc *reference =
        doc_put_object(arena, doc_put_array(arena, metadata, "ownerReferences"), NULL);

    doc_put_string(arena, reference, "apiVersion",
                   str_or(doc_string(owner->doc, "apiVersion"), owner->kind->api_versions[0]));
    doc_put_string(arena, reference, "kind", owner->kind->name);
    doc_put_string(arena, reference, "name", owner->name);
    doc_put_string(arena, reference, "uid", owner->uid);
    doc_put_bool(arena, reference, "controller", true);
}

struct doc *sim_owned_by(struct arena *arena, const struct doc *doc, const struct sim_object *owner)
{
    struct doc *copy = doc_copy_top(arena, doc);

    describe_owner(arena, owner, doc_open(arena, copy, "metadata"));
    return copy;
}

static void describe_node(struct arena *arena, struct doc *doc)
{
    const char *list = doc_at(doc, "status.allocatable") ? "allocatable" : "capacity";
    struct doc *offered = doc_open(arena, doc_open(arena, doc, "status"), list);

    if (!doc_get(offered, "pods"))
        doc_put_string(arena, offered, "pods", POD_SLOTS);
}

static void describe_index(struct arena *arena, const struct sim_object *pod, struct doc *labels)
{
    const struct numbering *numbering = pod->numbering;
    int64_t inner = numbering->stride ? pod->index % numbering->stride : pod->index;

    doc_put_string(arena, labels, numbering->label,
                   arena_printf(arena, "%lld", (long long)numbering->first + inner));
    if (numbering->stride)
        doc_put_string(arena, labels, numbering->outer_label,
                       arena_printf(arena, "%lld", (long long)(pod->index / numbering->stride)));
}

struct doc *sim_describe(const struct sim *sim, struct arena *arena,
                         const struct sim_object *object)
{
    struct doc *doc = doc_copy_top(arena, object->doc);
    struct doc *metadata = doc_open(arena, doc, "metadata");
    SCOPED(text) struct text created = {0};

    timestamp_add(&created, object->created_ns, 9);
    doc_put_string(arena, metadata, "namespace", object->namespace);
    doc_put_string(arena, metadata, "name", object->name);
    doc_put_string(arena, metadata, "uid", object->uid);
    doc_put_string(arena, metadata, "creationTimestamp", arena_strdup(arena, created.bytes));
    if (object->owner)
        describe_owner(arena, object->owner, metadata);
    if (object->numbering)
        describe_index(arena, object, doc_open(arena, metadata, "labels"));
    if (kind_id(object->kind) == KIND_POD)
        kubelet_describe(sim, arena, object, doc);
    if (kind_id(object->kind) == KIND_NODE)
        describe_node(arena, doc);
    if (kind_id(object->kind) == KIND_NAMESPACE)
        doc_put_string(arena, doc_open(arena, metadata, "labels"), "kubernetes.io/metadata.name",
                       object->name);
    return doc;
}

void sim_publish(struct sim *sim, const struct sim_object *object)
{
    SCOPED(arena) struct arena arena = {0};

    sim_tell_tap(sim, object, false);
    sim->nodes_changed |= kind_id(object->kind) == KIND_NODE;
    shards_put(sim->shards, object->kind, sim_describe(sim, &arena, object));
}

void sim_publish_all(struct sim *sim)
{
    LIST_EACH(object, &sim->others, struct sim_object, listed)
        sim_publish(sim, object);
    LIST_EACH(pod, &sim->pods, struct sim_object, listed)
        sim_publish(sim, pod);
    MAP_EACH(reservation, &sim->reserved_groups, struct sim_object)
        sim_publish(sim, reservation);
    for (size_t id = 0; id < kind_count(); id++)
        shards_list_end(sim->shards, kind_at(id), true, NULL);
}

void sim_set_status(struct sim *sim, struct sim_object *object, const struct doc *status)
{
    struct doc *doc = doc_copy_top(object->arena, object->doc);

    doc_set(doc, "status", doc_copy(object->arena, status));
    object->doc = doc;
    sim_publish(sim, object);
}

static void delete_when_due(struct sim *sim, struct alarm *alarm)
{
    sim_delete(sim, CONTAINER_OF(alarm, struct sim_object, deletion));
}

static struct sim_object *owner_of(const struct sim *sim, const struct manifest *manifest)
{
    const struct manifest *owner = manifest->owner;

    return owner ? sim_find(sim, owner->kind, owner->namespace, owner->name) : NULL;
}

void sim_find_late_owners(struct sim *sim)
{
    LIST_EACH(object, &sim->unowned, struct sim_object, unowned) {
        sim_adopt(owner_of(sim, object->manifest), object);
        if (object->owner) {
            list_remove(&object->unowned);
            sim_publish(sim, object);
        }
    }
}

/* One from a snapshot is resumed instead, and runs again only when it is changed. */
static bool runs_controller(const struct sim_object *object, bool changed)
{
    const struct workload_kind *row = object->kind->workload;

    if (!row || !row->read_templates)
        return false;
    return object->recorded ? changed && (object->batches.count || row->schedule_path)
                            : !object->manifest->has_children;
}

void sim_submit(struct sim *sim, const struct manifest *manifest)
{
    struct sim_object *object = sim_find(sim, manifest->kind, manifest->namespace, manifest->name);
    const struct doc *present = object ? object->doc : NULL, *doc = manifest->doc;

    if (object && (kind_id(object->kind) >= KIND_WORKLOAD || kind_is_storage(object->kind)))
        doc =
            sim_reapply(&sim->arena, present, object->manifest ? object->manifest->doc : NULL, doc);
    /* What has a UID is from a cluster, which has admitted it already. */
    if (!doc_string(manifest->doc, "metadata.uid"))
        doc = sim_admit(sim, manifest->kind, manifest->namespace, doc, present);
    if (!object) {
        object = sim_create(sim, manifest->kind, manifest->namespace, manifest->name, doc);
        if (manifest->recorded)
            resumption_date(sim, object);
    }
    object->doc = doc;
    object->manifest = manifest;
    sim_adopt(owner_of(sim, manifest), object);
    if (manifest->owner && !object->owner)
        list_add(&sim->unowned, &object->unowned);
    alarm_set(sim, &object->deletion, sim->options.all_at_once ? NEVER : manifest->delete_ms,
              TURN_DELETE, delete_when_due);
    storage_touch(sim, object);
    if (kind_id(object->kind) == KIND_POD) {
        object->run_ms = manifest_run_ms(
            object->doc, manifest_run_ms(manifest->owner ? manifest->owner->doc : NULL, NEVER));
        if (object->recorded && present && object->run_ms != NEVER)
            kubelet_limit_run(sim, object, object->run_ms);
        kubelet_admit(sim, object);
        return;
    }
    sim_publish(sim, object);
    if (runs_controller(object, present))
        controller_start(sim, object);
    else if (object->recorded && present && object->owner && object->kind->workload)
        findings_add(
            &sim->warnings,
            (struct finding){SEVERITY_WARNING, object->kind->name, object->namespace, object->name,
                             "the change does not reach its pods; make it on its top owner"});
}

void sim_object_free(struct sim_object *object)
{
    VEC_EACH(batch, &object->batches)
        (*batch)->owner = NULL;
    VEC_RELEASE(&object->batches);
    free(object->key);
    free(object);
}

/* Objects are collected by key, since deleting one may delete others. */
static void doom(struct sim *sim, const struct sim_object *object)
{
    VEC_PUSH(&sim->garbage, xstrdup(object->key));
}

static void doom_dependents(struct sim *sim, struct sim_object *object)
{
    size_t id = kind_id(object->kind);

    for (struct sim_object *child;
         (child = LIST_POP(&object->owned, struct sim_object, sibling));) {
        /* A pod keeps naming its owner while it terminates. */
        if (kind_id(child->kind) == KIND_POD)
            child->doc = sim_owned_by(child->arena, child->doc, object);
        child->owner = NULL;
        doom(sim, child);
    }
    if (id != KIND_NODE && id != KIND_NAMESPACE)
        return;
    LIST_EACH(pod, &sim->pods, struct sim_object, listed) {
        if (str_equal(id == KIND_NODE ? pod->node : pod->namespace, object->name))
            doom(sim, pod);
    }
    LIST_EACH(other, &sim->others, struct sim_object, listed) {
        if (id == KIND_NAMESPACE && str_equal(other->namespace, object->name))
            doom(sim, other);
    }
}

void sim_remove(struct sim *sim, struct sim_object *object)
{
    SCOPED(arena) struct arena arena = {0};

    sim_tell_tap(sim, object, true);
    sim->nodes_changed |= kind_id(object->kind) == KIND_NODE;
    shards_remove(sim->shards, object->kind, sim_describe(sim, &arena, object));
    map_remove(&sim->objects, object->key);
    list_remove(&object->listed);
    list_remove(&object->sibling);
    list_remove(&object->unsynced);
    list_remove(&object->unowned);
    list_remove(&object->came_bound);
    if (object->reserved_group)
        map_remove(&sim->reserved_groups, object->reserved_group);
    heap_remove(&sim->alarms, &object->deletion.slot);
    heap_remove(&sim->alarms, &object->timer.slot);
    controller_pod_ended(sim, object, object->phase == SIM_RUNNING);
    list_remove(&object->active);
    if (kind_id(object->kind) == KIND_CLAIM)
        storage_release(sim, object);
    doom_dependents(sim, object);
    sim_object_free(object);
}

void sim_delete(struct sim *sim, struct sim_object *object)
{
    bool has_kubelet = object->node && !object->reserved_group &&
                       sim_find(sim, kind_at(KIND_NODE), NULL, object->node);

    if (has_kubelet && object->phase == SIM_RUNNING)
        kubelet_terminate(sim, object);
    else if (!has_kubelet || object->phase != SIM_TERMINATING)
        sim_remove(sim, object);
}

void sim_collect_garbage(struct sim *sim)
{
    for (size_t i = 0; i < sim->garbage.count; i++) {
        AUTO_FREE char *key = sim->garbage.items[i];
        struct sim_object *object = map_get(&sim->objects, key);

        if (object)
            sim_delete(sim, object);
    }
    VEC_RELEASE(&sim->garbage);
}

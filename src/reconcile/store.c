#include "reconcile/store.h"

#include "reconcile/state.h"

/* The pods that depend on one name. Names are hashed: a collision costs only a needless look. */
struct dependents {
    uint64_t name_hash;
    struct list dependencies;
};

static const struct keeper *keeper_of(const struct kind *kind)
{
    static const struct keeper *const keepers[] = {
        [KIND_NAMESPACE] = &namespace_keeper,
        [KIND_PRIORITY_CLASS] = &priority_class_keeper,
        [KIND_SETTINGS] = &config_map_keeper,
        [KIND_SHARD] = &shard_keeper,
        [KIND_NODE] = &node_keeper,
        [KIND_QUEUE] = &queue_keeper,
        [KIND_PROJECT] = &queue_keeper,
        [KIND_DEPARTMENT] = &queue_keeper,
        [KIND_POD_GROUP] = &pod_group_keeper,
        [KIND_BUDGET] = &budget_keeper,
        [KIND_LIMIT_RANGE] = &kept_keeper,
        [KIND_RUNTIME_CLASS] = &kept_keeper,
        [KIND_GPU_OPERATOR] = &kept_keeper,
        [KIND_KAI_TOPOLOGY] = &topology_keeper,
        [KIND_CLAIM] = &claim_keeper,
        [KIND_VOLUME] = &volume_keeper,
        [KIND_STORAGE_CLASS] = &storage_class_keeper,
        [KIND_CSI_NODE] = &csi_node_keeper,
        [KIND_CSI_DRIVER] = &driver_keeper,
        [KIND_CAPACITY] = &capacity_keeper,
        [KIND_ATTACHMENT] = &attachment_keeper,
        [KIND_FLAVOR] = &flavor_keeper,
        [KIND_TOPOLOGY] = &topology_keeper,
        [KIND_CHECK] = &kept_keeper,
        [KIND_WORKLOAD_CLASS] = &kept_keeper,
        [KIND_COHORT] = &cluster_queue_keeper,
        [KIND_CLUSTER_QUEUE] = &cluster_queue_keeper,
        [KIND_LOCAL_QUEUE] = &local_queue_keeper,
        [KIND_WORKLOAD] = &workload_keeper,
        [KIND_POD] = &pod_keeper,
        [KIND_FIRST_OWNER] = &owner_keeper,
    };

    return keepers[LESSER(kind_id(kind), (size_t)KIND_FIRST_OWNER)];
}

static void add_key(struct text *key, const struct kind *kind, const char *namespace,
                    const char *name)
{
    if (!kind->cluster_scoped) {
        text_add(key, str_or(namespace, ""));
        text_add_char(key, '/');
    }
    text_add(key, str_or(name, ""));
}

void *store_find(const struct reconciler *reconciler, const struct kind *kind,
                 const char *namespace, const char *name)
{
    SCOPED(text) struct text key = {0};

    add_key(&key, kind, namespace, name);
    return map_get(&reconciler->shelves[kind_id(kind)].objects, key.bytes);
}

static uint64_t name_hash(const struct kind *kind, const char *namespace, const char *name)
{
    return hash_string(hash_string(kind_id(kind), kind->cluster_scoped ? NULL : namespace), name);
}

void store_depend(struct reconciler *reconciler, struct dependency *dependency,
                  const struct kind *kind, const char *namespace, const char *name)
{
    uint64_t hash = name_hash(kind, namespace, name);
    struct dependents *dependents = map_get_bytes(&reconciler->dependents, &hash, sizeof(hash));

    if (!dependents) {
        dependents = NEW(struct dependents);
        dependents->name_hash = hash;
        map_put_bytes(&reconciler->dependents, &dependents->name_hash, sizeof(hash), dependents);
    }
    list_add(&dependents->dependencies, &dependency->link);
}

void store_undepend(struct reconciler *reconciler, struct dependency *dependency)
{
    struct dependents *dependents =
        CONTAINER_OF(dependency->link.list, struct dependents, dependencies);

    list_remove(&dependency->link);
    if (!dependents->dependencies.count)
        free(map_remove_bytes(&reconciler->dependents, &dependents->name_hash, sizeof(uint64_t)));
}

size_t store_count_dependents(const struct reconciler *reconciler, const struct kind *kind,
                              const char *namespace, const char *name)
{
    uint64_t hash = name_hash(kind, namespace, name);
    const struct dependents *dependents =
        map_get_bytes(&reconciler->dependents, &hash, sizeof(hash));

    return dependents ? dependents->dependencies.count : 0;
}

void store_notify(struct reconciler *reconciler, const struct kind *kind, const char *namespace,
                  const char *name)
{
    uint64_t hash = name_hash(kind, namespace, name);
    const struct dependents *dependents =
        map_get_bytes(&reconciler->dependents, &hash, sizeof(hash));

    if (!dependents)
        return;
    LIST_EACH(dependency, &dependents->dependencies, struct dependency, link) {
        if (dependency->ring)
            dependency->ring(reconciler, dependency);
        else
            pod_touch(reconciler, dependency->pod);
    }
}

static void discard(struct reconciler *reconciler, struct object *object)
{
    map_remove(&reconciler->shelves[kind_id(object->kind)].objects, object->key);
    store_notify(reconciler, object->kind, object->namespace, object->name);
    finalizers_observe(reconciler, object, NULL);
    keeper_of(object->kind)->release(reconciler, object);
    counts_free(object->counts);
    free(object);
}

static struct object *object_new(const struct kind *kind, const struct reference *identity)
{
    size_t entry_size = keeper_of(kind)->entry_size;
    const char *namespace = kind->cluster_scoped ? "" : str_or(identity->namespace, "");
    SCOPED(text) struct text key = {0};

    add_key(&key, kind, namespace, identity->name);

    struct object *object =
        xcalloc(1, entry_size + key.length + strlen(namespace) + strlen(identity->uid) + 3);

    object->kind = kind;
    object->key = (char *)object + entry_size;

    char *end = stpcpy(object->key, key.bytes);

    object->name = end - strlen(identity->name);
    object->uid = end + 1;
    end = stpcpy(end + 1, identity->uid);
    stpcpy(end + 1, namespace);
    object->namespace = kind->cluster_scoped ? NULL : end + 1;
    return object;
}

static struct reference identity_of(const struct doc *doc)
{
    const struct doc *metadata = doc_get(doc, "metadata");

    return (struct reference){.namespace = doc_string(metadata, "namespace"),
                              .name = str_or(doc_string(metadata, "name"), ""),
                              .uid = str_or(doc_string(metadata, "uid"), "")};
}

/* The API server numbers the versions of an object upward. 0 where that cannot be relied on. */
static int64_t version_of(const struct doc *doc)
{
    int64_t version;

    return str_to_int64(doc_string(doc, "metadata.resourceVersion"), &version) ? version : 0;
}

void store_adopt(struct reconciler *reconciler, const struct intent *intent,
                 const struct outcome *outcome)
{
    struct reference identity = identity_of(outcome->object);
    struct object *object = store_find(reconciler, intent->kind, identity.namespace, identity.name);
    int64_t version = version_of(outcome->object);

    if (!version || (object ? !str_equal(object->uid, identity.uid) || object->version >= version
                            : intent->type != INTENT_CREATE))
        return;
    reconciler_put(reconciler, intent->kind, outcome->object);
    object = store_find(reconciler, intent->kind, identity.namespace, identity.name);
    object->ahead = true;

    struct shelf *shelf = &reconciler->shelves[kind_id(intent->kind)];

    shelf->adopted_version = GREATER(shelf->adopted_version, version);
}

void store_put(struct reconciler *reconciler, const struct kind *kind, const struct doc *doc)
{
    struct shelf *shelf = &reconciler->shelves[kind_id(kind)];
    struct reference identity = identity_of(doc);
    struct object *object = store_find(reconciler, kind, identity.namespace, identity.name);
    bool fresh = !object || !str_equal(object->uid, identity.uid);
    int64_t version = version_of(doc);

    if (!*identity.name || (!fresh && object->ahead && object->listing == shelf->listing &&
                            version <= object->version))
        return;
    if (fresh) {
        if (object)
            discard(reconciler, object);
        object = object_new(kind, &identity);
        object->elsewhere = reconciler->pools.own && kind_id(kind) < KIND_POD;
        map_put(&shelf->objects, object->key, object);
    }
    object->listing = shelf->listing;
    object->version = version;
    object->ahead = false;
    finalizers_observe(reconciler, object, doc);
    if (keeper_of(kind)->update(reconciler, object, doc) || fresh)
        store_notify(reconciler, object->kind, object->namespace, object->name);
}

void store_remove(struct reconciler *reconciler, const struct kind *kind, const struct doc *doc)
{
    struct reference identity = identity_of(doc);
    struct object *object = store_find(reconciler, kind, identity.namespace, identity.name);

    if (object && str_equal(object->uid, identity.uid))
        discard(reconciler, object);
}

void store_sweep(struct reconciler *reconciler, const struct kind *kind)
{
    const struct shelf *shelf = &reconciler->shelves[kind_id(kind)];
    VEC(struct object *) gone = {0};

    MAP_EACH(object, &shelf->objects, struct object) {
        if (object->listing != shelf->listing)
            VEC_PUSH(&gone, object);
    }
    VEC_EACH(object, &gone)
        discard(reconciler, *object);
    VEC_RELEASE(&gone);
}

struct reference object_reference(const struct object *object)
{
    return (struct reference){object->kind->api_versions[0], object->kind->name, object->namespace,
                              object->name, object->uid};
}

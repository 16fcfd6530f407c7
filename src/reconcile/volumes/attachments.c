/* CSINodes and VolumeAttachments: what may be attached to each node, and what is. */
#include "reconcile/volumes/objects.h"

struct csi_node_entry {
    struct object object;
    struct node *node;
    VEC(struct driver_labels *) drivers;
};

struct attachment_entry {
    struct object object;
    struct node *node;
    const char *driver; /* interned */
    char *volume_name;
    bool stuck;
    struct dependency on_volume;
    struct link stale;

    /* As the engine was told. */
    uint64_t counted_id; /* 0 while its volume is unknown */
};

static void add_key(struct reconciler *reconciler, struct driver_labels *labels, const char *key)
{
    VEC_EACH(known, &labels->keys) {
        if (str_equal(*known, key))
            return;
    }
    VEC_PUSH(&labels->keys, xstrdup(key));
    users_touch_all(reconciler);
}

static struct driver_labels *labels_hold(struct reconciler *reconciler, const struct doc *driver)
{
    const char *name = str_or(doc_string(driver, "name"), "");
    struct driver_labels *labels = map_get(&reconciler->volumes.driver_labels, name);

    if (!labels) {
        labels = NEW(struct driver_labels);
        labels->driver = xstrdup(name);
        map_put(&reconciler->volumes.driver_labels, labels->driver, labels);
        users_touch_all(reconciler);
    }
    DOC_EACH(key, doc_get(driver, "topologyKeys")) {
        if (doc_is(key, DOC_STRING) && *key->text && *key->text != '/')
            add_key(reconciler, labels, key->text);
    }
    labels->nodes++;
    return labels;
}

static void drop_drivers(struct reconciler *reconciler, struct csi_node_entry *entry)
{
    VEC_EACH(held, &entry->drivers) {
        struct driver_labels *labels = *held;

        if (--labels->nodes)
            continue;
        map_remove(&reconciler->volumes.driver_labels, labels->driver);
        VEC_EACH(key, &labels->keys)
            free(*key);
        VEC_RELEASE(&labels->keys);
        free(labels->driver);
        free(labels);
        users_touch_all(reconciler);
    }
    VEC_RELEASE(&entry->drivers);
}

static bool update_csi_node(struct reconciler *reconciler, struct object *object,
                            const struct doc *doc)
{
    struct csi_node_entry *entry = (struct csi_node_entry *)object;
    const struct doc *drivers = doc_at(doc, "spec.drivers");
    struct attach_limit *limits =
        ARENA_NEW(&reconciler->scratch, struct attach_limit, doc_count(drivers));
    struct csi_node_entry former = {.drivers = entry->drivers};
    size_t count = 0;

    memset(&entry->drivers, 0, sizeof(entry->drivers));
    DOC_EACH(driver, drivers) {
        VEC_PUSH(&entry->drivers, labels_hold(reconciler, driver));
        limits[count] = (struct attach_limit){doc_string(driver, "name"),
                                              doc_int(driver, "allocatable.count", -1)};
        count += limits[count].driver && limits[count].count >= 0;
    }
    drop_drivers(reconciler, &former);
    if (!entry->node)
        entry->node = node_hold(reconciler->engine, object->name);
    attachments_set_limits(reconciler->engine, entry->node, limits, count);
    return false;
}

static void release_csi_node(struct reconciler *reconciler, struct object *object)
{
    struct node *node = ((struct csi_node_entry *)object)->node;

    drop_drivers(reconciler, (struct csi_node_entry *)object);
    attachments_set_limits(reconciler->engine, node, NULL, 0);
    node_drop(reconciler->engine, node);
}

const struct keeper csi_node_keeper = {sizeof(struct csi_node_entry), update_csi_node,
                                       release_csi_node};

static void count(struct reconciler *reconciler, const struct attachment_entry *entry, int sign)
{
    if (entry->counted_id)
        attachments_count_attached(reconciler->engine, entry->node,
                                   (struct mount){entry->driver, entry->counted_id}, entry->stuck,
                                   sign);
}

static void touch(struct reconciler *reconciler, struct dependency *dependency)
{
    list_add(&reconciler->volumes.stale_attachments,
             &CONTAINER_OF(dependency, struct attachment_entry, on_volume)->stale);
}

/* Its spec never changes. */
static bool update_attachment(struct reconciler *reconciler, struct object *object,
                              const struct doc *doc)
{
    struct attachment_entry *entry = (struct attachment_entry *)object;
    bool stuck = doc_at(doc, "status.detachError") != NULL;

    if (!entry->node) {
        entry->node = node_hold(reconciler->engine, str_or(doc_string(doc, "spec.nodeName"), ""));
        entry->driver =
            intern(&reconciler->engine->names, str_or(doc_string(doc, "spec.attacher"), ""));
        entry->volume_name =
            xstrdup(str_or(doc_string(doc, "spec.source.persistentVolumeName"), ""));
        entry->on_volume.ring = touch;
        store_depend(reconciler, &entry->on_volume, kind_at(KIND_VOLUME), NULL, entry->volume_name);
        touch(reconciler, &entry->on_volume);
    }
    if (stuck != entry->stuck) {
        count(reconciler, entry, -1);
        entry->stuck = stuck;
        count(reconciler, entry, 1);
    }
    return false;
}

static void release_attachment(struct reconciler *reconciler, struct object *object)
{
    struct attachment_entry *entry = (struct attachment_entry *)object;

    count(reconciler, entry, -1);
    store_undepend(reconciler, &entry->on_volume);
    list_remove(&entry->stale);
    intern_drop(&reconciler->engine->names, entry->driver);
    node_drop(reconciler->engine, entry->node);
    free(entry->volume_name);
}

const struct keeper attachment_keeper = {sizeof(struct attachment_entry), update_attachment,
                                         release_attachment};

void attachments_settle(struct reconciler *reconciler)
{
    struct list *stale = &reconciler->volumes.stale_attachments;

    for (struct attachment_entry *entry;
         (entry = LIST_POP(stale, struct attachment_entry, stale));) {
        const struct volume_entry *volume =
            map_get(&reconciler->shelves[KIND_VOLUME].objects, entry->volume_name);
        uint64_t id = volume && volume->reading.mount.driver ? volume->reading.mount.id : 0;

        if (id == entry->counted_id)
            continue;
        count(reconciler, entry, -1);
        entry->counted_id = id;
        count(reconciler, entry, 1);
    }
}

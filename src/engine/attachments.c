#include "engine/attachments.h"

#include "engine/engine.h"

/* One volume or, without an id, all those of a driver that have one pod each. */
struct attachment {
    struct mount mount;
    int32_t booked[BOOKING_COUNT], attached, stuck;
};

static struct attachment *find(const struct node *node, struct mount mount)
{
    VEC_EACH(volume, &node->attachments.volumes) {
        if (volume->mount.id == mount.id && volume->mount.driver == mount.driver)
            return volume;
    }
    return NULL;
}

static struct attachment *find_or_add(struct engine *engine, struct node *node, struct mount mount)
{
    struct attachment *volume = find(node, mount);

    if (volume)
        return volume;
    intern(&engine->names, mount.driver);
    VEC_PUSH(&node->attachments.volumes, {mount});
    return &VEC_LAST(&node->attachments.volumes);
}

static void drop_if_unused(struct engine *engine, struct node *node, struct attachment *volume)
{
    if (volume->attached || volume->booked[BOOK_USED] || volume->booked[BOOK_LEAVING] ||
        volume->booked[BOOK_PROMISED])
        return;
    intern_drop(&engine->names, volume->mount.driver);
    VEC_SWAP_REMOVE(&node->attachments.volumes, volume);
    if (!node->attachments.volumes.count)
        VEC_RELEASE(&node->attachments.volumes);
}

void attachments_set_limits(struct engine *engine, struct node *node,
                            const struct attach_limit *limits, size_t count)
{
    VEC_EACH(limit, &node->attachments.limits)
        intern_drop(&engine->names, limit->driver);
    VEC_RELEASE(&node->attachments.limits);
    for (size_t i = 0; i < count; i++)
        VEC_PUSH(&node->attachments.limits,
                 {intern(&engine->names, limits[i].driver), limits[i].count});
    node_note_change(engine, node, true);
}

void attachments_count_attached(struct engine *engine, struct node *node, struct mount mount,
                                bool stuck, int sign)
{
    mount.driver = intern(&engine->names, mount.driver);

    struct attachment *volume = find_or_add(engine, node, mount);

    volume->attached += sign;
    volume->stuck += stuck ? sign : 0;
    if (!volume->booked[BOOK_USED] || stuck)
        node_note_change(engine, node, sign < 0);
    drop_if_unused(engine, node, volume);
    intern_drop(&engine->names, mount.driver);
}

void attachments_book(struct engine *engine, struct node *node, const struct storage *storage,
                      int booking, int sign)
{
    for (size_t i = 0; i < storage->spec.mount_count; i++) {
        struct attachment *volume = find_or_add(engine, node, storage->spec.mounts[i]);

        volume->booked[booking] += sign;
        drop_if_unused(engine, node, volume);
    }
}

static int32_t pods_of(const struct attachment *volume, enum view when)
{
    const int32_t *booked = volume->booked;

    return booked[BOOK_USED] +
           (when == VIEW_SOON ? booked[BOOK_PROMISED] - booked[BOOK_LEAVING] : 0);
}

/* As in kube-scheduler, only a volume that another pod mounts comes free of charge. */
static bool suffice(const struct node *node, const struct storage *storage,
                    const struct attach_limit *limit, enum view when)
{
    int64_t count = 0;

    for (size_t i = 0; i < storage->spec.mount_count; i++) {
        struct mount mount = storage->spec.mounts[i];
        const struct attachment *volume = mount.id ? find(node, mount) : NULL;

        count += mount.driver == limit->driver && !(volume && pods_of(volume, when) > 0);
    }
    if (!count)
        return true;
    VEC_EACH(volume, &node->attachments.volumes) {
        if (volume->mount.driver != limit->driver)
            continue;
        if (!volume->mount.id)
            count += pods_of(volume, when);
        else
            count +=
                pods_of(volume, when) > 0 || (when == VIEW_NOW ? volume->attached : volume->stuck);
    }
    return count <= limit->count;
}

/* With nothing promised, what fits now can stay, even by sharing with a pod that is leaving. */
bool attachments_suffice(const struct node *node, const struct storage *storage, enum view view)
{
    VEC_EACH(limit, &node->attachments.limits) {
        bool now = suffice(node, storage, limit, VIEW_NOW);

        if (now && !attachments_booked(node, BOOK_PROMISED))
            continue;
        if ((view == VIEW_NOW && !now) || !suffice(node, storage, limit, VIEW_SOON))
            return false;
    }
    return true;
}

int64_t attachments_booked(const struct node *node, int booking)
{
    int64_t count = 0;

    VEC_EACH(volume, &node->attachments.volumes)
        count += volume->booked[booking];
    return count;
}

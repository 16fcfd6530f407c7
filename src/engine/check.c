/* The from-scratch checker. It shares no bookkeeping with the engine: it recounts from the pods,
 * and visits every node where the engine would use an index or a cache. */
#include "engine/engine.h"

#include "engine/admission.h"
#include "engine/share.h"

static bool is_booked(const struct pod *pod, const struct node *node, enum booking booking)
{
    if (booking == BOOK_PROMISED)
        return pod->promised_node == node;
    return pod->facts.node == node && (booking == BOOK_USED || pod_counts_as_leaving(pod));
}

/* Adds up to the same for equal sums on each device. */
static uint64_t mark_of(uint16_t slot, int pods, int64_t shares, int64_t memory_mib)
{
    return hash_number(1, slot) * (uint64_t)pods + hash_number(2, slot) * (uint64_t)shares +
           hash_number(3, slot) * (uint64_t)memory_mib;
}

static bool check_booking(const struct engine *engine, const struct node *node,
                          enum booking booking, total *foreign)
{
    total booked[DIMENSION_COUNT] = {0}, named = 0, ports = 0;
    int64_t mounts = -attachments_booked(node, booking);
    uint64_t parts = 0;

    LIST_EACH(pod, &engine->pods, struct pod, listed) {
        const struct shape *shape =
            booking == BOOK_PROMISED ? pod->promised_shape : pod->facts.shape;

        if (!is_booked(pod, node, booking))
            continue;
        for (int i = 0; i < DIMENSION_COUNT; i++) {
            booked[i] += shape->request.basic[i];
            foreign[i] += pod->facts.workload || booking != BOOK_USED ? 0 : shape->request.basic[i];
        }
        for (size_t i = 0; i < shape->request.named_count; i++)
            named += (total)shape->request.named[i].amount *
                     (uint16_t)hash_string(0, shape->request.named[i].name);
        ports += shape->port_count;
        mounts += shape->storage ? (int64_t)shape->storage->spec.mount_count : 0;
        for (int i = 0; i < shape->fraction.count; i++)
            parts += mark_of(shape->fraction.devices[i], 1, shape->fraction.share,
                             shape->fraction.memory_mib);
    }
    VEC_EACH(device, &node->devices) {
        bool open = device->pods[BOOK_USED] || device->keepers, stays = device_stays_open(device);
        bool whole = booking == BOOK_USED      ? open
                     : booking == BOOK_LEAVING ? open && !stays
                                               : !open && stays;

        parts -= mark_of(device->slot, device->pods[booking], device->shares[booking],
                         device->memory_mib[booking]);
        if (whole && node->device_spec.resource) {
            booked[DIMENSION_PODS]++;
            named += (uint16_t)hash_string(0, node->device_spec.resource);
        }
    }
    VEC_EACH(entry, &node->named)
        named -= entry->account.booked[booking] * (uint16_t)hash_string(0, entry->name);
    VEC_EACH(entry, &node->ports)
        ports -= entry->booking == booking;
    for (int i = 0; i < DIMENSION_COUNT; i++) {
        if (booked[i] != node->accounts[i].booked[booking])
            return false;
    }
    return !named && !ports && !parts && !mounts;
}

static bool check_node(const struct engine *engine, const struct node *node, total *pool,
                       struct error *err)
{
    total foreign[DIMENSION_COUNT] = {0};

    for (int booking = 0; booking < BOOKING_COUNT; booking++) {
        if (!check_booking(engine, node, booking, foreign))
            return error_set(err, "node '%s' has drifted in booking %d", node->name, booking);
    }
    for (int i = 0; i < DIMENSION_COUNT; i++) {
        if (node->free[VIEW_NOW][i] != account_free(node->accounts[i], VIEW_NOW) ||
            node->free[VIEW_SOON][i] != account_free(node->accounts[i], VIEW_SOON))
            return error_set(err, "node '%s' has drifted in dimension %d", node->name, i);
        if (i < METER_COUNT && node->usable)
            pool[i] += GREATER(node->accounts[i].capacity - foreign[i], 0);
    }
    return true;
}

static bool check_nodes(const struct engine *engine, struct error *err)
{
    total pool[METER_COUNT] = {0};

    MAP_EACH(node, &engine->nodes, struct node) {
        if (!check_node(engine, node, pool, err))
            return false;
    }
    METER_EACH(meter) {
        if (amount_clamp(pool[meter]) != engine->top.share[meter])
            return error_set(err, "the pool has drifted in meter %d", meter);
    }
    return true;
}

static bool check_usage(struct engine *engine, const struct queue *queue, struct error *err)
{
    struct usage usage = {0};

    LIST_EACH(pod, &engine->pods, struct pod, listed) {
        if (pod->facts.workload && queue_lies_under(pod->facts.workload->queue->lane, queue))
            usage_charge(&engine->names, &usage, &pod->facts.shape->request, pod_charge(pod));
    }

    bool equal = usage_equal(&usage, &queue->usage);

    usage_clear(&engine->names, &usage);
    return equal || error_set(err, "queue '%s' has drifted in usage", str_or(queue->name, "(top)"));
}

static bool check_shares(struct engine *engine, struct error *err)
{
    AUTO_FREE int64_t(*kept)[METER_COUNT] = xcalloc(engine->forest.count, sizeof(*kept));

    for (size_t i = 0; i < engine->forest.count; i++) {
        memcpy(kept[i], engine->forest.items[i]->share, sizeof(kept[i]));
        share_touch(engine, engine->forest.items[i]);
    }
    share_settle(engine);
    for (size_t i = 0; i < engine->forest.count; i++) {
        if (memcmp(kept[i], engine->forest.items[i]->share, sizeof(kept[i])) != 0)
            return error_set(err, "queue '%s' had a stale share", engine->forest.items[i]->name);
    }
    return true;
}

static bool check_pick(struct engine *engine, const struct pod *pod, enum view view,
                       struct error *err)
{
    struct shape *shape = pod->facts.shape->base;
    const struct node *picked = pick_spot(engine, shape, view, NULL).node;

    LIST_EACH(node, &engine->present_nodes, struct node, listed) {
        const struct taint *taint;

        if (bitset_has(&shape->constraint->nodes, node->id) ==
            (constraint_refusal(shape->constraint, node, &taint) != REFUSAL_NONE))
            return error_set(err, "the cached nodes for a pod like '%s' are stale", pod->name);
    }
    return picked == pick_by_visiting(engine, shape, view, NULL).node ||
           error_set(err, "the index misses the best node for a pod like '%s'", pod->name);
}

static bool check_set(const struct workload *workload, const struct pod_set *set, struct error *err)
{
    int64_t started = 0, waiting = 0;

    LIST_EACH(pod, &workload->pods, struct pod, member) {
        enum pod_state state = pod->set != set ? POD_IDLE
                               : pod->hold     ? POD_PLACED
                                               : pod->facts.state;

        started += state == POD_PLACED || state == POD_SUCCEEDED;
        waiting += state == POD_WAITING;
    }
    for (const struct pod_set *child = set->first_child; child; child = child->next_sibling) {
        if (!check_set(workload, child, err))
            return false;
        started += pod_set_whole(child);
        waiting += !pod_set_whole(child) && pod_set_ready(child);
    }
    return (started == set->started && waiting == set->waiting) ||
           error_set(err, "workload '%s' has drifted in its counts", workload->name);
}

static bool check_cannot_start(struct engine *engine, const struct pod *pod, struct error *err)
{
    const struct bid *bid = bid_of_pod(pod);
    SCOPED(plan) struct plan plan = {0};

    if (!bid) {
        return !pod_set_ready(bid_unfinished_set(pod)) ||
               error_set(err, "pod '%s' is ready but has no bid", pod->name);
    }
    return !engine->policy.allocate || !line_plan(engine, bid->line, &plan) ||
           error_set(err, "pod '%s' waits although it could start", pod->name);
}

/* What was proved of one shape or line holds for every pod that has it. */
struct seen {
    struct arena arena;
    struct map addresses;
};

static void seen_release(struct seen *seen)
{
    map_release(&seen->addresses);
    arena_release(&seen->arena);
}

static bool is_first_like_it(struct seen *seen, const void *likeness)
{
    if (map_get_bytes(&seen->addresses, &likeness, sizeof(likeness)))
        return false;

    const void **key = ARENA_NEW(&seen->arena, const void *, 1);

    *key = likeness;
    map_put_bytes(&seen->addresses, key, sizeof(*key), key);
    return true;
}

static bool check_pod(struct engine *engine, const struct pod *pod, struct seen *seen,
                      struct error *err)
{
    const struct workload *workload = pod->facts.workload;

    if (!workload)
        return true;
    if (workload->pods.first == &pod->member && !check_set(workload, workload->sets, err))
        return false;
    if (pod->doomed ||
        (pod->hold && !node_keeps_promise(engine, pod->promised_node, pod->promised_shape)))
        return error_set(
            err, "pod '%s' is left over from a trial, or promised room that will not be there",
            pod->name);

    struct shape *shape = pod->facts.shape->base;
    const struct bid *bid = pod->run ? bid_of_pod(pod) : NULL;

    if (is_first_like_it(seen, shape) &&
        !(check_pick(engine, pod, VIEW_NOW, err) && check_pick(engine, pod, VIEW_SOON, err)))
        return false;
    return !pod->run || workload->queue->fault || (bid && !is_first_like_it(seen, bid->line)) ||
           check_cannot_start(engine, pod, err);
}

bool engine_check(struct engine *engine, struct error *err)
{
    SCOPED(seen) struct seen seen = {0};

    VEC_EACH(queue, &engine->forest) {
        if (!check_usage(engine, *queue, err))
            return false;
    }
    LIST_EACH(pod, &engine->pods, struct pod, listed) {
        if (!check_pod(engine, pod, &seen, err))
            return false;
    }
    /* Last, because it also shows that the trials above were undone. */
    return admission_check(engine, err) && check_shares(engine, err) && crowds_check(engine, err) &&
           packing_check(engine, err) && check_nodes(engine, err);
}

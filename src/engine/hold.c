#include "engine/hold.h"

#include "engine/engine.h"
#include "engine/party.h"

bool hold_expires_first(const struct heap_slot *a, const struct heap_slot *b)
{
    return CONTAINER_OF(a, struct room_hold, timer)->expires_ms <
           CONTAINER_OF(b, struct room_hold, timer)->expires_ms;
}

bool holds_block(const struct workload *workload)
{
    return workload->blocking_holds > 0;
}

struct room_hold *hold_make(struct engine *engine, const struct bid *bid, const struct plan *plan)
{
    struct workload *workload = bid->workload;
    const struct room_hold *earlier =
        LINK_ENTRY(workload->holds.last, struct room_hold, of_workload);
    struct room_hold *hold = NEW(struct room_hold);

    hold->workload = workload;
    hold->made_ms = engine->now_ms;
    hold->blocks = bid->completes && (bid->pod_count > 1 || workload->gang.sets.count > 1 ||
                                      bid->completes->minimum > 1);
    hold->expires_ms =
        GREATER(earlier ? earlier->expires_ms : 0,
                GREATER(engine->last_gone_by_ms, engine->now_ms) + engine->policy.patience_ms);
    workload->blocking_holds += hold->blocks;
    VEC_EACH(assignment, &plan->assignments) {
        struct pod *pod = HEAP_TOP(&assignment->run->pods, struct pod, slot);

        hold->expires_ms = GREATER(hold->expires_ms, node_last_leaver_ms(assignment->spot.node) +
                                                         engine->policy.patience_ms);
        VEC_PUSH(&hold->pods, pod);
        pod_promise(engine, pod, hold, assignment->spot);
        hold->has_rules |= shape_has_hard_rules(pod->facts.shape);
    }

    struct shape *shape = hold->pods.items[0]->facts.shape;

    list_add(&workload->holds, &hold->of_workload);
    list_add(&shape->holds, &hold->of_shape);
    list_add(&engine->held_shapes, &shape->held);
    list_add(&engine->holds_to_review, &hold->to_review);
    heap_put(&engine->hold_timers, &hold->timer);
    list_add(&engine->changed_holds, &workload->holds_changed);
    return hold;
}

static bool plan_on(struct engine *engine, const struct bid *bid, const char *const *nodes,
                    size_t count, bool *used, struct plan *plan)
{
    SCOPED(attempt) struct attempt attempt = {{engine}, VIEW_SOON, plan};
    size_t first_unused = 0;

    VEC_EACH(part, &bid->parts) {
        struct shape *shape = part->run->shape;

        constraint_cache(engine, shape->constraint);
        for (int64_t placed = 0; placed < part->count; placed++) {
            struct node *node = NULL;

            while (first_unused < count && used[first_unused])
                first_unused++;
            for (size_t i = first_unused; !node && i < count; i++) {
                node = used[i] ? NULL : map_get(&engine->nodes, nodes[i]);
                node = node && node_takes(node, shape, VIEW_SOON) ? node : NULL;
                used[i] |= node != NULL;
            }
            if (!node)
                return false;
            attempt_book(&attempt, part->run, pick_on(engine, shape, VIEW_SOON, node));
        }
    }
    return !queue_blocker(bid->workload->queue->lane, bid->request, bid->workload->preemptible,
                          VIEW_SOON)
                .queue;
}

void holds_restore(struct engine *engine, struct workload *workload, const char *const *nodes,
                   size_t count, int64_t expires_ms)
{
    AUTO_FREE bool *used = xcalloc(count, sizeof(*used));

    while (expires_ms > engine->now_ms) {
        SCOPED(plan) struct plan plan = {0};

        engine_settle_accounts(engine);
        if (!workload->bids.count || workload->queue->fault ||
            !plan_on(engine, workload->bids.items[0], nodes, count, used, &plan))
            return;

        struct room_hold *hold = hold_make(engine, workload->bids.items[0], &plan);

        hold->expires_ms = LESSER(hold->expires_ms, expires_ms);
        heap_put(&engine->hold_timers, &hold->timer);
    }
}

/* Frees the hold, and leaves its pods waiting. */
static void dissolve(struct engine *engine, struct room_hold *hold)
{
    struct workload *workload = hold->workload;

    workload->blocking_holds -= hold->blocks;
    list_remove(&hold->of_workload);
    list_remove(&hold->of_shape);
    list_remove(&hold->to_review);
    heap_remove(&engine->hold_timers, &hold->timer);
    VEC_EACH(pod, &hold->pods)
        pod_promise(engine, *pod, NULL, (struct spot){0});
    list_add(&engine->changed_holds, &workload->holds_changed);
    VEC_RELEASE(&hold->pods);
    free(hold);
}

void hold_drop(struct engine *engine, struct room_hold *hold)
{
    const struct list *holds = &hold->workload->holds;

    while (hold->blocks && holds->last != &hold->of_workload)
        dissolve(engine, LINK_ENTRY(holds->last, struct room_hold, of_workload));
    dissolve(engine, hold);
}

void holds_drop_all(struct engine *engine, struct workload *workload)
{
    while (workload->holds.last)
        dissolve(engine, LINK_ENTRY(workload->holds.last, struct room_hold, of_workload));
}

void holds_await_victims(struct engine *engine, struct workload *workload, bool pending)
{
    if (workload->victims_pending && !pending) {
        LIST_EACH(hold, &workload->holds, struct room_hold, of_workload)
            list_add(&engine->holds_to_review, &hold->to_review);
    }
    workload->victims_pending = pending;
}

static bool keeps_promises(struct engine *engine, const struct room_hold *hold)
{
    VEC_EACH(pod, &hold->pods) {
        if (!node_keeps_promise(engine, (*pod)->promised_node, (*pod)->promised_shape))
            return false;
    }
    return true;
}

static bool is_beyond_limit(const struct queue *queue)
{
    METER_EACH(meter) {
        const struct use *use = &queue->usage.meters[meter];
        int64_t limit = queue->spec.allowances[meter].limit;

        if (limit != AMOUNT_UNLIMITED && use->heading > GREATER(limit, use->allocated))
            return true;
    }
    return false;
}

/* The last to expire, or NULL. */
static struct room_hold *last_hold_under(const struct engine *engine, const struct queue *queue)
{
    struct room_hold *last = NULL;

    for (size_t i = 0; i < engine->hold_timers.slots.count; i++) {
        struct room_hold *hold = HEAP_AT(&engine->hold_timers, i, struct room_hold, timer);

        if (queue_lies_under(hold->workload->queue, queue) &&
            (!last || hold->expires_ms >= last->expires_ms))
            last = hold;
    }
    return last;
}

void holds_make_way(struct engine *engine, const struct pod *pod)
{
    struct room_hold *hold;

    for (const struct queue *queue = pod->facts.workload->queue; queue->parent;
         queue = queue->parent) {
        while (is_beyond_limit(queue) && (hold = last_hold_under(engine, queue)))
            hold_drop(engine, hold);
    }
}

void holds_note_nodes(struct engine *engine)
{
    for (struct node *node; (node = LIST_POP(&engine->promising_nodes, struct node, promising));) {
        LIST_EACH(pod, &node->promised, struct pod, on_node)
            list_add(&engine->holds_to_review, &pod->hold->to_review);
    }
    if (!engine_may_have_room(engine))
        return;
    for (size_t i = 0; engine->tallies.count && i < engine->hold_timers.slots.count; i++) {
        struct room_hold *hold = HEAP_AT(&engine->hold_timers, i, struct room_hold, timer);

        if (hold->has_rules)
            list_add(&engine->holds_to_review, &hold->to_review);
    }
    LIST_EACH(shape, &engine->held_shapes, struct shape, held) {
        if (!shape->holds.count) {
            list_remove(&shape->held);
        } else if (pick_has_gained(engine, shape)) {
            LIST_EACH(hold, &shape->holds, struct room_hold, of_shape)
                list_add(&engine->holds_to_review, &hold->to_review);
        }
    }
}

static void lift(struct engine *engine, const struct room_hold *hold, int sign)
{
    VEC_EACH(pod, &hold->pods) {
        node_book(engine, (*pod)->promised_node, (*pod)->promised_shape, BOOK_PROMISED, -sign);
        queue_shift(hold->workload->queue->lane, (*pod)->facts.shape, hold->workload->preemptible,
                    -sign);
    }
}

/* Two holds can spoil each other's spread in turn, so a young one is left alone. */
static bool has_lost_company(struct engine *engine, const struct room_hold *hold)
{
    if (!hold->has_rules || engine->now_ms < hold->made_ms + SECOND_MS)
        return false;

    AUTO_FREE struct spot *spots = xcalloc(hold->pods.count, sizeof(*spots));

    for (size_t i = 0; i < hold->pods.count; i++)
        spots[i] =
            (struct spot){hold->pods.items[i]->promised_node, hold->pods.items[i]->promised_shape};
    lift(engine, hold, 1);

    bool keeps = spots_keep_rules(engine, spots, hold->pods.count);

    lift(engine, hold, -1);
    return !keeps;
}

static bool has_lost_room(struct engine *engine, const struct room_hold *hold)
{
    /* A gang that has lost a member since needs more than this. */
    return !keeps_promises(engine, hold) || has_lost_company(engine, hold) ||
           hold->workload->queue->fault || !pod_set_whole(hold->workload->sets);
}

/* On the node that it was promised, if that takes it now. */
static struct spot own_spot(struct engine *engine, const struct pod *pod)
{
    if (node_takes(pod->promised_node, pod->promised_shape, VIEW_NOW))
        return (struct spot){pod->promised_node, pod->promised_shape};
    return pick_on(engine, pod->facts.shape, VIEW_NOW,
                   node_takes(pod->promised_node, pod->facts.shape, VIEW_NOW) ? pod->promised_node
                                                                              : NULL);
}

/* Finds each pod real room, on its own node if it can. Sets *blocked if a queue has none yet. */
static bool find_real_room(struct engine *engine, const struct room_hold *hold, struct spot *spots,
                           bool *blocked)
{
    SCOPED(txn) struct txn txn = {engine};
    total request[METER_COUNT] = {0};

    VEC_EACH(pod, &hold->pods) {
        METER_EACH(meter)
            request[meter] += (*pod)->facts.shape->request.basic[meter];
    }
    *blocked =
        queue_blocker(hold->workload->queue->lane, request, hold->workload->preemptible, VIEW_NOW)
            .queue;
    if (*blocked)
        return false;
    /* A pod that has been booked may be the company that another needs. */
    for (size_t former = SIZE_MAX; txn.steps.count != former;) {
        former = txn.steps.count;
        for (size_t i = 0; i < hold->pods.count; i++) {
            if (!spots[i].node && (spots[i] = own_spot(engine, hold->pods.items[i])).node)
                txn_book(&txn, spots[i].node, spots[i].shape, BOOK_USED);
        }
    }
    for (size_t i = 0; i < hold->pods.count; i++) {
        if (spots[i].node)
            continue;
        if (!workload_is_laid_out(engine, hold->workload))
            spots[i] = pick_spot(engine, hold->pods.items[i]->facts.shape, VIEW_NOW, NULL);
        if (!spots[i].node)
            return false;
        txn_book(&txn, spots[i].node, spots[i].shape, BOOK_USED);
    }
    return true;
}

static bool follows_blocking_hold(const struct room_hold *hold)
{
    for (struct link *link = hold->of_workload.previous; link && holds_block(hold->workload);
         link = link->previous) {
        if (LINK_ENTRY(link, struct room_hold, of_workload)->blocks)
            return true;
    }
    return false;
}

static bool start(struct engine *engine, struct room_hold *hold, struct decision *decision)
{
    AUTO_FREE struct spot *spots = xcalloc(hold->pods.count, sizeof(*spots));
    size_t first = decision->placed.count;
    bool blocked;

    lift(engine, hold, 1);

    bool fits = find_real_room(engine, hold, spots, &blocked);

    lift(engine, hold, -1);
    if (blocked)
        list_add(&engine->holds_awaiting_queues, &hold->to_review);
    if (!fits)
        return false;
    for (struct link *link = hold->of_workload.next; link && hold->blocks; link = link->next)
        list_add(&engine->holds_to_review,
                 &LINK_ENTRY(link, struct room_hold, of_workload)->to_review);
    VEC_EACH(pod, &hold->pods) {
        (*pod)->won_ms = hold->cost_evictions ? engine->now_ms : 0;
        VEC_PUSH(&decision->placed, *pod);
    }

    dissolve(engine, hold);
    for (size_t i = first; i < decision->placed.count; i++)
        pod_place(engine, decision->placed.items[i], spots[i - first]);

    return true;
}

bool holds_start_next(struct engine *engine, struct decision *decision)
{
    struct room_hold *hold;

    while ((hold = LIST_POP(&engine->holds_to_review, struct room_hold, to_review))) {
        if (has_lost_room(engine, hold))
            hold_drop(engine, hold);
        else if (engine->policy.allocate && !hold->workload->victims_pending &&
                 !follows_blocking_hold(hold) && start(engine, hold, decision))
            return true;
    }
    while ((hold = HEAP_TOP(&engine->hold_timers, struct room_hold, timer)) &&
           hold->expires_ms <= engine->now_ms)
        hold_drop(engine, hold);
    return false;
}

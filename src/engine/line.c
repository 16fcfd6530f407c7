#include "engine/line.h"

#include "engine/depth.h"
#include "engine/engine.h"
#include "engine/order.h"
#include "engine/party.h"

/* Keeps the lane's heap true to the line's state and first bid. */
static void refile(struct engine *engine, struct line *line)
{
    struct queue *lane = line->key.lane;

    if (line->bids.slots.count && !line->parked.list)
        heap_put(&lane->ready, &line->slot);
    else if (line->slot.position)
        heap_remove(&lane->ready, &line->slot);
    else
        return;
    order_touch(engine, lane);
}

static struct shape *common_shape(const struct bid *bid)
{
    struct shape *shape = bid->parts.items[0].run->shape;

    VEC_EACH(part, &bid->parts) {
        if (part->run->shape != shape)
            return NULL;
    }
    return shape;
}

/* Bids with wishes are alike only while they have one set, and no pods that anchor them. */
static uint64_t wish_of(const struct engine *engine, const struct workload *workload)
{
    const struct topology_wish *wish = &workload->gang.sets.items[0].wish;

    if (!workload_is_laid_out(engine, workload))
        return 0;
    if (workload->ticket || workload->gang.sets.count > 1 || workload->sets->started)
        return (uintptr_t)workload;
    return hash_number(
        hash_string(hash_string(hash_string(0, wish->topology), wish->required), wish->preferred),
        1);
}

void line_join(struct engine *engine, struct bid *bid)
{
    struct shape *shape = common_shape(bid);
    const struct workload *workload = bid->workload;
    struct line_key key = {workload->queue->lane,
                           shape,
                           bid->pod_count,
                           bid->limit_ms,
                           workload->terms.preemption_delay_ms,
                           wish_of(engine, workload),
                           workload->preemptible | holds_block(workload) << 1 |
                               (workload->stage == STAGE_BROKEN) << 2 |
                               (bid->completes != NULL) << 3};
    struct line *line = map_get_bytes(&engine->lines_by_key, &key, sizeof(key));

    if (!line) {
        line = NEW(struct line);
        line->key = key;
        line->key.likeness = shape ? (void *)shape : line;
        line->shape = shape_share(shape);
        line->bids.before = order_bid_before;
        map_put_bytes(&engine->lines_by_key, &line->key, sizeof(key), line);
    } else if (key.wish && !line->bids.slots.count) {
        /* Its wishes, or its pods that anchor them, may have changed. */
        list_remove(&line->parked);
    }
    list_add(&engine->lines, &line->listed);
    bid->line = line;
    heap_put(&line->bids, &bid->slot);
    /* A new first bid may have rights that the former lacked. */
    engine->sweep_wanted |= line_head(line) == bid;
    refile(engine, line);
    depth_join(engine, bid);
}

void line_leave(struct engine *engine, struct bid *bid)
{
    struct line *line = bid->line;

    heap_remove(&line->bids, &bid->slot);
    refile(engine, line);
    depth_leave(engine, bid);
    /* It is kept until the engine settles: the same bid is often made again. */
    if (!line->bids.slots.count)
        list_add(&engine->emptied_lines, &line->listed);
}

void line_forget_scouts(struct line *line)
{
    for (size_t i = 0; line->scouts && i < LINE_SCOUTS; i++)
        scout_release(&line->scouts[i]);
    free(STEAL(line->scouts));
}

static void line_free(struct engine *engine, struct line *line)
{
    map_remove_bytes(&engine->lines_by_key, &line->key, sizeof(line->key));
    list_remove(&line->parked);
    shape_drop(engine, line->shape);
    heap_release(&line->bids);
    line_forget_scouts(line);
    free(line->reason);
    free(line);
}

void line_park(struct engine *engine, struct line *line, const struct plan *plan)
{
    line->viable = false;
    if (plan->too_deep) {
        list_add(&line->key.lane->too_deep, &line->parked);
    } else if (plan->crowded_out || plan->barred_by) {
        list_add(&engine->crowded_lines, &line->parked);
    } else if (plan->blocker.queue) {
        list_add(&plan->blocker.queue->parked, &line->parked);
    } else {
        struct shape *former = line->shape;

        line->shape = shape_share(plan->homeless);
        shape_drop(engine, former);
        list_add(&line->shape->parked, &line->parked);
        list_add(&engine->awaited_shapes, &line->shape->awaited);
    }
    refile(engine, line);
}

bool line_plan(struct engine *engine, const struct line *line, struct plan *plan)
{
    const struct bid *bid = line_head(line);

    if (!placement_plan(engine, bid, VIEW_NOW, plan))
        return false;
    /* It is promised the room instead, and starts after the rest of its gang. */
    if (holds_block(bid->workload)) {
        plan->crowded_out = true;
        return false;
    }

    const struct reservation *reservation = reservations_impose(engine, bid, false, 1);
    bool fits = !reservation || placement_plan(engine, bid, VIEW_NOW, plan);

    reservations_impose(engine, bid, false, -1);
    plan->barred_by = fits ? NULL : reservation;
    plan->too_deep = fits && !depth_allows(engine, bid, DEPTH_ALLOCATE);
    return fits && !plan->too_deep;
}

void line_wake(struct engine *engine, struct line *line)
{
    list_remove(&line->parked);
    refile(engine, line);
}

void lines_wake(struct engine *engine, struct list *parked)
{
    for (struct line *line; (line = LIST_POP(parked, struct line, parked));)
        refile(engine, line);
}

void lines_wake_all(struct engine *engine)
{
    LIST_EACH(line, &engine->lines, struct line, listed)
        line_wake(engine, line);
}

void lines_settle(struct engine *engine)
{
    for (struct line *line; (line = LIST_POP(&engine->emptied_lines, struct line, listed));)
        line_free(engine, line);
    if (!engine_may_have_room(engine))
        return;
    lines_wake(engine, &engine->crowded_lines);
    LIST_EACH(shape, &engine->awaited_shapes, struct shape, awaited) {
        if (!shape->parked.count || pick_has_gained(engine, shape)) {
            lines_wake(engine, &shape->parked);
            list_remove(&shape->awaited);
        }
    }
    list_clear(&engine->gained_nodes);
    crowds_calm(engine);
}

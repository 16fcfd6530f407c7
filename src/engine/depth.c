#include "engine/depth.h"

#include "engine/engine.h"
#include "engine/order.h"

static bool any_is_set(const struct engine_policy *policy)
{
    for (int action = 0; action < DEPTH_COUNT; action++) {
        if (policy->depths[action] != NO_LIMIT)
            return true;
    }
    return false;
}

static bool ranks_before(const struct heap_slot *a, const struct heap_slot *b)
{
    return order_bid_before(&CONTAINER_OF(a, struct bid, rank)->slot,
                            &CONTAINER_OF(b, struct bid, rank)->slot);
}

void depth_join(struct engine *engine, struct bid *bid)
{
    struct queue *lane = bid->line->key.lane;

    if (!any_is_set(&engine->policy))
        return;
    /* A workload's bids are neighbours in the order, so any one of them can stand for it. */
    if (bid == bid->workload->bids.items[0]) {
        lane->waiting.before = ranks_before;
        heap_put(&lane->waiting, &bid->rank);
    }
    if (bid->line->parked.list == &lane->too_deep && bid == line_head(bid->line))
        line_wake(engine, bid->line);
}

void depth_leave(struct engine *engine, struct bid *bid)
{
    struct queue *lane = bid->line->key.lane;

    if (!bid->rank.position)
        return;
    heap_remove(&lane->waiting, &bid->rank);
    lines_wake(engine, &lane->too_deep);
    engine->sweep_wanted = true;
}

void depth_reset(struct engine *engine)
{
    LIST_EACH(line, &engine->lines, struct line, listed)
        heap_release(&line->key.lane->waiting);
    LIST_EACH(line, &engine->lines, struct line, listed) {
        for (size_t i = 0; i < line->bids.slots.count; i++)
            depth_join(engine, HEAP_AT(&line->bids, i, struct bid, slot));
    }
}

/* Those at `index` and below it that go before the bid, counted up to `most`. */
static int64_t count_ahead(const struct heap *waiting, size_t index, const struct bid *bid,
                           int64_t most)
{
    const struct bid *other = HEAP_AT(waiting, index, struct bid, rank);

    if (!most || !other || other->workload == bid->workload ||
        !order_bid_before(&other->slot, &bid->slot))
        return 0;

    int64_t count = 1 + count_ahead(waiting, 2 * index + 1, bid, most - 1);

    return count + count_ahead(waiting, 2 * index + 2, bid, most - count);
}

bool depth_allows(const struct engine *engine, const struct bid *bid, enum depth_of action)
{
    const struct queue *lane = bid->workload->queue->lane;
    int64_t depth = LESSER(engine->policy.depths[action], engine->policy.depths[DEPTH_ALLOCATE]);

    if (depth == NO_LIMIT || lane->kind != QUEUE_DIVIDED || bid->workload->stage == STAGE_BROKEN)
        return true;
    return lane->waiting.slots.count <= depth || count_ahead(&lane->waiting, 0, bid, depth) < depth;
}

/* Moving running work, so that the room which is free lies where waiting work can use it. */
#include "engine/depth.h"
#include "engine/engine.h"
#include "engine/evict.h"
#include "engine/order.h"

static bool adds_up(const struct engine *engine, const struct bid *bid)
{
    METER_EACH(meter) {
        if (bid->request[meter] &&
            bid->request[meter] > engine->pool[meter] - engine->top.usage.meters[meter].heading)
            return false;
    }
    return true;
}

/* Notes the largest gap. Returns whether the GPUs that reservations leave free suffice, as they
 * must, since moves free nothing. */
static bool measure_gaps(struct claimant *claimant)
{
    const struct bid *bid = claimant->bid;
    total sum = 0;

    LIST_EACH(node, &claimant->engine->present_nodes, struct node, listed) {
        sum += node->free[VIEW_SOON][METER_GPU];
        claimant->largest_gap = GREATER(claimant->largest_gap, node->free[VIEW_SOON][METER_GPU]);
        claimant->engine->steps++;
    }
    return sum >= bid->request[METER_GPU] || bid->first_pod->facts.shape->fraction.count;
}

static bool moves_few_enough(const struct engine *engine, const struct claim_plan *claim)
{
    SCOPED(map) struct map moved = {0};

    VEC_EACH(eviction, &claim->evictions)
        map_put_bytes(&moved, &eviction->pod->facts.workload, sizeof(void *), eviction->pod);
    return moved.count && (int64_t)moved.count <= engine->policy.most_moved;
}

static bool consolidate_for(struct engine *engine, const struct bid *bid, struct decision *decision)
{
    struct claimant claimant = claimant_of(engine, bid);
    SCOPED(claim_plan) struct claim_plan claim = {0};
    uint64_t steps = engine->steps;

    /* Room is not held for what is moved. If that loses it and strikes back, moving it again would
     * only repeat the round. */
    if (!rights_may_evict(&claimant) || engine_cascade_depth(engine, bid->workload) > 1)
        return false;
    claimant.actions = ACTION_MOVE;
    reservations_impose(engine, bid, true, 1);

    bool found = measure_gaps(&claimant) && claim_search(&claimant, NULL, &claim) &&
                 moves_few_enough(engine, &claim);

    reservations_impose(engine, bid, true, -1);
    if (!found) {
        engine->wasted_steps += engine->steps - steps;
        return false;
    }
    evict_commit(engine, bid, &claim, decision);
    engine->consolidate_after_ms = engine->now_ms + engine->policy.consolidation_interval_ms;
    engine->consolidating_until_ms = engine->last_gone_by_ms;
    return true;
}

/* One at a time, and only once all else has been placed, so that the room which the moved pods
 * count on is wanted by nobody else. */
bool evict_to_consolidate(struct engine *engine, struct decision *decision)
{
    VEC(struct bid *) bids = {0};
    int64_t from_ms = GREATER(engine->consolidate_after_ms, engine->consolidating_until_ms);
    bool moved = false;

    if (!engine->policy.consolidate || engine->consolidation_sweep == engine->sweeps)
        return false;
    engine->consolidation_sweep = engine->sweeps;
    LIST_EACH(line, &engine->lines, struct line, listed) {
        if (!line->key.lane->fault && line->key.lane->kind == QUEUE_DIVIDED &&
            adds_up(engine, line_head(line)) &&
            depth_allows(engine, line_head(line), DEPTH_CONSOLIDATE))
            VEC_PUSH(&bids, line_head(line));
    }
    if (bids.count && from_ms > engine->now_ms)
        engine_sweep_at(engine, from_ms);
    VEC_SORT(&bids, order_compare_bids);
    for (size_t i = 0; i < bids.count && !moved && from_ms <= engine->now_ms; i++)
        moved = consolidate_for(engine, bids.items[i], decision);
    VEC_RELEASE(&bids);
    return moved;
}

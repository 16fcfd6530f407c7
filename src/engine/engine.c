#include "engine/engine.h"

#include "engine/admission.h"
#include "engine/contest.h"
#include "engine/depth.h"
#include "engine/evict.h"
#include "engine/forest.h"
#include "engine/order.h"
#include "engine/seats.h"
#include "engine/share.h"

#include <assert.h>

struct engine *engine_new(void)
{
    struct engine *engine = NEW(struct engine);

    for (int i = 0; i < INDEX_COUNT; i++) {
        engine->indexes[i].meter = i % STRATEGY_METERS;
        engine->indexes[i].view = i / STRATEGY_METERS;
    }
    engine->policy = engine_default_policy();
    engine->top.ready.before = order_queue_before;
    engine->to_divide.before = share_shallower;
    engine->to_order.before = order_deeper;
    engine->leavers.before = order_leaver_before;
    engine->tickets.ready_queues.before = ticket_queue_before;
    engine->hold_timers.before = hold_expires_first;
    engine->sweep_at_ms = engine->tickets.first_expiry_ms = NEVER;
    engine->forest_stale = true;
    return engine;
}

void engine_settle_accounts(struct engine *engine)
{
    /* Empty lines go before the rebuild, which frees the lanes that they point at. */
    pods_settle_leavers(engine);
    disks_settle(engine);
    seats_settle(engine);
    disks_settle(engine);
    bids_settle(engine);
    holds_note_nodes(engine);
    admission_settle(engine);
    lines_settle(engine);
    if (engine->forest_stale) {
        forest_rebuild(engine);
        admission_settle(engine);
    }
    history_settle(engine);
    share_settle(engine);
}

void engine_free(struct engine *engine)
{
    if (!engine)
        return;
    packing_enable(engine, false);
    engine_settle_accounts(engine);
    engine_note_new_demand(engine);
    assert(!engine->nodes.count && !engine->queues.count && !engine->shapes.count);
    assert(!engine->names.strings.count);
    interns_release(&engine->names);
    map_release(&engine->constraints);
    map_release(&engine->shapes);
    map_release(&engine->storages);
    map_release(&engine->disks.depots);
    map_release(&engine->disks.shared);
    map_release(&engine->nodes);
    map_release(&engine->topologies);
    map_release(&engine->crowds);
    map_release(&engine->tallies);
    VEC_RELEASE(&engine->device_sizes);
    map_release(&engine->queues);
    map_release(&engine->lines_by_key);
    map_release(&engine->tickets.lines_by_key);
    map_release(&engine->tickets.flavors);
    VEC_RELEASE(&engine->nodes_by_id);
    VEC_RELEASE(&engine->spare_node_ids);
    VEC_RELEASE(&engine->forest);
    VEC_RELEASE(&engine->top.children);
    VEC_RELEASE(&engine->eviction_times);
    usage_clear(&engine->names, &engine->top.usage);
    heap_release(&engine->top.ready);
    heap_release(&engine->to_divide);
    heap_release(&engine->to_order);
    heap_release(&engine->leavers);
    heap_release(&engine->hold_timers);
    heap_release(&engine->tickets.ready_queues);
    free(engine);
}

void engine_set_policy(struct engine *engine, const struct engine_policy *policy)
{
    if (policy->evictions_per_minute != engine->policy.evictions_per_minute) {
        VEC_RELEASE(&engine->eviction_times);
        engine->next_eviction_time = 0;
    }
    engine->policy = *policy;
    depth_reset(engine);
    for (struct node_index *index = engine->indexes; index < engine->indexes + INDEX_COUNT;
         index++) {
        if (index->strategy == policy->strategies[index->meter])
            continue;
        index->strategy = policy->strategies[index->meter];
        LIST_EACH(node, &engine->present_nodes, struct node, listed)
            node_index_touch(index, node);
    }
    packing_enable(engine, policy->strategies[METER_GPU] == STRATEGY_FRAGMENTATION_AWARE);
    engine->ledger_version++;
    engine->consolidate_after_ms =
        LESSER(engine->consolidate_after_ms, engine->now_ms + policy->consolidation_interval_ms);
    engine->forest_stale = true;
}

int64_t engine_deadline(const struct engine *engine)
{
    const struct pod *leaver = HEAP_TOP(&engine->leavers, struct pod, slot);
    const struct room_hold *hold = HEAP_TOP(&engine->hold_timers, struct room_hold, timer);
    int64_t deadline_ms = LESSER(engine->sweep_at_ms, hold ? hold->expires_ms : NEVER);

    if (engine->tickets.claims.count)
        deadline_ms = LESSER(deadline_ms, engine->tickets.first_expiry_ms);
    return leaver ? LESSER(deadline_ms, leaver->facts.gone_by_ms + engine->policy.patience_ms)
                  : deadline_ms;
}

static void commit(struct engine *engine, const struct plan *plan, struct decision *decision)
{
    /* A run is freed with its last waiting pod, and so only after its last assignment. */
    VEC_EACH(assignment, &plan->assignments) {
        struct pod *pod = HEAP_TOP(&assignment->run->pods, struct pod, slot);

        pod_place(engine, pod, assignment->spot);
        VEC_PUSH(&decision->placed, pod);
    }
}

static bool try_line(struct engine *engine, struct line *line, struct decision *decision)
{
    SCOPED(plan) struct plan plan = {0};

    if (line_plan(engine, line, &plan)) {
        commit(engine, &plan, decision);
        return true;
    }
    if (evict_claim(engine, line, decision))
        return true;
    line_park(engine, line, &plan);
    return false;
}

/* A greedy placement of unlike pods can succeed even because room was lost, and a reservation bars
 * work or not by the state of everything. */
static bool retry_crowded_lines(struct engine *engine)
{
    uint64_t version = engine->ledger_version + engine->reservations_version + engine->ticks +
                       engine->prices_version;

    if (!engine->crowded_lines.count || engine->crowded_lines_version == version)
        return false;
    engine->crowded_lines_version = version;
    lines_wake(engine, &engine->crowded_lines);
    return true;
}

/* Between the two kinds of tree, work that is guaranteed goes before work that borrows. */
static bool goes_before_lines(const struct engine *engine, const struct ticket *ticket)
{
    const struct queue *root = HEAP_TOP(&engine->top.ready, struct queue, slot);

    return !root || ticket->resumes_claim ||
           (!root->quota && (!ticket->line->borrow_level || root->standing.beyond_quota));
}

bool engine_decide(struct engine *engine, struct decision *decision)
{
    decision->placed.count = decision->evicted.count = decision->ousted.count = 0;
    decision->admitted = NULL;
    decision->claimant = NULL;
    for (;;) {
        engine_settle_accounts(engine);
        packing_settle(engine);
        if (!engine->passive && (holds_start_next(engine, decision) ||
                                 (engine->policy.allocate && seats_hand_over(engine, decision)) ||
                                 admission_finish_claim(engine, decision)))
            return true;
        if (engine->stale_workloads.count || engine->tickets.stale.count)
            continue;
        if (engine->passive) {
            order_settle(engine);
            engine->sweep_at_ms = NEVER;
            return false;
        }
        /* News from outside may give a parked line the right to go before the others. */
        if (!engine->busy)
            evict_sweep(engine);
        engine->busy = true;
        order_settle(engine);

        struct ticket *ticket = engine->policy.allocate ? contest_winner(engine) : NULL;

        if (ticket && goes_before_lines(engine, ticket)) {
            if (admission_try(engine, ticket, decision))
                return true;
        } else if (engine->top.next && engine->policy.allocate) {
            if (try_line(engine, engine->top.next, decision))
                return true;
        } else if (!retry_crowded_lines(engine) && !evict_sweep(engine)) {
            engine->busy = evict_broken_gang(engine, decision) ||
                           (engine->policy.allocate && evict_to_consolidate(engine, decision));
            return engine->busy;
        }
    }
}

void decision_release(struct decision *decision)
{
    VEC_RELEASE(&decision->placed);
    VEC_RELEASE(&decision->evicted);
    VEC_RELEASE(&decision->ousted);
}

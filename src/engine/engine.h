/* engine.h - the scheduler of one shard: facts and the time in, decisions out. No I/O.
 *
 * Tell it what is true with node_set, queue_set, workload_set and pod_set, in any order. Those only
 * keep the accounts and note what they touched. engine_decide then catches up on the notes, so its
 * work follows what changed, not the size of the cluster. README.md has the design. */
#pragma once

#include "engine/hold.h"
#include "engine/line.h"
#include "engine/offer.h"
#include "engine/packing.h"
#include "engine/reservation.h"

struct engine {
    struct engine_policy policy;
    bool passive;   /* set by the caller from the start: nothing is ever decided */
    int64_t now_ms; /* set by the caller */
    uint64_t steps; /* of searches: what is bounded and paced, in place of time */
    /* What reasons and domains, shares, and the order of tickets have cost. */
    uint64_t nodes_asked, stakes_weighed, tickets_ranked;

    struct interns names;
    struct disks disks;
    struct map constraints, storages, shapes;
    struct list cached_constraints;
    uint64_t marks_in_use, shapes_made;
    struct list pods;

    struct map nodes;
    VEC(struct node *) nodes_by_id;
    VEC(uint32_t) spare_node_ids;
    struct list present_nodes;
    struct node_index indexes[INDEX_COUNT];
    struct packing *packing; /* NULL under another strategy */
    uint64_t prices_version;
    total pool[METER_COUNT]; /* usable capacity, less what other schedulers' pods hold */
    uint64_t ledger_version, nodes_version;
    uint64_t room_version; /* which trials change too */
    struct map topologies, crowds, tallies;
    VEC(struct device_size) device_sizes; /* from the smallest */
    uint64_t device_sizes_version;

    struct map queues;
    struct queue top;           /* the parent of every root */
    VEC(struct queue *) forest; /* the top, all queues and their lanes, parents first */
    uint64_t forest_version;

    struct map lines_by_key;
    struct list lines, awaited_shapes, crowded_lines;
    uint64_t crowded_lines_version; /* of the state that they were last woken for */

    struct heap leavers, hold_timers;
    struct list held_shapes, holds_awaiting_queues, reservations, broken_workloads;
    uint64_t reservations_version, claim_serial;
    int64_t reserve_again_ms; /* no costly refresh before then */

    struct tickets tickets;

    /* evict.c, consolidation.c and restraint.c */
    struct map cascades; /* by family */
    VEC(int64_t) eviction_times;
    size_t next_eviction_time;
    int64_t last_gone_by_ms;    /* of the latest claim's victims */
    int64_t victims_gone_by_ms; /* of all victims */
    int64_t sweep_at_ms, swept_ms, consolidate_after_ms, consolidating_until_ms;
    uint64_t sweeps, consolidation_sweep, wasted_steps;
    int deepest_cascade;

    /* history.c */
    bool has_creditors;
    int64_t history_kept_ms; /* 0: none is */
    int64_t tick_ms, tick_at_ms;
    uint64_t ticks;

    /* What there is to catch up on. */
    bool forest_stale, sweep_wanted;
    bool busy; /* the last call decided something */
    struct list promising_nodes, holds_to_review;
    struct list stale_workloads, emptied_lines, gained_nodes, stirred_crowds;
    uint64_t calm_nodes_version;
    struct heap to_divide, to_order;

    /* For the caller to empty: whose usage or share changed, whose reason for waiting,
     * whose holds. */
    struct list changed_queues, changed_workloads, changed_holds;
};

/* One transaction. Zeroed, it is empty. */
struct decision {
    VEC(struct pod *) placed;     /* now POD_PLACED */
    VEC(struct eviction) evicted; /* now POD_LEAVING */
    VEC(struct ousting) ousted;   /* now TICKET_LEAVING */
    struct ticket *admitted;      /* now TICKET_HOLDING, or NULL */
    struct workload *claimant;    /* that was promised room, or NULL */
};

struct engine *engine_new(void);
/* The caller has cleared its pods and workloads, and dropped what it held. */
void engine_free(struct engine *engine);

void engine_set_policy(struct engine *engine, const struct engine_policy *policy);

/* Makes the next decision, in place of the one that `decision` held. Returns false once there is
 * none; only then are shares, faults and reasons current. */
bool engine_decide(struct engine *engine, struct decision *decision);
void decision_release(struct decision *decision);
/* When there may be something to decide though no fact changes, or NEVER. While history is kept,
 * `tick_at_ms` is another such time. */
int64_t engine_deadline(const struct engine *engine);

/* For the engine's own files. */
void engine_settle_accounts(struct engine *engine);
/* Whether something may now fit that did not when the accounts were last settled. */
static inline bool engine_may_have_room(const struct engine *engine)
{
    return engine->gained_nodes.count || engine->stirred_crowds.count ||
           engine->calm_nodes_version != engine->nodes_version;
}
void engine_sweep_at(struct engine *engine, int64_t at_ms);
void engine_note_new_demand(struct engine *engine);
/* Counts an eviction against the cap, and returns when it may be sent. */
int64_t engine_take_eviction_slot(struct engine *engine);
/* For when the evictions that wait for the cap are called off. */
void engine_return_eviction_slots(struct engine *engine);
int engine_cascade_depth(const struct engine *engine, const struct workload *workload);
void engine_set_cascade_depth(struct engine *engine, const struct workload *workload, int depth);
/* The earliest that the cap allows an eviction. */
int64_t engine_next_eviction_ms(const struct engine *engine);

/* Recounts everything from the pods, the slow way, and reports the first difference. Also proves
 * that no waiting work could start. For an engine that has nothing left to decide. */
bool engine_check(struct engine *engine, struct error *err);

/* policy.h - the settings that the engine acts on. Times are milliseconds. */
#pragma once

#include "base/cron.h"
#include "base/duration.h"
#include "engine/node_index.h"

/* A duration that is not set, and is taken from further up. */
enum {
    INHERITED = -1
};

#define NO_LIMIT INT64_MAX

/* See depth.h. */
enum depth_of {
    DEPTH_ALLOCATE,
    DEPTH_RECLAIM,
    DEPTH_PREEMPT,
    DEPTH_CONSOLIDATE,
    DEPTH_RESERVE,
    DEPTH_COUNT
};

enum window_type {
    WINDOW_SLIDING,
    WINDOW_TUMBLING,
    WINDOW_CRON
};

struct history_policy {
    bool enabled;
    enum window_type type;
    int64_t window_ms;
    int64_t half_life_ms; /* 0: all of the window counts alike */
    int64_t tumbling_start_ms;
    struct cron cron;
    double k;        /* how strongly past use bends the weights */
    int64_t turn_ms; /* the least that work runs before history may evict it */
};

/* Between the queues of a cohort. */
struct fair_sharing_policy {
    bool enabled;
    bool by_final_share, by_initial_share; /* the tests of candidates.h */
};

struct engine_policy {
    enum strategy strategies[STRATEGY_METERS];
    bool spreads_devices;      /* a fraction takes the emptiest GPU of its node, not the fullest */
    bool prefers_open_devices; /* under binpack, a node goes first whose shared GPU has room */
    bool allocate, reclaim, preempt, consolidate, reserve, release_broken_gangs;
    bool preempt_first;           /* rather than reclaim, where either would do */
    bool paused;                  /* evicts nothing at all */
    int64_t evictions_per_minute; /* 0: any number */
    int64_t preempt_min_runtime_ms, reclaim_min_runtime_ms;
    bool waives_min_runtimes;       /* also those of queues */
    bool reclaim_runtime_from_leaf; /* rather than from where the two queues' paths part */
    int64_t depths[DEPTH_COUNT];    /* or NO_LIMIT */
    int64_t most_moved;             /* workloads, in one consolidation; or NO_LIMIT */
    /* A leaving pod that outstays its time by this much is no longer counted on, nor is a hold. */
    int64_t patience_ms;
    int64_t consolidation_interval_ms, reserve_after_ms, gang_grace_ms;
    struct history_policy history;
    struct fair_sharing_policy fair_sharing;
};

static inline struct engine_policy engine_default_policy(void)
{
    return (struct engine_policy){
        .prefers_open_devices = true,
        .depths = {NO_LIMIT, NO_LIMIT, NO_LIMIT, NO_LIMIT, NO_LIMIT},
        .most_moved = NO_LIMIT,
        .patience_ms = 2 * MINUTE_MS,
        .allocate = true,
        .reclaim = true,
        .preempt = true,
        .consolidate = true,
        .reserve = true,
        .release_broken_gangs = true,
        .reserve_after_ms = 5 * MINUTE_MS,
        .gang_grace_ms = MINUTE_MS,
        .history = {.window_ms = 7 * DAY_MS, .k = 1, .turn_ms = 4 * HOUR_MS},
    };
}

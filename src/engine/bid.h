/* bid.h - what a workload asks for next: pods that start together or not at all.
 *
 * A set below its minimum bids for all that it is missing. Once whole, it bids for one more pod of
 * each shape, so that a pod which cannot start never hides one that can. Any change to a workload
 * withdraws its bids, and they are made anew when the engine settles. */
#pragma once

#include "engine/workload.h"

/* The first `count` pods of a run. */
struct bid_part {
    struct run *run;
    int64_t count;
};

struct bid {
    struct workload *workload;
    VEC(struct bid_part) parts;
    int64_t pod_count;
    /* the longest that its pods may run and take to stop; 0 if any has no limit */
    int64_t limit_ms;
    total request[METER_COUNT];
    const struct pod *first_pod;
    double fullness; /* started / minimum of the set that it grows, or 0 if that is not whole */
    struct pod_set *completes; /* or NULL */
    struct line *line;
    struct heap_slot slot, rank; /* in its line; and see depth.h */
};

void bid_add_part(struct bid *bid, struct run *run, int64_t count);
/* Since its first pod was created. */
int64_t bid_waiting_since_ms(const struct bid *bid);

void bids_withdraw(struct engine *engine, struct workload *workload);
/* Makes the bids of every workload that withdrew them. */
void bids_settle(struct engine *engine);

/* The highest set above a waiting pod that is not whole, or NULL. */
const struct pod_set *bid_unfinished_set(const struct pod *pod);
/* The bid that a waiting pod depends on, or NULL if too few pods exist for one. */
const struct bid *bid_of_pod(const struct pod *pod);

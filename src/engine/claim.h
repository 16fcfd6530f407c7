/* claim.h - a proven placement for a bid that needs room which others hold.
 *
 * The search works on the ledger as it will be once every leaving pod is gone, so room that is
 * already on its way costs nothing. It frees the queues and then a node for each pod, and gives
 * back every victim that the placement can do without. A small gang is tried with each victim as
 * the first. The ledger is left as it was. */
#pragma once

#include "engine/placement.h"
#include "engine/scout.h"

struct eviction {
    struct pod *pod;
    enum eviction_cause cause;
    bool core;             /* of its gang's minimum */
    int64_t not_before_ms; /* later than now under a cap on evictions */
};

/* Zeroed, it is empty. */
struct claim_plan {
    struct plan plan;
    VEC(struct eviction) evictions; /* with ACTION_WAIT, the pods that are waited for */
    struct cost cost;
};

/* Searches with `claimant->actions`. `scout` carries what is learned from one bid of a line to the
 * next, or is NULL. */
bool claim_search(struct claimant *claimant, struct scout *scout, struct claim_plan *claim);
void claim_plan_release(struct claim_plan *claim);

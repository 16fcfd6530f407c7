/* candidates.h - the tickets that one preemption may take, and the next that it should.
 *
 * They hold quota in a contested account, and come in this order: other queues' before its own; the
 * entrance that has used more; lower priority; admitted later.
 *
 * Classic: another queue's ticket may go while that queue borrows, at every level up to where its
 * path meets the claimant's. With fair sharing the next comes from the queue with the highest
 * share, if the claimant's side would then have no more than the victim's; failing that, if it
 * would have less than the victim's has now. */
#pragma once

#include "engine/offer.h"

/* Classic candidates are taken in this order. */
enum standing_class {
    CLASS_RECLAIM, /* the claimant fits its own subtree */
    CLASS_WHILE_BORROWING,
    CLASS_NOT_BORROWING, /* only for a claimant that ends within its nominal quota */
    CLASS_OWN
};

struct candidate_ticket {
    struct ticket *ticket;
    enum standing_class class;
    enum eviction_cause cause;
    bool taken, passed_over;
};

struct candidates {
    struct offer *offer;
    VEC(struct quota_charge) contested;
    VEC(struct candidate_ticket) list;

    /* Of the pass at hand. */
    bool may_borrow;
    size_t next, strategy;
    uint64_t serial;
};

/* Fills the list, once `offer` and `contested` are set. */
void candidates_gather(struct candidates *candidates);
void candidates_release(struct candidates *candidates);

/* Whether each classic pass may borrow; returns how many there are. With fair sharing there is one.
 */
size_t candidates_passes(const struct candidates *candidates, bool may_borrow[2]);
void candidates_begin(struct candidates *candidates, bool may_borrow);
/* By the quota as it is with those taken so far. NULL once there is none. */
struct candidate_ticket *candidates_next(struct candidates *candidates);

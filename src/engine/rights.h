/* rights.h - who may evict whom.
 *
 * Only preemptible work of a sound queue is ever a victim. Let P and V be the ancestors of claimant
 * and victim just below the point where their paths meet, and E a queue's entitlement (order.h).
 * P and the queues below it are judged with the request added, and V before the victim leaves.
 *
 *     preemption   the same lane, and a strictly lower priority
 *     quota        P is within its quota, and V is above its own
 *     fair share   P is within E, and V is above E
 *     turn         with history: P has no surplus and a request too large for E, V is above E,
 *                  and P has had less for its weight than V
 *     loan         the claimant has a reservation, and the victim is smaller, came later, and
 *                  started after the claimant had begun to starve
 *
 * Between a divided tree and a cohort tree there is one right: work within its quota may take work
 * that borrows. A ticket (ticket.h) borrows while its queue is above its nominal quota.
 *
 * A claimant may also preempt its way down to its quota, and reclaim the rest by that right.
 *
 * Between queues the test is made in GPUs, or in the first meter that the claimant asks for. A
 * later meter serves only where the node lacks it, and only for a claimant within bounds in the
 * earlier ones. Several victims of one V are lawful if V is still above its bound before the
 * largest leaves. Work that may be running is taken only if V is above its bound by the starts that
 * are stored, since a crash or a deletion can still undo the others.
 *
 * Why evictions end while demand is unchanged
 * -------------------------------------------
 * Shares follow demand, not placement, so the bounds stand still. A claimant ends within its bound,
 * and only a queue above its bound can lose work: so the victim cannot strike back, and a tie
 * evicts nothing. Preemption follows priority and loans follow age, which are strict orders too.
 * The room is held for the claimant (hold.h), so the victim cannot win it back by being quicker.
 *
 * That leaves longer rings: a queue borrows again, and so loses other work to a third. To rule
 * them out, each victim's family (its top owner) gets a depth, one more than its claimant's, and
 * work at depth CASCADE_LIMIT may claim nothing. Work at depth 0 was never evicted, so it claims at
 * most once for each pod. Work reaches depth d + 1 only through claims at depth d, which are finite
 * by induction, and stays there for at most one claim a pod. So all claims are finite. Depths are
 * forgotten when demand changes, and at each tick of history, which takes turns on purpose but
 * evicts no work that has run for less than a turn. */
#pragma once

#include "engine/bid.h"

enum {
    CASCADE_LIMIT = 8
};

enum eviction_cause {
    EVICT_FOR_QUOTA,
    EVICT_FOR_SHARE,
    EVICT_FOR_TURN,
    EVICT_FOR_PRIORITY,
    EVICT_TO_BORROW, /* by priority, within a cohort */
    EVICT_LOAN,
    EVICT_TO_CONSOLIDATE,
    EVICT_BROKEN_GANG,
    EVICT_TIMED_OUT,
};

/* What a search may do: bits. */
enum action {
    ACTION_RECLAIM = 1,
    ACTION_PREEMPT = 2,
    ACTION_LAST_RESORT = 4, /* take from a leaf that is within its guarantee */
    ACTION_MOVE = 8,  /* take any work that its owner recreates; the caller finds it a place */
    ACTION_WAIT = 16, /* take any work at all, at the time when it ends by itself */
};

/* Of victims that hold as much, those of a lower tier are taken first. */
enum tier {
    TIER_OVER_SHARE,
    TIER_BORROWING,
    TIER_GUARANTEED,
    TIER_NO_RIGHT
};

struct claimant {
    struct engine *engine;
    const struct bid *bid;
    enum meter primary;
    bool entitled; /* within its quota or its share, at every level */
    bool sheds;    /* it is judged as within its quota, and must preempt until that is so */
    unsigned actions;
    unsigned lacking;    /* a bit for each meter that the node at hand lacks */
    int64_t starving_ms; /* since when, if it has a reservation; or NEVER */
    int64_t largest_gap; /* with ACTION_MOVE, the most GPUs that are free on one node */
};

/* Pods of one workload that would go together. */
struct prey {
    const struct pod *pod; /* the oldest of them */
    total amounts[METER_COUNT];
    int64_t started_ms, won_ms;
    bool may_be_running;
    bool core; /* losing them ends the workload, or a subgroup of it */
};

struct right {
    enum tier tier;
    enum eviction_cause cause;
    struct queue *rival; /* V, or NULL */
};

/* Judges the claimant's side, on the ledger as it now is. One claimant at a time. */
struct claimant claimant_of(struct engine *engine, const struct bid *bid);
/* Whether the bid is beyond its lane's quota only by work that it may preempt. O(the lane's pods).
 */
bool rights_could_shed(struct engine *engine, const struct bid *bid);
/* Judges such a bid as if that much had gone. */
struct claimant claimant_shedding(struct engine *engine, const struct bid *bid);
/* What its queues will still lack once the victims so far have gone. */
struct blocker claimant_blocker(const struct claimant *claimant);
/* Which of ACTION_RECLAIM and ACTION_PREEMPT could find it any victim. O(depth x siblings). */
unsigned rights_prospects(const struct claimant *claimant);
/* Whether its preemption delay, the pause switch and the cap on evictions let it evict now. */
bool rights_may_evict(const struct claimant *claimant);
/* The same, without the delay. */
bool rights_may_evict_at_all(struct engine *engine, const struct workload *workload);
/* Whoever others were evicted for does start. `won_ms` is 0 for other work. */
bool rights_has_started(struct engine *engine, int64_t won_ms);
struct right rights_over(const struct claimant *claimant, const struct prey *prey);

struct suspects {
    VEC(struct pod *) pods;
};

/* Every pod that the claimant's actions could take, and few more: it skips whole lanes over which
 * it has no right. In no particular order. */
struct suspects rights_suspects(const struct claimant *claimant);
void suspects_release(struct suspects *suspects);

/* How long the victim's work is safe from that claimant's. */
int64_t rights_min_runtime_ms(const struct engine *engine, const struct queue *claimant_lane,
                              const struct queue *victim_lane);

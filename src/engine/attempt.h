/* attempt.h - a placement in the making: pods booked one by one, and taken back to a mark. */
#pragma once

#include "engine/bid.h"
#include "engine/pick.h"
#include "engine/txn.h"

struct reservation;

struct assignment {
    struct run *run; /* its next pod */
    struct spot spot;
    int64_t position; /* among the pods of a ticket's set that has a topology, from 1; or 0 */
};

enum misfit_kind {
    MISFIT_NONE,
    MISFIT_UNKNOWN_TOPOLOGY,
    MISFIT_UNKNOWN_LEVEL,
    MISFIT_NO_LEVEL,
    MISFIT_WIDER_PREFERENCE,
    MISFIT_NO_DOMAIN,
    MISFIT_NO_SEAT, /* the pod is of a ticket that has no node kept for it */
};

/* Why a wish for a topology cannot be met. Its strings are borrowed. */
struct misfit {
    enum misfit_kind kind;
    const char *topology, *level; /* the level is NULL for the topology as a whole */
    const char *set;              /* whose wish it is, or NULL */
    int64_t pods, most,
        domains;   /* that need a domain, that the best would take or -1, that there are */
    bool anchored; /* by pods that have a node, to their domain */
};

/* The outcome of trying a bid. A zeroed plan is empty. */
struct plan {
    VEC(struct assignment) assignments;
    /* After a failure, `assignments` holds the pods that did fit, and one of these says why: */
    struct blocker blocker;
    struct shape *homeless;
    struct misfit misfit; /* the homeless pods would fit, but for their topology */
    bool crowded_out; /* any change at all may let them fit, and not only room for the homeless */
    const struct reservation *barred_by; /* it would fit, but for that */
    bool too_deep;                       /* or but for the depth of its queue */
};

void plan_release(struct plan *plan);

/* Step for step, the transaction and the assignments are of the same pods. */
struct attempt {
    struct txn txn;
    enum view view;
    struct plan *plan;
};

void attempt_book(struct attempt *attempt, struct run *run, struct spot spot);
/* Books up to `count` pods of the run, each on the best node, and returns how many. */
int64_t attempt_fill(struct attempt *attempt, struct run *run, int64_t count,
                     const struct scope *scope);
void attempt_undo_to(struct attempt *attempt, size_t mark);
/* Undoes the bookings, and leaves the plan as it is. */
void attempt_release(struct attempt *attempt);

static inline size_t attempt_mark(const struct attempt *attempt)
{
    return attempt->plan->assignments.count;
}

/* Whether the pods could be promised their spots, in some order, with the rules of each kept. */
bool spots_keep_rules(struct engine *engine, const struct spot *spots, size_t count);

/* For qsort: the bid_part with the larger pods first. */
int part_compare_size(const void *left, const void *right);

/* placement.h - finding nodes for a bid. Nothing here leaves a trace on the ledger. */
#pragma once

#include "engine/bid.h"
#include "engine/txn.h"

struct reservation;

struct assignment {
    struct run *run; /* its next pod */
    struct node *node;
};

/* The outcome of trying a bid. A zeroed plan is empty. */
struct plan {
    VEC(struct assignment) assignments;
    /* After a failure, `assignments` holds the pods that did fit, and one of these says why: */
    struct blocker blocker;
    struct shape *homeless;
    bool crowded_out; /* the homeless pods would fit, but for the bid's other pods */
    const struct reservation *barred_by; /* it would fit, but for that */
};

/* The node that the strategy likes best for the shape, or NULL. */
struct node *placement_pick(struct engine *engine, const struct shape *shape, enum view view);
/* Whether a node that gained room takes the shape now. Its constraint must be cached. */
bool placement_gained_room(struct engine *engine, const struct shape *shape);
/* Checks the queues, and then finds a node for every pod. */
bool placement_plan(struct engine *engine, const struct bid *bid, enum view view,
                    struct plan *plan);
void plan_release(struct plan *plan);

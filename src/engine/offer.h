/* offer.h - the flavors, the nodes and the victims with which a waiting ticket could be admitted.
 *
 * Its pod sets choose in order, one flavor for each group of resources. A flavor is graded by
 * trying all that is chosen so far, on the quota and on the nodes, so one whose nodes are full
 * gives way to the next, and so does one that leaves no nodes for a later choice. Nothing here
 * leaves a trace on the ledger. */
#pragma once

#include "engine/flavor_topology.h"
#include "engine/reason.h"
#include "engine/ticket_line.h"

/* From the worst. */
enum grade {
    GRADE_NO_FIT,
    GRADE_NO_VICTIMS,
    GRADE_PREEMPT,
    GRADE_RECLAIM, /* every victim is of another queue, or is leaving already */
    GRADE_FIT
};

enum effort {
    EFFORT_RANK,    /* quota alone, to order the queues */
    EFFORT_EXPLAIN, /* quota and nodes, with the denials kept */
    EFFORT_ADMIT    /* and victims */
};

enum denial_kind {
    DENIAL_UNCOVERED,
    DENIAL_TAINT,
    DENIAL_SELECTOR,
    DENIAL_TOPOLOGY,
    DENIAL_TOO_LARGE,
    DENIAL_QUOTA,
    DENIAL_NO_ROOM
};

struct denial {
    enum denial_kind kind;
    const char *flavor, *resource; /* either may be NULL */
    total asked, available, used, nominal;
    struct reason room; /* DENIAL_NO_ROOM */
    enum topology_refusal topology;
    const char *level; /* or NULL */
};

struct ousting {
    struct ticket *ticket;
    enum eviction_cause cause;
};

/* The flavors and counts themselves are left in the ticket's sets. */
struct offer {
    struct engine *engine;
    struct ticket *ticket;
    enum effort effort;

    enum grade grade;
    int borrow_level;
    bool lacks_room; /* some flavor had the quota, or could get it, but not the nodes */
    struct plan plan;
    VEC(struct ousting) ousted;
    VEC(struct eviction) evictions; /* of divided queues */
    VEC(struct denial) denials;

    /* The pods that need nodes: a run for each set, by its index. */
    struct bid bid;
    struct run runs[TICKET_MAX_SETS];
    const char *flavor; /* that is being graded, or NULL for the whole */
};

/* The offer is zeroed but for its first three fields. Returns whether the ticket can be admitted,
 * at once or after its victims have gone. */
bool offer_make(struct offer *offer);
void offer_release(struct offer *offer);

/* For preemption.c. Both judge what is chosen so far. */
bool offer_place(struct offer *offer, enum view view);
int offer_borrow_level(const struct offer *offer);

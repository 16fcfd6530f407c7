/* reason.h - why a pod waits, with the numbers.
 *
 * A reason is found by running the very check that refuses the work, on the present state, so it
 * is true and does not depend on history. Lines remember theirs until the next review. */
#pragma once

#include "engine/line.h"

enum reason_kind {
    REASON_NONE,
    REASON_QUEUE_FAULT,  /* see the fault of the workload's queue */
    REASON_UNKNOWN_ROLE, /* the pod names no leaf of its gang */
    REASON_PROMISED,     /* its room is being cleared */
    REASON_RESERVED,     /* what is free is reserved for other work */
    REASON_TOO_DEEP,     /* it fits, but `bound` workloads of its `queue` go before it */
    REASON_UNDECIDED,    /* it fits, but the engine is passive */
    REASON_STOPPED,      /* the policy allocates nothing */
    REASON_TOO_FEW_PODS,
    REASON_LIMIT,
    REASON_QUOTA,
    REASON_NO_ROOM,
    REASON_TOPOLOGY,
};

enum {
    REASON_NAME_BYTES = 320
};

/* A resource on the nodes that the pod's constraint allows. */
struct supply {
    total capacity, used, promised;
    int64_t asked;
    int64_t most_free, largest; /* on any one node */
};

/* Compared as bytes, so it is always built in zeroed memory. */
struct reason {
    enum reason_kind kind;
    enum meter meter;                /* of REASON_LIMIT and REASON_QUOTA */
    int64_t pods_needed, pods_found; /* that exist, or that fit */

    /* Its own reservation or, with REASON_RESERVED, the other work's, whose name is
     * in `resource`. */
    bool reserved;
    int64_t expected_ms;      /* or NEVER */
    int64_t delayed_until_ms; /* by its preemption delay, or 0 */

    /* REASON_TOO_FEW_PODS */
    const struct pod_set *set;

    /* REASON_LIMIT and REASON_QUOTA */
    const struct queue *queue;
    total asked, held;
    int64_t bound;

    /* REASON_NO_ROOM: what each node said to the first pod that found none */
    int64_t node_count, refusals[REFUSAL_COUNT];
    struct supply supplies[DIMENSION_COUNT + 1]; /* by refusal, from REFUSAL_LACKS */
    char taint[REASON_NAME_BYTES], resource[REASON_NAME_BYTES];
    struct fraction fraction; /* that it asks for */
    int64_t most_share;       /* the most that is free on one device, in billionths */

    /* REASON_TOPOLOGY, with the topology's name in `resource`; see struct misfit */
    enum misfit_kind misfit;
    bool anchored;
    int64_t misfit_pods, most_pods, domains;
    char level[REASON_NAME_BYTES], part[REASON_NAME_BYTES];
};

/* For a waiting pod of an engine that has nothing left to decide. */
void reason_of_pod(struct engine *engine, const struct pod *pod, struct reason *reason);
/* Has the next reason of that pod worked out afresh, without a review of all. */
void reason_refresh(struct engine *engine, const struct pod *pod);
/* Adds why some pod of a plan for now found no node. */
void reason_of_failed_plan(struct engine *engine, const struct plan *plan, struct reason *reason);
/* Works out again every reason that was asked for, and adds the workloads whose reason changed to
 * `engine->changed_workloads`. */
void reasons_review(struct engine *engine);

/* Of several names the least is kept, so that the order of nodes does not show. */
void reason_keep_least(char kept[REASON_NAME_BYTES], const char *name);

/* workload.h - pods, and the workloads that they are scheduled in.
 *
 * The caller owns the memory of both and says what is true of them; every account in the engine is
 * derived from that. pod_set is the only way in, for outside facts and for decisions alike. */
#pragma once

#include "engine/gang.h"
#include "engine/node.h"
#include "engine/policy.h"
#include "engine/queue.h"

enum pod_state {
    POD_IDLE,      /* counts for nothing: gated, failed, or held back by the caller */
    POD_WAITING,   /* wants a node */
    POD_PLACED,    /* holds one, from the moment of decision */
    POD_LEAVING,   /* still holds one, but is no member of its gang any more */
    POD_SUCCEEDED, /* holds none, but still counts toward its gang's minimum */
};

/* How many of its pods may be evicted. The caller owns it, and counts those that it has evicted and
 * `allowed` does not yet reflect in `taken`, which the engine adds to when it evicts. */
struct budget {
    int64_t allowed, taken;
};

struct pod_facts {
    enum pod_state state;
    struct shape *shape; /* pod_set takes its own hold, as of the node, and lands a fraction */
    struct node *node;   /* while placed or leaving */
    struct workload *workload; /* NULL for another scheduler's pod */
    const char *role;          /* the name of its leaf set; pod_set interns it */
    int64_t rank, age;         /* within a set, the higher rank goes first, then the older; in ns */
    int64_t index;             /* among its set, from 1; 0 if it has none. Neighbours lie near. */
    int64_t started_ms;        /* while placed */
    int64_t limit_ms;          /* on how long it runs; 0 if there is none */
    int64_t grace_ms;          /* how long it takes to leave */
    int64_t gone_by_ms;        /* while leaving */
    struct budget *budget;     /* or NULL */
    bool recreated;            /* by its owner, if it is evicted */
    bool backs_off;            /* its placement fell through, and it will ask again */
    bool evicted;              /* it is leaving by allot's decision */
    bool unconfirmed;          /* it is placed by a decision that the cluster has yet to show */
};

/* A node, and a shape as it would lie there. */
struct spot {
    struct node *node;
    struct shape *shape;
};

struct pod {
    const char *name; /* the caller's, and unique */
    struct pod_facts facts;
    struct pod_set *set;    /* NULL if its role names no leaf */
    struct run *run;        /* while it waits in a set */
    struct room_hold *hold; /* while it is promised a node */
    struct node *promised_node;
    struct shape *promised_shape;
    int64_t position;      /* of the seat that it is or took, from 1; or 0 */
    int64_t won_ms;        /* when it was placed in room that others were evicted from, or 0 */
    bool sent;             /* set by the caller: though unconfirmed, it may be running */
    bool stuck;            /* leaving, but long overdue */
    bool sighted;          /* see packing_note_pod */
    bool seat;             /* the engine's own; see seats.h */
    bool doomed;           /* in the trial at hand */
    struct heap_slot slot; /* in its run, among its lane's evictable pods, or among the leavers */
    struct link member, listed, on_node;
};

/* The waiting pods of one set and shape. */
struct run {
    struct pod_set *set;
    struct shape *shape;
    struct heap pods;
    const struct ticket_set *ticket_set; /* in place of `set`, for pods that do not exist yet */
    struct bid *bid;                     /* if its next pod asks for a node by itself */
    struct link link;
};

struct pod_set {
    const char *name;
    struct pod_set *parent, *first_child, *next_sibling;
    int64_t minimum;
    int64_t
        started; /* a leaf's placed, promised and succeeded pods; an inner set's whole children */
    int64_t waiting; /* a leaf's waiting pods; an inner set's children that could become whole */
    struct list runs;
    struct bid *bid; /* if it asks for all that it is missing */
};

/* The one test of whether a gang, or a part of it, has its minimum. */
static inline bool pod_set_whole(const struct pod_set *set)
{
    return set->started >= set->minimum;
}

/* Whether enough pods exist to make it whole. */
static inline bool pod_set_ready(const struct pod_set *set)
{
    return set->started + set->waiting >= set->minimum;
}

/* A broken gang is below its minimum with some pods running. */
enum stage {
    STAGE_BROKEN,
    STAGE_BELOW_MINIMUM,
    STAGE_AT_MINIMUM,
    STAGE_ABOVE_MINIMUM
};

enum time_out {
    TIME_OUT_NONE,
    TIME_OUT_DUE,   /* all of it is to be evicted */
    TIME_OUT_FORCED /* and no budget protects it */
};

struct workload_terms {
    int64_t preemption_delay_ms; /* how long it waits before it may evict */
    int64_t gang_grace_ms;       /* how long it may stay broken; or INHERITED, or NEVER */
    int64_t timed_out;           /* an enum time_out */
    uint64_t family;             /* shared by the workloads of one owner */
    int64_t expected_pods;       /* once its owner has made all; or 0, or UNLIKE_PODS_FOLLOW */
};

struct workload_spec {
    const char *queue;
    const struct gang *gang;
    int64_t priority, age;
    bool preemptible;
    struct workload_terms terms;
    unsigned queue_space;
};

struct workload {
    const char *name;      /* the caller's, and unique */
    struct ticket *ticket; /* that it is a part of, or NULL; its queue is then an admitting one */
    struct queue *queue;
    int64_t priority, age;
    bool preemptible;
    bool has_wishes; /* some set of its gang has a topology */
    struct workload_terms terms;
    enum stage stage;
    int64_t placed;    /* pods */
    int64_t broken_ms; /* since when */
    struct list holds; /* oldest first */
    size_t blocking_holds;
    bool victims_pending;            /* see holds_await_victims */
    struct reservation *reservation; /* or NULL */
    struct gang gang;
    struct pod_set *sets; /* parallel to the gang's */
    struct map leaves;
    struct list pods;
    VEC(struct bid *) bids;
    struct link stale, changed, holds_changed, broken;
};

/* A zeroed workload with a name is set once before pods join it, and again whenever you like. */
void workload_set(struct engine *engine, struct workload *workload,
                  const struct workload_spec *spec);
/* It must have no pods. Leaves it zeroed but for the name. */
void workload_clear(struct engine *engine, struct workload *workload);
/* Adds up its pods. O(pods). */
void workload_usage(struct engine *engine, const struct workload *workload, struct usage *usage);

/* A zeroed pod with a name is idle. Set it to zeroed facts before freeing it. */
void pod_set(struct engine *engine, struct pod *pod, const struct pod_facts *facts);
/* How the pod counts toward its queue. */
struct charge pod_charge(const struct pod *pod);

static inline bool pod_holds_node(const struct pod_facts *facts)
{
    return facts->state == POD_PLACED || facts->state == POD_LEAVING;
}

static inline bool pod_counts_as_leaving(const struct pod *pod)
{
    return pod->facts.state == POD_LEAVING && !pod->stuck;
}

/* When a placed pod must have ended, or NEVER. */
static inline int64_t pod_ends_ms(const struct pod *pod)
{
    return pod->facts.limit_ms ? pod->facts.started_ms + pod->facts.limit_ms : NEVER;
}

/* For the engine's own decisions. */
void pod_place(struct engine *engine, struct pod *pod, struct spot spot);
/* Promises a waiting pod a node or, with NULLs, takes the promise back. */
void pod_promise(struct engine *engine, struct pod *pod, struct room_hold *hold, struct spot spot);
/* Changes a set's counts, and its ancestors' as far as that changes what it is to them. */
void pod_set_count(struct pod_set *set, int started, int waiting);
/* Stops counting on the leaving pods that are long overdue. */
void pods_settle_leavers(struct engine *engine);

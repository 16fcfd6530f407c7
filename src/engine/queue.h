/* queue.h - what each queue may have and what it holds.
 *
 * Every named queue has one implicit child, its lane, and all work runs in lanes. A lane has the
 * quota that the queue's other children leave, so a leaf's lane is the leaf over again, and a queue
 * that gains or loses children moves no work. For every queue q, once the engine has settled:
 *
 *     usage(q) = usage(lane of q) + sum of usage(child)
 *
 * Lowering a limit evicts nothing, so usage may exceed it for a while. */
#pragma once

#include "base/heap.h"
#include "base/list.h"
#include "engine/history.h"
#include "engine/usage.h"

struct engine;
struct shape;

#define WEIGHT_UNIT 1000000
#define WEIGHT_MAX ((int64_t)1000000 * WEIGHT_UNIT)
enum {
    QUEUE_DEFAULT_PRIORITY = 100
};

struct allowance {
    int64_t quota, limit; /* or AMOUNT_UNLIMITED */
    int64_t weight;
    bool quota_waived; /* the quota, 0, serves division only, and is never tested */
};

struct queue_spec {
    struct allowance allowances[METER_COUNT];
    int64_t priority;
    int64_t age;                                            /* lower is older */
    int64_t preempt_min_runtime_ms, reclaim_min_runtime_ms; /* or INHERITED */
    int64_t credit_window_ms;                               /* 0: it earns no credit */
    unsigned parent_space;
    bool unusable;
};

enum queue_fault {
    QUEUE_SOUND,
    QUEUE_MISSING,
    QUEUE_CYCLE,
    QUEUE_UNUSABLE
};

/* A queue's place among its siblings, judged with its next request; see order.h. */
struct standing {
    bool over_share, beyond_quota, mends_gang, beyond_entitlement, unentitled;
    double past; /* for its weight; 0 unless it is beyond its entitlement */
    double share_with, share_without;
    int64_t entitlement[METER_COUNT];
};

/* The shares differ only while history is kept: the plain one ignores it. */
enum bound {
    BOUND_QUOTA,
    BOUND_SHARE,
    BOUND_PLAIN_SHARE,
    BOUND_COUNT
};

/* What is known of the claimant at hand, in each queue above its lane; see rights.h. */
struct claim_marks {
    uint64_t serial;
    const struct queue *child;    /* on its path */
    unsigned within[BOUND_COUNT]; /* a bit for each meter */
    bool without_surplus;
};

/* What a queue's parent last divided by, in one meter; see share.h. */
struct stake {
    int64_t demand;
    total withheld; /* from the pool */
};

/* And what the parent had, and what all its children's stakes came to. */
struct division {
    int64_t pool, plain_pool;
    total staked;
};

/* Each kind has names of its own. The last two make up cohort trees (quota.h), which have no
 * allowances and are never faulty. What they hold is not there to be divided. */
enum queue_kind {
    QUEUE_DIVIDED,
    QUEUE_COHORT,
    QUEUE_ADMITTING
};

struct queue {
    enum queue_kind kind;
    unsigned space; /* divided queues in different spaces may share a name */
    char *key;
    const char *name;    /* a lane shares its queue's */
    struct quota *quota; /* in a cohort tree; NULL in a lane */
    struct queue_spec spec;
    struct queue *declared_parent; /* held */
    struct queue *lane;            /* NULL in a lane, and at the top */
    bool present;
    bool divides_afresh; /* between its children, whatever their stakes */
    size_t users;
    void *owner; /* for the caller */

    /* Set by forest_rebuild. */
    struct queue *parent;
    VEC(struct queue *) children; /* oldest first, and the lane last */
    size_t depth;
    enum queue_fault fault;
    struct queue *fault_at; /* itself or an ancestor */
    const struct queue *walked_from;

    struct usage usage;
    struct stake stakes[METER_COUNT];
    struct division divisions[METER_COUNT];
    int64_t share[METER_COUNT], plain_share[METER_COUNT];
    int64_t favoured[METER_COUNT]; /* the demand that credit puts first in line */
    struct list restaked;          /* the children whose stakes may have changed since */
    struct link of_restaked;
    struct history history;
    struct heap evictable; /* a lane's running preemptible pods, the lowest priority first */
    struct claim_marks marks_of_claim;
    total largest_victim[METER_COUNT]; /* in the trial at hand */

    struct heap ready;     /* a lane's lines, or the children that have any */
    struct heap_slot slot; /* in the parent's `ready` */
    struct line *next;     /* the first line in the subtree */
    struct standing standing;
    struct list parked;   /* the lines that its limit or quota stops */
    struct heap waiting;  /* of a lane, see depth.h: one bid for each workload */
    struct list too_deep; /* and the lines that would fit, but lie too far down */

    struct heap_slot to_divide, to_order;
    struct link changed;
};

/* A queue lives while it is held, so work and children may name one that does not exist. */
struct queue *queue_hold(struct engine *engine, unsigned space, const char *name);
struct queue *queue_hold_kind(struct engine *engine, enum queue_kind kind, const char *name);
/* Accepts NULL. */
void queue_drop(struct engine *engine, struct queue *queue);
/* Makes the queue present, or absent if `spec` is NULL. `parent` may be NULL. */
void queue_set(struct engine *engine, struct queue *queue, const char *parent,
               const struct queue_spec *spec);
/* Frees a queue that is held by nobody and in no tree. */
void queue_free(struct engine *engine, struct queue *queue);

/* Charges a lane and its ancestors. O(depth). */
void queue_charge(struct engine *engine, struct queue *lane, const struct resources *request,
                  struct charge charge);

/* Changes only where they are heading, and tells nobody: trials use this. */
void queue_shift(struct queue *lane, const struct shape *shape, bool preemptible, int sign);

/* What stops a request, if `queue` is not NULL. */
struct blocker {
    struct queue *queue;
    enum meter meter;
    bool by_quota; /* of non-preemptible work; otherwise by the limit */
    total held;
    int64_t bound;
};

/* The lowest queue from `lane` upward that the request would push too far. O(depth). */
struct blocker queue_blocker(struct queue *lane, const total request[METER_COUNT], bool preemptible,
                             enum view view);

static inline int64_t queue_entitlement(const struct queue *queue, enum meter meter, bool plain)
{
    const struct allowance *allowance = &queue->spec.allowances[meter];
    int64_t share = plain ? queue->plain_share[meter] : queue->share[meter];

    return LESSER(allowance->limit, GREATER(allowance->quota, share));
}

/* Its past use of surplus, and `more`, divided by its weight. The lower has the next turn. */
double queue_past_for_weight(const struct queue *queue, enum meter meter, double more);

static inline bool queue_is_lane(const struct queue *queue)
{
    return queue->parent && queue->parent->lane == queue;
}

/* A queue lies under itself. */
bool queue_lies_under(const struct queue *queue, const struct queue *ancestor);

/* Oldest first, then by name. */
int queue_compare_age(const struct queue *a, const struct queue *b);

/* constraint.h - which nodes a pod may use, whatever is on them.
 *
 * Equal constraints are one object. The first search under one caches its nodes as a bitset, which
 * node changes then keep current. */
#pragma once

#include "base/bitset.h"
#include "base/list.h"
#include "engine/resources.h"
#include "engine/selector.h"

struct engine;
struct node;

/* Why a node cannot take a pod, in the order of the checks. */
enum refusal {
    REFUSAL_NONE,
    REFUSAL_SELECTOR,
    REFUSAL_CORDON,
    REFUSAL_UNHEALTHY,
    REFUSAL_TAINT,
    REFUSAL_NODE_TYPE,
    REFUSAL_VOLUME_ELSEWHERE,
    REFUSAL_VOLUME_FAILED,
    REFUSAL_SHUNNED,
    REFUSAL_LACKS, /* plus the dimension that is short */
    REFUSAL_LACKS_NAMED = REFUSAL_LACKS + DIMENSION_COUNT,
    REFUSAL_PORT,
    REFUSAL_ATTACH_LIMIT,
    REFUSAL_NO_VOLUME,
    REFUSAL_VOLUME_IN_USE,
    REFUSAL_DEVICES_CLOSED,
    REFUSAL_INDIVISIBLE,
    REFUSAL_SLICES,   /* indivisible, being parts of devices already */
    REFUSAL_REPLICAS, /* indivisible, being several names for each device */
    REFUSAL_SMALL_DEVICES,
    REFUSAL_FULL_DEVICES,
    REFUSAL_NO_SLOT_TO_OPEN,
    REFUSAL_VOLUME_APART, /* from the other users of a volume that has yet to be made */
    REFUSAL_AFFINITY,
    REFUSAL_ANTI_AFFINITY,
    REFUSAL_AVOIDED, /* by the anti-affinity of others */
    REFUSAL_SPREAD,
    REFUSAL_COUNT
};

struct taint {
    const char *key, *value, *effect;
    enum refusal refusal; /* REFUSAL_NONE for one that only makes the node less liked */
};

struct toleration {
    const char *key, *value, *effect; /* NULL tolerates any */
};

bool taint_tolerated(const struct taint *taint, const struct toleration *tolerations, size_t count);
struct toleration *tolerations_copy(struct arena *arena, const struct toleration *from,
                                    size_t count);

/* One of the selectors must pass. */
struct node_choice {
    const struct selector *alternatives;
    size_t count;
    enum refusal refusal;
};

bool node_choice_admits(const struct node_choice *choice, const struct node *node);
struct node_choice node_choice_copy(struct arena *arena, const struct node_choice *choice);
void node_choice_add_key(struct text *key, const struct node_choice *choice);

struct preference {
    struct selector selector;
    int64_t weight;
};

struct constraint_spec {
    struct selector required;
    const struct selector *alternatives; /* one of them must pass, if there are any */
    size_t alternative_count;
    const struct toleration *tolerations;
    size_t toleration_count;
    const struct node_choice *choices; /* that come from elsewhere than the pod */
    size_t choice_count;
    const struct preference *preferences;
    size_t preference_count;
};

/* A constraint with no more nodes than this is searched by visiting them. */
enum {
    FEW_NODES = 32
};

struct constraint {
    struct constraint_spec spec;
    struct arena arena;
    struct text key;
    size_t users;
    struct link cached;
    struct bitset nodes;           /* by id, while cached */
    VEC(int32_t) likings;          /* the same, if it has preferences */
    int64_t most_liking;           /* that a node can have */
    uint64_t mark;                 /* one bit that its nodes carry in the index, or 0 */
    VEC(struct census *) censuses; /* see census.h */
    uint64_t census_version;
};

struct constraint *constraint_hold(struct engine *engine, const struct constraint_spec *spec);
void constraint_drop(struct engine *engine, struct constraint *constraint);

/* Evaluates it afresh. For a taint, *taint is the one that refuses. */
enum refusal constraint_refusal(const struct constraint *constraint, const struct node *node,
                                const struct taint **taint);
/* Whether the node passes the pod's own selectors. */
bool constraint_selects(const struct constraint *constraint, const struct node *node);
/* How many of the node's taints of that refusal it does not tolerate. */
int constraint_taints(const struct constraint *constraint, const struct node *node,
                      enum refusal refusal);
/* The weights of the preferences that the node meets. The constraint must be cached. */
int64_t constraint_liking(const struct constraint *constraint, const struct node *node);
/* Makes `nodes` and `mark` valid. O(nodes) the first time. */
void constraint_cache(struct engine *engine, struct constraint *constraint);
/* Brings every cache up to date with a node that came, changed or went. */
void constraints_review_node(struct engine *engine, struct node *node);

/* shape.h - all that placement knows of a pod. Equal shapes are one object, so what is learned
 * about one pod holds for every pod like it.
 *
 * A shape with a fraction has *landings*: the same on certain devices, with the exact charge for
 * their size. A pod that holds a node has one of those. They live as long as their base, and
 * holding any holds that. */
#pragma once

#include "engine/crowd.h"
#include "engine/device.h"
#include "engine/storage.h"

/* Has no padding, so that it can be compared as bytes. */
struct host_port {
    uint16_t number;
    char protocol[6];
    char address[46]; /* empty: every address */
};

struct shape_spec {
    struct resources request; /* with a fraction, the engine fills in the GPUs */
    const struct host_port *ports;
    size_t port_count;
    struct constraint_spec constraint;
    struct fraction fraction;  /* not landed */
    const char *const *crowds; /* these two in any order, repeats and all */
    size_t crowd_count;
    const struct rule_spec *rules;
    size_t rule_count;
    struct storage_spec storage;
};

struct shape {
    int64_t least[DIMENSION_COUNT]; /* that a node must have free */
    struct resources request;       /* its names are interned */
    const struct host_port *ports;
    size_t port_count;
    struct constraint *constraint;
    struct storage *storage; /* or NULL */
    struct fraction fraction;
    uint64_t size_hash; /* of the basic request and the fraction */
    uint64_t serial;    /* no other base ever has it, unlike its address */
    struct crowd **crowds;
    struct rule *rules; /* by kind */
    size_t crowd_count, rule_count;
    unsigned rule_kinds; /* a bit for each */
    struct shape *base;  /* itself, unless it has landed */

    /* Only of a base. */
    VEC(struct shape *) landings;
    struct arena arena;
    const char *key;
    size_t key_length, users;
    struct list parked; /* the lines that wait for room for it */
    struct list holds;  /* whose first pod has it */
    struct link awaited, held;
};

/* Copies what it keeps of `spec`. Each hold is matched by a drop. */
struct shape *shape_hold(struct engine *engine, const struct shape_spec *spec);
/* What its base was made from, to make a variant of. Borrows from the shape. */
struct shape_spec shape_spec_of(struct arena *arena, const struct shape *shape);
/* Accepts NULL. */
void shape_drop(struct engine *engine, struct shape *shape);

/* The shape on those devices of the node. It takes no hold, and one without a fraction is returned
 * as it is. */
struct shape *shape_land(struct shape *shape, const struct node *node, const uint16_t *slots);

static inline struct shape *shape_share(struct shape *shape)
{
    if (shape)
        shape->base->users++;
    return shape;
}

static inline bool shape_has_rule(const struct shape *shape, enum rule_kind kind)
{
    return shape->rule_kinds >> kind & 1;
}

/* Whether pods on other nodes can bar it from a node. */
static inline bool shape_has_hard_rules(const struct shape *shape)
{
    return shape->rule_kinds & ((2U << RULE_SPREAD) - 1);
}

/* Whether placing a pod can open a node to it, and not only close one. */
static inline bool shape_depends_on_order(const struct shape *shape)
{
    return shape_has_rule(shape, RULE_JOIN) || shape_has_rule(shape, RULE_SPREAD);
}

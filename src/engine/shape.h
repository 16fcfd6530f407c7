/* shape.h - all that placement knows of a pod. Equal shapes are one object, so what is learned
 * about one pod holds for every pod like it. */
#pragma once

#include "engine/constraint.h"

/* Has no padding, so that it can be compared as bytes. */
struct host_port {
    uint16_t number;
    char protocol[6];
    char address[46]; /* empty: every address */
};

struct shape_spec {
    struct resources request;
    const struct host_port *ports;
    size_t port_count;
    struct constraint_spec constraint;
};

struct shape {
    struct resources request; /* its names are interned */
    const struct host_port *ports;
    size_t port_count;
    struct constraint *constraint;
    struct arena arena;
    const char *key;
    size_t key_length, users;
    struct list parked; /* the lines that wait for room for it */
    struct list holds;  /* whose first pod has it */
    struct link awaited, held;
};

/* Copies what it keeps of `spec`. Each hold is matched by a drop. */
struct shape *shape_hold(struct engine *engine, const struct shape_spec *spec);
/* Holds the shape that differs from `shape` only in where other pods allow it. */
struct shape *shape_hold_confined(struct engine *engine, const struct shape *shape,
                                  struct selector allowed_by_others);
/* Accepts NULL. */
void shape_drop(struct engine *engine, struct shape *shape);

static inline struct shape *shape_share(struct shape *shape)
{
    if (shape)
        shape->users++;
    return shape;
}

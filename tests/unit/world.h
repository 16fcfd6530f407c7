/* world.h - a tiny API server around a reconciler, which applies every intent, status included. */
#pragma once

#include "base/map.h"
#include "reconcile/view.h"
#include "testing.h"

struct stored {
    const struct kind *kind;
    const char *key;
    struct doc *doc;
};

struct watch_event {
    struct stored object;
    bool removed;
};

struct world {
    struct arena arena;
    struct reconciler *reconciler;
    VEC(struct stored) objects;
    int64_t now_ms;
    uint64_t serial, random;
    /* If set, gives the status to answer an intent with; 0 has it carried out. A negative one has
     * it carried out, and is answered all the same. */
    int (*interfere)(struct world *world, const struct intent *intent);
    void (*after_decision)(struct world *world); /* if set, no status is written */
    void *context;
    struct shadow_report *shadow; /* from the next restart on */
    bool records_runs;            /* from the next restart on */
    bool holds_back_watch;        /* what intents change is not shown until world_catch_up */
    bool lags;                    /* every change is shown late, in order, by world_deliver */
    VEC(struct watch_event) backlog;
    int64_t writes, bindings, evictions, version;
    int64_t crash_after_write; /* restarts once `writes` is that many, unless it is 0 */
    struct text last_write;
};

/* Has the namespace "default". */
struct world *world_new(uint64_t seed);
void world_free(struct world *world);
DEFINE_AUTO(world)

/* From 0 to below `bound`. */
int world_random(struct world *world, int bound);

/* Creates the object that the YAML describes, or merges it into the one of that kind and name. */
PRINTF_LIKE(4, 5)
void world_apply(struct world *world, const char *kind, const char *name, const char *format, ...);
void world_delete(struct world *world, const char *kind, const char *name);
const struct doc *world_get(const struct world *world, const char *kind, const char *name);

void world_node(struct world *world, const char *name, int gpus);
void world_queue(struct world *world, const char *name, int quota, int limit);
void world_pod(struct world *world, const char *name, const char *queue, int gpus);
/* The pod's node, or NULL. */
const char *world_node_of(const struct world *world, const char *pod);
const char *world_reason_of(const struct world *world, const char *pod);

/* Decides and applies intents until there are none, without time passing. */
void world_settle(struct world *world);
/* The same, while that much time passes. */
void world_run(struct world *world, int64_t ms);
/* Shows the reconciler at most that many changes of the backlog. */
void world_deliver(struct world *world, size_t count);
/* Shows the reconciler every object again. */
void world_catch_up(struct world *world);
/* Replaces the reconciler with a new one, and gives it the objects in a random order. */
void world_restart(struct world *world);

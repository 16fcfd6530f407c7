/* explain.h - why work waits, and what would start it, found by rehearsal.
 *
 * The objects are simulated up to the present. Each idea for a change is then tried on a copy of
 * that simulation, so that nothing is suggested but what the scheduler's own code has been seen to
 * start. An answer is the document that docs/explain.md describes. */
#pragma once

#include "sim/manifests.h"

struct question {
    const char *namespace;
    const char *name;            /* NAME or KIND/NAME; NULL with `submitted` */
    struct manifests *submitted; /* work that does not exist yet, or NULL */
    const char *scheduler_names;
    int64_t at_ms;            /* the present, or NEVER: when the last object comes */
    bool live;                /* the state was just read from a cluster */
    const struct doc *events; /* of the namespace, as an array; or NULL */
};

/* NULL on failure. Trials are child processes, so the caller must have no other threads. */
struct doc *explain_answer(struct arena *arena, struct manifests *state,
                           const struct question *question, struct error *err);

/* evictions.c: each adds to the answer's `evictions` if what the scheduler wrote tells of one. */

void explain_add_event(struct arena *arena, struct doc *answer, const struct doc *event);
void explain_add_workload(struct arena *arena, struct doc *answer, const struct doc *workload);

/* words.c */

/* Adds an answer, or a list of them, for a person. Nothing in it can steer a terminal. */
void explain_write(struct text *out, const struct doc *answer);

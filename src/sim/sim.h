/* sim.h - the live scheduler's twin in virtual time. It drives the same reconciler, and plays the
 * API server, the kubelets and the workload controllers. Time starts at 0, a Monday at
 * 00:00 UTC. */
#pragma once

#include "reconcile/shards/views.h"
#include "sim/manifests.h"

struct sim;

/* What goes wrong with one write. Zeroed: nothing. */
struct sim_fault {
    bool fails;
    int status;   /* of its failure; 0 if no answer comes */
    bool happens; /* all the same */
    bool crashes; /* the scheduler, before it hears the answer */
};

/* Stands between the scheduler and the simulated API server. */
struct sim_tap {
    struct sim_fault (*interfere)(struct sim_tap *tap, const struct intent *intent);
    /* Hears of every change to an object. */
    void (*see)(struct sim_tap *tap, int64_t time_ms, const struct kind *kind,
                const struct doc *object, bool removed);
};

struct sim_options {
    const char *scheduler_names;
    int64_t until_ms;    /* or NEVER: until nothing more can happen */
    bool all_at_once;    /* creates every object at time 0 and deletes none */
    bool check;          /* runs the from-scratch checker after every step */
    struct sim_tap *tap; /* or NULL */
};

/* Borrows the manifests, and may change their documents. */
struct sim *sim_new(struct manifests *manifests, const struct sim_options *options);
void sim_free(struct sim *sim);
DEFINE_AUTO(sim)

bool sim_run(struct sim *sim, struct error *err);
/* Replaces the scheduler with one that knows only the objects. */
void sim_restart(struct sim *sim);
/* After sim_run: goes on for that long. */
bool sim_run_on(struct sim *sim, int64_t ms, struct error *err);
struct shards *sim_shards(struct sim *sim);
/* What a user should hear of the objects, beside the result. */
struct findings *sim_warnings(struct sim *sim);

void sim_write_json(struct text *out, struct sim *sim);
void sim_write_table(struct text *out, struct sim *sim);

/* diff.c: how the second run differs from the first, as {workloads, queues}. */
struct doc *sim_diff(struct arena *arena, struct sim *before, struct sim *after);
void sim_write_diff_table(struct text *out, const struct doc *diff);

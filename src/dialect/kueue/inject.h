/* inject.h - what admission adds to a job's templates or to a pod, and how it is taken out again.
 *
 * What was added to a job is recorded on the job, in the same write, so that it can be restored
 * whatever has become of its Workload:
 *
 *     {"version": 1, "sets": {NAME: UPDATE, ...}, "replaced": {"parallelism": 20}}
 *
 * An UPDATE has `labels`, `annotations`, `nodeSelector` and `tolerations`. Everything here edits a
 * copy that shares nothing. */
#pragma once

#include "dialect/kinds/table.h"

#define INJECTED_ANNOTATION "allot.scheduler/injected"

/* The ResourceFlavor of that name, or NULL. */
typedef const struct doc *(*flavor_finder)(const void *context, const char *name);

struct injection {
    struct arena *arena;
    const struct doc *workload; /* admitted */
    flavor_finder find_flavor;
    const void *context;
};

/* Both fail if a key that is to be added is there already, with another value. */
bool inject_job(const struct injection *injection, const struct kind *kind, struct doc *job,
                struct error *err);
/* Also takes its gates off. */
bool inject_pod(const struct injection *injection, const char *set_name, struct doc *pod,
                struct error *err);

bool pod_has_kueue_gate(const struct doc *pod);
void pod_remove_kueue_gates(struct doc *template);

bool job_is_injected(const struct doc *job, const struct job_sets *sets);
/* `workload` serves for a job that Kueue started, and may be NULL. */
void restore_job(struct arena *arena, const struct kind *kind, struct doc *job,
                 const struct doc *workload);

/* run_record.h - what the reconciler tells the ledger. A run is one pod's stay on a node.
 *
 * A record says all that is true of its run at one moment, so one that is repeated does no harm. */
#pragma once

#include "base/arena.h"
#include "base/vec.h"

#define RUN_GPU_UNIT 1000000

/* Strings are never NULL unless it says so. */
struct run_record {
    const char *uid, *namespace, *pod, *workload, *user;
    const char *job; /* the same for all the runs of one job, and for no other's */
    const char *queue, *queue_kind;
    const char *node, *model;
    int64_t gpus, borrowed; /* in RUN_GPU_UNITs; the second is a part of the first */
    int64_t millicores, memory_bytes;
    int64_t priority;
    bool preemptible, ended;
    bool adrift; /* its owner or its queue may be gone, so an earlier record knows better */
    int64_t submitted_ms, start_ms, at_ms;
    int64_t end_ms; /* 0 while it runs, or if the time is not known */

    /* NULL until it ends or is told to. The next three are NULL unless it was evicted. */
    const char *outcome;
    const char *cause, *claimant, *note;
};

/* A zeroed batch is empty. */
struct run_batch {
    struct arena arena;
    VEC(struct run_record) records;
    bool census; /* every run that goes on is among them */
};

static inline void run_batch_release(struct run_batch *batch)
{
    arena_release(&batch->arena);
    VEC_RELEASE(&batch->records);
}

/* run.h - one pod's stay on a node, from when the cluster shows it bound until it ends or is gone.
 */
#pragma once

#include "reconcile/state.h"

struct pod_run {
    struct managed_pod *pod;
    char *node;
    char *queue;            /* NULL until it is first looked at */
    const char *queue_kind; /* a literal */
    int64_t start_ms;
    bool ended, overran; /* the second: its kubelet ended it at its deadline */
    char *disruption;    /* the reason of its DisruptionTarget condition, or NULL */
    int64_t end_ms;      /* 0 while it runs, or if the time is not known */
    int64_t gpus;        /* in GPU_UNITs */
    const char *outcome; /* a literal, or NULL; the first that is known stays */
    char *cause, *note;  /* of an eviction, or NULL */
    bool elsewhere;      /* another shard tells of it */
    uint64_t told_hash;
    struct link stale, due;

    struct guarantee *guarantee; /* while it holds GPUs; or NULL */
    bool covered, firm;          /* wholly by its guarantee; not preemptible */
    struct heap_slot slot;
};

/* guarantees.c */

/* Enters the run in the guarantee of its queue. One that has ended, or has no GPUs, leaves. */
void guarantees_place(struct runs_state *runs, struct pod_run *run);
/* Makes every run due whose borrowed part may have changed. */
void guarantees_settle(struct runs_state *runs, const struct engine *engine);
/* Once they have settled. */
int64_t run_borrowed(const struct pod_run *run);

/* outcome.c */

/* Fills in how the run ends, if that is known. `gone` says that its pod is. */
void run_judge(const struct reconciler *reconciler, struct pod_run *run, bool gone);

/* A job's owner, PodGroup and Workload usually go before its pods do, and the pods stay in the
 * queue that they had. */
static inline bool run_is_adrift(const struct pod_run *run)
{
    return run->pod->meta.deleting || run->pod->unresolved.reason;
}

/* NULL if the pod is charged to no queue. */
static inline const struct workload *run_workload(const struct pod_run *run)
{
    const struct managed_pod *pod = run->pod;
    const struct workload *workload = pod->group       ? &pod->group->workload
                                      : pod->admission ? pod->entry->pod.facts.workload
                                                       : NULL;

    return workload && workload->queue && *workload->queue->name ? workload : NULL;
}

/* jobs.h - a job as its user sees it: a top owner of any kind, or a bare pod, with all below it.
 *
 * It takes only the rights to list in its namespace. Kinds that are absent or may not be listed are
 * passed over, but for pods. Everything lives as long as the client's answers. */
#pragma once

#include "base/amount.h"
#include "client/place.h"
#include "dialect/runai/classes.h"

enum job_state {
    JOB_PENDING,
    JOB_STARTING, /* it has a node, and no running pod yet */
    JOB_RUNNING,
    JOB_PREEMPTED, /* its pods are leaving for another's; it is pending again once they have */
    JOB_TERMINATING,
    JOB_SUSPENDED, /* by its user, rather than queued */
    JOB_SUCCEEDED, /* the first that is final */
    JOB_FAILED,
    JOB_TIMED_OUT,
};

struct objects {
    const struct doc **items;
    size_t count;
};

#define OBJECTS_EACH(object, objects)                                                              \
    for (const struct doc *const *object##_at = (objects).items, *object;                          \
         object##_at && object##_at < (objects).items + (objects).count &&                         \
         (object = *object##_at);                                                                  \
         object##_at++)

struct job {
    const char *namespace, *name;
    const char *kind_name;
    const struct kind *kind;  /* NULL for an owner that allot does not know */
    const struct doc *object; /* NULL for an owner that is known only from its pods */
    struct objects parts;     /* the owners between it and its pods */
    struct objects pods;      /* by name */
    struct objects pod_groups, workloads;
    const struct doc *template; /* a pod of it, or else what one would be made from; or NULL */
    bool managed;               /* whether allot places or admits it */

    enum job_state state;
    const char *status; /* the state's word, or the kubelet's for a container in trouble */
    const char *reason, *message; /* why it waits, stopped or ended; each may be NULL */

    const char *queue;         /* its Project, Queue or LocalQueue; or NULL */
    const char *cluster_queue; /* that admitted it; or NULL */
    bool by_kueue;
    enum work_class work_class;
    const char *class_name, *type; /* such as build (or NULL), and Interactive */
    const char *user, *image;      /* or NULL */
    const char *nodes;             /* of its live pods, or else of its last; with commas; or NULL */
    total gpus_allocated, gpus_requested; /* in the engine's unit */
    int64_t gpu_mib_requested;            /* where it asks for part of a GPU by memory */
    int64_t pods_running, pods_pending;
};

struct jobs {
    struct job *items;
    size_t count;
};

/* Those that allot manages, by namespace and name. A place with no namespace stands for all. Where
 * the place is a queue, the jobs of other queues in that namespace are left out. */
bool jobs_list(struct client *client, const struct place *place, struct jobs *jobs,
               struct error *err);
/* Any job of the place's namespace, by NAME or KIND/NAME. NULL, with a suggestion, if none. */
struct job *job_find(struct client *client, const struct place *place, const char *name,
                     struct error *err);
/* The events of the job and of all below it, the oldest first. */
bool job_events(struct client *client, const struct job *job, struct objects *events,
                struct error *err);

/* When it last happened. */
int64_t event_time_ms(const struct doc *event);

/* job_status.c */

/* Fills in all that follows from the job's objects. `project` is its namespace's, or NULL. */
void job_derive(struct arena *arena, struct job *job, const char *project);
/* Such as Running, Terminating or ImagePullBackOff. */
const char *pod_status_word(const struct doc *pod);
/* Whether it has been given a node, and has not ended. */
bool pod_is_on_node(const struct doc *pod);

/* view.h - a read-only look at a settled reconciler, for the simulator and the commands. */
#pragma once

#include "dialect/remarks.h"
#include "engine/ticket.h"
#include "reconcile/reconciler.h"

struct queue_view {
    const struct queue *queue;
    const char *parent;  /* as declared, or NULL */
    const char *trouble; /* why it starts no work, or NULL */
    size_t indent;       /* how many of its ancestors are listed above it */
    const char *label;   /* its name, indented so */
    const char *kind;
    struct allowance gpus; /* in a cohort tree, over all flavors */
    struct usage
        demand; /* whose `requested` includes work that has no pods yet; not to be changed */
    const struct doc *understood; /* the quota of a ClusterQueue or a Cohort; else NULL */
};

/* The queues that exist, each followed by its subtree, siblings by name. */
struct queue_view *view_queues(struct reconciler *reconciler, struct arena *arena, size_t *count);

/* Each queue whose usage or share has changed, once; then NULL. Not for a caller that reports. */
const struct queue *view_next_changed_queue(struct reconciler *reconciler);

/* The shared GPUs of one node, by number, in rising order. */
struct device_list {
    const uint16_t *numbers;
    size_t count;
};

struct pod_view {
    bool ours;
    const char *workload; /* the name of its top owner or of its hand-written PodGroup */
    const char *pod_group;
    const struct queue *queue;    /* all three are NULL while it has no group */
    const char *reason, *message; /* NULL unless it waits */
    int64_t gpus;                 /* in the engine's unit */
    struct device_list devices;
};

/* Zeroed for an unknown pod. */
struct pod_view view_pod(struct reconciler *reconciler, struct arena *arena, const char *namespace,
                         const char *name);

/* A Workload, or work that is to have one. */
struct admission_view {
    const char *namespace, *name;
    const char *title; /* the name of its job */
    const struct ticket *ticket;
    const char *phase;            /* Pending, QuotaReserved, Admitted, Evicted or Finished */
    const char *reason, *message; /* NULL while it is admitted */
    const struct doc *workload;   /* or NULL */
    bool waiting_pods;
    int64_t arrival;
};

/* In the order of their arrival. */
struct admission_view *view_admissions(struct reconciler *reconciler, struct arena *arena,
                                       size_t *count);

struct cluster_view {
    size_t nodes;
    total gpus, gpus_used;
    total gpus_outside; /* of those that are used, by no queue */
};

/* Adds what the reconciler's pool has. */
void cluster_view_add(struct cluster_view *view, const struct reconciler *reconciler);

/* audit.c: what is wrong or surprising. */

struct finding {
    enum severity severity;
    const char *kind, *namespace, *name; /* the namespace may be NULL */
    const char *message;
    const char *origin; /* "file:line", borrowed; or NULL */
    bool of_size;       /* the object is sound, but too large or incomplete to start */
};

struct findings {
    struct arena arena;
    VEC(struct finding) list;
    struct map seen;
};

/* Settings, nodes and queues. */
void audit_configuration(struct reconciler *reconciler, struct findings *findings);
/* Work that cannot start however long it waits. */
void audit_work(struct reconciler *reconciler, struct findings *findings);
/* Adds a finding unless it has the same. Copies the strings. */
void findings_add(struct findings *findings, struct finding finding);
/* The gravest first, then by kind, message and name. */
void findings_sort(struct findings *findings);
void findings_release(struct findings *findings);

/* contenders.h - the work that holds room or waits for it, in any dialect: where each stands in its
 * queue, and what stops it. For settled shards; valid until they change. */
#pragma once

#include "engine/reason.h"
#include "reconcile/shards/shards.h"

/* A PodGroup's pods, or a Workload. */
struct contender {
    const struct workload *workload; /* NULL if there is no such work; its queue may be NULL */
    const char *namespace, *title;
    const char *local_queue; /* or NULL */
    const struct kind *kind; /* with the name: its first waiting pod, its job or its Workload */
    const char *name;
    total held[METER_COUNT], asked[METER_COUNT]; /* the second by what waits */
    int64_t waiting_pods;                        /* made or not */
    bool waits, admitted;
    struct reconciler *reconciler; /* of its pool; NULL if none is served */
};

struct obstacle {
    const char *reason, *message; /* NULL if nothing stops it */
    struct reason engine;         /* zeroed unless a divided queue's engine gave the reason */
    struct doc *numbers;          /* in devices, cores and bytes */
};

/* The work that a pod, a job that is admitted whole, or a Workload belongs to. */
struct contender contender_of(struct shards *shards, const struct kind *kind, const char *namespace,
                              const char *name);
/* All that have a queue: by queue, and within one in the order in which they are tried. */
struct contender *contenders_list(struct shards *shards, struct arena *arena, size_t *count);
struct obstacle contender_obstacle(struct arena *arena, const struct contender *contender);
/* Such as Project or ClusterQueue. */
const struct kind *contender_queue_kind(const struct queue *queue);

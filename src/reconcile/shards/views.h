/* views.h - the views of view.h, over all shards at once. Each thing is shown by the shard that it
 * belongs to. */
#pragma once

#include "reconcile/shards/shards.h"
#include "reconcile/view.h"

/* The trees of one pool follow those of the one before. */
struct queue_view *shards_view_queues(struct shards *shards, struct arena *arena, size_t *count);
const struct queue *shards_next_changed_queue(struct shards *shards);
struct pod_view shards_view_pod(struct shards *shards, struct arena *arena, const char *namespace,
                                const char *name);
struct admission_view *shards_view_admissions(struct shards *shards, struct arena *arena,
                                              size_t *count);
struct cluster_view shards_view_cluster(const struct shards *shards);
void shards_audit_configuration(struct shards *shards, struct findings *findings);
void shards_audit_work(struct shards *shards, struct findings *findings);

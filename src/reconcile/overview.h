/* overview.h - settled shards at a glance, as the JSON of docs/dashboard.md. Each answer has
 * a bounded size, says how much there is in all, and is the same for the same state. */
#pragma once

#include "base/amount.h"
#include "reconcile/shards/shards.h"

enum {
    OVERVIEW_MOST_QUEUES = 5000,
    OVERVIEW_MOST_NODES = 20000,
    OVERVIEW_MOST_PODS = 256,
    OVERVIEW_MOST_WAITING = 200,
};

void overview_cluster(struct shards *shards, struct text *json);
void overview_queues(struct shards *shards, struct text *json);
/* The nodes that have GPUs, by name. */
void overview_nodes(struct shards *shards, struct text *json);
/* The pods that hold GPUs on it. False if there is no such node. */
bool overview_node(struct shards *shards, const char *name, struct text *json);
/* The oldest of each queue, then the second oldest of each, and so on. */
void overview_waiting(struct shards *shards, struct text *json);

/* Adds a GPU amount as a plain number. */
void overview_put_gpus(struct arena *arena, struct doc *object, const char *key, total amount);

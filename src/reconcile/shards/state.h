/* state.h - the set of shards, for its own files. */
#pragma once

#include "reconcile/shards/shards.h"
#include "reconcile/state.h"

struct shards {
    struct reconciler_options options;
    struct arena arena; /* of the options' strings */
    const char *only;
    int64_t now_ms;

    /* It serves no pool, and reads only the settings and the SchedulingShards. */
    struct reconciler *registry;
    bool registry_changed;
    struct partition partition;

    VEC(struct shard *) all; /* ends in NULL */

    /* By kind, the highest resourceVersion of any object that was put, and of any event or list. */
    int64_t put[KIND_FIRST_OWNER], seen[KIND_FIRST_OWNER];
};

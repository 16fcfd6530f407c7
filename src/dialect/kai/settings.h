/* settings.h - the policy: defaults, then the settings ConfigMap, then the
 * pool's SchedulingShard. */
#pragma once

#include "dialect/kai/kind_defaults.h"
#include "dialect/kueue/config.h"

struct gpu_sharing_policy {
    bool enabled, tells_memory_limit;
    bool cdi, cdi_is_set;      /* unless it is set, the GPU Operator decides */
    const char *image;         /* of reservation pods; NULL for the default */
    const char *runtime_class; /* or NULL */
    int64_t reservation_timeout_ms;
};

struct policy {
    bool strict_kai, autoscaling, adds_retry_rule;
    struct engine_policy engine;
    struct kueue_policy kueue;
    struct gpu_sharing_policy gpu_sharing;
    struct grouping_policy grouping;
    int64_t verbosity;       /* as KAI's flag -v, or INHERITED */
    bool restricts_projects; /* to their own namespaces */
    const char *pool_label;
};

/* Both remark on whatever is wrong or ignored, and return what settings_policy takes, in
 * the arena. */
const struct doc *settings_read_config_map(struct arena *arena, const struct doc *config_map,
                                           struct remarks *remarks);
const struct doc *settings_read_shard(struct arena *arena, const struct doc *shard,
                                      struct remarks *remarks);
/* Any may be NULL. None may have had an error. The result borrows from the first two. */
struct policy settings_policy(const struct doc *config, const struct doc *kueue,
                              const struct doc *shard_spec);

/* The node pool that a shard serves; NULL for the default one. */
const char *settings_shard_pool(const struct doc *shard);

struct pool_size {
    int64_t nodes, gpus;
};

/* `size` is NULL for a shard that governs no pool. */
struct doc *settings_shard_status(struct arena *arena, const struct doc *shard,
                                  const struct policy *policy, const struct remarks *remarks,
                                  const struct pool_size *size, int64_t now_ms);

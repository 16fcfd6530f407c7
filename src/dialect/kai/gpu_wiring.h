/* gpu_wiring.h - how a container learns which shared GPUs are its own.
 *
 * A pod's environment cannot change, and its device is unknown until it is placed. So the webhook
 * points the variables at two ConfigMaps, which the scheduler makes just before the Binding. */
#pragma once

#include "dialect/core/writes.h"
#include "engine/shape.h"

#define GPU_MAP_PREFIX_ANNOTATION "runai/shared-gpu-configmap"
#define GPU_RECEIVED_ANNOTATION "received-resource-type"
#define GPU_VISIBLE_VARIABLE "NVIDIA_VISIBLE_DEVICES"

/* Changes a new pod in place; a second time changes nothing more. `seed` makes the names unique.
 * `runtime_class` may be NULL. */
void gpu_wiring_add(struct arena *arena, struct doc *pod, uint64_t seed, const char *runtime_class);
/* The main ConfigMap that the pod's container reads, or NULL if it is not wired. */
const char *gpu_wiring_read(struct arena *arena, const struct doc *pod);

struct gpu_grant {
    const char *const *devices;
    size_t count;
    int64_t share;      /* of each, in billionths */
    int64_t memory_mib; /* to tell a limiter, or 0 */
    bool cdi;
};

enum gpu_map {
    GPU_MAP_MAIN,
    GPU_MAP_EXTRA
};

struct doc *gpu_map_write(struct arena *arena, const struct reference *pod, const char *main_name,
                          enum gpu_map which, const struct gpu_grant *grant);
/* A JSON patch that gives an existing map that content, if it is the same pod's. */
struct doc *gpu_map_rewrite(struct arena *arena, const struct doc *map);

/* The value of GPU_RECEIVED_ANNOTATION. */
const char *gpu_received_type(const struct shape *shape);

/* Whether a GPU Operator with this ClusterPolicy has the runtime expect CDI names. */
bool gpu_operator_uses_cdi(const struct doc *cluster_policy);

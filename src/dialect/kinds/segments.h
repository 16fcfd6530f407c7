/* segments.h - what the annotations of a pod template ask for one role of a gang: a topology level
 * for all of its pods, and segments, which are blocks of them by index with a level of their own.
 *
 * With 10 workers, a minimum of 5 and a size of 4, the role `worker` becomes
 *
 *     worker --+-- worker-0   pods 0-3, minimum 4
 *              +-- worker-1   pods 4-7, minimum 4
 *              +-- worker-2   pods 8-9, minimum 0 */
#pragma once

#include "dialect/core/meta.h"
#include "dialect/kinds/table.h"

#define TOPOLOGY_ANNOTATION "kai.scheduler/topology"
#define REQUIRED_LEVEL_ANNOTATION TOPOLOGY_ANNOTATION "-required-placement"
#define PREFERRED_LEVEL_ANNOTATION TOPOLOGY_ANNOTATION "-preferred-placement"
#define GROVE_TOPOLOGY_ANNOTATION "grove.io/topology-name"
#define SEGMENT_SIZE_ANNOTATION "kai.scheduler/segment-size"
#define SEGMENT_REQUIRED_ANNOTATION "kai.scheduler/segment-topology-required-placement"
#define SEGMENT_PREFERRED_ANNOTATION "kai.scheduler/segment-topology-preferred-placement"

/* In one gang. */
enum {
    MOST_SEGMENTS = 10000
};

/* A wish that names no topology takes that of the set above it, or of the workload. */
struct role_wishes {
    struct topology_wish whole, segment;
    const char *segment_size; /* as written, or NULL */
};

/* From a pod template or, for each annotation that it lacks, from `outer`, which may be NULL. */
struct role_wishes role_wishes_of(const struct doc *template, const struct doc *outer);

static inline bool wish_has_level(struct topology_wish wish)
{
    return wish.required || wish.preferred;
}

struct role {
    const char *name;
    int64_t pods, minimum;
    struct role_wishes wishes;
    int64_t hosts;           /* see pod_index */
    bool names_end_in_index; /* which serves for a pod that lacks the label */
};

/* Leaves *size alone if the template gives none. */
bool role_segment_size(const struct role_wishes *wishes, int64_t *size, struct error *err);
/* Adds its set, and its segments if it has any, to `gang`, which is one of the rule's. */
bool role_add(struct gang_rule *rule, struct gang *gang, uint32_t parent, const struct role *role,
              struct error *err);

/* How the pods of one role find their segments. */
struct cut {
    const char *prefix;     /* of the segments' names */
    const char *first_leaf; /* in place of segment 0, where that has sets below it; or NULL */
    int64_t size, count;
    int64_t first_index, hosts;
    bool names_end_in_index;
};

/* Copies the role's name and the cut. Fails if the gang has no room for so many segments. */
bool cut_add(struct gang_rule *rule, const struct gang *gang, const char *role, struct cut cut,
             struct error *err);
/* The leaf set of a pod whose labels give it that role. That is the role itself unless it is cut,
 * and also for a pod that has no index. `rule` and `role` may be NULL. */
const char *segment_of_pod(struct arena *arena, const struct gang_rule *rule, const char *role,
                           const char *pod_name, const struct meta *pod);

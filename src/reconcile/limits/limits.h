/* limits.h - what the rest of the reconciler asks of its time limits. */
#pragma once

#include "dialect/kai/time_record.h"
#include "reconcile/store.h"

struct group;
struct group_facts;
struct managed_pod;

/* Under a Project's limit a pod gets no longer than this to stop, and one that asks for more counts
 * as running while it does. */
#define LONGEST_GRACE_MS (5 * MINUTE_MS)

struct limits_state {
    struct map stopwatches; /* by the key of their PodGroup */
    struct list stale;
};

/* `doc` is NULL for a PodGroup that is gone. */
void limits_observe_pod_group(struct reconciler *reconciler, const struct object *pod_group,
                              const struct doc *doc);
/* Once the group's workload is set, and before its pods are. `facts` is NULL if it has none. */
void limits_follow_group(struct reconciler *reconciler, struct group *group,
                         const struct group_facts *facts);
/* For a group whose PodGroup has come to this pool or left it. */
void limits_follow_pool(struct reconciler *reconciler, const struct group *group);
/* For a pod that leaves its group for `next`, which may be NULL. */
void limits_follow_move(struct reconciler *reconciler, struct managed_pod *pod,
                        const struct group *next);
/* For a group whose pods the engine has just evicted for it. They are let go once it is stored. */
void limits_follow_eviction(struct reconciler *reconciler, const struct group *group);
/* Returns whether that touched any group. */
bool limits_settle(struct reconciler *reconciler);
void limits_release(struct reconciler *reconciler);

/* An enum time_out. */
int64_t limits_verdict(const struct group *group);
/* How long a member that started then may run; or, with 0, one that starts next. 0: for ever. */
int64_t limits_left_ms(const struct group *group, int64_t started_ms);
/* Words for the limit that the group has used up, or NULL. `as_written` is its annotation, and may
 * be NULL. Uses the scratch arena. */
const char *limits_used_up(struct reconciler *reconciler, const struct group *group,
                           const char *as_written);

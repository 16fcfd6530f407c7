/* pod_group.h - reading PodGroups, and writing the ones that allot generates and their status. */
#pragma once

#include "dialect/kai/explain.h"
#include "dialect/kai/grouping.h"
#include "dialect/remarks.h"

/* What allot keeps of a PodGroup. Zeroed, it is empty. */
struct pod_group_reading {
    char *queue, *class_name, *preemptibility; /* each may be NULL, */
    char *delay, *grace, *time_limit, *hold;   /* and so may these */
    char *queue_kind;
    struct gang gang; /* a gang of 1 if the remarks hold an error */
    int64_t age, generation;
    bool marks_unschedulable;
    struct remarks remarks;
    VEC(uint64_t) digest; /* see pod_group_is_current */
};

/* Replaces *reading. */
void pod_group_read(struct pod_group_reading *reading, const struct doc *pod_group);
void pod_group_reading_release(struct pod_group_reading *reading);

/* A PodGroup that allot generates. */
struct generated_group {
    const char *namespace, *name;
    const struct group_source *source;
    const struct gang *gang;
    const char *class_name;
    bool owns_wish; /* its owners, and not its PodGroup, give the wish of the gang's root */
};

/* The whole object, to create. Borrows from `group`. */
struct doc *pod_group_manifest(struct arena *arena, const struct generated_group *group);
/* The merge patch that brings an existing one up to date. It leaves alone what is the user's to
 * edit: the queue, the node pool, and a topology constraint where the owners give none. */
struct doc *pod_group_patch(struct arena *arena, const struct generated_group *group);
/* Whether the patch would change nothing. */
bool pod_group_is_current(const struct pod_group_reading *reading, const struct doc *patch);

/* What a PodGroup's status says about its waiting, and since when. */
struct waiting_since {
    int64_t transition, since_ms;
};

struct waiting_since pod_group_read_waiting(const struct doc *status);
/* The reason for which the status says that the group waits, or NULL. */
const char *pod_group_read_reason(const struct doc *status);
/* `waiting` is NULL once nothing waits. */
struct doc *pod_group_status(struct arena *arena, const struct usage *usage,
                             const struct explanation *waiting, struct waiting_since since,
                             const char *pool);

/* gang.h - how many of a workload's pods must start together.
 *
 * A tree of sets. A leaf's minimum counts pods; an inner set's counts its children that have their
 * own minimum. Pods name their leaf, unless the root is the only set. A zeroed gang has no sets
 * yet. */
#pragma once

#include "engine/topology.h"

enum {
    GANG_MAX_SETS = 10000,
    GANG_MAX_DEPTH = 16
};
/* The minimum of an inner set that needs every child. */
enum {
    GANG_ALL = -1
};

/* In place of a number of pods: more follow, and what they will ask for is not known yet. */
enum {
    UNLIKE_PODS_FOLLOW = INT32_MAX
};

struct gang_set {
    char *name;
    uint32_t parent; /* an earlier set; the root is set 0 */
    int64_t minimum;
    struct topology_wish wish; /* its strings are the gang's */
};

struct gang {
    VEC(struct gang_set) sets;
};

/* Copies the name and returns the set's index. The first set added is the root. */
uint32_t gang_add(struct gang *gang, uint32_t parent, const char *name, int64_t minimum);
/* Copies the wish, in place of the one that the set had. */
void gang_wish(struct gang *gang, uint32_t set, struct topology_wish wish);
struct gang gang_copy(const struct gang *gang);
bool gang_equal(const struct gang *a, const struct gang *b);
void gang_release(struct gang *gang);

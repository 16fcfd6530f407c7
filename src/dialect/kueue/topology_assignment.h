/* topology_assignment.h - how many pods of a pod set lie in each domain, as a Workload's status
 * says it: a list of domains in v1beta1, and columns of values in v1beta2. */
#pragma once

#include "engine/node.h"
#include "engine/topology.h"
#include "format/doc.h"

struct assigned_domain {
    const char **values; /* one for each level, and then NULL */
    int64_t pods;
};

/* It lies in an arena, and borrows its strings. */
struct topology_assignment {
    const char *levels[TOPOLOGY_MAX_LEVELS];
    size_t level_count;
    struct assigned_domain *domains; /* sorted by their values */
    size_t domain_count;
    int64_t pods;
};

/* With a pod for each entry of `nodes` that is in a domain. A hostname alone names its domain. */
struct topology_assignment assignment_of_nodes(struct arena *arena, const struct topology *topology,
                                               const struct node *const *nodes, size_t count);
/* In either form. Empty for NULL. */
struct topology_assignment assignment_read(struct arena *arena, const struct doc *stored);
/* Copies the strings. */
struct doc *assignment_write(struct arena *arena, const struct topology_assignment *assignment,
                             const char *api_version);
/* Whether `whole` has room for every pod of `part`, in the same domains. */
bool assignment_covers(const struct topology_assignment *whole,
                       const struct topology_assignment *part);
bool assignment_is_of_hosts(const struct topology_assignment *assignment);

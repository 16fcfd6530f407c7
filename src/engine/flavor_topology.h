/* flavor_topology.h - which flavors of a resource group a ticket's set may use, by what it wishes.
 *
 * A set with a wish needs a flavor whose topology has its levels. One without keeps off flavors
 * that have a topology, unless the group has no other. The sets of one group share their flavor. */
#pragma once

#include "engine/ticket.h"

enum topology_refusal {
    TOPOLOGY_SUITS,
    TOPOLOGY_MISSING,
    TOPOLOGY_LACKS_LEVEL,
    TOPOLOGY_LEVEL_TOO_WIDE, /* for slices, beside what lies above them */
    TOPOLOGY_UNASKED,
    TOPOLOGY_NOT_SHARED
};

/* For the flavor of that grant. The earlier sets have theirs. *level is the one at fault, if any.
 */
enum topology_refusal flavor_topology_refusal(const struct engine *engine,
                                              const struct ticket *ticket,
                                              const struct ticket_set *set,
                                              const struct quota_grant *grant, const char **level);

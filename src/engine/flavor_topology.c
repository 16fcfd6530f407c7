#include "engine/flavor_topology.h"

#include "engine/engine.h"
#include "engine/flavor.h"

static const char *topology_of(const struct engine *engine, const char *flavor_name)
{
    const struct flavor *flavor = map_get(&engine->tickets.flavors, flavor_name);

    return flavor ? flavor->spec.topology : NULL;
}

/* Whether some flavor that covers the resource has a topology, or lacks one. */
static bool some_flavor(const struct engine *engine, const struct quota *quota,
                        const char *resource, bool with_topology)
{
    for (size_t i = 0; i < quota->spec.grant_count; i++) {
        const struct quota_grant *grant = &quota->spec.grants[i];

        if (str_equal(grant->resource, resource) &&
            (topology_of(engine, grant->flavor) != NULL) == with_topology)
            return true;
    }
    return false;
}

/* Whether the set gets its topology from another group of resources, since this one has none. */
static bool is_served_elsewhere(const struct engine *engine, const struct quota *quota,
                                const struct ticket_set *set, const char *resource)
{
    if (some_flavor(engine, quota, resource, true))
        return false;
    for (size_t i = 0; i < set->demand_count; i++) {
        if (some_flavor(engine, quota, set->demands[i].resource, true))
            return true;
    }
    return false;
}

static bool parts_from_group(const struct ticket *ticket, const struct ticket_set *set,
                             const struct quota_grant *grant)
{
    const struct quota *quota = ticket->workload.queue->quota;

    for (const struct ticket_set *other = ticket->sets; set->wish.group && other < set; other++) {
        for (size_t i = 0; str_equal(other->wish.group, set->wish.group) && i < other->demand_count;
             i++) {
            const struct demand *demand = &other->demands[i];

            if (demand->flavor && quota_covering(quota, demand->resource)->group == grant->group &&
                !str_equal(demand->flavor, grant->flavor))
                return true;
        }
    }
    return false;
}

static enum topology_refusal check_levels(const struct topology *topology,
                                          const struct set_wish *wish, const char **level)
{
    *level = str_or(wish->required, wish->preferred);

    int above = topology_level(topology, *level);

    if (*level && above == LEVEL_NONE)
        return TOPOLOGY_LACKS_LEVEL;
    for (size_t i = 0; i < wish->slicing_count; i++) {
        int own = topology_level(topology, *level = wish->slicings[i].level);

        if (own == LEVEL_NONE)
            return TOPOLOGY_LACKS_LEVEL;
        if (own < above)
            return TOPOLOGY_LEVEL_TOO_WIDE;
        above = own;
    }
    return TOPOLOGY_SUITS;
}

enum topology_refusal flavor_topology_refusal(const struct engine *engine,
                                              const struct ticket *ticket,
                                              const struct ticket_set *set,
                                              const struct quota_grant *grant, const char **level)
{
    const struct quota *quota = ticket->workload.queue->quota;
    const char *name = topology_of(engine, grant->flavor);
    const struct topology *topology = name ? topology_find(engine, name) : NULL;

    *level = NULL;
    if (!set_wish_asks(&set->wish))
        return name && some_flavor(engine, quota, grant->resource, false) ? TOPOLOGY_UNASKED
                                                                          : TOPOLOGY_SUITS;
    if (!topology)
        return is_served_elsewhere(engine, quota, set, grant->resource) ? TOPOLOGY_SUITS
                                                                        : TOPOLOGY_MISSING;
    return parts_from_group(ticket, set, grant) ? TOPOLOGY_NOT_SHARED
                                                : check_levels(topology, &set->wish, level);
}

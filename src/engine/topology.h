/* topology.h - nodes as a tree of domains, and what work may wish of it.
 *
 * A domain is a path of label values from the widest level down, so racks of one name in two zones
 * differ. Nodes are kept sorted by their paths, which makes every domain a range of them. A node
 * that lacks any level's label is in no domain. */
#pragma once

#include "base/arena.h"
#include "base/vec.h"

struct engine;
struct node;

enum {
    TOPOLOGY_MAX_LEVELS = 16,
    MOST_SLICINGS = 3,
    LEVEL_NONE = -1, /* wider than any level: the whole topology */
};

struct topology_level {
    const char *label;
    const char *alias; /* or NULL */
};

/* For a set of a gang. Without a topology the levels mean nothing; either level may be NULL. */
struct topology_wish {
    const char *topology, *required, *preferred;
};

/* Each `size` pods in a row share a domain of that level. */
struct slicing {
    const char *level;
    int64_t size;
};

/* For a set of a ticket, whose topology is that of its flavor. Zeroed, it may lie anywhere. */
struct set_wish {
    const char *required, *preferred;
    const char *group; /* sets that agree on it share their domain; or NULL */
    bool unconstrained;
    struct slicing slicings[MOST_SLICINGS]; /* the widest first */
    size_t slicing_count;
};

static inline bool set_wish_binds(const struct set_wish *wish)
{
    return wish->required || wish->slicing_count;
}

static inline bool set_wish_asks(const struct set_wish *wish)
{
    return set_wish_binds(wish) || wish->preferred || wish->unconstrained;
}

/* How many pods of the latest few shapes a domain had room for, since any of its nodes changed. */
struct domain_memo {
    size_t node_count;
    struct known_room {
        uint64_t question; /* or 0 */
        int64_t room;
    } known[3];
};

struct topology {
    const char *name;
    struct topology_level levels[TOPOLOGY_MAX_LEVELS];
    int level_count;
    struct arena arena;

    /* Valid after topology_refresh. */
    VEC(struct node *) nodes;
    uint32_t *domains; /* by node id and level; from 1, in the order of `nodes` */
    VEC(struct domain_memo) memos[TOPOLOGY_MAX_LEVELS]; /* by domain, from 0 */
    uint64_t nodes_version;
};

/* Copies the levels, which go from the widest. With none, it removes the topology. Messages show
 * the name from its last '/' on, so a prefix can keep two kinds of object apart. */
void topology_set(struct engine *engine, const char *name, const struct topology_level *levels,
                  size_t count);
struct topology *topology_find(const struct engine *engine, const char *name);
/* By label or alias; LEVEL_NONE if there is no such level. */
int topology_level(const struct topology *topology, const char *name);
/* Sorts the nodes again if any has changed. */
void topology_refresh(struct engine *engine, struct topology *topology);
/* For a node whose room has changed, if only in a trial. */
void topologies_note_node(struct engine *engine, const struct node *node);

/* 0 for a node that is in none. */
uint32_t topology_domain(const struct topology *topology, const struct node *node, int level);
/* Of the node's domain, which it must have. */
struct domain_memo *topology_memo(const struct topology *topology, const struct node *node,
                                  int level);

struct set_wish set_wish_copy(struct arena *arena, const struct set_wish *wish);
uint64_t set_wish_hash(uint64_t seed, const struct set_wish *wish);

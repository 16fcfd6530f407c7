#include "engine/topology.h"

#include "engine/engine.h"

static void forget_domains(struct topology *topology)
{
    VEC_RELEASE(&topology->nodes);
    free(STEAL(topology->domains));
    for (int level = 0; level < topology->level_count; level++)
        VEC_RELEASE(&topology->memos[level]);
}

static bool is_fresh(const struct engine *engine, const struct topology *topology)
{
    return topology->domains && topology->nodes_version == engine->nodes_version;
}

static void topology_free(struct topology *topology)
{
    if (!topology)
        return;
    forget_domains(topology);
    arena_release(&topology->arena);
    free(topology);
}

void topology_set(struct engine *engine, const char *name, const struct topology_level *levels,
                  size_t count)
{
    topology_free(map_remove(&engine->topologies, name));
    /* Whatever waits is looked at again, as if every node had changed. */
    LIST_EACH(node, &engine->present_nodes, struct node, listed)
        node_note_change(engine, node, true);
    engine->forest_stale = true;
    if (!count)
        return;

    struct topology *topology = NEW(struct topology);
    struct arena *arena = &topology->arena;

    topology->name = arena_strdup(arena, name);
    topology->level_count = (int)LESSER(count, (size_t)TOPOLOGY_MAX_LEVELS);
    for (int i = 0; i < topology->level_count; i++)
        topology->levels[i] = (struct topology_level){arena_strdup(arena, levels[i].label),
                                                      arena_strdup(arena, levels[i].alias)};
    map_put(&engine->topologies, topology->name, topology);
}

struct topology *topology_find(const struct engine *engine, const char *name)
{
    return map_get(&engine->topologies, name);
}

int topology_level(const struct topology *topology, const char *name)
{
    for (int i = 0; name && i < topology->level_count; i++) {
        if (str_equal(topology->levels[i].label, name) ||
            str_equal(topology->levels[i].alias, name))
            return i;
    }
    return LEVEL_NONE;
}

struct path {
    struct node *node;
    const char *values[TOPOLOGY_MAX_LEVELS + 1]; /* end with NULL */
};

static int shared_levels(const struct path *a, const struct path *b)
{
    int level = 0;

    while (a->values[level] && str_equal(a->values[level], b->values[level]))
        level++;
    return level;
}

static int by_path(const void *left, const void *right)
{
    const struct path *a = left, *b = right;
    int level = shared_levels(a, b);

    return a->values[level] ? strcmp(a->values[level], b->values[level])
                            : strcmp(a->node->name, b->node->name);
}

void topology_refresh(struct engine *engine, struct topology *topology)
{
    VEC(struct path) paths = {0};
    size_t levels = (size_t)topology->level_count;

    if (is_fresh(engine, topology))
        return;
    LIST_EACH(node, &engine->present_nodes, struct node, listed) {
        struct path path = {node};
        size_t level = 0;

        while (level < levels &&
               (path.values[level] = pairs_get(node->labels, topology->levels[level].label)))
            level++;
        if (level == levels)
            VEC_PUSH(&paths, path);
    }
    VEC_SORT(&paths, by_path);
    forget_domains(topology);
    topology->domains = xcalloc(engine->nodes_by_id.count * levels + 1, sizeof(uint32_t));
    topology->nodes_version = engine->nodes_version;
    VEC_EACH(path, &paths) {
        for (size_t level = path == paths.items ? 0 : (size_t)shared_levels(path - 1, path);
             level < levels; level++)
            VEC_PUSH(&topology->memos[level], {0});
        for (size_t level = 0; level < levels; level++) {
            VEC_LAST(&topology->memos[level]).node_count++;
            topology->domains[path->node->id * levels + level] = topology->memos[level].count;
        }
        VEC_PUSH(&topology->nodes, path->node);
    }
    VEC_RELEASE(&paths);
}

void topologies_note_node(struct engine *engine, const struct node *node)
{
    MAP_EACH(topology, &engine->topologies, struct topology) {
        if (!is_fresh(engine, topology) || !topology_domain(topology, node, LEVEL_NONE))
            continue;
        for (int level = 0; level < topology->level_count; level++) {
            struct domain_memo *memo = topology_memo(topology, node, level);

            *memo = (struct domain_memo){memo->node_count};
        }
    }
}

struct domain_memo *topology_memo(const struct topology *topology, const struct node *node,
                                  int level)
{
    return &topology->memos[level].items[topology_domain(topology, node, level) - 1];
}

uint32_t topology_domain(const struct topology *topology, const struct node *node, int level)
{
    /* A node that is only named may have been given its id since the last refresh. */
    if (!node->present)
        return 0;

    const uint32_t *domains = &topology->domains[node->id * (size_t)topology->level_count];

    return level == LEVEL_NONE ? domains[0] > 0 : domains[level];
}

struct set_wish set_wish_copy(struct arena *arena, const struct set_wish *wish)
{
    struct set_wish copy = *wish;

    copy.required = arena_strdup(arena, wish->required);
    copy.preferred = arena_strdup(arena, wish->preferred);
    copy.group = arena_strdup(arena, wish->group);
    for (size_t i = 0; i < wish->slicing_count; i++)
        copy.slicings[i].level = arena_strdup(arena, wish->slicings[i].level);
    return copy;
}

uint64_t set_wish_hash(uint64_t seed, const struct set_wish *wish)
{
    uint64_t hash =
        hash_string(hash_string(seed + wish->unconstrained, wish->required), wish->preferred);

    for (size_t i = 0; i < wish->slicing_count; i++)
        hash = hash_number(hash_string(hash, wish->slicings[i].level),
                           (uint64_t)wish->slicings[i].size);
    return hash_string(hash, wish->group);
}

#include "engine/domains.h"

#include "engine/engine.h"

void needs_release(struct needs *needs)
{
    VEC_RELEASE(&needs->list);
}

void domains_release(struct domains *domains)
{
    VEC_RELEASE(&domains->list);
}

static void add_need(struct needs *needs, struct bid_part part)
{
    int64_t wanted = GREATER(part.count, (int64_t)part.run->pods.slots.count);

    needs->pods += part.count;
    VEC_EACH(need, &needs->list) {
        if (need->part.run->shape == part.run->shape) {
            need->part.count += part.count;
            need->wanted += wanted;
            return;
        }
    }
    VEC_PUSH(&needs->list, {part, wanted});
}

static void gather_needs(struct needs *needs, const struct party *party)
{
    for (const struct party_part *part = party->parts; part; part = part->next)
        add_need(needs, part->part);
    for (const struct party *child = party->first_child; child; child = child->next_sibling)
        gather_needs(needs, child);
}

struct needs needs_of(struct engine *engine, const struct party *party)
{
    struct needs needs = {0};

    gather_needs(&needs, party);
    VEC_SORT(&needs.list, part_compare_size);
    VEC_EACH(need, &needs.list)
        constraint_cache(engine, need->part.run->shape->constraint);
    return needs;
}

struct scope scope_in_order_of(struct arena *arena, const struct topology *topology,
                               const struct scope *scope)
{
    if (scope && scope->topology == topology)
        return *scope;
    if (!scope)
        return (struct scope){topology->nodes.items, topology->nodes.count, topology};

    SCOPED(bitset) struct bitset members = {0};
    struct scope ordered = {ARENA_NEW(arena, struct node *, scope->count), 0, topology};

    for (size_t i = 0; i < scope->count; i++)
        bitset_set(&members, scope->nodes[i]->id, true);
    VEC_EACH(node, &topology->nodes) {
        if (bitset_has(&members, (*node)->id))
            ordered.nodes[ordered.count++] = *node;
    }
    return ordered;
}

/* How many levels, from the widest, two nodes have in common. */
static int nearness(const struct topology *topology, const struct node *a, const struct node *b)
{
    int level = 0;

    while (b && level < topology->level_count &&
           topology_domain(topology, a, level) == topology_domain(topology, b, level))
        level++;
    return level;
}

static int64_t count_room(const struct attempt *attempt, const struct scope *scope,
                          const struct shape *shape)
{
    int64_t room = 0;

    attempt->txn.engine->nodes_asked += scope->count;
    for (size_t i = 0; i < scope->count; i++)
        room += node_room_for(scope->nodes[i], shape, attempt->view, INT32_MAX);
    return room;
}

/* For a scope that lies in one domain of that level. */
static int64_t room_in(const struct attempt *attempt, const struct scope *scope, int level,
                       const struct shape *shape)
{
    struct domain_memo *memo =
        level == LEVEL_NONE ? NULL : topology_memo(scope->topology, scope->nodes[0], level);
    uint64_t question = shape->serial * VIEW_COUNT + attempt->view;

    /* The room for volumes also depends on what is not on these nodes. */
    if (!memo || memo->node_count != scope->count || shape->storage || shape != shape->base)
        return count_room(attempt, scope, shape);
    for (size_t i = 0; i < ARRAY_LEN(memo->known); i++) {
        if (memo->known[i].question == question)
            return memo->known[i].room;
    }
    memmove(memo->known + 1, memo->known, sizeof(memo->known) - sizeof(*memo->known));
    memo->known[0] = (struct known_room){question, count_room(attempt, scope, shape)};
    return memo->known[0].room;
}

static void measure(const struct attempt *attempt, struct domain *domain, int level,
                    const struct needs *needs)
{
    domain->holds_needed = domain->holds_wanted = true;
    VEC_EACH(need, &needs->list) {
        int64_t room = room_in(attempt, &domain->scope, level, need->part.run->shape);

        domain->room = need == needs->list.items ? room : domain->room;
        domain->holds_needed &= room >= need->part.count;
        domain->holds_wanted &= room >= need->wanted;
        attempt->txn.engine->steps += domain->scope.count;
    }
}

static int by_fitness(const void *left, const void *right)
{
    const struct domain *a = left, *b = right;

    if (a->nearness != b->nearness)
        return COMPARE(b->nearness, a->nearness);
    if (a->holds_wanted != b->holds_wanted)
        return COMPARE(b->holds_wanted, a->holds_wanted);
    if (a->room != b->room)
        return a->holds_wanted ? COMPARE(a->room, b->room) : COMPARE(b->room, a->room);
    return COMPARE(a->scope.nodes, b->scope.nodes);
}

/* How many of the scope's nodes lie in domains of that level before the one with that id. */
static size_t count_before(const struct scope *scope, int level, uint32_t id)
{
    size_t low = 0, high = scope->count;

    while (low < high) {
        size_t middle = low + (high - low) / 2;

        if (topology_domain(scope->topology, scope->nodes[middle], level) < id)
            low = middle + 1;
        else
            high = middle;
    }
    return low;
}

/* Where the domain ends whose first node in the scope is that one. */
static size_t end_of_domain(const struct scope *scope, int level, size_t first)
{
    const struct topology *topology = scope->topology;
    uint32_t id = topology_domain(topology, scope->nodes[first], level);

    if (level == LEVEL_NONE)
        return scope->count;

    size_t end = first + topology_memo(topology, scope->nodes[first], level)->node_count;

    /* Most scopes hold their domains whole. */
    if (end <= scope->count && topology_domain(topology, scope->nodes[end - 1], level) == id)
        return end;
    return count_before(scope, level, id + 1);
}

struct domains domains_of(const struct attempt *attempt, const struct scope *scope, int level,
                          const struct needs *needs, const struct node *near)
{
    const struct topology *topology = scope->topology;
    struct domains domains = {0};

    for (size_t first = 0, end = 0; first < scope->count; first = end) {
        int shared = nearness(topology, scope->nodes[first], near);

        end = end_of_domain(scope, level, first);
        VEC_PUSH(&domains.list,
                 {{scope->nodes + first, end - first, topology}, LESSER(shared, level + 1)});
        measure(attempt, &VEC_LAST(&domains.list), level, needs);
    }
    VEC_SORT(&domains.list, by_fitness);
    return domains;
}

struct scope scope_of_party(const struct party *party, struct scope scope, int level)
{
    if (!party->anchor || !scope.count)
        return scope;

    uint32_t id = topology_domain(scope.topology, party->anchor, level);
    size_t first = count_before(&scope, level, id);

    return (struct scope){scope.nodes + first, count_before(&scope, level, id + 1) - first,
                          scope.topology};
}

/* The tightest of the nearest domains that holds so many, or else the roomiest of them. */
static struct domain *next_domain(const struct domains *domains, int64_t left)
{
    struct domain *best = NULL;

    VEC_EACH(domain, &domains->list) {
        if (!domain->room || (best && domain->nearness < best->nearness))
            continue;
        if (!best || (best->room >= left ? domain->room >= left && domain->room < best->room
                                         : domain->room > best->room))
            best = domain;
    }
    return best;
}

int64_t domains_fill(struct attempt *attempt, struct bid_part part, const struct scope *scope,
                     int level, const struct node *near)
{
    if (level == scope->topology->level_count || scope->count == 1)
        return attempt_fill(attempt, part.run, part.count, scope);

    struct need need = {part, part.count};
    SCOPED(domains)
    struct domains domains = domains_of(attempt, scope, level, &(struct needs){{&need, 1}}, near);
    int64_t left = part.count;

    for (struct domain *domain; left && (domain = next_domain(&domains, left)); domain->room = 0)
        left -= domains_fill(attempt, (struct bid_part){part.run, LESSER(left, domain->room)},
                             &domain->scope, level + 1, near);
    return part.count - left;
}

/* Whether pods that avoid each other would each have a domain. */
static bool has_domains_for(const struct scope *scope, const struct bid_part *part)
{
    const struct shape *shape = part->run->shape;

    for (const struct rule *rule = shape->rules; rule && rule < shape->rules + shape->rule_count;
         rule++) {
        SCOPED(map) struct map seen = {0};
        bool bounded = rule->spec.kind == RULE_AVOID && rule->of_own_crowd;

        for (size_t i = 0; bounded && i < scope->count; i++) {
            const char *domain = rule_domain(&rule->spec, scope->nodes[i]);

            if (domain)
                map_put(&seen, domain, scope->nodes[i]);
            bounded = domain && (int64_t)seen.count < part->count;
        }
        if (bounded)
            return false;
    }
    return true;
}

bool scope_is_large_enough(const struct scope *scope, const struct needs *needs)
{
    VEC_EACH(need, &needs->list) {
        if (!has_domains_for(scope, &need->part))
            return false;
    }
    for (int dimension = 0; dimension < DIMENSION_COUNT; dimension++) {
        total left = 0;

        for (size_t i = 0; i < scope->count; i++)
            left += scope->nodes[i]->accounts[dimension].capacity;
        VEC_EACH(need, &needs->list)
            left -= (total)need->part.count * need->part.run->shape->least[dimension];
        if (left < 0)
            return false;
    }
    return true;
}

#include "engine/party.h"

#include "engine/engine.h"
#include "engine/seats.h"

struct builder {
    struct engine *engine;
    const struct bid *bid;
    struct arena *arena;
    struct misfit *misfit;
    size_t next_order;
};

static struct party *party_new(struct builder *builder, struct party *parent, const char *name)
{
    struct party *party = ARENA_NEW(builder->arena, struct party, 1);

    *party = (struct party){name, .required = LEVEL_NONE, .preferred = LEVEL_NONE};
    if (parent) {
        *(parent->last_child ? &parent->last_child->next_sibling : &parent->first_child) = party;
        parent->last_child = party;
    }
    return party;
}

static void add_part(struct builder *builder, struct party *party, struct bid_part part,
                     const int64_t *positions)
{
    struct party_part *added = ARENA_NEW(builder->arena, struct party_part, 1);

    *added = (struct party_part){part, builder->next_order++, positions, party->parts};
    party->parts = added;
}

static void refuse(struct builder *builder, enum misfit_kind kind, const struct party *party,
                   const char *topology, const char *level)
{
    if (!builder->misfit->kind)
        *builder->misfit = (struct misfit){kind, topology, level, party->name};
}

static void grant_wish(struct builder *builder, struct party *party, struct topology_wish wish)
{
    struct topology *topology = topology_find(builder->engine, wish.topology);

    if (!topology) {
        refuse(builder, MISFIT_UNKNOWN_TOPOLOGY, party, wish.topology, NULL);
        return;
    }
    topology_refresh(builder->engine, topology);
    party->topology = topology;
    party->required = topology_level(topology, wish.required);
    party->preferred = topology_level(topology, wish.preferred);
    if (wish.required && party->required == LEVEL_NONE)
        refuse(builder, MISFIT_UNKNOWN_LEVEL, party, wish.topology, wish.required);
    if (wish.preferred && party->preferred == LEVEL_NONE)
        refuse(builder, MISFIT_UNKNOWN_LEVEL, party, wish.topology, wish.preferred);
    if (wish.preferred && party->preferred < party->required)
        refuse(builder, MISFIT_WIDER_PREFERENCE, party, wish.topology, wish.preferred);
}

/* Of several, the first in the topology's order is kept, so that the order of pods does not show.
 */
static void offer_anchor(struct party *party, const struct node *node)
{
    const struct topology *topology = party ? party->topology : NULL;
    int last = topology ? topology->level_count - 1 : 0;

    if (topology && node && topology_domain(topology, node, last) &&
        (!party->anchor ||
         topology_domain(topology, node, last) < topology_domain(topology, party->anchor, last)))
        party->anchor = node;
}

/* A set without a wish is part of the party above it. */
static struct party *party_of_set(struct builder *builder, struct party **parties,
                                  const struct pod_set *set)
{
    const struct workload *workload = builder->bid->workload;
    size_t index = (size_t)(set - workload->sets);
    struct topology_wish wish = workload->gang.sets.items[index].wish;

    if (parties[index])
        return parties[index];

    struct party *above = set->parent ? party_of_set(builder, parties, set->parent) : NULL;

    if (above && !wish.topology)
        return above;
    parties[index] = party_new(builder, above, set->name);
    if (wish.topology)
        grant_wish(builder, parties[index], wish);
    if (wish.topology && !wish.required && !wish.preferred)
        refuse(builder, MISFIT_NO_LEVEL, parties[index], wish.topology, NULL);
    return parties[index];
}

static int by_set(const void *left, const void *right)
{
    const struct bid_part *a = *(const struct bid_part *const *)left,
                          *b = *(const struct bid_part *const *)right;

    return a->run->set != b->run->set ? COMPARE(a->run->set, b->run->set) : COMPARE(a, b);
}

static struct party *build_gang(struct builder *builder)
{
    const struct bid *bid = builder->bid;
    const struct workload *workload = bid->workload;
    struct party **parties = ARENA_NEW(builder->arena, struct party *, workload->gang.sets.count);
    const struct bid_part **parts =
        ARENA_NEW(builder->arena, const struct bid_part *, bid->parts.count);

    for (size_t i = 0; i < bid->parts.count; i++)
        parts[i] = &bid->parts.items[i];
    /* Parties come in the order in which their sets were declared, and assignments in the bid's. */
    qsort(parts, bid->parts.count, sizeof(*parts), by_set);
    for (size_t i = 0; i < bid->parts.count; i++) {
        builder->next_order = (size_t)(parts[i] - bid->parts.items);
        add_part(builder, party_of_set(builder, parties, parts[i]->run->set), *parts[i], NULL);
    }
    LIST_EACH(pod, &workload->pods, struct pod, member) {
        const struct node *node =
            pod->facts.state == POD_PLACED ? pod->facts.node : pod->promised_node;

        for (const struct pod_set *set = pod->set; node && set; set = set->parent)
            offer_anchor(parties[set - workload->sets], node);
    }
    return parties[0];
}

/* One set of a ticket, with the node of each position that has one. */
struct row {
    const struct ticket_set *set;
    struct run *run;
    const char *topology;
    struct node **nodes;
};

/* Gives the party the positions from `first` up to `end`, cut by the slicings from `depth` on. */
static void add_positions(struct builder *builder, struct party *party, const struct row *row,
                          int64_t first, int64_t end, size_t depth)
{
    const struct set_wish *wish = &row->set->wish;
    int64_t missing = 0;

    for (int64_t i = first; i < end; i++) {
        offer_anchor(party, row->nodes[i]);
        missing += !row->nodes[i];
    }
    if (missing && depth == wish->slicing_count) {
        int64_t *positions = ARENA_NEW(builder->arena, int64_t, (size_t)missing);

        for (int64_t i = first, count = 0; i < end; i++) {
            if (!row->nodes[i])
                positions[count++] = i + 1;
        }
        add_part(builder, party, (struct bid_part){row->run, missing}, positions);
    } else if (missing) {
        int64_t size = GREATER(wish->slicings[depth].size, 1);

        for (int64_t from = first; from < end; from += size) {
            struct party *slice = party_new(builder, party, row->set->name);

            grant_wish(builder, slice,
                       (struct topology_wish){row->topology, wish->slicings[depth].level});
            add_positions(builder, slice, row, from, LESSER(from + size, end), depth + 1);
        }
    }
}

static struct party *party_of_group(const struct ticket *ticket, struct party *const *parties,
                                    size_t index)
{
    for (size_t i = 0; i < index && ticket->sets[index].wish.group; i++) {
        if (str_equal(ticket->sets[i].wish.group, ticket->sets[index].wish.group))
            return parties[i];
    }
    return NULL;
}

static struct party *build_ticket(struct builder *builder)
{
    const struct ticket *ticket = builder->bid->workload->ticket;
    struct party *root = party_new(builder, NULL, NULL), *parties[TICKET_MAX_SETS] = {0};
    const struct bid_part *parts[TICKET_MAX_SETS] = {0};

    VEC_EACH(part, &builder->bid->parts) {
        if (!part->run->ticket_set) {
            refuse(builder, MISFIT_NO_SEAT, root, NULL, NULL);
            return root;
        }
        parts[part->run->ticket_set - ticket->sets] = part;
    }
    for (size_t i = 0; i < ticket->set_count; i++) {
        const struct ticket_set *set = &ticket->sets[i];
        struct row row = {set, parts[i] ? parts[i]->run : NULL,
                          ticket_set_topology(builder->engine, set)};

        if (parts[i] && ticket_set_is_adrift(builder->engine, ticket, set)) {
            refuse(builder, MISFIT_NO_SEAT, root, NULL, NULL);
            return root;
        }
        if (!row.topology || !set->placed) {
            if (parts[i])
                add_part(builder, root, *parts[i], NULL);
            continue;
        }
        row.nodes = seats_by_position(builder->engine, builder->arena, ticket, set);
        parties[i] = party_of_group(ticket, parties, i);
        if (!parties[i]) {
            parties[i] = party_new(builder, root, set->name);
            grant_wish(
                builder, parties[i],
                (struct topology_wish){row.topology, set->wish.required, set->wish.preferred});
        }
        if (parts[i])
            add_positions(builder, parties[i], &row, 0, set->granted, 0);
        for (int64_t j = 0; !parts[i] && j < set->granted; j++)
            offer_anchor(parties[i], row.nodes[j]);
    }
    return root;
}

bool workload_is_laid_out(const struct engine *engine, const struct workload *workload)
{
    const struct ticket *ticket = workload->ticket;

    for (size_t i = 0; ticket && i < ticket->set_count; i++) {
        if ((ticket->sets[i].placed && ticket_set_topology(engine, &ticket->sets[i])) ||
            ticket_set_is_adrift(engine, ticket, &ticket->sets[i]))
            return true;
    }
    return workload->has_wishes;
}

bool party_tree_build(struct engine *engine, const struct bid *bid, struct party_tree *tree,
                      struct misfit *misfit)
{
    struct builder builder = {engine, bid, &tree->arena, misfit};

    tree->workload = bid->workload;
    if (workload_is_laid_out(engine, bid->workload))
        tree->root = bid->workload->ticket ? build_ticket(&builder) : build_gang(&builder);
    return !misfit->kind;
}

void party_tree_release(struct party_tree *tree)
{
    arena_release(&tree->arena);
}

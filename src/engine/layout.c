#include "engine/layout.h"

#include "engine/domains.h"
#include "engine/engine.h"
#include "engine/fit.h"
#include "engine/scout.h"

enum {
    MOST_TRIES = 8,
    /* Beyond this a party takes the first domain that it can clear, rather than the cheapest. */
    MOST_COMPARING_STEPS = 1000000,
    /* And beyond this it tries only one. */
    MOST_STEPS = 20000000,
};

struct layout {
    struct attempt *attempt;
    struct engine *engine;
    struct victims *victims; /* or NULL */
    const struct party_tree *tree;
    struct arena arena;
    uint64_t first_step;
    VEC(const struct party_part *) parts; /* of each assignment */
    int depth, misfit_depth;
    int skipped; /* domains that the next party is to pass over */
};

static bool has_spent(const struct layout *layout, uint64_t steps)
{
    return layout->engine->steps - layout->first_step > steps;
}

static void undo_to(struct layout *layout, size_t mark)
{
    attempt_undo_to(layout->attempt, mark);
    layout->parts.count = (uint32_t)LESSER(mark, layout->parts.count);
}

/* Parts that are placed in one go. */
struct batch {
    VEC(const struct party_part *) origins;
    VEC(struct bid_part) parts; /* the same, the largest pods first */
};

static void batch_release(struct batch *batch)
{
    VEC_RELEASE(&batch->origins);
    VEC_RELEASE(&batch->parts);
}

static void gather_parts(struct batch *batch, const struct party *party, bool with_children)
{
    for (const struct party_part *part = party->parts; part; part = part->next) {
        VEC_PUSH(&batch->origins, part);
        VEC_PUSH(&batch->parts, part->part);
    }
    for (const struct party *child = party->first_child; child && with_children;
         child = child->next_sibling)
        gather_parts(batch, child, true);
}

static struct batch batch_of(const struct party *party, bool with_children)
{
    struct batch batch = {0};

    gather_parts(&batch, party, with_children);
    VEC_SORT(&batch.parts, part_compare_size);
    return batch;
}

/* Notes which part each new assignment is of. Several may have one run. */
static void note_origins(struct layout *layout, const struct batch *batch)
{
    const struct plan *plan = layout->attempt->plan;
    AUTO_FREE int64_t *noted = xcalloc(batch->origins.count, sizeof(*noted));

    for (size_t i = 0; batch->origins.items && layout->parts.count < plan->assignments.count;) {
        const struct party_part *origin = batch->origins.items[i];

        if (origin->part.run == plan->assignments.items[layout->parts.count].run &&
            noted[i] < origin->part.count) {
            noted[i]++;
            VEC_PUSH(&layout->parts, origin);
        } else {
            i = (i + 1) % batch->origins.count;
        }
    }
}

static const struct node *last_node(const struct layout *layout, size_t mark,
                                    const struct node *otherwise)
{
    const struct plan *plan = layout->attempt->plan;

    return plan->assignments.count > mark ? VEC_LAST(&plan->assignments).spot.node : otherwise;
}

static bool place_parts(struct layout *layout, const struct party *party, const struct scope *scope,
                        const struct node *near)
{
    SCOPED(batch) struct batch batch = batch_of(party, false);
    const struct bid_part *parts = batch.parts.items;
    size_t count = batch.parts.count, mark = attempt_mark(layout->attempt);
    /* A wish without a level only keeps pods within the topology. */
    bool compact = scope && scope->topology &&
                   (!party->topology || GREATER(party->required, party->preferred) > LEVEL_NONE);

    for (size_t i = 0; compact && i < count; i++)
        compact = domains_fill(layout->attempt, parts[i], scope, 0,
                               last_node(layout, mark, near)) == parts[i].count;
    if (!compact && count) {
        undo_to(layout, mark);
        if (!fit_parts(layout->attempt, parts, count, scope))
            return false;
    }
    note_origins(layout, &batch);
    return true;
}

static bool place(struct layout *layout, const struct party *party, const struct scope *outer,
                  const struct node *near);

/* Places `first`, which may be NULL or stand for the party's own pods, and then the rest. The
 * children go before those, since they are the choosier. Returns what found no room, or NULL. */
static const struct party *place_members(struct layout *layout, const struct party *party,
                                         const struct party *first, const struct scope *scope,
                                         const struct node *near)
{
    size_t mark = attempt_mark(layout->attempt);
    bool follows = scope && scope->topology;

    if (first && !(first == party ? place_parts : place)(layout, first, scope, near))
        return first;
    for (const struct party *child = party->first_child; child; child = child->next_sibling) {
        if (child != first &&
            !place(layout, child, scope, follows ? last_node(layout, mark, near) : NULL))
            return child;
    }
    return first == party || place_parts(layout, party, scope, last_node(layout, mark, near))
               ? NULL
               : party;
}

/* Whether all its children ask the same of the nodes, as slices do. */
static bool has_alike_members(const struct party *party)
{
    const struct party *first = party->first_child;

    for (const struct party *child = first; child; child = child->next_sibling) {
        const struct party_part *part = child->parts;

        if (party->parts || child->first_child || !part || part->next || child->anchor ||
            child->required != first->required ||
            part->part.run->shape != first->parts->part.run->shape ||
            part->part.count != first->parts->part.count)
            return false;
    }
    return true;
}

/* Raises *level to the narrowest that any party below requires. Fails unless they are all free to
 * go anywhere in that one topology. */
static bool find_narrowest(const struct party *party, const struct topology **topology, int *level)
{
    for (const struct party *child = party->first_child; child; child = child->next_sibling) {
        *topology = *topology ? *topology : child->topology;
        *level = GREATER(*level, child->required);
        if (child->anchor || child->topology != *topology ||
            !find_narrowest(child, topology, level))
            return false;
    }
    return true;
}

/* In one domain that is narrow enough for every member, their pods can be fitted all at once. */
static bool place_all_together(struct layout *layout, const struct party *party,
                               const struct scope *outer)
{
    const struct topology *topology = NULL;
    int level = LEVEL_NONE;

    if (!find_narrowest(party, &topology, &level) || !topology)
        return false;

    struct scope scope = scope_in_order_of(&layout->arena, topology, outer);
    SCOPED(batch) struct batch batch = batch_of(party, true);
    SCOPED(needs) struct needs needs = needs_of(layout->engine, party);
    SCOPED(domains)
    struct domains domains = domains_of(layout->attempt, &scope, level, &needs, NULL);
    size_t mark = attempt_mark(layout->attempt);

    VEC_EACH(domain, &domains.list) {
        if (domain->holds_needed && !has_spent(layout, MOST_COMPARING_STEPS) &&
            fit_parts(layout->attempt, batch.parts.items, batch.parts.count, &domain->scope)) {
            note_origins(layout, &batch);
            return true;
        }
        undo_to(layout, mark);
    }
    return false;
}

/* With that member first, passing over its best domains one by one. */
static bool place_led_by(struct layout *layout, const struct party *party,
                         const struct party *first, const struct scope *scope,
                         const struct node *near)
{
    size_t mark = attempt_mark(layout->attempt);

    for (int tries = 0; tries < MOST_TRIES && !has_spent(layout, MOST_COMPARING_STEPS); tries++) {
        layout->skipped = first->topology && first != party ? tries : 0;

        const struct party *failed = place_members(layout, party, first, scope, near);

        if (!failed)
            return true;
        undo_to(layout, mark);
        if (failed == first || first == party)
            break;
    }
    return false;
}

/* Members can take each other's room. So the one that fails leads the next try, and then others. */
static bool place_inside(struct layout *layout, const struct party *party,
                         const struct scope *scope, const struct node *near)
{
    size_t mark = attempt_mark(layout->attempt);
    const struct party *failed = place_members(layout, party, NULL, scope, near);
    int leaders = 0;

    if (!failed)
        return true;
    undo_to(layout, mark);
    if (has_alike_members(party) || (!party->parts && party->first_child == party->last_child))
        return false;
    if (place_led_by(layout, party, failed, scope, near))
        return true;
    for (const struct party *child = party->first_child; child && leaders++ < MOST_TRIES;
         child = child->next_sibling) {
        if (child != failed && place_led_by(layout, party, child, scope, near))
            return true;
    }
    return place_all_together(layout, party, scope);
}

/* The outermost party that found no room is to blame; or the first, if each had room by itself. */
static void note_misfit(struct layout *layout, const struct party *party, const struct needs *needs,
                        const struct domains *domains)
{
    struct plan *plan = layout->attempt->plan;
    struct misfit misfit = {
        MISFIT_NO_DOMAIN,
        party->topology->name,
        party->required == LEVEL_NONE ? NULL : party->topology->levels[party->required].label,
        party->name,
        needs->pods,
        0,
        domains->list.count,
        party->anchor && party->required != LEVEL_NONE};
    bool had_room = false;

    VEC_EACH(domain, &domains->list) {
        misfit.most = GREATER(misfit.most, domain->room);
        had_room |= domain->holds_needed;
    }
    if (needs->list.count > 1 || had_room)
        misfit.most = -1;
    if (!plan->misfit.kind || (!had_room && layout->depth < layout->misfit_depth)) {
        plan->misfit = misfit;
        layout->misfit_depth = layout->depth;
    }
}

/* Pods that do not exist yet will have to join the first ones, so those take a domain with room for
 * them too. Without that, the tightest domain would be the worst. */
static void expect_more(const struct layout *layout, const struct party *party, struct needs *needs)
{
    const struct workload *workload = layout->tree->workload;
    int64_t expected = workload->terms.expected_pods;

    if (expected == UNLIKE_PODS_FOLLOW || party == layout->tree->root)
        needs->list.items->wanted += GREATER(expected - (int64_t)workload->pods.count, 0);
}

static bool place(struct layout *layout, const struct party *party, const struct scope *outer,
                  const struct node *near)
{
    SCOPED(needs) struct needs needs = needs_of(layout->engine, party);
    bool placed = !needs.pods;
    int skipped = layout->skipped;

    layout->skipped = 0;
    if (placed || !party->topology)
        return placed || place_inside(layout, party, outer, near);

    struct scope whole = scope_in_order_of(&layout->arena, party->topology, outer);
    const struct node *own = party->anchor ? party->anchor : near;

    expect_more(layout, party, &needs);
    layout->depth++;
    for (int level = GREATER(party->preferred, party->required);
         !placed && level >= party->required; level--) {
        struct scope scope = scope_of_party(party, whole, level);
        SCOPED(domains)
        struct domains domains = domains_of(layout->attempt, &scope, level, &needs, own);

        VEC_EACH(domain, &domains.list) {
            if (!domain->holds_needed || skipped-- > 0)
                continue;
            placed = place_inside(layout, party, &domain->scope, own);
            if (placed || has_spent(layout, MOST_STEPS))
                break;
        }
        if (!placed && level == party->required)
            note_misfit(layout, party, &needs, &domains);
    }
    layout->depth--;
    return placed;
}

static bool clear(struct layout *layout, const struct party *party, const struct scope *outer);

static bool clear_inside(struct layout *layout, const struct party *party,
                         const struct scope *scope)
{
    SCOPED(batch) struct batch batch = batch_of(party, false);
    SCOPED(scout) struct scout scout = {.scope = scope};

    for (const struct party *child = party->first_child; child; child = child->next_sibling) {
        if (!clear(layout, child, scope))
            return false;
    }
    VEC_EACH(part, &batch.parts) {
        if (!scout_clear_part(&scout, layout->victims, layout->attempt, *part, 0))
            return false;
    }
    note_origins(layout, &batch);
    return true;
}

static bool clear(struct layout *layout, const struct party *party, const struct scope *outer)
{
    if (place(layout, party, outer, NULL))
        return true;
    if (!party->topology)
        return clear_inside(layout, party, outer);

    struct scope scope = scope_of_party(
        party, scope_in_order_of(&layout->arena, party->topology, outer), party->required);
    SCOPED(needs) struct needs needs = needs_of(layout->engine, party);
    SCOPED(domains)
    struct domains domains = domains_of(layout->attempt, &scope, party->required, &needs, NULL);
    size_t mark = attempt_mark(layout->attempt), pieces = layout->victims->pieces.count;
    const struct domain *best = domains.list.count == 1 ? domains.list.items : NULL;
    struct cost least = {0};

    for (size_t i = 0; domains.list.count > 1 && i < domains.list.count &&
                       !has_spent(layout, best ? MOST_COMPARING_STEPS : MOST_STEPS);
         i++) {
        const struct domain *domain = &domains.list.items[i];

        if (scope_is_large_enough(&domain->scope, &needs) &&
            clear_inside(layout, party, &domain->scope)) {
            struct cost cost = victims_cost(layout->victims, pieces);

            if (!best || cost_compare(&cost, &least) < 0) {
                best = domain;
                least = cost;
            }
        }
        undo_to(layout, mark);
        victims_undo_to(layout->victims, pieces);
    }
    return best && scope_is_large_enough(&best->scope, &needs) &&
           clear_inside(layout, party, &best->scope);
}

struct ordered {
    struct assignment assignment;
    const struct party_part *part;
    uint32_t domain;
};

static int by_order(const void *left, const void *right)
{
    const struct ordered *a = left, *b = right;

    if (a->part != b->part)
        return COMPARE(a->part->order, b->part->order);
    if (a->domain != b->domain)
        return COMPARE(a->domain, b->domain);
    return strcmp(a->assignment.spot.node->name, b->assignment.spot.node->name);
}

static void find_topologies(const struct party *party, const struct topology *topology,
                            const struct topology **of_parts)
{
    topology = party->topology ? party->topology : topology;
    for (const struct party_part *part = party->parts; part; part = part->next)
        of_parts[part->order] = topology;
    for (const struct party *child = party->first_child; child; child = child->next_sibling)
        find_topologies(child, topology, of_parts);
}

static void put_in_order(struct layout *layout, const struct party_tree *tree)
{
    struct assignment *assignments = layout->attempt->plan->assignments.items;
    size_t count = layout->parts.count;
    struct ordered *all = ARENA_NEW(&layout->arena, struct ordered, count);
    const struct topology **topologies = ARENA_NEW(&layout->arena, const struct topology *, count);

    find_topologies(tree->root, NULL, topologies);
    for (size_t i = 0; i < count; i++) {
        const struct party_part *part = layout->parts.items[i];
        const struct topology *topology = topologies[part->order];

        all[i] = (struct ordered){assignments[i], part,
                                  topology ? topology_domain(topology, assignments[i].spot.node,
                                                             topology->level_count - 1)
                                           : 0};
    }
    qsort(all, count, sizeof(*all), by_order);
    for (size_t i = 0, first = 0; i < count; i++) {
        first = all[i].part == all[first].part ? first : i;
        assignments[i] = all[i].assignment;
        assignments[i].position = all[i].part->positions ? all[i].part->positions[i - first] : 0;
    }
}

static bool finish(struct layout *layout, const struct party_tree *tree, bool placed)
{
    struct plan *plan = layout->attempt->plan;
    SCOPED(needs) struct needs needs = needs_of(layout->engine, tree->root);

    if (placed) {
        put_in_order(layout, tree);
        plan->misfit = (struct misfit){0};
    } else {
        undo_to(layout, 0);
        plan->homeless = needs.list.items[0].part.run->shape;
        plan->crowded_out = needs.list.count > 1 || plan->homeless->rule_count ||
                            tree->root->first_child || tree->root->anchor;
    }
    VEC_RELEASE(&layout->parts);
    arena_release(&layout->arena);
    return placed;
}

bool layout_place(struct attempt *attempt, const struct party_tree *tree, const struct scope *scope)
{
    struct engine *engine = attempt->txn.engine;
    struct layout layout = {attempt, engine, NULL, tree, .first_step = engine->steps};

    return finish(&layout, tree, place(&layout, tree->root, scope, NULL));
}

bool layout_clear(struct attempt *attempt, const struct party_tree *tree, struct victims *victims)
{
    struct engine *engine = attempt->txn.engine;
    struct layout layout = {attempt, engine, victims, tree, .first_step = engine->steps};

    return finish(&layout, tree, clear(&layout, tree->root, NULL));
}

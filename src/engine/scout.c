#include "engine/scout.h"

#include "engine/engine.h"
#include "engine/order.h"

/* How often one search may take a choice back. */
enum {
    MOST_RETREATS = 96
};

struct candidate {
    struct pod *pod;
    struct cost quote;
    bool alone; /* the only pod of its workload */
};

/* A search for room on one node or, without one, in the claimant's queues. */
struct hunt {
    struct victims *victims;
    const struct shape *shape;
    struct node *node;
    total lacking_gpus;
    VEC(struct candidate) candidates;
    VEC(struct pod *) path, best;
    struct cost best_cost;
    size_t mark, retreats;
    bool found;
};

static void hunt_release(struct hunt *hunt)
{
    VEC_RELEASE(&hunt->candidates);
    VEC_RELEASE(&hunt->path);
    VEC_RELEASE(&hunt->best);
}

static bool is_met(const struct hunt *hunt)
{
    return hunt->node ? node_takes(hunt->node, hunt->shape, VIEW_SOON)
                      : !claimant_blocker(hunt->victims->claimant).queue;
}

static bool would_help(const struct hunt *hunt, const struct pod *pod)
{
    const int64_t *held = pod->facts.shape->request.basic;

    if (!hunt->node) {
        struct blocker blocker = claimant_blocker(hunt->victims->claimant);

        return held[blocker.meter] && !(blocker.by_quota && pod->facts.workload->preemptible) &&
               queue_lies_under(pod->facts.workload->queue->lane, blocker.queue);
    }

    const struct shape *shape = pod->facts.shape;
    const char *name;

    for (int i = 0; i < DIMENSION_COUNT; i++) {
        if (held[i] && hunt->shape->least[i] > hunt->node->free[VIEW_SOON][i])
            return true;
    }
    /* A device is opened with a pod slot of its own. */
    if ((shape->crowd_count && shape_has_hard_rules(hunt->shape)) ||
        (hunt->shape->fraction.count &&
         (held[METER_GPU] ||
          hunt->node->free[VIEW_SOON][DIMENSION_PODS] <= hunt->shape->fraction.count)))
        return true;
    /* All else is lacking only once the dimensions are not. */
    return (shape->request.named_count || shape->port_count || shape->fraction.count ||
            shape->storage) &&
           (node_shortage(hunt->node, hunt->shape, VIEW_SOON, &name) >= REFUSAL_LACKS_NAMED);
}

static int by_preference(const void *left, const void *right)
{
    const struct candidate *a = left, *b = right;

    if (a->quote.ready_ms != b->quote.ready_ms)
        return COMPARE(a->quote.ready_ms, b->quote.ready_ms);
    if (a->quote.tier != b->quote.tier)
        return COMPARE(a->quote.tier, b->quote.tier);
    if (a->quote.priority != b->quote.priority)
        return COMPARE(a->quote.priority, b->quote.priority);
    if (a->pod->facts.started_ms != b->pod->facts.started_ms)
        return COMPARE(b->pod->facts.started_ms, a->pod->facts.started_ms);
    if (a->quote.cores != b->quote.cores)
        return COMPARE(a->quote.cores, b->quote.cores);
    return order_pod_before(a->pod, b->pod) ? 1 : -1;
}

/* Whether trying `b` in place of `a` could only end the same or worse. */
static bool are_alike(const struct candidate *a, const struct candidate *b)
{
    const struct pod *x = a->pod, *y = b->pod;

    return x->facts.shape == y->facts.shape && x->facts.budget == y->facts.budget &&
           x->facts.node == y->facts.node &&
           ((x->set == y->set && x->facts.workload == y->facts.workload) ||
            (a->alone && b->alone && x->facts.workload->queue == y->facts.workload->queue));
}

static bool is_over(const struct hunt *hunt)
{
    bool waits = hunt->victims->claimant->actions & ACTION_WAIT;

    return hunt->retreats > MOST_RETREATS ||
           (hunt->found &&
            (waits || (hunt->best_cost.gpus <= hunt->lacking_gpus &&
                       hunt->best_cost.tier <= hunt->candidates.items[0].quote.tier &&
                       hunt->best_cost.provokes <= hunt->candidates.items[0].quote.provokes)));
}

static void explore(struct hunt *hunt, size_t from)
{
    struct victims *victims = hunt->victims;
    struct cost cost =
        hunt->found || is_met(hunt) ? victims_cost(victims, hunt->mark) : hunt->best_cost;
    const struct candidate *tried = NULL;

    if (hunt->found && cost_compare(&cost, &hunt->best_cost) >= 0)
        return;
    if (is_met(hunt)) {
        hunt->found = true;
        hunt->best_cost = cost;
        hunt->best.count = 0;
        VEC_EACH(pod, &hunt->path)
            VEC_PUSH(&hunt->best, *pod);
        return;
    }
    for (size_t i = from; i < hunt->candidates.count && !is_over(hunt); i++) {
        const struct candidate *candidate = &hunt->candidates.items[i];
        size_t mark = victims->pieces.count;

        if (candidate->pod->doomed || (tried && are_alike(tried, candidate)) ||
            !would_help(hunt, candidate->pod) || !victims_take(victims, candidate->pod))
            continue;
        tried = candidate;
        VEC_PUSH(&hunt->path, candidate->pod);
        explore(hunt, i + 1);
        hunt->path.count--;
        hunt->retreats++;
        victims_undo_to(victims, mark);
    }
}

static void consider(struct hunt *hunt, struct pod *pod)
{
    struct cost quote = victims_quote(hunt->victims->claimant, pod);

    if (quote.tier != TIER_NO_RIGHT)
        VEC_PUSH(&hunt->candidates, {pod, quote, pod->facts.workload->pods.count == 1});
}

static bool run(struct hunt *hunt)
{
    hunt->mark = hunt->victims->pieces.count;
    VEC_SORT(&hunt->candidates, by_preference);
    explore(hunt, 0);
    return hunt->found;
}

static void take_best(const struct hunt *hunt)
{
    VEC_EACH(pod, &hunt->best)
        victims_take(hunt->victims, *pod);
}

/* Whether the node would have room if all the candidates went. */
static bool could_suffice(const struct hunt *hunt)
{
    bool bears_on_rules = false;

    VEC_EACH(candidate, &hunt->candidates)
        bears_on_rules |= candidate->pod->facts.shape->crowd_count > 0;
    if (!bears_on_rules && rules_refusal(hunt->shape, hunt->node, VIEW_SOON))
        return false;
    for (int i = 0; i < DIMENSION_COUNT; i++) {
        total room = account_room(hunt->node->accounts[i], VIEW_SOON);

        VEC_EACH(candidate, &hunt->candidates)
            room += candidate->pod->facts.shape->request.basic[i];
        if (hunt->shape->least[i] > GREATER(room, 0))
            return false;
    }
    return true;
}

/* Gathers the node's candidates. Returns whether they could suffice. */
static bool aim_at(struct hunt *hunt, struct node *node)
{
    struct claimant *claimant = hunt->victims->claimant;
    const int64_t *asked = hunt->shape->request.basic;

    hunt->node = node;
    hunt->candidates.count = hunt->best.count = 0;
    hunt->retreats = 0;
    hunt->found = false;
    hunt->lacking_gpus = GREATER(asked[METER_GPU] - node->free[VIEW_SOON][METER_GPU], 0);
    claimant->lacking = 0;
    METER_EACH(meter)
        claimant->lacking |= (unsigned)(asked[meter] > node->free[VIEW_SOON][meter]) << meter;
    /* What is free may lie on the wrong devices. */
    if (asked[METER_GPU] && (hunt->shape->fraction.count || node->devices.count)) {
        const char *name;
        enum refusal refusal = node_shortage(node, hunt->shape, VIEW_SOON, &name);

        claimant->lacking |=
            (unsigned)(refusal == REFUSAL_FULL_DEVICES || refusal == REFUSAL_LACKS_NAMED)
            << METER_GPU;
    }
    LIST_EACH(pod, &node->pods, struct pod, on_node)
        consider(hunt, pod);
    return could_suffice(hunt);
}

static bool hunt_on(struct hunt *hunt, struct node *node)
{
    return aim_at(hunt, node) && run(hunt);
}

/* No set of the candidates that frees the GPUs that are lacking costs less. */
static struct cost least_cost(const struct hunt *hunt)
{
    struct cost least = victims_cost(hunt->victims, hunt->victims->pieces.count);
    total gpus = hunt->node->devices.count || hunt->shape->fraction.count ? 0 : hunt->lacking_gpus;
    int64_t ready_ms = NEVER;

    /* A reservation counts nothing for the work that it could evict. */
    VEC_EACH(candidate, &hunt->candidates) {
        if (candidate->quote.gpus)
            ready_ms = LESSER(ready_ms, candidate->quote.ready_ms);
        else
            gpus -= candidate->pod->facts.shape->request.basic[METER_GPU];
    }
    if (gpus > 0) {
        least.gpus = gpus;
        least.ready_ms = ready_ms;
    }
    return least;
}

static bool cheaper(const struct heap_slot *left, const struct heap_slot *right)
{
    const struct lead *a = CONTAINER_OF(left, struct lead, slot),
                      *b = CONTAINER_OF(right, struct lead, slot);
    int order = cost_compare(&a->cost, &b->cost);

    return (order ? order : strcmp(a->node->name, b->node->name)) < 0;
}

static void visit(struct scout *scout, struct hunt *hunt, struct node *node)
{
    struct lead *lead = &scout->leads[scout->heap.slots.count];

    hunt->victims->claimant->engine->steps++;
    if (bitset_has(&hunt->shape->constraint->nodes, node->id) && aim_at(hunt, node)) {
        *lead = (struct lead){node, least_cost(hunt)};
        heap_put(&scout->heap, &lead->slot);
    }
}

/* The nodes that would have the GPUs if every suspect went. */
static void add_promising_nodes(const struct hunt *hunt, struct bitset *nodes)
{
    const struct claimant *claimant = hunt->victims->claimant;
    SCOPED(suspects) struct suspects suspects = rights_suspects(claimant);

    if (!suspects.pods.count)
        return;

    AUTO_FREE int64_t *gains = xcalloc(claimant->engine->nodes_by_id.count, sizeof(*gains));

    VEC_EACH(pod, &suspects.pods) {
        const struct node *node = (*pod)->facts.node;
        total gain = (total)gains[node->id] + (*pod)->facts.shape->request.basic[METER_GPU];

        gains[node->id] = amount_clamp(gain);
        /* A device that is shared is freed whole. */
        if (node->devices.count ||
            node->free[VIEW_SOON][METER_GPU] + gain >= hunt->shape->least[METER_GPU])
            bitset_set(nodes, node->id, true);
    }
}

static void survey(struct scout *scout, struct hunt *hunt)
{
    const struct claimant *claimant = hunt->victims->claimant;
    struct engine *engine = claimant->engine;
    const struct bitset *allowed = &hunt->shape->constraint->nodes;
    const struct scope *scope = scout->scope;
    SCOPED(bitset) struct bitset promising = {0};

    scout_release(scout);
    constraint_cache(engine, hunt->shape->constraint);
    if (!scope && !(claimant->actions & ACTION_WAIT)) {
        add_promising_nodes(hunt, &promising);
        allowed = &promising;
    }
    *scout = (struct scout){hunt->shape,
                            xcalloc(scope ? scope->count : allowed->count, sizeof(struct lead)),
                            {.before = cheaper},
                            scope};
    for (size_t i = 0; scope && i < scope->count; i++)
        visit(scout, hunt, scope->nodes[i]);
    for (size_t id = bitset_next(allowed, 0); !scope && id != BITSET_END;
         id = bitset_next(allowed, id + 1))
        visit(scout, hunt, engine->nodes_by_id.items[id]);
}

static struct node *clear_node(struct scout *scout, struct victims *victims,
                               const struct shape *shape, size_t skipped)
{
    SCOPED(hunt) struct hunt hunt = {victims, shape};

    if (scout->shape != shape)
        survey(scout, &hunt);
    for (struct lead *lead; (lead = HEAP_TOP(&scout->heap, struct lead, slot));) {
        if (!hunt_on(&hunt, lead->node)) {
            heap_remove(&scout->heap, &lead->slot);
            continue;
        }
        lead->cost = hunt.best_cost;
        heap_put(&scout->heap, &lead->slot);
        if (lead != HEAP_TOP(&scout->heap, struct lead, slot))
            continue;
        if (!skipped--) {
            take_best(&hunt);
            return lead->node;
        }
        heap_remove(&scout->heap, &lead->slot);
    }
    return NULL;
}

bool scout_clear_part(struct scout *scout, struct victims *victims, struct attempt *attempt,
                      struct bid_part part, size_t skipped)
{
    struct shape *shape = part.run->shape;

    for (int64_t left = part.count; (left -= attempt_fill(attempt, part.run, left, scout->scope));
         left--) {
        struct node *node = clear_node(scout, victims, shape, skipped);

        if (!node)
            return false;
        attempt_book(attempt, part.run, pick_on(attempt->txn.engine, shape, VIEW_SOON, node));
        skipped = 0;
    }
    return true;
}

void scout_release(struct scout *scout)
{
    heap_release(&scout->heap);
    free(scout->leads);
    *scout = (struct scout){.scope = scout->scope};
}

bool scout_clear_queues(struct victims *victims)
{
    SCOPED(hunt) struct hunt hunt = {victims};
    struct claimant *claimant = victims->claimant;
    struct blocker blocker = claimant_blocker(claimant);

    if (!blocker.queue)
        return true;
    /* Only non-preemptible work counts against a quota, and none of that can be evicted. */
    if (blocker.by_quota && !(claimant->actions & ACTION_WAIT))
        return false;
    claimant->lacking = 1U << blocker.meter;
    if (blocker.meter == METER_GPU)
        hunt.lacking_gpus = blocker.held + claimant->bid->request[METER_GPU] - blocker.bound;

    SCOPED(suspects) struct suspects suspects = rights_suspects(claimant);

    VEC_EACH(pod, &suspects.pods)
        consider(&hunt, *pod);
    if (!run(&hunt))
        return false;
    take_best(&hunt);
    return true;
}

#include "engine/claim.h"

#include "engine/engine.h"
#include "engine/layout.h"
#include "engine/order.h"

enum {
    /* Beyond these sizes one try is made, and a victim is spared only if no pod has to move
     * for it. */
    SMALL_GANG_PODS = 16,
    SMALL_CLUSTER_NODES = 64,
    MOST_FIRST_NODES = 8,
    MOST_MOVED_PODS = 16,
    MOST_OPENING_STEPS = 100000,
};

struct trial {
    struct victims victims;
    struct attempt attempt;
    struct plan plan;
};

static void trial_release(struct trial *trial)
{
    attempt_release(&trial->attempt);
    victims_release(&trial->victims);
    plan_release(&trial->plan);
}

/* The largest pods go first: the room that their victims leave over may serve the smaller. */
static bool clear_nodes(struct trial *trial, struct scout *scout, size_t skipped)
{
    const struct claimant *claimant = trial->victims.claimant;
    size_t count = claimant->bid->parts.count;
    AUTO_FREE struct bid_part *parts = xcalloc(count, sizeof(*parts));
    SCOPED(party_tree) struct party_tree tree = {0};

    if (!party_tree_build(claimant->engine, claimant->bid, &tree, &trial->plan.misfit))
        return false;
    if (tree.root)
        return !skipped && layout_clear(&trial->attempt, &tree, &trial->victims);
    memcpy(parts, claimant->bid->parts.items, count * sizeof(*parts));
    qsort(parts, count, sizeof(*parts), part_compare_size);
    for (size_t i = 0; i < count; i++) {
        if (!scout_clear_part(scout, &trial->victims, &trial->attempt, parts[i],
                              trial->victims.pieces.count && i ? 0 : skipped))
            return false;
    }
    return true;
}

/* A victim anywhere, or the lack of one, can break a rule. */
static bool keeps_rules(struct trial *trial)
{
    const struct txn *txn = &trial->attempt.txn;
    bool keeps = true, has_rules = false;

    VEC_EACH(step, &txn->steps)
        has_rules |= shape_has_hard_rules(step->shape);
    for (int sign = -1; has_rules && sign <= 1; sign += 2) {
        VEC_EACH(step, &txn->steps) {
            keeps &= sign < 0 || !rules_refusal(step->shape, step->node, VIEW_SOON);
            node_book(txn->engine, step->node, step->shape, step->booking, sign);
        }
    }
    return keeps;
}

static bool queues_have_room(const struct claimant *claimant)
{
    return !claimant_blocker(claimant).queue;
}

/* Whether the pods that are booked on the piece's nodes still fit with it back. */
static bool still_fits(struct trial *trial, const struct piece *piece,
                       const struct map *first_step_on)
{
    for (size_t i = 0; i < piece->count; i++) {
        const struct node *node = trial->victims.pods.items[piece->first + i]->facts.node;

        if (!map_get(first_step_on, node->name))
            continue;
        for (const struct txn_step *step = map_get(first_step_on, node->name);
             step < trial->attempt.txn.steps.items + trial->attempt.txn.steps.count; step++) {
            if (step->node == node &&
                !node_keeps_promise(trial->attempt.txn.engine, step->node, step->shape))
                return false;
        }
    }
    for (size_t i = 0; i < piece->count; i++) {
        if (trial->victims.pods.items[piece->first + i]->facts.shape->crowd_count)
            return keeps_rules(trial);
    }
    return true;
}

/* Places the bid afresh in the room there is, or leaves it where it was. */
static bool place_again(struct trial *trial)
{
    const struct claimant *claimant = trial->victims.claimant;
    SCOPED(plan) struct plan plan = {0};
    SCOPED(plan) struct plan former = trial->plan;

    txn_release(&trial->attempt.txn);
    trial->plan = (struct plan){0};

    bool fits = placement_plan(claimant->engine, claimant->bid, VIEW_SOON, &plan);

    VEC_EACH(assignment, &(fits ? &plan : &former)->assignments) {
        attempt_book(&trial->attempt, assignment->run, assignment->spot);
        VEC_LAST(&trial->plan.assignments).position = assignment->position;
    }
    return fits;
}

/* Cores go first, since their elastic pods can come back only after them; then the dearest. */
static int by_worth(const void *left, const void *right)
{
    const struct piece *a = *(struct piece *const *)left, *b = *(struct piece *const *)right;
    int order = a->core != b->core ? COMPARE(b->core, a->core) : cost_compare(&b->cost, &a->cost);

    return order ? order : COMPARE(b->first, a->first);
}

static void index_steps(const struct txn *txn, struct map *first_step_on)
{
    map_release(first_step_on);
    for (size_t i = txn->steps.count; i-- > 0;)
        map_put(first_step_on, txn->steps.items[i].node->name, &txn->steps.items[i]);
}

static void spare_victims(struct trial *trial)
{
    const struct bid *bid = trial->victims.claimant->bid;
    size_t count = trial->victims.pieces.count;
    AUTO_FREE struct piece **order = xcalloc(count, sizeof(*order));
    SCOPED(map) struct map first_step_on = {0};

    bool may_move = bid->pod_count <= SMALL_GANG_PODS && count > 1 &&
                    (bid->pod_count > 1 ||
                     trial->victims.claimant->engine->present_nodes.count <= SMALL_CLUSTER_NODES);

    for (size_t i = 0; i < count; i++)
        order[i] = &trial->victims.pieces.items[i];
    qsort(order, count, sizeof(*order), by_worth);
    index_steps(&trial->attempt.txn, &first_step_on);
    for (size_t i = 0; i < count; i++) {
        if (!victims_spare(&trial->victims, order[i], true))
            continue;

        bool spared = queues_have_room(trial->victims.claimant);

        if (spared && !still_fits(trial, order[i], &first_step_on)) {
            spared = may_move && place_again(trial);
            if (may_move)
                index_steps(&trial->attempt.txn, &first_step_on);
        }
        if (!spared)
            victims_spare(&trial->victims, order[i], false);
    }
}

static int by_pod_order(const void *a, const void *b)
{
    return order_pod_before(((const struct eviction *)a)->pod, ((const struct eviction *)b)->pod)
               ? -1
               : 1;
}

/* Whether each victim has somewhere else to run, in the order in which they will ask. */
static bool rehouse(struct trial *trial, struct claim_plan *claim)
{
    struct engine *engine = trial->attempt.txn.engine;

    if (claim->evictions.count > MOST_MOVED_PODS)
        return false;
    VEC_SORT(&claim->evictions, by_pod_order);
    VEC_EACH(eviction, &claim->evictions) {
        const struct pod_facts *facts = &eviction->pod->facts;
        if (!facts->recreated || workload_is_laid_out(engine, facts->workload))
            return false;

        struct spot spot = pick_spot(engine, facts->shape->base, VIEW_SOON, NULL);

        if (!spot.node)
            return false;
        txn_book(&trial->attempt.txn, spot.node, spot.shape, BOOK_PROMISED);
    }
    return true;
}

static bool is_within_quota(const struct workload *workload, total more)
{
    const struct queue *lane = workload->queue->lane;
    int64_t quota = lane->spec.allowances[METER_GPU].quota;

    return quota == AMOUNT_UNLIMITED || lane->usage.meters[METER_GPU].heading + more <= quota;
}

/* A large victim can take its queue so far down that a small one comes back within the quota, and
 * may then take a claimant that borrows. What the large one leaves over makes room for it instead,
 * unless it is choosy about where it lies. */
static bool would_be_struck_back(const struct trial *trial)
{
    const struct claimant *claimant = trial->victims.claimant;
    const struct bid *bid = claimant->bid;

    if (bid->workload->ticket || !bid->workload->preemptible ||
        is_within_quota(bid->workload, bid->request[METER_GPU]))
        return false;
    VEC_EACH(piece, &trial->victims.pieces) {
        const struct pod_facts *facts = &trial->victims.pods.items[piece->first]->facts;
        bool choosy = shape_has_hard_rules(facts->shape) || facts->shape->fraction.count ||
                      facts->workload->has_wishes;

        if (!piece->spared && piece->right.cause == EVICT_FOR_SHARE && facts->recreated && choosy &&
            piece->cost.gpus && is_within_quota(facts->workload, piece->cost.gpus) &&
            !pick_spot(claimant->engine, facts->shape->base, VIEW_SOON, NULL).node)
            return true;
    }
    return false;
}

enum outcome {
    OUTCOME_NO_ROOM,
    OUTCOME_NOT_REHOUSED,
    OUTCOME_PLANNED
};

/* How a try begins: with that victim, unless it is NULL, and past so many of the cheapest nodes. */
struct opening_move {
    struct pod *victim;
    size_t skipped;
    bool nodes_first; /* rather than the queues */
};

static enum outcome try_once(struct claimant *claimant, struct scout *scout,
                             struct opening_move opening, struct claim_plan *claim)
{
    SCOPED(trial) struct trial trial = {{claimant}, {{claimant->engine}, VIEW_SOON, &trial.plan}};

    claimant->lacking = 0;
    if (opening.victim && !victims_take(&trial.victims, opening.victim))
        return OUTCOME_NO_ROOM;

    /* Pods that are only moved free nothing in a queue. */
    if (claimant->actions & ACTION_MOVE && !queues_have_room(claimant))
        return OUTCOME_NO_ROOM;
    if ((!opening.nodes_first && !scout_clear_queues(&trial.victims)) ||
        !clear_nodes(&trial, scout, opening.skipped) || !scout_clear_queues(&trial.victims))
        return OUTCOME_NO_ROOM;
    if (!(claimant->actions & ACTION_WAIT))
        spare_victims(&trial);
    if (!keeps_rules(&trial) || would_be_struck_back(&trial))
        return OUTCOME_NO_ROOM;
    VEC_EACH(piece, &trial.victims.pieces) {
        for (size_t i = 0; i < piece->count && !piece->spared; i++)
            VEC_PUSH(&claim->evictions,
                     {trial.victims.pods.items[piece->first + i], piece->right.cause, piece->core});
    }
    claim->cost = victims_cost(&trial.victims, 0);
    claim->plan = trial.plan;
    trial.plan = (struct plan){0};
    return !(claimant->actions & ACTION_MOVE) || rehouse(&trial, claim) ? OUTCOME_PLANNED
                                                                        : OUTCOME_NOT_REHOUSED;
}

/* Keeps the cheaper of what it finds and *best, which is empty until something is found. */
static enum outcome improve(struct claimant *claimant, struct scout *scout,
                            struct opening_move opening, struct claim_plan *best)
{
    SCOPED(scout) struct scout fresh = {0};
    SCOPED(claim_plan) struct claim_plan next = {0};
    enum outcome outcome = try_once(claimant, scout ? scout : &fresh, opening, &next);

    if (outcome == OUTCOME_PLANNED &&
        (!best->plan.assignments.count || cost_compare(&next.cost, &best->cost) < 0)) {
        struct claim_plan worse = *best;

        *best = next;
        next = worse;
    }
    return outcome;
}

static int64_t gpus_at_stake(const struct pod *pod)
{
    return pod->facts.shape->request.basic[METER_GPU] / GPU_UNIT *
           (pod->set ? GREATER(pod->set->minimum, 1) : 1);
}

static int by_stake(const void *left, const void *right)
{
    const struct pod *a = *(struct pod *const *)left, *b = *(struct pod *const *)right;

    if (gpus_at_stake(a) != gpus_at_stake(b))
        return COMPARE(gpus_at_stake(b), gpus_at_stake(a));
    return order_pod_before(a, b) ? 1 : -1;
}

/* Whether the nodes would have the GPUs for the pods if everything went that might. */
static bool could_gain_enough(struct claimant *claimant)
{
    const struct bid *bid = claimant->bid;
    const struct shape *shape = bid->parts.items[0].run->shape;
    total pods = 0;

    if (bid->parts.count > 1 || shape->fraction.count || !shape->least[METER_GPU])
        return true;
    claimant->lacking = (1U << METER_COUNT) - 1;
    LIST_EACH(node, &claimant->engine->present_nodes, struct node, listed) {
        total room = account_room(node->accounts[METER_GPU], VIEW_SOON);

        if (node->devices.count)
            return true;
        LIST_EACH(pod, &node->pods, struct pod, on_node) {
            if (victims_quote(claimant, pod).tier != TIER_NO_RIGHT)
                room += pod->facts.shape->request.basic[METER_GPU];
        }
        pods += GREATER(room, 0) / shape->least[METER_GPU];
        if (pods >= bid->parts.items[0].count)
            return true;
    }
    return false;
}

/* Taking the cheapest for each pod in turn can use up a queue's excess on victims that do not
 * suffice, or miss one victim that makes room for several pods. So each victim is tried as the
 * first. */
static void try_each_victim_first(struct claimant *claimant, struct claim_plan *best)
{
    struct engine *engine = claimant->engine;
    VEC(struct pod *) victims = {0};

    if (!could_gain_enough(claimant))
        return;
    claimant->lacking = 0;

    SCOPED(suspects) struct suspects suspects = rights_suspects(claimant);

    VEC_EACH(pod, &suspects.pods) {
        if (victims_quote(claimant, *pod).tier != TIER_NO_RIGHT)
            VEC_PUSH(&victims, *pod);
    }
    VEC_SORT(&victims, by_stake);

    bool limited = !queues_have_room(claimant);
    uint64_t last_step = engine->steps + MOST_OPENING_STEPS;

    for (size_t i = 0; i < victims.count && engine->steps < last_step; i++) {
        for (int nodes_first = 0; nodes_first <= limited; nodes_first++)
            improve(claimant, NULL,
                    (struct opening_move){victims.items[i], .nodes_first = nodes_first}, best);
    }
    VEC_RELEASE(&victims);
}

bool claim_search(struct claimant *claimant, struct scout *scout, struct claim_plan *claim)
{
    const struct bid *bid = claimant->bid;
    bool lone = bid->pod_count == 1 && queues_have_room(claimant);
    SCOPED(scout) struct scout own = {0};
    size_t skipped = 0;

    claim->plan.assignments.count = 0;

    /* What a scout learns halfway through a gang's trial does not hold after it. */
    enum outcome outcome =
        improve(claimant, lone ? (scout ? scout : &own) : NULL, (struct opening_move){0}, claim);

    /* A scout that is kept has already dropped the nodes that earlier tries passed over. */
    while (outcome == OUTCOME_NOT_REHOUSED && ++skipped < MOST_FIRST_NODES)
        outcome = improve(claimant, own.shape ? &own : NULL,
                          (struct opening_move){.skipped = own.shape ? 1 : skipped}, claim);
    if (!lone && bid->pod_count <= SMALL_GANG_PODS &&
        !(claimant->actions & (ACTION_WAIT | ACTION_MOVE)) &&
        (outcome != OUTCOME_PLANNED ||
         claimant->engine->present_nodes.count <= SMALL_CLUSTER_NODES))
        try_each_victim_first(claimant, claim);
    return claim->plan.assignments.count > 0;
}

void claim_plan_release(struct claim_plan *claim)
{
    plan_release(&claim->plan);
    VEC_RELEASE(&claim->evictions);
}

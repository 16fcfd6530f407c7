#include "engine/preemption.h"

#include "engine/domain_candidates.h"
#include "engine/engine.h"

/* Beyond this many victims the nodes are tried only each time that their number has doubled. */
enum {
    FEW_VICTIMS = 64
};

/* Of trying domains one by one. */
enum {
    MOST_DOMAIN_STEPS = 2000000
};

struct pass {
    struct offer *offer;
    struct candidates *candidates;
    bool may_borrow;
    VEC(struct candidate_ticket *) taken;
};

static void book_leaving(struct engine *engine, const struct pod *pod, int sign)
{
    engine->steps++;
    node_book(engine, pod->facts.node, pod->facts.shape, BOOK_LEAVING, sign);
}

static void lift(struct engine *engine, struct candidate_ticket *candidate, bool taken)
{
    const struct ticket *ticket = candidate->ticket;

    candidate->taken = taken;
    ticket_lift(ticket, taken ? 1 : -1);
    LIST_EACH(pod, &ticket->workload.pods, struct pod, member) {
        if (pod->facts.state == POD_PLACED)
            book_leaving(engine, pod, taken ? 1 : -1);
    }
}

static bool take_next(struct pass *pass)
{
    struct candidate_ticket *candidate = candidates_next(pass->candidates);

    if (!candidate)
        return false;
    lift(pass->offer->engine, candidate, true);
    VEC_PUSH(&pass->taken, candidate);
    return true;
}

static bool quota_fits(const struct ticket *ticket, bool may_borrow)
{
    VEC_EACH(charge, &ticket->charges) {
        const struct quota_account *account = charge->account;

        if (charge->amount > quota_available(account, VIEW_SOON) ||
            (!may_borrow && account->used[VIEW_SOON] + charge->amount > account->nominal))
            return false;
    }
    return true;
}

static bool has_divided_borrowers(const struct engine *engine)
{
    VEC_EACH(entry, &engine->top.children) {
        const struct queue *root = *entry;

        METER_EACH(meter) {
            const struct use *use = &root->usage.meters[meter];
            int64_t quota = root->spec.allowances[meter].quota;

            if (!root->quota && use->heading > use->firm &&
                (quota == AMOUNT_UNLIMITED || use->heading > quota))
                return engine->policy.reclaim;
        }
    }
    return false;
}

/* Takes nodes from the borrowers of divided queues, if the ticket is within its guarantee. */
static bool take_from_divided(struct pass *pass)
{
    struct offer *offer = pass->offer;

    if (!offer->ticket->charges.count || !quota_fits(offer->ticket, false) ||
        !has_divided_borrowers(offer->engine))
        return false;

    struct claimant claimant = claimant_of(offer->engine, &offer->bid);
    SCOPED(claim_plan) struct claim_plan claim = {0};

    claimant.actions = ACTION_RECLAIM | ACTION_LAST_RESORT;
    if (!claim_search(&claimant, NULL, &claim))
        return false;
    VEC_EACH(eviction, &claim.evictions) {
        book_leaving(offer->engine, eviction->pod, 1);
        VEC_PUSH(&offer->evictions, *eviction);
    }
    plan_release(&offer->plan);
    offer->plan = claim.plan;
    claim.plan = (struct plan){0};
    pass->may_borrow = false;
    return true;
}

static bool clear_nodes(struct pass *pass)
{
    struct offer *offer = pass->offer;
    size_t for_quota = pass->taken.count;

    if (offer_place(offer, VIEW_SOON))
        return true;
    offer->lacks_room = true;
    if (take_from_divided(pass))
        return true;
    while (take_next(pass)) {
        size_t more = pass->taken.count > FEW_VICTIMS ? pass->taken.count : 0;

        while (more && take_next(pass))
            more--;
        if (offer_place(offer, VIEW_SOON))
            return true;
    }
    return pass->taken.count > for_quota && take_from_divided(pass);
}

static bool runs_on(const struct ticket *ticket, const struct map *nodes)
{
    LIST_EACH(pod, &ticket->workload.pods, struct pod, member) {
        if (pod->facts.state == POD_PLACED && map_get(nodes, pod->facts.node->name))
            return true;
    }
    return false;
}

static void index_nodes(const struct plan *plan, struct map *nodes)
{
    map_release(nodes);
    VEC_EACH(assignment, &plan->assignments)
        map_put(nodes, assignment->spot.node->name, assignment->spot.node);
}

/* Places the pods afresh, or leaves them where they were. */
static bool place_again(struct offer *offer, struct map *nodes)
{
    struct plan former = offer->plan;

    offer->plan = (struct plan){0};
    if (offer_place(offer, VIEW_SOON)) {
        plan_release(&former);
        index_nodes(&offer->plan, nodes);
        return true;
    }
    plan_release(&offer->plan);
    offer->plan = former;
    return false;
}

static void give_back(struct pass *pass)
{
    struct offer *offer = pass->offer;
    SCOPED(map) struct map nodes = {0};

    index_nodes(&offer->plan, &nodes);
    for (size_t i = pass->taken.count; i-- > 0;) {
        struct candidate_ticket *candidate = pass->taken.items[i];

        lift(offer->engine, candidate, false);
        if (!quota_fits(offer->ticket, pass->may_borrow) ||
            (runs_on(candidate->ticket, &nodes) && !place_again(offer, &nodes)))
            lift(offer->engine, candidate, true);
    }
}

static bool run_pass(struct candidates *candidates, bool may_borrow)
{
    struct offer *offer = candidates->offer;
    struct pass pass = {offer, candidates, may_borrow};

    candidates_begin(candidates, may_borrow);
    while (!quota_fits(offer->ticket, may_borrow) && take_next(&pass))
        continue;

    bool found = quota_fits(offer->ticket, may_borrow) && clear_nodes(&pass);

    if (found) {
        give_back(&pass);
        offer->borrow_level = offer_borrow_level(offer);
    }
    VEC_EACH(entry, &pass.taken) {
        struct candidate_ticket *candidate = *entry;

        if (!candidate->taken)
            continue;
        lift(offer->engine, candidate, false);
        if (found)
            VEC_PUSH(&offer->ousted, {candidate->ticket, candidate->cause});
    }
    VEC_EACH(eviction, &offer->evictions)
        book_leaving(offer->engine, eviction->pod, -1);
    VEC_RELEASE(&pass.taken);
    return found;
}

/* What an offer's victims lose. */
struct loss {
    bool of_own_queue;
    int64_t priority, pods; /* the highest, and in all */
};

static struct loss loss_of(const struct offer *offer)
{
    struct loss loss = {.priority = INT64_MIN, .pods = offer->evictions.count};

    VEC_EACH(ousting, &offer->ousted) {
        const struct workload *victim = &ousting->ticket->workload;

        loss.of_own_queue |= victim->queue == offer->ticket->workload.queue;
        loss.priority = GREATER(loss.priority, victim->priority);
        loss.pods += (int64_t)victim->pods.count;
    }
    return loss;
}

static bool is_less(struct loss a, struct loss b)
{
    if (a.of_own_queue != b.of_own_queue)
        return b.of_own_queue;
    return a.priority != b.priority ? a.priority < b.priority : a.pods < b.pods;
}

/* The plain pass, unless one within a single domain loses less. */
static bool run_best_pass(struct candidates *all, bool may_borrow)
{
    struct offer *offer = all->offer;
    bool found = run_pass(all, may_borrow);

    if (!offer->lacks_room || (found && !offer->ousted.count))
        return found;

    SCOPED(candidates_by_domain) struct candidates_by_domain domains = candidates_by_domain_of(all);
    struct candidates *best = found ? all : NULL;
    struct loss least = loss_of(offer);
    uint64_t last_step = offer->engine->steps + MOST_DOMAIN_STEPS;

    if (!domains.list.count)
        return found;
    VEC_EACH(domain, &domains.list) {
        offer->ousted.count = offer->evictions.count = 0;
        if (offer->engine->steps < last_step && run_pass(&domain->candidates, may_borrow) &&
            (!best || is_less(loss_of(offer), least))) {
            best = &domain->candidates;
            least = loss_of(offer);
        }
    }
    offer->ousted.count = offer->evictions.count = 0;
    return best && run_pass(best, may_borrow);
}

bool preemption_allows(const struct engine *engine, const struct quota_charge *charge)
{
    const struct quota_account *account = charge->account;
    const struct quota_rules *rules = &account->queue->quota->spec.rules;
    const struct queue *holder = quota_holder(account, charge->amount);

    return charge->amount <= account->nominal || (holder && holder != holder->quota->root) ||
           rules->preempts_to_borrow ||
           (engine->policy.fair_sharing.enabled && rules->within_cohort);
}

static bool has_reach(const struct ticket *ticket)
{
    const struct quota_rules *rules = &ticket->workload.queue->quota->spec.rules;

    return rules->within_queue || rules->within_cohort;
}

bool preemption_has_prospect(struct engine *engine, const struct ticket *ticket, bool lacks_room)
{
    return has_reach(ticket) || ticket->resumes_claim ||
           (lacks_room && has_divided_borrowers(engine));
}

/* At first only the accounts that it lacks are contested. Where the nodes are short, all are. */
static bool contest(struct candidates *candidates, bool all)
{
    const struct offer *offer = candidates->offer;
    size_t former = candidates->contested.count;
    bool allowed = true;

    candidates->contested.count = 0;
    VEC_EACH(charge, &offer->ticket->charges) {
        if (all || charge->amount > quota_available(charge->account, VIEW_SOON)) {
            VEC_PUSH(&candidates->contested, *charge);
            allowed &= preemption_allows(offer->engine, charge);
        }
    }
    return allowed && candidates->contested.count > former;
}

bool preemption_search(struct offer *offer)
{
    struct engine *engine = offer->engine;
    const struct ticket *ticket = offer->ticket;
    SCOPED(candidates) struct candidates candidates = {offer};
    bool has_quota = quota_fits(ticket, true);

    /* Work that could evict takes the room that is on its way instead. */
    if (has_quota && offer_place(offer, VIEW_SOON))
        return has_reach(ticket) || ticket->resumes_claim ||
               (engine->victims_gone_by_ms > engine->now_ms && quota_fits(ticket, false));
    offer->lacks_room |= has_quota;
    if (!rights_may_evict_at_all(engine, &ticket->workload))
        return false;
    for (int all = has_quota; all <= offer->lacks_room; all++) {
        bool may_borrow[2];

        if (!contest(&candidates, all))
            continue;
        candidates_gather(&candidates);
        for (size_t i = 0, passes = candidates_passes(&candidates, may_borrow); i < passes; i++) {
            if (run_best_pass(&candidates, may_borrow[i]))
                return true;
        }
    }
    return false;
}

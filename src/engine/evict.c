#include "engine/evict.h"

#include "engine/admission.h"
#include "engine/depth.h"
#include "engine/engine.h"
#include "engine/order.h"

/* A sweep is followed by a pause of a millisecond for so many steps, which keeps searches that keep
 * failing to about a tenth of a core. Time spent idle counts toward it, up to a point. */
enum {
    STEPS_PER_PAUSED_MS = 2000,
    MOST_SAVED_REST_MS = 500
};
/* So few lines are all looked at again after every claim. */
enum {
    FEW_LINES = 64
};

static void send_off(struct engine *engine, struct pod *pod, int64_t at_ms)
{
    struct pod_facts facts = pod->facts;

    facts.state = POD_LEAVING;
    facts.evicted = true;
    facts.gone_by_ms = at_ms + facts.grace_ms;
    engine->last_gone_by_ms = GREATER(engine->last_gone_by_ms, facts.gone_by_ms);
    engine->victims_gone_by_ms = GREATER(engine->victims_gone_by_ms, facts.gone_by_ms);
    if (facts.budget)
        facts.budget->taken++;
    pod_set(engine, pod, &facts);
}

/* A ticket goes at once, and what it takes beyond the cap delays the evictions after it. */
static void oust(struct engine *engine, struct ticket *ticket)
{
    ticket_move(engine, ticket, TICKET_LEAVING);
    LIST_EACH(pod, &ticket->workload.pods, struct pod, member) {
        if (pod->facts.state == POD_PLACED) {
            engine_take_eviction_slot(engine);
            send_off(engine, pod, engine->now_ms);
        }
    }
}

static void evict(struct engine *engine, struct eviction eviction, struct decision *decision)
{
    eviction.not_before_ms = engine_take_eviction_slot(engine);

    /* A gang goes at one time, and what it takes beyond the cap delays the evictions after it. */
    if (eviction.core && decision->evicted.count) {
        const struct eviction *previous = &VEC_LAST(&decision->evicted);

        if (previous->core && previous->pod->facts.workload == eviction.pod->facts.workload)
            eviction.not_before_ms = previous->not_before_ms;
    }
    send_off(engine, eviction.pod, eviction.not_before_ms);
    VEC_PUSH(&decision->evicted, eviction);
}

void evict_for(struct engine *engine, struct workload *claimant, const struct eviction *evictions,
               size_t count, struct decision *decision)
{
    int depth = engine_cascade_depth(engine, claimant) + 1;

    decision->claimant = claimant;
    engine->last_gone_by_ms = engine->now_ms;
    for (const struct eviction *eviction = evictions; count--; eviction++) {
        struct workload *victim = eviction->pod->facts.workload;

        engine_set_cascade_depth(engine, victim, depth);
        if (!victim->ticket)
            evict(engine, *eviction, decision);
        else if (!decision->ousted.count || VEC_LAST(&decision->ousted).ticket != victim->ticket)
            VEC_PUSH(&decision->ousted, {victim->ticket, eviction->cause});
    }
    /* Last, since their seats are among the pods above. */
    VEC_EACH(ousting, &decision->ousted) {
        engine_set_cascade_depth(engine, &ousting->ticket->workload, depth);
        oust(engine, ousting->ticket);
    }
}

void evict_commit(struct engine *engine, const struct bid *bid, const struct claim_plan *claim,
                  struct decision *decision)
{
    evict_for(engine, bid->workload, claim->evictions.items, claim->evictions.count, decision);
    hold_make(engine, bid, &claim->plan)->cost_evictions = claim->evictions.count > 0;
}

/* Room that is on its way is promised even to these, whether or not they may evict. What victims
 * leave over goes to entitled work first, or a claimant's elastic pods would take it only to lose
 * it. */
static bool may_wait_for_leavers(const struct claimant *claimant)
{
    const struct workload *workload = claimant->bid->workload;

    return holds_block(workload) || workload->stage == STAGE_BROKEN ||
           (claimant->engine->victims_gone_by_ms > claimant->engine->now_ms && claimant->entitled &&
            depth_allows(claimant->engine, claimant->bid, DEPTH_ALLOCATE));
}

bool evict_has_prospect(struct engine *engine, const struct line *line)
{
    const struct bid *bid = line_head(line);

    if (line->key.lane->fault || bid->workload->ticket)
        return false;

    struct claimant claimant = claimant_of(engine, bid);

    return may_wait_for_leavers(&claimant) ||
           (rights_prospects(&claimant) && rights_may_evict(&claimant));
}

static void wake_prospects(struct engine *engine)
{
    LIST_EACH(line, &engine->lines, struct line, listed) {
        if (line->parked.list && evict_has_prospect(engine, line))
            line_wake(engine, line);
    }
}

static struct scout *scout_for(struct engine *engine, struct line *line, size_t pass)
{
    if (!line->scouts || line->scouts_sweep != engine->sweeps) {
        line_forget_scouts(line);
        line->scouts = xcalloc(LINE_SCOUTS, sizeof(*line->scouts));
        line->scouts_sweep = engine->sweeps;
    }
    return &line->scouts[pass];
}

/* Preemption that takes a lane beyond its entitlement invites a reclaim, whose victim may preempt
 * in turn. That ring is cut short here, well before CASCADE_LIMIT would end it. Nor may work go
 * beyond in room that lesser work won while it waited, which it had no right to win itself.
 * Work that its quota would cover in place of lesser work is exempt. */
static bool feeds_a_ring(const struct claimant *claimant, const struct claim_plan *claim)
{
    const struct workload *workload = claimant->bid->workload;
    const struct queue *lane = workload->queue->lane;
    total growth = claimant->bid->request[claimant->primary];
    bool suspect = engine_cascade_depth(claimant->engine, workload) > 1;

    VEC_EACH(eviction, &claim->evictions) {
        if (eviction->cause != EVICT_FOR_PRIORITY)
            return false;
        growth -= eviction->pod->facts.shape->request.basic[claimant->primary];
        suspect |= eviction->pod->won_ms >= bid_waiting_since_ms(claimant->bid);
    }
    return suspect && growth > 0 &&
           lane->usage.meters[claimant->primary].heading + growth >
               queue_entitlement(lane, claimant->primary, false) &&
           !rights_could_shed(claimant->engine, claimant->bid);
}

static bool search_by_both_rights(const struct claimant *plain, struct claim_plan *claim)
{
    if (!rights_could_shed(plain->engine, plain->bid))
        return false;

    struct claimant claimant = claimant_shedding(plain->engine, plain->bid);

    claimant.actions = ACTION_PREEMPT | ACTION_RECLAIM | ACTION_LAST_RESORT;
    return rights_prospects(&claimant) & ACTION_RECLAIM && claim_search(&claimant, NULL, claim);
}

static bool search_by_right(struct engine *engine, struct line *line, struct claimant *claimant,
                            struct claim_plan *claim)
{
    unsigned open = rights_may_evict(claimant) ? rights_prospects(claimant) : 0;
    unsigned first = engine->policy.preempt_first ? ACTION_PREEMPT : ACTION_RECLAIM;
    const unsigned passes[LINE_SCOUTS] = {open & first, open & ~first,
                                          open & ACTION_RECLAIM ? open | ACTION_LAST_RESORT : 0};

    if ((open || may_wait_for_leavers(claimant)) &&
        placement_plan(engine, claimant->bid, VIEW_SOON, &claim->plan))
        return true;
    for (size_t pass = 0; pass < LINE_SCOUTS; pass++) {
        claimant->actions = passes[pass];
        if (passes[pass] && claim_search(claimant, scout_for(engine, line, pass), claim) &&
            !feeds_a_ring(claimant, claim))
            return true;
    }
    return open & ACTION_PREEMPT && search_by_both_rights(claimant, claim);
}

/* Reserved pods were booked during the search, and so passed for company, or evened out a spread.
 * A claim that counts on them could never start. */
static bool keeps_rules_unaided(struct engine *engine, const struct claim_plan *claim)
{
    SCOPED(txn) struct txn txn = {engine};
    size_t count = claim->plan.assignments.count;
    AUTO_FREE struct spot *spots = xcalloc(count + 1, sizeof(*spots));

    VEC_EACH(eviction, &claim->evictions)
        txn_book(&txn, eviction->pod->facts.node, eviction->pod->facts.shape, BOOK_LEAVING);
    for (size_t i = 0; i < count; i++)
        spots[i] = claim->plan.assignments.items[i].spot;
    return spots_keep_rules(engine, spots, count);
}

bool evict_claim(struct engine *engine, struct line *line, struct decision *decision)
{
    const struct bid *bid = line_head(line);
    struct claimant claimant = claimant_of(engine, bid);
    SCOPED(claim_plan) struct claim_plan claim = {0};
    uint64_t steps = engine->steps;

    /* A ticket has made its claim by the time that it has pods. */
    if (bid->workload->ticket)
        return false;

    bool imposed = reservations_impose(engine, bid, true, 1) != NULL;
    bool found = search_by_right(engine, line, &claimant, &claim);

    reservations_impose(engine, bid, true, -1);
    if (!found || (imposed && !keeps_rules_unaided(engine, &claim))) {
        engine->wasted_steps += engine->steps - steps;
        return false;
    }

    bool changes_prospects = claim.evictions.count && (claim.cost.gpus > bid->request[METER_GPU] ||
                                                       engine->lines.count <= FEW_LINES);

    evict_commit(engine, bid, &claim, decision);
    if (changes_prospects) {
        engine_settle_accounts(engine);
        wake_prospects(engine);
    }
    return true;
}

void engine_sweep_at(struct engine *engine, int64_t at_ms)
{
    engine->sweep_at_ms = LESSER(engine->sweep_at_ms, at_ms);
}

bool evict_sweep(struct engine *engine)
{
    int64_t rested_ms = engine->swept_ms + (int64_t)(engine->wasted_steps / STEPS_PER_PAUSED_MS);
    uint64_t steps = engine->steps;

    if (!engine->sweep_wanted && engine->now_ms < engine->sweep_at_ms)
        return false;
    if (engine->now_ms < rested_ms && engine->now_ms >= engine->swept_ms) {
        engine->sweep_wanted = false;
        engine->sweep_at_ms = rested_ms;
        return false;
    }
    engine->sweep_wanted = false;
    engine->sweep_at_ms = NEVER;
    engine->swept_ms =
        LESSER(GREATER(rested_ms, engine->now_ms - MOST_SAVED_REST_MS), engine->now_ms);
    engine->sweeps++;
    reservations_refresh(engine);
    LIST_EACH(line, &engine->lines, struct line, listed)
        line_forget_scouts(line);
    wake_prospects(engine);
    admission_sweep(engine);
    engine->wasted_steps = engine->steps - steps;
    return true;
}

static bool budgets_allow_all(const struct workload *workload)
{
    bool allowed = true;

    for (int sign = 1; sign >= -1; sign -= 2) {
        LIST_EACH(pod, &workload->pods, struct pod, member) {
            struct budget *budget = pod->facts.state == POD_PLACED ? pod->facts.budget : NULL;

            if (budget)
                allowed &= (budget->taken += sign) <= budget->allowed || sign < 0;
        }
    }
    return allowed;
}

bool evict_broken_gang(struct engine *engine, struct decision *decision)
{
    if (engine->policy.paused)
        return false;
    LIST_EACH(workload, &engine->broken_workloads, struct workload, broken) {
        int64_t grace_ms = workload->terms.gang_grace_ms;

        grace_ms = grace_ms == INHERITED ? engine->policy.gang_grace_ms : grace_ms;
        if (workload->terms.timed_out)
            grace_ms = 0;
        else if (grace_ms == NEVER || workload->queue->fault ||
                 !engine->policy.release_broken_gangs)
            continue;

        int64_t due_ms = GREATER(workload->broken_ms + grace_ms, engine_next_eviction_ms(engine));

        if (due_ms > engine->now_ms) {
            engine_sweep_at(engine, due_ms);
        } else if (workload->terms.timed_out == TIME_OUT_FORCED || budgets_allow_all(workload)) {
            LIST_EACH(pod, &workload->pods, struct pod, member) {
                if (pod->facts.state == POD_PLACED)
                    evict(engine,
                          (struct eviction){
                              pod, workload->terms.timed_out ? EVICT_TIMED_OUT : EVICT_BROKEN_GANG,
                              .core = true},
                          decision);
            }
            return true;
        }
    }
    return false;
}

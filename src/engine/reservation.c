#include "engine/reservation.h"

#include "engine/depth.h"
#include "engine/engine.h"
#include "engine/order.h"

enum {
    MOST_RESERVATIONS = 8,
    /* A refresh that takes more steps than this is not repeated at every change. */
    CHEAP_STEPS = 20000,
    MOST_STEPS = 2000000,
};
#define COSTLY_REFRESH_INTERVAL_MS (30 * SECOND_MS)

/* Whether the request stays within every quota or entitlement on its path, counted from `held`. */
static bool path_within(const struct bid *bid, bool by_quota, bool with_held)
{
    for (const struct queue *queue = bid->workload->queue->lane; queue->parent;
         queue = queue->parent) {
        METER_EACH(meter) {
            const struct allowance *allowance = &queue->spec.allowances[meter];
            int64_t bound = by_quota ? allowance->quota : queue_entitlement(queue, meter, false);
            total held = with_held ? queue->usage.meters[meter].heading : 0;

            if (bid->request[meter] && !allowance->quota_waived && bound != AMOUNT_UNLIMITED &&
                held + bid->request[meter] > bound)
                return false;
        }
    }
    return true;
}

static bool is_subordinate(const struct bid *bid, const struct reservation *reservation)
{
    const struct workload *own = bid->workload, *holder = reservation->workload;
    bool younger = bid->first_pod->facts.age > reservation->age;

    if (own->queue == holder->queue)
        return own->priority < holder->priority || (own->priority == holder->priority && younger);
    if (!reservation->entitled)
        return false;
    if (path_within(bid, true, true))
        return reservation->guaranteed && younger;
    return younger || !path_within(bid, false, true);
}

static bool can_be_evicted_in_time(const struct engine *engine, const struct bid *bid,
                                   const struct reservation *reservation)
{
    const struct workload *own = bid->workload, *holder = reservation->workload;
    bool same_lane = own->queue == holder->queue;
    int64_t safe_ms = rights_min_runtime_ms(engine, holder->queue->lane, own->queue->lane);
    int meter = 0;

    while (meter < METER_COUNT - 1 && !reservation->request[meter])
        meter++;
    if (!own->preemptible || engine->policy.paused || bid->first_pod->facts.budget ||
        (safe_ms && (reservation->expected_ms == NEVER ||
                     engine->now_ms + safe_ms > reservation->expected_ms)))
        return false;

    bool as_loan = own->age > holder->age && bid->request[meter] < reservation->request[meter];

    if (same_lane)
        return engine->policy.preempt && (as_loan || own->priority < holder->priority);
    return engine->policy.reclaim && !path_within(bid, true, true) &&
           (as_loan || reservation->guaranteed || !path_within(bid, false, true));
}

static bool bars(const struct engine *engine, const struct bid *bid,
                 const struct reservation *reservation, bool evicts)
{
    int64_t limit_ms = bid->limit_ms;

    return is_subordinate(bid, reservation) &&
           (!limit_ms || reservation->expected_ms == NEVER ||
            engine->now_ms + limit_ms > reservation->expected_ms) &&
           (evicts || !can_be_evicted_in_time(engine, bid, reservation));
}

static void book(struct engine *engine, const struct reservation *reservation, int sign)
{
    const struct workload *workload = reservation->workload;

    VEC_EACH(pod, &reservation->pods) {
        node_book(engine, pod->node, pod->shape, BOOK_PROMISED, sign);
        queue_shift(workload->queue->lane, pod->shape, workload->preemptible, sign);
    }
}

const struct reservation *reservations_impose(struct engine *engine, const struct bid *bid,
                                              bool evicts, int sign)
{
    const struct reservation *first = NULL;

    /* All are judged before any is booked, since booking changes what the queues hold. */
    LIST_EACH(reservation, &engine->reservations, struct reservation, link) {
        if (sign > 0)
            reservation->imposed = !bid->workload->reservation && !bid->workload->ticket &&
                                   bars(engine, bid, reservation, evicts);
    }
    LIST_EACH(reservation, &engine->reservations, struct reservation, link) {
        if (reservation->imposed) {
            book(engine, reservation, sign);
            first = first ? first : reservation;
        }
    }
    return first;
}

void reservation_drop(struct engine *engine, struct reservation *reservation)
{
    if (!reservation)
        return;
    VEC_EACH(pod, &reservation->pods) {
        node_drop(engine, pod->node);
        shape_drop(engine, pod->shape);
    }
    reservation->workload->reservation = NULL;
    list_add(&engine->changed_workloads, &reservation->workload->changed);
    list_remove(&reservation->link);
    VEC_RELEASE(&reservation->pods);
    free(reservation);
    engine->reservations_version++;
    engine->reserve_again_ms = 0;
}

static bool lane_has_reservation(const struct engine *engine, const struct queue *queue)
{
    LIST_EACH(reservation, &engine->reservations, struct reservation, link) {
        if (reservation->workload->queue == queue)
            return true;
    }
    return false;
}

static void try_to_reserve(struct engine *engine, const struct bid *bid)
{
    struct reservation *reservation = NEW(struct reservation);
    SCOPED(claim_plan) struct claim_plan claim = {0};

    *reservation = (struct reservation){bid->workload, .age = bid->first_pod->facts.age,
                                        .guaranteed = path_within(bid, true, true),
                                        .entitled = path_within(bid, false, true)};
    memcpy(reservation->request, bid->request, sizeof(bid->request));
    bid->workload->reservation = reservation;

    struct claimant claimant = claimant_of(engine, bid);

    claimant.actions = ACTION_WAIT | (engine->policy.paused ? 0 : rights_prospects(&claimant));
    LIST_EACH(earlier, &engine->reservations, struct reservation, link)
        book(engine, earlier, 1);

    bool found = claim_search(&claimant, NULL, &claim);

    LIST_EACH(earlier, &engine->reservations, struct reservation, link)
        book(engine, earlier, -1);
    if (!found) {
        free(STEAL(bid->workload->reservation));
        return;
    }
    reservation->expected_ms = claim.cost.ready_ms;
    VEC_EACH(assignment, &claim.plan.assignments) {
        VEC_PUSH(&reservation->pods, {assignment->spot.node, shape_share(assignment->spot.shape)});
        assignment->spot.node->users++;
        reservation->expected_ms =
            GREATER(reservation->expected_ms, node_last_leaver_ms(assignment->spot.node));
    }
    list_add(&engine->reservations, &reservation->link);
    list_add(&engine->changed_workloads, &bid->workload->changed);
}

static bool starves(struct engine *engine, struct line *line)
{
    const struct bid *bid = line_head(line);
    int64_t from_ms = bid_waiting_since_ms(bid) + engine->policy.reserve_after_ms;

    if (!bid->completes || bid->workload->ticket || line->key.lane->fault ||
        holds_block(bid->workload) || !depth_allows(engine, bid, DEPTH_RESERVE))
        return false;
    if (from_ms > engine->now_ms)
        engine_sweep_at(engine, from_ms);
    return from_ms <= engine->now_ms && path_within(bid, false, false);
}

static uint64_t fingerprint(const struct engine *engine)
{
    uint64_t hash = 0;

    LIST_EACH(reservation, &engine->reservations, struct reservation, link) {
        hash = hash_string(hash, reservation->workload->name);
        hash = hash_number(hash, (uint64_t)reservation->expected_ms);
        hash = hash_number(hash, 2U * reservation->guaranteed + reservation->entitled);
        VEC_EACH(pod, &reservation->pods)
            hash = hash_number(hash, pod->node->name_hash);
    }
    return hash;
}

void reservations_refresh(struct engine *engine)
{
    VEC(struct bid *) starving = {0};
    uint64_t former = fingerprint(engine), version = engine->reservations_version,
             steps = engine->steps;

    LIST_EACH(line, &engine->lines, struct line, listed) {
        if (engine->policy.reserve && starves(engine, line))
            VEC_PUSH(&starving, line_head(line));
    }
    if (engine->now_ms < engine->reserve_again_ms) {
        engine_sweep_at(engine, engine->reserve_again_ms);
        VEC_RELEASE(&starving);
        return;
    }
    LIST_EACH(reservation, &engine->reservations, struct reservation, link)
        reservation_drop(engine, reservation);
    VEC_SORT(&starving, order_compare_bids);
    VEC_EACH(bid, &starving) {
        if (engine->reservations.count < MOST_RESERVATIONS && engine->steps - steps < MOST_STEPS &&
            !lane_has_reservation(engine, (*bid)->workload->queue))
            try_to_reserve(engine, *bid);
    }
    VEC_RELEASE(&starving);
    engine->reservations_version = version + (fingerprint(engine) != former);
    if (engine->steps - steps > CHEAP_STEPS)
        engine->reserve_again_ms = engine->now_ms + COSTLY_REFRESH_INTERVAL_MS;
}

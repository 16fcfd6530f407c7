#include "engine/rights.h"

#include "engine/depth.h"
#include "engine/engine.h"

static const struct right no_right = {.tier = TIER_NO_RIGHT};

static int64_t bound_of(const struct queue *queue, enum meter meter, enum bound bound)
{
    return bound == BOUND_QUOTA ? queue->spec.allowances[meter].quota
                                : queue_entitlement(queue, meter, bound == BOUND_PLAIN_SHARE);
}

static bool within(const struct queue *queue, enum meter meter, enum bound bound, total request)
{
    int64_t amount = bound_of(queue, meter, bound);

    return amount == AMOUNT_UNLIMITED || queue->usage.meters[meter].heading + request <= amount;
}

/* A bit for each meter in which the queue may claim under that bound. */
static unsigned meters_within(const struct queue *queue, const total *request, enum bound bound)
{
    enum bound share = bound == BOUND_QUOTA ? BOUND_SHARE : bound;
    unsigned meters = 0;
    bool so_far = true;

    METER_EACH(meter) {
        bool waived = queue->spec.allowances[meter].quota_waived;

        if (!request[meter])
            continue;
        if (!waived && !within(queue, meter, share, request[meter]))
            return 0;
        /* A waived quota is covered by an earlier one, but guarantees nothing by itself. */
        so_far &= bound == BOUND_QUOTA && waived ? meters != 0
                                                 : within(queue, meter, bound, request[meter]);
        meters |= (unsigned)so_far << meter;
    }
    return meters;
}

struct claimant claimant_of(struct engine *engine, const struct bid *bid)
{
    const struct workload *workload = bid->workload;
    struct claimant claimant = {engine, bid, .starving_ms = NEVER};
    unsigned below[BOUND_COUNT] = {~0U, ~0U, ~0U};
    bool without_surplus = true;

    while (claimant.primary < METER_COUNT - 1 && !bid->request[claimant.primary])
        claimant.primary++;
    if (workload->reservation && bid->completes)
        claimant.starving_ms = bid_waiting_since_ms(bid) + engine->policy.reserve_after_ms;
    engine->claim_serial++;
    for (struct queue *queue = workload->queue->lane; queue->parent; queue = queue->parent) {
        struct claim_marks *marks = &queue->parent->marks_of_claim;

        without_surplus &= within(queue, claimant.primary, BOUND_QUOTA, 0);
        *marks =
            (struct claim_marks){engine->claim_serial, queue, .without_surplus = without_surplus};
        for (int bound = 0; bound < BOUND_COUNT; bound++)
            marks->within[bound] = meters_within(queue, bid->request, bound) & below[bound];
        /* Below P, work may borrow what P is guaranteed. */
        below[BOUND_QUOTA] = below[BOUND_SHARE] =
            marks->within[BOUND_SHARE] | marks->within[BOUND_QUOTA];
        below[BOUND_PLAIN_SHARE] = marks->within[BOUND_PLAIN_SHARE];
        claimant.entitled = below[BOUND_SHARE] != 0;
    }
    return claimant;
}

static total beyond_quota(const struct bid *bid, enum meter meter)
{
    const struct queue *lane = bid->workload->queue->lane;
    const struct allowance *allowance = &lane->spec.allowances[meter];

    if (!bid->request[meter] || allowance->quota_waived ||
        within(lane, meter, BOUND_QUOTA, bid->request[meter]))
        return 0;
    return lane->usage.meters[meter].heading + bid->request[meter] - allowance->quota;
}

static void shift_path(struct queue *lane, const total *amounts, int sign)
{
    for (struct queue *queue = lane; queue; queue = queue->parent) {
        METER_EACH(meter)
            queue->usage.meters[meter].heading += sign * amounts[meter];
    }
}

bool rights_could_shed(struct engine *engine, const struct bid *bid)
{
    const struct queue *lane = bid->workload->queue->lane;
    total excess[METER_COUNT], lower[METER_COUNT] = {0}, any = 0;

    METER_EACH(meter)
        any += excess[meter] = beyond_quota(bid, meter);
    for (size_t i = 0; any && i < lane->evictable.slots.count; i++, engine->steps++) {
        const struct pod_facts *facts = &HEAP_AT(&lane->evictable, i, struct pod, slot)->facts;

        METER_EACH(meter) {
            if (facts->workload->priority < bid->workload->priority)
                lower[meter] += facts->shape->request.basic[meter];
        }
    }
    METER_EACH(meter) {
        if (!any || lower[meter] < excess[meter])
            return false;
    }
    return true;
}

struct claimant claimant_shedding(struct engine *engine, const struct bid *bid)
{
    total excess[METER_COUNT];

    METER_EACH(meter)
        excess[meter] = beyond_quota(bid, meter);
    shift_path(bid->workload->queue->lane, excess, -1);

    struct claimant claimant = claimant_of(engine, bid);

    shift_path(bid->workload->queue->lane, excess, 1);
    claimant.sheds = true;
    return claimant;
}

struct blocker claimant_blocker(const struct claimant *claimant)
{
    const struct bid *bid = claimant->bid;
    struct queue *lane = bid->workload->queue->lane;

    METER_EACH(meter) {
        if (claimant->sheds && beyond_quota(bid, meter))
            return (struct blocker){lane, meter, false, lane->usage.meters[meter].heading,
                                    lane->spec.allowances[meter].quota};
    }
    return queue_blocker(lane, bid->request, bid->workload->preemptible, VIEW_SOON);
}

/* Whether the queue is above its bound before the largest of its victims leaves, this
 * prey counted. */
static bool is_above(const struct queue *queue, enum meter meter, enum bound bound,
                     const struct prey *prey)
{
    const total *amounts = prey->amounts;
    total unstored = prey->may_be_running ? queue->usage.meters[meter].coming : 0;
    total largest = GREATER(queue->largest_victim[meter], amounts[meter]);

    if (!amounts[meter])
        return false;
    for (enum meter earlier = 0; bound == BOUND_QUOTA && earlier < meter; earlier++) {
        if (amounts[earlier] && queue->spec.allowances[meter].quota_waived)
            return false;
    }
    return !within(queue, meter, bound, largest - amounts[meter] - unstored);
}

static bool wins_by(const struct claimant *claimant, const struct queue *rival,
                    const struct prey *prey, enum bound bound)
{
    const unsigned *claimant_within = rival->parent->marks_of_claim.within;
    unsigned meters = claimant_within[bound] & (claimant->lacking | 1U << claimant->primary);
    bool guaranteed = claimant_within[BOUND_QUOTA] >> claimant->primary & 1;

    METER_EACH(meter) {
        if (meters >> meter & 1 && is_above(rival, meter, bound, prey))
            return true;
        /* What a quota guarantees yields in a later meter only to other work that it guarantees. */
        if (prey->amounts[meter] && !rival->spec.allowances[meter].quota_waived &&
            !is_above(rival, meter, BOUND_QUOTA, prey) &&
            !(guaranteed && claimant->bid->request[meter]))
            return false;
    }
    return false;
}

static bool could_take_turn(const struct claimant *claimant, const struct claim_marks *marks)
{
    return claimant->engine->policy.history.enabled && marks->without_surplus &&
           !marks->within[BOUND_SHARE];
}

static bool has_turn(const struct claimant *claimant, const struct queue *rival,
                     const struct prey *prey)
{
    const struct claim_marks *marks = &rival->parent->marks_of_claim;
    enum meter meter = claimant->primary;
    /* Judged halfway through the turn, or a light queue's turns would come too soon. */
    double half_turn = (double)claimant->bid->request[meter] *
                       (double)claimant->engine->policy.history.turn_ms / 2;

    return could_take_turn(claimant, marks) &&
           marks->child->spec.priority >= rival->spec.priority &&
           is_above(rival, meter, BOUND_SHARE, prey) &&
           queue_past_for_weight(marks->child, meter, half_turn) <
               queue_past_for_weight(rival, meter, 0);
}

static bool is_loan(const struct claimant *claimant, const struct prey *prey)
{
    return prey->started_ms >= claimant->starving_ms &&
           prey->pod->facts.workload->age > claimant->bid->workload->age &&
           prey->pod->facts.age > claimant->bid->first_pod->facts.age &&
           prey->amounts[claimant->primary] < claimant->bid->request[claimant->primary];
}

/* Whether the time has come. If not, the engine looks again when it has. */
static bool has_passed(struct engine *engine, int64_t at_ms)
{
    if (at_ms > engine->now_ms)
        engine_sweep_at(engine, at_ms);
    return at_ms <= engine->now_ms;
}

bool rights_has_started(struct engine *engine, int64_t won_ms)
{
    return !won_ms || has_passed(engine, won_ms + 1);
}

static enum tier tier_of_lane(const struct claimant *claimant, const struct prey *prey)
{
    const struct queue *lane = prey->pod->facts.workload->queue->lane;
    enum tier tier = TIER_GUARANTEED;

    METER_EACH(meter) {
        if (!((claimant->lacking | 1U << claimant->primary) >> meter & 1))
            continue;
        if (is_above(lane, meter, BOUND_SHARE, prey))
            return TIER_OVER_SHARE;
        if (is_above(lane, meter, BOUND_QUOTA, prey))
            tier = TIER_BORROWING;
    }
    return tier;
}

static struct queue *rival_above(const struct engine *engine, struct queue *lane)
{
    while (lane->parent->marks_of_claim.serial != engine->claim_serial)
        lane = lane->parent;
    return lane;
}

static struct right right_between_queues(const struct claimant *claimant, const struct prey *prey)
{
    struct engine *engine = claimant->engine;
    struct queue *rival = rival_above(engine, prey->pod->facts.workload->queue->lane);
    struct right right = {tier_of_lane(claimant, prey), EVICT_FOR_SHARE, rival};
    bool by_share = wins_by(claimant, rival, prey, BOUND_SHARE);
    int64_t turn_ends_ms = prey->started_ms + engine->policy.history.turn_ms;

    if (!by_share)
        right.tier = GREATER(right.tier, TIER_BORROWING);
    if (wins_by(claimant, rival, prey, BOUND_QUOTA))
        right.cause = EVICT_FOR_QUOTA;
    else if (by_share && wins_by(claimant, rival, prey, BOUND_PLAIN_SHARE))
        right.cause = EVICT_FOR_SHARE;
    else if (is_loan(claimant, prey) && rival->parent->marks_of_claim.within[BOUND_SHARE] &&
             is_above(rival, claimant->primary, BOUND_QUOTA, prey))
        right.cause = EVICT_LOAN;
    else if ((by_share || has_turn(claimant, rival, prey)) && turn_ends_ms <= engine->now_ms)
        right.cause = EVICT_FOR_TURN;
    else
        return no_right;
    return right.tier < TIER_GUARANTEED || claimant->actions & ACTION_LAST_RESORT ? right
                                                                                  : no_right;
}

static struct right right_over_ticket(const struct claimant *claimant, const struct ticket *ticket)
{
    unsigned meters = claimant->engine->top.marks_of_claim.within[BOUND_QUOTA] &
                      (claimant->lacking | 1U << claimant->primary);

    METER_EACH(meter) {
        if (meters >> meter & 1 && ticket->state == TICKET_HOLDING && ticket_borrows(ticket, meter))
            return (struct right){TIER_OVER_SHARE, EVICT_FOR_QUOTA};
    }
    return no_right;
}

/* The ticket is known to be within its quota. An unlimited quota stands for those below it. */
static struct right right_of_ticket(const struct claimant *claimant, const struct prey *prey)
{
    struct queue *rival = NULL;

    for (struct queue *queue = prey->pod->facts.workload->queue; queue->parent;
         queue = queue->parent)
        rival = queue->spec.allowances[claimant->primary].quota != AMOUNT_UNLIMITED ? queue : rival;
    METER_EACH(meter) {
        if (rival && (claimant->lacking | 1U << claimant->primary) >> meter & 1 &&
            is_above(rival, meter, BOUND_QUOTA, prey))
            return (struct right){tier_of_lane(claimant, prey), EVICT_FOR_QUOTA, rival};
    }
    return no_right;
}

static struct right right_within_lane(const struct claimant *claimant, const struct prey *prey)
{
    int64_t own = claimant->bid->workload->priority, theirs = prey->pod->facts.workload->priority;

    if (theirs < own)
        return (struct right){TIER_BORROWING, EVICT_FOR_PRIORITY};
    return theirs == own && is_loan(claimant, prey) ? (struct right){TIER_BORROWING, EVICT_LOAN}
                                                    : no_right;
}

int64_t rights_min_runtime_ms(const struct engine *engine, const struct queue *claimant_lane,
                              const struct queue *victim_lane)
{
    bool own = claimant_lane == victim_lane;
    const struct queue *from = victim_lane, *other = claimant_lane;

    if (engine->policy.waives_min_runtimes)
        return 0;
    /* Between queues, the search starts at V. */
    while (!engine->policy.reclaim_runtime_from_leaf && from->parent != other->parent) {
        if (from->depth > other->depth)
            from = from->parent;
        else
            other = other->parent;
    }
    for (; from->parent; from = from->parent) {
        int64_t set_ms =
            own ? from->spec.preempt_min_runtime_ms : from->spec.reclaim_min_runtime_ms;

        if (set_ms != INHERITED)
            return set_ms;
    }
    return own ? engine->policy.preempt_min_runtime_ms : engine->policy.reclaim_min_runtime_ms;
}

static bool could_land(const struct claimant *claimant, const struct shape *shape)
{
    return shape->fraction.count || shape->request.basic[METER_GPU] <= claimant->largest_gap;
}

struct right rights_over(const struct claimant *claimant, const struct prey *prey)
{
    const struct workload *victim = prey->pod->facts.workload, *own = claimant->bid->workload;
    struct right right = no_right;

    if (!victim || victim == own || !victim->preemptible || victim->queue->fault)
        return no_right;
    if (!rights_has_started(claimant->engine,
                            victim->ticket ? victim->ticket->won_ms : prey->won_ms))
        return no_right;
    if (victim->ticket || own->ticket) {
        if (claimant->actions & ACTION_RECLAIM && !(victim->ticket && own->ticket))
            right = victim->ticket ? right_over_ticket(claimant, victim->ticket)
                                   : right_of_ticket(claimant, prey);
    } else if (claimant->actions & ACTION_MOVE) {
        if (prey->pod->facts.recreated && could_land(claimant, prey->pod->facts.shape))
            right = (struct right){tier_of_lane(claimant, prey), EVICT_TO_CONSOLIDATE};
    } else if (victim->queue == own->queue) {
        if (claimant->actions & ACTION_PREEMPT)
            right = right_within_lane(claimant, prey);
    } else if (claimant->actions & ACTION_RECLAIM) {
        right = right_between_queues(claimant, prey);
    }
    if (right.tier == TIER_NO_RIGHT || !prey->core)
        return right;

    int64_t safe_ms =
        rights_min_runtime_ms(claimant->engine, own->queue->lane, victim->queue->lane);

    return !safe_ms || has_passed(claimant->engine, prey->started_ms + safe_ms) ? right : no_right;
}

/* False only where right_between_queues refuses every pod. */
static bool could_lose(const struct claimant *claimant, const struct queue *rival)
{
    const struct claim_marks *marks = &rival->parent->marks_of_claim;
    unsigned loan = claimant->starving_ms != NEVER && marks->within[BOUND_SHARE];
    unsigned turn = could_take_turn(claimant, marks);
    const unsigned meters[] = {
        [BOUND_QUOTA] = marks->within[BOUND_QUOTA] | loan << claimant->primary,
        [BOUND_SHARE] = marks->within[BOUND_SHARE] | turn << claimant->primary};

    for (enum bound bound = BOUND_QUOTA; bound <= BOUND_SHARE; bound++) {
        METER_EACH(meter) {
            if (meters[bound] >> meter & 1 &&
                !within(rival, meter, bound, rival->largest_victim[meter]))
                return true;
        }
    }
    return false;
}

static bool is_open(const struct claimant *claimant, struct queue *lane)
{
    const struct workload *own = claimant->bid->workload;

    if (own->ticket || lane->kind != QUEUE_DIVIDED || claimant->actions & ACTION_MOVE)
        return true;
    if (lane == own->queue->lane)
        return claimant->actions & ACTION_PREEMPT;
    return could_lose(claimant, rival_above(claimant->engine, lane));
}

static bool is_suspect(const struct claimant *claimant, const struct pod *pod)
{
    const struct workload *own = claimant->bid->workload, *victim = pod->facts.workload;

    if (claimant->actions & ACTION_MOVE)
        return pod->facts.recreated;
    return victim->queue != own->queue || victim->priority < own->priority ||
           pod->facts.started_ms >= claimant->starving_ms;
}

static void add_suspects(const struct claimant *claimant, struct queue *lane,
                         struct suspects *suspects)
{
    claimant->engine->steps++;
    if (!lane->evictable.slots.count || !is_open(claimant, lane))
        return;
    claimant->engine->steps += lane->evictable.slots.count;
    for (size_t i = 0; i < lane->evictable.slots.count; i++) {
        struct pod *pod = HEAP_AT(&lane->evictable, i, struct pod, slot);

        if (is_suspect(claimant, pod))
            VEC_PUSH(&suspects->pods, pod);
    }
}

struct suspects rights_suspects(const struct claimant *claimant)
{
    struct suspects suspects = {0};

    if (claimant->actions & ACTION_WAIT) {
        LIST_EACH(pod, &claimant->engine->pods, struct pod, listed)
            VEC_PUSH(&suspects.pods, pod);
    } else if (claimant->actions & (ACTION_RECLAIM | ACTION_MOVE)) {
        VEC_EACH(queue, &claimant->engine->forest)
            add_suspects(claimant, *queue, &suspects);
    } else {
        add_suspects(claimant, claimant->bid->workload->queue->lane, &suspects);
    }
    return suspects;
}

void suspects_release(struct suspects *suspects)
{
    VEC_RELEASE(&suspects->pods);
}

static bool has_borrowing_sibling(struct engine *engine, const struct claim_marks *marks,
                                  unsigned meters)
{
    VEC_EACH(entry, &marks->child->parent->children) {
        const struct queue *sibling = *entry;

        engine->steps++;
        if (sibling->quota && marks->within[BOUND_QUOTA] && quota_tree_borrows(sibling))
            return true;
        METER_EACH(meter) {
            const struct use *use = &sibling->usage.meters[meter];

            if (sibling != marks->child && !sibling->fault && meters >> meter & 1 &&
                use->heading > use->firm && !within(sibling, meter, BOUND_QUOTA, 0))
                return true;
        }
    }
    return false;
}

unsigned rights_prospects(const struct claimant *claimant)
{
    struct engine *engine = claimant->engine;
    const struct workload *workload = claimant->bid->workload;
    const struct queue *lane = workload->queue->lane;
    const struct pod *lowest = HEAP_TOP(&lane->evictable, struct pod, slot);
    unsigned actions = 0;

    if (engine->policy.preempt && lowest &&
        lowest->facts.workload->priority < workload->priority + (claimant->starving_ms != NEVER) &&
        depth_allows(engine, claimant->bid, DEPTH_PREEMPT))
        actions |= ACTION_PREEMPT;
    for (const struct queue *queue = lane->parent; engine->policy.reclaim && queue;
         queue = queue->parent) {
        const struct claim_marks *marks = &queue->marks_of_claim;
        unsigned meters = marks->within[BOUND_QUOTA] | marks->within[BOUND_SHARE] |
                          (unsigned)could_take_turn(claimant, marks) << claimant->primary;

        if (meters && has_borrowing_sibling(engine, marks, meters))
            return depth_allows(engine, claimant->bid, DEPTH_RECLAIM) ? actions | ACTION_RECLAIM
                                                                      : actions;
    }
    return actions;
}

bool rights_may_evict_at_all(struct engine *engine, const struct workload *workload)
{
    return !engine->policy.paused && engine_cascade_depth(engine, workload) < CASCADE_LIMIT &&
           has_passed(engine, engine_next_eviction_ms(engine));
}

bool rights_may_evict(const struct claimant *claimant)
{
    struct engine *engine = claimant->engine;
    const struct workload *workload = claimant->bid->workload;

    return (!workload->terms.preemption_delay_ms ||
            has_passed(engine, bid_waiting_since_ms(claimant->bid) +
                                   workload->terms.preemption_delay_ms)) &&
           rights_may_evict_at_all(engine, workload);
}

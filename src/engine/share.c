#include "engine/share.h"

#include "engine/engine.h"
#include "engine/order.h"

static int64_t wanted(const struct claim *claim)
{
    return claim->demand - claim->share;
}

/* Claims lie in one array, oldest first, so their addresses break ties by age. */
static int by_priority_then_remainder(const void *left, const void *right)
{
    const struct claim *a = *(struct claim *const *)left, *b = *(struct claim *const *)right;

    if (a->priority != b->priority)
        return COMPARE(b->priority, a->priority);
    return a->remainder != b->remainder ? COMPARE(b->remainder, a->remainder) : COMPARE(a, b);
}

/* Returns their sum. Without past use they are the weights themselves, and so exact. */
static total set_pulls(double k, struct claim **bucket, size_t count)
{
    total weights = 0, pulls = 0;
    bool bent = false;

    for (size_t i = 0; i < count; i++) {
        bucket[i]->pull = wanted(bucket[i]) > 0 ? bucket[i]->weight : 0;
        weights += bucket[i]->pull;
        bent |= k > 0 && bucket[i]->pull && bucket[i]->past > 0;
    }
    for (size_t i = 0; bent && i < count; i++) {
        double part = (double)bucket[i]->pull / (double)weights;
        double pull = (part + k * (part - bucket[i]->past)) / (1 + k);

        bucket[i]->pull = pull > 0 ? (int64_t)(pull * (double)WEIGHT_MAX) : 0;
        pulls += bucket[i]->pull;
    }
    /* Where all have had too much, none is favoured. */
    return pulls ? pulls : bent ? set_pulls(0, bucket, count) : weights;
}

/* One round of offers. Returns whether some claim left part of its offer. */
static bool offer(int64_t *surplus, int64_t unit, double k, struct claim **bucket, size_t count)
{
    total weights = set_pulls(k, bucket, count), pool = *surplus;
    bool left_some = false;

    for (size_t i = 0; weights && i < count; i++) {
        struct claim *claim = bucket[i];
        /* Both sides are multiplied by `weights`, which keeps them exact. */
        total offered = pool * claim->pull, needed = wanted(claim) * weights;
        total step = weights * unit;
        int64_t grant = wanted(claim);

        if (!needed)
            continue;
        if (needed <= offered) {
            left_some |= needed < offered;
            claim->remainder = 0;
        } else {
            grant = (int64_t)(offered / step) * unit;
            if (offered % step)
                claim->remainder = 1 + (int64_t)((offered % step << 40) / step);
        }
        claim->share += grant;
        *surplus -= grant;
    }
    return left_some;
}

static void divide_surplus(int64_t surplus, int64_t unit, double k, struct claim **hungry,
                           size_t count)
{
    for (size_t i = 1; i < count; i++) {
        if (hungry[i - 1]->priority < hungry[i]->priority)
            qsort(hungry, count, sizeof(*hungry), by_priority_then_remainder);
    }
    for (size_t first = 0, end = 0; first < count; first = end) {
        while (end < count && hungry[end]->priority == hungry[first]->priority)
            end++;
        while (surplus > 0 && offer(&surplus, unit, k, hungry + first, end - first))
            continue;
    }
    if (surplus > 0)
        qsort(hungry, count, sizeof(*hungry), by_priority_then_remainder);
    for (size_t i = 0; i < count && surplus > 0; i++) {
        int64_t grant = hungry[i]->remainder ? LESSER(LESSER(unit, surplus), wanted(hungry[i])) : 0;

        hungry[i]->share += grant;
        surplus -= grant;
    }
}

/* Divides what the shares so far leave of the pool, as far as each claim's demand. */
static void divide_rest(int64_t pool, int64_t unit, double k, struct claim *claims, size_t count)
{
    AUTO_FREE struct claim **hungry = xcalloc(count, sizeof(*hungry));
    size_t hungry_count = 0;
    total surplus = pool;

    for (struct claim *claim = claims; claim < claims + count; claim++) {
        claim->remainder = 0;
        surplus -= claim->share;
        if (wanted(claim) > 0 && claim->weight > 0)
            hungry[hungry_count++] = claim;
    }
    if (surplus > 0)
        divide_surplus((int64_t)surplus, unit, k, hungry, hungry_count);
}

static void swap_demands(struct claim *claims, size_t count)
{
    for (struct claim *claim = claims; claim < claims + count; claim++) {
        int64_t demand = claim->demand;

        claim->demand = claim->favoured;
        claim->favoured = demand;
    }
}

void share_divide(int64_t pool, int64_t unit, double k, struct claim *claims, size_t count)
{
    bool credit = false;

    for (struct claim *claim = claims; claim < claims + count; claim++) {
        int64_t quota = claim->quota == AMOUNT_UNLIMITED ? pool : claim->quota;

        claim->share = LESSER(quota, claim->demand);
        credit |= claim->favoured > claim->share;
    }
    if (credit) {
        swap_demands(claims, count);
        divide_rest(pool, unit, 0, claims, count);
        swap_demands(claims, count);
    }
    divide_rest(pool, unit, k, claims, count);
}

static int64_t demand_of(const struct queue *queue, enum meter meter)
{
    int64_t requested = amount_clamp(queue->usage.meters[meter].requested);

    return queue->fault || queue->quota ? 0
                                        : LESSER(requested, queue->spec.allowances[meter].limit);
}

static int64_t unit_of(enum meter meter)
{
    return meter == METER_GPU ? GPU_UNIT : 1;
}

static void schedule(struct engine *engine, struct queue *queue)
{
    if (queue->children.count && !queue->quota && !queue->to_divide.position)
        heap_put(&engine->to_divide, &queue->to_divide);
}

static void set_share(struct engine *engine, struct queue *queue, int64_t *share, int64_t amount)
{
    if (*share == amount)
        return;
    *share = amount;
    schedule(engine, queue);
    order_touch(engine, queue);
    list_add(&engine->changed_queues, &queue->changed);
}

static struct stake stake_of(const struct queue *queue, enum meter meter)
{
    const struct use *use = &queue->usage.meters[meter];

    return (struct stake){demand_of(queue, meter),
                          (queue->fault ? use->allocated : 0) + (queue->quota ? use->heading : 0)};
}

static void fill_claims(const struct queue *parent, enum meter meter, bool plain, double k,
                        struct claim *claims)
{
    total pool = plain ? parent->plain_share[meter] : parent->share[meter];

    for (size_t i = 0; i < parent->children.count; i++) {
        const struct queue *child = parent->children.items[i];
        const struct allowance *allowance = &child->spec.allowances[meter];

        claims[i] = (struct claim){allowance->quota,
                                   child->stakes[meter].demand,
                                   allowance->weight,
                                   child->spec.priority,
                                   plain ? 0 : child->favoured[meter],
                                   plain ? 0 : child->history.past_part[meter]};
        pool -= child->stakes[meter].withheld;
    }
    share_divide((int64_t)GREATER(pool, 0), unit_of(meter), k, claims, parent->children.count);
}

static void divide_meter(struct engine *engine, struct queue *parent, enum meter meter)
{
    AUTO_FREE struct claim *claims = xreallocarray(NULL, parent->children.count, sizeof(*claims));

    engine->stakes_weighed += parent->children.count;
    for (int plain = 1; plain >= 0; plain--) {
        /* Without history the second division would be the first over again. */
        if (plain || engine->history_kept_ms)
            fill_claims(parent, meter, plain, engine->policy.history.k, claims);
        for (size_t i = 0; i < parent->children.count; i++) {
            struct queue *child = parent->children.items[i];

            set_share(engine, child, plain ? &child->plain_share[meter] : &child->share[meter],
                      claims[i].share);
        }
    }
}

static void divide_afresh(struct engine *engine, struct queue *parent, enum meter meter)
{
    struct division *division = &parent->divisions[meter];

    *division = (struct division){parent->share[meter], parent->plain_share[meter]};
    VEC_EACH(child, &parent->children) {
        struct stake stake = (*child)->stakes[meter] = stake_of(*child, meter);

        division->staked += stake.demand + stake.withheld;
    }
    divide_meter(engine, parent, meter);
}

static bool has_enough_for_all(const struct division *division)
{
    return division->staked <= LESSER(division->pool, division->plain_pool);
}

static void grant_demand(struct engine *engine, struct queue *queue, enum meter meter)
{
    const struct allowance *allowance = &queue->spec.allowances[meter];
    int64_t demand = queue->stakes[meter].demand;
    int64_t share = allowance->weight ? demand : LESSER(demand, allowance->quota);

    set_share(engine, queue, &queue->plain_share[meter], share);
    set_share(engine, queue, &queue->share[meter], share);
}

/* Returns whether that could change a division. A demand that every offer falls short of has no
 * bearing on the offers. */
static bool restake(struct queue *queue, enum meter meter)
{
    struct stake former = queue->stakes[meter], stake = stake_of(queue, meter);
    total reach = (total)GREATER(queue->share[meter], queue->plain_share[meter]) + unit_of(meter);

    queue->stakes[meter] = stake;
    queue->parent->divisions[meter].staked +=
        stake.demand + stake.withheld - (former.demand + former.withheld);
    return stake.withheld != former.withheld ||
           (stake.demand != former.demand && LESSER(stake.demand, former.demand) <= reach);
}

static void follow_stakes(struct engine *engine, struct queue *parent, enum meter meter)
{
    struct division *division = &parent->divisions[meter];
    bool had_enough = has_enough_for_all(division);
    bool changed = division->pool != parent->share[meter] ||
                   division->plain_pool != parent->plain_share[meter];

    division->pool = parent->share[meter];
    division->plain_pool = parent->plain_share[meter];
    LIST_EACH(child, &parent->restaked, struct queue, of_restaked)
        changed |= restake(child, meter);
    if (had_enough && has_enough_for_all(division)) {
        LIST_EACH(child, &parent->restaked, struct queue, of_restaked)
            grant_demand(engine, child, meter);
    } else if (changed) {
        divide_meter(engine, parent, meter);
    }
}

/* A queue with credit of its own is favoured in all that it asks. An ancestor with credit passes on
 * what is favoured below it, on top of its other children's guarantees. */
static int64_t favoured_demand(const struct queue *queue, enum meter meter)
{
    total below = 0;
    bool any = false;

    if (!queue->history.credit_window_ms || !queue->history.has_credit[meter])
        return 0;
    VEC_EACH(entry, &queue->children) {
        const struct queue *child = *entry;
        int64_t guaranteed = LESSER(demand_of(child, meter), child->spec.allowances[meter].quota);

        any |= child->favoured[meter] > guaranteed;
        below += GREATER(child->favoured[meter], guaranteed);
    }
    if (queue->spec.credit_window_ms)
        return demand_of(queue, meter);
    return any ? (int64_t)LESSER(below, demand_of(queue, meter)) : 0;
}

static void follow_credit(struct engine *engine)
{
    for (size_t i = engine->forest.count; i-- > 1;) {
        struct queue *queue = engine->forest.items[i];

        METER_EACH(meter) {
            int64_t favoured = favoured_demand(queue, meter);

            if (favoured != queue->favoured[meter])
                share_touch(engine, queue->parent);
            queue->favoured[meter] = favoured;
        }
    }
}

bool share_shallower(const struct heap_slot *a, const struct heap_slot *b)
{
    return CONTAINER_OF(a, struct queue, to_divide)->depth <
           CONTAINER_OF(b, struct queue, to_divide)->depth;
}

void share_touch(struct engine *engine, struct queue *queue)
{
    queue->divides_afresh = true;
    schedule(engine, queue);
}

void share_note_stake(struct engine *engine, struct queue *queue)
{
    schedule(engine, queue->parent);
    if (queue->parent->to_divide.position)
        list_add(&queue->parent->restaked, &queue->of_restaked);
}

static void follow_pool(struct engine *engine)
{
    bool changed = false;

    METER_EACH(meter) {
        changed |= engine->top.share[meter] != amount_clamp(engine->pool[meter]);
        engine->top.share[meter] = engine->top.plain_share[meter] =
            amount_clamp(engine->pool[meter]);
    }
    if (!changed)
        return;
    schedule(engine, &engine->top);
    /* An unlimited queue's standing is measured against the whole pool. */
    VEC_EACH(queue, &engine->forest) {
        if ((*queue)->slot.position)
            order_touch(engine, *queue);
    }
}

void share_settle(struct engine *engine)
{
    follow_pool(engine);
    if (engine->has_creditors && engine->to_divide.slots.count)
        follow_credit(engine);
    for (struct queue *queue; (queue = HEAP_TOP(&engine->to_divide, struct queue, to_divide));) {
        heap_remove(&engine->to_divide, &queue->to_divide);
        METER_EACH(meter)
            (queue->divides_afresh ? divide_afresh : follow_stakes)(engine, queue, meter);
        queue->divides_afresh = false;
        list_clear(&queue->restaked);
    }
}

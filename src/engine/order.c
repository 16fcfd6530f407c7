#include "engine/order.h"

#include "engine/engine.h"
#include "engine/evict.h"

#define DECIDE_BY_LOWER(a, b)                                                                      \
    do {                                                                                           \
        if ((a) != (b))                                                                            \
            return (a) < (b);                                                                      \
    } while (0)

bool order_pod_before(const struct pod *a, const struct pod *b)
{
    DECIDE_BY_LOWER(b->facts.rank, a->facts.rank);
    DECIDE_BY_LOWER(a->facts.age, b->facts.age);
    return strcmp(a->name, b->name) < 0;
}

bool order_waiting_pod_before(const struct heap_slot *left, const struct heap_slot *right)
{
    const struct pod *a = CONTAINER_OF(left, struct pod, slot),
                     *b = CONTAINER_OF(right, struct pod, slot);

    /* They take a plan's nodes in this order, so it keeps neighbours near. */
    if (a->facts.workload->has_wishes && a->facts.rank == b->facts.rank)
        DECIDE_BY_LOWER(a->facts.index, b->facts.index);
    return order_pod_before(a, b);
}

bool order_evictable_before(const struct heap_slot *a, const struct heap_slot *b)
{
    return CONTAINER_OF(a, struct pod, slot)->facts.workload->priority <
           CONTAINER_OF(b, struct pod, slot)->facts.workload->priority;
}

bool order_leaver_before(const struct heap_slot *a, const struct heap_slot *b)
{
    return CONTAINER_OF(a, struct pod, slot)->facts.gone_by_ms <
           CONTAINER_OF(b, struct pod, slot)->facts.gone_by_ms;
}

static bool bid_before(const struct bid *a, const struct bid *b)
{
    const struct workload *of_a = a->workload, *of_b = b->workload;

    if (of_a == of_b) {
        DECIDE_BY_LOWER(a->fullness, b->fullness);
        return order_pod_before(a->first_pod, b->first_pod);
    }
    DECIDE_BY_LOWER(of_b->priority, of_a->priority);
    DECIDE_BY_LOWER(of_a->stage, of_b->stage);
    DECIDE_BY_LOWER(of_a->age, of_b->age);
    return strcmp(of_a->name, of_b->name) < 0;
}

bool order_bid_before(const struct heap_slot *a, const struct heap_slot *b)
{
    return bid_before(CONTAINER_OF(a, struct bid, slot), CONTAINER_OF(b, struct bid, slot));
}

int order_compare_bids(const void *a, const void *b)
{
    return bid_before(*(struct bid *const *)a, *(struct bid *const *)b) ? -1 : 1;
}

bool order_line_before(const struct heap_slot *a, const struct heap_slot *b)
{
    return bid_before(line_head(CONTAINER_OF(a, struct line, slot)),
                      line_head(CONTAINER_OF(b, struct line, slot)));
}

bool order_queue_before(const struct heap_slot *slot_a, const struct heap_slot *slot_b)
{
    const struct queue *a = CONTAINER_OF(slot_a, struct queue, slot);
    const struct queue *b = CONTAINER_OF(slot_b, struct queue, slot);

    DECIDE_BY_LOWER(a->standing.over_share, b->standing.over_share);
    DECIDE_BY_LOWER(a->standing.beyond_quota, b->standing.beyond_quota);
    DECIDE_BY_LOWER(b->standing.mends_gang, a->standing.mends_gang);
    DECIDE_BY_LOWER(a->standing.beyond_entitlement, b->standing.beyond_entitlement);
    DECIDE_BY_LOWER(b->spec.priority, a->spec.priority);
    DECIDE_BY_LOWER(a->standing.unentitled, b->standing.unentitled);
    DECIDE_BY_LOWER(a->standing.past, b->standing.past);
    DECIDE_BY_LOWER(a->standing.share_with, b->standing.share_with);
    DECIDE_BY_LOWER(a->standing.share_without, b->standing.share_without);
    METER_EACH(meter)
        DECIDE_BY_LOWER(a->standing.entitlement[meter], b->standing.entitlement[meter]);
    return queue_compare_age(a, b) < 0;
}

bool order_deeper(const struct heap_slot *a, const struct heap_slot *b)
{
    return CONTAINER_OF(a, struct queue, to_order)->depth >
           CONTAINER_OF(b, struct queue, to_order)->depth;
}

/* Where a quota is waived, work that no other quota covers is held to the fair share instead.
 * Otherwise a flood of CPU-only pods would always count as guaranteed. */
static bool beyond_quota(const struct queue *queue, const total *request)
{
    bool covered = false, beyond_share = false;

    METER_EACH(meter) {
        const struct allowance *allowance = &queue->spec.allowances[meter];
        total held = queue->usage.meters[meter].heading + request[meter];

        if (allowance->quota_waived) {
            beyond_share |= held > queue->share[meter];
        } else {
            if (allowance->quota != AMOUNT_UNLIMITED && held > allowance->quota)
                return true;
            covered |= request[meter] > 0;
        }
    }
    return beyond_share && !covered;
}

static double part_of(total held, int64_t entitlement, enum meter meter)
{
    /* With no entitlement, each device, millicore or byte counts a thousandfold. */
    if (!entitlement)
        return 1000 * (double)held / (meter == METER_GPU ? GPU_UNIT : 1);
    return (double)held / (double)entitlement;
}

static struct standing order_standing(const struct engine *engine, const struct queue *queue)
{
    /* The pods of admitted work have been judged already. */
    if (queue->kind != QUEUE_DIVIDED)
        return (struct standing){.mends_gang = true};

    const total *request = line_head(queue->next)->request;
    struct standing standing = {.over_share = true,
                                .beyond_quota = beyond_quota(queue, request),
                                .mends_gang =
                                    line_head(queue->next)->workload->stage == STAGE_BROKEN};

    METER_EACH(meter) {
        total held = queue->usage.meters[meter].heading;
        int64_t entitlement = queue_entitlement(queue, meter, false);

        if (!standing.beyond_entitlement && request[meter] && held + request[meter] > entitlement) {
            standing.beyond_entitlement = true;
            standing.past =
                engine->policy.history.enabled ? queue_past_for_weight(queue, meter, 0) : 0;
        }

        if (entitlement == AMOUNT_UNLIMITED)
            entitlement = engine->top.share[meter];

        double with = part_of(held + request[meter], entitlement, meter);
        double without = part_of(held, entitlement, meter);

        standing.over_share &= held > queue->share[meter];
        standing.unentitled |= !entitlement && held + request[meter] > 0;
        standing.share_with = GREATER(standing.share_with, with);
        standing.share_without = GREATER(standing.share_without, without);
        standing.entitlement[meter] = entitlement;
    }
    return standing;
}

void order_touch(struct engine *engine, struct queue *queue)
{
    if (!queue->to_order.position)
        heap_put(&engine->to_order, &queue->to_order);
}

/* A line is tried once before it may stand for its lane, so that a request which cannot start does
 * not cost its queue its place. */
static struct line *first_viable_line(struct engine *engine, struct queue *lane)
{
    struct line *line;

    while ((line = HEAP_TOP(&lane->ready, struct line, slot)) && !line->viable) {
        SCOPED(plan) struct plan plan = {0};

        line->viable = line_plan(engine, line, &plan) || evict_has_prospect(engine, line);
        if (!line->viable)
            line_park(engine, line, &plan);
    }
    return line;
}

static struct line *first_line(struct engine *engine, struct queue *queue)
{
    if (queue->fault)
        return NULL;
    if (queue_is_lane(queue))
        return first_viable_line(engine, queue);

    const struct queue *best = HEAP_TOP(&queue->ready, struct queue, slot);

    return best ? best->next : NULL;
}

void order_settle(struct engine *engine)
{
    for (struct queue *queue; (queue = HEAP_TOP(&engine->to_order, struct queue, to_order));) {
        history_note(engine, queue);
        queue->next = first_line(engine, queue);
        heap_remove(&engine->to_order, &queue->to_order);
        if (!queue->parent)
            continue;
        if (queue->next) {
            queue->standing = order_standing(engine, queue);
            heap_put(&queue->parent->ready, &queue->slot);
        } else {
            heap_remove(&queue->parent->ready, &queue->slot);
        }
        order_touch(engine, queue->parent);
    }
}

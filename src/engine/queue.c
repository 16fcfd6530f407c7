#include "engine/queue.h"

#include "engine/engine.h"
#include "engine/order.h"
#include "engine/share.h"

#include <float.h>

static void add_quota(struct queue *queue)
{
    queue->quota = NEW(struct quota);
    queue->quota->spec.weight = 1;
    queue->quota->lines.before = ticket_line_before;
    METER_EACH(meter)
        queue->spec.allowances[meter] = (struct allowance){AMOUNT_UNLIMITED, AMOUNT_UNLIMITED};
    queue->spec.preempt_min_runtime_ms = queue->spec.reclaim_min_runtime_ms = INHERITED;
}

static struct queue *hold(struct engine *engine, enum queue_kind kind, unsigned space,
                          const char *name)
{
    const char prefix[] = {(char)('0' + kind), (char)('0' + space), '\0'};
    AUTO_FREE char *key = STR_JOIN(prefix, name);
    struct queue *queue = map_get(&engine->queues, key);

    if (!queue) {
        queue = NEW(struct queue);
        queue->kind = kind;
        queue->space = space;
        queue->key = STEAL(key);
        queue->name = queue->key + 2;
        queue->ready.before = order_queue_before;
        queue->lane = NEW(struct queue);
        queue->lane->kind = kind;
        queue->lane->space = space;
        queue->lane->name = queue->name;
        queue->lane->parent = queue;
        queue->lane->ready.before = order_line_before;
        queue->lane->evictable.before = order_evictable_before;
        if (kind != QUEUE_DIVIDED)
            add_quota(queue);
        map_put(&engine->queues, queue->key, queue);
        engine->forest_stale = true;
    }
    queue->users++;
    return queue;
}

struct queue *queue_hold(struct engine *engine, unsigned space, const char *name)
{
    return hold(engine, QUEUE_DIVIDED, space, name);
}

struct queue *queue_hold_kind(struct engine *engine, enum queue_kind kind, const char *name)
{
    return hold(engine, kind, 0, name);
}

void queue_drop(struct engine *engine, struct queue *queue)
{
    /* The tree still points at it, so the next rebuild frees it. */
    if (queue && --queue->users == 0)
        engine->forest_stale = true;
}

void queue_set(struct engine *engine, struct queue *queue, const char *parent,
               const struct queue_spec *spec)
{
    struct queue *former_parent = queue->declared_parent;

    queue->present = spec != NULL;
    queue->spec = spec ? *spec : (struct queue_spec){0};
    queue->declared_parent = parent ? queue_hold(engine, queue->spec.parent_space, parent) : NULL;
    queue_drop(engine, former_parent);
    engine->forest_stale = true;
}

void queue_free(struct engine *engine, struct queue *queue)
{
    if (queue->lane) {
        queue_free(engine, queue->lane);
        map_remove(&engine->queues, queue->key);
        quota_free(queue->quota);
        free(queue->key);
    }
    list_remove(&queue->changed);
    usage_clear(&engine->names, &queue->usage);
    heap_release(&queue->ready);
    heap_release(&queue->evictable);
    heap_release(&queue->waiting);
    VEC_RELEASE(&queue->history.spans);
    VEC_RELEASE(&queue->children);
    free(queue);
}

void queue_charge(struct engine *engine, struct queue *lane, const struct resources *request,
                  struct charge charge)
{
    for (struct queue *queue = lane; queue; queue = queue->parent) {
        usage_charge(&engine->names, &queue->usage, request, charge);
        list_add(&engine->changed_queues, &queue->changed);
        if (charge.allocated || charge.heading)
            order_touch(engine, queue);
        if (charge.allocated < 0 || charge.heading < 0)
            lines_wake(engine, &queue->parked);
        /* What a faulty queue or a cohort tree holds is not there to be divided. */
        if (queue->parent &&
            (queue->kind != QUEUE_DIVIDED ? charge.heading
                                          : charge.requested || (queue->fault && charge.allocated)))
            share_note_stake(engine, queue);
    }
    engine->sweep_wanted = true;
    while (charge.allocated < 0 && engine->holds_awaiting_queues.first)
        list_add(&engine->holds_to_review, engine->holds_awaiting_queues.first);
}

void queue_shift(struct queue *lane, const struct shape *shape, bool preemptible, int sign)
{
    for (struct queue *queue = lane; queue; queue = queue->parent)
        usage_charge_meters(&queue->usage, &shape->request,
                            (struct charge){.heading = sign, .firm = preemptible ? 0 : sign});
}

double queue_past_for_weight(const struct queue *queue, enum meter meter, double more)
{
    int64_t weight = queue->spec.allowances[meter].weight;

    return weight ? (queue->history.past[meter] + more) / (double)weight : DBL_MAX;
}

static bool exceeds(total held, total request, int64_t bound)
{
    return request > 0 && bound != AMOUNT_UNLIMITED && held + request > bound;
}

struct blocker queue_blocker(struct queue *lane, const total request[METER_COUNT], bool preemptible,
                             enum view view)
{
    /* A leaf's lane has the leaf's own numbers, and the leaf is the one to name. */
    struct queue *queue = lane->parent->children.count == 1 ? lane->parent : lane;

    for (; queue->parent; queue = queue->parent) {
        METER_EACH(meter) {
            const struct allowance *allowance = &queue->spec.allowances[meter];
            const struct use *use = &queue->usage.meters[meter];
            total held = view == VIEW_NOW ? GREATER(use->allocated, use->heading) : use->heading;
            total firm = view == VIEW_NOW ? GREATER(use->non_preemptible, use->firm) : use->firm;

            if (exceeds(held, request[meter], allowance->limit))
                return (struct blocker){queue, meter, false, held, allowance->limit};
            if (!preemptible && !allowance->quota_waived &&
                exceeds(firm, request[meter], allowance->quota))
                return (struct blocker){queue, meter, true, firm, allowance->quota};
        }
    }
    return (struct blocker){0};
}

bool queue_lies_under(const struct queue *queue, const struct queue *ancestor)
{
    while (queue && queue != ancestor)
        queue = queue->parent;
    return queue != NULL;
}

int queue_compare_age(const struct queue *a, const struct queue *b)
{
    return a->spec.age != b->spec.age ? COMPARE(a->spec.age, b->spec.age)
                                      : strcmp(str_or(a->key, ""), str_or(b->key, ""));
}

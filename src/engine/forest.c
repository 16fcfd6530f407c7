#include "engine/forest.h"

#include "engine/engine.h"
#include "engine/order.h"
#include "engine/share.h"

static void take_apart(struct engine *engine)
{
    VEC(struct queue *) unheld = {0};

    lines_wake_all(engine);
    ticket_lines_reset(engine);
    heap_release(&engine->to_divide);
    heap_release(&engine->to_order);
    heap_release(&engine->top.ready);
    engine->top.children.count = 0;
    list_clear(&engine->top.restaked);
    MAP_EACH(queue, &engine->queues, struct queue) {
        heap_release(&queue->ready);
        queue->children.count = 0;
        list_clear(&queue->restaked);
        queue->walked_from = NULL;
        queue->parent = queue->declared_parent ? queue->declared_parent : &engine->top;
        queue->fault = queue->quota           ? QUEUE_SOUND
                       : !queue->present      ? QUEUE_MISSING
                       : queue->spec.unusable ? QUEUE_UNUSABLE
                                              : QUEUE_SOUND;
        if (!queue->users)
            VEC_PUSH(&unheld, queue);
    }
    VEC_EACH(queue, &unheld)
        queue_free(engine, *queue);
    VEC_RELEASE(&unheld);
}

/* A walk upward that meets its own trail has found a cycle. Each queue is walked once. */
static void cut_cycles(struct engine *engine)
{
    MAP_EACH(start, &engine->queues, struct queue) {
        struct queue *queue = start;

        for (; queue != &engine->top && !queue->walked_from; queue = queue->parent)
            queue->walked_from = start;
        if (queue->walked_from != start)
            continue;
        for (; queue->fault != QUEUE_CYCLE; queue = queue->declared_parent) {
            queue->fault = QUEUE_CYCLE;
            queue->parent = &engine->top;
        }
    }
}

static int by_age(const void *a, const void *b)
{
    return queue_compare_age(*(struct queue *const *)a, *(struct queue *const *)b);
}

static void add_lane(struct queue *queue)
{
    struct queue_spec *spec = &queue->lane->spec;

    *spec = (struct queue_spec){.priority = QUEUE_DEFAULT_PRIORITY,
                                .age = INT64_MAX,
                                .preempt_min_runtime_ms = INHERITED,
                                .reclaim_min_runtime_ms = INHERITED};
    METER_EACH(meter) {
        const struct allowance *whole = &queue->spec.allowances[meter];
        int64_t left = whole->quota;

        VEC_EACH(child, &queue->children) {
            if (left != AMOUNT_UNLIMITED)
                left -= LESSER(left, (*child)->spec.allowances[meter].quota);
        }
        spec->allowances[meter] =
            (struct allowance){left, AMOUNT_UNLIMITED, WEIGHT_UNIT, whole->quota_waived};
    }
    queue->lane->fault = QUEUE_SOUND;
    VEC_PUSH(&queue->children, queue->lane);
}

/* Fills `engine->forest` with every queue, parents before their children. */
static void link_downward(struct engine *engine)
{
    MAP_EACH(queue, &engine->queues, struct queue)
        VEC_PUSH(&queue->parent->children, queue);
    engine->forest.count = 0;
    VEC_PUSH(&engine->forest, &engine->top);
    for (size_t i = 0; i < engine->forest.count; i++) {
        struct queue *queue = engine->forest.items[i];

        VEC_SORT(&queue->children, by_age);
        if (queue->lane)
            add_lane(queue);
        VEC_EACH(entry, &queue->children) {
            struct queue *child = *entry;

            child->depth = queue->depth + 1;
            /* The pods of admitted work still need their nodes. */
            if (child->quota) {
                child->quota->halted = child->fault || child->quota->spec.unusable ||
                                       (queue->quota && queue->quota->halted);
                child->fault = QUEUE_SOUND;
            }
            child->fault_at = child->fault ? child : queue->fault_at;
            child->fault = child->fault ? child->fault : queue->fault;
            VEC_PUSH(&engine->forest, child);
        }
    }
}

void forest_rebuild(struct engine *engine)
{
    take_apart(engine);
    cut_cycles(engine);
    link_downward(engine);
    for (size_t i = engine->forest.count; i-- > 0;) {
        struct queue *queue = engine->forest.items[i];

        if (!queue_is_lane(queue)) {
            usage_clear(&engine->names, &queue->usage);
            VEC_EACH(child, &queue->children)
                usage_add(&engine->names, &queue->usage, &(*child)->usage);
        }
        share_touch(engine, queue);
        order_touch(engine, queue);
        list_add(&engine->changed_queues, &queue->changed);
    }
    for (size_t i = 0; i < engine->hold_timers.slots.count; i++)
        list_add(&engine->holds_to_review,
                 &HEAP_AT(&engine->hold_timers, i, struct room_hold, timer)->to_review);
    quota_rebuild(engine);
    tickets_recharge(engine);
    history_configure(engine);
    engine->reserve_again_ms = 0;
    engine->forest_stale = false;
    engine->forest_version++;
}

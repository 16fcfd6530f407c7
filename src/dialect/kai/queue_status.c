#include "dialect/kai/queue.h"

#include "dialect/core/writes.h"
#include "dialect/queue_spaces.h"
#include "dialect/units.h"

static const char *cycle_words(struct arena *arena, const struct queue *start)
{
    enum {
        MOST_SHOWN = 8
    };
    SCOPED(text) struct text text = {0};
    const struct queue *queue = start;
    int shown = 0;

    do {
        text_printf(&text, "%s -> ", shown < MOST_SHOWN ? queue->name : "...");
        queue = queue->declared_parent;
    } while (queue != start && shown++ < MOST_SHOWN);
    return arena_printf(arena, "%s%s", text_string(&text), start->name);
}

struct queue_trouble queue_trouble(struct arena *arena, const struct queue *queue,
                                   const struct queue_reading *reading)
{
    const struct queue *culprit = queue->fault_at;
    const char *subject = culprit == queue
                              ? arena_printf(arena, "%s '%s'", queue_noun(queue), queue->name)
                              : arena_printf(arena, "%s '%s' cannot be used: its %s '%s'",
                                             queue_noun(queue), queue->name,
                                             culprit->space == SPACE_DEPARTMENT  ? "department"
                                             : culprit == queue->declared_parent ? "parent"
                                                                                 : "ancestor",
                                             culprit->name);

    if (queue->fault == QUEUE_CYCLE) {
        return (struct queue_trouble){"ParentCycle",
                                      arena_printf(arena, "%s is on a cycle of parents (%s)",
                                                   subject, cycle_words(arena, culprit))};
    }
    if (queue->fault == QUEUE_UNUSABLE) {
        return (struct queue_trouble){
            "InvalidQueue",
            arena_printf(arena, "%s is not usable: %s", subject, remarks_error(&reading->remarks))};
    }
    return (struct queue_trouble){culprit == queue ? "QueueDoesNotExist" : "ParentDoesNotExist",
                                  arena_printf(arena, "%s does not exist", subject)};
}

const char *queue_quota_words(struct arena *arena, const struct queue *queue, enum meter meter)
{
    const struct allowance *allowance = &queue->spec.allowances[meter];

    return allowance->quota_waived                ? "not tested"
           : allowance->quota == AMOUNT_UNLIMITED ? "unlimited"
                                                  : unit_words(arena, meter, allowance->quota);
}

const char *queue_limit_words(struct arena *arena, const struct queue *queue, enum meter meter)
{
    int64_t limit = queue->spec.allowances[meter].limit;

    return limit == AMOUNT_UNLIMITED ? "unlimited" : unit_words(arena, meter, limit);
}

static void put_amounts(struct arena *arena, struct doc *status, const struct queue *queue)
{
    static const char *const keys[] = {[USE_ALLOCATED] = "allocated",
                                       [USE_NON_PREEMPTIBLE] = "allocatedNonPreemptible",
                                       [USE_REQUESTED] = "requested"};
    const struct use *gpus = &queue->usage.meters[METER_GPU];
    const total all_gpus[] = {gpus->allocated, gpus->non_preemptible, gpus->requested};
    struct doc *share = doc_put_object(arena, status, "fairShare");

    for (size_t part = 0; part < ARRAY_LEN(keys); part++) {
        struct doc *list = doc_put_object(arena, status, keys[part]);

        usage_put(arena, list, &queue->usage, part);
        doc_put_string(arena, list, "gpu", unit_quantity(arena, METER_GPU, all_gpus[part]));
    }
    METER_EACH(meter) {
        const char *quantity = unit_quantity(arena, meter, queue->share[meter]);

        doc_put_string(arena, share, unit_of(meter)->key, quantity);
        doc_put_string(arena, share, unit_of(meter)->resource, quantity);
    }
    doc_put_int(arena, status, "runningPods", queue->usage.running);
    doc_put_int(arena, status, "waitingPods", queue->usage.waiting);
}

const char *queue_weight_words(struct arena *arena, const struct queue *queue, enum meter meter)
{
    return unit_decimal(arena, queue->spec.allowances[meter].weight, WEIGHT_UNIT);
}

void queue_put_understood(struct arena *arena, struct doc *parent, const struct queue *queue)
{
    /* Half an understanding would mislead. */
    if (queue->spec.unusable)
        return;

    struct doc *understood = doc_put_object(arena, parent, "understood");

    METER_EACH(meter) {
        struct doc *block = doc_put_object(arena, understood, unit_of(meter)->key);

        doc_put_string(arena, block, "quota", queue_quota_words(arena, queue, meter));
        doc_put_string(arena, block, "limit", queue_limit_words(arena, queue, meter));
        doc_put_string(arena, block, "overQuotaWeight", queue_weight_words(arena, queue, meter));
    }
}

static struct condition over_quota(struct arena *arena, const struct queue *queue)
{
    METER_EACH(meter) {
        const struct allowance *allowance = &queue->spec.allowances[meter];
        total held = queue->usage.meters[meter].allocated;

        if (!allowance->quota_waived && allowance->quota != AMOUNT_UNLIMITED &&
            held > allowance->quota) {
            return (struct condition){
                "OverQuota", true, "Borrowing",
                arena_printf(arena, "holds %s, of which %s above its quota of %s",
                             unit_words(arena, meter, held),
                             unit_number(arena, meter, held - allowance->quota),
                             unit_words(arena, meter, allowance->quota))};
        }
    }
    return (struct condition){"OverQuota", false, "WithinQuota", "holds no more than its quota"};
}

static void put_conditions(struct arena *arena, struct doc *list, const struct queue *queue,
                           struct queue_trouble trouble, const struct doc *former, int64_t now_ms)
{
    struct condition ready = {"Ready", !queue->fault, str_or(trouble.reason, "Ready"),
                              str_or(trouble.message, "work in it can start")};
    struct condition borrowing = over_quota(arena, queue);

    write_condition(arena, list, &ready, former, now_ms);
    write_condition(arena, list, &borrowing, former, now_ms);
    if (queue->fault == QUEUE_MISSING) {
        write_condition(arena, list,
                        &(struct condition){"Orphan", true, ready.reason, ready.message}, former,
                        now_ms);
    }
}

static int by_string(const void *a, const void *b)
{
    return strcmp(*(const char *const *)a, *(const char *const *)b);
}

static void put_children(struct arena *arena, struct doc *list, const struct queue *queue)
{
    size_t count = queue->children.count - 1;
    const char **names = ARENA_NEW(arena, const char *, count);

    for (size_t i = 0; i < count; i++)
        names[i] = arena_strdup(arena, queue->children.items[i]->name);
    qsort(names, count, sizeof(*names), by_string);
    for (size_t i = 0; i < count; i++)
        doc_put_string(arena, list, NULL, names[i]);
}

struct doc *queue_status(struct arena *arena, const struct queue *queue,
                         const struct queue_reading *reading, struct queue_trouble trouble,
                         const struct doc *former, int64_t now_ms)
{
    struct doc *status = doc_new(arena, DOC_OBJECT, NULL), *ignored = NULL;

    if (queue->children.count > 1)
        put_children(arena, doc_put_array(arena, status, "childQueues"), queue);
    put_amounts(arena, status, queue);
    queue_put_understood(arena, status, queue);
    VEC_EACH(entry, &reading->remarks.list) {
        if (entry->severity == SEVERITY_ERROR)
            continue;
        ignored = ignored ? ignored : doc_put_array(arena, status, "ignored");
        doc_put_string(arena, ignored, NULL, arena_strdup(arena, entry->message));
    }
    put_conditions(arena, doc_put_array(arena, status, "conditions"), queue, trouble,
                   doc_get(former, "conditions"), now_ms);
    return status;
}

/* The totals and the queue tree. */
#include "reconcile/overview.h"

#include "dialect/units.h"
#include "engine/quota.h"
#include "format/json.h"
#include "reconcile/shards/views.h"

void overview_put_gpus(struct arena *arena, struct doc *object, const char *key, total amount)
{
    doc_put(arena, object, key, DOC_NUMBER, unit_decimal(arena, amount, GPU_UNIT));
}

void overview_cluster(struct shards *shards, struct text *json)
{
    SCOPED(arena) struct arena arena = {0};
    struct doc answer = {.type = DOC_OBJECT};
    struct cluster_view view = shards_view_cluster(shards);

    doc_put_int(&arena, &answer, "nodes", (int64_t)view.nodes);
    overview_put_gpus(&arena, &answer, "gpus", view.gpus);
    overview_put_gpus(&arena, &answer, "used", view.gpus_used);
    overview_put_gpus(&arena, &answer, "usedOutsideQueues", view.gpus_outside);
    json_write(json, &answer);
}

/* Work that is admitted on quota alone holds quota, but no node that allot chose. */
static total gpus_reserved(const struct queue *queue)
{
    total reserved = 0;

    if (queue->kind == QUEUE_COHORT) {
        VEC_EACH(leaf, &queue->quota->root->quota->leaves)
            reserved += queue_lies_under(*leaf, queue) ? gpus_reserved(*leaf) : 0;
        return reserved;
    }
    VEC_EACH(account, &queue->quota->accounts) {
        if (str_ends((*account)->resource, "/gpu"))
            reserved += (*account)->used[VIEW_NOW] * GPU_UNIT;
    }
    return reserved;
}

static void put_bound(struct arena *arena, struct doc *row, const char *key, int64_t bound)
{
    if (bound >= AMOUNT_MAX)
        doc_put(arena, row, key, DOC_NULL, NULL);
    else
        overview_put_gpus(arena, row, key, bound);
}

static void put_queue(struct arena *arena, struct doc *row, const struct queue_view *view)
{
    const struct queue *queue = view->queue;
    total used = queue->usage.meters[METER_GPU].allocated;

    if (queue->quota)
        used = GREATER(used, gpus_reserved(queue));
    doc_put_string(arena, row, "name", queue->name);
    doc_put_string(arena, row, "kind", view->kind);
    doc_put_string(arena, row, "parent", view->parent);
    doc_put_int(arena, row, "depth", (int64_t)view->indent);
    put_bound(arena, row, "guarantee", view->gpus.quota);
    put_bound(arena, row, "limit", view->gpus.limit);
    put_bound(arena, row, "fairShare", queue->quota ? AMOUNT_UNLIMITED : queue->share[METER_GPU]);
    overview_put_gpus(arena, row, "used", used);
    overview_put_gpus(arena, row, "borrowed", GREATER(used - view->gpus.quota, 0));
    overview_put_gpus(arena, row, "requested", view->demand.meters[METER_GPU].requested);
    doc_put_string(arena, row, "trouble", view->trouble);
}

void overview_queues(struct shards *shards, struct text *json)
{
    SCOPED(arena) struct arena arena = {0};
    struct doc answer = {.type = DOC_OBJECT};
    size_t count;
    const struct queue_view *views = shards_view_queues(shards, &arena, &count);

    doc_put_int(&arena, &answer, "total", (int64_t)count);

    struct doc *rows = doc_put_array(&arena, &answer, "queues");

    for (size_t i = 0; i < count && i < OVERVIEW_MOST_QUEUES; i++)
        put_queue(&arena, doc_put_object(&arena, rows, NULL), &views[i]);
    json_write(json, &answer);
}

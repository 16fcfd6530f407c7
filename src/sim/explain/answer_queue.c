/* The answer for a queue: its numbers, its waiting work, and the answer for the first of that. */
#include "sim/explain/inquiry.h"

static void put_numbers(struct arena *arena, const struct queue_view *view, struct doc *answer)
{
    const struct use *use = &view->demand.meters[METER_GPU];
    struct doc *gpus = doc_put_object(arena, answer, "gpus");

    doc_put_string(arena, answer, "parent", view->parent);
    put_gpus(arena, gpus, "quota", view->gpus.quota);
    put_gpus(arena, gpus, "limit", view->gpus.limit);
    if (view->queue->kind == QUEUE_DIVIDED)
        put_gpus(arena, gpus, "fairShare", view->queue->share[METER_GPU]);
    put_gpus(arena, gpus, "allocated", use->allocated);
    put_gpus(arena, gpus, "requested", use->requested);
    put_gpus(arena, gpus, "borrowed", GREATER(use->allocated - view->gpus.quota, 0));
    doc_put_string(arena, answer, "trouble", view->trouble);
}

static bool waits_in(const struct contender *contender, const struct queue_view *view,
                     const struct sim_object *local_queue)
{
    if (!contender->waits)
        return false;
    return local_queue ? str_equal(contender->local_queue, local_queue->name) &&
                             str_equal(contender->namespace, local_queue->namespace)
                       : queue_lies_under(contender->workload->queue, view->queue);
}

struct doc *answer_queue(struct scene *scene, const struct queue_view *view,
                         const struct sim_object *local_queue, struct error *err)
{
    struct arena *arena = scene->arena;
    struct doc *answer = doc_new(arena, DOC_OBJECT, NULL);
    const struct contender *first = NULL;
    int64_t count = 0;

    doc_put_string(arena, answer, "kind", local_queue ? local_queue->kind->name : view->kind);
    doc_put_string(arena, answer, "namespace", local_queue ? local_queue->namespace : NULL);
    doc_put_string(arena, answer, "name", local_queue ? local_queue->name : view->queue->name);
    if (local_queue)
        doc_put_string(arena, answer, "clusterQueue",
                       doc_string(local_queue->doc, "spec.clusterQueue"));
    if (view)
        put_numbers(arena, view, answer);
    else
        doc_put_string(arena, answer, "trouble", "its ClusterQueue does not exist");

    struct doc *list = doc_put_array(arena, answer, "waiting");

    for (size_t i = 0; i < scene->contender_count; i++) {
        const struct contender *contender = &scene->contenders[i];

        if (!waits_in(contender, view, local_queue) || count++ >= MOST_LISTED)
            continue;

        struct doc *entry = answer_list(arena, list, contender);
        struct obstacle obstacle = contender_obstacle(arena, contender);

        doc_put_string(arena, entry, "reason", obstacle.reason);
        doc_put_string(arena, entry, "message", obstacle.message);
        first = first ? first : contender;
    }
    doc_put_int(arena, answer, "waitingCount", count);

    const struct sim_object *object =
        first ? sim_find(scene->sim, first->kind, first->namespace, first->name) : NULL;

    if (!object)
        return answer;

    struct inquiry inquiry = inquiry_open(scene, object, false);
    struct doc *next = answer_work(&inquiry, err);

    if (next)
        doc_set(answer, "next", next);
    return next ? answer : NULL;
}

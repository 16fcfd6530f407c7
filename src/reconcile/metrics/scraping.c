/* The gauges of the cluster and of its queues, under allot's names and KAI's. */
#include "reconcile/metrics/metrics.h"

#include "base/timestamp.h"
#include "dialect/units.h"
#include "reconcile/shards/shards.h"
#include "reconcile/state.h"
#include "reconcile/view.h"

static double in_units(enum meter meter, total amount)
{
    return (double)amount / (double)unit_of(meter)->steps;
}

static void scrape_amount(struct scrape *scrape, enum metric metric, const struct queue_view *view,
                          enum meter meter, total amount)
{
    if (amount != AMOUNT_UNLIMITED)
        scrape_gauge(scrape,
                     (struct series_name){
                         metric, LABELS(view->queue->name, view->kind, unit_of(meter)->key)},
                     in_units(meter, amount));
}

static void scrape_queue(struct scrape *scrape, const struct queue_view *view,
                         double waited_seconds)
{
    const struct queue *queue = view->queue;
    const char *name = queue->name, *kind = view->kind;

    scrape_gauge(scrape, (struct series_name){METRIC_QUEUE_INFO, LABELS(name, kind, view->parent)},
                 1);
    scrape_gauge(scrape, (struct series_name){METRIC_QUEUE_READY, LABELS(name, kind)},
                 !view->trouble);
    scrape_gauge(scrape, (struct series_name){METRIC_QUEUE_OLDEST, LABELS(name, kind)},
                 waited_seconds);
    scrape_gauge(scrape, (struct series_name){METRIC_QUEUE_PODS, LABELS(name, kind, "running")},
                 (double)queue->usage.running);
    scrape_gauge(scrape, (struct series_name){METRIC_QUEUE_PODS, LABELS(name, kind, "waiting")},
                 (double)view->demand.waiting);
    METER_EACH(meter) {
        const struct allowance *allowance =
            meter == METER_GPU ? &view->gpus : &queue->spec.allowances[meter];

        if (!allowance->quota_waived)
            scrape_amount(scrape, METRIC_QUEUE_QUOTA, view, meter, allowance->quota);
        scrape_amount(scrape, METRIC_QUEUE_LIMIT, view, meter, allowance->limit);
        if (!queue->quota)
            scrape_amount(scrape, METRIC_QUEUE_SHARE, view, meter, queue->share[meter]);
        scrape_amount(scrape, METRIC_QUEUE_ALLOCATED, view, meter,
                      queue->usage.meters[meter].allocated);
        scrape_amount(scrape, METRIC_QUEUE_REQUESTED, view, meter,
                      view->demand.meters[meter].requested);
    }
}

static void scrape_as_kai(struct scrape *scrape, const struct queue_entry *entry)
{
    const struct queue *queue = entry->queue;
    const char *shown = doc_string(entry->doc, "spec.displayName");
    const char *const *by_name = LABELS(queue->name, queue->name, shown);
    const char *const *by_shown = LABELS(str_or(shown, queue->name), queue->name, shown);

    scrape_gauge(scrape, (struct series_name){METRIC_KAI_INFO, by_name}, 1);
    METER_EACH(meter) {
        const struct allowance *allowance = &queue->spec.allowances[meter];
        bool unlimited = allowance->quota == AMOUNT_UNLIMITED || allowance->quota_waived;

        scrape_gauge(scrape, (struct series_name){METRIC_KAI_QUOTA + meter, by_name},
                     unlimited ? -1 : in_units(meter, allowance->quota));
        scrape_gauge(scrape, (struct series_name){METRIC_KAI_ALLOCATED + meter, by_name},
                     in_units(meter, queue->usage.meters[meter].allocated));
        scrape_gauge(scrape, (struct series_name){METRIC_KAI_SHARE + meter, by_shown},
                     in_units(meter, queue->share[meter]));
        scrape_gauge(scrape, (struct series_name){METRIC_KAI_USAGE + meter, by_shown},
                     queue->history.past_part[meter]);
    }
}

static void note_waiting(struct arena *arena, struct map *oldest, const struct queue *queue,
                         int64_t since_ns)
{
    for (; queue && queue->key; queue = queue->parent) {
        int64_t *known_ns = map_get(oldest, queue->key);

        if (known_ns && *known_ns <= since_ns)
            return;
        if (!known_ns)
            map_put(oldest, queue->key, known_ns = ARENA_NEW(arena, int64_t, 1));
        *known_ns = since_ns;
    }
}

/* By each queue's key, since when its oldest work has waited. */
static void find_oldest(const struct reconciler *reconciler, struct arena *arena,
                        struct map *oldest)
{
    LIST_EACH(pod, &reconciler->waiting_pods, struct managed_pod, waiting)
        note_waiting(arena, oldest, pod->entry->pod.facts.workload->queue, pod->meta.age);
    LIST_EACH(ticket, &reconciler->engine->tickets.all, struct ticket, listed) {
        if (ticket->state == TICKET_WAITING)
            note_waiting(arena, oldest, ticket->workload.queue, ticket->queued_ns);
    }
}

static void scrape_queues(struct reconciler *reconciler, struct scrape *scrape)
{
    SCOPED(arena) struct arena arena = {0};
    SCOPED(map) struct map oldest = {0};
    size_t count;
    const struct queue_view *views = view_queues(reconciler, &arena, &count);

    find_oldest(reconciler, &arena, &oldest);
    for (const struct queue_view *view = views; view < views + count; view++) {
        const struct queue *queue = view->queue;
        const int64_t *since_ns = map_get(&oldest, queue->key);
        int64_t waited_ms = since_ns ? GREATER(reconciler->now_ms - *since_ns / MS_NS, 0) : 0;

        if (queue->kind == QUEUE_COHORT && !scrape_is_first_of(scrape, queue->name, false))
            continue;
        scrape_queue(scrape, view, (double)waited_ms / SECOND_MS);
        /* KAI's labels cannot tell kinds of one name apart. */
        if (!queue->quota &&
            tenancy_find_queue(reconciler, queue->name, SPACE_QUEUE) == queue->space)
            scrape_as_kai(scrape, queue->owner);
    }
}

static void scrape_shard(struct reconciler *reconciler, struct scrape *scrape)
{
    static const enum kind_id counted[] = {KIND_QUEUE,     KIND_PROJECT,       KIND_DEPARTMENT,
                                           KIND_POD_GROUP, KIND_CLUSTER_QUEUE, KIND_LOCAL_QUEUE};

    scrape_queues(reconciler, scrape);
    metrics_scrape_kueue(reconciler, scrape);
    for (size_t i = 0; i < ARRAY_LEN(counted); i++) {
        MAP_EACH(object, &reconciler->shelves[counted[i]].objects, struct object) {
            if (!object->elsewhere)
                scrape_counts(scrape, object->counts);
        }
    }
    arena_release(&reconciler->scratch);
}

void metrics_scrape(struct shards *shards, struct scrape *scrape)
{
    struct cluster_view cluster = {0};
    struct counts *counts = NULL;
    bool any = false;

    SHARD_EACH(shard, shards) {
        if (!shard->deciding)
            continue;
        any = true;
        cluster_view_add(&cluster, shard->reconciler);
        scrape_shard(shard->reconciler, scrape);
        counts_merge(&counts, shard->reconciler->counts);
    }
    if (!any)
        return;
    scrape_gauge(scrape, (struct series_name){METRIC_NODES}, (double)cluster.nodes);
    scrape_gauge(scrape, (struct series_name){METRIC_GPUS}, in_units(METER_GPU, cluster.gpus));
    scrape_gauge(scrape, (struct series_name){METRIC_GPUS_ALLOCATED},
                 in_units(METER_GPU, cluster.gpus_used));
    scrape_gauge(scrape, (struct series_name){METRIC_GPUS_OUTSIDE},
                 in_units(METER_GPU, cluster.gpus_outside));
    scrape_counts(scrape, counts);
    counts_free(counts);
}

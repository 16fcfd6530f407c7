/* Counters of bindings, evictions and writes. */
#include "reconcile/metrics/metrics.h"

#include "base/timestamp.h"
#include "reconcile/kueue/admission.h"

/* The object of a pod's queue, or NULL. */
static struct object *queue_object_of(const struct reconciler *reconciler,
                                      const struct workload *workload)
{
    const struct queue *queue = workload ? workload->queue : NULL;

    return !queue         ? NULL
           : queue->quota ? store_find(reconciler, kind_at(KIND_CLUSTER_QUEUE), NULL, queue->name)
                          : queue->owner;
}

void metrics_note_decision(struct reconciler *reconciler, const struct decision *decision)
{
    const char *action = decision->placed.count ? "allocate" : NULL;

    if (reconciler->silent)
        return;
    if (decision->claimant && decision->evicted.count)
        action = eviction_action(decision->evicted.items->cause);
    if (action)
        counts_add(&reconciler->counts, (struct series_name){METRIC_KAI_SCHEDULED, LABELS(action)},
                   1);
    if (str_equal(action, "preempt"))
        counts_add(&reconciler->counts, (struct series_name){METRIC_KAI_PREEMPTIONS}, 1);
}

void metrics_note_write(struct reconciler *reconciler, const struct intent *intent,
                        const struct outcome *outcome)
{
    const char *type = intent->type == INTENT_BIND    ? "binding"
                       : intent->type == INTENT_EVICT ? "eviction"
                       : intent->type == INTENT_EVENT ? "event"
                                                      : "object";
    /* Losing a race with a change or a deletion is routine. */
    const char *result = outcome_ok(outcome)                                ? "ok"
                         : outcome->status == 404 || outcome->status == 409 ? "overtaken"
                                                                            : "failed";

    if (!reconciler->silent && intent->type != INTENT_READ && intent->type != INTENT_TRY_BIND)
        counts_add(&reconciler->counts, (struct series_name){METRIC_WRITES, LABELS(type, result)},
                   1);
}

void metrics_note_binding(struct reconciler *reconciler, const struct managed_pod *pod)
{
    struct object *queue = queue_object_of(reconciler, pod->entry->pod.facts.workload);
    int64_t waited_ms = reconciler->now_ms - pod->meta.age / MS_NS;

    if (queue && !reconciler->silent)
        counts_add(&queue->counts,
                   (struct series_name){METRIC_WAIT, LABELS(queue->name, queue->kind->name)},
                   (double)waited_ms / SECOND_MS);
}

void metrics_note_eviction(struct reconciler *reconciler, const struct managed_pod *pod,
                           const char *reason, const char *action)
{
    struct object *queue = queue_object_of(reconciler, pod->entry->pod.facts.workload);
    struct object *group = pod->group && pod->group->entry ? &pod->group->entry->object : NULL;

    if (queue && !reconciler->silent)
        counts_add(
            &queue->counts,
            (struct series_name){METRIC_EVICTED, LABELS(queue->name, queue->kind->name, reason)},
            1);
    if (group && !reconciler->silent)
        counts_add(&group->counts,
                   (struct series_name){METRIC_KAI_EVICTED,
                                        LABELS(group->name, group->namespace, group->uid,
                                               pool_own_name(reconciler), action)},
                   1);
}

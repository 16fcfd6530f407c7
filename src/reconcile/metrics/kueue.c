/* Kueue's metrics. Its counters follow the stored status of Workloads, so a write that failed or
 * was repeated counts for nothing. */
#include "reconcile/metrics/metrics.h"

#include "base/timestamp.h"
#include "reconcile/kueue/admission.h"

#include <math.h>

#define DEACTIVATED "Deactivated"

/* A Workload's change. */
struct change {
    struct reconciler *reconciler;
    const struct doc *before, *after; /* the status */
    struct object *cluster, *local;   /* either may be NULL */
    const char *class_name;
};

static bool became(const struct change *change, const char *type)
{
    return condition_holds(change->after, type) && !condition_holds(change->before, type);
}

static void count_twins(const struct change *change, enum metric metric, const char *const *labels,
                        double value)
{
    struct object *const queues[] = {change->cluster, change->local};

    for (size_t i = 0; i < ARRAY_LEN(queues); i++) {
        if (queues[i])
            counts_add(&queues[i]->counts,
                       (struct series_name){metric, labels, queues[i]->name, queues[i]->namespace},
                       value);
    }
}

static void count_by_class(const struct change *change, enum metric metric, double value)
{
    count_twins(change, metric, LABELS(change->class_name), value);
}

static double seconds_between(int64_t from_ms, int64_t to_ms)
{
    return (double)(to_ms - from_ms) / SECOND_MS;
}

static void count_progress(const struct change *change, int64_t queued_ms)
{
    int64_t reserved_ms = condition_since_ms(change->after, "QuotaReserved");
    int64_t admitted_ms = condition_since_ms(change->after, "Admitted");
    int64_t ready_ms = condition_since_ms(change->after, "PodsReady");

    if (became(change, "QuotaReserved")) {
        count_by_class(change, METRIC_KUEUE_RESERVED, 1);
        count_by_class(change, METRIC_KUEUE_RESERVE_WAIT, seconds_between(queued_ms, reserved_ms));
    }
    if (became(change, "Admitted")) {
        count_by_class(change, METRIC_KUEUE_ADMITTED, 1);
        count_by_class(change, METRIC_KUEUE_ADMIT_WAIT, seconds_between(queued_ms, admitted_ms));
        if (doc_first(doc_get(change->after, "admissionChecks")))
            count_by_class(change, METRIC_KUEUE_CHECKS_WAIT,
                           seconds_between(reserved_ms, admitted_ms));
    }
    if (became(change, "PodsReady")) {
        count_by_class(change, METRIC_KUEUE_READY_WAIT, seconds_between(queued_ms, ready_ms));
        count_by_class(change, METRIC_KUEUE_START_WAIT, seconds_between(admitted_ms, ready_ms));
    }
    if (became(change, "Finished"))
        count_by_class(change, METRIC_KUEUE_FINISHED, 1);
    if (became(change, "Finished") && condition_holds(change->before, "Admitted")) {
        count_by_class(change, METRIC_KUEUE_EXECUTION,
                       seconds_between(condition_since_ms(change->before, "Admitted") -
                                           status_past_execution_ms(change->before),
                                       condition_since_ms(change->after, "Finished")));
    }
}

static int64_t evictions_in(const struct doc *status, const struct doc *like)
{
    DOC_EACH(entry, doc_at(status, "schedulingStats.evictions")) {
        if (str_equal(doc_string(entry, "reason"), doc_string(like, "reason")) &&
            str_equal(doc_string(entry, "underlyingCause"), doc_string(like, "underlyingCause")))
            return doc_int(entry, "count", 0);
    }
    return 0;
}

static void count_preemption(struct reconciler *reconciler, const struct oust *oust)
{
    struct object *queue =
        store_find(reconciler, kind_at(KIND_CLUSTER_QUEUE), NULL, oust->by_queue);

    if (queue && oust->pending)
        counts_add(&queue->counts,
                   (struct series_name){METRIC_KUEUE_PREEMPTED,
                                        LABELS(queue->name, oust_reason(oust->cause))},
                   1);
}

static void count_eviction(const struct change *change, const struct admission *admission)
{
    const char *reason = condition_reason(change->after, "Evicted"), *cause = NULL;
    const char *word = admission->oust.pending ? eviction_word(admission->oust.cause) : reason;
    bool first = true;

    reason = str_starts(reason, DEACTIVATED) ? DEACTIVATED : reason;
    DOC_EACH(entry, doc_at(change->after, "schedulingStats.evictions")) {
        if (doc_int(entry, "count", 0) > evictions_in(change->before, entry)) {
            cause = doc_string(entry, "underlyingCause");
            first = !evictions_in(change->before, entry);
        }
    }
    count_twins(change, METRIC_KUEUE_EVICTED, LABELS(reason, cause, change->class_name), 1);
    LIST_EACH(pod, &admission->pods, struct managed_pod, of_admission) {
        if (pod->node && !pod->meta.deleting)
            metrics_note_eviction(change->reconciler, pod, word, NULL);
    }
    count_preemption(change->reconciler, &admission->oust);
    if (!change->cluster)
        return;
    if (first)
        counts_add(
            &change->cluster->counts,
            (struct series_name){METRIC_KUEUE_EVICTED_ONCE,
                                 LABELS(change->cluster->name, reason, cause, change->class_name)},
            1);
    if (condition_holds(change->before, "PodsReady"))
        counts_add(&change->cluster->counts,
                   (struct series_name){METRIC_KUEUE_READY_TO_EVICTED,
                                        LABELS(change->cluster->name, reason, cause)},
                   seconds_between(condition_since_ms(change->before, "PodsReady"),
                                   condition_since_ms(change->after, "Evicted")));
}

void metrics_note_workload(struct reconciler *reconciler, const struct admission *admission,
                           const struct doc *before, const struct doc *after)
{
    if (!before || reconciler->silent)
        return;

    const char *queue = str_or(doc_string(after, "status.admission.clusterQueue"),
                               doc_string(before, "status.admission.clusterQueue"));
    struct change change = {
        reconciler,
        doc_get(before, "status"),
        doc_get(after, "status"),
        store_find(reconciler, kind_at(KIND_CLUSTER_QUEUE), NULL, queue),
        store_find(reconciler, kind_at(KIND_LOCAL_QUEUE), admission->namespace,
                   doc_string(after, "spec.queueName")),
        workload_read_class(after).name,
    };

    count_progress(&change,
                   GREATER(meta_age(after) / MS_NS, condition_since_ms(change.after, "Requeued")));
    if (became(&change, "Evicted") && queue)
        count_eviction(&change, admission);
}

static double in_units(const char *resource, total amount)
{
    return (double)amount / (str_equal(resource, "cpu") ? CPU_UNIT : 1);
}

static struct tally_row row_of(const struct tally *tally, const struct quota_grant *grant)
{
    VEC_EACH(row, &tally->rows) {
        if (str_equal(row->flavor, grant->flavor) && str_equal(row->resource, grant->resource))
            return *row;
    }
    return (struct tally_row){0};
}

/* All that waits has been tried, so it is inadmissible, unless it is on its way in or its queue is
 * strict. */
static void scrape_workloads(struct scrape *scrape, const struct object *queue,
                             const struct list *admissions, const struct tally *tally)
{
    int64_t active = 0, finished = 0;

    for (struct link *link = admissions->first; link; link = link->next) {
        const struct admission *admission =
            queue->namespace ? LINK_ENTRY(link, struct admission, of_local_queue)
                             : LINK_ENTRY(link, struct admission, of_cluster_queue);
        const struct ticket *ticket = &admission->ticket;

        active += admission->queued &&
                  (ticket->state > TICKET_WAITING ||
                   (ticket->line && ticket->workload.queue->quota->spec.rules.strict));
        finished += admission->entry &&
                    condition_holds(doc_get(admission->entry->doc, "status"), "Finished");
    }

    const struct {
        enum metric metric;
        const char *status;
        int64_t value;
    } gauges[] = {{METRIC_KUEUE_PENDING, "active", active},
                  {METRIC_KUEUE_PENDING, "inadmissible", tally->pending - active},
                  {METRIC_KUEUE_RESERVING, NULL, tally->reserving},
                  {METRIC_KUEUE_ACTIVE, NULL, tally->admitted},
                  {METRIC_KUEUE_FINISHED_NOW, NULL, finished}};

    for (size_t i = 0; i < ARRAY_LEN(gauges); i++)
        scrape_gauge(scrape,
                     (struct series_name){gauges[i].metric, &gauges[i].status, queue->name,
                                          queue->namespace},
                     (double)gauges[i].value);
}

static double weighted_share(const struct queue *queue)
{
    struct dominant_share share = quota_share(queue);

    return share.borrowed <= 0 ? 0 : share.weight > 0 ? share.borrowed / share.weight : INFINITY;
}

static void scrape_cluster_queue(struct reconciler *reconciler, struct scrape *scrape,
                                 const struct cluster_queue_entry *entry)
{
    static const char *const states[] = {"pending", "active", "terminating"};
    SCOPED(tally) struct tally tally = admissions_tally(&entry->admissions, false);
    const struct quota_spec *spec = &entry->queue->quota->spec;
    const char *name = entry->queue->name, *cohort = entry->reading.cohort;
    size_t state = !cluster_queue_trouble(reconciler, entry).reason;

    scrape_workloads(scrape, &entry->kept.object, &entry->admissions, &tally);
    for (size_t i = 0; i < ARRAY_LEN(states); i++)
        scrape_gauge(scrape, (struct series_name){METRIC_KUEUE_STATUS, LABELS(name, states[i])},
                     i == state);
    scrape_gauge(scrape, (struct series_name){METRIC_KUEUE_SHARE, LABELS(cohort, name)},
                 weighted_share(entry->queue));
    for (const struct quota_grant *grant = spec->grants; grant < spec->grants + spec->grant_count;
         grant++) {
        struct tally_row row = row_of(&tally, grant);
        const total amounts[] = {row.reserved, row.admitted, grant->nominal, grant->borrowing_limit,
                                 grant->lending_limit};

        for (size_t i = 0; i < ARRAY_LEN(amounts); i++) {
            if (amounts[i] != AMOUNT_UNLIMITED)
                scrape_gauge(
                    scrape,
                    (struct series_name){METRIC_KUEUE_RESERVATION + i,
                                         LABELS(cohort, name, grant->flavor, grant->resource)},
                    in_units(grant->resource, amounts[i]));
        }
    }
}

static void scrape_local_queue(const struct reconciler *reconciler, struct scrape *scrape,
                               const struct local_queue_entry *entry)
{
    SCOPED(tally) struct tally tally = admissions_tally(&entry->admissions, true);
    const struct cluster_queue_entry *target =
        cluster_queue_find(reconciler, entry->reading.cluster_queue);
    const struct object *self = &entry->kept.object;

    scrape_workloads(scrape, self, &entry->admissions, &tally);
    for (size_t i = 0; target && i < target->queue->quota->spec.grant_count; i++) {
        const struct quota_grant *grant = &target->queue->quota->spec.grants[i];
        const char *const *labels =
            LABELS(self->name, self->namespace, grant->flavor, grant->resource);
        struct tally_row row = row_of(&tally, grant);

        scrape_gauge(scrape, (struct series_name){METRIC_KUEUE_LOCAL_RESERVATION, labels},
                     in_units(grant->resource, row.reserved));
        scrape_gauge(scrape, (struct series_name){METRIC_KUEUE_LOCAL_USAGE, labels},
                     in_units(grant->resource, row.admitted));
    }
}

static void scrape_cohort(struct scrape *scrape, const struct queue *cohort)
{
    scrape_gauge(scrape, (struct series_name){METRIC_KUEUE_COHORT_SHARE, LABELS(cohort->name)},
                 weighted_share(cohort));
    VEC_EACH(entry, &cohort->quota->accounts) {
        const struct quota_account *account = *entry;
        const char *const *labels = LABELS(cohort->name, account->flavor, account->resource);

        scrape_gauge(scrape, (struct series_name){METRIC_KUEUE_SUBTREE_QUOTA, labels},
                     in_units(account->resource, account->subtree));
        scrape_gauge(scrape, (struct series_name){METRIC_KUEUE_SUBTREE_RESERVED, labels},
                     in_units(account->resource, account->used[VIEW_NOW]));
    }
}

void metrics_scrape_kueue(struct reconciler *reconciler, struct scrape *scrape)
{
    MAP_EACH(entry, &reconciler->shelves[KIND_CLUSTER_QUEUE].objects, struct cluster_queue_entry) {
        if (!entry->kept.object.elsewhere)
            scrape_cluster_queue(reconciler, scrape, entry);
    }
    MAP_EACH(entry, &reconciler->shelves[KIND_LOCAL_QUEUE].objects, struct local_queue_entry) {
        if (!entry->kept.object.elsewhere)
            scrape_local_queue(reconciler, scrape, entry);
    }
    VEC_EACH(queue, &reconciler->engine->forest) {
        if ((*queue)->quota && (*queue)->kind == QUEUE_COHORT &&
            scrape_is_first_of(scrape, (*queue)->name, true))
            scrape_cohort(scrape, *queue);
    }
}

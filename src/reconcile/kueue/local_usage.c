/* Admission fair sharing. With a(t) = 1 - 0.5^(t / half-life), each sample makes
 *
 *     consumed = (1 - a(elapsed)) x consumed + a(elapsed) x what is admitted
 *
 * and each admission adds a(sampling interval) x its request at once. With a half-life of 10
 * minutes and samples every 5, admitting 8 GPUs adds 2.34, and the next sample reads 4.0. */
#include "dialect/kueue/demands.h"
#include "reconcile/kueue/objects.h"

#include <float.h>
#include <math.h>

/* Less than this is forgotten, so that an idle queue's status comes to rest. */
#define NEGLIGIBLE 0.001

static void add(struct local_usage *usage, const char *resource, double amount)
{
    VEC_EACH(entry, &usage->consumed) {
        if (str_equal(entry->resource, resource)) {
            entry->amount += amount;
            return;
        }
    }
    VEC_PUSH(&usage->consumed, {xstrdup(resource), amount});
}

static double number_of(const struct doc *value, double fallback)
{
    struct error unused;
    total nanos;

    return quantity_parse(str_or(doc_scalar(value, ""), ""), &nanos, &unused) && nanos >= 0
               ? (double)nanos / NANO
               : fallback;
}

struct local_usage *local_usage_new(const struct doc *status)
{
    const struct doc *stored = doc_at(status, "fairSharing.admissionFairSharingStatus");
    struct local_usage *usage = NEW(struct local_usage);

    usage->users = 1;
    usage->sampled_ms = time_at(stored, "lastUpdate");
    DOC_EACH(value, doc_get(stored, "consumedResources"))
        add(usage, str_or(value->key, ""), number_of(value, 0));
    return usage;
}

void local_usage_drop(struct local_usage *usage)
{
    if (!usage || --usage->users)
        return;
    VEC_EACH(entry, &usage->consumed)
        free(entry->resource);
    VEC_RELEASE(&usage->consumed);
    free(usage);
}

static double alpha(const struct kueue_policy *policy, int64_t elapsed_ms)
{
    return policy->usage_half_life_ms
               ? 1 - pow(0.5, (double)elapsed_ms / (double)policy->usage_half_life_ms)
               : 1;
}

static void weigh(struct reconciler *reconciler, struct local_queue_entry *entry)
{
    const struct kueue_policy *policy = &reconciler->policy.kueue;
    const struct cluster_queue_entry *target =
        cluster_queue_find(reconciler, entry->reading.cluster_queue);
    double sum = 0;

    VEC_EACH(consumed, &entry->usage->consumed)
        sum += consumed->amount * number_of(doc_get(policy->usage_weights, consumed->resource), 1);
    sum = !policy->usage_sampling_ms  ? 0
          : entry->reading.weight > 0 ? sum / entry->reading.weight
                                      : DBL_MAX;
    if (sum == entry->usage->entrance.usage)
        return;
    entry->usage->entrance.usage = sum;
    if (target && target->reading.spec.rules.by_usage)
        ticket_lines_reorder(reconciler->engine, target->queue);
}

void local_usage_penalise(struct reconciler *reconciler, struct local_queue_entry *entry,
                          const struct ticket *ticket)
{
    const struct kueue_policy *policy = &reconciler->policy.kueue;

    if (!policy->usage_sampling_ms)
        return;
    VEC_EACH(charge, &ticket->charges) {
        const char *resource = charge->account->resource;

        add(entry->usage, resource,
            alpha(policy, policy->usage_sampling_ms) * (double)charge->amount /
                (double)demand_steps(resource));
    }
    entry->usage->sampled_ms =
        entry->usage->sampled_ms ? entry->usage->sampled_ms : reconciler->kueue.sampled_ms;
    weigh(reconciler, entry);
}

static void sample(struct reconciler *reconciler, struct local_queue_entry *entry)
{
    struct local_usage *usage = entry->usage;
    int64_t since_ms = usage->sampled_ms ? usage->sampled_ms : reconciler->kueue.sampled_ms;
    double part = alpha(&reconciler->policy.kueue, GREATER(reconciler->now_ms - since_ms, 0));
    SCOPED(tally) struct tally tally = admissions_tally(&entry->admissions, true);

    if (!usage->consumed.count && !tally.admitted) {
        usage->sampled_ms = 0;
        return;
    }
    for (size_t i = usage->consumed.count; i-- > 0;) {
        struct consumption *consumed = &usage->consumed.items[i];

        consumed->amount *= 1 - part;
        if (consumed->amount < NEGLIGIBLE) {
            free(consumed->resource);
            VEC_SWAP_REMOVE(&usage->consumed, consumed);
        }
    }
    VEC_EACH(row, &tally.rows)
        add(usage, row->resource,
            part * (double)row->admitted / (double)demand_steps(row->resource));
    usage->sampled_ms = reconciler->now_ms;
    list_add(&reconciler->kueue.unreported_objects, &entry->kept.unreported);
}

int64_t kueue_next_sample(const struct reconciler *reconciler)
{
    int64_t interval_ms = reconciler->policy.kueue.usage_sampling_ms;

    return interval_ms ? reconciler->kueue.sampled_ms + interval_ms : NEVER;
}

void local_usage_settle(struct reconciler *reconciler, bool edited)
{
    struct kueue_state *kueue = &reconciler->kueue;

    if (!kueue->sampled_ms || !reconciler->policy.kueue.usage_sampling_ms)
        kueue->sampled_ms = reconciler->now_ms;

    bool due = kueue_next_sample(reconciler) <= reconciler->now_ms;

    if (!due && !edited)
        return;
    MAP_EACH(entry, &reconciler->shelves[KIND_LOCAL_QUEUE].objects, struct local_queue_entry) {
        if (due)
            sample(reconciler, entry);
        weigh(reconciler, entry);
    }
    kueue->sampled_ms = due ? reconciler->now_ms : kueue->sampled_ms;
}

void local_usage_put(struct status_edit *edit, const struct local_usage *usage)
{
    struct arena *arena = edit->arena;

    doc_remove(edit->status, "fairSharing");
    if (!usage->sampled_ms)
        return;

    struct doc *sharing = doc_put_object(arena, edit->status, "fairSharing");
    struct doc *stored = doc_put_object(arena, sharing, "admissionFairSharingStatus");
    struct doc *consumed = doc_put_object(arena, stored, "consumedResources");

    doc_put_int(arena, sharing, "weightedShare", 0);
    doc_put_string(arena, stored, "lastUpdate", write_time(arena, usage->sampled_ms, edit->digits));
    VEC_EACH(entry, &usage->consumed)
        doc_put_string(arena, consumed, entry->resource,
                       demand_quantity(arena, "cpu", (total)round(entry->amount * CPU_UNIT)));
}

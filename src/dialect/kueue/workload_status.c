#include "dialect/kueue/workload_status.h"

#include "dialect/core/pod.h"
#include "dialect/kueue/demands.h"

/* The second is v1beta1's spelling. */
static const char *const past_execution_keys[] = {"accumulatedPastExecutionTimeSeconds",
                                                  "accumulatedPastExexcutionTimeSeconds"};

static void put_assignment(struct arena *arena, struct doc *list, const struct ticket_set *set,
                           int64_t count)
{
    struct doc *entry = doc_put_object(arena, list, NULL);

    doc_put_string(arena, entry, "name", set->name);
    doc_put_int(arena, entry, "count", count);
    for (const struct demand *demand = set->demands; demand < set->demands + set->demand_count;
         demand++) {
        if (!demand->flavor)
            continue;
        doc_put_string(arena, doc_put_object(arena, entry, "flavors"), demand->resource,
                       demand->flavor);
        doc_put_string(arena, doc_put_object(arena, entry, "resourceUsage"), demand->resource,
                       demand_quantity(arena, demand->resource, (total)demand->amount * count));
    }
}

void status_reserve(struct status_edit *edit, const struct doc *workload,
                    const struct ticket *ticket)
{
    static const char *const ended[] = {"Evicted", "Preempted"};
    struct arena *arena = edit->arena;
    struct doc *admission = doc_put(arena, edit->status, "admission", DOC_OBJECT, NULL);
    struct doc *assignments = doc_put_array(arena, admission, "podSetAssignments");
    const char *queue = ticket->workload.queue->name;

    doc_put_string(arena, admission, "clusterQueue", queue);
    /* The count is the one that the job runs with, so it includes the pods that are done. */
    for (const struct ticket_set *set = ticket->sets; set < ticket->sets + ticket->set_count; set++)
        put_assignment(arena, assignments, set,
                       set->granted == set->count
                           ? pod_set_size(workload_find_set(workload, set->name))
                           : set->granted);
    doc_remove(edit->status, "resourceRequests");
    condition_set(edit, "QuotaReserved", true, "QuotaReserved",
                  arena_printf(arena, "quota is reserved in ClusterQueue %s", queue));
    for (size_t i = 0; i < ARRAY_LEN(ended); i++) {
        if (condition_holds(edit->status, ended[i]))
            condition_set(
                edit, ended[i], false, "QuotaReserved",
                arena_printf(
                    arena, "Previously: %s",
                    str_or(doc_string(condition_find(edit->status, ended[i]), "message"), "")));
    }
}

static bool misses_preference(const struct ticket *ticket)
{
    for (size_t i = 0; i < ticket->set_count; i++) {
        if (ticket->sets[i].wish.preferred && !ticket->sets[i].placed)
            return true;
    }
    return false;
}

bool status_admit(struct status_edit *edit, const struct ticket *ticket)
{
    DOC_EACH(check, doc_get(edit->status, "admissionChecks")) {
        const char *said = str_or(doc_string(check, "message"), "");

        if (!str_equal(doc_string(check, "state"), "Ready")) {
            condition_set(edit, "Admitted", false, "UnsatisfiedAdmissionChecks",
                          arena_printf(edit->arena, "it waits for admission check '%s'%s%s",
                                       str_or(doc_string(check, "name"), ""), *said ? ": " : "",
                                       said));
            return false;
        }
    }
    condition_set(edit, "Admitted", true, "Admitted",
                  misses_preference(ticket)
                      ? "it is admitted on quota alone, without the topology that it prefers"
                      : "it is admitted");
    return true;
}

void status_wait(struct status_edit *edit, const char *reason, const char *message,
                 const struct ticket *ticket)
{
    struct arena *arena = edit->arena;
    struct doc *requests =
        ticket->set_count ? doc_put_array(arena, edit->status, "resourceRequests") : NULL;

    condition_set(edit, "QuotaReserved", false, reason, message);
    for (const struct ticket_set *set = ticket->sets; set < ticket->sets + ticket->set_count;
         set++) {
        struct doc *entry = doc_put_object(arena, requests, NULL);

        doc_put_string(arena, entry, "name", set->name);
        for (const struct demand *demand = set->demands; demand < set->demands + set->demand_count;
             demand++) {
            if (!str_equal(demand->resource, "pods"))
                doc_put_string(
                    arena, doc_put_object(arena, entry, "resources"), demand->resource,
                    demand_quantity(arena, demand->resource, (total)demand->amount * set->count));
        }
    }
}

static void set_check_pending(struct status_edit *edit, struct doc *check, const char *message)
{
    doc_put_string(edit->arena, check, "state", "Pending");
    doc_put_string(edit->arena, check, "message", message);
    doc_put_string(edit->arena, check, "lastTransitionTime",
                   write_time(edit->arena, edit->now_ms, edit->digits));
    doc_remove(check, "podSetUpdates");
    doc_remove(check, "requeueAfterSeconds");
}

static void count_eviction(struct status_edit *edit, const char *reason, const char *cause)
{
    struct arena *arena = edit->arena;
    struct doc *list = doc_ensure_array(
        arena, doc_put_object(arena, edit->status, "schedulingStats"), "evictions");
    struct doc *entry = doc_first(list);

    while (entry && !(str_equal(doc_string(entry, "reason"), reason) &&
                      str_equal(str_or(doc_string(entry, "underlyingCause"), ""), cause)))
        entry = entry->next;
    entry = entry ? entry : doc_put_object(arena, list, NULL);
    doc_put_string(arena, entry, "reason", reason);
    doc_put_string(arena, entry, "underlyingCause", cause);
    doc_put_int(arena, entry, "count", doc_int(entry, "count", 0) + 1);
}

void status_evict(struct status_edit *edit, const char *reason, const char *cause,
                  const char *message)
{
    bool deactivated = str_starts(reason, "Deactivated");

    condition_remove(edit, "Evicted");
    condition_set(edit, "Evicted", true, reason, message);
    count_eviction(edit, deactivated ? "Deactivated" : reason, str_or(cause, ""));
    if (deactivated) {
        doc_remove(edit->status, "requeueState");
        condition_remove(edit, "DeactivationTarget");
        condition_set(edit, "Requeued", false, reason, message);
    }
    DOC_EACH(check, doc_get(edit->status, "admissionChecks")) {
        const char *state = str_or(doc_string(check, "state"), "Pending");

        if (str_equal(state, "Retry"))
            doc_put_int(edit->arena, check, "retryCount", doc_int(check, "retryCount", 0) + 1);
        if (!str_equal(state, "Pending"))
            set_check_pending(edit, check,
                              arena_printf(edit->arena, "reset by an eviction; it was %s", state));
    }
}

int64_t status_past_execution_ms(const struct doc *status)
{
    return seconds_at(status, past_execution_keys[!doc_get(status, past_execution_keys[0])], 0);
}

static void status_put_past_execution(struct status_edit *edit, int64_t ms)
{
    for (size_t i = 0; i < ARRAY_LEN(past_execution_keys); i++) {
        doc_remove(edit->status, past_execution_keys[i]);
        if (ms >= SECOND_MS)
            doc_put_int(edit->arena, edit->status, past_execution_keys[i],
                        LESSER(ms / SECOND_MS, INT32_MAX));
    }
}

void status_release(struct status_edit *edit)
{
    const struct doc *status = edit->status, *evicted = condition_find(status, "Evicted");
    const char *reason = str_or(doc_string(evicted, "reason"), "Preempted");
    const char *message = str_or(doc_string(evicted, "message"), "it was evicted");
    bool requeued = str_equal(reason, "Preempted") || str_equal(reason, "NodeFailures");

    if (str_ends(reason, "MaximumExecutionTimeExceeded"))
        status_put_past_execution(edit, 0);
    else if (condition_holds(status, "Admitted"))
        status_put_past_execution(edit, status_past_execution_ms(status) +
                                            condition_since_ms(status, "Evicted") -
                                            condition_since_ms(status, "Admitted"));
    doc_remove(edit->status, "admission");
    doc_remove(edit->status, "unhealthyNodes");
    condition_set(edit, "QuotaReserved", false,
                  str_starts(reason, "Deactivated") ? "Deactivated" : "PendingEvaluation", message);
    condition_set(edit, "Admitted", false, "NoReservation", "it has no quota");
    condition_set(edit, "Requeued", requeued, reason, message);
    if (condition_find(status, "PodsReady"))
        condition_set(edit, "PodsReady", false, "WaitForStart", "not all of its pods are ready");
}

void status_requeue_at(struct status_edit *edit, int64_t at_ms, bool counts)
{
    struct doc *state = doc_put_object(edit->arena, edit->status, "requeueState");

    doc_put_string(edit->arena, state, "requeueAt", write_time(edit->arena, at_ms, edit->digits));
    if (counts)
        doc_put_int(edit->arena, state, "count", doc_int(state, "count", 0) + 1);
}

/* The status counts from the Workload's whole set, though the job may run with only a part. */
static int64_t reclaimable_of(const struct doc *workload, const struct job_set *set)
{
    const struct doc *whole = workload_find_set(workload, set->name);

    return set->reclaimable && doc_get(whole, "minCount")
               ? set->reclaimable + GREATER(pod_set_size(whole) - set->count, 0)
               : set->reclaimable;
}

void status_reclaim(struct status_edit *edit, const struct doc *workload,
                    const struct job_sets *sets)
{
    for (const struct job_set *set = sets->items; set < sets->items + sets->count; set++) {
        struct doc *entry = doc_find(doc_get(edit->status, "reclaimablePods"), "name", set->name);
        int64_t count = reclaimable_of(workload, set);

        if (count <= doc_int(entry, "count", 0))
            continue;
        if (!entry)
            entry = doc_put_object(
                edit->arena, doc_ensure_array(edit->arena, edit->status, "reclaimablePods"), NULL);
        doc_put_string(edit->arena, entry, "name", set->name);
        doc_put_int(edit->arena, entry, "count", count);
    }
}

static bool applies(const struct check_rule *rule, const struct doc *status)
{
    DOC_EACH(assignment, doc_at(status, "admission.podSetAssignments")) {
        DOC_EACH(flavor, doc_get(assignment, "flavors")) {
            if (doc_find(rule->flavors, "", doc_string(flavor, "")))
                return true;
        }
    }
    return !doc_first(rule->flavors);
}

void status_sync_checks(struct status_edit *edit, const struct check_rule *rules, size_t count)
{
    const struct doc *former = doc_get(edit->status, "admissionChecks");
    struct doc *list = doc_new(edit->arena, DOC_ARRAY, NULL);

    for (const struct check_rule *rule = rules; rule < rules + count; rule++) {
        const struct doc *had = doc_find(former, "name", rule->name);

        if (!applies(rule, edit->status) || doc_find(list, "name", rule->name))
            continue;
        if (had) {
            doc_append(list, NULL, doc_copy(edit->arena, had));
        } else {
            doc_put_string(edit->arena, doc_put_object(edit->arena, list, NULL), "name",
                           rule->name);
            set_check_pending(edit, list->last, "");
        }
    }
    doc_remove(edit->status, "admissionChecks");
    if (doc_first(list))
        doc_set(edit->status, "admissionChecks", list);
}

const struct doc *status_check_in(const struct doc *status, const char *state)
{
    return doc_find(doc_get(status, "admissionChecks"), "state", state);
}

int64_t status_retry_at_ms(const struct doc *status)
{
    int64_t latest_ms = 0;

    DOC_EACH(check, doc_get(status, "admissionChecks")) {
        int64_t at_ms =
            time_at(check, "lastTransitionTime") + seconds_at(check, "requeueAfterSeconds", 0);

        if (str_equal(doc_string(check, "state"), "Retry"))
            latest_ms = GREATER(latest_ms, at_ms);
    }
    return latest_ms;
}

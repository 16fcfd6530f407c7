/* The changes that a Workload's status goes through:
 *
 *     pending --reserve--> reserved --its checks are ready--> admitted
 *        ^                    |                                  |
 *        |                    +------------> evicted <-----------+
 *        +--its cause has cleared-- released <--its job has stopped
 *
 * Where allot deactivates one it first sets DeactivationTarget, since spec and status are separate
 * writes and the cause must outlive a restart between them. */
#include "reconcile/kueue/admission.h"

/* A run that ends by itself does not follow a workload that keeps timing out any further. */
enum {
    MOST_REHEARSED_REQUEUES = 10
};

static const struct local_queue_entry *local_queue_of(const struct situation *situation)
{
    return local_queue_find(situation->reconciler, situation->admission->namespace,
                            doc_string(situation->stored, "spec.queueName"));
}

static const struct cluster_queue_entry *cluster_queue_of(const struct situation *situation)
{
    return cluster_queue_find(situation->reconciler,
                              situation->admission->ticket.workload.queue->name);
}

static void evict(struct situation *situation, struct status_edit *edit, const char *reason,
                  const char *cause, const char *message)
{
    status_evict(edit, reason, cause, message);
    step_announce(situation, false, false, arena_printf(edit->arena, "EvictedDueTo%s", reason),
                  "%s", message);
}

static void target_for_deactivation(struct situation *situation, struct status_edit *edit,
                                    const char *cause, const char *event, const char *message)
{
    condition_set(edit, "DeactivationTarget", true, cause, message);
    step_announce(situation, false, true, event, "%s", message);
}

static bool follow_deactivation(struct situation *situation, struct status_edit *edit)
{
    const struct doc *status = situation->status, *rejected = status_check_in(status, "Rejected");
    const struct doc *target = condition_holds(status, "DeactivationTarget")
                                   ? condition_find(status, "DeactivationTarget")
                                   : NULL;
    const char *cause = str_or(doc_string(target, "reason"), NULL);

    if (doc_bool(situation->stored, "spec.active", true)) {
        if (rejected && !target)
            target_for_deactivation(
                situation, edit, "AdmissionCheck", "AdmissionCheckRejected",
                arena_printf(edit->arena, "admission check '%s' rejected it: %s",
                             str_or(doc_string(rejected, "name"), ""),
                             str_or(doc_string(rejected, "message"), "no reason was given")));
        return rejected || target;
    }
    if (!target && condition_holds(status, "Evicted") &&
        str_starts(condition_reason(status, "Evicted"), "Deactivated") &&
        !condition_holds(status, "Requeued"))
        return false;
    evict(situation, edit,
          cause ? arena_printf(edit->arena, "DeactivatedDueTo%s", cause) : "Deactivated", cause,
          arena_printf(edit->arena, "it is deactivated: %s",
                       str_or(doc_string(target, "message"), "spec.active is false")));
    return true;
}

static void sync_checks(const struct situation *situation, struct status_edit *edit)
{
    const struct cluster_queue_entry *queue = cluster_queue_of(situation);

    if (queue)
        status_sync_checks(edit, queue->reading.checks, queue->reading.check_count);
}

static void try_to_admit(struct situation *situation, struct status_edit *edit,
                         struct intent *intent)
{
    const struct admission *admission = situation->admission;

    sync_checks(situation, edit);
    if (!status_admit(edit, &admission->ticket)) {
        if (situation_reserved(situation))
            step_announce(situation, true, false, "UpdatedAdmissionCheck", "%s",
                          doc_string(condition_find(edit->status, "Admitted"), "message"));
        return;
    }
    if (situation->reconciler->policy.kueue.readiness.enabled)
        condition_set(edit, "PodsReady", false, "WaitForStart", "not all of its pods are ready");
    step_announce(situation, false, false, "Admitted", "admitted by ClusterQueue %s",
                  admission->ticket.workload.queue->name);
    intent->admitted = arena_strdup(&intent->arena, kueue_title(&admission->ticket.workload));
}

/* Why it may be back in its queue, or NULL if it may not. */
static const char *requeue_reason(struct situation *situation)
{
    const char *reason = str_or(condition_reason(situation->status, "Requeued"), "");
    const struct local_queue_entry *local = local_queue_of(situation);
    const struct cluster_queue_entry *cluster = cluster_queue_of(situation);

    if (!doc_bool(situation->stored, "spec.active", true))
        return NULL;
    if (str_starts(reason, "Deactivated"))
        return "Reactivated";
    if (str_equal(reason, "LocalQueueStopped"))
        return local && local->reading.stop ? NULL : "LocalQueueRestarted";
    if (str_equal(reason, "ClusterQueueStopped"))
        return cluster && cluster->reading.stop ? NULL : "ClusterQueueRestarted";
    if (situation->reconciler->finite &&
        doc_int(situation->status, "requeueState.count", 0) >= MOST_REHEARSED_REQUEUES)
        return NULL;
    return step_is_due(situation, time_at(situation->status, "requeueState.requeueAt"))
               ? "BackoffFinished"
               : NULL;
}

static void advance_pending(struct situation *situation, struct status_edit *edit,
                            struct intent *intent)
{
    struct admission *admission = situation->admission;
    const struct ticket *ticket = &admission->ticket;

    if (condition_fails(situation->status, "Requeued")) {
        const char *reason = requeue_reason(situation);

        if (reason)
            condition_set(edit, "Requeued", true, reason, "it is back in its queue");
        if (reason && doc_at(edit->status, "requeueState.requeueAt"))
            doc_remove(doc_get(edit->status, "requeueState"), "requeueAt");
        return;
    }
    if (ticket->state != TICKET_HOLDING)
        return;
    status_reserve(edit, situation->stored, ticket);
    admission_describe_domains(situation, edit);
    step_announce(situation, false, false, "QuotaReserved", "quota is reserved in ClusterQueue %s",
                  ticket->workload.queue->name);
    /* Its admission says as much, and a write is saved. */
    admission->owes_creation_event = false;
    try_to_admit(situation, edit, intent);
}

const char *oust_reason(enum eviction_cause cause)
{
    static const char *const reasons[] = {[EVICT_FOR_QUOTA] = "InCohortReclamation",
                                          [EVICT_FOR_SHARE] = "InCohortFairSharing",
                                          [EVICT_FOR_PRIORITY] = "InClusterQueue",
                                          [EVICT_TO_BORROW] = "InCohortReclaimWhileBorrowing"};

    return reasons[cause];
}

static bool follow_oust(struct situation *situation, struct status_edit *edit)
{
    const struct oust *oust = &situation->admission->oust;

    if (oust->pending && oust->state == EVICTION_READY) {
        condition_set(edit, "Preempted", true, oust_reason(oust->cause), oust->note);
        step_announce(situation, false, false, "Preempted", "%s", oust->note);
        evict(situation, edit, "Preempted", NULL, oust->note);
    }
    return oust->pending;
}

static bool follow_stop_policies(struct situation *situation, struct status_edit *edit,
                                 bool admitted)
{
    const struct local_queue_entry *local = local_queue_of(situation);
    const struct cluster_queue_entry *cluster = cluster_queue_of(situation);
    enum stop_policy least = admitted ? STOP_DRAIN : STOP_HOLD;

    if (local && local->reading.stop >= least)
        evict(situation, edit, "LocalQueueStopped", NULL,
              arena_printf(edit->arena, "LocalQueue '%s' is stopped", local->kept.object.name));
    else if (cluster && cluster->reading.stop >= least)
        evict(situation, edit, "ClusterQueueStopped", NULL,
              arena_printf(edit->arena, "ClusterQueue '%s' is stopped", cluster->queue->name));
    return condition_holds(edit->status, "Evicted");
}

static bool follow_retry(struct situation *situation, struct status_edit *edit)
{
    const struct doc *retry = status_check_in(situation->status, "Retry");
    int64_t at_ms = status_retry_at_ms(situation->status);

    if (!retry)
        return false;
    evict(situation, edit, "AdmissionCheck", NULL,
          arena_printf(edit->arena, "admission check '%s' asks for a retry: %s",
                       str_or(doc_string(retry, "name"), ""),
                       str_or(doc_string(retry, "message"), "no reason was given")));
    if (at_ms > edit->now_ms)
        status_requeue_at(edit, at_ms, false);
    return true;
}

static bool follow_nodes(struct situation *situation, struct status_edit *edit)
{
    admission_describe_domains(situation, edit);

    const char *why = admission_beyond_mending(situation, edit);

    if (why)
        evict(situation, edit, "NodeFailures", NULL, why);
    return why;
}

static bool follow_execution_time(struct situation *situation, struct status_edit *edit)
{
    int64_t limit_ms = seconds_at(situation->stored, "spec.maximumExecutionTimeSeconds", 0);

    if (!limit_ms ||
        !step_is_due(situation, condition_since_ms(situation->status, "Admitted") + limit_ms -
                                    status_past_execution_ms(situation->status)))
        return false;
    target_for_deactivation(
        situation, edit, "MaximumExecutionTimeExceeded", "MaximumExecutionTimeExceeded",
        arena_printf(edit->arena, "it has run for its maximum execution time of %lld s",
                     (long long)(limit_ms / SECOND_MS)));
    return true;
}

static void time_out(struct situation *situation, struct status_edit *edit, const char *cause,
                     int64_t timeout_ms)
{
    const struct readiness_policy *policy = &situation->reconciler->policy.kueue.readiness;
    int64_t earlier = doc_int(situation->status, "requeueState.count", 0),
            wait_ms = policy->first_back_off_ms;

    if (earlier >= policy->most_requeues) {
        target_for_deactivation(
            situation, edit, "RequeuingLimitExceeded", "RequeuingLimitExceeded",
            arena_printf(edit->arena, "its pods were not ready in time, after %lld requeue%s",
                         (long long)earlier, plural(earlier)));
        return;
    }
    for (; earlier > 0 && wait_ms && wait_ms < policy->longest_back_off_ms; earlier--)
        wait_ms *= 2;
    evict(situation, edit, "PodsReadyTimeout", cause,
          arena_printf(edit->arena, "its pods were not all ready within %lld s",
                       (long long)(timeout_ms / SECOND_MS)));
    status_requeue_at(edit, edit->now_ms + LESSER(wait_ms, policy->longest_back_off_ms), true);
}

static void follow_readiness(struct situation *situation, struct status_edit *edit)
{
    const struct readiness_policy *policy = &situation->reconciler->policy.kueue.readiness;
    const struct doc *status = situation->status;
    bool was_ready = condition_holds(status, "PodsReady");
    bool recovers =
        was_ready || str_equal(condition_reason(status, "PodsReady"), "WaitForRecovery");

    if (situation_ready(situation)) {
        if (!was_ready)
            condition_set(edit, "PodsReady", true, recovers ? "Recovered" : "Started",
                          "all of its pods are ready or have succeeded");
        return;
    }
    condition_set(edit, "PodsReady", false, recovers ? "WaitForRecovery" : "WaitForStart",
                  "not all of its pods are ready");

    /* The clock runs only once it has been waited for: work that was taken over has not. */
    int64_t since_ms = GREATER(condition_since_ms(edit->status, "PodsReady"),
                               condition_since_ms(status, "Admitted"));
    int64_t timeout_ms = recovers ? policy->recovery_ms : policy->timeout_ms;

    if (timeout_ms && step_is_due(situation, since_ms + timeout_ms))
        time_out(situation, edit, recovers ? "WaitForRecovery" : "WaitForStart", timeout_ms);
}

static void advance_reserved(struct situation *situation, struct status_edit *edit,
                             struct intent *intent)
{
    bool admitted = condition_holds(situation->status, "Admitted");

    if (follow_oust(situation, edit) || follow_stop_policies(situation, edit, admitted) ||
        follow_retry(situation, edit) || follow_nodes(situation, edit))
        return;
    if (!admitted) {
        try_to_admit(situation, edit, intent);
        return;
    }
    if (follow_execution_time(situation, edit) || time_limit_advance(situation, edit))
        return;
    status_reclaim(edit, situation->stored, &situation->sets);
    if (situation->reconciler->policy.kueue.readiness.enabled &&
        (situation->subject || situation->admission->pods.count))
        follow_readiness(situation, edit);
}

static void follow_missing_pods(const struct situation *situation, struct status_edit *edit)
{
    static const char type[] = "WaitingForReplacementPods";
    const struct doc *status = situation->status;
    int64_t missing = 0;

    for (size_t i = 0; i < situation->sets.count; i++)
        missing += situation->sets.items[i].count;
    LIST_EACH(pod, &situation->admission->pods, struct managed_pod, of_admission)
        missing -=
            !pod->meta.deleting && (pod->phase == PHASE_LIVE || pod->phase == PHASE_SUCCEEDED);
    if (missing > 0)
        condition_set(edit, type, true,
                      condition_holds(status, "Evicted")
                          ? str_or(condition_reason(status, "Evicted"), "Preempted")
                          : "PodsFailed",
                      "some pods of its group have to be replaced");
    else if (condition_find(status, type))
        condition_set(edit, type, false, "PodsReady", "its group has all of its pods");
}

/* A job that has its whole size back may have more left to do than it had as a part. */
static void release(const struct situation *situation, struct status_edit *edit)
{
    status_release(edit);
    if (!situation_job(situation) || !situation->sets.count)
        return;
    doc_remove(edit->status, "reclaimablePods");
    status_reclaim(edit, situation->stored, &situation->sets);
}

void life_cycle_advance(struct situation *situation, struct status_edit *edit,
                        struct intent *intent)
{
    if (situation->is_pod_group && !situation->problem)
        follow_missing_pods(situation, edit);
    if (follow_deactivation(situation, edit))
        return;
    if (!situation_reserved(situation))
        advance_pending(situation, edit, intent);
    else if (!condition_holds(situation->status, "Evicted"))
        advance_reserved(situation, edit, intent);
    else if (step_is_due(situation, situation_active_until_ms(situation)))
        release(situation, edit);
}

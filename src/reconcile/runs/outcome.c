/* How a run ends. Whoever stopped a pod counts for more than its phase, since a pod that is told to
 * stop may exit with any status. */
#include "base/timestamp.h"
#include "reconcile/kueue/admission.h"
#include "reconcile/runs/run.h"

static void set_evicted(struct pod_run *run, const char *cause, const char *note)
{
    run->outcome = str_equal(cause, "Preempted")   ? "preempted"
                   : str_equal(cause, "Reclaimed") ? "reclaimed"
                   : str_equal(cause, TIMED_OUT)   ? "timed-out"
                                                   : "evicted";
    run->cause = xstrdup(cause);
    run->note = xstrdup(note);
}

/* The Workload's status says it, and so a restart loses nothing. */
static bool judge_by_admission(struct pod_run *run, const struct admission *admission)
{
    const struct doc *status =
        admission && admission->entry ? doc_get(admission->entry->doc, "status") : NULL;

    if (!condition_holds(status, "Evicted"))
        return false;

    const char *cause = str_or(condition_reason(status, "Evicted"), "Evicted");
    const char *right = condition_reason(status, "Preempted");

    if (str_ends(cause, TIMED_OUT) || str_ends(cause, "MaximumExecutionTimeExceeded"))
        cause = TIMED_OUT;
    else if (str_equal(cause, "Preempted") &&
             (str_equal(right, "InCohortReclamation") || str_equal(right, "InCohortFairSharing")))
        cause = "Reclaimed";
    set_evicted(run, cause, doc_string(condition_find(status, "Evicted"), "message"));
    return true;
}

/* An owner's controller keeps its deadline by deleting its pods, and counts in whole seconds. */
static bool is_out_of_time(const struct reconciler *reconciler, const struct managed_pod *pod)
{
    int64_t stopped_ms = pod->times.stopped_ms ? pod->times.stopped_ms : reconciler->now_ms;

    return (pod->group && limits_verdict(pod->group) != TIME_OUT_NONE) ||
           (pod->deadline_ms &&
            stopped_ms - pod->meta.age / MS_NS + 2 * SECOND_MS >= pod->deadline_ms);
}

/* Whether it was told to stop, rather than cleared away after it had ended. */
static bool was_stopped(const struct managed_pod *pod, bool gone)
{
    const struct pod_times *times = &pod->times;

    if (pod->phase == PHASE_LIVE)
        return gone || pod->meta.deleting;
    return pod->meta.deleting && times->deletion_grace_ms &&
           (!times->finished_ms ||
            times->finished_ms >= times->gone_by_ms - times->deletion_grace_ms);
}

static void judge_stopped(const struct reconciler *reconciler, struct pod_run *run)
{
    if (judge_by_admission(run, run->pod->admission))
        return;
    if (is_out_of_time(reconciler, run->pod))
        set_evicted(run, TIMED_OUT, "stopped: its workload reached its time limit");
    else if (run->disruption)
        set_evicted(run, run->disruption, NULL);
    else
        run->outcome = "deleted";
}

void run_judge(const struct reconciler *reconciler, struct pod_run *run, bool gone)
{
    const struct managed_pod *pod = run->pod;
    const struct pod_eviction *eviction = pod->eviction;

    if (run->outcome)
        return;
    if (eviction && (eviction->state == EVICTION_DONE || (gone && eviction->chore.in_flight)))
        set_evicted(run, eviction_word(eviction->cause), eviction->note);
    else if (was_stopped(pod, gone))
        judge_stopped(reconciler, run);
    else if (pod->phase == PHASE_SUCCEEDED)
        run->outcome = "succeeded";
    else if (pod->phase == PHASE_FAILED && run->overran)
        set_evicted(run, TIMED_OUT, "stopped: it reached its activeDeadlineSeconds");
    else if (pod->phase == PHASE_FAILED && run->disruption)
        set_evicted(run, run->disruption, NULL);
    else if (pod->phase == PHASE_FAILED)
        run->outcome = "failed";
}

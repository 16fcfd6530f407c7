/* The annotation time-limit on a Workload's job. It is counted as the maximum execution time is,
 * from admission to eviction, and ends the same way, by deactivation. But it warns first, its clock
 * is not reset, and raising it activates the Workload again. */
#include "dialect/kai/names.h"
#include "dialect/kai/records.h"
#include "dialect/kueue/names.h"
#include "reconcile/kueue/admission.h"

static int64_t situation_time_limit_ms(const struct situation *situation)
{
    const struct doc *template = situation->sets.count ? situation->sets.items->template : NULL;
    const char *text = str_or(meta_annotation(situation->described, TIME_LIMIT_ANNOTATION),
                              meta_annotation(template, TIME_LIMIT_ANNOTATION));

    /* Each pod of a Deployment would only be replaced by another, with a Workload of its own. */
    if (str_equal(meta_annotation(template, KUEUE_SUSPENDING_PARENT), "deployment"))
        return 0;
    return text_duration(str_or(text, meta_annotation(situation->stored, TIME_LIMIT_ANNOTATION)),
                         0);
}

static int64_t used_up_at_ms(const struct doc *status, int64_t limit_ms)
{
    return condition_since_ms(status, "Admitted") + limit_ms - status_past_execution_ms(status);
}

/* A warning that came late has its whole notice. */
static int64_t stopped_at_ms(const struct doc *status, int64_t limit_ms)
{
    int64_t due_ms = used_up_at_ms(status, limit_ms);
    int64_t noticed_ms =
        condition_since_ms(status, TIME_LIMIT_NEAR) + time_limit_notice_ms(limit_ms);

    return GREATER(due_ms, noticed_ms);
}

bool time_limit_advance(struct situation *situation, struct status_edit *edit)
{
    int64_t limit_ms = situation_time_limit_ms(situation);
    int64_t notice_ms = time_limit_notice_ms(limit_ms);

    if (!limit_ms ||
        !step_is_due(situation, used_up_at_ms(situation->status, limit_ms) - notice_ms)) {
        condition_remove(edit, TIME_LIMIT_NEAR);
        return false;
    }
    if (!condition_holds(situation->status, TIME_LIMIT_NEAR)) {
        const char *note = time_limit_warning(edit->arena, limit_ms, LIMIT_OF_OWNER, notice_ms);

        condition_set(edit, TIME_LIMIT_NEAR, true, TIME_LIMIT_NEAR, note);
        step_announce(situation, true, true, TIME_LIMIT_NEAR, "%s", note);
        return false;
    }
    if (!step_is_due(situation, stopped_at_ms(situation->status, limit_ms)))
        return false;

    const char *words = arena_printf(edit->arena, "it has used up %s",
                                     time_limit_words(edit->arena, limit_ms, LIMIT_OF_OWNER));

    condition_remove(edit, TIME_LIMIT_NEAR);
    condition_set(edit, "DeactivationTarget", true, TIMED_OUT, words);
    step_announce(situation, true, true, TIMED_OUT, "%s, and is stopped", words);
    return true;
}

void time_limit_edit_workload(const struct situation *situation, struct doc *edited)
{
    struct arena *arena = situation->arena;
    int64_t limit_ms = situation_time_limit_ms(situation);
    int64_t expired_ms = record_read_timed_out(meta_annotation(edited, TIMED_OUT_ANNOTATION));
    bool ending = condition_holds(situation->status, "DeactivationTarget");

    if (!expired_ms && ending &&
        str_equal(condition_reason(situation->status, "DeactivationTarget"), TIMED_OUT)) {
        doc_put_string(arena, doc_put_object(arena, doc_get(edited, "metadata"), "annotations"),
                       TIMED_OUT_ANNOTATION, record_write_timed_out(arena, GREATER(limit_ms, 1)));
        return;
    }
    if (!expired_ms || ending || situation->problem || situation->orphaned)
        return;

    bool raised = (!limit_ms || limit_ms > expired_ms) && !situation_reserved(situation);

    doc_put_bool(arena, doc_put_object(arena, edited, "spec"), "active", raised);
    if (raised)
        doc_remove(doc_at(edited, "metadata.annotations"), TIMED_OUT_ANNOTATION);
}

static int64_t ends_ms(const struct situation *situation)
{
    const struct doc *status = situation->status;

    if (!condition_holds(status, "Admitted"))
        return 0;

    int64_t most_ms = seconds_at(situation->stored, "spec.maximumExecutionTimeSeconds", 0);
    int64_t limit_ms = situation_time_limit_ms(situation);

    return time_limit_shorter(most_ms ? used_up_at_ms(status, most_ms) : 0,
                              limit_ms ? stopped_at_ms(status, limit_ms) : 0);
}

void time_limit_note_end(const struct situation *situation)
{
    struct admission *admission = situation->admission;
    int64_t former_ms = admission->ends_ms;

    admission->ends_ms = ends_ms(situation);
    if (admission->ends_ms == former_ms)
        return;
    LIST_EACH(pod, &admission->pods, struct managed_pod, of_admission)
        list_add(&admission->unsynced, &pod->unsynced);
}

/* The next write that an admission owes: to its Workload, or to its job. */
#include "dialect/kai/names.h"
#include "dialect/kai/records.h"
#include "dialect/kueue/job.h"
#include "dialect/kueue/names.h"
#include "reconcile/kueue/admission.h"

/* The garbage collector, or an owner's next pod, usually comes sooner. */
#define ORPHAN_GRACE_MS (5 * SECOND_MS)

void step_announce(struct situation *situation, bool about_job, bool warning, const char *reason,
                   const char *format, ...)
{
    struct text note = {0};
    va_list arguments;

    va_start(arguments, format);
    text_vprintf(&note, format, arguments);
    va_end(arguments);
    VEC_PUSH(&situation->admission->announcements,
             {about_job, warning, xstrdup(reason), text_take(&note)});
}

void step_forget_announcements(struct admission *admission)
{
    VEC_EACH(announcement, &admission->announcements) {
        free(announcement->reason);
        free(announcement->note);
    }
    VEC_RELEASE(&admission->announcements);
}

static void wake(struct reconciler *reconciler, struct chore *chore)
{
    admission_touch(reconciler, CONTAINER_OF(chore, struct admission, timer));
}

bool step_is_due(struct situation *situation, int64_t at_ms)
{
    static const struct chore_type timer_chore = {.wake = wake};
    struct reconciler *reconciler = situation->reconciler;
    struct chore *timer = &situation->admission->timer;

    if (at_ms > reconciler->now_ms && at_ms != NEVER &&
        (!timer->timer.position || at_ms < timer->not_before_ms)) {
        chore_cancel(reconciler, timer);
        chore_want_after(reconciler, timer, &timer_chore, at_ms - reconciler->now_ms);
    }
    return at_ms <= reconciler->now_ms;
}

bool step_set_status(struct situation *situation, struct intent *intent,
                     const struct status_edit *edit)
{
    const struct workload_entry *entry = situation->admission->entry;

    if (doc_hash(edit->status, NULL) == doc_hash(situation->status, NULL))
        return false;
    /* One that left the object as it was, because its schema drops a field, is not repeated. */
    intent->hash = hash_string(doc_hash(edit->status, "lastTransitionTime"),
                               doc_string(entry->doc, "metadata.resourceVersion"));
    if (intent->hash == situation->admission->sent_hash)
        return false;
    intent->version =
        arena_strdup(&intent->arena, doc_string(entry->doc, "metadata.resourceVersion"));
    intent->wants_object = true;
    return intent_fill(intent, INTENT_SET_STATUS, &entry->object, edit->status);
}

static const struct doc *find_flavor(const void *reconciler, const char *name)
{
    return kept_doc(reconciler, KIND_FLAVOR, name);
}

struct injection step_injection(struct reconciler *reconciler, const struct admission *admission)
{
    return (struct injection){&reconciler->scratch, admission->entry ? admission->entry->doc : NULL,
                              find_flavor, reconciler};
}

static const struct doc *eviction_of(const struct admission *admission)
{
    const struct doc *status = admission->entry ? doc_get(admission->entry->doc, "status") : NULL;

    return condition_holds(status, "Evicted") ? condition_find(status, "Evicted") : NULL;
}

const char *admission_stop_words(const struct admission *admission)
{
    return str_or(doc_string(eviction_of(admission), "message"), "no admitted Workload covers it");
}

void admission_label_stop(const struct admission *admission, struct intent *intent)
{
    const char *reason = str_or(doc_string(eviction_of(admission), "reason"), "NotAdmitted");
    bool ousted = admission->oust.by && str_equal(reason, "Preempted");

    if (str_equal(reason, "DeactivatedDueTo" TIMED_OUT))
        reason = TIMED_OUT;
    intent->reason =
        arena_strdup(&intent->arena, ousted ? eviction_word(admission->oust.cause) : reason);
    intent->by = ousted ? arena_strdup(&intent->arena, admission->oust.by) : NULL;
}

/* A batch Job's template can change only while it has no start time. */
static bool edit_job(struct situation *situation, struct intent *intent, const struct doc *edited,
                     bool changes_template)
{
    const struct doc *job = situation_job(situation);

    if (!changes_template || !kind_admission(situation->subject->kind)->frozen_once_started ||
        !doc_at(job, "status.startTime"))
        return intent_fill_edit(intent, situation->subject, job, edited, GUARD_GENERATION);

    struct doc *patch = doc_new(situation->arena, DOC_OBJECT, NULL);

    step_forget_announcements(situation->admission);
    doc_put(situation->arena, doc_put_object(situation->arena, patch, "status"), "startTime",
            DOC_NULL, NULL);
    doc_put_string(situation->arena, doc_put_object(situation->arena, patch, "metadata"),
                   "resourceVersion", doc_string(job, "metadata.resourceVersion"));
    intent->wants_object = true;
    return intent_fill(intent, INTENT_PATCH_STATUS, situation->subject, patch);
}

static bool stop_job(struct situation *situation, struct intent *intent)
{
    const struct doc *job = situation_job(situation);

    if (!job || situation->progress.finished || situation->admission->job->meta.deleting)
        return false;

    const struct kind *kind = situation->subject->kind;
    bool suspended = job_is_suspended(kind, job);

    if (suspended && !job_is_injected(job, &situation->sets) &&
        !(situation_reserved(situation) && eviction_of(situation->admission)))
        return false;

    struct doc *edited = doc_copy(situation->arena, job);

    if (suspended) {
        restore_job(situation->arena, kind, edited, situation->stored);
        return doc_hash(edited, NULL) != doc_hash(job, NULL) &&
               edit_job(situation, intent, edited, true);
    }
    job_set_suspended(situation->arena, kind, edited, true);
    admission_label_stop(situation->admission, intent);
    step_announce(situation, true, false,
                  eviction_of(situation->admission) ? "Stopped" : "Suspended", "%s",
                  admission_stop_words(situation->admission));
    return edit_job(situation, intent, edited, false);
}

static bool finish_workload(struct situation *situation, struct intent *intent, const char *reason,
                            const char *message)
{
    struct status_edit edit = kueue_edit(situation->reconciler, situation->stored);

    condition_set(&edit, "Finished", true, reason, message);
    step_announce(situation, true, false, "FinishedWorkload", "its Workload %s is finished: %s",
                  situation->admission->name, message);
    return step_set_status(situation, intent, &edit);
}

static bool start_job(struct situation *situation, struct intent *intent)
{
    const struct doc *job = situation_job(situation);
    struct injection injection = step_injection(situation->reconciler, situation->admission);
    struct error err;

    if (!job || !job_is_suspended(situation->subject->kind, job) || !situation->sets.count)
        return false;

    struct doc *edited = doc_copy(situation->arena, job);

    if (!inject_job(&injection, situation->subject->kind, edited, &err))
        return finish_workload(situation, intent, "FailedToStart",
                               arena_strdup(situation->arena, err.message));
    step_announce(situation, true, false, "Started", "admitted by ClusterQueue %s",
                  situation->admission->ticket.workload.queue->name);
    return edit_job(situation, intent, edited, !job_is_injected(job, &situation->sets));
}

static bool create_workload(struct situation *situation, struct intent *intent)
{
    struct admission *admission = situation->admission;
    uint64_t hash = hash_string(0, situation->problem);

    if (situation->problem && hash != admission->warned_hash && !situation->progress.finished &&
        !str_equal(situation->problem_reason, "GroupIncomplete") &&
        !condition_fails(doc_get(situation_job(situation), "status"), "QuotaReserved"))
        chores_tell(situation->reconciler, situation->subject, true, situation->problem_reason,
                    situation->problem);
    admission->warned_hash = hash;
    if (situation->problem || !situation->wanted ||
        situation->reconciler->shelves[KIND_WORKLOAD].unserved)
        return false;
    admission->saw_workload = false;
    intent->wants_object = true;
    return intent_fill(intent, INTENT_CREATE,
                       &(struct object){kind_at(KIND_WORKLOAD), .namespace = admission->namespace,
                                        .name = admission->name},
                       situation->wanted);
}

/* A job that cannot have a Workload has only its own status to say so. */
static bool mark_unsupported(struct situation *situation, struct intent *intent)
{
    const struct doc *job = situation_job(situation);
    const char *why = job ? kind_admission(situation->subject->kind)->unsupported : NULL;

    if (!why || situation->progress.finished ||
        condition_fails(doc_get(job, "status"), "QuotaReserved"))
        return false;

    struct status_edit edit = kueue_edit(situation->reconciler, job);

    condition_set(&edit, "QuotaReserved", false, "Unsupported", why);
    /* Once for each generation, in case its controller drops the condition. */
    intent->hash = hash_number(1, (uint64_t)edit.generation);
    intent->version = arena_strdup(&intent->arena, doc_string(job, "metadata.resourceVersion"));
    return intent->hash != situation->admission->sent_hash &&
           intent_fill(intent, INTENT_SET_STATUS, situation->subject, edit.status);
}

static bool delete_workload(struct situation *situation, struct intent *intent, const char *why)
{
    step_announce(situation, true, false, "DeletedWorkload", "its Workload %s is deleted: %s",
                  situation->admission->name, why);
    return intent_fill_deletion(intent, &situation->admission->entry->object);
}

static bool edit_workload(struct situation *situation, struct intent *intent,
                          const struct doc *edited)
{
    if (doc_hash(edited, NULL) == doc_hash(situation->stored, NULL))
        return false;
    intent->hash = doc_hash(edited, NULL);
    return intent->hash != situation->admission->sent_hash &&
           intent_fill_edit(intent, &situation->admission->entry->object, situation->stored, edited,
                            GUARD_VERSION);
}

static bool tend_orphan(struct situation *situation, struct intent *intent)
{
    struct admission *admission = situation->admission;
    const struct doc *owner = meta_owner_reference(situation->stored);
    const struct kind *kind = kind_find(doc_string(owner, "apiVersion"), doc_string(owner, "kind"));
    const struct object *present = kind
                                       ? store_find(situation->reconciler, kind,
                                                    admission->namespace, doc_string(owner, "name"))
                                       : NULL;

    admission->orphaned_ms =
        admission->orphaned_ms ? admission->orphaned_ms : situation->reconciler->now_ms;
    if (!step_is_due(situation, admission->orphaned_ms + ORPHAN_GRACE_MS))
        return false;
    if (kind == kind_at(KIND_POD) || (present && str_equal(present->uid, doc_string(owner, "uid"))))
        return delete_workload(situation, intent, "nothing answers to it");
    return finish_workload(situation, intent, "OwnerNotFound", "its owner does not exist");
}

/* A Workload that holds quota is frozen, so it is replaced once its job has stopped. */
static bool replace_workload(struct situation *situation, struct intent *intent)
{
    if (situation->prebuilt)
        return finish_workload(situation, intent, "OutOfSync",
                               "it does not have the pod sets of its job");
    return stop_job(situation, intent) ||
           (step_is_due(situation, situation_active_until_ms(situation)) &&
            delete_workload(situation, intent, "its job has changed"));
}

static void take_over(struct arena *arena, struct doc *to, const struct doc *from, const char *key)
{
    doc_remove(to, key);
    if (doc_get(from, key))
        doc_set(to, key, doc_copy(arena, doc_get(from, key)));
}

static bool templates_differ(const struct situation *situation)
{
    DOC_EACH(set, doc_at(situation->wanted, "spec.podSets")) {
        const struct doc *had = workload_find_set(situation->stored, pod_set_name(set));

        if (workload_role_hash(doc_get(set, "template")) !=
                workload_role_hash(doc_get(had, "template")) ||
            doc_int(set, "minCount", 0) != doc_int(had, "minCount", 0) ||
            doc_hash(doc_at(set, "template.metadata.annotations"), NULL) !=
                doc_hash(doc_at(had, "template.metadata.annotations"), NULL))
            return true;
    }
    return false;
}

static void follow_job(struct situation *situation, struct doc *edited)
{
    static const char *const copied[] = {KUEUE_GATED_BY, KUEUE_ELASTIC};
    struct arena *arena = situation->arena;
    struct doc *spec = doc_put_object(arena, edited, "spec");
    const struct doc *wanted = doc_get(situation->wanted, "spec"), *job = situation_job(situation);
    struct workload_class had = workload_read_class(edited),
                          asked = workload_read_class(situation->wanted);
    bool reserved = situation_reserved(situation);

    if (!situation->problem && !str_equal(had.name, asked.name) &&
        (!reserved || (had.name && !had.of_pods && !asked.of_pods)))
        workload_put_class(arena, spec, asked);
    if (reserved)
        return;
    take_over(arena, spec, wanted, "queueName");
    for (size_t i = 0; i < ARRAY_LEN(copied); i++)
        take_over(arena, doc_put_object(arena, doc_get(edited, "metadata"), "annotations"),
                  doc_at(situation->wanted, "metadata.annotations"), copied[i]);
    if (situation_drifted(situation) ||
        (job && !job_is_injected(job, &situation->sets) && templates_differ(situation))) {
        take_over(arena, spec, wanted, "podSets");
        take_over(arena, spec, wanted, "maximumExecutionTimeSeconds");
        step_announce(situation, true, false, "UpdatedWorkload",
                      "its Workload %s follows its change", situation->admission->name);
    }
}

/* A class's new value reaches its Workloads, but a priority that was edited by hand stays. */
static void follow_class(struct situation *situation, struct doc *edited)
{
    struct workload_class class = workload_read_class(edited);
    const struct doc *own =
        class.of_pods ? NULL : kept_doc(situation->reconciler, KIND_WORKLOAD_CLASS, class.name);
    int64_t value = doc_int(own, "value", class.value);

    if (!own || situation->admission->class_hash == hash_number(1, (uint64_t)value))
        return;
    if (value == class.value)
        situation->admission->class_hash = hash_number(1, (uint64_t)value);
    doc_put_int(situation->arena, doc_get(edited, "spec"), "priority", value);
}

static void follow_claim(struct situation *situation, struct doc *edited)
{
    struct admission *admission = situation->admission;
    struct doc *annotations =
        doc_put_object(situation->arena, doc_get(edited, "metadata"), "annotations");

    if (admission->ticket.state != TICKET_CLAIMING) {
        doc_remove(annotations, HOLD_ANNOTATION);
    } else if (admission_victims_begin(admission)) {
        const char *record = record_write_claim(situation->arena, admission->ticket.expires_ms);

        if (str_equal(record, meta_annotation(edited, HOLD_ANNOTATION)))
            admission_victims_release(situation->reconciler, admission);
        doc_put_string(situation->arena, annotations, HOLD_ANNOTATION, record);
    }
}

static bool update_workload(struct situation *situation, struct intent *intent)
{
    struct arena *arena = situation->arena;
    struct doc *edited = doc_copy(arena, situation->stored);

    if (situation->wanted && !situation->prebuilt)
        follow_job(situation, edited);
    if (situation->is_pod_group && !situation->problem) {
        situation_add_pod_owners(situation, edited);
    } else if (situation->prebuilt) {
        struct reference owner = object_reference(situation->subject);

        workload_add_owner(arena, edited, &owner, true);
    }
    if (condition_holds(situation->status, "DeactivationTarget"))
        doc_put_bool(arena, doc_put_object(arena, edited, "spec"), "active", false);
    time_limit_edit_workload(situation, edited);
    follow_class(situation, edited);
    follow_claim(situation, edited);
    return edit_workload(situation, intent, edited);
}

static int64_t later_by(int64_t at_ms, int64_t delay_ms)
{
    return delay_ms == NEVER ? NEVER : at_ms + delay_ms;
}

/* What allot deactivated goes with its job after a while, if the policy says so. */
static bool delete_deactivated(struct situation *situation, struct intent *intent)
{
    const struct doc *status = situation->status;

    if (situation_reserved(situation) || doc_bool(situation->stored, "spec.active", true) ||
        !eviction_of(situation->admission) ||
        !str_starts(condition_reason(status, "Evicted"), "DeactivatedDueTo") ||
        !step_is_due(situation, later_by(condition_since_ms(status, "Evicted"),
                                         situation->reconciler->policy.kueue.keep_deactivated_ms)))
        return false;
    step_announce(situation, false, false, "Deleted", "%s",
                  "its retention after deactivation has passed");
    return intent_fill_deletion(intent, situation_job(situation)
                                            ? situation->subject
                                            : &situation->admission->entry->object);
}

static bool step_finished(struct situation *situation, struct intent *intent)
{
    int64_t keep_ms = situation->reconciler->policy.kueue.keep_finished_ms;

    if (stop_job(situation, intent))
        return true;
    /* Without it, work that failed to start would only ask again. */
    return (!situation->subject || situation->progress.finished) &&
           step_is_due(situation,
                       later_by(condition_since_ms(situation->status, "Finished"), keep_ms)) &&
           delete_workload(situation, intent, "its retention has passed");
}

static bool step_live(struct situation *situation, struct intent *intent)
{
    const struct admission *admission = situation->admission;
    const struct job_progress *progress = &situation->progress;
    bool reserved = situation_reserved(situation);
    bool admitted =
        reserved && condition_holds(situation->status, "Admitted") && !eviction_of(admission);

    if (progress->finished)
        return finish_workload(
            situation, intent, progress->succeeded ? "Succeeded" : "Failed",
            str_or(progress->message, progress->succeeded ? "it succeeded" : "it failed"));
    if (admission->failure)
        return finish_workload(situation, intent, "FailedToStart", admission->failure);
    if (situation_drifted(situation) && (reserved || situation->prebuilt))
        return replace_workload(situation, intent);
    if ((!admitted && stop_job(situation, intent)) || update_workload(situation, intent))
        return true;

    struct status_edit edit = kueue_edit(situation->reconciler, situation->stored);

    step_forget_announcements(situation->admission);
    life_cycle_advance(situation, &edit, intent);
    return step_set_status(situation, intent, &edit) ||
           (admission->may_run && start_job(situation, intent)) ||
           delete_deactivated(situation, intent);
}

static bool draft_step(struct situation *situation, struct intent *intent)
{
    if (!situation->stored)
        return stop_job(situation, intent) || create_workload(situation, intent) ||
               mark_unsupported(situation, intent);
    if (condition_holds(situation->status, "Finished"))
        return step_finished(situation, intent);
    if (situation->orphaned)
        return tend_orphan(situation, intent);
    situation->admission->orphaned_ms = 0;
    return step_live(situation, intent);
}

bool admission_is_in_doubt(const struct admission *admission)
{
    return admission->doubted_version && admission->entry &&
           admission->entry->object.version == admission->doubted_version;
}

static bool draft(struct reconciler *reconciler, struct chore *chore, struct intent *intent)
{
    struct admission *admission = CONTAINER_OF(chore, struct admission, step);
    struct situation situation;

    /* Whatever ends each of these has it looked at again. */
    if (admission->stale.list || admission->report.in_flight || admission->deletion_sent)
        return false;
    if (admission_is_in_doubt(admission))
        return intent_fill(intent, INTENT_READ, &admission->entry->object, NULL);
    if (admission->resumes_claim) {
        admission->resumes_claim = false;
        admission_touch(reconciler, admission);
    }
    chore_cancel(reconciler, &admission->timer);
    step_forget_announcements(admission);
    situation_of(reconciler, admission, &situation);
    if (draft_step(&situation, intent))
        return true;
    arena_release(&intent->arena);
    return false;
}

static void alert(struct reconciler *reconciler, const struct admission *admission,
                  const struct object *job, const struct announcement *announcement)
{
    if (job || admission->entry)
        chores_alert(reconciler, job ? job : &admission->entry->object, announcement->reason,
                     announcement->note);
    LIST_EACH(pod, &admission->pods, struct managed_pod, of_admission) {
        if (pod->node && &pod->entry->object != job)
            chores_tell(reconciler, &pod->entry->object, true, announcement->reason,
                        announcement->note);
    }
}

static void announce(struct reconciler *reconciler, const struct admission *admission)
{
    const struct managed_pod *pod =
        LINK_ENTRY(admission->pods.first, struct managed_pod, of_admission);
    const struct object *job = admission->job                 ? &admission->job->object
                               : pod && admission->gated_pods ? &pod->entry->object
                                                              : NULL;

    VEC_EACH(announcement, &admission->announcements) {
        const struct object *about = announcement->about_job ? job
                                     : admission->entry      ? &admission->entry->object
                                                             : NULL;

        if (str_equal(announcement->reason, TIME_LIMIT_NEAR) ||
            str_equal(announcement->reason, TIMED_OUT))
            alert(reconciler, admission, job, announcement);
        else if (about)
            chores_tell(reconciler, about, announcement->warning, announcement->reason,
                        announcement->note);
    }
}

static void note_refusal(struct reconciler *reconciler, struct admission *admission,
                         const struct outcome *outcome)
{
    struct hold *refusal = &admission->refusal;
    bool known = refusal->reason;

    hold_set(refusal, "ErrWorkloadCompose", "its Workload was refused: %.400s",
             str_or(outcome->problem, "no reason was given"));
    if (!known && admission->job)
        chores_tell(reconciler, &admission->job->object, true, refusal->reason, refusal->message);
}

bool step_finish(struct reconciler *reconciler, struct admission *admission,
                 const struct intent *intent, const struct outcome *outcome)
{
    bool ok = outcome_ok(outcome), created = intent->type == INTENT_CREATE;

    admission->sent_hash = ok ? intent->hash : 0;
    admission->owes_creation_event |= ok && created;
    admission->deletion_sent |= ok && intent->type == INTENT_DELETE && admission->entry;
    if (ok && !(created && admission->saw_workload))
        store_adopt(reconciler, intent, outcome);
    if (ok)
        announce(reconciler, admission);
    else if (created && outcome->status >= 400 && outcome->status < 500 && outcome->status != 409 &&
             outcome->status != 429)
        note_refusal(reconciler, admission, outcome);
    step_forget_announcements(admission);
    admission_touch(reconciler, admission);
    return !ok;
}

static bool finish(struct reconciler *reconciler, struct chore *chore, const struct intent *intent,
                   const struct outcome *outcome)
{
    struct admission *admission = CONTAINER_OF(chore, struct admission, step);
    bool unanswered = !outcome->status || outcome->status >= 500;

    if (intent->type == INTENT_READ) {
        if (outcome_ok(outcome) || outcome->status == 403 || outcome->status == 404)
            admission->doubted_version = 0;
        if (outcome_ok(outcome))
            store_adopt(reconciler, intent, outcome);
        admission_touch(reconciler, admission);
        /* Or a write that keeps failing would never back off. */
        return true;
    }

    bool admits = intent->type == INTENT_SET_STATUS && doc_get(intent->body, "admission") &&
                  admission->entry && !doc_at(admission->entry->doc, "status.admission");

    /* A conflict may be the echo of that very write. */
    if (admits && (unanswered || outcome->status == 409))
        str_to_int64(intent->version, &admission->doubted_version);
    return step_finish(reconciler, admission, intent, outcome);
}

const struct chore_type admission_step_chore = {URGENCY_DECISION, draft, finish};

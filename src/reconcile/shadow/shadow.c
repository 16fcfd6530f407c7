#include "reconcile/shadow/shadow.h"

#include "reconcile/kueue/admission.h"
#include "reconcile/shadow/report.h"

#include <assert.h>

#define PLACEMENT_LAPSES_MS MINUTE_MS

/* A pod or a Workload: one of the two is NULL. */
struct subject {
    struct managed_pod *pod;
    struct admission *admission;
};

/* How far the comparison has come. Starting is over before evicting begins. */
enum stage_of_case {
    CASE_OPEN,
    CASE_AWAITS_START,
    CASE_TOLD_START,
    CASE_AWAITS_EVICTION,
    CASE_CLOSED /* an eviction by either is counted once, though allot may decide it again */
};

struct shadow_case {
    struct subject subject;
    enum stage_of_case stage;
    int64_t decided_ms;
    uint64_t serial;
    enum eviction_cause cause;
    char *note;
    bool deferred; /* the cap on evictions would have held it back at first */
    struct chore grace, lapse;
};

static struct shadow_case *case_of(struct subject subject)
{
    assert(subject.pod || subject.admission);

    struct shadow_case **slot = subject.pod ? &subject.pod->shadow : &subject.admission->shadow;

    if (!*slot) {
        *slot = NEW(struct shadow_case);
        (*slot)->subject = subject;
    }
    return *slot;
}

void shadow_case_free(struct reconciler *reconciler, struct shadow_case *shadow)
{
    if (!shadow)
        return;
    chore_cancel(reconciler, &shadow->grace);
    chore_cancel(reconciler, &shadow->lapse);
    free(shadow->note);
    free(shadow);
}

static void move(struct reconciler *reconciler, struct shadow_case *shadow,
                 enum stage_of_case stage)
{
    chore_cancel(reconciler, &shadow->grace);
    shadow->stage = stage;
}

static struct difference difference_about(const struct reconciler *reconciler,
                                          struct subject subject, enum difference_kind kind)
{
    const struct workload *workload =
        subject.pod ? subject.pod->entry->pod.facts.workload : &subject.admission->ticket.workload;

    return (struct difference){
        .kind = kind,
        .at_ms = reconciler->now_ms,
        .object_kind = subject.pod ? "Pod" : "Workload",
        .namespace =
            subject.pod ? subject.pod->entry->object.namespace : subject.admission->namespace,
        .name = subject.pod ? subject.pod->entry->object.name : subject.admission->name,
        .queue = workload && workload->queue ? str_or(workload->queue->name, NULL) : NULL,
    };
}

/* The name of the node that it holds, in truth or only here; or NULL. */
static const char *node_of(struct subject subject)
{
    const struct node *node = subject.pod ? subject.pod->entry->pod.facts.node : NULL;

    return node ? node->name : NULL;
}

static bool has_quota(const struct doc *workload)
{
    return doc_at(workload, "status.admission") != NULL;
}

static bool has_started_in_truth(struct subject subject)
{
    return subject.pod ? subject.pod->node != NULL
                       : subject.admission->entry && has_quota(subject.admission->entry->doc);
}

static bool has_started_here(struct subject subject)
{
    return subject.pod ? binding_holds_node(subject.pod->binding)
                       : subject.admission->ticket.decided &&
                             subject.admission->ticket.state == TICKET_HOLDING;
}

static bool is_victim_here(struct subject subject)
{
    return subject.pod ? subject.pod->eviction != NULL : subject.admission->oust.pending;
}

static void on_grace_over(struct reconciler *reconciler, struct chore *chore)
{
    struct shadow_case *shadow = CONTAINER_OF(chore, struct shadow_case, grace);
    bool starts = shadow->stage == CASE_AWAITS_START;
    struct difference difference =
        difference_about(reconciler, shadow->subject, starts ? STARTED_EARLIER : EVICTED);

    /* An eviction that was sent at once would have stood, whatever became of its claimant. */
    if (starts ? !has_started_here(shadow->subject)
               : shadow->deferred && !is_victim_here(shadow->subject)) {
        shadow->stage = CASE_OPEN;
        return;
    }
    difference.at_ms = shadow->decided_ms;
    difference.node = node_of(shadow->subject);
    if (!starts) {
        difference.reason = eviction_word(shadow->cause);
        difference.message = shadow->note;
    }
    shadow->serial = shadow_report_add(reconciler->shadow, difference);
    shadow->stage = starts ? CASE_TOLD_START : CASE_CLOSED;
}

static const struct chore_type grace_chore = {.wake = on_grace_over};

static void on_lapse(struct reconciler *reconciler, struct chore *chore)
{
    struct managed_pod *pod = CONTAINER_OF(chore, struct shadow_case, lapse)->subject.pod;

    if (pod->eviction) {
        eviction_call_off(reconciler, pod->eviction);
    } else if (binding_holds_node(pod->binding)) {
        binding_forget(reconciler, pod);
        pod_touch(reconciler, pod);
    }
}

static const struct chore_type lapse_chore = {.wake = on_lapse};

static void lapse_at(struct reconciler *reconciler, struct managed_pod *pod, int64_t at_ms)
{
    struct shadow_case *shadow = case_of((struct subject){pod});

    chore_cancel(reconciler, &shadow->lapse);
    chore_want_after(reconciler, &shadow->lapse, &lapse_chore, at_ms - reconciler->now_ms);
}

static void await(struct reconciler *reconciler, struct shadow_case *shadow,
                  enum stage_of_case stage, int64_t from_ms)
{
    move(reconciler, shadow, stage);
    shadow->decided_ms = from_ms;
    chore_want_after(reconciler, &shadow->grace, &grace_chore,
                     from_ms - reconciler->now_ms + shadow_report_grace_ms(reconciler->shadow));
}

static void note_start(struct reconciler *reconciler, struct subject subject)
{
    struct shadow_case *shadow = case_of(subject);

    if (shadow->stage != CASE_AWAITS_START && shadow->stage != CASE_TOLD_START)
        await(reconciler, shadow, CASE_AWAITS_START, reconciler->now_ms);
}

static void note_eviction(struct reconciler *reconciler, struct subject subject,
                          enum eviction_cause cause, const char *note, int64_t not_before_ms)
{
    struct shadow_case *shadow = case_of(subject);

    if (!has_started_in_truth(subject) || shadow->stage >= CASE_AWAITS_EVICTION)
        return;
    shadow->cause = cause;
    shadow->deferred = not_before_ms > reconciler->now_ms;
    xstrset(&shadow->note, note);
    await(reconciler, shadow, CASE_AWAITS_EVICTION, GREATER(not_before_ms, reconciler->now_ms));
}

void shadow_note_decision(struct reconciler *reconciler, const struct decision *decision)
{
    if (!reconciler->shadow)
        return;
    VEC_EACH(pod, &decision->placed) {
        note_start(reconciler, (struct subject){managed_of(*pod)});
        lapse_at(reconciler, managed_of(*pod), reconciler->now_ms + PLACEMENT_LAPSES_MS);
    }
    if (decision->admitted)
        note_start(reconciler, (struct subject){NULL, admission_of(decision->admitted)});
    VEC_EACH(decided, &decision->evicted) {
        struct managed_pod *pod = managed_of(decided->pod);

        if (!pod->eviction)
            continue;
        /* Before it would count as stuck, and another be chosen in its place. */
        lapse_at(reconciler, pod,
                 pod->eviction->gone_by_ms + reconciler->policy.engine.patience_ms / 2);
        note_eviction(reconciler, (struct subject){pod}, decided->cause, pod->eviction->note,
                      decided->not_before_ms);
    }
    VEC_EACH(ousting, &decision->ousted) {
        struct admission *victim = admission_of(ousting->ticket);

        note_eviction(reconciler, (struct subject){NULL, victim}, ousting->cause, victim->oust.note,
                      0);
    }
}

static void tell_kept_waiting(struct reconciler *reconciler, struct subject subject,
                              const char *node)
{
    struct difference difference = difference_about(reconciler, subject, KEPT_WAITING);

    if (subject.pod) {
        struct explanation why;

        reason_refresh(reconciler->engine, &subject.pod->entry->pod);
        pod_explain(reconciler, subject.pod, &why);
        difference.reason = why.reason;
        difference.message = why.message;
    } else {
        struct refusal_words why = admission_explain(reconciler, subject.admission);

        difference.reason = why.reason;
        difference.message = why.message;
    }
    difference.actual_node = node;
    shadow_report_add(reconciler->shadow, difference);
    arena_release(&reconciler->scratch);
}

/* `node` is NULL for a Workload. */
static void judge_start(struct reconciler *reconciler, struct subject subject, const char *node)
{
    struct shadow_case *shadow = case_of(subject);

    if (shadow->stage == CASE_TOLD_START) {
        shadow_report_late_start(reconciler->shadow, shadow->serial,
                                 reconciler->now_ms - shadow->decided_ms);
    } else if (!has_started_here(subject)) {
        tell_kept_waiting(reconciler, subject, node);
    } else if (str_equal(node, node_of(subject))) {
        shadow_report_agree(reconciler->shadow, AGREED_ON_START);
    } else {
        struct difference difference = difference_about(reconciler, subject, PLACED_ELSEWHERE);

        difference.node = node_of(subject);
        difference.actual_node = node;
        shadow_report_add(reconciler->shadow, difference);
    }
    move(reconciler, shadow, CASE_OPEN);
}

/* Users delete work too, so only what is marked as preempted counts against the other. */
static void judge_stop(struct reconciler *reconciler, struct subject subject, bool preempted)
{
    struct shadow_case *shadow = case_of(subject);

    if (shadow->stage == CASE_AWAITS_EVICTION) {
        shadow_report_agree(reconciler->shadow, AGREED_ON_EVICTION);
    } else if (shadow->stage != CASE_CLOSED && preempted) {
        struct difference difference = difference_about(reconciler, subject, NOT_EVICTED);

        difference.actual_node = node_of(subject);
        shadow_report_add(reconciler->shadow, difference);
    }
    move(reconciler, shadow, CASE_CLOSED);
}

static void catch_up(struct reconciler *reconciler)
{
    reconciler_decide(reconciler, SIZE_MAX);
}

static void foresee_pod(struct reconciler *reconciler, struct managed_pod *pod,
                        const struct doc *doc, bool removed)
{
    const struct doc *status = doc_get(doc, "status");
    const char *node = str_or(doc_string(doc, "spec.nodeName"), NULL);
    bool preempted =
        condition_holds(status, "DisruptionTarget") &&
        str_equal(condition_reason(status, "DisruptionTarget"), "PreemptionByScheduler");
    bool stops = removed || preempted || doc_at(doc, "metadata.deletionTimestamp");

    if (!node || pod->phase != PHASE_LIVE || pod->meta.deleting || (pod->node && !stops))
        return;
    catch_up(reconciler);
    if (pod_is_elsewhere(reconciler, pod))
        return;
    if (!pod->node && !pod->foreign)
        judge_start(reconciler, (struct subject){pod}, node);
    /* A Workload's pods go with it, and it is counted for them. */
    else if (pod->node && !pod->admission)
        judge_stop(reconciler, (struct subject){pod}, preempted);
}

static void foresee_workload(struct reconciler *reconciler, const struct workload_entry *entry,
                             const struct doc *doc)
{
    const struct doc *status = doc_get(doc, "status");
    bool starts = has_quota(doc) && !has_quota(entry->doc);
    bool stops = has_quota(entry->doc) && condition_holds(status, "Evicted") &&
                 !condition_holds(doc_get(entry->doc, "status"), "Evicted");

    if (!starts && !stops)
        return;
    catch_up(reconciler);

    struct subject subject = {
        NULL, admission_for(reconciler, entry->object.namespace, entry->object.name)};

    if (subject.admission->elsewhere)
        return;
    if (starts)
        judge_start(reconciler, subject, NULL);
    else
        judge_stop(reconciler, subject,
                   str_equal(condition_reason(status, "Evicted"), "Preempted"));
}

void shadow_foresee(struct reconciler *reconciler, const struct kind *kind, const struct doc *doc,
                    bool removed)
{
    /* Until it has first decided, its lists may be incomplete. */
    if (!reconciler->shadow || !reconciler->holds_restored ||
        (kind_id(kind) != KIND_POD && kind_id(kind) != KIND_WORKLOAD))
        return;

    struct object *object = store_find(reconciler, kind, doc_string(doc, "metadata.namespace"),
                                       doc_string(doc, "metadata.name"));

    if (!object || !str_equal(object->uid, str_or(doc_string(doc, "metadata.uid"), "")))
        return;
    if (kind_id(kind) == KIND_WORKLOAD)
        foresee_workload(reconciler, (struct workload_entry *)object, doc);
    else if (((struct pod_entry *)object)->managed)
        foresee_pod(reconciler, ((struct pod_entry *)object)->managed, doc, removed);
}

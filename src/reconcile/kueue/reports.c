/* Why a Workload waits, and when that and the status of the queues is written. */
#include "reconcile/kueue/admission.h"

/* What a line of alike tickets was last told. */
struct line_reason {
    uint64_t version, reported_hash;
    const char *reason;
    bool lasting;
    char message[];
};

static uint64_t version_of(const struct reconciler *reconciler, const struct ticket_line *line)
{
    const struct engine *engine = reconciler->engine;

    return hash_number(hash_number(engine->ledger_version, engine->forest_version),
                       line->queue->quota->root->quota->version);
}

static struct line_reason *reason_of(struct reconciler *reconciler, struct ticket_line *line)
{
    struct line_reason *former = line->reason;

    if (former && former->version == version_of(reconciler, line))
        return former;

    struct refusal_words words =
        explain_ticket(&reconciler->scratch, reconciler->engine, ticket_line_head(line));
    const char *message = str_or(words.message, "");
    struct line_reason *reason = xmalloc(sizeof(*reason) + strlen(message) + 1);

    *reason = (struct line_reason){version_of(reconciler, line), former ? former->reported_hash : 0,
                                   words.reason, words.lasting};
    stpcpy(reason->message, message);
    free(former);
    return line->reason = reason;
}

static struct refusal_words explain_line(struct reconciler *reconciler, struct ticket_line *line)
{
    const struct cluster_queue_entry *entry = cluster_queue_find(reconciler, line->queue->name);
    struct queue_trouble trouble =
        entry ? cluster_queue_trouble(reconciler, entry) : (struct queue_trouble){0};
    const struct ticket_line *first =
        HEAP_TOP(&line->queue->quota->lines, struct ticket_line, slot);
    struct arena *arena = &reconciler->scratch;

    if (trouble.reason)
        return (struct refusal_words){"Misconfigured",
                                      arena_printf(arena, "ClusterQueue '%s' is inactive: %s",
                                                   line->queue->name, trouble.message),
                                      true};

    const struct line_reason *reason = reason_of(reconciler, line);

    if (reason->reason)
        return (struct refusal_words){reason->reason, arena_strdup(arena, reason->message),
                                      reason->lasting};
    if (reconciler->kueue.unready.count)
        return (struct refusal_words){"WaitingForPodsReady",
                                      "it fits, but waitForPodsReady admits nothing until the pods "
                                      "of all admitted workloads are ready"};
    if (!reconciler->policy.engine.allocate)
        return (struct refusal_words){
            "Suspended", "it fits, but the SchedulingShard turns the action allocate off"};
    return (struct refusal_words){
        "WaitingForQuota",
        arena_printf(arena, "it fits, but ClusterQueue '%s' is StrictFIFO, and %s%s is ahead of it",
                     line->queue->name,
                     first && first != line ? "Workload " : "work that waits for its victims",
                     first && first != line ? ticket_line_head(first)->workload.name : "")};
}

struct refusal_words admission_explain(struct reconciler *reconciler, struct admission *admission)
{
    const struct doc *status = admission->entry ? doc_get(admission->entry->doc, "status") : NULL;
    const struct hold *barrier = &admission->barrier;

    if (barrier->reason)
        return (struct refusal_words){barrier->reason, barrier->message,
                                      str_equal(barrier->reason, "Misconfigured") ||
                                          str_equal(barrier->reason, "Suspended") ||
                                          str_ends(barrier->reason, "NotAllowed") ||
                                          !admission->entry};
    if (admission->ticket.line)
        return explain_line(reconciler, admission->ticket.line);
    if (admission->ticket.state == TICKET_CLAIMING)
        return (struct refusal_words){"WaitingForPreemptedWorkloads",
                                      "its quota and its nodes are held for it, and it is admitted "
                                      "once the work that is leaving has gone"};

    const char *type = condition_holds(status, "Finished")  ? "Finished"
                       : condition_holds(status, "Evicted") ? "Evicted"
                                                            : "Admitted";
    const struct doc *condition = condition_find(status, type);

    if (!condition || (str_equal(type, "Admitted") && condition_holds(status, type)))
        return (struct refusal_words){"PendingEvaluation", "its Workload is not admitted yet"};
    return (struct refusal_words){str_or(doc_string(condition, "reason"), type),
                                  str_or(doc_string(condition, "message"), "")};
}

static bool draft(struct reconciler *reconciler, struct chore *chore, struct intent *intent)
{
    struct admission *admission = CONTAINER_OF(chore, struct admission, report);
    const struct doc *stored = admission->entry ? admission->entry->doc : NULL;
    struct situation situation = {reconciler, admission, &reconciler->scratch, .stored = stored,
                                  .status = doc_get(stored, "status")};

    if (!stored || admission->elsewhere || admission->step.in_flight ||
        admission_is_in_doubt(admission) || admission->ticket.state >= TICKET_HOLDING ||
        doc_get(situation.status, "admission") ||
        (admission->ticket.state == TICKET_IDLE && !admission->barrier.reason))
        return false;

    struct refusal_words words = admission_explain(reconciler, admission);
    const struct cluster_queue_entry *queue =
        cluster_queue_find(reconciler, admission->ticket.workload.queue->name);
    struct status_edit edit = kueue_edit(reconciler, stored);

    status_wait(&edit, words.reason, words.message, &admission->ticket);
    if (queue)
        status_sync_checks(&edit, queue->reading.checks, queue->reading.check_count);
    step_forget_announcements(admission);
    if (!step_set_status(&situation, intent, &edit))
        return false;
    if (admission->owes_creation_event)
        step_announce(&situation, true, false, "CreatedWorkload", "its Workload %s waits: %s",
                      admission->name, words.message);
    if (!str_equal(words.reason, condition_reason(situation.status, "QuotaReserved")))
        step_announce(&situation, false, true, words.reason, "%s", words.message);
    admission->owes_creation_event = false;
    return true;
}

static bool finish(struct reconciler *reconciler, struct chore *chore, const struct intent *intent,
                   const struct outcome *outcome)
{
    return step_finish(reconciler, CONTAINER_OF(chore, struct admission, report), intent, outcome);
}

static const struct chore_type report_chore = {URGENCY_REPORT, draft, finish};

static size_t review_lines(struct reconciler *reconciler)
{
    const struct engine *engine = reconciler->engine;

    LIST_EACH(line, &engine->tickets.lines, struct ticket_line, listed) {
        struct refusal_words words = explain_line(reconciler, line);
        struct line_reason *reason = reason_of(reconciler, line);
        uint64_t hash = hash_string(0, words.message);

        for (size_t i = 0; hash != reason->reported_hash && i < line->tickets.slots.count; i++)
            list_add(&reconciler->kueue.unreported_admissions,
                     &admission_of(HEAP_AT(&line->tickets, i, struct ticket, slot))->unreported);
        reason->reported_hash = hash;
        arena_release(&reconciler->scratch);
    }
    return engine->tickets.lines.count * engine->present_nodes.count / 1000;
}

bool kueue_has_news(const struct reconciler *reconciler)
{
    return reconciler->kueue.unreported_admissions.count ||
           reconciler->kueue.unreported_objects.count;
}

size_t kueue_report(struct reconciler *reconciler)
{
    static const struct chore_type *const types[KIND_POD] = {
        [KIND_CHECK] = &check_status_chore,
        [KIND_COHORT] = &cluster_queue_status_chore,
        [KIND_CLUSTER_QUEUE] = &cluster_queue_status_chore,
        [KIND_LOCAL_QUEUE] = &local_queue_status_chore};
    struct kueue_state *kueue = &reconciler->kueue;
    size_t count = review_lines(reconciler);
    struct admission *admission;

    if (kueue->unreported_objects.count && reconciler->policy.engine.fair_sharing.enabled) {
        MAP_EACH(cohort, &reconciler->shelves[KIND_COHORT].objects, struct kept)
            list_add(&kueue->unreported_objects, &cohort->unreported);
    }
    for (struct kept *kept; (kept = LIST_POP(&kueue->unreported_objects, struct kept, unreported));
         count++) {
        if (types[kind_id(kept->object.kind)] && !kept->object.elsewhere)
            chore_want(reconciler, &kept->status, types[kind_id(kept->object.kind)]);
    }
    for (; (admission = LIST_POP(&kueue->unreported_admissions, struct admission, unreported));
         count++) {
        chore_want(reconciler, &admission->report, &report_chore);
        LIST_EACH(pod, &admission->pods, struct managed_pod, of_admission)
            pod_report(reconciler, pod, 0);
    }
    return count;
}

void kueue_note_changed(struct reconciler *reconciler, const struct ticket *ticket)
{
    list_add(&reconciler->kueue.unreported_admissions, &admission_of(ticket)->unreported);
    if (admission_of(ticket)->in_domains.list)
        chore_want(reconciler, &admission_of(ticket)->step, &admission_step_chore);
}

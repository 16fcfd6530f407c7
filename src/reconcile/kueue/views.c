/* Kueue's objects for the simulator and the commands: what there is, and what is wrong. */
#include "reconcile/kueue/admission.h"
#include "reconcile/view.h"

static void find(struct findings *findings, enum severity severity, const struct object *about,
                 const char *message, bool of_size)
{
    findings_add(findings, (struct finding){severity, about->kind->name, about->namespace,
                                            about->name, message, .of_size = of_size});
}

static void audit_object(struct reconciler *reconciler, struct findings *findings,
                         const struct kept *kept)
{
    size_t id = kind_id(kept->object.kind);
    struct queue_trouble trouble = {0};

    VEC_EACH(item, &kept->remarks.list)
        find(findings, item->severity, &kept->object, item->message, false);
    if (id == KIND_CLUSTER_QUEUE || id == KIND_COHORT)
        trouble = cluster_queue_trouble(reconciler, (const struct cluster_queue_entry *)kept);
    if (id == KIND_LOCAL_QUEUE) {
        const char *note = local_queue_note(reconciler, (const struct local_queue_entry *)kept);

        trouble = local_queue_trouble(reconciler, (const struct local_queue_entry *)kept);
        if (note)
            find(findings, SEVERITY_NOTE, &kept->object, note, false);
    }
    if (!trouble.reason || remarks_error(&kept->remarks) ||
        str_equal(trouble.reason, "ClusterQueueIsInactive"))
        return;

    /* Its controller may just not have run yet. */
    bool passing =
        str_equal(trouble.reason, "Stopped") || str_equal(trouble.reason, "AdmissionCheckInactive");

    find(findings, passing ? SEVERITY_WARNING : SEVERITY_ERROR, &kept->object, trouble.message,
         false);
}

void kueue_audit_configuration(struct reconciler *reconciler, struct findings *findings)
{
    for (size_t id = KIND_KAI_TOPOLOGY; id <= KIND_LOCAL_QUEUE; id++) {
        if (kind_is_storage(kind_at(id)))
            continue;
        MAP_EACH(kept, &reconciler->shelves[id].objects, struct kept) {
            if (!kept->object.elsewhere)
                audit_object(reconciler, findings, kept);
            arena_release(&reconciler->scratch);
        }
    }
}

/* Its errors are reported as the reason why it waits. */
static void audit_fields(struct findings *findings, const struct workload_entry *entry)
{
    SCOPED(remarks) struct remarks remarks = {0};

    workload_check(entry->doc, &remarks);
    VEC_EACH(item, &remarks.list) {
        if (item->severity != SEVERITY_ERROR)
            find(findings, item->severity, &entry->object, item->message, false);
    }
}

void kueue_audit_work(struct reconciler *reconciler, struct findings *findings)
{
    MAP_EACH(admission, &reconciler->kueue.admissions, struct admission) {
        if (admission->elsewhere)
            continue;

        struct refusal_words words = admission->may_run ? (struct refusal_words){0}
                                                        : admission_explain(reconciler, admission);
        /* Files of work alone are meant for a cluster that has the queues. */
        bool queues_elsewhere =
            admission->entry && !reconciler->shelves[KIND_LOCAL_QUEUE].objects.count;
        struct situation situation;

        if (admission->entry)
            audit_fields(findings, admission->entry);
        if (words.lasting) {
            situation_of(reconciler, admission, &situation);
            find(findings,
                 str_equal(words.reason, "ErrWorkloadCompose") ? SEVERITY_ERROR
                 : queues_elsewhere                            ? SEVERITY_NOTE
                                                               : SEVERITY_WARNING,
                 situation.subject ? situation.subject : &admission->entry->object, words.message,
                 str_equal(words.reason, "ExceedsMaxQuota") ||
                     str_equal(words.reason, "GroupIncomplete"));
        }
        arena_release(&reconciler->scratch);
    }
}

static void add_waiting(struct arena *arena, struct usage *demand, const struct resources *request,
                        total pods)
{
    METER_EACH(meter)
        demand->meters[meter].requested += pods * request->basic[meter];
    for (const struct named_amount *named = request->named;
         named < request->named + request->named_count; named++) {
        size_t i = 0;

        while (i < demand->named.count && demand->named.items[i].name != named->name)
            i++;
        if (i == demand->named.count) {
            struct named_use *longer = ARENA_NEW(arena, struct named_use, ++demand->named.count);

            memcpy(longer, demand->named.items, i * sizeof(*longer));
            longer[i].name = named->name;
            demand->named.items = longer;
        }
        demand->named.items[i].use.requested += pods * named->amount;
    }
}

static void add_unmade_pods(struct arena *arena, struct queue_view *view)
{
    const struct usage *own = &view->queue->usage;

    view->demand.named.items = ARENA_NEW(arena, struct named_use, own->named.count + 1);
    for (size_t i = 0; i < own->named.count; i++)
        view->demand.named.items[i] = own->named.items[i];
    VEC_EACH(leaf, &view->queue->quota->root->quota->leaves) {
        if (!queue_lies_under(*leaf, view->queue))
            continue;
        LIST_EACH(line, &(*leaf)->quota->all_lines, struct ticket_line, of_queue) {
            const struct ticket *ticket = ticket_line_head(line);

            for (const struct ticket_set *set = ticket->sets;
                 set < ticket->sets + ticket->set_count; set++)
                add_waiting(arena, &view->demand, &set->shape->request,
                            (total)set->count * line->tickets.slots.count);
        }
    }
}

static struct allowance gpus_of(const struct queue *queue)
{
    total quota = 0, limit = 0;

    VEC_EACH(account, &queue->quota->accounts) {
        if (str_ends((*account)->resource, "/gpu")) {
            quota += (*account)->subtree;
            limit += quota_potential(*account);
        }
    }
    return (struct allowance){
        amount_clamp(quota * GPU_UNIT), amount_clamp(limit * GPU_UNIT),
        (int64_t)LESSER(queue->quota->spec.weight * WEIGHT_UNIT, (double)WEIGHT_MAX)};
}

void view_describe_cohort_tree(struct reconciler *reconciler, struct arena *arena,
                               struct queue_view *view)
{
    const struct queue *queue = view->queue;
    const struct cluster_queue_entry *entry =
        map_get(&reconciler->shelves[queue->kind == QUEUE_COHORT ? KIND_COHORT : KIND_CLUSTER_QUEUE]
                     .objects,
                queue->name);

    view->kind = kind_at(queue->kind == QUEUE_COHORT ? KIND_COHORT : KIND_CLUSTER_QUEUE)->name;
    view->trouble =
        entry ? arena_strdup(arena, cluster_queue_trouble(reconciler, entry).message) : NULL;
    view->gpus = gpus_of(queue);
    add_unmade_pods(arena, view);
    view->understood = doc_copy(arena, queue_understood(arena, queue, NULL));
}

static bool has_waiting_pods(const struct admission *admission)
{
    LIST_EACH(pod, &admission->pods, struct managed_pod, of_admission) {
        if (pod_waits(pod))
            return true;
    }
    return false;
}

static int by_arrival(const void *a, const void *b)
{
    return COMPARE(((const struct admission_view *)a)->arrival,
                   ((const struct admission_view *)b)->arrival);
}

struct admission_view *view_admissions(struct reconciler *reconciler, struct arena *arena,
                                       size_t *count)
{
    struct admission_view *views =
        ARENA_NEW(arena, struct admission_view, reconciler->kueue.admissions.count);

    *count = 0;
    MAP_EACH(admission, &reconciler->kueue.admissions, struct admission) {
        if (admission->elsewhere)
            continue;

        const struct doc *stored = admission->entry ? admission->entry->doc : NULL;
        bool finished = condition_holds(doc_get(stored, "status"), "Finished");
        struct refusal_words words = admission->may_run ? (struct refusal_words){0}
                                                        : admission_explain(reconciler, admission);

        if (!stored && !admission->barrier.reason)
            continue;
        views[(*count)++] =
            (struct admission_view){admission->namespace,
                                    admission->name,
                                    kueue_title(&admission->ticket.workload),
                                    &admission->ticket,
                                    finished                                    ? "Finished"
                                    : admission->may_run                        ? "Admitted"
                                    : admission->ticket.state == TICKET_LEAVING ? "Evicted"
                                    : admission->ticket.state == TICKET_HOLDING ? "QuotaReserved"
                                                                                : "Pending",
                                    arena_strdup(arena, words.reason),
                                    arena_strdup(arena, words.message),
                                    stored,
                                    has_waiting_pods(admission),
                                    admission->arrival};
        arena_release(&reconciler->scratch);
    }
    qsort(views, *count, sizeof(*views), by_arrival);
    return views;
}

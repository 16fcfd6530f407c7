/* An admission's ticket: what its Workload holds, or asks for, or why it may not ask. */
#include "base/timestamp.h"
#include "dialect/core/affinity.h"
#include "dialect/core/defaults.h"
#include "dialect/core/fraction.h"
#include "dialect/core/volumes.h"
#include "dialect/kai/names.h"
#include "dialect/kai/records.h"
#include "dialect/kueue/demands.h"
#include "dialect/kueue/job.h"
#include "dialect/kueue/names.h"
#include "dialect/kueue/topology_request.h"
#include "reconcile/kueue/admission.h"

struct derivation {
    struct situation *situation;
    const struct doc *workload; /* stored, or about to be; or NULL */
    struct local_queue_entry *local;
    struct cluster_queue_entry *cluster;
    struct ticket_set sets[TICKET_MAX_SETS];
    size_t set_count;
    const char *flaw; /* in what it asks for, or NULL */
    struct applicant applicant;
};

static int by_name(const void *a, const void *b)
{
    return strcmp((*(struct kept *const *)a)->object.name, (*(struct kept *const *)b)->object.name);
}

/* The pod that the template will become. */
static const struct doc *with_defaults(struct derivation *derivation, const struct doc *template)
{
    const struct situation *situation = derivation->situation;
    const struct doc *class = kept_doc(situation->reconciler, KIND_RUNTIME_CLASS,
                                       doc_string(template, "spec.runtimeClassName"));
    VEC(struct kept *) ranges = {0};
    struct error err;
    bool sound = true;

    MAP_EACH(range, &situation->reconciler->shelves[KIND_LIMIT_RANGE].objects, struct kept) {
        if (str_equal(range->object.namespace, situation->admission->namespace))
            VEC_PUSH(&ranges, range);
    }
    VEC_SORT(&ranges, by_name);
    if ((class || ranges.count) && doc_is(doc_get(template, "spec"), DOC_OBJECT)) {
        template = doc_copy(situation->arena, template);
        defaults_of_runtime_class(situation->arena, doc_get(template, "spec"), class);
        for (size_t i = 0; i < ranges.count && sound; i++)
            sound = defaults_of_limit_range(situation->arena, doc_get(template, "spec"),
                                            ranges.items[i]->doc, &err);
    }
    VEC_RELEASE(&ranges);
    if (!sound || !defaults_check_requests(doc_get(template, "spec"), &err))
        derivation->flaw = arena_strdup(situation->arena, err.message);
    return template;
}

static bool binds_itself(const struct situation *situation, const struct doc *pod)
{
    const struct reconciler *reconciler = situation->reconciler;
    bool pods_exist = situation->subject && !situation->subject->kind->workload;
    bool has_volumes = pod_has_volumes(doc_get(pod, "spec")) ||
                       doc_first(doc_at(situation->described, "spec.volumeClaimTemplates"));
    bool blind = has_volumes && volumes_unread_kind(reconciler);

    return job_pod_is_ours(pod, reconciler->scheduler_names,
                           reconciler->webhook && !pods_exist && !blind);
}

/* Whether the nodes of its pods are allot's to find, and to keep for it. */
static bool needs_nodes(const struct derivation *derivation, const struct doc *pod)
{
    const struct situation *situation = derivation->situation;
    const struct reconciler *reconciler = situation->reconciler;
    const struct doc *job = situation_job(situation);
    bool started_by_kueue = job && !job_is_suspended(situation->admission->job->object.kind, job) &&
                            !meta_annotation(job, INJECTED_ANNOTATION) &&
                            situation_reserved(situation);

    return !reconciler->policy.autoscaling &&
           !(derivation->cluster && derivation->cluster->reading.check_count) &&
           !started_by_kueue &&
           !doc_first(doc_at(situation->described, "spec.volumeClaimTemplates")) &&
           binds_itself(situation, pod);
}

/* A level that is asked for needs nodes, even where quota alone would do. Only a preference gives
 * way to nodes that have yet to be added. */
static void derive_wish(struct derivation *derivation, const struct doc *given,
                        const struct doc *pod, struct ticket_set *set)
{
    const struct situation *situation = derivation->situation;
    struct error unused;

    pod_set_read_wish(situation->arena, given, &set->wish, &unused);

    bool binds = set_wish_binds(&set->wish);

    if (binds || (set_wish_asks(&set->wish) && !situation->reconciler->policy.autoscaling))
        set->placed = binds_itself(situation, pod);
    if (binds && !set->placed)
        derivation->flaw = arena_printf(
            situation->arena,
            "pod set '%s' requires a topology level, which only pods that allot binds can have; "
            "run allot's webhook, or give them schedulerName: allot",
            set->name);
}

/* What the pods of one set will be to other pods. */
struct set_company {
    struct company company;
    struct admission *admission;
    struct pairs *labels;
};

static void reshape(struct reconciler *reconciler, struct company *company)
{
    admission_touch(reconciler, CONTAINER_OF(company, struct set_company, company)->admission);
}

void admission_keep_companies(struct reconciler *reconciler, struct admission *admission,
                              size_t count)
{
    while (admission->companies.count > count) {
        struct set_company *set = VEC_POP(&admission->companies);

        company_clear(reconciler, &set->company);
        free(set->labels);
        free(set);
    }
    if (!count)
        VEC_RELEASE(&admission->companies);
}

static void add_company(const struct situation *situation, size_t index, const struct doc *pod,
                        struct shape_spec *shape)
{
    struct admission *admission = situation->admission;

    if (index == admission->companies.count)
        VEC_PUSH(&admission->companies, NEW(struct set_company));

    struct set_company *set = admission->companies.items[index];

    free(set->labels);
    set->admission = admission;
    set->company.labels = set->labels = doc_pairs(doc_at(pod, "metadata.labels"), NULL);
    set->company.reshape = reshape;
    company_set(situation->reconciler, &set->company, admission->namespace,
                pod_terms_read(situation->arena, pod, admission->namespace));
    company_shape(situation->reconciler, &set->company, true, situation->arena, shape);
}

static void derive_set(struct derivation *derivation, const struct doc *given, bool reserved)
{
    struct reconciler *reconciler = derivation->situation->reconciler;
    struct arena *arena = derivation->situation->arena;
    struct ticket_set *set = &derivation->sets[derivation->set_count++];
    const struct doc *pod = with_defaults(derivation, doc_get(given, "template"));
    int64_t count = workload_granted(derivation->workload, given),
            left =
                GREATER(pod_set_size(given) - workload_reclaimable(derivation->workload, given), 0);
    struct shape_spec shape;
    struct error err;

    if (!pod_read_shape(arena, pod, &shape, &err))
        derivation->flaw =
            arena_printf(arena, "pod set '%s': %s", pod_set_name(given), err.message);
    shape.constraint = affinity_read_constraint(arena, doc_get(pod, "spec"));
    add_company(derivation->situation, derivation->set_count - 1, pod, &shape);

    bool foreseeable = volumes_shape_template(
        reconciler, arena, derivation->situation->admission->namespace, pod, &shape);

    *set = (struct ticket_set){pod_set_name(given), shape_hold(reconciler->engine, &shape),
                               LESSER(count, left),
                               reserved ? 0 : LESSER(doc_int(given, "minCount", 0), left),
                               foreseeable && needs_nodes(derivation, pod)};
    derive_wish(derivation, given, pod, set);
    if (fraction_is_asked(pod) && binds_itself(derivation->situation, pod))
        derivation->flaw = arena_printf(arena, "pod set '%s': " FRACTIONS_NEED_QUEUE, set->name);
    if (pod_names_scheduler(pod, reconciler->scheduler_names) && pod_unchecked_constraint(pod))
        derivation->flaw = arena_printf(arena,
                                        "its pods name allot as their scheduler and have %s, which "
                                        "this version of allot does not check",
                                        pod_unchecked_constraint(pod));
    if (reserved)
        demands_of_assignment(arena, workload_assignment(derivation->workload, given), count, set);
    else
        demands_of_request(arena, &shape.request, reconciler->policy.kueue.resources, set);
}

/* By its LocalQueue, its ClusterQueue and the cohorts above. */
static void apply_restrictions(struct derivation *derivation)
{
    struct reconciler *reconciler = derivation->situation->reconciler;
    const struct kept *local = derivation->local ? &derivation->local->kept : NULL;
    const struct queue *queue = derivation->cluster ? derivation->cluster->queue : NULL;

    derivation->applicant = (struct applicant){derivation->situation->admission->namespace,
                                               doc_int(derivation->workload, "spec.priority", 0)};
    if (local)
        tenancy_apply(reconciler, &local->object, local->doc, &derivation->applicant);
    /* Cohorts may form a cycle. */
    for (size_t steps = reconciler->engine->queues.count; queue && steps; steps--) {
        const struct kept *kept = store_find(
            reconciler, kind_at(queue->kind == QUEUE_COHORT ? KIND_COHORT : KIND_CLUSTER_QUEUE),
            NULL, queue->name);

        if (kept)
            tenancy_apply(reconciler, &kept->object, kept->doc, &derivation->applicant);
        queue = queue->declared_parent;
    }
}

static bool bar_by_queue(struct derivation *derivation)
{
    struct reconciler *reconciler = derivation->situation->reconciler;
    struct admission *admission = derivation->situation->admission;
    struct hold *barrier = &admission->barrier;
    const char *name = doc_string(derivation->workload, "spec.queueName");
    const struct namespace_entry *namespace =
        store_find(reconciler, kind_at(KIND_NAMESPACE), NULL, admission->namespace);
    const struct local_queue_entry *local = derivation->local;
    const struct cluster_queue_entry *cluster = derivation->cluster;

    if (str_empty(name))
        hold_set(barrier, "Misconfigured", "it names no queue; give it the label %s", KUEUE_QUEUE);
    else if (!local)
        hold_set(barrier, "Misconfigured", "LocalQueue '%s' does not exist in namespace '%s'", name,
                 admission->namespace);
    else if (remarks_error(&local->kept.remarks))
        hold_set(barrier, "Misconfigured", "LocalQueue '%s' is invalid: %s", name,
                 remarks_error(&local->kept.remarks));
    else if (local->reading.stop)
        hold_set(barrier, "Suspended", "LocalQueue '%s' is stopped", name);
    else if (!cluster)
        hold_set(barrier, "Misconfigured", "ClusterQueue '%s' does not exist",
                 local->reading.cluster_queue);
    else if (cluster->inactive.reason)
        hold_set(barrier, "Suspended", "ClusterQueue '%s' is inactive: %s", cluster->queue->name,
                 cluster->inactive.message);
    else if (!selector_matches(&cluster->reading.namespaces, admission->namespace,
                               namespace ? namespace->labels : NULL))
        hold_set(barrier, "Misconfigured",
                 "ClusterQueue '%s' does not admit from namespace '%s': %s", cluster->queue->name,
                 admission->namespace,
                 doc_at(cluster->kept.doc, "spec.namespaceSelector")
                     ? "it does not match the namespaceSelector"
                     : "it has no namespaceSelector, and {} would match all");
    else if (derivation->applicant.reason)
        hold_set(barrier, derivation->applicant.reason, "%s", derivation->applicant.message);
    return barrier->reason;
}

/* For a Workload that holds no quota. */
/* They were made for another admission or for none, and would pass for those of the next. */
static bool has_stray_pods(const struct situation *situation)
{
    LIST_EACH(pod, &situation->admission->pods, struct managed_pod, of_admission) {
        if (situation_job(situation) && pod->phase == PHASE_LIVE && !pod->meta.deleting)
            return true;
    }
    return false;
}

static void find_barrier(struct derivation *derivation)
{
    const struct situation *situation = derivation->situation;
    const struct doc *workload = derivation->workload,
                     *requeued = condition_find(situation->status, "Requeued");
    struct hold *barrier = &situation->admission->barrier;
    const char *gates = meta_annotation(workload, KUEUE_GATED_BY);
    SCOPED(remarks) struct remarks remarks = {0};

    workload_check(workload, &remarks);
    if (!doc_bool(workload, "spec.active", true) ||
        condition_holds(situation->status, "DeactivationTarget"))
        hold_set(barrier, "Deactivated", "%s",
                 str_starts(doc_string(requeued, "reason"), "DeactivatedDueTo")
                     ? doc_string(requeued, "message")
                     : "it is deactivated: spec.active is false");
    else if (!str_empty(gates))
        hold_set(barrier, "AdmissionGated", "its admission is gated by %.256s", gates);
    else if (remarks_error(&remarks) || derivation->flaw || workload_unsupported(workload))
        hold_set(barrier, "Misconfigured", "%s",
                 str_or(remarks_error(&remarks),
                        str_or(workload_unsupported(workload), derivation->flaw)));
    else if (bar_by_queue(derivation))
        return;
    else if (condition_fails(situation->status, "Requeued") || situation_drifted(situation))
        hold_set(barrier, "PendingEvaluation", "it is not yet back in its queue%s%s",
                 requeued ? ": " : "", str_or(doc_string(requeued, "message"), ""));
    else if (has_stray_pods(situation))
        hold_set(barrier, "PendingEvaluation", "its job's earlier pods have yet to be stopped");
}

static int64_t queued_ns(const struct derivation *derivation)
{
    const struct situation *situation = derivation->situation;
    const struct reconciler *reconciler = situation->reconciler;
    const char *evicted_by = condition_holds(situation->status, "Evicted")
                                 ? condition_reason(situation->status, "Evicted")
                                 : NULL;
    /* The cluster's times are whole seconds. */
    int64_t within_second_ns = reconciler->epoch_ms ? 0 : situation->admission->arrival % NANO;
    bool by_job =
        situation->subject && (situation_job(situation) || !situation->subject->kind->workload);

    if (str_equal(evicted_by, "AdmissionCheck") ||
        (str_equal(evicted_by, "PodsReadyTimeout") &&
         !reconciler->policy.kueue.readiness.keeps_place))
        return condition_since_ms(situation->status, "Evicted") * MS_NS + within_second_ns;
    if (!by_job && situation->admission->pods.first)
        return LINK_ENTRY(situation->admission->pods.first, struct managed_pod, of_admission)
                   ->meta.age +
               within_second_ns;
    return meta_age(by_job ? situation->described : derivation->workload) + within_second_ns;
}

static enum ticket_state state_of(struct derivation *derivation)
{
    const struct situation *situation = derivation->situation;
    struct admission *admission = situation->admission;

    hold_clear(&admission->barrier);
    admission->queued = false;
    if (!derivation->workload) {
        const struct hold *refusal = &admission->refusal;

        if (situation->problem || refusal->reason)
            hold_set(&admission->barrier, str_or(refusal->reason, situation->problem_reason), "%s",
                     str_or(refusal->message, situation->problem));
        return TICKET_IDLE;
    }
    if (condition_holds(situation->status, "Finished") || situation->progress.finished ||
        (situation->orphaned && !situation_between_pods(situation)))
        return TICKET_IDLE;
    if (situation_reserved(situation))
        return condition_holds(situation->status, "Evicted") || admission->oust.pending ||
                       situation_drifted(situation)
                   ? TICKET_LEAVING
                   : TICKET_HOLDING;
    find_barrier(derivation);
    admission->queued = !str_equal(admission->barrier.reason, "Deactivated");
    return admission->barrier.reason || situation->orphaned ? TICKET_IDLE : TICKET_WAITING;
}

void admission_leave_queues(struct reconciler *reconciler, struct admission *admission)
{
    struct list *unreported = &reconciler->kueue.unreported_objects;

    if (admission->of_local_queue.list)
        list_add(unreported,
                 &CONTAINER_OF(admission->of_local_queue.list, struct local_queue_entry, admissions)
                      ->kept.unreported);
    if (admission->of_cluster_queue.list)
        list_add(unreported, &CONTAINER_OF(admission->of_cluster_queue.list,
                                           struct cluster_queue_entry, admissions)
                                  ->kept.unreported);
    list_remove(&admission->of_local_queue);
    list_remove(&admission->of_cluster_queue);
}

static void join_queues(const struct derivation *derivation)
{
    struct reconciler *reconciler = derivation->situation->reconciler;
    struct admission *admission = derivation->situation->admission;

    admission_leave_queues(reconciler, admission);
    if (derivation->local) {
        list_add(&derivation->local->admissions, &admission->of_local_queue);
        list_add(&reconciler->kueue.unreported_objects, &derivation->local->kept.unreported);
    }
    if (derivation->cluster) {
        list_add(&derivation->cluster->admissions, &admission->of_cluster_queue);
        list_add(&reconciler->kueue.unreported_objects, &derivation->cluster->kept.unreported);
    }
}

/* What follows for its pods, and for the others. */
static void follow_ticket(const struct situation *situation)
{
    struct reconciler *reconciler = situation->reconciler;
    struct admission *admission = situation->admission;
    enum ticket_state state = admission->ticket.state;
    bool admitted = situation_reserved(situation) && condition_holds(situation->status, "Admitted");
    bool may_run = admitted && state == TICKET_HOLDING;
    /* Pods without quota are about to be stopped or collected. A finished job may keep its own. */
    bool leaving = state != TICKET_HOLDING && !situation->progress.finished &&
                   !condition_holds(situation->status, "Finished");

    if (may_run != admission->may_run || leaving != admission->leaving) {
        LIST_EACH(pod, &admission->pods, struct managed_pod, of_admission)
            list_add(&admission->unsynced, &pod->unsynced);
    }
    if (leaving && !admission->leaving)
        admission->leaving_ms = reconciler->now_ms;
    admission->may_run = may_run;
    admission->leaving = leaving;
    if (reconciler->policy.kueue.readiness.blocks_admission && state == TICKET_HOLDING &&
        (admitted || admission->ticket.decided) && !condition_holds(situation->status, "PodsReady"))
        list_add(&reconciler->kueue.unready, &admission->unready);
    else
        list_remove(&admission->unready);
    if (state < TICKET_CLAIMING)
        admission_victims_spare(reconciler, admission);
    list_add(&reconciler->kueue.unreported_admissions, &admission->unreported);
}

static void set_ticket(struct derivation *derivation, const char *queue)
{
    struct situation *situation = derivation->situation;
    struct admission *admission = situation->admission;
    struct local_usage *former = admission->usage;
    const char *hold = meta_annotation(situation->stored, HOLD_ANNOTATION);

    admission->usage = derivation->local ? derivation->local->usage : NULL;
    if (admission->usage)
        admission->usage->users++;
    if (hold && !situation->reconciler->holds_restored)
        admission->resumes_claim =
            record_read_hold(situation->arena, hold).expires_ms > situation->reconciler->now_ms;
    apply_restrictions(derivation);
    ticket_set(situation->reconciler->engine, &admission->ticket,
               &(struct ticket_spec){state_of(derivation), queue,
                                     admission->usage ? &admission->usage->entrance : NULL,
                                     derivation->applicant.priority, queued_ns(derivation),
                                     condition_since_ms(situation->status, "QuotaReserved"),
                                     hash_string(0, admission->key), admission->resumes_claim,
                                     derivation->sets, derivation->set_count});
    local_usage_drop(former);
}

static void follow_pool(struct reconciler *reconciler, struct admission *admission, bool elsewhere)
{
    if (elsewhere == admission->elsewhere)
        return;
    admission->elsewhere = elsewhere;
    LIST_EACH(pod, &admission->pods, struct managed_pod, of_admission) {
        list_add(&admission->unsynced, &pod->unsynced);
        if (elsewhere && pod->own) {
            pod->own->errand = ERRAND_NONE;
            chore_cancel(reconciler, &pod->own->chore);
        }
    }
    if (!elsewhere)
        return;
    chore_cancel(reconciler, &admission->step);
    chore_cancel(reconciler, &admission->timer);
    admission_leave_queues(reconciler, admission);
    admission_victims_spare(reconciler, admission);
    admission_oust_done(reconciler, admission);
    list_remove(&admission->unready);
    list_remove(&admission->in_domains);
    admission_keep_companies(reconciler, admission, 0);
    volumes_observe_admission(reconciler, admission, NULL);
    ticket_set(reconciler->engine, &admission->ticket, &(struct ticket_spec){TICKET_IDLE, ""});
    local_usage_drop(STEAL(admission->usage));
    hold_clear(&admission->barrier);
    admission->may_run = admission->leaving = admission->queued = false;
}

void admission_sync(struct situation *situation)
{
    struct reconciler *reconciler = situation->reconciler;
    struct admission *admission = situation->admission;
    bool reserved = situation_reserved(situation);
    bool creatable = !situation->problem && !admission->refusal.reason &&
                     !reconciler->shelves[KIND_WORKLOAD].unserved;
    struct derivation derivation = {situation, situation->stored ? situation->stored
                                               : creatable       ? situation->wanted
                                                                 : NULL};

    derivation.local = local_queue_find(reconciler, admission->namespace,
                                        doc_string(derivation.workload, "spec.queueName"));

    const char *queue = reserved           ? doc_string(situation->status, "admission.clusterQueue")
                        : derivation.local ? derivation.local->reading.cluster_queue
                                           : NULL;

    derivation.cluster = cluster_queue_find(reconciler, queue);
    follow_pool(reconciler, admission, cluster_queue_is_elsewhere(reconciler, derivation.cluster));
    if (admission->elsewhere)
        return;
    time_limit_note_end(situation);
    if (situation->subject)
        xstrset(&admission->title,
                situation->is_pod_group ? admission->name : situation->subject->name);
    /* What was evicted before its admission was written only goes back to waiting. */
    if (!reserved || condition_holds(situation->status, "Evicted"))
        admission_oust_done(reconciler, admission);
    DOC_EACH(set, condition_holds(situation->status, "Finished")
                      ? NULL
                      : doc_at(derivation.workload, "spec.podSets")) {
        if (derivation.set_count < TICKET_MAX_SETS)
            derive_set(&derivation, set, reserved);
    }
    admission_keep_companies(reconciler, admission, derivation.set_count);
    volumes_observe_admission(reconciler, admission,
                              derivation.set_count ? doc_at(derivation.workload, "spec.podSets")
                                                   : NULL);
    set_ticket(&derivation, str_or(queue, ""));
    for (size_t i = 0; i < derivation.set_count; i++)
        shape_drop(reconciler->engine, derivation.sets[i].shape);
    join_queues(&derivation);
    follow_ticket(situation);
    admission_watch_nodes(reconciler, admission);
}

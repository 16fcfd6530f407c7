/* Which admission a pod belongs to, and what that means for the engine. */
#include "dialect/kueue/job.h"
#include "dialect/kueue/names.h"
#include "dialect/kueue/topology_request.h"
#include "reconcile/kueue/admission.h"

static bool has_gate(const struct doc *pod)
{
    return doc_find(doc_at(pod, "spec.schedulingGates"), "name", KUEUE_GATE);
}

bool kueue_marks_pod(const struct doc *pod)
{
    return meta_label(pod, KUEUE_POD_SET) || meta_label(pod, KUEUE_MANAGED) || has_gate(pod);
}

bool gated_pod_is_released(const struct managed_pod *pod)
{
    return !has_gate(pod->own->doc) && (doc_string(pod->own->doc, "spec.nodeName") ||
                                        pod->foreign || pairs_get(pod->meta.labels, KUEUE_POD_SET));
}

static void count_as_gated(struct managed_pod *pod, bool counted)
{
    if (!pod->own || !pod->admission || pod->own->counted == counted)
        return;
    pod->own->counted = counted;
    pod->admission->gated_pods += counted ? 1 : (size_t)-1;
}

static void join(struct reconciler *reconciler, struct managed_pod *pod,
                 struct admission *admission, bool gated)
{
    struct admission *former = pod->admission;

    count_as_gated(pod, false);
    if (former && former != admission) {
        struct pod_facts facts = pod->entry->pod.facts;

        facts.workload = NULL;
        pod_set(reconciler->engine, &pod->entry->pod, &facts);
        list_remove(&pod->of_admission);
        list_remove(&pod->unsynced);
        admission_touch(reconciler, former);
        if (pod->own) {
            pod->own->errand = ERRAND_NONE;
            chore_cancel(reconciler, &pod->own->chore);
        }
    }
    pod->admission = admission;
    if (!admission)
        return;
    group_join(reconciler, pod, NULL);
    count_as_gated(pod, gated);
    list_add(&admission->pods, &pod->of_admission);
    list_add(&admission->unsynced, &pod->unsynced);
    admission_touch(reconciler, admission);
}

static void forget_own(struct reconciler *reconciler, struct managed_pod *pod)
{
    if (!pod->own)
        return;
    count_as_gated(pod, false);
    chore_cancel(reconciler, &pod->own->chore);
    arena_release(&pod->own->arena);
    free(pod->own->set);
    free(STEAL(pod->own));
}

void kueue_observe_pod(struct reconciler *reconciler, struct managed_pod *pod,
                       const struct doc *doc)
{
    bool ready = condition_holds(doc_get(doc, "status"), "Ready");

    if (pod->admission && (ready != pod->ready || pod->own))
        admission_touch(reconciler, pod->admission);
    pod->ready = ready;
    if (!doc)
        join(reconciler, pod, NULL, false);
    /* One that has just been released may have nothing else to show for it. */
    if (!doc || !((pod->own && pod->own->counted) || pod_has_kueue_gate(doc) ||
                  meta_label(doc, KUEUE_MANAGED) || job_queue_name(doc))) {
        forget_own(reconciler, pod);
        return;
    }
    if (!pod->own) {
        pod->own = NEW(struct gated_pod);
        pod->own->pod = pod;
    }
    arena_release(&pod->own->arena);
    pod->own->doc = doc_copy(&pod->own->arena, doc);
    pod->own->request_hash = workload_request_hash(doc);
    pod->own->role_hash = workload_role_hash(doc);
}

static struct owner_entry *entry_of(const struct reconciler *reconciler,
                                    const struct ancestor *ancestor)
{
    return kind_admission(ancestor->kind)
               ? store_find(reconciler, ancestor->kind, ancestor->self.namespace,
                            ancestor->self.name)
               : NULL;
}

const struct owner_entry *gated_pod_parent(const struct reconciler *reconciler,
                                           const struct lineage *lineage)
{
    for (size_t i = lineage->length; i-- > 1;) {
        const struct owner_entry *owner = entry_of(reconciler, &lineage->chain[i]);

        if (owner && kind_admission(owner->object.kind)->gates_pods && job_queue_name(owner->doc))
            return owner;
    }
    return NULL;
}

static bool descends_from(const struct lineage *lineage, const char *uid)
{
    for (size_t i = 0; i < lineage->length; i++) {
        if (str_equal(lineage->chain[i].self.uid, uid) ||
            str_equal(pairs_get(lineage->chain[i].meta->owner, "uid"), uid))
            return true;
    }
    return false;
}

static const struct doc *owner_of_workload(const struct admission *admission)
{
    return admission->entry ? meta_owner_reference(admission->entry->doc) : NULL;
}

/* A group may take a Workload by its name only if that is no other job's. */
static bool is_open_to(const struct admission *admission, const struct lineage *lineage)
{
    const struct doc *owner = owner_of_workload(admission);

    return !admission->job &&
           (!owner || descends_from(lineage, doc_string(owner, "uid")) ||
            (str_equal(doc_string(owner, "kind"), "Pod") && !doc_bool(owner, "controller", false)));
}

static struct admission *admission_of_gated(struct reconciler *reconciler,
                                            const struct managed_pod *pod,
                                            const struct lineage *lineage)
{
    const struct owner_entry *parent = gated_pod_parent(reconciler, lineage);
    const char *namespace = pod->entry->object.namespace;
    const char *named = str_or(job_pod_group_name(pod->own->doc), job_prebuilt_name(pod->own->doc));
    struct admission *admission = named ? admission_for(reconciler, namespace, named) : NULL;
    struct reference subject = object_reference(parent ? &parent->object : &pod->entry->object);
    const char *replica_label = parent ? parent->object.kind->workload->replica_label : NULL;

    if (admission && is_open_to(admission, lineage))
        return admission;
    return admission_for(
        reconciler, namespace,
        replica_label ? workload_name_for(&reconciler->scratch, &subject,
                                          str_or(pairs_get(pod->meta.labels, replica_label), "0"))
                      : admission_name_for(reconciler, &subject));
}

/* Of a pod whose job allot does not read, or has lost sight of. */
static struct admission *admission_by_annotation(const struct reconciler *reconciler,
                                                 const struct managed_pod *pod,
                                                 const struct lineage *lineage)
{
    AUTO_FREE char *key = str_printf("%s/%s", pod->entry->object.namespace,
                                     str_or(pairs_get(pod->meta.annotations, KUEUE_WORKLOAD), ""));
    struct admission *admission = map_get(&reconciler->kueue.admissions, key);
    const char *uid = admission ? doc_string(owner_of_workload(admission), "uid") : NULL;

    return uid && descends_from(lineage, uid) ? admission : NULL;
}

bool kueue_place_pod(struct reconciler *reconciler, struct managed_pod *pod,
                     const struct lineage *lineage, bool complete)
{
    bool of_a_set = pairs_get(pod->meta.labels, KUEUE_POD_SET);
    bool marked =
        pod->own && (has_gate(pod->own->doc) || pairs_get(pod->meta.labels, KUEUE_MANAGED));
    struct admission *admission = NULL;

    /* A pod whose owner has gone stays where it was until it has gone too. */
    if (!complete) {
        join(reconciler, pod, pod->admission, pod->own && pod->own->counted);
        return pod->admission || pod->foreign || of_a_set || marked;
    }
    for (size_t i = lineage->length; !admission && !marked && i-- > 1;) {
        const struct owner_entry *owner = entry_of(reconciler, &lineage->chain[i]);

        admission = owner ? owner->admission : NULL;
    }
    if (!admission && !marked && of_a_set && lineage->length > 1 &&
        !gated_pod_parent(reconciler, lineage))
        admission = admission_by_annotation(reconciler, pod, lineage);
    if (!admission && (marked || (pod->own && !pod->foreign &&
                                  kueue_manages(reconciler, pod->entry->object.kind,
                                                pod->entry->object.namespace))))
        join(reconciler, pod, admission_of_gated(reconciler, pod, lineage), true);
    else
        join(reconciler, pod, admission, false);
    return pod->admission || pod->foreign;
}

void kueue_adjust_facts(const struct managed_pod *pod, struct pod_facts *facts)
{
    struct admission *admission = pod->admission;

    facts->workload = &admission->ticket.workload;
    facts->role = pairs_get(pod->meta.labels, KUEUE_POD_SET);
    if (admission->entry)
        facts->index =
            pod_set_index_of(workload_find_set(admission->entry->doc, facts->role), &pod->meta) + 1;
    if (admission->ends_ms && facts->started_ms)
        facts->limit_ms =
            time_limit_shorter(facts->limit_ms, GREATER(admission->ends_ms - facts->started_ms, 1));
    /* Suspending a job asks no budget. */
    facts->budget = NULL;
    facts->recreated = false;
    if (facts->state == POD_WAITING &&
        (!admission->may_run || (pod->own && pod->own->counted && !gated_pod_is_released(pod))))
        facts->state = POD_IDLE;
    if (!admission->leaving || !pod_holds_node(facts))
        return;
    facts->gone_by_ms =
        facts->state == POD_LEAVING ? facts->gone_by_ms : admission->leaving_ms + facts->grace_ms;
    facts->state = POD_LEAVING;
    facts->evicted = true;
}

void kueue_explain_pod(struct reconciler *reconciler, const struct managed_pod *pod,
                       struct explanation *explanation)
{
    if (!pod->admission->may_run) {
        struct refusal_words words = admission_explain(reconciler, pod->admission);

        *explanation = (struct explanation){words.reason, words.message};
    } else if (pod->own && pod->own->counted && !gated_pod_is_released(pod)) {
        *explanation = (struct explanation){"SchedulingGated",
                                            "its Workload has no place left for a pod like it"};
    }
}

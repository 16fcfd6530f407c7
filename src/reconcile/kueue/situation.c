/* What an admission's job or pods call for, and how they stand. */
#include "dialect/kueue/job.h"
#include "dialect/kueue/names.h"
#include "reconcile/kueue/admission.h"

static struct workload_class class_of_pods(const struct situation *situation)
{
    const struct admission_rule *rule = kind_admission(situation->subject->kind);
    struct workload_class class = {
        rule && rule->class_path ? str_or(doc_string(situation->described, rule->class_path), NULL)
                                 : NULL,
        true};

    for (size_t i = 0; i < situation->sets.count && !class.name; i++)
        class.name =
            str_or(doc_string(situation->sets.items[i].template, "spec.priorityClassName"), NULL);
    class.name = class.name ? class.name : priority_default_class(situation->reconciler);
    return class;
}

static struct workload_class find_class(struct situation *situation)
{
    struct workload_class class = {
        str_or(meta_label(situation->described, KUEUE_PRIORITY_CLASS), NULL)};
    const struct doc *own = kept_doc(situation->reconciler, KIND_WORKLOAD_CLASS, class.name);

    class.value = doc_int(own, "value", 0);
    if (!class.name)
        class = class_of_pods(situation);
    if (class.name &&
        (class.of_pods ? !priority_of_class(situation->reconciler, class.name, &class.value)
                       : !own)) {
        situation->problem_reason =
            class.of_pods ? "ErrWorkloadCompose" : "WorkloadPriorityClassNotFound";
        situation->problem =
            arena_printf(situation->arena, "its %sPriorityClass '%s' does not exist",
                         class.of_pods ? "" : "Workload", class.name);
    }
    return class;
}

void situation_want(struct situation *situation, const char *queue)
{
    const struct admission *admission = situation->admission;
    struct reference owner = object_reference(situation->subject);

    situation->wanted = workload_manifest(
        situation->arena, &(struct workload_source){
                              admission->namespace, admission->name, queue, situation->described,
                              situation->reconciler->policy.kueue.copied_labels, &situation->sets,
                              find_class(situation)});
    owner.api_version = str_or(doc_string(situation->described, "apiVersion"), owner.api_version);
    if (situation->is_pod_group)
        situation_add_pod_owners(situation, situation->wanted);
    else
        workload_add_owner(situation->arena, situation->wanted, &owner, true);
    if (situation->prebuilt && !situation->stored) {
        situation->problem_reason = "ErrWorkloadCompose";
        situation->problem = arena_printf(
            situation->arena, "its prebuilt Workload '%s' does not exist, or is another job's",
            job_prebuilt_name(situation->described));
    }
}

void situation_add_pod_owners(const struct situation *situation, struct doc *workload)
{
    /* Any few will keep it from being collected. */
    enum {
        MOST_OWNERS = 100
    };
    size_t count = 0;

    LIST_EACH(pod, &situation->admission->pods, struct managed_pod, of_admission) {
        struct reference owner = object_reference(&pod->entry->object);

        if (!pod->meta.deleting && count++ < MOST_OWNERS)
            workload_add_owner(situation->arena, workload, &owner, false);
    }
}

static void describe_job(struct situation *situation)
{
    const struct owner_entry *job = situation->admission->job;
    struct error err;

    situation->subject = &job->object;
    situation->described = job->doc;
    situation->prebuilt = job_prebuilt_name(job->doc);
    situation->progress = kind_admission(job->object.kind)->read_progress(job->doc);
    if (job_read(situation->arena, job->object.kind, job->doc, &situation->sets, &err)) {
        situation_want(situation, job_queue_name(job->doc));
    } else {
        situation->sets.count = 0;
        situation->problem_reason = "ErrWorkloadCompose";
        situation->problem = arena_strdup(situation->arena, err.message);
    }
    if (!situation->stored && (situation->progress.finished || job->meta.deleting ||
                               job_is_injected(job->doc, &situation->sets)))
        situation->wanted = NULL;
}

/* For a Workload that no job or pod answers to. One of an unknown kind is its controller's
 * business. */
static bool has_lost_owner(const struct situation *situation)
{
    const struct reconciler *reconciler = situation->reconciler;
    const struct doc *reference = meta_owner_reference(situation->stored);
    const struct kind *kind =
        kind_find(doc_string(reference, "apiVersion"), doc_string(reference, "kind"));

    /* Deleting a job with --cascade=orphan leaves only the label. */
    if (!reference && meta_label(situation->stored, KUEUE_JOB_UID) &&
        !meta_annotation(situation->stored, KUEUE_IS_GROUP))
        return true;
    if (!kind || !reconciler->shelves[kind_id(kind)].listing_done ||
        (kind_id(kind) != KIND_POD && !kind_admission(kind)))
        return false;

    const struct object *owner = store_find(reconciler, kind, situation->admission->namespace,
                                            doc_string(reference, "name"));

    if (!owner || !str_equal(owner->uid, doc_string(reference, "uid")))
        return true;
    return (kind_admission(kind) && kind_admission(kind)->gates_pods) ||
           !doc_get(situation->status, "admission");
}

void situation_of(struct reconciler *reconciler, struct admission *admission,
                  struct situation *situation)
{
    *situation = (struct situation){reconciler, admission, &reconciler->scratch};
    situation->stored = admission->entry ? admission->entry->doc : NULL;
    situation->status = doc_get(situation->stored, "status");
    if (admission->job)
        describe_job(situation);
    else if (admission->gated_pods)
        gated_pods_describe(situation);
    else
        situation->orphaned = situation->stored && has_lost_owner(situation);
}

bool situation_between_pods(const struct situation *situation)
{
    const struct doc *reference = meta_owner_reference(situation->stored);
    const struct kind *kind =
        kind_find(doc_string(reference, "apiVersion"), doc_string(reference, "kind"));
    const struct owner_entry *owner =
        kind_admission(kind) && kind_admission(kind)->gates_pods
            ? store_find(situation->reconciler, kind, situation->admission->namespace,
                         doc_string(reference, "name"))
            : NULL;

    return owner && owner->doc && doc_int(owner->doc, "spec.replicas", 1) > 0;
}

bool situation_drifted(const struct situation *situation)
{
    if (!situation->stored || !situation->wanted || !situation->subject->kind->workload)
        return false;
    /* Kueue has had other names for the pod sets of serving kinds. */
    DOC_EACH(set, situation_job(situation) ? NULL : doc_at(situation->wanted, "spec.podSets")) {
        if (!workload_find_set(situation->stored, pod_set_name(set)))
            return false;
    }
    return !workload_covers(situation->stored, situation->wanted);
}

int64_t situation_active_until_ms(const struct situation *situation)
{
    int64_t until_ms = situation->progress.active ? NEVER : 0;

    LIST_EACH(pod, &situation->admission->pods, struct managed_pod, of_admission) {
        if (pod->phase != PHASE_LIVE ||
            (pod->own && pod->own->counted && !gated_pod_is_released(pod)))
            continue;
        until_ms = GREATER(until_ms, pod->meta.deleting
                                         ? pod->times.gone_by_ms +
                                               situation->reconciler->policy.engine.patience_ms
                                         : NEVER);
    }
    return until_ms;
}

bool situation_ready(const struct situation *situation)
{
    int64_t missing = 0;

    if (situation->progress.ready)
        return true;
    DOC_EACH(set, doc_at(situation->stored, "spec.podSets"))
        missing += workload_granted(situation->stored, set);
    LIST_EACH(pod, &situation->admission->pods, struct managed_pod, of_admission)
        missing -= !pod->meta.deleting &&
                   (pod->phase == PHASE_SUCCEEDED || (pod->phase == PHASE_LIVE && pod->ready));
    return missing <= 0;
}

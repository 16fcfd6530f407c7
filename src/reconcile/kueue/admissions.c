/* Which Workload, job and pods make up each admission, and working off what has changed. */
#include "dialect/core/affinity.h"
#include "dialect/kai/names.h"
#include "dialect/kueue/job.h"
#include "dialect/kueue/names.h"
#include "engine/admission.h"
#include "reconcile/kueue/admission.h"

void admission_touch(struct reconciler *reconciler, struct admission *admission)
{
    list_add(&reconciler->kueue.stale_admissions, &admission->stale);
    reconciler->settled = false;
}

struct admission *admission_for(struct reconciler *reconciler, const char *namespace,
                                const char *name)
{
    AUTO_FREE char *key = str_printf("%s/%s", namespace, name);
    struct admission *admission = map_get(&reconciler->kueue.admissions, key);

    if (admission)
        return admission;
    admission = NEW(struct admission);
    admission->key = STEAL(key);
    admission->namespace = xstrdup(namespace);
    admission->name = admission->key + strlen(namespace) + 1;
    admission->arrival = reconciler->kueue.arrivals++;
    admission->ticket.workload.name = admission->key;
    map_put(&reconciler->kueue.admissions, admission->key, admission);
    admission_touch(reconciler, admission);
    return admission;
}

static void admission_free(struct reconciler *reconciler, struct admission *admission)
{
    admission_leave_queues(reconciler, admission);
    admission_victims_spare(reconciler, admission);
    admission_oust_done(reconciler, admission);
    ticket_clear(reconciler->engine, &admission->ticket);
    admission_keep_companies(reconciler, admission, 0);
    volumes_observe_admission(reconciler, admission, NULL);
    local_usage_drop(admission->usage);
    map_remove(&reconciler->kueue.admissions, admission->key);
    list_remove(&admission->stale);
    list_remove(&admission->unreported);
    list_remove(&admission->unready);
    list_remove(&admission->in_domains);
    chore_cancel(reconciler, &admission->step);
    chore_cancel(reconciler, &admission->report);
    chore_cancel(reconciler, &admission->timer);
    shadow_case_free(reconciler, admission->shadow);
    step_forget_announcements(admission);
    hold_clear(&admission->barrier);
    hold_clear(&admission->refusal);
    free(admission->oust.by);
    free(admission->oust.by_queue);
    free(admission->oust.note);
    free(admission->failure);
    free(admission->title);
    free(admission->namespace);
    free(admission->key);
    free(admission);
}

/* The UID of the one object that it stands for, or NULL. */
static const char *sole_owner(const struct doc *workload)
{
    const struct doc *owner = meta_owner_reference(workload);
    const struct kind *kind = kind_find(doc_string(owner, "apiVersion"), doc_string(owner, "kind"));

    return meta_annotation(workload, KUEUE_IS_GROUP) && !kind_admission(kind) ? NULL
           : kind_admission(kind) && kind->workload->grouping == GROUP_EACH_REPLICA
               ? NULL
               : doc_string(owner, "uid");
}

static void unindex(struct reconciler *reconciler, const struct workload_entry *entry)
{
    struct map *index = &reconciler->kueue.workloads_by_owner;

    if (map_get(index, sole_owner(entry->doc)) == entry)
        map_remove(index, sole_owner(entry->doc));
}

static void touch_owner(struct reconciler *reconciler, const struct workload_entry *entry)
{
    const struct doc *reference = meta_owner_reference(entry->doc);
    const struct kind *kind =
        kind_find(doc_string(reference, "apiVersion"), doc_string(reference, "kind"));
    struct owner_entry *owner =
        kind_admission(kind)
            ? store_find(reconciler, kind, entry->object.namespace, doc_string(reference, "name"))
            : NULL;

    if (owner && owner->kept.list)
        list_add(&reconciler->kueue.stale_owners, &owner->stale);
}

static bool update_workload(struct reconciler *reconciler, struct object *object,
                            const struct doc *doc)
{
    struct workload_entry *entry = (struct workload_entry *)object;
    struct admission *admission = admission_for(reconciler, object->namespace, object->name);
    struct map *index = &reconciler->kueue.workloads_by_owner;

    metrics_note_workload(reconciler, admission, entry->doc, doc);
    unindex(reconciler, entry);
    arena_release(&entry->arena);
    entry->doc = doc_copy(&entry->arena, doc);

    const char *owner = sole_owner(entry->doc);
    const struct workload_entry *rival = map_get(index, owner);

    /* Of two for one job, the one that holds quota is the real one. */
    if (owner &&
        (!rival || (doc_at(doc, "status.admission") && !doc_at(rival->doc, "status.admission"))))
        map_put(index, owner, entry);
    if (!admission->entry && !admission->job)
        touch_owner(reconciler, entry);
    admission->entry = entry;
    admission->saw_workload = true;
    admission->lost_workload = false;
    hold_clear(&admission->refusal);
    admission_touch(reconciler, admission);
    return false;
}

static void release_workload(struct reconciler *reconciler, struct object *object)
{
    struct workload_entry *entry = (struct workload_entry *)object;
    struct admission *admission = admission_for(reconciler, object->namespace, object->name);

    unindex(reconciler, entry);
    admission->entry = NULL;
    admission->lost_workload = !condition_holds(doc_get(entry->doc, "status"), "Finished");
    admission->deletion_sent = false;
    admission->orphaned_ms = 0;
    free(STEAL(admission->failure));
    arena_release(&entry->arena);
    admission_touch(reconciler, admission);
}

const struct keeper workload_keeper = {sizeof(struct workload_entry), update_workload,
                                       release_workload};

const char *admission_name_for(struct reconciler *reconciler, const struct reference *owner)
{
    const struct workload_entry *entry = map_get(&reconciler->kueue.workloads_by_owner, owner->uid);

    return entry && str_equal(entry->object.namespace, owner->namespace)
               ? entry->object.name
               : workload_name_for(&reconciler->scratch, owner, NULL);
}

bool kueue_manages(const struct reconciler *reconciler, const struct kind *kind,
                   const char *namespace)
{
    const struct kueue_policy *policy = &reconciler->policy.kueue;
    const struct namespace_entry *entry =
        store_find(reconciler, kind_at(KIND_NAMESPACE), NULL, namespace);
    SCOPED(arena) struct arena arena = {0};

    if (kind && !(policy->managed_kinds & kind_bit(kind)))
        return false;
    if (!policy->namespaces)
        return !str_equal(namespace, "kube-system") &&
               !str_equal(namespace,
                          str_or(reconciler->system_namespace, DEFAULT_SYSTEM_NAMESPACE));

    struct selector selector = affinity_read_label_selector(&arena, policy->namespaces);

    return entry && selector_matches(&selector, namespace, entry->labels);
}

static bool attach(struct reconciler *reconciler, struct owner_entry *owner,
                   struct admission *admission)
{
    struct admission *former = owner->admission;

    if (former) {
        former->job = NULL;
        admission_touch(reconciler, former);
    }
    owner->admission = admission;
    if (admission) {
        admission->job = owner;
        admission_touch(reconciler, admission);
    }
    return former != admission;
}

bool kueue_observe_owner(struct reconciler *reconciler, struct owner_entry *owner,
                         const struct doc *doc)
{
    const struct kind *kind = owner->object.kind;
    const struct admission_rule *rule = kind_admission(kind);
    uint64_t former = rule && rule->gates_pods ? doc_hash(doc_get(owner->doc, "spec"), NULL) : 0;
    bool kept = doc && rule && !kind->metadata_only &&
                (job_queue_name(doc) || meta_annotation(doc, INJECTED_ANNOTATION) ||
                 job_prebuilt_name(doc) || (!rule->gates_pods && job_is_suspended(kind, doc)));

    arena_release(&owner->arena);
    owner->doc = kept ? doc_copy(&owner->arena, doc) : NULL;
    if (kept && !rule->gates_pods) {
        list_add(&reconciler->kueue.kept_owners, &owner->kept);
        list_add(&reconciler->kueue.stale_owners, &owner->stale);
        return false;
    }
    list_remove(&owner->kept);
    list_remove(&owner->stale);
    return attach(reconciler, owner, NULL) || former != doc_hash(doc_get(owner->doc, "spec"), NULL);
}

/* Whether its controller is admitted in its place. One that has yet to be seen is taken to be. */
static bool is_covered_by_owner(const struct reconciler *reconciler,
                                const struct owner_entry *child)
{
    const struct pairs *reference = child->meta.owner;
    const struct kind *kind =
        kind_find(pairs_get(reference, "apiVersion"), pairs_get(reference, "kind"));

    if (map_get(&reconciler->kueue.workloads_by_owner, pairs_get(reference, "uid")))
        return true;
    if (!kind_admission(kind))
        return false;

    const struct owner_entry *parent =
        store_find(reconciler, kind, child->object.namespace, pairs_get(reference, "name"));

    return !parent || (str_equal(parent->object.uid, pairs_get(reference, "uid")) &&
                       job_queue_name(parent->doc) &&
                       kueue_manages(reconciler, kind, child->object.namespace));
}

static struct admission *admission_of_job(struct reconciler *reconciler,
                                          const struct owner_entry *owner)
{
    const struct object *object = &owner->object;
    const char *prebuilt = job_prebuilt_name(owner->doc);
    struct reference self = object_reference(object);

    if (!(prebuilt || job_queue_name(owner->doc) ||
          meta_annotation(owner->doc, INJECTED_ANNOTATION) ||
          reconciler->policy.kueue.manages_unlabelled) ||
        !kueue_manages(reconciler, object->kind, object->namespace) ||
        doc_first(doc_at(owner->doc, "spec.clusterSelector")) ||
        reconciler->shelves[KIND_WORKLOAD].unserved || is_covered_by_owner(reconciler, owner))
        return NULL;

    struct admission *admission =
        prebuilt ? admission_for(reconciler, object->namespace, prebuilt) : NULL;
    const char *taken_by = admission && admission->entry
                               ? doc_string(meta_owner_reference(admission->entry->doc), "uid")
                               : NULL;

    /* A job that names another's Workload gets an admission of its own, and waits there. */
    if (admission && (!admission->job || admission->job == owner) && !admission->gated_pods &&
        (!taken_by || str_equal(taken_by, object->uid)))
        return admission;
    return admission_for(reconciler, object->namespace, admission_name_for(reconciler, &self));
}

void kueue_touch(struct reconciler *reconciler, const char *namespace)
{
    struct kueue_state *kueue = &reconciler->kueue;

    kueue->context_stale = true;
    kueue->all_stale |= !namespace;
    reconciler->settled = false;
    if (!kueue->all_stale && !map_get(&kueue->stale_namespaces, namespace)) {
        char *name = xstrdup(namespace);

        map_put(&kueue->stale_namespaces, name, name);
    }
}

static bool is_stale(const struct kueue_state *kueue, const char *namespace)
{
    return kueue->all_stale || map_get(&kueue->stale_namespaces, namespace);
}

static void forget_stale_namespaces(struct kueue_state *kueue)
{
    MAP_EACH(name, &kueue->stale_namespaces, char)
        free(name);
    map_release(&kueue->stale_namespaces);
    kueue->all_stale = false;
}

static int by_arrival(const void *a, const void *b)
{
    return COMPARE((*(struct admission *const *)a)->arrival,
                   (*(struct admission *const *)b)->arrival);
}

static void spread_edits(struct reconciler *reconciler)
{
    struct kueue_state *kueue = &reconciler->kueue;
    VEC(struct admission *) affected = {0};

    if (kueue->all_stale)
        cluster_queues_review(reconciler);
    LIST_EACH(owner, &kueue->kept_owners, struct owner_entry, kept) {
        if (is_stale(kueue, owner->object.namespace))
            list_add(&kueue->stale_owners, &owner->stale);
    }
    MAP_EACH(admission, &kueue->admissions, struct admission) {
        if (is_stale(kueue, admission->namespace))
            VEC_PUSH(&affected, admission);
    }
    VEC_SORT(&affected, by_arrival);
    VEC_EACH(admission, &affected)
        admission_touch(reconciler, *admission);
    VEC_RELEASE(&affected);
    MAP_EACH(entry, &reconciler->shelves[KIND_LOCAL_QUEUE].objects, struct kept) {
        if (kueue->all_stale)
            list_add(&kueue->unreported_objects, &entry->unreported);
    }
    forget_stale_namespaces(kueue);
}

void kueue_settle_owners(struct reconciler *reconciler)
{
    struct kueue_state *kueue = &reconciler->kueue;
    bool edited = kueue->all_stale || kueue->stale_namespaces.count;
    struct owner_entry *owner;

    if (edited)
        spread_edits(reconciler);
    local_usage_settle(reconciler, edited);
    while ((owner = LIST_POP(&kueue->stale_owners, struct owner_entry, stale))) {
        struct admission *admission = admission_of_job(reconciler, owner);

        if (admission && admission->job && admission->job != owner)
            attach(reconciler, admission->job, NULL);
        if (attach(reconciler, owner, admission))
            store_notify(reconciler, owner->object.kind, owner->object.namespace,
                         owner->object.name);
        arena_release(&reconciler->scratch);
    }
}

static void settle_admission(struct reconciler *reconciler, struct admission *admission)
{
    struct managed_pod *pod;

    if (!admission->entry && !admission->job && !admission->pods.count) {
        admission_free(reconciler, admission);
        return;
    }
    if (admission_is_in_doubt(admission)) {
        chore_want(reconciler, &admission->step, &admission_step_chore);
    } else if (!admission->step.in_flight) {
        struct situation situation;

        situation_of(reconciler, admission, &situation);
        admission_sync(&situation);
        if (!admission->elsewhere) {
            gated_pods_direct(&situation);
            chore_want(reconciler, &admission->step, &admission_step_chore);
        }
    }
    while ((pod = LIST_POP(&admission->unsynced, struct managed_pod, unsynced))) {
        if (!admission->may_run)
            binding_withdraw(reconciler, pod);
        pod_sync(reconciler, pod);
    }
    arena_release(&reconciler->scratch);
}

void kueue_settle(struct reconciler *reconciler)
{
    struct kueue_state *kueue = &reconciler->kueue;
    struct admission *admission;
    struct ticket *ticket;

    while ((ticket = LIST_POP(&reconciler->engine->tickets.lapsed, struct ticket, lapsed))) {
        admission_victims_spare(reconciler, admission_of(ticket));
        admission_touch(reconciler, admission_of(ticket));
    }
    admissions_follow_nodes(reconciler);
    while ((admission = LIST_POP(&kueue->stale_admissions, struct admission, stale)))
        settle_admission(reconciler, admission);
    admission_block(reconciler->engine, kueue->unready.count > 0);
}

void kueue_release(struct kueue_state *kueue)
{
    forget_stale_namespaces(kueue);
    map_release(&kueue->admissions);
    map_release(&kueue->workloads_by_owner);
}

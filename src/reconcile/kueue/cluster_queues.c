/* ClusterQueues and Cohorts: their quota for the engine, whether they admit, and their status. */
#include "reconcile/kueue/admission.h"

static bool is_cohort(const struct cluster_queue_entry *entry)
{
    return kind_id(entry->kept.object.kind) == KIND_COHORT;
}

static void welcome(struct reconciler *reconciler, struct arrival *arrival)
{
    (void)arrival;
    kueue_touch(reconciler, NULL);
}

static void follow_pool(struct reconciler *reconciler, struct cluster_queue_entry *entry)
{
    bool elsewhere =
        pool_standing(reconciler, pool_of(reconciler, entry->kept.doc)) == POOL_ELSEWHERE;

    if (elsewhere)
        list_remove(&entry->arrival.link);
    else if (entry->queue && entry->kept.object.elsewhere)
        arrival_begin(reconciler, &entry->arrival, welcome);
    kept_set_elsewhere(reconciler, &entry->kept, elsewhere);
}

static bool update(struct reconciler *reconciler, struct object *object, const struct doc *doc)
{
    struct cluster_queue_entry *entry = (struct cluster_queue_entry *)object;
    struct kept *kept = &entry->kept;

    kept_replace(reconciler, kept, doc);
    entry->reading = (is_cohort(entry) ? cohort_read : cluster_queue_read)(&kept->arena, kept->doc,
                                                                           &kept->remarks);
    follow_pool(reconciler, entry);
    if (!entry->queue) {
        entry->queue = queue_hold_kind(
            reconciler->engine, is_cohort(entry) ? QUEUE_COHORT : QUEUE_ADMITTING, object->name);
    }
    kept_review(reconciler, kept);
    return false;
}

static void release(struct reconciler *reconciler, struct object *object)
{
    struct cluster_queue_entry *entry = (struct cluster_queue_entry *)object;

    list_clear(&entry->admissions);
    quota_set(reconciler->engine, entry->queue, NULL, NULL);
    queue_drop(reconciler->engine, entry->queue);
    list_remove(&entry->arrival.link);
    hold_clear(&entry->inactive);
    kept_release(reconciler, object);
}

const struct keeper cluster_queue_keeper = {sizeof(struct cluster_queue_entry), update, release};

struct cluster_queue_entry *cluster_queue_find(const struct reconciler *reconciler,
                                               const char *name)
{
    return map_get(&reconciler->shelves[KIND_CLUSTER_QUEUE].objects, name);
}

bool cluster_queue_is_elsewhere(const struct reconciler *reconciler,
                                const struct cluster_queue_entry *entry)
{
    return entry ? entry->kept.object.elsewhere : reconciler->pools.own != NULL;
}

static bool lacks_flavor(const struct reconciler *reconciler, struct cluster_queue_entry *entry,
                         const char *name)
{
    const struct kept *flavor = map_get(&reconciler->shelves[KIND_FLAVOR].objects, name);
    const char *topology = flavor ? doc_string(flavor->doc, "spec.topologyName") : NULL;
    const struct kept *levels = map_get(&reconciler->shelves[KIND_TOPOLOGY].objects, topology);

    if (!flavor && !entry->reading.has_implicit_flavor)
        hold_set(&entry->inactive, "FlavorNotFound", "its ResourceFlavor '%s' does not exist",
                 name);
    else if (flavor && remarks_error(&flavor->remarks))
        hold_set(&entry->inactive, "InvalidSpec", "its ResourceFlavor '%s' is invalid: %s", name,
                 remarks_error(&flavor->remarks));
    else if (topology && !levels)
        hold_set(&entry->inactive, "TopologyNotFound",
                 "Topology '%s' of its flavor '%s' does not exist", topology, name);
    else if (topology && remarks_error(&levels->remarks))
        hold_set(&entry->inactive, "InvalidSpec", "Topology '%s' of its flavor '%s' is invalid: %s",
                 topology, name, remarks_error(&levels->remarks));
    return entry->inactive.reason;
}

static bool lacks_check(const struct reconciler *reconciler, struct cluster_queue_entry *entry,
                        const char *name)
{
    const struct doc *check = kept_doc(reconciler, KIND_CHECK, name);

    if (!check)
        hold_set(&entry->inactive, "AdmissionCheckNotFound",
                 "its AdmissionCheck '%s' does not exist", name);
    else if (check_unsupported(check) || !condition_holds(doc_get(check, "status"), "Active"))
        hold_set(
            &entry->inactive, "AdmissionCheckInactive", "its AdmissionCheck '%s' is not active: %s",
            name,
            str_or(check_unsupported(check), "its controller has not set the condition Active"));
    return entry->inactive.reason;
}

static void review_activity(struct reconciler *reconciler, struct cluster_queue_entry *entry)
{
    const struct cluster_queue_reading *reading = &entry->reading;
    const char *pool = pool_of(reconciler, entry->kept.doc);

    hold_clear(&entry->inactive);
    if (pool_standing(reconciler, pool) == POOL_UNSERVED) {
        hold_set(&entry->inactive, POOL_NOT_SERVED, "it is in %s",
                 pool_unserved_words(&reconciler->scratch, pool));
        return;
    }
    if (arrival_waits(&entry->arrival)) {
        hold_set(&entry->inactive, POOL_CHANGING, "it is being handed over to %s",
                 pool_words(&reconciler->scratch, pool));
        return;
    }
    if (remarks_error(&entry->kept.remarks)) {
        hold_set(&entry->inactive, "InvalidSpec", "it is invalid: %s",
                 remarks_error(&entry->kept.remarks));
        return;
    }
    if (reading->stop) {
        hold_set(&entry->inactive, "Stopped", "its stopPolicy is %s",
                 reading->stop == STOP_HOLD ? "Hold" : "HoldAndDrain");
        return;
    }
    for (size_t i = 0; !is_cohort(entry) && i < reading->spec.grant_count; i++) {
        if (lacks_flavor(reconciler, entry, reading->spec.grants[i].flavor))
            return;
    }
    for (size_t i = 0; i < reading->check_count; i++) {
        if (lacks_check(reconciler, entry, reading->checks[i].name))
            return;
    }
}

void cluster_queues_review(struct reconciler *reconciler)
{
    for (size_t id = KIND_COHORT; id <= KIND_CLUSTER_QUEUE; id++) {
        MAP_EACH(entry, &reconciler->shelves[id].objects, struct cluster_queue_entry) {
            struct quota_spec spec = entry->reading.spec;

            review_activity(reconciler, entry);
            list_add(&reconciler->kueue.unreported_objects, &entry->kept.unreported);
            spec.rules.admits = !entry->inactive.reason;
            if (entry->applied_hash == hash_number(entry->kept.hash, spec.rules.admits))
                continue;
            entry->applied_hash = hash_number(entry->kept.hash, spec.rules.admits);
            if (entry->kept.object.elsewhere)
                quota_set(reconciler->engine, entry->queue, NULL, NULL);
            else
                quota_set(reconciler->engine, entry->queue, entry->reading.cohort, &spec);
        }
    }
    MAP_EACH(entry, &reconciler->shelves[KIND_LOCAL_QUEUE].objects, struct local_queue_entry)
        local_queue_follow_pool(reconciler, entry);
}

struct queue_trouble cluster_queue_trouble(struct reconciler *reconciler,
                                           const struct cluster_queue_entry *entry)
{
    const struct queue *culprit = entry->queue;

    if (entry->inactive.reason)
        return (struct queue_trouble){entry->inactive.reason, entry->inactive.message};
    if (!culprit->quota->halted)
        return (struct queue_trouble){0};
    while (!culprit->quota->spec.unusable && culprit->parent->quota)
        culprit = culprit->parent;
    if (culprit->quota->spec.unusable)
        return (struct queue_trouble){
            "InvalidCohort",
            arena_printf(&reconciler->scratch, "Cohort '%s' above it is invalid", culprit->name)};
    return (struct queue_trouble){
        "CohortCycle", arena_printf(&reconciler->scratch,
                                    "Cohort '%s' is its own ancestor, by way of its parent '%s'",
                                    culprit->name, culprit->declared_parent->name)};
}

struct tally admissions_tally(const struct list *admissions, bool local)
{
    struct tally tally = {0};

    for (struct link *link = admissions->first; link; link = link->next) {
        const struct admission *admission =
            local ? LINK_ENTRY(link, struct admission, of_local_queue)
                  : LINK_ENTRY(link, struct admission, of_cluster_queue);
        const struct doc *status =
            admission->entry ? doc_get(admission->entry->doc, "status") : NULL;

        if (admission->ticket.state >= TICKET_HOLDING && !admission->ticket.decided)
            tally_add(&tally, &admission->ticket, condition_holds(status, "Admitted"));
        else
            tally.pending += admission->queued;
    }
    return tally;
}

static bool draft_status(struct reconciler *reconciler, struct chore *chore, struct intent *intent)
{
    struct cluster_queue_entry *entry =
        CONTAINER_OF(chore, struct cluster_queue_entry, kept.status);
    struct status_edit edit = kueue_edit(reconciler, entry->kept.doc);
    struct queue_trouble trouble = cluster_queue_trouble(reconciler, entry);
    SCOPED(tally) struct tally tally = admissions_tally(&entry->admissions, false);

    queue_status_put_share(&edit, entry->queue, reconciler->policy.engine.fair_sharing.enabled);
    if (!is_cohort(entry)) {
        condition_set(&edit, "Active", !trouble.reason, str_or(trouble.reason, "Ready"),
                      str_or(trouble.message, "it admits workloads"));
        queue_status_put_tally(&edit, &tally, entry->queue, false);
        doc_set(edit.status, "understood",
                queue_understood(edit.arena, entry->queue, &entry->kept.remarks));
    }
    return status_draft(&entry->kept.memo, intent, &entry->kept.object, edit.status);
}

const struct chore_type cluster_queue_status_chore = {URGENCY_REPORT, draft_status,
                                                      kept_finish_status};

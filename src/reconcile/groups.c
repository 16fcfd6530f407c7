/* Groups: the pods that share a PodGroup, as one workload of the engine. */
#include "dialect/kai/names.h"
#include "dialect/kueue/names.h"
#include "reconcile/state.h"

static bool more_senior(const struct heap_slot *left, const struct heap_slot *right)
{
    const struct managed_pod *a = CONTAINER_OF(left, struct managed_pod, seniority);
    const struct managed_pod *b = CONTAINER_OF(right, struct managed_pod, seniority);

    if (a->generated != b->generated)
        return a->generated;
    if (a->meta.age != b->meta.age)
        return a->meta.age < b->meta.age;
    return strcmp(a->entry->object.key, b->entry->object.key) < 0;
}

static struct group *group_for(struct reconciler *reconciler, const char *namespace,
                               const char *name)
{
    AUTO_FREE char *key = STR_JOIN(namespace, "/", name);
    struct group *group = map_get(&reconciler->groups, key);

    if (!group) {
        size_t key_size = strlen(key) + 1;

        group = xcalloc(1, sizeof(*group) + key_size);
        memcpy(group->key, key, key_size);
        group->workload.name = group->key;
        group->members.before = more_senior;
        map_put(&reconciler->groups, group->key, group);
    }
    return group;
}

static void group_free(struct reconciler *reconciler, struct group *group)
{
    map_remove(&reconciler->groups, group->key);
    list_remove(&group->unreported);
    list_remove(&group->arrival.link);
    chore_cancel(reconciler, &group->record);
    chore_cancel(reconciler, &group->hold_record);
    chore_cancel(reconciler, &group->status);
    chore_cancel(reconciler, &group->event);
    hold_clear(&group->hold);
    heap_release(&group->members);
    free(group);
}

void group_touch(struct reconciler *reconciler, struct group *group)
{
    list_add(&reconciler->stale_groups, &group->stale);
    reconciler->settled = false;
}

static void unsync_members(struct group *group)
{
    for (size_t i = 0; i < group->members.slots.count; i++)
        list_add(&group->unsynced,
                 &HEAP_AT(&group->members, i, struct managed_pod, seniority)->unsynced);
}

void group_touch_members(struct reconciler *reconciler, struct group *group)
{
    unsync_members(group);
    group_touch(reconciler, group);
}

void group_join(struct reconciler *reconciler, struct managed_pod *pod,
                const struct membership *membership)
{
    struct group *former = pod->group;
    struct group *group =
        membership ? group_for(reconciler, pod->entry->object.namespace, membership->group) : NULL;
    struct pod_facts facts = pod->entry->pod.facts;

    list_remove(&pod->lead);
    list_remove(&pod->ending);
    list_remove(&pod->borrower);
    if (pod->anchors)
        former->bound_members--;
    pod->anchors = group && pod->node;
    if (former && former != group) {
        limits_follow_move(reconciler, pod, group);
        /* The former group may go before the new one is ready, so the pod leaves it now. */
        facts.workload = NULL;
        pod_set(reconciler->engine, &pod->entry->pod, &facts);
        heap_remove(&former->members, &pod->seniority);
        list_remove(&pod->unsynced);
        group_touch(reconciler, former);
    }
    pod->group = group;
    if (!group)
        return;
    group->bound_members += pod->anchors;
    pod->generated = membership->generated;
    heap_put(&group->members, &pod->seniority);
    if (membership->lead)
        list_add(&group->leads, &pod->lead);
    if (pod->node && pairs_get(pod->meta.annotations, BOUND_PREEMPTIBLE_ANNOTATION))
        list_add(&group->borrowers, &pod->borrower);
    if (pod->last_pods && !pod->meta.deleting)
        list_add(&group->ending, &pod->ending);
    list_add(&group->unsynced, &pod->unsynced);
    group_touch(reconciler, group);
}

static bool update(struct reconciler *reconciler, struct object *object, const struct doc *doc)
{
    struct pod_group_entry *entry = (struct pod_group_entry *)object;
    struct group *group = group_for(reconciler, object->namespace, object->name);
    uint64_t hash = hash_number(doc_hash(doc_get(doc, "spec"), NULL),
                                doc_hash(doc_get(doc, "metadata"), "resourceVersion"));

    hash = hash_string(hash, pool_of(reconciler, doc));
    if (status_observe(&entry->memo, doc))
        list_add(&reconciler->unreported_groups, &group->unreported);
    if (group->elsewhere)
        entry->waiting = pod_group_read_waiting(doc_get(doc, "status"));
    /* Most events only echo a status. */
    if (group->entry && hash == entry->hash)
        return false;
    entry->hash = hash;
    pod_group_read(&entry->reading, doc);
    xstrset(&entry->pool, pool_of(reconciler, doc));
    if (!group->entry) {
        const char *reason = pod_group_read_reason(doc_get(doc, "status"));

        entry->waiting = pod_group_read_waiting(doc_get(doc, "status"));
        /* A reason that an earlier run wrote has had its event. */
        if (reason)
            reason_is_news(&group->reasons_announced, reason);
    }
    if (!group->entry)
        group_want_hold_record(reconciler, group);
    group->entry = entry;
    limits_observe_pod_group(reconciler, object, doc);
    group->creation_sent = false;
    group_touch(reconciler, group);
    return false;
}

static void release(struct reconciler *reconciler, struct object *object)
{
    struct group *group = group_for(reconciler, object->namespace, object->name);

    pod_group_reading_release(&((struct pod_group_entry *)object)->reading);
    free(((struct pod_group_entry *)object)->pool);
    chore_cancel(reconciler, &group->status);
    group->entry = NULL;
    limits_observe_pod_group(reconciler, object, NULL);
    group_touch(reconciler, group);
}

const struct keeper pod_group_keeper = {sizeof(struct pod_group_entry), update, release};

const char *group_title(const struct reconciler *reconciler, const struct group *group)
{
    const struct managed_pod *first = HEAP_TOP(&group->members, struct managed_pod, seniority);
    struct lineage lineage;

    if (!first || !first->generated)
        return group_name(group);
    lineage_of(reconciler, first, &lineage);
    return lineage.chain[lineage.length - 1].self.name;
}

/* Words for a required level that the group would not get, or NULL. */
static const char *topology_flaw(const struct group_facts *facts)
{
    const struct pairs *annotations = facts->lineage.chain->meta->annotations;
    const struct ancestor *ruler = facts->source.ruler;

    if (pairs_get(annotations, KUEUE_REQUIRED_LEVEL))
        return "its pods require a topology level by " KUEUE_REQUIRED_LEVEL
               ", which needs the label " KUEUE_QUEUE
               "; in a Queue, use " REQUIRED_LEVEL_ANNOTATION;
    if (facts->generated.source && pairs_get(annotations, SEGMENT_REQUIRED_ANNOTATION) &&
        !(ruler && ruler->rule && ruler->rule->cuts.count))
        return "its pods require a topology level for segments, which such work does not have; "
               "write a PodGroup with subgroups";
    return NULL;
}

/* Returns whether the hold changed. */
static bool review_hold(struct reconciler *reconciler, struct group *group,
                        const struct group_facts *facts, const char *pool)
{
    const struct pod_group_reading *written = group->entry ? &group->entry->reading : NULL;
    const struct group_source *source = &facts->source;
    bool generated = facts->generated.source != NULL;

    if (!generated && !written) {
        return hold_set(&group->hold, "PodGroupDoesNotExist", "its PodGroup '%s' does not exist",
                        group_name(group));
    }
    if (!generated && remarks_error(&written->remarks)) {
        return hold_set(&group->hold, "InvalidPodGroup", "its PodGroup '%s' is invalid: %s",
                        group_name(group), remarks_error(&written->remarks));
    }
    if (generated && source->ruler && source->ruler->problem) {
        return hold_set(&group->hold, "InvalidWorkload", "%s '%s' is invalid: %s",
                        source->ruler->self.kind, source->ruler->self.name, source->ruler->problem);
    }
    if (facts->time_limit && !facts->limit_ms) {
        return hold_set(&group->hold, "InvalidWorkload",
                        "annotation %s: expected a duration such as 90s or 1h30m, got '%.64s'",
                        TIME_LIMIT_ANNOTATION, facts->time_limit);
    }
    if (limits_verdict(group))
        return hold_set(&group->hold, TIMED_OUT, "%s",
                        limits_used_up(reconciler, group, facts->time_limit));
    if (facts->applicant.reason)
        return hold_set(&group->hold, facts->applicant.reason, "%s", facts->applicant.message);
    if (pool_standing(reconciler, pool) == POOL_UNSERVED) {
        return hold_set(&group->hold, POOL_NOT_SERVED, "it asks for %s",
                        pool_unserved_words(&reconciler->scratch, pool));
    }
    if (group->departing || arrival_waits(&group->arrival)) {
        return hold_set(&group->hold, POOL_CHANGING, "it is being handed over to %s",
                        pool_words(&reconciler->scratch, pool));
    }
    if (topology_flaw(facts))
        return hold_set(&group->hold, "InvalidWorkload", "%s", topology_flaw(facts));
    if (facts->idle_topology)
        return hold_set(&group->hold, "InvalidTopology",
                        "it names Topology '%.64s', but neither a required nor a preferred level",
                        facts->idle_topology);
    return hold_clear(&group->hold);
}

static void sync_members(struct reconciler *reconciler, struct group *group)
{
    for (struct managed_pod *pod; (pod = LIST_POP(&group->unsynced, struct managed_pod, unsynced));)
        pod_sync(reconciler, pod);
}

static void sync_group(struct reconciler *reconciler, struct group *group,
                       const struct group_facts *facts, const char *pool)
{
    group->work_class = facts->work_class;
    workload_set(reconciler->engine, &group->workload, &facts->spec);
    limits_follow_group(reconciler, group, facts);

    uint64_t node_types = node_types_hash(group);

    if (review_hold(reconciler, group, facts, pool) || node_types != group->node_types_hash)
        unsync_members(group);
    group->node_types_hash = node_types;
    sync_members(reconciler, group);
    if (facts->generated.source)
        group_want_record(reconciler, group);
}

/* For one that has no members, or is another pool's. */
static void clear_group(struct reconciler *reconciler, struct group *group)
{
    limits_follow_group(reconciler, group, NULL);
    sync_members(reconciler, group);
    workload_clear(reconciler->engine, &group->workload);
    group_end_claims(reconciler, group);
    if (!group->entry && !group->members.slots.count)
        group_free(reconciler, group);
}

static void sync_stale_groups(struct reconciler *reconciler)
{
    for (struct group *group; (group = LIST_POP(&reconciler->stale_groups, struct group, stale));) {
        bool has_members = group->members.slots.count;
        struct group_facts facts;

        if (has_members)
            group_derive(reconciler, group, &facts);

        const char *pool = group_follow_pool(reconciler, group, has_members ? &facts : NULL);

        list_add(&reconciler->unreported_groups, &group->unreported);
        if (has_members && !group->elsewhere)
            sync_group(reconciler, group, &facts, pool);
        else
            clear_group(reconciler, group);
        arena_release(&reconciler->scratch);
    }
}

void groups_settle(struct reconciler *reconciler)
{
    do
        sync_stale_groups(reconciler);
    while (limits_settle(reconciler));
}

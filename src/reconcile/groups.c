/* Groups: the pods that share a PodGroup, as one workload of the engine.
 *
 * A generated group is derived from its owners and never waits for its PodGroup. Once that object
 * exists, it decides the queue and the node pool, so that editing it moves the work; and the
 * topology, unless the owners ask for one. */
#include "dialect/kai/names.h"
#include "dialect/kai/wishes.h"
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

static const struct gang *gang_of_one(void)
{
    static const struct gang_set set = {.minimum = 1};
    static const struct gang gang = {{(struct gang_set *)&set, 1, 1}};

    return &gang;
}

static bool is_opening(const struct group *group, enum opening opening)
{
    if (opening == OPENING_UNTIL_LEAD_EXISTS)
        return !group->leads.count;
    return opening == OPENING_WHILE_LEAD_ALONE && group->leads.count == group->members.slots.count;
}

static const struct gang *generated_gang(const struct group *group, const struct ancestor *ruler)
{
    if (!ruler || !ruler->rule)
        return gang_of_one();
    return is_opening(group, ruler->rule->opening) ? &ruler->rule->opening_gang
                                                   : &ruler->rule->gang;
}

/* A wrapper's annotation sets the minimum as the owner's own would. */
static const struct gang *with_minimum(struct arena *arena, const struct gang *gang,
                                       const char *text)
{
    int64_t minimum, children = 0;

    if (!str_to_int64(text, &minimum) || minimum < 0 || minimum > INT32_MAX)
        return gang;

    struct gang *copy = gang_borrow(arena, gang);

    for (size_t i = 1; i < gang->sets.count; i++)
        children += gang->sets.items[i].parent == 0;
    copy->sets.items->minimum = children ? LESSER(minimum, children) : minimum;
    return copy;
}

/* Pods that succeeded count only while they exist. So that those which were collected are not
 * waited for, a leaf needs no more than those that exist and those that have yet to succeed. */
static const struct gang *within_reach(struct arena *arena, const struct group *group,
                                       const struct gang *gang)
{
    SCOPED(map) struct map most_by_leaf = {0};
    bool flat = gang->sets.count == 1;

    if (!group->ending.count)
        return gang;
    LIST_EACH(pod, &group->ending, struct managed_pod, ending) {
        const char *leaf = flat ? "" : str_or(pod->role, "");
        int64_t *most = map_get(&most_by_leaf, leaf);

        if (!most) {
            most = ARENA_NEW(arena, int64_t, 1);
            *most = pod->last_pods;
            map_put(&most_by_leaf, leaf, most);
        }
        *most += pod->phase == PHASE_SUCCEEDED;
    }

    struct gang *copy = gang_borrow(arena, gang);

    VEC_EACH(set, &copy->sets) {
        const int64_t *most = map_get(&most_by_leaf, flat ? "" : set->name);

        if (most)
            set->minimum = LESSER(set->minimum, *most);
    }
    return copy;
}

static void settle_wishes(struct arena *arena, struct group_facts *facts, const struct gang *gang,
                          struct topology_wish whole)
{
    bool by_default = !whole.topology && facts->source.default_topology;

    whole.topology = by_default ? facts->source.default_topology : whole.topology;

    struct settled_gang settled = wishes_settle(arena, gang, whole);

    facts->spec.gang = settled.gang;
    facts->idle_level = settled.idle_level;
    facts->idle_topology = by_default ? NULL : settled.idle_topology;
}

/* The class that a label or else the pod asks for, if it exists; otherwise that of the kind. */
static const char *choose_class(const struct reconciler *reconciler,
                                const struct managed_pod *first, struct group_facts *facts)
{
    const char *asked = str_or(facts->source.class_asked, first->class_name);

    if (priority_of_class(reconciler, asked, &facts->spec.priority))
        return asked;
    /* Admission has seen the class, even if allot has yet to. */
    if (asked && str_equal(asked, first->class_name) && first->priority != INT64_MIN) {
        facts->spec.priority = first->priority;
        return asked;
    }
    facts->unknown_class = asked;
    if (priority_of_class(reconciler, facts->source.class_set, &facts->spec.priority))
        return facts->source.class_set;
    priority_of_class(reconciler, facts->source.default_class, &facts->spec.priority);
    return facts->source.default_class;
}

/* It bears only on the choice of a domain. */
static int64_t expected_pods(const struct group *group, const struct group_facts *facts)
{
    const struct ancestor *ruler = facts->source.ruler;
    const struct gang_rule *rule = ruler && facts->generated.source ? ruler->rule : NULL;

    return rule && (!rule->opening || is_opening(group, rule->opening)) ? rule->pods : 0;
}

/* Also lowers the priority to the highest that the queue allows. */
static void choose_queue(struct reconciler *reconciler, const struct group *group,
                         const struct managed_pod *first, struct group_facts *facts)
{
    const struct pod_group_reading *written = group->entry ? &group->entry->reading : NULL;
    const struct pairs *annotations = first->meta.annotations;
    const char *bound = pairs_get(annotations, BOUND_QUEUE_ANNOTATION);
    struct group_source *source = &facts->source;
    struct workload_spec *spec = &facts->spec;

    /* What runs stays in its queue, even if it was bound as a member of another group. */
    if (first->node && !str_empty(bound) &&
        (!first->generated ||
         !str_equal(pairs_get(annotations, POD_GROUP_ANNOTATION), group_name(group)))) {
        source->queue = bound;
        source->queue_kind = str_or(pairs_get(annotations, QUEUE_KIND_ANNOTATION), "Queue");
    }

    const char *kind = source->queue_kind;

    spec->queue = source->queue;
    if (written && written->queue) {
        spec->queue = written->queue;
        kind = str_or(written->queue_kind, str_equal(spec->queue, source->queue) ? kind : NULL);
    }
    spec->queue_space = tenancy_find_queue(reconciler, spec->queue, space_named(kind));
    facts->applicant = (struct applicant){first->entry->object.namespace, spec->priority};
    tenancy_judge(reconciler, spec->queue_space, spec->queue, &facts->applicant);
    spec->priority = facts->applicant.priority;
    /* Or a Deployment of a low class would be free of every time limit and node type. */
    if (facts->work_class == WORK_INFERENCE && facts->applicant.bars_inference)
        facts->work_class = WORK_TRAINING;
}

void group_derive(struct reconciler *reconciler, const struct group *group,
                  struct group_facts *facts)
{
    const struct managed_pod *first = HEAP_TOP(&group->members, struct managed_pod, seniority);
    const struct pod_group_reading *written = group->entry ? &group->entry->reading : NULL;
    struct group_source *source = &facts->source;
    struct workload_spec *spec = &facts->spec;

    *facts = (struct group_facts){0};
    lineage_of(reconciler, first, &facts->lineage);
    *source = grouping_source(&reconciler->scratch, &facts->lineage);

    const char *preemptibility = source->preemptibility, *delay = source->delay,
               *grace = source->grace;

    facts->time_limit = source->time_limit;

    if (written && !first->generated) {
        if (!priority_of_class(reconciler, written->class_name, &spec->priority)) {
            facts->unknown_class = written->class_name;
            spec->priority = priority_by_default(reconciler);
        }
        facts->work_class = work_class_of(written->class_name, source->default_class);
        preemptibility = written->preemptibility;
        delay = written->delay;
        grace = written->grace;
        facts->time_limit = str_or(written->time_limit, facts->time_limit);
        settle_wishes(&reconciler->scratch, facts, &written->gang, (struct topology_wish){0});
        spec->age = written->age;
    } else {
        const struct gang *gang = with_minimum(
            &reconciler->scratch, generated_gang(group, source->ruler), source->min_member);
        bool owns_wish = (source->wish.topology && wish_has_level(source->wish)) ||
                         wish_has_level(gang->sets.items->wish);
        bool edited = !owns_wish && written && written->gang.sets.items->wish.topology;

        settle_wishes(&reconciler->scratch, facts, gang,
                      edited ? written->gang.sets.items->wish : source->wish);
        spec->age = source->anchor->kind ? source->anchor->meta->age : first->meta.age;
        facts->generated =
            (struct generated_group){first->entry->object.namespace,         group_name(group),
                                     first->generated ? source : NULL,       spec->gang,
                                     choose_class(reconciler, first, facts), owns_wish};
        facts->work_class = work_class_of(facts->generated.class_name, source->default_class);
        /* One leaf must be one controller's pods. */
        if (spec->gang->sets.count > 1 || source->ruler == &facts->lineage.chain[1])
            spec->gang = within_reach(&reconciler->scratch, group, spec->gang);
    }
    choose_queue(reconciler, group, first, facts);
    spec->preemptible = preemptibility ? str_equal(preemptibility, "preemptible")
                                       : spec->priority < LEAST_NON_PREEMPTIBLE_PRIORITY;
    /* Or a new label would turn borrowed GPUs into ones that their owner cannot take back. */
    spec->preemptible |= group->borrowers.count > 0;
    facts->limit_ms = text_duration(facts->time_limit, 0);
    spec->terms = (struct workload_terms){
        .preemption_delay_ms = text_duration(delay, 0),
        .gang_grace_ms = str_starts(grace, "-") ? NEVER : text_duration(grace, INHERITED),
        .timed_out = limits_verdict(group),
        .family = hash_string(0, first->generated ? source->top->self.uid : group->key),
        .expected_pods = expected_pods(group, facts),
    };
}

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

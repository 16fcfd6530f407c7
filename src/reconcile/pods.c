/* Pods: what is observed of them, and the facts that follow for the engine. */
#include "dialect/core/affinity.h"
#include "dialect/kinds/pod_index.h"
#include "reconcile/state.h"

/* An owner or a namespace usually follows its pod within milliseconds. */
enum {
    UNRESOLVED_GRACE_MS = 1000
};

/* Holds the node that the pod names, unless it has ended. */
static struct node *hold_node(struct engine *engine, const struct doc *doc)
{
    const char *name = doc_string(doc, "spec.nodeName");

    return str_empty(name) || pod_read_phase(doc) != PHASE_LIVE ? NULL : node_hold(engine, name);
}

static void note_misdirection(struct pod_entry *entry, const struct doc *doc)
{
    const struct doc *owner = meta_owner_reference(doc);

    free(STEAL(entry->misdirected));
    if (grouping_names_queue(doc)) {
        const struct pair culprit[] = {
            {"kind", str_or(doc_string(owner, "kind"), "Pod")},
            {"name", str_or(doc_string(owner, "name"), entry->object.name)}};

        entry->misdirected = pairs_new(culprit, ARRAY_LEN(culprit));
    }
}

static void observe_foreign(struct reconciler *reconciler, struct pod_entry *entry,
                            const struct doc *doc)
{
    struct engine *engine = reconciler->engine;
    struct pod_facts facts = {.node = hold_node(engine, doc)};
    struct shape *former = STEAL(entry->shape);
    struct fraction fraction;
    struct error ignored;

    shaping_observe(reconciler, entry, doc);
    sharer_observe(reconciler, entry, doc, &fraction, &ignored);
    if (facts.node) {
        struct shape_spec spec;

        pod_read_shape(&reconciler->scratch, doc, &spec, &ignored);
        spec.fraction = fraction;
        facts.gone_by_ms = pod_read_times(doc).gone_by_ms;
        facts.state = facts.gone_by_ms ? POD_LEAVING : POD_PLACED;
        entry->shape = shape_hold(engine, &spec);
        facts.shape = shaping_hold(reconciler, entry);
    }
    pod_set(engine, &entry->pod, &facts);
    shape_drop(engine, facts.shape);
    shape_drop(engine, former);
    node_drop(engine, facts.node);
    note_misdirection(entry, doc);
    outsider_observe(reconciler, entry, doc);
}

static void set_interned(struct engine *engine, const char **slot, const char *string)
{
    const char *former = *slot;

    *slot = string ? intern(&engine->names, string) : NULL;
    if (former)
        intern_drop(&engine->names, former);
}

/* Returns whether the shape or its flaw changed. */
static bool observe_shape(struct reconciler *reconciler, struct managed_pod *pod,
                          const struct doc *doc)
{
    struct shape *former = pod->entry->shape;
    struct shape_spec spec;
    struct error err, lesser;
    bool sound = pod_read_shape(&reconciler->scratch, doc, &spec, &err);
    const char *unchecked = pod_unchecked_constraint(doc);

    sound &= sharer_observe(reconciler, pod->entry, doc, &spec.fraction, sound ? &err : &lesser);
    spec.constraint = affinity_read_constraint(&reconciler->scratch, doc_get(doc, "spec"));
    pod->entry->shape = shape_hold(reconciler->engine, &spec);

    bool changed = pod->entry->shape != former;

    shape_drop(reconciler->engine, former);
    if (!sound)
        return hold_set(&pod->flaw, "InvalidRequest", "its request is invalid: %s", err.message) ||
               changed;
    if (unchecked)
        return hold_unchecked(&pod->flaw, unchecked) || changed;
    return hold_clear(&pod->flaw) || changed;
}

/* Returns whether the pods that it owns are affected. */
static bool observe_managed(struct reconciler *reconciler, struct managed_pod *pod,
                            const struct doc *doc)
{
    struct node *former_node = pod->node;
    enum pod_phase phase = pod_read_phase(doc);
    bool gated = doc_first(doc_at(doc, "spec.schedulingGates")) != NULL;
    bool meta_changed = meta_read(&pod->meta, doc);
    bool changed = observe_shape(reconciler, pod, doc) || meta_changed;
    uint64_t former_condition = pod->condition_hash;
    struct pod_times times = pod_read_times(doc);

    shaping_observe(reconciler, pod->entry, doc);
    if (!pod->foreign && pod->entry->pod.facts.node && pod_read_kubelet_refusal(doc))
        node_back_off(reconciler, pod->entry->pod.facts.node, pod_read_kubelet_refusal(doc));
    pod->node = hold_node(reconciler->engine, doc);
    changed |= pod->node != former_node || phase != pod->phase || gated != pod->gated;
    node_drop(reconciler->engine, former_node);
    pod->phase = phase;
    pod->gated = gated;
    changed |= memcmp(&times, &pod->times, sizeof(times)) != 0;
    pod->times = times;
    set_interned(reconciler->engine, &pod->class_name,
                 str_or(doc_string(doc, "spec.priorityClassName"), NULL));
    pod->priority = doc_int(doc, "spec.priority", INT64_MIN);
    if (!pod->version)
        binding_recall(reconciler, pod, doc);
    pod_observe_condition(pod, doc);
    kueue_observe_pod(reconciler, pod, doc);
    binding_observe(reconciler, pod, doc);
    eviction_observe(reconciler, pod);
    runs_observe(reconciler, pod, doc);
    if (changed)
        pod_touch(reconciler, pod);
    else if (pod->condition_hash != former_condition && pod_waits(pod))
        pod_report(reconciler, pod, REPORT_DELAY_MS);
    return meta_changed;
}

static bool update(struct reconciler *reconciler, struct object *object, const struct doc *doc)
{
    struct pod_entry *entry = (struct pod_entry *)object;

    /* A pod's scheduler never changes. */
    bool ours = !entry->pod.name && pod_names_scheduler(doc, reconciler->scheduler_names);

    if (ours || (!entry->managed && kueue_marks_pod(doc))) {
        outsider_observe(reconciler, entry, NULL);
        entry->managed = NEW(struct managed_pod);
        entry->managed->foreign = !ours;
        entry->managed->entry = entry;
    }
    entry->pod.name = object->key;
    if (entry->managed)
        return observe_managed(reconciler, entry->managed, doc);
    if (reservation_observe(reconciler, entry, doc))
        shaping_observe(reconciler, entry, NULL);
    else
        observe_foreign(reconciler, entry, doc);
    return false;
}

static void release_managed(struct reconciler *reconciler, struct managed_pod *pod)
{
    binding_forget(reconciler, pod);
    group_join(reconciler, pod, NULL);
    kueue_observe_pod(reconciler, pod, NULL);
    lineage_forget(reconciler, pod);
    eviction_forget(reconciler, pod);
    shadow_case_free(reconciler, pod->shadow);
    list_remove(&pod->stale);
    list_remove(&pod->waiting);
    chore_cancel(reconciler, &pod->condition);
    chore_cancel(reconciler, &pod->event);
    hold_clear(&pod->flaw);
    hold_clear(&pod->unshared);
    hold_clear(&pod->unresolved);
    hold_clear(&pod->refusal);
    set_interned(reconciler->engine, &pod->class_name, NULL);
    set_interned(reconciler->engine, &pod->role, NULL);
    node_drop(reconciler->engine, pod->node);
    meta_release(&pod->meta);
    free(pod->version);
    free(pod->scheduled_note);
    free(pod);
}

static void release(struct reconciler *reconciler, struct object *object)
{
    struct pod_entry *entry = (struct pod_entry *)object;

    if (entry->managed)
        runs_forget(reconciler, entry->managed);
    pod_set(reconciler->engine, &entry->pod, &(struct pod_facts){0});
    reservation_observe(reconciler, entry, NULL);
    sharer_forget(reconciler, entry);
    outsider_observe(reconciler, entry, NULL);
    shaping_observe(reconciler, entry, NULL);
    shape_drop(reconciler->engine, entry->shape);
    if (entry->managed)
        release_managed(reconciler, entry->managed);
    free(entry->misdirected);
}

const struct keeper pod_keeper = {sizeof(struct pod_entry), update, release};

void pod_touch(struct reconciler *reconciler, struct managed_pod *pod)
{
    list_add(&reconciler->stale_pods, &pod->stale);
    reconciler->settled = false;
}

void pods_touch_all(struct reconciler *reconciler)
{
    MAP_EACH(entry, &reconciler->shelves[KIND_POD].objects, struct pod_entry) {
        if (entry->managed)
            pod_touch(reconciler, entry->managed);
    }
}

static struct node *node_of(const struct managed_pod *pod)
{
    return binding_holds_node(pod->binding) ? pod->entry->pod.facts.node : pod->node;
}

bool pod_waits(const struct managed_pod *pod)
{
    return pod->phase == PHASE_LIVE && !pod->meta.deleting && !node_of(pod) && !pod->foreign;
}

static bool is_evicted(const struct managed_pod *pod)
{
    return pod->eviction && pod->eviction->state != EVICTION_REFUSED;
}

static enum pod_state state_of(const struct managed_pod *pod, bool elsewhere)
{
    if (pod->phase == PHASE_SUCCEEDED && !pod->meta.deleting)
        return POD_SUCCEEDED;
    if (node_of(pod))
        return pod->meta.deleting || is_evicted(pod) ? POD_LEAVING : POD_PLACED;
    if (elsewhere || !pod_waits(pod) || pod->gated || pod->flaw.reason || pod->unshared.reason ||
        pod->refusal.reason || volumes_hold(pod->entry) || pod->unresolved.reason ||
        (pod->group ? pod->group->hold.reason != NULL : !pod->admission))
        return POD_IDLE;
    return POD_WAITING;
}

void pod_sync(struct reconciler *reconciler, struct managed_pod *pod)
{
    bool elsewhere = pod_is_elsewhere(reconciler, pod);
    enum pod_state state = state_of(pod, elsewhere);
    struct pod_facts facts = {
        .state = state,
        .node = node_of(pod),
        .workload = pod->group && !elsewhere ? &pod->group->workload : NULL,
        .role = pod->role,
        .rank = pod->rank,
        .age = pod->meta.age,
        .index = pod_index(&pod->meta, 0) + 1,
        .started_ms = binding_holds_node(pod->binding) ? pod->entry->pod.facts.started_ms
                                                       : pod->times.started_ms,
        .grace_ms = pod->times.grace_ms,
        .gone_by_ms = is_evicted(pod) && !pod->meta.deleting ? pod->eviction->gone_by_ms
                                                             : pod->times.gone_by_ms,
        .budget = budget_of(reconciler, pod),
        .recreated = pod->recreated,
        .backs_off = pod->binding == BINDING_REFUSED,
        .evicted = is_evicted(pod),
        .unconfirmed = binding_holds_node(pod->binding),
    };

    facts.limit_ms =
        time_limit_shorter(time_limit_shorter(pod->times.deadline_ms, pod->deadline_ms),
                           limits_left_ms(pod->group, facts.started_ms));
    if (pod->admission && !elsewhere)
        kueue_adjust_facts(pod, &facts);

    if (facts.state == POD_WAITING)
        list_add(&reconciler->waiting_pods, &pod->waiting);
    else if (binding_holds_node(pod->binding))
        list_add(&reconciler->pools.binding_pods, &pod->waiting);
    else
        list_remove(&pod->waiting);
    facts.shape = shaping_hold(reconciler, pod->entry);
    pod_set(reconciler->engine, &pod->entry->pod, &facts);
    shape_drop(reconciler->engine, facts.shape);
    runs_touch(reconciler, pod);
}

static void resolve(struct reconciler *reconciler, struct managed_pod *pod)
{
    struct lineage lineage;
    struct membership membership = {0};
    bool complete = lineage_follow(reconciler, pod, &lineage);
    bool ungrouped = kueue_place_pod(reconciler, pod, &lineage, complete);

    if (complete && ungrouped) {
        hold_clear(&pod->unresolved);
    } else if (complete) {
        membership = grouping_place(&reconciler->scratch, &lineage);
        if (membership.group) {
            hold_clear(&pod->unresolved);
        } else {
            hold_set(&pod->unresolved, "PodGroupDoesNotExist",
                     "it opts out of grouping, but has no annotation pod-group-name");
        }
    }
    /* What holds a node is charged to a queue, whatever is missing. */
    if (!membership.group && !ungrouped && node_of(pod))
        membership = grouping_place_stray(&reconciler->scratch, &lineage);
    set_interned(reconciler->engine, &pod->role, membership.role);
    pod->rank = membership.rank;
    pod->recreated = lineage.length > 1 && lineage.chain[1].replaces_pods;
    pod->last_pods =
        lineage.length > 1 && lineage.chain[1].rule ? lineage.chain[1].rule->last_pods : 0;
    pod->deadline_ms = 0;
    for (size_t i = 1; i < lineage.length; i++)
        pod->deadline_ms = time_limit_shorter(pod->deadline_ms, lineage.chain[i].deadline_ms);
    sharer_review(reconciler, pod);
    group_join(reconciler, pod, membership.group ? &membership : NULL);
    if (!pod->group && !pod->admission) {
        pod_sync(reconciler, pod);
        pod_report(reconciler, pod, UNRESOLVED_GRACE_MS);
    }
}

void pods_settle(struct reconciler *reconciler)
{
    struct managed_pod *pod;

    while ((pod = LIST_POP(&reconciler->stale_pods, struct managed_pod, stale))) {
        resolve(reconciler, pod);
        arena_release(&reconciler->scratch);
    }
}

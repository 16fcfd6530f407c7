/* What a group is: its queue, priority, gang and terms.
 *
 * A generated group is derived from its owners and never waits for its PodGroup. Once that object
 * exists, it decides the queue and the node pool, so that editing it moves the work; and the
 * topology, unless the owners ask for one. */
#include "dialect/kai/names.h"
#include "dialect/kai/wishes.h"
#include "reconcile/state.h"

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

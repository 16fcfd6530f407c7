#include "dialect/kai/grouping.h"

#include "base/text.h"
#include "dialect/kai/names.h"
#include "dialect/kinds/rows.h"
#include "dialect/remarks.h"

#define PROJECT_LABEL "project"

static const char *const queue_labels[] = {QUEUE_LABEL, OLD_QUEUE_LABEL, PROJECT_LABEL};

static const char *label_of(const struct ancestor *ancestor, const char *key)
{
    return str_or(pairs_get(ancestor->meta->labels, key), NULL);
}

static const char *annotation_of(const struct ancestor *ancestor, const char *key)
{
    return str_or(pairs_get(ancestor->meta->annotations, key), NULL);
}

static const struct workload_kind *row_of(const struct ancestor *ancestor)
{
    return ancestor->kind && ancestor->kind->workload ? ancestor->kind->workload : &plain_kind;
}

static const struct ancestor *top_of(const struct lineage *lineage)
{
    const struct ancestor *top = &lineage->chain[lineage->length - 1];

    while (top > lineage->chain && row_of(top)->grouping == GROUP_AS_CHILD)
        top--;
    return top;
}

static bool is_helper(struct arena *arena, const struct lineage *lineage)
{
    const struct workload_kind *row = row_of(top_of(lineage));

    return row->role_of && !row->role_of(arena, lineage->chain[0].meta->labels);
}

static bool groups_each_pod(const struct lineage *lineage)
{
    const struct workload_kind *row = row_of(top_of(lineage));

    return row->grouping == GROUP_EACH_POD ||
           (lineage->policy->splits_revisions && str_equal(row->part_kind, knative_kind.part_kind));
}

static const struct ancestor *anchor_of(struct arena *arena, const struct lineage *lineage)
{
    const struct ancestor *pod = lineage->chain, *top = top_of(lineage);

    if (groups_each_pod(lineage) || is_helper(arena, lineage))
        return pod;
    for (const struct ancestor *part = pod; row_of(top)->part_kind && part < top; part++) {
        if (str_equal(part->self.kind, row_of(top)->part_kind))
            return part;
    }
    return row_of(top)->grouping == GROUP_EACH_CHILD && top - 1 > pod ? top - 1 : top;
}

static const struct ancestor *ruler_of(const struct ancestor *anchor, const struct lineage *lineage)
{
    const struct ancestor *top = top_of(lineage);

    if (anchor != top)
        return row_of(top)->grouping == GROUP_EACH_PART ? anchor : NULL;
    return top - lineage->chain > 1 && str_equal(top[-1].self.kind, row_of(top)->gang_from)
               ? top - 1
               : top;
}

static const char *name_by_anchor(struct arena *arena, const struct lineage *lineage)
{
    const struct ancestor *anchor = anchor_of(arena, lineage);
    const char *name = anchor->self.name, *pod = lineage->chain->self.name;
    const char *suffix = arena_printf(arena, "-%s", anchor->self.uid);

    if (row_of(anchor)->grouping == GROUP_EACH_REPLICA) {
        const char *replica = label_of(lineage->chain, row_of(anchor)->replica_label);

        suffix = arena_printf(arena, "%s-group-%s", suffix, str_or(replica, "0"));
    }
    if (row_of(anchor)->named_by_pods && strchr(pod, '-'))
        name = arena_strndup(arena, pod, (size_t)(strrchr(pod, '-') - pod));
    return write_name(arena, arena_printf(arena, "pg-%s", name), suffix);
}

const char *grouping_name_of(struct arena *arena, const struct ancestor *owner)
{
    return write_name(arena, arena_printf(arena, "pg-%s", owner->self.name),
                      arena_printf(arena, "-%s", owner->self.uid));
}

/* A Spark driver and its executors agree on a label, whatever owns the driver. */
static const char *generated_name(struct arena *arena, const struct lineage *lineage)
{
    const char *application = label_of(lineage->chain, "spark-app-selector");

    return application && label_of(lineage->chain, "spark-app-name") &&
                   row_of(top_of(lineage)) == &plain_kind &&
                   !application[strspn(application, "abcdefghijklmnopqrstuvwxyz0123456789-")]
               ? application
               : name_by_anchor(arena, lineage);
}

static const char *leaf_of(struct arena *arena, const struct lineage *lineage)
{
    const struct ancestor *pod = lineage->chain;
    const struct workload_kind *row = row_of(top_of(lineage));

    if (!row->role_of)
        return NULL;

    const struct ancestor *ruler = ruler_of(anchor_of(arena, lineage), lineage);
    const struct gang_rule *rule = ruler ? ruler->rule : NULL;
    const char *listed = rule ? map_get(&rule->roles_by_pod, pod->self.name) : NULL;

    return listed ? listed
                  : segment_of_pod(arena, rule, row->role_of(arena, pod->meta->labels),
                                   pod->self.name, pod->meta);
}

/* Masters and launchers, then Ray heads, then pods with a task priority, the higher first. */
static struct membership ranked(const struct ancestor *pod, struct membership membership)
{
    const char *job_role = label_of(pod, "training.kubeflow.org/job-role");
    bool master = str_equal(job_role, "master") || str_equal(job_role, "launcher");
    bool head = str_equal(label_of(pod, "ray.io/node-type"), "head");
    int64_t priority;

    membership.lead = master || head || str_equal(membership.role, "leader");
    membership.rank = (int64_t)(2 * master + head) << 40;
    if (str_to_int64(label_of(pod, "kai.scheduler/task-priority"), &priority))
        membership.rank += ((int64_t)1 << 32) + GREATER(INT32_MIN, LESSER(priority, INT32_MAX));
    return membership;
}

static struct membership named_by_pod(const struct ancestor *pod)
{
    return ranked(pod, (struct membership){.group = annotation_of(pod, POD_GROUP_ANNOTATION),
                                           .role = label_of(pod, "kai.scheduler/subgroup-name")});
}

struct membership grouping_place(struct arena *arena, const struct lineage *lineage)
{
    const struct ancestor *pod = lineage->chain;
    const char *name = generated_name(arena, lineage);
    const char *named = annotation_of(pod, POD_GROUP_ANNOTATION);
    bool opted_out = !pod->meta->owner && named && !str_equal(named, name) &&
                     !str_equal(named, name_by_anchor(arena, lineage));

    for (size_t i = 0; i < lineage->length; i++)
        opted_out |= str_equal(annotation_of(pod + i, SKIP_GROUPER_ANNOTATION), "true");
    if (opted_out)
        return named_by_pod(pod);
    return ranked(pod, (struct membership){
                           .group = name,
                           .generated = true,
                           .role = leaf_of(arena, lineage),
                       });
}

struct membership grouping_place_stray(struct arena *arena, const struct lineage *lineage)
{
    struct membership membership = named_by_pod(lineage->chain);

    if (!membership.group)
        membership.group = generated_name(arena, lineage);
    return membership;
}

typedef const char *(*reader)(const struct ancestor *ancestor, const char *key);

/* On the object that describes the group, on the top owner, and then on its wrappers. */
static const char *of_owners(const struct group_source *source, reader read, const char *key)
{
    const char *value = read(source->described, key);

    for (const struct ancestor *owner = source->top; !value && owner <= source->outermost; owner++)
        value = read(owner, key);
    return value;
}

static const char *inherited_label(const struct group_source *source, const struct ancestor *pod,
                                   const char *key)
{
    return str_or(of_owners(source, label_of, key), label_of(pod, key));
}

static const char *inherited_annotation(const struct group_source *source,
                                        const struct ancestor *pod, const char *key)
{
    return str_or(of_owners(source, annotation_of, key), annotation_of(pod, key));
}

static const char *inherited_duration(const struct group_source *source, const struct ancestor *pod,
                                      const char *key)
{
    const char *text = inherited_annotation(source, pod, key);

    return text_duration(text, -1) >= 0 ? text : NULL;
}

static void find_queue(struct group_source *source, const struct lineage *lineage)
{
    source->queue_kind = "Queue";
    for (size_t i = 0; i < ARRAY_LEN(queue_labels); i++) {
        source->queue = inherited_label(source, lineage->chain, queue_labels[i]);
        if (source->queue) {
            if (str_equal(queue_labels[i], PROJECT_LABEL))
                source->queue_kind = "Project";
            return;
        }
    }
    if (lineage->project) {
        source->queue = lineage->project;
        source->queue_kind = "Project";
        return;
    }
    source->queue =
        str_or(pairs_get(lineage->namespace_labels, OLD_QUEUE_LABEL),
               str_or(pairs_get(lineage->namespace_labels, QUEUE_LABEL), DEFAULT_QUEUE));
}

/* Where a kind has roles, what a pod's template says is meant for its role alone. */
static struct topology_wish wish_of(const struct group_source *source, const struct ancestor *pod)
{
    const struct ancestor *last = row_of(source->top)->role_of ? source->top : pod;
    struct topology_wish wish = {inherited_annotation(source, last, TOPOLOGY_ANNOTATION),
                                 of_owners(source, annotation_of, REQUIRED_LEVEL_ANNOTATION),
                                 of_owners(source, annotation_of, PREFERRED_LEVEL_ANNOTATION)};

    if (!wish_has_level(wish)) {
        wish.required = annotation_of(last, REQUIRED_LEVEL_ANNOTATION);
        wish.preferred = annotation_of(last, PREFERRED_LEVEL_ANNOTATION);
    }
    return wish;
}

struct group_source grouping_source(struct arena *arena, const struct lineage *lineage)
{
    const struct ancestor *pod = lineage->chain, *top = top_of(lineage);
    const struct workload_kind *row = row_of(top);
    const struct doc *defaults = kind_default_for(lineage->policy, &top->self);
    struct group_source source = {top, pod + lineage->length - 1, anchor_of(arena, lineage)};

    source.described =
        row->grouping == GROUP_EACH_CHILD || source.anchor != pod ? source.anchor : top;
    source.ruler = ruler_of(source.anchor, lineage);
    find_queue(&source, lineage);
    source.class_asked = str_or(row->class_label ? label_of(top, row->class_label) : NULL,
                                inherited_label(&source, pod, "priorityClassName"));
    if (source.ruler && source.ruler->rule)
        source.class_asked = str_or(source.ruler->rule->class_name, source.class_asked);
    source.class_set = str_or(doc_string(defaults, "priorityName"), NULL);
    source.default_class = str_or(row->default_class, "train");
    source.preemptibility = inherited_label(&source, pod, "kai.scheduler/preemptibility");
    if (!str_equal(source.preemptibility, "preemptible") &&
        !str_equal(source.preemptibility, "non-preemptible"))
        source.preemptibility = doc_string(defaults, "preemptibility");
    source.delay = inherited_duration(&source, pod, PREEMPTION_DELAY_ANNOTATION);
    source.grace = inherited_duration(&source, pod, GANG_GRACE_ANNOTATION);
    source.each_pod = groups_each_pod(lineage);
    /* A service that replaces each pod with a new group has no run to bound. */
    if (!source.each_pod && row->grouping != GROUP_EACH_PART)
        source.time_limit = inherited_annotation(&source, pod, TIME_LIMIT_ANNOTATION);
    source.pool_label = lineage->pool_label;
    source.pool = source.pool_label ? inherited_label(&source, pod, source.pool_label) : NULL;
    if ((row == &job_kind || row == &jobset_kind) && !annotation_of(top, BATCH_MIN_MEMBER))
        source.min_member = of_owners(&source, annotation_of, BATCH_MIN_MEMBER);
    source.default_topology = of_owners(&source, annotation_of, GROVE_TOPOLOGY_ANNOTATION);
    if (!is_helper(arena, lineage))
        source.wish = wish_of(&source, pod);
    return source;
}

bool grouping_names_queue(const struct doc *object)
{
    return meta_label(object, QUEUE_LABEL) || meta_label(object, OLD_QUEUE_LABEL);
}

#include "dialect/kai/grouping.h"

#include "base/text.h"
#include "dialect/kai/names.h"
#include "dialect/remarks.h"

#define PROJECT_LABEL "project"
#define REQUIRED_TOPOLOGY_ANNOTATION "kai.scheduler/topology-required-placement"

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
    static const struct workload_kind plain = {0};

    return ancestor->kind && ancestor->kind->workload ? ancestor->kind->workload : &plain;
}

static bool is_helper(struct arena *arena, const struct lineage *lineage)
{
    const struct workload_kind *row = row_of(&lineage->chain[lineage->length - 1]);

    return row->role_of && !row->role_of(arena, lineage->chain[0].meta->labels);
}

static const struct ancestor *anchor_of(struct arena *arena, const struct lineage *lineage)
{
    const struct ancestor *pod = lineage->chain, *top = pod + lineage->length - 1;

    if (row_of(top)->grouping == GROUP_EACH_POD || is_helper(arena, lineage))
        return pod;
    return row_of(top)->grouping == GROUP_EACH_CHILD && top - 1 > pod ? top - 1 : top;
}

static const char *generated_name(struct arena *arena, const struct lineage *lineage)
{
    const struct ancestor *anchor = anchor_of(arena, lineage);
    const char *suffix = arena_printf(arena, "-%s", anchor->self.uid);

    if (row_of(anchor)->grouping == GROUP_EACH_REPLICA) {
        const char *replica = label_of(lineage->chain, row_of(anchor)->replica_label);

        suffix = arena_printf(arena, "%s-group-%s", suffix, str_or(replica, "0"));
    }
    return write_name(arena, arena_printf(arena, "pg-%s", anchor->self.name), suffix);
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
    const struct workload_kind *row = row_of(pod + lineage->length - 1);
    const char *name = generated_name(arena, lineage);
    const char *named = annotation_of(pod, POD_GROUP_ANNOTATION);
    bool opted_out = !pod->meta->owner && named && !str_equal(named, name);

    for (size_t i = 0; i < lineage->length; i++)
        opted_out |= str_equal(annotation_of(pod + i, SKIP_GROUPER_ANNOTATION), "true");
    if (opted_out)
        return named_by_pod(pod);
    return ranked(pod, (struct membership){
                           .group = name,
                           .generated = true,
                           .role = row->role_of ? row->role_of(arena, pod->meta->labels) : NULL,
                       });
}

struct membership grouping_place_stray(struct arena *arena, const struct lineage *lineage)
{
    struct membership membership = named_by_pod(lineage->chain);

    if (!membership.group)
        membership.group = generated_name(arena, lineage);
    return membership;
}

/* On the object that describes the group, on the top owner, and then on the pod. */
static const char *inherited_label(const struct group_source *source, const struct ancestor *pod,
                                   const char *key)
{
    return str_or(label_of(source->described, key),
                  str_or(label_of(source->top, key), label_of(pod, key)));
}

static const char *inherited_annotation(const struct group_source *source,
                                        const struct ancestor *pod, const char *key)
{
    return str_or(annotation_of(source->described, key),
                  str_or(annotation_of(source->top, key), annotation_of(pod, key)));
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
    source->queue =
        str_or(pairs_get(lineage->namespace_labels, OLD_QUEUE_LABEL),
               str_or(pairs_get(lineage->namespace_labels, QUEUE_LABEL), DEFAULT_QUEUE));
}

static const struct ancestor *ruler_of(const struct group_source *source,
                                       const struct lineage *lineage)
{
    const struct ancestor *top = source->top;

    if (source->anchor != top)
        return NULL;
    return lineage->length > 2 && str_equal(top[-1].self.kind, row_of(top)->gang_from) ? top - 1
                                                                                       : top;
}

struct group_source grouping_source(struct arena *arena, const struct lineage *lineage)
{
    const struct ancestor *pod = lineage->chain, *top = pod + lineage->length - 1;
    const struct workload_kind *row = row_of(top);
    struct group_source source = {.top = top, .anchor = anchor_of(arena, lineage)};

    source.described = row->grouping == GROUP_EACH_CHILD ? source.anchor : top;
    source.ruler = ruler_of(&source, lineage);
    find_queue(&source, lineage);
    source.class_asked = str_or(row->class_label ? label_of(top, row->class_label) : NULL,
                                inherited_label(&source, pod, "priorityClassName"));
    source.default_class = str_or(row->default_class, "train");
    source.preemptibility = inherited_label(&source, pod, "kai.scheduler/preemptibility");
    if (!str_equal(source.preemptibility, "preemptible") &&
        !str_equal(source.preemptibility, "non-preemptible"))
        source.preemptibility = NULL;
    source.delay = inherited_duration(&source, pod, PREEMPTION_DELAY_ANNOTATION);
    source.grace = inherited_duration(&source, pod, GANG_GRACE_ANNOTATION);
    /* A service that replaces each pod with a new group has no run to bound. */
    if (row->grouping != GROUP_EACH_POD)
        source.time_limit = inherited_annotation(&source, pod, TIME_LIMIT_ANNOTATION);
    source.pool = inherited_label(&source, pod, NODE_POOL_LABEL);
    source.topology = annotation_of(source.described, "kai.scheduler/topology");
    source.required_level = annotation_of(source.described, REQUIRED_TOPOLOGY_ANNOTATION);
    source.preferred_level =
        annotation_of(source.described, "kai.scheduler/topology-preferred-placement");
    return source;
}

const char *grouping_unchecked_annotation(const struct pairs *annotations)
{
    static const struct pair unchecked[] = {
        {"gpu-fraction", "a GPU fraction (annotation gpu-fraction)"},
        {"gpu-memory", "a GPU fraction (annotation gpu-memory)"},
        {REQUIRED_TOPOLOGY_ANNOTATION, "a required topology level"},
        {"kai.scheduler/segment-topology-required-placement", "a required topology level"},
        {"kueue.x-k8s.io/podset-required-topology", "a required topology level"},
    };

    for (size_t i = 0; i < ARRAY_LEN(unchecked); i++) {
        if (pairs_get(annotations, unchecked[i].key))
            return unchecked[i].value;
    }
    return NULL;
}

bool grouping_names_queue(const struct doc *object)
{
    return meta_label(object, QUEUE_LABEL) || meta_label(object, OLD_QUEUE_LABEL);
}

bool grouping_builtin_priority(const char *class_name, int64_t *value)
{
    static const struct {
        const char *name;
        int64_t value;
    } classes[] = {{"train", 50}, {"build-preemptible", 75}, {"build", 100}, {"inference", 125}};

    for (size_t i = 0; i < ARRAY_LEN(classes); i++) {
        if (str_equal(classes[i].name, class_name)) {
            *value = classes[i].value;
            return true;
        }
    }
    return false;
}

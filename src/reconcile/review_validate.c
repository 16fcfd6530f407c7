/* What the webhook refuses. An update is refused only for what it newly breaks, so that an object
 * which was stored while nothing checked it can still be labelled, mended and deleted. */
#include "base/text.h"
#include "dialect/core/meta.h"
#include "dialect/kueue/job.h"
#include "dialect/kueue/names.h"
#include "dialect/kueue/queues.h"
#include "reconcile/review_scope.h"
#include "reconcile/review_sharing.h"

struct update {
    const struct doc *former, *object;
};

static bool changes(struct update update, const char *path)
{
    return doc_hash(doc_at(update.former, path), NULL) !=
           doc_hash(doc_at(update.object, path), NULL);
}

static bool changes_label(struct update update, const char *key)
{
    return !str_equal(meta_label(update.former, key), meta_label(update.object, key));
}

static struct update update_at(struct update update, const char *path)
{
    return (struct update){doc_at(update.former, path), doc_at(update.object, path)};
}

/* Kueue's own kinds. */

static bool has_remark(const struct remarks *remarks, const char *message)
{
    VEC_EACH(each, &remarks->list) {
        if (str_equal(each->message, message))
            return true;
    }
    return false;
}

static bool check_kueue_object(const struct kind *kind, struct update update, struct error *err)
{
    SCOPED(remarks) struct remarks before = {0};
    SCOPED(remarks) struct remarks after = {0};

    kueue_object_check(kind, update.object, &after);
    if (update.former && remarks_error(&after))
        kueue_object_check(kind, update.former, &before);
    VEC_EACH(each, &after.list) {
        if (each->severity == SEVERITY_ERROR && !has_remark(&before, each->message))
            return error_set(err, "%s", each->message);
    }
    return true;
}

static bool keeps_once_set(struct update update, const char *path, struct error *err)
{
    const char *value = doc_string(update.former, path);

    return str_empty(value) || !changes(update, path) ||
           error_set(err, "%s cannot change from '%.64s'; delete the object and create it again",
                     path, value);
}

static bool ends_in_hosts(const struct doc *topology)
{
    const struct doc *levels = doc_at(topology, "spec.levels");

    return doc_first(levels) &&
           str_equal(doc_string(levels->last, "nodeLabel"), "kubernetes.io/hostname");
}

static bool holds_quota(const struct doc *workload)
{
    const struct doc *reserved =
        doc_find(doc_at(workload, "status.conditions"), "type", "QuotaReserved");

    return str_equal(doc_string(reserved, "status"), "True");
}

/* In either version's spelling. All WorkloadPriorityClasses count as one, since a Workload may
 * switch between them. */
static const char *class_identity(const struct doc *workload)
{
    const char *name = str_or(doc_string(workload, "spec.priorityClassRef.name"),
                              doc_string(workload, "spec.priorityClassName"));
    const char *source = str_or(doc_string(workload, "spec.priorityClassRef.group"),
                                doc_string(workload, "spec.priorityClassSource"));

    return str_empty(name) ? NULL : str_starts(source, KUEUE_GROUP) ? KUEUE : name;
}

static bool pod_sets_only_shrink(struct update sets)
{
    struct update set = {doc_first(sets.former), doc_first(sets.object)};

    for (; set.former && set.object; set = (struct update){set.former->next, set.object->next}) {
        if (changes(set, "name") || changes(set, "minCount") || changes(set, "template") ||
            changes(set, "topologyRequest") ||
            doc_int(set.object, "count", 1) > doc_int(set.former, "count", 1))
            return false;
    }
    return !set.former && !set.object;
}

static const char *changed_frozen_field(struct update workload)
{
    if (!pod_sets_only_shrink(update_at(workload, "spec.podSets")))
        return "podSets";
    if (changes(workload, "spec.queueName"))
        return "queueName";
    if (changes(workload, "spec.maximumExecutionTimeSeconds"))
        return "maximumExecutionTimeSeconds";
    if (!str_equal(class_identity(workload.former), class_identity(workload.object)))
        return "priorityClassRef";
    return NULL;
}

static bool check_kueue_update(const struct kind *kind, struct update update, struct error *err)
{
    switch (kind_id(kind)) {
    case KIND_LOCAL_QUEUE:
        return keeps_once_set(update, "spec.clusterQueue", err);
    case KIND_CHECK:
        return keeps_once_set(update, "spec.controllerName", err);
    case KIND_FLAVOR:
        return keeps_once_set(update, "spec.topologyName", err);
    case KIND_TOPOLOGY:
        return !changes(update, "spec.levels") ||
               (ends_in_hosts(update.former) && ends_in_hosts(update.object)) ||
               error_set(err, "spec.levels can change only if the last is kubernetes.io/hostname, "
                              "before and after");
    case KIND_WORKLOAD: {
        const char *field = holds_quota(update.former) ? changed_frozen_field(update) : NULL;

        return !field || error_set(err,
                                   "spec.%s cannot change while quota is reserved; set "
                                   "spec.active to false first",
                                   field);
    }
    default:
        return true;
    }
}

/* Jobs and pods. */

static bool is_readable(const struct kind *kind, const struct doc *object, struct error *err)
{
    SCOPED(arena) struct arena arena = {0};
    struct job_sets sets;

    /* What is only unsupported is held, and is told so in its status. */
    return (kind_admission(kind) && kind_admission(kind)->unsupported) ||
           job_read(&arena, kind, object, &sets, err);
}

/* Words for how it runs, or NULL if it is held before or after the update. */
static const char *running_state(const struct kind *kind, struct update update)
{
    if (kind_id(kind) == KIND_POD)
        return doc_find(doc_at(update.former, "spec.schedulingGates"), "name", KUEUE_GATE)
                   ? NULL
                   : "once the pod is free to start";
    if (kind_admission(kind)->gates_pods)
        return doc_int(update.former, "status.readyReplicas", 0) > 0 ? "while it has ready replicas"
                                                                     : NULL;
    return job_is_suspended(kind, update.former) || job_is_suspended(kind, update.object)
               ? NULL
               : "while the job is not suspended";
}

static bool is_elastic(const struct doc *job)
{
    return str_equal(meta_annotation(job, KUEUE_ELASTIC), "true");
}

static bool check_labels(struct update update, const char *running, bool has_default_queue,
                         struct error *err)
{
    const char *queue = job_queue_name(update.former);
    bool had_priority = meta_label(update.former, KUEUE_PRIORITY_CLASS);
    bool has_priority = meta_label(update.object, KUEUE_PRIORITY_CLASS);

    if (running && !str_equal(queue, job_queue_name(update.object)))
        return error_set(err, "%s cannot change %s", KUEUE_QUEUE, running);
    if (has_default_queue && queue && !job_queue_name(update.object))
        return error_set(err, "%s cannot be removed where a LocalQueue named '%s' exists",
                         KUEUE_QUEUE, KUEUE_DEFAULT_NAME);
    if (had_priority && !has_priority)
        return error_set(err, "label %s cannot be removed; name another class instead",
                         KUEUE_PRIORITY_CLASS);
    if (running && !had_priority && has_priority)
        return error_set(err, "label %s cannot be added %s", KUEUE_PRIORITY_CLASS, running);
    if (running && changes_label(update, KUEUE_MAX_EXEC_TIME))
        return error_set(err, "label %s cannot change %s", KUEUE_MAX_EXEC_TIME, running);
    return is_elastic(update.former) == is_elastic(update.object) ||
           error_set(err, "annotation %s cannot change", KUEUE_ELASTIC);
}

static bool changes_requests(struct update containers)
{
    struct update each = {doc_first(containers.former), doc_first(containers.object)};

    for (; each.former && each.object;
         each = (struct update){each.former->next, each.object->next}) {
        if (changes(each, "resources") || changes(each, "ports"))
            return true;
    }
    return each.former || each.object;
}

/* The first field of a pod's spec that changes and bears on where it may run, or NULL. */
static const char *changed_placement_field(struct update spec)
{
    static const char *const fields[] = {
        "nodeSelector",     "affinity",          "tolerations",
        "runtimeClassName", "priorityClassName", "topologySpreadConstraints",
        "overhead",         "resources",         "resourceClaims"};

    for (size_t i = 0; i < ARRAY_LEN(fields); i++) {
        if (changes(spec, fields[i]))
            return fields[i];
    }
    if (changes_requests(update_at(spec, "containers")))
        return "the resources and ports of containers";
    return changes_requests(update_at(spec, "initContainers"))
               ? "the resources and ports of init containers"
               : NULL;
}

/* Its pods were admitted as one group, of that size and shape. */
static bool check_stateful_set(struct update update, struct error *err)
{
    int64_t before = doc_int(update.former, "spec.replicas", 1);
    int64_t after = doc_int(update.object, "spec.replicas", 1);
    const char *field = changed_placement_field(update_at(update, "spec.template.spec"));

    if (!before || !after)
        return true;
    if (before != after)
        return error_set(err, "spec.replicas cannot change from %lld to %lld; scale it to 0 first",
                         (long long)before, (long long)after);
    return !field ||
           error_set(err, "spec.template.spec: %s cannot change; scale it to 0 first", field);
}

static bool check_size(const struct kind *kind, struct update update, const char *running,
                       struct error *err)
{
    if (str_equal(kind->name, "StatefulSet"))
        return check_stateful_set(update, err);
    if (str_equal(kind->name, "LeaderWorkerSet") &&
        changes(update, "spec.leaderWorkerTemplate.size"))
        return error_set(err, "spec.leaderWorkerTemplate.size cannot change, since each group is "
                              "admitted whole");
    if (running && meta_annotation(update.former, KUEUE_MIN_PARALLELISM) &&
        changes(update, "spec.parallelism"))
        return error_set(err, "spec.parallelism of a job with %s cannot change %s",
                         KUEUE_MIN_PARALLELISM, running);
    return true;
}

static bool check_job(const struct review_context *context, const struct kind *kind,
                      const char *namespace, struct update update, struct error *err)
{
    bool managed = review_manages(context, kind, namespace, update.object);
    bool was_managed = update.former && review_manages(context, kind, namespace, update.former);
    struct error before;

    if (managed && !is_readable(kind, update.object, err) &&
        (!was_managed || is_readable(kind, update.former, &before) ||
         !str_equal(before.message, err->message)))
        return false;
    if (!update.former || (!managed && !was_managed))
        return true;

    const char *running = running_state(kind, update);

    return check_labels(update, running, review_has_default_queue(context, namespace), err) &&
           (!was_managed || check_size(kind, update, running, err));
}

static bool lets_go(struct update update)
{
    struct update finalizers = update_at(update, "metadata.finalizers");

    DOC_EACH(finalizer, finalizers.former) {
        if (!doc_find(finalizers.object, "", doc_string(finalizer, "")))
            return true;
    }
    return doc_at(update.former, "metadata.deletionTimestamp");
}

bool review_validate(const struct review_context *context, const struct kind *kind,
                     const char *namespace, const struct doc *object, const struct doc *former,
                     struct error *err)
{
    struct update update = {former, object};

    if (lets_go(update))
        return true;
    if (kind_id(kind) == KIND_POD && !review_check_fraction(context, object, former, err))
        return false;
    if (!kind_is_kueue(kind))
        return check_job(context, kind, namespace, update, err);
    return check_kueue_object(kind, update, err) &&
           (!former || check_kueue_update(kind, update, err));
}

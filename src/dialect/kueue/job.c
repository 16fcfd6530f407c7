#include "dialect/kueue/job.h"
#include "dialect/kai/names.h"
#include "dialect/remarks.h"

#include "base/text.h"
#include "dialect/core/meta.h"
#include "dialect/core/pod.h"
#include "dialect/kinds/rows.h"
#include "dialect/kueue/names.h"
#include "dialect/kueue/topology_request.h"

const char *job_queue_name(const struct doc *object)
{
    return str_or(meta_label(object, KUEUE_QUEUE),
                  str_or(meta_annotation(object, KUEUE_QUEUE), NULL));
}

const char *job_pod_group_name(const struct doc *pod)
{
    return str_or(meta_annotation(pod, KUEUE_POD_GROUP),
                  str_or(meta_label(pod, KUEUE_POD_GROUP), NULL));
}

const char *job_prebuilt_name(const struct doc *object)
{
    return str_or(meta_annotation(object, KUEUE_PREBUILT),
                  str_or(meta_label(object, KUEUE_PREBUILT), NULL));
}

bool job_has_admitted_owner(const struct doc *object)
{
    const struct doc *owner = meta_owner_reference(object);

    return doc_bool(owner, "controller", false) &&
           kind_admission(kind_find(doc_string(owner, "apiVersion"), doc_string(owner, "kind")));
}

bool job_is_suspended(const struct kind *kind, const struct doc *object)
{
    return doc_bool(object, kind->workload->suspend_path, false);
}

void job_set_suspended(struct arena *arena, const struct kind *kind, struct doc *object,
                       bool suspended)
{
    const char *path = kind->workload->suspend_path;

    for (const char *dot; (dot = strchr(path, '.')); path = dot + 1)
        object = doc_put_object(arena, object, arena_strndup(arena, path, (size_t)(dot - path)));
    doc_put_bool(arena, object, path, suspended);
}

static bool read_positive(const char *what, const char *key, const char *text, int64_t *number,
                          struct error *err)
{
    return !text || (str_to_int64(text, number) && *number > 0 && *number <= INT32_MAX) ||
           error_set(err, "%s %s: expected a whole number above 0, got '%.64s'", what, key, text);
}

static bool check_time_limit(const struct doc *object, struct error *err)
{
    const char *text = str_or(meta_annotation(object, TIME_LIMIT_ANNOTATION), NULL);

    return !text || text_duration(text, 0) ||
           error_set(err, "annotation %s: expected a duration such as 90s or 1h30m, got '%.64s'",
                     TIME_LIMIT_ANNOTATION, text);
}

static bool is_subdomain(const char *name)
{
    static const char alphanumeric[] = "abcdefghijklmnopqrstuvwxyz0123456789";
    size_t length = strlen(name);

    for (size_t i = 0; i < length; i++) {
        bool at_edge = i == 0 || i == length - 1 || name[i - 1] == '.' || name[i + 1] == '.';

        if (!strchr(alphanumeric, name[i]) && (at_edge || !strchr("-.", name[i])))
            return false;
    }
    return length <= 253;
}

static bool check_name(const char *key, const char *name, struct error *err)
{
    return !name || is_subdomain(name) ||
           error_set(err,
                     "%s: expected a name of lower-case letters, digits, '-' and '.', got '%.64s'",
                     key, name);
}

static bool check_pod_group(const struct doc *pod, struct error *err)
{
    const char *size = meta_annotation(pod, KUEUE_GROUP_SIZE);
    int64_t unused;

    if (!job_pod_group_name(pod) != !size)
        return error_set(err, "%s and the annotation %s go together", KUEUE_POD_GROUP,
                         KUEUE_GROUP_SIZE);
    return check_name(KUEUE_POD_GROUP, job_pod_group_name(pod), err) &&
           read_positive("annotation", KUEUE_GROUP_SIZE, size, &unused, err);
}

static bool read_partial_admission(const struct doc *job, struct job_set *set, struct error *err)
{
    const char *follows = meta_annotation(job, KUEUE_COMPLETIONS_FOLLOW);

    if (!read_positive("annotation", KUEUE_MIN_PARALLELISM,
                       meta_annotation(job, KUEUE_MIN_PARALLELISM), &set->least, err))
        return false;
    /* A job that was admitted with its least has no more than that. */
    if (set->least > set->count)
        return error_set(err, "annotation %s: expected at most its %lld pods, got %lld",
                         KUEUE_MIN_PARALLELISM, (long long)set->count, (long long)set->least);
    return !str_equal(follows, "true") ||
           str_equal(doc_string(job, "spec.completionMode"), "Indexed") ||
           error_set(err, "annotation %s needs completionMode: Indexed", KUEUE_COMPLETIONS_FOLLOW);
}

static bool check_sets(const struct job_sets *sets, struct error *err)
{
    if (!sets->count || sets->count > JOB_MAX_SETS)
        return error_set(err, "it has %zu sets of pods, and may have from 1 to %d", sets->count,
                         JOB_MAX_SETS);
    for (const struct job_set *set = sets->items; set < sets->items + sets->count; set++) {
        if (!doc_is(doc_get(set->template, "spec"), DOC_OBJECT))
            return error_set(err, "'%.64s' has no pod template", set->name);
        for (const struct job_set *earlier = sets->items; earlier < set; earlier++) {
            if (str_equal(earlier->name, set->name))
                return error_set(err, "two sets of pods are named '%.64s'", set->name);
        }
    }
    return true;
}

bool job_read(struct arena *arena, const struct kind *kind, const struct doc *object,
              struct job_sets *sets, struct error *err)
{
    const struct workload_kind *row = kind->workload;
    int64_t unused;

    sets->count = 0;
    if (!check_name(KUEUE_QUEUE, job_queue_name(object), err) || !check_time_limit(object, err) ||
        !read_positive("label", KUEUE_MAX_EXEC_TIME, meta_label(object, KUEUE_MAX_EXEC_TIME),
                       &unused, err))
        return false;
    if (!row) {
        row_add_set(arena, sets, "main", object, 1);
        return check_pod_group(object, err) && topology_requests_check(arena, sets, true, err);
    }
    if (row->admission->unsupported)
        return error_set(err, "%s", row->admission->unsupported);
    return row->admission->read_sets(arena, object, doc_at(object, row->spec_path), sets, err) &&
           check_sets(sets, err) &&
           (row != &job_kind || read_partial_admission(object, sets->items, err)) &&
           topology_requests_check(arena, sets, false, err);
}

bool job_pod_is_condemned(const struct kind *kind, const struct doc *owner, const struct doc *pod)
{
    int64_t ordinal;

    return kind->workload == &stateful_set_kind &&
           str_to_int64(meta_label(pod, "apps.kubernetes.io/pod-index"), &ordinal) &&
           ordinal >=
               row_count(owner, "spec.ordinals.start", 0) + row_count(owner, "spec.replicas", 1);
}

bool job_pod_is_ours(const struct doc *pod, const char *scheduler_names, bool webhook)
{
    return pod_names_scheduler(pod, scheduler_names) ||
           (webhook && pod_names_scheduler(pod, "default-scheduler") &&
            !pod_unchecked_constraint(pod));
}

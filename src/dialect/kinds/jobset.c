/* JobSet: replicated jobs, each a number of Jobs, each a number of pods. */
#include "dialect/kinds/pod_index.h"
#include "dialect/kinds/rows.h"
#include "dialect/kinds/segments.h"

#define JOB_NAME_LABEL "jobset.sigs.k8s.io/replicatedjob-name"

/* Whether its pods are made only after those of earlier jobs are running. */
static bool comes_later(const struct doc *spec, const struct doc *job)
{
    return doc_first(doc_get(job, "dependsOn")) ||
           (job != doc_first(doc_get(spec, "replicatedJobs")) &&
            str_equal(doc_string(spec, "startupPolicy.startupPolicyOrder"), "InOrder"));
}

static const char *name_of(const struct doc *job)
{
    return str_or(doc_string(job, "name"), "job");
}

/* Unlike a Job by itself, it is unless it says otherwise. */
static bool is_indexed(const struct doc *job)
{
    return !str_equal(doc_string(job, "template.spec.completionMode"), "NonIndexed");
}

static void jobset_templates(const struct doc *spec, struct pod_templates *templates)
{
    struct arena *arena = templates->arena;

    DOC_EACH(job, doc_get(spec, "replicatedJobs")) {
        const struct doc *job_spec = doc_at(job, "template.spec");
        uint32_t earlier = comes_later(spec, job) ? templates->list.count : 0;

        for (int i = 0;
             i < row_count(job, "replicas", 1) && templates->list.count <= MOST_POD_TEMPLATES;
             i++) {
            struct pod_template *template =
                row_add_template(templates, arena_printf(arena, "%s-%d", name_of(job), i),
                                 doc_get(job_spec, "template"), row_job_parallelism(job_spec));

            template->completions = row_count(job_spec, "completions", 0);
            template->until = earlier;
            template->numbering.label = is_indexed(job) ? COMPLETION_INDEX_LABEL : NULL;
            doc_put_string(arena, template->labels, JOB_NAME_LABEL, name_of(job));
            doc_put_string(arena, template->labels, JOBSET_INDEX_LABEL,
                           arena_printf(arena, "%d", i));
        }
    }
}

static const char *leaf_name(struct arena *arena, const char *job, const char *index)
{
    return row_lower(arena, arena_printf(arena, "%s-replica-%s", job, index));
}

static bool add_job(struct gang_rule *rule, const struct doc *job, struct error *err)
{
    SCOPED(arena) struct arena arena = {0};
    struct gang *gang = &rule->gang;
    const struct doc *template = doc_get(job, "template");
    int64_t replicas = row_count(job, "replicas", 1);
    int64_t pods = row_job_parallelism(doc_get(template, "spec"));
    struct role role = {NULL, pods, pods,
                        role_wishes_of(doc_at(template, "spec.template"), template)};

    if (!row_min_member(template, &role.minimum, err))
        return false;
    if (role.wishes.segment_size && !is_indexed(job))
        return error_set(err, "annotation %s needs completionMode: Indexed",
                         SEGMENT_SIZE_ANNOTATION);

    uint32_t inner = gang_add(gang, 0, row_lower(&arena, name_of(job)), replicas);

    for (int i = 0; i < replicas; i++) {
        role.name = leaf_name(&arena, name_of(job), arena_printf(&arena, "%d", i));
        if (!role_add(rule, gang, inner, &role, err))
            return false;
    }
    return true;
}

static bool jobset_gang(const struct doc *object, const struct doc *spec, struct gang_rule *rule,
                        struct error *err)
{
    int64_t jobs = 0, at_once = 0;

    gang_add(&rule->gang, 0, NULL, 0);
    DOC_EACH(job, doc_get(spec, "replicatedJobs")) {
        if (!row_count(job, "replicas", 1))
            continue;
        if (rule->gang.sets.count + 1 + row_count(job, "replicas", 1) > GANG_MAX_SETS)
            return error_set(err, "it has more than %d jobs and replicas", GANG_MAX_SETS - 1);
        if (!add_job(rule, job, err))
            return error_wrap(err, "replicated job '%s'", name_of(job));
        jobs++;
        at_once += !comes_later(spec, job);
    }
    rule->pods = at_once < jobs ? UNLIKE_PODS_FOLLOW : 0;
    if (!row_min_member(object, &at_once, err))
        return false;
    rule->gang.sets.items[0].minimum = LESSER(at_once, jobs);
    return true;
}

static const char *jobset_role(struct arena *arena, const struct pairs *labels)
{
    return leaf_name(arena, str_or(pairs_get(labels, JOB_NAME_LABEL), ""),
                     str_or(pairs_get(labels, JOBSET_INDEX_LABEL), "0"));
}

static const struct doc *status_of(const struct doc *object, const struct doc *job)
{
    return doc_find(doc_at(object, "status.replicatedJobsStatus"), "name", name_of(job));
}

static bool jobset_sets(struct arena *arena, const struct doc *object, const struct doc *spec,
                        struct job_sets *sets, struct error *err)
{
    (void)err;
    DOC_EACH(job, doc_get(spec, "replicatedJobs")) {
        int64_t each = row_job_parallelism(doc_at(job, "template.spec"));
        struct job_set *set =
            row_add_set(arena, sets, name_of(job), doc_at(job, "template.spec.template"),
                        row_count(job, "replicas", 1) * each);
        int64_t done = row_count(status_of(object, job), "succeeded", 0) * each;

        if (is_indexed(job))
            set->numbering =
                (struct numbering){COMPLETION_INDEX_LABEL, JOBSET_INDEX_LABEL, 0, each};
        set->reclaimable = LESSER(done, set->count);
    }
    return true;
}

static struct job_progress jobset_progress(const struct doc *object)
{
    struct job_progress progress = row_read_end(object, "Completed", "Failed");

    progress.ready = true;
    DOC_EACH(job, doc_at(object, "spec.replicatedJobs")) {
        const struct doc *status = status_of(object, job);

        progress.active |= doc_int(status, "active", 0) > 0;
        progress.ready &= row_count(status, "ready", 0) + row_count(status, "succeeded", 0) >=
                          row_count(job, "replicas", 1);
    }
    return progress;
}

const struct workload_kind jobset_kind = {
    .admission = &(const struct admission_rule){"jobset.x-k8s.io/jobset", false, jobset_sets,
                                                jobset_progress, "Completed"},
    .spec_path = "spec",
    .suspend_path = "spec.suspend",
    .read_templates = jobset_templates,
    .read_gang = jobset_gang,
    .role_of = jobset_role,
};

static struct job_progress train_job_progress(const struct doc *object)
{
    return row_read_end(object, "Complete", "Failed");
}

/* Its pods are described by a runtime, which allot does not read, and made by a JobSet. */
const struct workload_kind train_job_kind = {
    .admission =
        &(const struct admission_rule){
            "trainer.kubeflow.org/trainjob", .read_progress = train_job_progress,
            .unsupported =
                "this version of allot does not admit a TrainJob; submit its JobSet instead"},
    .spec_path = "spec",
    .suspend_path = "spec.suspend",
    .grouping = GROUP_AS_CHILD,
};

/* Kubernetes' own workload kinds. */
#include "dialect/kinds/pod_index.h"
#include "dialect/kinds/rows.h"

static struct numbering job_numbering(const struct doc *spec)
{
    return (struct numbering){
        str_equal(doc_string(spec, "completionMode"), "Indexed") ? COMPLETION_INDEX_LABEL : NULL};
}

void row_job_templates(const struct doc *spec, struct pod_templates *templates)
{
    struct pod_template *template =
        row_add_template(templates, NULL, doc_get(spec, "template"), row_job_parallelism(spec));

    template->completions = row_count(spec, "completions", 0);
    template->numbering = job_numbering(spec);
}

static int64_t job_pods_left(const struct doc *object, const struct doc *spec)
{
    return GREATER(row_count(spec, "completions", row_job_parallelism(spec)) -
                       row_count(object, "status.succeeded", 0),
                   0);
}

/* A Job is a gang of 1, whatever its parallelism, unless its annotation says more. */
static bool job_gang(const struct doc *object, const struct doc *spec, struct gang_rule *rule,
                     struct error *err)
{
    int64_t minimum = 1;

    if (!row_min_member(object, &minimum, err))
        return false;
    rule->pods = row_job_parallelism(spec);
    /* An owner may give it a minimum too. */
    if ((minimum > 1 || doc_first(doc_at(object, "metadata.ownerReferences"))) &&
        job_pods_left(object, spec) < rule->pods)
        rule->last_pods = job_pods_left(object, spec);
    gang_add(&rule->gang, 0, NULL, minimum);
    return true;
}

/* An eviction spends a retry, unless a failure policy ignores disruptions. */
static bool job_has_retries(const struct doc *job)
{
    DOC_EACH(rule, doc_at(job, "spec.podFailurePolicy.rules")) {
        if (doc_find(doc_get(rule, "onPodConditions"), "type", "DisruptionTarget"))
            return str_equal(doc_string(rule, "action"), "Ignore");
    }
    return doc_int(job, "status.failed", 0) <
           doc_int(job, "spec.backoffLimit", JOB_DEFAULT_RETRIES);
}

static bool job_sets(struct arena *arena, const struct doc *object, const struct doc *spec,
                     struct job_sets *sets, struct error *err)
{
    struct job_set *set =
        row_add_set(arena, sets, "main", doc_get(spec, "template"), row_job_parallelism(spec));
    int64_t done = row_count(object, "status.succeeded", 0);

    (void)err;
    set->numbering = job_numbering(spec);
    set->reclaimable = done ? GREATER(set->count - job_pods_left(object, spec), 0) : 0;
    return true;
}

static struct job_progress job_progress(const struct doc *job)
{
    struct job_progress progress = row_read_end(job, "Complete", "Failed");

    progress.active = doc_int(job, "status.active", 0) > 0;
    progress.ready = row_count(job, "status.ready", 0) + row_count(job, "status.succeeded", 0) >=
                     row_job_parallelism(doc_get(job, "spec"));
    return progress;
}

static bool one_pod_set(struct arena *arena, const struct doc *object, const struct doc *spec,
                        struct job_sets *sets, struct error *err)
{
    (void)object;
    (void)err;
    row_add_set(arena, sets, "main", doc_get(spec, "template"), 1);
    return true;
}

static struct numbering stateful_numbering(const struct doc *spec)
{
    return (struct numbering){STATEFUL_INDEX_LABEL, .first = row_count(spec, "ordinals.start", 0)};
}

static bool replica_set(struct arena *arena, const struct doc *object, const struct doc *spec,
                        struct job_sets *sets, struct error *err)
{
    (void)object;
    (void)err;
    row_add_set(arena, sets, "main", doc_get(spec, "template"), row_count(spec, "replicas", 1))
        ->numbering = stateful_numbering(spec);
    return true;
}

static void replica_templates(const struct doc *spec, struct pod_templates *templates)
{
    row_add_template(templates, NULL, doc_get(spec, "template"), row_count(spec, "replicas", 1));
}

static void stateful_set_templates(const struct doc *spec, struct pod_templates *templates)
{
    replica_templates(spec, templates);
    VEC_LAST(&templates->list).numbering = stateful_numbering(spec);
    VEC_LAST(&templates->list).one_by_one =
        !str_equal(doc_string(spec, "podManagementPolicy"), "Parallel");
}

static bool stateful_set_gang(const struct doc *object, const struct doc *spec,
                              struct gang_rule *rule, struct error *err)
{
    (void)object;
    (void)err;
    rule->pods = row_count(spec, "replicas", 1);
    gang_add(&rule->gang, 0, NULL, 1);
    return true;
}

const struct workload_kind job_kind = {
    .spec_path = "spec",
    .suspend_path = "spec.suspend",
    .read_templates = row_job_templates,
    .deadline_path = "spec.activeDeadlineSeconds",
    .replaces_pods = job_has_retries,
    .read_gang = job_gang,
    .admission = &(const struct admission_rule){"batch/job", false, job_sets, job_progress,
                                                "Complete", true},
};

const struct workload_kind cron_job_kind = {
    .grouping = GROUP_EACH_CHILD,
    .spec_path = "spec.jobTemplate.spec",
    .suspend_path = "spec.suspend",
    .schedule_path = "spec.schedule",
    .read_templates = row_job_templates,
};

const struct workload_kind deployment_kind = {
    .grouping = GROUP_EACH_POD,
    .default_class = "inference",
    .admission = &(const struct admission_rule){"deployment", true, one_pod_set},
    .spec_path = "spec",
    .replicas_path = "spec.replicas",
    .rolls = true,
    .read_templates = replica_templates,
};

const struct workload_kind replica_set_kind = {
    .spec_path = "spec",
    .replicas_path = "spec.replicas",
    .read_templates = replica_templates,
};

const struct workload_kind stateful_set_kind = {
    .spec_path = "spec",
    .replicas_path = "spec.replicas",
    .rolls = true,
    .read_templates = stateful_set_templates,
    .read_gang = stateful_set_gang,
    .admission = &(const struct admission_rule){"statefulset", true, replica_set},
};

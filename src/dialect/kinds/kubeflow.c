/* Kubeflow's training jobs and MPIJob. Their spec is a map from replica types to templates. */
#include "dialect/kinds/pod_index.h"
#include "dialect/kinds/rows.h"
#include "dialect/kinds/segments.h"

#define REPLICA_TYPE "training.kubeflow.org/replica-type"
#define JOB_ROLE "training.kubeflow.org/job-role"
#define DEADLINE "spec.runPolicy.activeDeadlineSeconds"
#define MIN_AVAILABLE "spec.runPolicy.schedulingPolicy.minAvailable"

static int64_t replicas_of(const struct doc *replica_spec)
{
    return replica_spec ? row_count(replica_spec, "replicas", 1) : 0;
}

static int64_t all_replicas(const struct doc *specs)
{
    int64_t sum = 0;

    DOC_EACH(replica_spec, specs)
        sum += replicas_of(replica_spec);
    return sum;
}

static void training_templates(const struct doc *specs, struct pod_templates *templates)
{
    DOC_EACH(replica_spec, doc_is(specs, DOC_OBJECT) ? specs : NULL) {
        const char *type = row_lower(templates->arena, replica_spec->key);
        struct doc *labels = row_add_template(templates, type, doc_get(replica_spec, "template"),
                                              replicas_of(replica_spec))
                                 ->labels;

        VEC_LAST(&templates->list).numbering.label = KUBEFLOW_INDEX_LABEL;
        doc_put_string(templates->arena, labels, REPLICA_TYPE, type);
        if (str_equal(type, "master") || str_equal(type, "chief"))
            doc_put_string(templates->arena, labels, JOB_ROLE, "master");
        else if (str_equal(type, "launcher"))
            doc_put_string(templates->arena, labels, JOB_ROLE, type);
    }
}

static bool read_minimum(const struct doc *object, const struct doc *specs, int64_t fallback,
                         int64_t *minimum, struct error *err)
{
    *minimum = row_count(object, MIN_AVAILABLE, fallback);
    return all_replicas(specs) > 0 || error_set(err, "its spec declares no replicas");
}

static struct role_wishes wishes_of(const struct doc *replica_spec)
{
    return role_wishes_of(doc_get(replica_spec, "template"), NULL);
}

static bool add_role(struct gang_rule *rule, struct gang *gang, const char *type,
                     const struct doc *spec, int64_t minimum, struct error *err)
{
    struct role role = {row_lower(&rule->arena, type), replicas_of(spec), minimum, wishes_of(spec),
                        .names_end_in_index = true};

    return role_add(rule, gang, 0, &role, err) || error_wrap(err, "replica type %.64s", type);
}

/* A single set, unless some template asks something for its own pods. The workers then make up
 * what the other types, less the one that is `absent`, leave of the minimum. */
static bool add_sets(struct gang_rule *rule, struct gang *gang, const struct doc *specs,
                     int64_t minimum, const char *absent, struct error *err)
{
    const struct doc *workers = doc_get(specs, "Worker");
    bool has_roles = false;

    DOC_EACH(spec, doc_is(specs, DOC_OBJECT) ? specs : NULL) {
        struct role_wishes wishes = wishes_of(spec);

        has_roles |= wish_has_level(wishes.whole) || wishes.segment.required || wishes.segment_size;
    }
    gang_add(gang, 0, NULL, has_roles ? GANG_ALL : minimum);
    DOC_EACH(spec, has_roles ? specs : NULL) {
        int64_t needed = str_equal(spec->key, absent) ? 0 : LESSER(replicas_of(spec), minimum);

        if (spec == workers)
            continue;
        if (!add_role(rule, gang, spec->key, spec, needed, err))
            return false;
        minimum -= needed;
    }
    return !has_roles || !workers || add_role(rule, gang, "Worker", workers, minimum, err);
}

static bool training_gang(const struct doc *object, const struct doc *specs, struct gang_rule *rule,
                          struct error *err)
{
    int64_t minimum;

    return read_minimum(object, specs, all_replicas(specs), &minimum, err) &&
           add_sets(rule, &rule->gang, specs, minimum, NULL, err);
}

static bool pytorch_gang(const struct doc *object, const struct doc *specs, struct gang_rule *rule,
                         struct error *err)
{
    const struct doc *master = doc_get(specs, "Master"), *workers = doc_get(specs, "Worker");
    int64_t masters = replicas_of(master), minimum;
    int64_t elastic = row_count(object, "spec.elasticPolicy.minReplicas", all_replicas(specs));

    if (!read_minimum(object, specs, elastic, &minimum, err))
        return false;
    rule->pods = LESSER(all_replicas(specs), INT32_MAX);
    gang_add(&rule->gang, 0, NULL, GANG_ALL);
    if (masters && !add_role(rule, &rule->gang, "Master", master, masters, err))
        return false;
    return (masters && !workers) ||
           add_role(rule, &rule->gang, "Worker", workers, GREATER(minimum - masters, 0), err);
}

/* An MPIJob's launcher may have only the second label. */
static const char *training_role(struct arena *arena, const struct pairs *labels)
{
    return row_lower(arena, str_or(pairs_get(labels, REPLICA_TYPE),
                                   str_or(pairs_get(labels, JOB_ROLE), "worker")));
}

static bool launcher_comes_later(const struct doc *spec)
{
    return str_equal(doc_string(spec, "launcherCreationPolicy"), "WaitForWorkersReady");
}

static void mpi_templates(const struct doc *spec, struct pod_templates *templates)
{
    uint32_t workers = 0;

    training_templates(doc_get(spec, "mpiReplicaSpecs"), templates);
    while (workers < templates->list.count &&
           !str_equal(templates->list.items[workers].suffix, "worker"))
        workers++;
    VEC_EACH(template, &templates->list) {
        if (launcher_comes_later(spec) && str_equal(template->suffix, "launcher")) {
            template->after = workers;
            template->until = LESSER(workers + 1, templates->list.count);
        }
    }
}

static bool mpi_gang(const struct doc *object, const struct doc *spec, struct gang_rule *rule,
                     struct error *err)
{
    const struct doc *specs = doc_get(spec, "mpiReplicaSpecs");
    int64_t launchers = replicas_of(doc_get(specs, "Launcher"));
    int64_t minimum = row_count(object, MIN_AVAILABLE, all_replicas(specs));

    if (!training_gang(object, specs, rule, err))
        return false;
    if (!launcher_comes_later(spec))
        return true;
    rule->opening = OPENING_UNTIL_LEAD_EXISTS;
    return add_sets(rule, &rule->opening_gang, specs, GREATER(minimum - launchers, 0), "Launcher",
                    err);
}

static bool training_sets(struct arena *arena, const struct doc *object, const struct doc *specs,
                          struct job_sets *sets, struct error *err)
{
    static const char *const types[] = {"Launcher", "Chief", "Master", "PS", "Worker", "Evaluator"};

    (void)object;
    for (size_t i = 0; i < ARRAY_LEN(types); i++) {
        const struct doc *spec = doc_get(specs, types[i]);

        if (spec)
            row_add_set(arena, sets, types[i], doc_get(spec, "template"), replicas_of(spec))
                ->numbering.label = KUBEFLOW_INDEX_LABEL;
    }
    return sets->count == doc_count(specs) ||
           error_set(
               err,
               "expected replica types among Launcher, Chief, Master, PS, Worker and Evaluator");
}

static bool mpi_sets(struct arena *arena, const struct doc *object, const struct doc *spec,
                     struct job_sets *sets, struct error *err)
{
    return training_sets(arena, object, doc_get(spec, "mpiReplicaSpecs"), sets, err);
}

static struct job_progress training_progress(const struct doc *job)
{
    struct job_progress progress = row_read_end(job, "Succeeded", "Failed");

    DOC_EACH(replicas, doc_at(job, "status.replicaStatuses"))
        progress.active |= doc_int(replicas, "active", 0) > 0;
    progress.ready = row_has_condition(job, "Running");
    return progress;
}

#define ADMISSION(name, sets)                                                                      \
    &(const struct admission_rule)                                                                 \
    {                                                                                              \
        "kubeflow.org/" name, false, sets, training_progress, "Succeeded", false,                  \
            "spec.runPolicy.schedulingPolicy.priorityClass"                                        \
    }

#define TRAINING_KIND(name, specs)                                                                 \
    {                                                                                              \
        .spec_path = "spec." specs, .suspend_path = "spec.runPolicy.suspend",                      \
        .deadline_path = DEADLINE, .read_templates = training_templates,                           \
        .read_gang = training_gang, .role_of = training_role,                                      \
        .admission = ADMISSION(name, training_sets),                                               \
    }

const struct workload_kind tensorflow_kind = TRAINING_KIND("tfjob", "tfReplicaSpecs");
const struct workload_kind xgboost_kind = TRAINING_KIND("xgboostjob", "xgbReplicaSpecs");
const struct workload_kind jax_kind = TRAINING_KIND("jaxjob", "jaxReplicaSpecs");
const struct workload_kind paddle_kind = TRAINING_KIND("paddlejob", "paddleReplicaSpecs");

const struct workload_kind pytorch_kind = {
    .spec_path = "spec.pytorchReplicaSpecs",
    .suspend_path = "spec.runPolicy.suspend",
    .deadline_path = DEADLINE,
    .read_templates = training_templates,
    .read_gang = pytorch_gang,
    .role_of = training_role,
    .admission = ADMISSION("pytorchjob", training_sets),
};

const struct workload_kind mpi_kind = {
    .spec_path = "spec",
    .suspend_path = "spec.runPolicy.suspend",
    .deadline_path = DEADLINE,
    .read_templates = mpi_templates,
    .read_gang = mpi_gang,
    .role_of = training_role,
    .admission = ADMISSION("mpijob", mpi_sets),
};

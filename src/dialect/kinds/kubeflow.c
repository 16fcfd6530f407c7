/* Kubeflow's training jobs and MPIJob. Their spec is a map from replica types to templates. */
#include "dialect/kinds/rows.h"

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

static bool training_gang(const struct doc *object, const struct doc *specs, struct gang_rule *rule,
                          struct error *err)
{
    int64_t minimum;

    if (!read_minimum(object, specs, all_replicas(specs), &minimum, err))
        return false;
    gang_add(&rule->gang, 0, NULL, minimum);
    return true;
}

static bool pytorch_gang(const struct doc *object, const struct doc *specs, struct gang_rule *rule,
                         struct error *err)
{
    int64_t masters = replicas_of(doc_get(specs, "Master")), minimum;
    int64_t elastic = row_count(object, "spec.elasticPolicy.minReplicas", all_replicas(specs));

    if (!read_minimum(object, specs, elastic, &minimum, err))
        return false;
    gang_add(&rule->gang, 0, NULL, GANG_ALL);
    if (masters)
        gang_add(&rule->gang, 0, "master", masters);
    if (!masters || doc_get(specs, "Worker"))
        gang_add(&rule->gang, 0, "worker", GREATER(minimum - masters, 0));
    return true;
}

static const char *pytorch_role(struct arena *arena, const struct pairs *labels)
{
    return row_lower(arena, str_or(pairs_get(labels, REPLICA_TYPE), "worker"));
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

    if (!training_gang(object, specs, rule, err))
        return false;
    if (launcher_comes_later(spec)) {
        int64_t workers =
            rule->gang.sets.items[0].minimum - replicas_of(doc_get(specs, "Launcher"));

        rule->opening = OPENING_UNTIL_LEAD_EXISTS;
        gang_add(&rule->opening_gang, 0, NULL, GREATER(workers, 0));
    }
    return true;
}

static bool training_sets(struct arena *arena, const struct doc *object, const struct doc *specs,
                          struct job_sets *sets, struct error *err)
{
    static const char *const types[] = {"Launcher", "Chief", "Master", "PS", "Worker", "Evaluator"};

    (void)object;
    for (size_t i = 0; i < ARRAY_LEN(types); i++) {
        const struct doc *spec = doc_get(specs, types[i]);

        if (spec)
            row_add_set(arena, sets, types[i], doc_get(spec, "template"), replicas_of(spec));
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
        .read_gang = training_gang, .admission = ADMISSION(name, training_sets),                   \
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
    .role_of = pytorch_role,
    .admission = ADMISSION("pytorchjob", training_sets),
};

const struct workload_kind mpi_kind = {
    .spec_path = "spec",
    .suspend_path = "spec.runPolicy.suspend",
    .deadline_path = DEADLINE,
    .read_templates = mpi_templates,
    .read_gang = mpi_gang,
    .admission = ADMISSION("mpijob", mpi_sets),
};

/* What a job's objects say of it. Reasons are the scheduler's own, as it wrote them there. */
#include "client/jobs.h"
#include "dialect/core/conditions.h"
#include "dialect/core/fraction.h"
#include "dialect/core/pod.h"
#include "dialect/core/request.h"
#include "dialect/kai/grouping.h"
#include "dialect/kai/names.h"
#include "dialect/kinds/pause.h"
#include "dialect/kinds/rows.h"
#include "dialect/kueue/job.h"
#include "dialect/kueue/workload.h"
#include "dialect/runai/classes.h"
#include "dialect/units.h"

#define JOB_PAUSE                                                                                  \
    "it waits for a new pod; after one is preempted or fails, Kubernetes pauses "                  \
    "for 10 s, and for twice as long each time, up to 10 minutes"

static const char *const state_words[] = {
    [JOB_PENDING] = "Pending",         [JOB_STARTING] = "ContainerCreating",
    [JOB_RUNNING] = "Running",         [JOB_PREEMPTED] = "Preempted",
    [JOB_TERMINATING] = "Terminating", [JOB_SUSPENDED] = "Suspended",
    [JOB_SUCCEEDED] = "Succeeded",     [JOB_FAILED] = "Failed",
    [JOB_TIMED_OUT] = "TimedOut",
};

static bool is_deleted(const struct doc *object)
{
    return doc_at(object, "metadata.deletionTimestamp") != NULL;
}

static const struct doc *status_of(const struct doc *object)
{
    return doc_get(object, "status");
}

bool pod_is_on_node(const struct doc *pod)
{
    return pod_read_phase(pod) == PHASE_LIVE && !str_empty(doc_string(pod, "spec.nodeName"));
}

/* The `waiting` of a container that cannot start, or NULL. */
static const struct doc *container_trouble(const struct doc *pod)
{
    static const char *const lists[] = {"status.initContainerStatuses", "status.containerStatuses"};

    for (size_t i = 0; i < ARRAY_LEN(lists); i++) {
        DOC_EACH(container, doc_at(pod, lists[i])) {
            const char *reason = doc_string(container, "state.waiting.reason");

            if (!str_empty(reason) && !str_equal(reason, "ContainerCreating") &&
                !str_equal(reason, "PodInitializing"))
                return doc_at(container, "state.waiting");
        }
    }
    return NULL;
}

static enum job_state pod_state(const struct doc *pod)
{
    enum pod_phase phase = pod_read_phase(pod);

    if (phase == PHASE_SUCCEEDED)
        return JOB_SUCCEEDED;
    if (condition_holds(status_of(pod), "DisruptionTarget") && is_deleted(pod))
        return JOB_PREEMPTED;
    if (phase == PHASE_FAILED)
        return str_equal(doc_string(pod, "status.reason"), "DeadlineExceeded") ? JOB_TIMED_OUT
                                                                               : JOB_FAILED;
    if (is_deleted(pod))
        return JOB_TERMINATING;
    if (!pod_is_on_node(pod))
        return JOB_PENDING;
    return str_equal(doc_string(pod, "status.phase"), "Running") ? JOB_RUNNING : JOB_STARTING;
}

const char *pod_status_word(const struct doc *pod)
{
    enum job_state state = pod_state(pod);

    return str_or(state <= JOB_RUNNING ? doc_string(container_trouble(pod), "reason") : NULL,
                  state_words[state]);
}

static const struct doc *first_pod_in(const struct job *job, enum job_state state)
{
    OBJECTS_EACH(pod, job->pods) {
        if (pod_state(pod) == state)
            return pod;
    }
    return NULL;
}

/* `why` is a condition, or anything else with a reason and a message; or NULL. Returns true. */
static bool conclude(struct job *job, enum job_state state, const struct doc *why)
{
    job->state = state;
    job->status = state_words[state];
    job->reason = str_or(doc_string(why, "reason"), NULL);
    job->message = str_or(doc_string(why, "message"), NULL);
    return true;
}

static bool conclude_that(struct job *job, enum job_state state, const char *message)
{
    conclude(job, state, NULL);
    job->message = message;
    return true;
}

static struct job_progress progress_of(const struct job *job)
{
    const struct admission_rule *rule = kind_admission(job->kind);

    return rule && rule->read_progress ? rule->read_progress(job->object)
                                       : row_read_end(job->object, "Succeeded", "Failed");
}

static bool has_timed_out(struct job *job)
{
    const struct doc *failed = condition_find(status_of(job->object), "Failed");

    OBJECTS_EACH(group, job->pod_groups) {
        if (meta_annotation(group, TIMED_OUT_ANNOTATION))
            return conclude_that(job, JOB_TIMED_OUT, "it reached its time limit");
    }
    OBJECTS_EACH(workload, job->workloads) {
        const struct doc *evicted = condition_find(status_of(workload), "Evicted");

        if (!doc_bool(workload, "spec.active", true) &&
            (meta_annotation(workload, TIMED_OUT_ANNOTATION) ||
             str_ends(str_or(doc_string(evicted, "reason"), ""), "MaximumExecutionTimeExceeded")))
            return conclude(job, JOB_TIMED_OUT, evicted);
    }
    return str_equal(doc_string(failed, "reason"), "DeadlineExceeded") &&
           conclude(job, JOB_TIMED_OUT, failed);
}

static bool is_suspended(struct job *job)
{
    const struct workload_kind *row = job->kind ? job->kind->workload : NULL;

    OBJECTS_EACH(workload, job->workloads) {
        if (!doc_bool(workload, "spec.active", true))
            return conclude(job, JOB_SUSPENDED, condition_find(status_of(workload), "Evicted"));
    }
    if (!row)
        return false;
    /* Kueue's queue keeps the flag set for as long as the job waits in it. */
    return !(row->suspend_path && job->by_kueue && row->admission) &&
           pause_is_on(job->kind, job->object) && conclude(job, JOB_SUSPENDED, NULL);
}

static bool has_pods_on_nodes(struct job *job)
{
    const struct doc *running = first_pod_in(job, JOB_RUNNING);

    if (!running && !first_pod_in(job, JOB_STARTING))
        return false;
    conclude(job, running ? JOB_RUNNING : JOB_STARTING, NULL);
    OBJECTS_EACH(pod, job->pods) {
        if (pod_state(pod) <= JOB_RUNNING && container_trouble(pod)) {
            conclude(job, job->state, container_trouble(pod));
            job->status = job->reason;
        }
    }
    return true;
}

static bool is_plain_job(const struct job *job)
{
    return job->kind && job->kind->workload == &job_kind;
}

static bool is_leaving(struct job *job)
{
    bool leaving = first_pod_in(job, JOB_TERMINATING);

    OBJECTS_EACH(workload, job->workloads) {
        const struct doc *status = status_of(workload);

        if (condition_holds(status, "Preempted") && (leaving || doc_get(status, "admission")))
            return conclude(job, JOB_PREEMPTED, condition_find(status, "Preempted"));
    }
    /* The Job controller may keep a pod that has ended until it makes the next. */
    if (first_pod_in(job, JOB_PREEMPTED))
        return conclude_that(job, JOB_PREEMPTED,
                             is_plain_job(job) && !pod_is_on_node(first_pod_in(job, JOB_PREEMPTED))
                                 ? JOB_PAUSE
                                 : "it was evicted, and its pods are leaving");
    return leaving && !first_pod_in(job, JOB_PENDING) && conclude(job, JOB_TERMINATING, NULL);
}

/* Where nothing else keeps the score, a job has ended when all of its pods have. */
static bool has_only_ended_pods(struct arena *arena, struct job *job)
{
    if ((job->object && job->kind->workload) || !job->pods.count || first_pod_in(job, JOB_PENDING))
        return false;

    const struct doc *failed = first_pod_in(job, JOB_FAILED);
    const struct doc *exit =
        doc_at(doc_first(doc_at(failed, "status.containerStatuses")), "state.terminated");

    if (first_pod_in(job, JOB_TIMED_OUT))
        return conclude(job, JOB_TIMED_OUT, status_of(first_pod_in(job, JOB_TIMED_OUT)));
    conclude(job, failed ? JOB_FAILED : JOB_SUCCEEDED, status_of(failed));
    if (exit && !job->message)
        job->message = arena_printf(arena, "it exited with status %lld",
                                    (long long)doc_int(exit, "exitCode", 0));
    return true;
}

/* NULL until the scheduler has said why. */
static const struct doc *why_it_waits(const struct job *job)
{
    static const char *const stages[] = {"QuotaReserved", "Admitted"};

    OBJECTS_EACH(workload, job->workloads) {
        for (size_t i = 0; i < ARRAY_LEN(stages); i++) {
            if (condition_fails(status_of(workload), stages[i]))
                return condition_find(status_of(workload), stages[i]);
        }
    }
    OBJECTS_EACH(pod, job->pods) {
        if (pod_state(pod) == JOB_PENDING && condition_fails(status_of(pod), "PodScheduled"))
            return condition_find(status_of(pod), "PodScheduled");
    }
    OBJECTS_EACH(group, job->pod_groups) {
        const struct doc *condition = doc_first(doc_at(group, "status.schedulingConditions"));

        if (condition && job->pods_pending)
            return str_or(doc_string(doc_first(doc_get(condition, "reasons")), "message"), NULL)
                       ? doc_first(doc_get(condition, "reasons"))
                       : condition;
    }
    return NULL;
}

/* The end of one run is not its end. */
static bool is_periodic(const struct job *job)
{
    return job->kind && job->kind->workload && job->kind->workload->schedule_path;
}

static void derive_state(struct arena *arena, struct job *job)
{
    struct job_progress progress = progress_of(job);

    if (is_deleted(job->object) && !first_pod_in(job, JOB_PREEMPTED))
        conclude(job, JOB_TERMINATING, NULL);
    else if (progress.succeeded && progress.finished)
        conclude(job, JOB_SUCCEEDED, NULL);
    else if (!is_periodic(job) && has_timed_out(job))
        return;
    else if (progress.finished)
        conclude_that(job, JOB_FAILED, str_or(progress.message, NULL));
    else if (!is_suspended(job) && !has_pods_on_nodes(job) && !is_leaving(job) &&
             !has_only_ended_pods(arena, job))
        conclude(job, JOB_PENDING, why_it_waits(job));
    if (job->state == JOB_PENDING && is_periodic(job) && !job->message && !job->pods_pending)
        job->message = "it waits for its next run";
    if (job->state == JOB_PENDING && !job->message && !job->pods_pending && job->pod_groups.count &&
        is_plain_job(job))
        job->message = JOB_PAUSE;
}

struct gpu_demand {
    total gpus;
    int64_t mib;
};

static void add_demand(struct arena *arena, struct gpu_demand *demand, const struct doc *pod,
                       int64_t count)
{
    struct resources request;
    struct fraction fraction;
    struct error ignored;

    request_of_pod(arena, pod, &request, &ignored);
    fraction_read(pod, &fraction, &ignored);
    demand->gpus +=
        (request.basic[METER_GPU] + (total)fraction.share * fraction.count / (NANO / GPU_UNIT)) *
        count;
    demand->mib = amount_clamp(demand->mib + (total)fraction.memory_mib * fraction.count * count);
}

/* What part of a GPU some memory is depends on the node, which the scheduler has looked at. */
static total gpus_by_pod_groups(const struct job *job)
{
    total sum = 0, nanos;
    struct error ignored;

    OBJECTS_EACH(group, job->pod_groups) {
        const struct doc *held =
            doc_get(doc_at(group, "status.resourcesStatus.allocated"), NVIDIA_GPU);

        if (quantity_parse(str_or(doc_scalar(held, ""), "0"), &nanos, &ignored))
            sum += nanos / (NANO / GPU_UNIT);
    }
    return sum;
}

static void derive_demand(struct arena *arena, struct job *job)
{
    const struct workload_kind *row = job->object && job->kind ? job->kind->workload : NULL;
    struct pod_templates templates = {arena};
    struct gpu_demand planned = {0}, present = {0}, held = {0};

    if (row && row->read_templates)
        row->read_templates(doc_at(job->object, row->spec_path), &templates);
    VEC_EACH(template, &templates.list)
        add_demand(arena, &planned, template->template, template->parallelism);
    OBJECTS_EACH(pod, job->pods) {
        enum job_state state = pod_state(pod);

        job->pods_running += state == JOB_RUNNING;
        job->pods_pending += state < JOB_RUNNING;
        if (state <= JOB_RUNNING || pod == job->object)
            add_demand(arena, &present, pod, 1);
        if (pod_is_on_node(pod))
            add_demand(arena, &held, pod, 1);
    }
    job->template = job->pods.count        ? job->pods.items[0]
                    : templates.list.count ? templates.list.items->template
                                           : NULL;
    job->gpus_requested = GREATER(planned.gpus, present.gpus);
    job->gpu_mib_requested = GREATER(planned.mib, present.mib);
    job->gpus_allocated = held.mib ? gpus_by_pod_groups(job) : held.gpus;
    VEC_RELEASE(&templates.list);
}

static void derive_nodes(struct arena *arena, struct job *job)
{
    SCOPED(text) struct text nodes = {0};
    SCOPED(map) struct map seen = {0};
    bool any_live = false;

    OBJECTS_EACH(pod, job->pods)
        any_live |= pod_read_phase(pod) == PHASE_LIVE;
    OBJECTS_EACH(pod, job->pods) {
        const char *node = doc_string(pod, "spec.nodeName");

        if (str_empty(node) || (any_live && !pod_is_on_node(pod)) || map_get(&seen, node))
            continue;
        map_put(&seen, node, job);
        text_printf(&nodes, "%s%s", nodes.length ? "," : "", node);
    }
    job->nodes = arena_strdup(arena, nodes.bytes);
}

static const char *type_word(enum work_class work, const char *class_name)
{
    int64_t priority;

    if (work != WORK_INTERACTIVE)
        return work == WORK_TRAINING ? "Train" : "Inference";
    return class_builtin_priority(class_name, &priority) &&
                   priority < LEAST_NON_PREEMPTIBLE_PRIORITY
               ? "Interactive-Preemptible"
               : "Interactive";
}

/* Until there is a PodGroup, the rules of grouping say what it will hold. */
static void derive_queue_and_class(struct arena *arena, struct job *job, const char *project)
{
    static const struct grouping_policy policy = {0};
    const struct doc *group = job->pod_groups.count ? job->pod_groups.items[0] : NULL;
    const struct doc *workload = job->workloads.count ? job->workloads.items[0] : NULL;
    AUTO_FREE struct pairs *labels =
        pairs_new(&(struct pair){OLD_QUEUE_LABEL, project}, project != NULL);
    SCOPED(meta) struct meta pod = {0}, owner = {0};
    const char *version = str_or(doc_string(job->object, "apiVersion"), "v1");
    struct lineage lineage = {
        {{{"v1", "Pod", job->namespace, job->name, ""}, &pod, kind_at(KIND_POD)},
         {{version, job->kind_name, job->namespace, job->name, ""}, &owner, job->kind}},
        2,
        labels,
        project,
        &policy};

    meta_read(&pod, job->template);
    meta_read(&owner, job->object);

    struct group_source source = grouping_source(arena, &lineage);
    const char *local_queue =
        str_or(doc_string(workload, "spec.queueName"), job_queue_name(job->object));

    job->by_kueue = workload || local_queue;
    job->managed = job->by_kueue || group ||
                   pod_names_scheduler(job->template, DEFAULT_SCHEDULER_NAMES) ||
                   grouping_names_queue(job->object);
    job->queue = job->by_kueue ? local_queue
                 : !job->managed
                     ? NULL
                     : str_or(doc_string(group, "spec.queue"), arena_strdup(arena, source.queue));
    job->cluster_queue = doc_string(workload, "status.admission.clusterQueue");
    job->class_name = str_or(
        doc_string(group, "spec.priorityClassName"),
        str_or(arena_strdup(arena, source.class_asked),
               str_or(doc_string(job->template, "spec.priorityClassName"), source.default_class)));
    job->work_class = work_class_of(job->class_name, source.default_class);
    job->type = type_word(job->work_class, job->class_name);
    if (job->by_kueue)
        job->class_name = workload_read_class(workload).name;
}

void job_derive(struct arena *arena, struct job *job, const char *project)
{
    derive_demand(arena, job);
    derive_nodes(arena, job);
    derive_queue_and_class(arena, job, project);
    derive_state(arena, job);
    job->user =
        str_or(meta_annotation(job->object, "user"), meta_annotation(job->template, "user"));
    job->image = doc_string(doc_first(doc_at(job->template, "spec.containers")), "image");
}

#include "jobs.h"

#include "base/duration.h"
#include "dialect/core/conditions.h"
#include "dialect/core/meta.h"
#include "format/json.h"

void jobs_submit(struct world *world, const char *name, const char *queue, int pods, int gpus,
                 int priority)
{
    world_apply(
        world, "Job", name,
        "metadata: {labels: {kueue.x-k8s.io/queue-name: %s, kueue.x-k8s.io/priority-class: p%d}}\n"
        "spec: {suspend: true, parallelism: %d, template: {spec: {containers: "
        "[{resources: {limits: {nvidia.com/gpu: %d}}}]}}}",
        queue, priority, pods, gpus);
}

static const char *name_of(const struct doc *object)
{
    return doc_string(object, "metadata.name");
}

static const char *owner_of(const struct doc *object)
{
    return doc_string(meta_owner_reference(object), "name");
}

const struct doc *jobs_workload(const struct world *world, const char *job)
{
    WORLD_EACH(workload, world, "Workload") {
        if (str_equal(owner_of(workload), job))
            return workload;
    }
    return NULL;
}

static int count_pods(const struct world *world, const char *job, bool only_bound)
{
    int count = 0;

    WORLD_EACH(pod, world, "Pod")
        count += str_equal(owner_of(pod), job) && !doc_at(pod, "metadata.deletionTimestamp") &&
                 (!only_bound || doc_at(pod, "spec.nodeName"));
    return count;
}

int jobs_running_pods(const struct world *world, const char *job)
{
    return count_pods(world, job, true);
}

static bool wants_pods(const struct doc *job)
{
    return job && !doc_bool(job, "spec.suspend", false) && !doc_at(job, "status.conditions");
}

static void add_pod(struct world *world, const struct doc *job)
{
    struct arena *arena = &world->arena;
    struct doc *pod = doc_copy(arena, doc_at(job, "spec.template"));
    struct doc *owner = doc_put_object(
        arena, doc_put_array(arena, doc_put_object(arena, pod, "metadata"), "ownerReferences"),
        NULL);
    SCOPED(text) struct text text = {0};

    doc_put_string(arena, owner, "apiVersion", "batch/v1");
    doc_put_string(arena, owner, "kind", "Job");
    doc_put_string(arena, owner, "name", name_of(job));
    doc_put_string(arena, owner, "uid", name_of(job));
    doc_put_string(arena, doc_get(pod, "spec"), "schedulerName", "allot");
    json_write(&text, pod);
    world_apply(world, "Pod",
                arena_printf(arena, "%s-%lld", name_of(job), (long long)world->version), "%s",
                text.bytes);
}

static void tend_pod(struct world *world, const struct doc *pod)
{
    const char *node = doc_string(pod, "spec.nodeName");
    int64_t gone_ms = time_at(pod, "metadata.deletionTimestamp");
    bool unwanted = owner_of(pod) && !wants_pods(world_get(world, "Job", owner_of(pod)));

    if ((gone_ms && gone_ms <= world->now_ms) ||
        (node ? !world_get(world, "Node", node) : unwanted))
        world_delete(world, "Pod", name_of(pod));
    else if (unwanted && !gone_ms)
        world_apply(world, "Pod", name_of(pod), "metadata: {deletionTimestamp: '%s'}",
                    write_time(&world->arena, world->now_ms + 30 * SECOND_MS, 3));
}

/* Returns whether it changed anything. */
static bool play(struct world *world)
{
    int64_t version = world->version;
    size_t count = world->objects.count;

    WORLD_EACH(pod, world, "Pod")
        tend_pod(world, pod);
    WORLD_EACH(workload, world, "Workload") {
        if (!world_get(world, "Job", owner_of(workload)))
            world_delete(world, "Workload", name_of(workload));
    }
    WORLD_EACH(job, world, "Job") {
        if (wants_pods(job) && !doc_at(job, "status.startTime"))
            world_apply(world, "Job", name_of(job), "status: {startTime: '%s'}",
                        write_time(&world->arena, world->now_ms, 0));
        while (wants_pods(job) &&
               count_pods(world, name_of(job), false) < doc_int(job, "spec.parallelism", 1))
            add_pod(world, job);
    }
    return version != world->version || count != world->objects.count;
}

void jobs_run(struct world *world, int64_t ms)
{
    for (int64_t end_ms = world->now_ms + ms;;
         world_run(world, LESSER(end_ms - world->now_ms, 10 * SECOND_MS))) {
        do
            world_settle(world);
        while (play(world));
        if (world->now_ms >= end_ms)
            return;
    }
}

void jobs_check_write(const struct world *world, const struct intent *intent)
{
    const struct doc *job =
        str_equal(intent->kind->name, "Job") ? world_get(world, "Job", intent->subject.name) : NULL;

    if (job && intent->result && !world->holds_back_watch &&
        doc_hash(doc_at(job, "spec.template"), NULL) !=
            doc_hash(doc_at(intent->result, "spec.template"), NULL) &&
        (!doc_bool(job, "spec.suspend", false) || doc_at(job, "status.startTime")))
        fail_msg("the template of Job %s is changed while it is frozen", intent->subject.name);
}

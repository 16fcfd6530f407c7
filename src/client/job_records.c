#include "client/records.h"

#include "dialect/core/conditions.h"
#include "dialect/core/meta.h"
#include "dialect/core/pod.h"
#include "dialect/kai/names.h"
#include "dialect/kai/time_record.h"
#include "dialect/kueue/workload_status.h"
#include "dialect/remarks.h"

static void put_age(struct arena *arena, struct doc *record, const struct doc *object,
                    int64_t now_ms)
{
    int64_t created_ms = time_at(object, "metadata.creationTimestamp");

    doc_put_string(arena, record, "created", doc_string(object, "metadata.creationTimestamp"));
    if (created_ms)
        doc_put_string(arena, record, "age", age_words(arena, now_ms - created_ms));
}

static bool is_owned_by(const struct doc *object, const struct job *job)
{
    return job->object && doc_find(doc_at(object, "metadata.ownerReferences"), "uid",
                                   doc_string(job->object, "metadata.uid"));
}

static void put_addresses(struct arena *arena, struct doc *record, const struct doc *service)
{
    const struct doc *entrance = doc_first(doc_at(service, "status.loadBalancer.ingress"));
    const char *host = str_or(doc_string(entrance, "hostname"), doc_string(entrance, "ip"));

    /* A headless one only lets the pods of a gang find each other. */
    if (str_equal(doc_string(service, "spec.clusterIP"), "None"))
        return;
    DOC_EACH(port, doc_at(service, "spec.ports")) {
        const char *number = str_or(doc_scalar(port, "port"), "");
        const char *node_port = doc_scalar(port, "nodePort");

        doc_put_string(arena, doc_ensure_array(arena, record, "services"), NULL,
                       host        ? arena_printf(arena, "%s:%s", host, number)
                       : node_port ? arena_printf(arena, "NODE:%s", node_port)
                                   : arena_printf(arena, "%s.%s:%s", object_name(service),
                                                  object_namespace(service), number));
    }
}

struct doc *job_record(struct arena *arena, const struct job *job, const struct doc *services,
                       int64_t now_ms)
{
    struct doc *record = doc_new(arena, DOC_OBJECT, NULL);
    const struct pair strings[] = {
        {"name", job->name},
        {"namespace", job->namespace},
        {"kind", job->kind_name},
        {"status", job->status},
        {"reason", job->reason},
        {"message", job->message},
        {"project", job->queue},
        {"clusterQueue", job->cluster_queue},
        {"type", job->type},
        {"priorityClass", job->class_name},
        {"user", job->user},
        {"image", job->image},
        {"commandLine", meta_annotation(job->object, "runai-cli-command")},
        {"node", job->nodes},
    };

    for (size_t i = 0; i < ARRAY_LEN(strings); i++)
        doc_put_string(arena, record, strings[i].key, strings[i].value);
    put_age(arena, record, job->object ? job->object : job->template, now_ms);
    record_put_amount(arena, record, "gpusAllocated", METER_GPU, job->gpus_allocated);
    if (job->gpu_mib_requested)
        doc_put_int(arena, record, "gpuMemoryRequested",
                    LESSER(job->gpu_mib_requested, INT32_MAX) << 20);
    else
        record_put_amount(arena, record, "gpusRequested", METER_GPU, job->gpus_requested);
    doc_put_int(arena, record, "podsRunning", job->pods_running);
    doc_put_int(arena, record, "podsPending", job->pods_pending);
    DOC_EACH(service, services) {
        if (is_owned_by(service, job))
            put_addresses(arena, record, service);
    }
    return record;
}

static void put_event(struct arena *arena, struct doc *entry, const struct doc *event,
                      int64_t now_ms)
{
    doc_put_string(arena, entry, "source",
                   arena_printf(arena, "%s/%s",
                                str_or(doc_string(event, "involvedObject.kind"), ""),
                                str_or(doc_string(event, "involvedObject.name"), "")));
    doc_put_string(arena, entry, "kind", doc_string(event, "involvedObject.kind"));
    doc_put_string(arena, entry, "type", doc_string(event, "type"));
    doc_put_string(arena, entry, "reason", doc_string(event, "reason"));
    doc_put_string(arena, entry, "time", write_time(arena, event_time_ms(event), 0));
    doc_put_string(arena, entry, "age", age_words(arena, now_ms - event_time_ms(event)));
    doc_put_string(arena, entry, "message", doc_string(event, "message"));
}

static bool tells_of_preemption(const struct doc *event)
{
    const char *reason = doc_string(event, "reason");

    return (str_equal(reason, "Preempted") || str_equal(reason, "Evict")) &&
           !str_equal(doc_string(event, "action"), "timelimit");
}

/* As Kueue counts: from each admission to the eviction or the end that followed it. */
static struct time_record time_of_workload(const struct doc *workload)
{
    const struct doc *status = doc_get(workload, "status");
    const char *end = condition_holds(status, "Finished") ? "Finished" : "Evicted";
    struct time_record time = {seconds_at(workload, "spec.maximumExecutionTimeSeconds", 0),
                               .used_ms = status_past_execution_ms(status)};

    if (!condition_holds(status, "Admitted"))
        return time;
    time.at_ms = condition_since_ms(status, "Admitted");
    time.running = !condition_holds(status, end);
    time.used_ms += time.running ? 0 : condition_since_ms(status, end) - time.at_ms;
    return time;
}

/* Work without a limit has no record, and is timed by the pods that it still has. */
static struct time_record time_of(const struct job *job)
{
    struct time_record time;

    OBJECTS_EACH(group, job->pod_groups) {
        if (time_record_read(meta_annotation(group, TIME_USED_ANNOTATION), &time))
            return time;
    }
    if (job->workloads.count)
        return time_of_workload(job->workloads.items[0]);
    time = (struct time_record){0};
    OBJECTS_EACH(pod, job->pods) {
        int64_t started_ms = pod_read_times(pod).started_ms;

        if (pod_is_on_node(pod) && started_ms && (!time.running || started_ms < time.at_ms))
            time = (struct time_record){.running = true, .at_ms = started_ms};
    }
    return time;
}

static void put_time(struct arena *arena, struct doc *record, const struct job *job, int64_t now_ms)
{
    struct time_record time = time_of(job);
    int64_t used_ms = time_record_used_ms(&time, now_ms);
    int64_t limit_ms = time.limit_ms;

    if (job->by_kueue)
        limit_ms = time_limit_shorter(
            limit_ms, text_duration(meta_annotation(job->object, TIME_LIMIT_ANNOTATION), 0));
    if (limit_ms > 0)
        doc_put_string(arena, record, "timeLimit", duration_words(arena, limit_ms));
    if (limit_ms > 0 && time.source == LIMIT_OF_PROJECT)
        doc_put_string(arena, record, "timeLimitSetBy", "its project");
    if (used_ms || time.running)
        doc_put_string(arena, record, "timeRun", duration_words(arena, used_ms));
}

void job_record_add_details(struct arena *arena, struct doc *record, const struct job *job,
                            struct objects events, int64_t now_ms)
{
    put_time(arena, record, job, now_ms);

    struct doc *pods = doc_put_array(arena, record, "pods");
    struct doc *list = doc_put_array(arena, record, "events");

    OBJECTS_EACH(pod, job->pods) {
        struct doc *entry = doc_put_object(arena, pods, NULL);

        doc_put_string(arena, entry, "name", object_name(pod));
        doc_put_string(arena, entry, "status", pod_status_word(pod));
        doc_put_string(arena, entry, "node", str_or(doc_string(pod, "spec.nodeName"), NULL));
        put_age(arena, entry, pod, now_ms);
    }
    /* A Workload remembers for longer than events last. */
    OBJECTS_EACH(workload, job->workloads) {
        doc_put_string(
            arena, record, "lastPreemption",
            doc_string(condition_find(doc_get(workload, "status"), "Preempted"), "message"));
    }
    OBJECTS_EACH(event, events) {
        put_event(arena, doc_put_object(arena, list, NULL), event, now_ms);
        if (tells_of_preemption(event))
            doc_put_string(arena, record, "lastPreemption", doc_string(event, "message"));
    }
}

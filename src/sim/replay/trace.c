#include "sim/replay/trace.h"

#include "base/unicode.h"

#include <ctype.h>

/* Unless a spec says otherwise, only a node's GPUs run out. */
#define AMPLE_MILLICORES ((int64_t)1024 * CPU_UNIT)
#define AMPLE_MEMORY_BYTES ((int64_t)16 << 40)
/* Seconds that count to 2001 or later are taken for Unix time. */
#define UNIX_TIMES_FROM_MS (1000000000 * SECOND_MS)

enum {
    LONGEST_QUEUE_NAME_BYTES = 253
};

static const char *keep(struct trace *trace, const char *string)
{
    return arena_strdup(&trace->arena, str_or(string, NULL));
}

static struct trace_queue *queue_named(struct trace *trace, const char *name, struct error *err)
{
    struct trace_queue *queue = map_get(&trace->queues_by_name, name);

    if (queue)
        return queue;
    if (strlen(name) > LONGEST_QUEUE_NAME_BYTES || !str_is_printable(name)) {
        error_set(err, "expected a queue's name of up to %d printable bytes, got '%.64s'",
                  LONGEST_QUEUE_NAME_BYTES, name);
        return NULL;
    }
    if (trace->queues.count == TRACE_MAX_QUEUES) {
        error_set(err, "it takes the trace past the limit of %d queues", TRACE_MAX_QUEUES);
        return NULL;
    }
    queue = ARENA_NEW(&trace->arena, struct trace_queue, 1);
    queue->name = arena_strdup(&trace->arena, name);
    map_put(&trace->queues_by_name, queue->name, queue);
    VEC_PUSH(&trace->queues, queue);
    return queue;
}

bool trace_add_job(struct trace *trace, struct trace_job job, const char *queue, struct error *err)
{
    trace->pods += job.pods;
    if (trace->jobs.count == TRACE_MAX_JOBS || trace->pods > TRACE_MAX_PODS)
        return error_set(err, "it takes the trace past the limit of %d jobs or %d pods",
                         TRACE_MAX_JOBS, TRACE_MAX_PODS);
    job.queue = queue_named(trace, queue, err);
    if (!job.queue)
        return false;
    job.queue->gpu_ms += (double)trace_job_gpus(&job) * (double)job.run_ms;
    job.queue->largest_gpus = GREATER(job.queue->largest_gpus, trace_job_gpus(&job));
    job.name = keep(trace, job.name);
    job.namespace = keep(trace, job.namespace);
    job.class = keep(trace, job.class);
    job.model = keep(trace, job.model);
    job.order = trace->jobs.count;
    VEC_PUSH(&trace->jobs, job);
    return true;
}

bool trace_add_nodes(struct trace *trace, struct trace_nodes nodes, struct error *err)
{
    if (nodes.count > TRACE_MAX_NODES - trace->node_count)
        return error_set(err, "it takes the cluster past the limit of %d nodes", TRACE_MAX_NODES);
    trace->node_count += nodes.count;
    nodes.name = keep(trace, nodes.name);
    nodes.model = keep(trace, nodes.model);
    VEC_PUSH(&trace->nodes, nodes);
    return true;
}

bool trace_parse_amount(const char *text, int64_t per_unit, int64_t *amount, struct error *err)
{
    total nanos;

    if (!quantity_parse(text, &nanos, err))
        return false;
    if (nanos < 0)
        return error_set(err, "expected an amount of 0 or more, got '%.64s'", text);
    return amount_from_nanos(nanos, per_unit, amount) ||
           error_set(err, "the amount '%.64s' is too large", text);
}

static bool read_node_detail(struct trace_nodes *nodes, char *detail, struct error *err)
{
    const char *key = strsep(&detail, "=");

    if (detail && str_equal(key, "cpu"))
        return trace_parse_amount(detail, CPU_UNIT, &nodes->millicores, err);
    if (detail && str_equal(key, "memory"))
        return trace_parse_amount(detail, 1, &nodes->memory_bytes, err);
    if (!detail || !str_equal(key, "model"))
        return error_set(err, "expected cpu=, memory= or model=, got '%.64s'", key);
    nodes->model = detail;
    return true;
}

bool trace_add_node_spec(struct trace *trace, const char *spec, struct error *err)
{
    struct trace_nodes nodes = {.millicores = AMPLE_MILLICORES, .memory_bytes = AMPLE_MEMORY_BYTES};
    char *details = arena_strdup(&trace->arena, spec);
    char *gpus = strsep(&details, ",");
    const char *count = strsep(&gpus, "xX");

    if (!str_to_int64(count, &nodes.count) || !str_to_int64(gpus, &nodes.gpus) || nodes.count < 1 ||
        nodes.gpus < 0 || nodes.gpus > TRACE_MAX_GPUS)
        return error_set(err, "expected nodes x GPUs (up to %d), such as 176x8, got '%.64s'",
                         TRACE_MAX_GPUS, spec);
    nodes.gpus *= GPU_UNIT;
    while (details) {
        if (!read_node_detail(&nodes, strsep(&details, ","), err))
            return false;
    }
    return trace_add_nodes(trace, nodes, err);
}

static int by_submission(const void *left, const void *right)
{
    const struct trace_job *a = left, *b = right;

    return a->submit_ms != b->submit_ms ? COMPARE(a->submit_ms, b->submit_ms)
                                        : COMPARE(a->order, b->order);
}

static int by_name(const void *a, const void *b)
{
    return strverscmp((*(struct trace_queue *const *)a)->name,
                      (*(struct trace_queue *const *)b)->name);
}

static void note_lookalike_queues(struct trace *trace)
{
    SCOPED(map) struct map seen = {0};

    VEC_EACH(queue, &trace->queues) {
        char *plain = arena_strdup(&trace->arena, (*queue)->name);

        for (size_t end = strlen(plain); end && plain[end - 1] == '.'; end--)
            plain[end - 1] = '\0';
        for (char *at = plain; *at; at++)
            *at = (char)tolower((unsigned char)*at);

        const struct trace_queue *twin = map_get(&seen, plain);

        if (twin)
            VEC_PUSH(&trace->notes, arena_printf(&trace->arena, "'%s' and '%s' count as two queues",
                                                 twin->name, (*queue)->name));
        else
            map_put(&seen, plain, *queue);
    }
}

void trace_finish(struct trace *trace)
{
    VEC_SORT(&trace->jobs, by_submission);
    VEC_SORT(&trace->queues, by_name);
    for (uint32_t i = 0; i < trace->queues.count; i++)
        trace->queues.items[i]->index = i;
    note_lookalike_queues(trace);

    int64_t first_ms = trace->jobs.count ? trace->jobs.items[0].submit_ms : 0;

    if (trace->dated || first_ms >= UNIX_TIMES_FROM_MS) {
        VEC_EACH(job, &trace->jobs)
            job->submit_ms -= first_ms;
    }
}

void trace_release(struct trace *trace)
{
    VEC_RELEASE(&trace->jobs);
    VEC_RELEASE(&trace->queues);
    VEC_RELEASE(&trace->nodes);
    VEC_RELEASE(&trace->files);
    VEC_RELEASE(&trace->notes);
    map_release(&trace->queues_by_name);
    arena_release(&trace->arena);
}

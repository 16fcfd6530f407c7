/* trace.h - the jobs and nodes of a set of CSV files; docs/traces.md has their columns. GPUs are in
 * the engine's unit. */
#pragma once

#include "base/arena.h"
#include "base/duration.h"
#include "base/map.h"
#include "engine/resources.h"

enum {
    TRACE_MAX_JOBS = 1000000,
    TRACE_MAX_PODS = 2000000,
    TRACE_MAX_GANG = 10000,
    TRACE_MAX_QUEUES = 2000,
    TRACE_MAX_NODES = 20000,
    TRACE_MAX_GPUS = 1024 /* of a pod or a node */
};

#define NO_PRIORITY INT64_MIN

struct trace_queue {
    const char *name;
    uint32_t index; /* by name, once the trace is finished */
    double gpu_ms;
    int64_t largest_gpus; /* of its jobs */
};

struct trace_job {
    const char *name, *namespace, *class, *model; /* each may be NULL */
    const char *file;
    uint32_t line, order;
    struct trace_queue *queue;
    int64_t submit_ms, run_ms;
    int64_t limit_ms; /* or 0 */
    int64_t priority;
    int64_t pods, gpus, millicores, memory_bytes; /* the last three for each pod */
};

struct trace_nodes {
    const char *name, *model; /* either may be NULL */
    int64_t count, gpus, millicores, memory_bytes;
};

/* Zeroed, it is empty. */
struct trace {
    struct arena arena;
    VEC(struct trace_job) jobs;
    VEC(struct trace_queue *) queues;
    VEC(struct trace_nodes) nodes;
    VEC(const char *) files;
    VEC(const char *) notes; /* what the reader assumed or skipped */
    struct map queues_by_name;
    int64_t pods, node_count;
    bool dated, undated; /* some submission is a date; some is not */
};

/* Adds a file of any known format; "-" is standard input. */
bool trace_load(struct trace *trace, const char *path, struct error *err);
/* Adds nodes written "176x8", which may go on ",cpu=96,memory=1Ti,model=A100". */
bool trace_add_node_spec(struct trace *trace, const char *spec, struct error *err);
/* Sorts the jobs by submission and the queues by name. Dates become times from the first. */
void trace_finish(struct trace *trace);
void trace_release(struct trace *trace);

/* For the formats. They copy the strings, and keep to the limits. */
bool trace_add_job(struct trace *trace, struct trace_job job, const char *queue, struct error *err);
bool trace_add_nodes(struct trace *trace, struct trace_nodes nodes, struct error *err);
/* A quantity in steps of 1 / per_unit. */
bool trace_parse_amount(const char *text, int64_t per_unit, int64_t *amount, struct error *err);

static inline int64_t trace_job_gpus(const struct trace_job *job)
{
    return job->pods * job->gpus;
}

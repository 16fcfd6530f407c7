/* replay.h - a trace played through the simulator under one policy, and what came of it.
 *
 * Each job becomes a batch Job when it arrives, and is forgotten when it ends. Its duration is in
 * no object, so nothing that decides can see it. docs/traces.md defines the measures. */
#pragma once

#include "sim/manifests.h"
#include "sim/replay/trace.h"

enum arrangement {
    ARRANGE_QUEUES,     /* as given */
    ARRANGE_PARTITIONS, /* no queue goes beyond its quota */
    ARRANGE_ONE_LINE    /* no job starts before an earlier one */
};

struct replay_policy {
    const char *name, *summary;
    enum arrangement arrangement;
    const char *shard_spec;    /* JSON that is merged into the default shard's; or NULL */
    struct manifests *overlay; /* given after the others; or NULL */
};

/* Ends with a zeroed one. */
extern const struct replay_policy replay_policies[];

/* Of the queues that no manifest defines. */
enum quota_rule {
    QUOTAS_BY_GPU_HOURS,
    QUOTAS_EQUAL,
    QUOTAS_NONE
};

struct replay_options {
    int64_t until_ms;      /* or NEVER */
    int64_t checkpoint_ms; /* or NEVER: an evicted job starts over */
    enum quota_rule quotas;
    bool check;
    /* Called now and then. May be NULL. */
    void (*progress)(void *context, size_t ended, size_t jobs, int64_t now_ms);
    void *context;
};

enum {
    REPLAY_SIZES = 7,
    REPLAY_MOMENTS = 512,
    REPLAY_EVICTION_REASONS = 7
};

extern const char *const replay_size_names[REPLAY_SIZES];
extern const char *const replay_eviction_reasons[REPLAY_EVICTION_REASONS];

/* Of all jobs, or of those of a queue or of a size. */
struct replay_group {
    int64_t jobs, finished, timed_out, stuck; /* the others were cut short with the run */
    int64_t evictions;
    int64_t median_wait_ms, p95_wait_ms, longest_wait_ms, mean_wait_ms;
    int64_t mean_delay_ms; /* waits and lost work together */
    double gpu_hours, lost_gpu_hours;
};

struct replay_queue {
    struct replay_group group;
    double quota;
    double fair_gpu_hours, quota_kept;
};

/* Means over one step of time. */
struct replay_moment {
    double used_gpus, waiting_gpus;
};

struct replay_result {
    struct arena arena;
    const struct replay_policy *policy;
    int64_t start_ms, end_ms;
    size_t nodes;
    double gpus; /* the most that the cluster had */
    double utilisation, arrival_utilisation, fairness, quota_kept;
    struct replay_group all, sizes[REPLAY_SIZES];
    struct replay_queue *queues; /* as in the trace */
    int64_t evictions_by_reason[REPLAY_EVICTION_REASONS];
    int64_t wait_percentiles_ms[101];
    struct replay_moment moments[REPLAY_MOMENTS];
    size_t moment_count;
    int64_t step_ms;
    struct findings warnings;
};

/* `result` is zeroed before, and released after, whether or not it succeeds. */
bool replay_run(const struct trace *trace, struct manifests *manifests,
                const struct replay_policy *policy, const struct replay_options *options,
                struct replay_result *result, struct error *err);
void replay_result_release(struct replay_result *result);

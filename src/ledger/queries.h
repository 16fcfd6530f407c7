/* queries.h - questions to a ledger. Runs are cut at the edges of the period. Results lie in the
 * arena. Each fails if the ledger cannot be read. */
#pragma once

#include "ledger/ledger.h"

struct period {
    int64_t from_ms, to_ms; /* the end is not in it */
};

struct selection {
    struct period period;
    const char *namespace, *queue; /* NULL for any */
};

enum usage_key {
    USAGE_QUEUE,
    USAGE_NAMESPACE,
    USAGE_USER,
    USAGE_MODEL,
    USAGE_WORKLOAD,
    USAGE_OUTCOME,
    USAGE_KEY_COUNT
};

extern const char *const usage_key_names[USAGE_KEY_COUNT];

struct usage_row {
    const char *keys[USAGE_KEY_COUNT], *queue_kind; /* "" unless it is grouped by them */
    double gpu_hours, borrowed_gpu_hours, cpu_hours;
    int64_t runs, jobs, evictions;
};

struct usage_gap {
    struct period period;
    const char *reason;
    bool open; /* it goes on */
};

struct usage_series {
    const char *queue, *queue_kind;
    double *gpus; /* the mean of each step */
};

/* The pods of one job that were evicted together. */
struct past_eviction {
    int64_t time_ms, pods;
    double gpus;
    const char *job, *namespace, *workload, *queue, *queue_kind;
    const char *outcome, *cause, *claimant, *note;
};

/* All the runs of one job, as a gang that holds as many GPU-hours without a break. */
struct past_job {
    const char *namespace, *workload, *user, *queue, *model;
    int64_t submitted_ms, duration_ms, pods;
    int64_t gpus, millicores, memory_bytes; /* of each pod */
    int64_t priority;
    bool preemptible;
};

struct ledger_answer {
    struct arena arena;
    VEC(struct usage_row) rows;
    struct usage_row total;
    VEC(struct usage_gap) gaps;
    VEC(struct usage_series) series;
    VEC(struct past_eviction) evictions;
    VEC(struct past_job) jobs;
};

void ledger_answer_release(struct ledger_answer *answer);

/* `keys` has a bit for each that it is grouped by. The largest row comes first. */
bool ledger_find_usage(const struct ledger_view *view, const struct selection *selection,
                       unsigned keys, struct ledger_answer *answer, struct error *err);
bool ledger_find_gaps(const struct ledger_view *view, struct period period,
                      struct ledger_answer *answer, struct error *err);
/* In that many equal steps, for each queue that held GPUs. */
bool ledger_find_series(const struct ledger_view *view, const struct selection *selection,
                        int64_t steps, struct ledger_answer *answer, struct error *err);
/* The latest first. */
bool ledger_find_evictions(const struct ledger_view *view, int64_t most,
                           struct ledger_answer *answer, struct error *err);
/* In the order of their submission. */
bool ledger_find_jobs(const struct ledger_view *view, const struct selection *selection,
                      struct ledger_answer *answer, struct error *err);

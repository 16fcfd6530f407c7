/* Past runs as the jobs of a trace. A job's pods are the most that ran at once, less those without
 * GPUs beside some with, and those that were only leaving after an eviction. */
#include "base/text.h"
#include "ledger/stretches.h"

struct edge {
    int64_t at_ms, change;
};

struct tally {
    struct past_job job; /* with the largest of each amount */
    double weighted_ms;  /* by GPUs, if it has any */
    int64_t last_ms;
    VEC(struct edge) edges;
};

static void tally_add(struct arena *arena, struct tally *tally, const struct stretch *stretch)
{
    const struct run_record *run = &stretch->run;
    struct past_job *job = &tally->job;
    int64_t left_ms = stretch->evicted_ms ? stretch->evicted_ms : stretch->until_ms;

    if (job->gpus && !run->gpus)
        return;
    if (!tally->edges.count || (run->gpus && !job->gpus)) {
        VEC_RELEASE(&tally->edges);
        *tally = (struct tally){{arena_strdup(arena, run->namespace),
                                 arena_strdup(arena, run->workload), arena_strdup(arena, run->user),
                                 "", arena_strdup(arena, run->model), run->submitted_ms}};
    }
    if (stretch->since_ms >= tally->last_ms) {
        tally->last_ms = stretch->since_ms;
        job->queue =
            str_equal(job->queue, run->queue) ? job->queue : arena_strdup(arena, run->queue);
        job->priority = run->priority;
        job->preemptible = run->preemptible;
    }
    job->model = str_equal(job->model, run->model) ? job->model : "";
    job->submitted_ms = LESSER(job->submitted_ms, run->submitted_ms);
    job->gpus = GREATER(job->gpus, run->gpus);
    job->millicores = GREATER(job->millicores, run->millicores);
    job->memory_bytes = GREATER(job->memory_bytes, run->memory_bytes);
    tally->weighted_ms +=
        (double)(stretch->until_ms - stretch->since_ms) * (double)GREATER(run->gpus, 1);
    left_ms = LESSER(left_ms, stretch->until_ms);
    VEC_PUSH(&tally->edges, (struct edge){stretch->since_ms, 1});
    VEC_PUSH(&tally->edges, (struct edge){GREATER(left_ms, stretch->since_ms), -1});
}

static int compare_edges(const void *a_edge, const void *b_edge)
{
    const struct edge *a = a_edge, *b = b_edge;

    return a->at_ms != b->at_ms ? COMPARE(a->at_ms, b->at_ms) : COMPARE(a->change, b->change);
}

/* A trace has whole GPUs or a part of one, so a pod with parts of several becomes several. */
static void split_pods(struct past_job *job)
{
    int64_t parts = job->gpus % RUN_GPU_UNIT ? job->gpus / RUN_GPU_UNIT + 1 : 1;

    job->pods *= parts;
    job->gpus /= parts;
    job->millicores /= parts;
    job->memory_bytes /= parts;
}

static struct past_job tally_finish(struct tally *tally, struct period period)
{
    struct past_job job = tally->job;
    int64_t running = 0;

    job.pods = 1;
    VEC_SORT(&tally->edges, compare_edges);
    VEC_EACH(edge, &tally->edges) {
        running += edge->change;
        job.pods = GREATER(job.pods, running);
    }
    VEC_RELEASE(&tally->edges);
    job.submitted_ms = GREATER(job.submitted_ms, period.from_ms);
    job.duration_ms = (int64_t)(tally->weighted_ms / (double)GREATER(job.gpus, 1)) / job.pods;
    job.duration_ms = GREATER(job.duration_ms, 1);
    split_pods(&job);
    return job;
}

static int compare_jobs(const void *a_job, const void *b_job)
{
    const struct past_job *a = a_job, *b = b_job;
    int order = COMPARE(a->submitted_ms, b->submitted_ms);

    order = order ? order : strcmp(a->namespace, b->namespace);
    order = order ? order : strcmp(a->workload, b->workload);
    return order ? order : COMPARE(a->duration_ms, b->duration_ms);
}

bool ledger_find_jobs(const struct ledger_view *view, const struct selection *selection,
                      struct ledger_answer *answer, struct error *err)
{
    SCOPED(map) struct map tallies = {0};
    sqlite3_stmt *rows = stretches_open(view, selection);
    struct stretch stretch;
    bool room = true;

    while (room && stretches_next(view, rows, &stretch)) {
        struct tally *tally = map_get(&tallies, stretch.run.job);

        if (stretch.since_ms == stretch.until_ms)
            continue;
        if (!tally) {
            tally = ARENA_NEW(&answer->arena, struct tally, 1);
            map_put(&tallies, arena_strdup(&answer->arena, stretch.run.job), tally);
        }
        tally_add(&answer->arena, tally, &stretch);
        room = stretches_check_room(rows, tallies.count, err);
    }
    MAP_EACH(tally, &tallies, struct tally)
        VEC_PUSH(&answer->jobs, tally_finish(tally, selection->period));
    VEC_SORT(&answer->jobs, compare_jobs);
    return room && view_check(view, err);
}

/* The measures of a replay that has stopped. */
#include "sim/replay/player.h"

#include <assert.h>

const char *const replay_size_names[REPLAY_SIZES] = {"none", "under 1", "1",      "2-4",
                                                     "5-8",  "9-32",    "over 32"};

struct sample {
    struct replay_group *group;
    int64_t wait_ms;
    const struct play *play;
};

static size_t size_of(int64_t gpus)
{
    static const double largest[REPLAY_SIZES - 1] = {
        0, GPU_UNIT - 1, GPU_UNIT, 4 * GPU_UNIT, 8 * GPU_UNIT, 32 * GPU_UNIT};
    size_t size = 0;

    while (size < ARRAY_LEN(largest) && (double)gpus > largest[size])
        size++;
    return size;
}

static double gpu_hours(double sum)
{
    return sum / GPU_UNIT / (double)HOUR_MS;
}

static double ratio(double part, double whole, double fallback)
{
    return whole > 0 ? part / whole : fallback;
}

static void count_job(const struct player *player, struct replay_group *group,
                      const struct play *play)
{
    double gpus = (double)trace_job_gpus(play_job(player, play));

    group->jobs++;
    group->finished += play->state == PLAY_FINISHED;
    group->timed_out += play->state == PLAY_TIMED_OUT;
    group->stuck += play->state == PLAY_STUCK;
    group->evictions += play->evictions;
    group->gpu_hours += gpu_hours(gpus * (double)play->ran_ms);
    group->lost_gpu_hours += gpu_hours(gpus * (double)play->lost_ms);
}

static int by_group_and_wait(const void *left, const void *right)
{
    const struct sample *a = left, *b = right;

    return a->group != b->group ? COMPARE((uintptr_t)a->group, (uintptr_t)b->group)
                                : COMPARE(a->wait_ms, b->wait_ms);
}

/* By nearest rank: the least wait that so many of a hundred jobs do not exceed. */
static int64_t percentile(const struct sample *sorted, size_t count, size_t percent)
{
    return sorted[GREATER((count * percent + 99) / 100, 1) - 1].wait_ms;
}

static void measure_waits(struct replay_result *result, const struct sample *sorted, size_t count)
{
    struct replay_group *group = sorted->group;
    int64_t waited_ms = 0, lost_ms = 0;

    assert(count > 0);
    for (size_t i = 0; i < count; i++) {
        waited_ms += sorted[i].wait_ms;
        lost_ms += sorted[i].play->lost_ms;
    }
    group->median_wait_ms = percentile(sorted, count, 50);
    group->p95_wait_ms = percentile(sorted, count, 95);
    group->longest_wait_ms = percentile(sorted, count, 100);
    group->mean_wait_ms = waited_ms / (int64_t)count;
    group->mean_delay_ms = (waited_ms + lost_ms) / (int64_t)count;
    for (size_t i = 0; group == &result->all && i < ARRAY_LEN(result->wait_percentiles_ms); i++)
        result->wait_percentiles_ms[i] = percentile(sorted, count, i);
}

static void measure_jobs(const struct player *player)
{
    struct replay_result *result = player->result;
    VEC(struct sample) samples = {0};

    for (const struct play *play = player->plays; play < player->plays + player->arrived; play++) {
        const struct trace_job *job = play_job(player, play);
        struct replay_group *groups[] = {&result->all, &result->sizes[size_of(trace_job_gpus(job))],
                                         &result->queues[job->queue->index].group};

        for (size_t i = 0; i < ARRAY_LEN(groups); i++) {
            count_job(player, groups[i], play);
            if (play->state != PLAY_STUCK)
                VEC_PUSH(&samples, {groups[i], play->waited_ms, play});
        }
    }
    VEC_SORT(&samples, by_group_and_wait);
    for (size_t first = 0, end = 1; first < samples.count; end++) {
        if (end == samples.count || samples.items[end].group != samples.items[first].group) {
            measure_waits(result, samples.items + first, end - first);
            first = end;
        }
    }
    VEC_RELEASE(&samples);
}

/* Jain's index, (sum of x)^2 / (n * sum of x^2), where x is what a queue held over its fair share.
 * Two queues with x of 1.5 and 0.5 give 0.8. */
static void measure_fairness(const struct player *player)
{
    struct replay_result *result = player->result;
    double sum = 0, squares = 0, count = 0, owed = 0, kept = 0;

    for (size_t i = 0; i < player->trace->queues.count; i++) {
        const struct tenant *tenant = &player->tenants[i];
        struct replay_queue *queue = &result->queues[i];

        queue->quota = (double)tenant->allowance.quota / GPU_UNIT;
        queue->fair_gpu_hours = gpu_hours(tenant->fair_sum);
        queue->quota_kept = ratio(tenant->kept_sum, tenant->owed_sum, 1);
        owed += tenant->owed_sum;
        kept += tenant->kept_sum;

        double x = ratio(queue->group.gpu_hours, queue->fair_gpu_hours, 0);

        sum += x;
        squares += x * x;
        count += queue->fair_gpu_hours > 0;
    }
    result->fairness = ratio(sum * sum, count * squares, 1);
    result->quota_kept = ratio(kept, owed, 1);
}

void results_fill(const struct player *player)
{
    struct replay_result *result = player->result;

    result->end_ms = GREATER(player->tallied_ms, result->start_ms);
    result->queues = ARENA_NEW(&result->arena, struct replay_queue, player->trace->queues.count);
    result->utilisation = ratio(player->used_sum, player->capacity_sum, 0);
    result->arrival_utilisation =
        ratio(player->arrival_used_sum, player->arrival_capacity_sum, result->utilisation);
    measure_jobs(player);
    measure_fairness(player);
    for (int64_t left_ms = result->end_ms - result->start_ms; left_ms > 0;
         left_ms -= result->step_ms) {
        struct replay_moment *moment = &result->moments[result->moment_count++];
        double scale = (double)LESSER(left_ms, result->step_ms) * GPU_UNIT;

        *moment = (struct replay_moment){moment->used_gpus / scale, moment->waiting_gpus / scale};
    }
}

void replay_result_release(struct replay_result *result)
{
    findings_release(&result->warnings);
    arena_release(&result->arena);
}

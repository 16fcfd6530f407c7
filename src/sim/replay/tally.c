/* Sums over time: of use, and of what each queue was due. The fair share is worked out here, from
 * quotas, weights and demand alone, so that it is one yardstick for every policy. */
#include "sim/replay/player.h"

void tally_count(struct player *player, const struct play *play, int sign)
{
    const struct trace_job *job = play_job(player, play);
    struct tenant *tenant = &player->tenants[job->queue->index];
    int64_t gpus = sign * trace_job_gpus(job);

    if (play->state == PLAY_RUNNING) {
        tenant->running += gpus;
        player->running += gpus;
    } else if (play->state == PLAY_WAITING) {
        tenant->waiting += gpus;
        player->waiting += gpus;
    }
    if (tenant->running || tenant->waiting)
        list_add(&player->active_tenants, &tenant->active);
    else
        list_remove(&tenant->active);
}

static double demand_of(const struct tenant *tenant)
{
    return (double)LESSER(tenant->running + tenant->waiting, tenant->allowance.limit);
}

static double owed_to(const struct tenant *tenant)
{
    return LESSER(demand_of(tenant), (double)tenant->allowance.quota);
}

static double weight_of(const struct tenant *tenant)
{
    return tenant->fair < demand_of(tenant) ? (double)GREATER(tenant->allowance.weight, 1) : 0;
}

/* Quotas first, and then the surplus by weight; what one does not want is offered to the others. */
static void divide(struct player *player)
{
    double left = (double)player->capacity;

    LIST_EACH(tenant, &player->active_tenants, struct tenant, active) {
        tenant->fair = owed_to(tenant);
        left -= tenant->fair;
    }
    while (left >= 1) {
        double offered = left, weights = 0;

        LIST_EACH(tenant, &player->active_tenants, struct tenant, active)
            weights += weight_of(tenant);
        if (weights <= 0)
            return;
        LIST_EACH(tenant, &player->active_tenants, struct tenant, active) {
            double fair =
                LESSER(demand_of(tenant), tenant->fair + offered * weight_of(tenant) / weights);

            left -= fair - tenant->fair;
            tenant->fair = fair;
        }
    }
}

/* The length of the run is not known, so the steps double whenever they run out. */
static void widen_steps(struct replay_result *result)
{
    struct replay_moment *moments = result->moments;

    for (size_t i = 0; i < REPLAY_MOMENTS / 2; i++)
        moments[i] =
            (struct replay_moment){moments[2 * i].used_gpus + moments[2 * i + 1].used_gpus,
                                   moments[2 * i].waiting_gpus + moments[2 * i + 1].waiting_gpus};
    memset(moments + REPLAY_MOMENTS / 2, 0, sizeof(result->moments) / 2);
    result->step_ms *= 2;
}

/* Until results_fill, the moments hold sums. Times are from the first arrival. */
static void add_moments(const struct player *player, int64_t from_ms, int64_t to_ms)
{
    struct replay_result *result = player->result;

    while (to_ms > REPLAY_MOMENTS * result->step_ms)
        widen_steps(result);
    while (from_ms < to_ms) {
        int64_t step = from_ms / result->step_ms;
        int64_t span_ms = LESSER(to_ms, (step + 1) * result->step_ms) - from_ms;

        result->moments[step].used_gpus += (double)player->running * (double)span_ms;
        result->moments[step].waiting_gpus += (double)player->waiting * (double)span_ms;
        from_ms += span_ms;
    }
}

static void add_span(struct player *player, int64_t from_ms, int64_t to_ms)
{
    double span_ms = (double)(to_ms - from_ms);

    player->capacity_sum += (double)player->capacity * span_ms;
    player->used_sum += (double)player->running * span_ms;
    if (player->arrived < player->trace->jobs.count) {
        player->arrival_capacity_sum = player->capacity_sum;
        player->arrival_used_sum = player->used_sum;
    }
    divide(player);
    LIST_EACH(tenant, &player->active_tenants, struct tenant, active) {
        tenant->fair_sum += tenant->fair * span_ms;
        tenant->owed_sum += owed_to(tenant) * span_ms;
        tenant->kept_sum += LESSER(owed_to(tenant), (double)tenant->running) * span_ms;
    }
    add_moments(player, from_ms - player->result->start_ms, to_ms - player->result->start_ms);
}

void tally_advance(struct player *player)
{
    struct sim *sim = player->sim;
    struct replay_result *result = player->result;

    if (sim->nodes_changed) {
        struct cluster_view cluster = shards_view_cluster(sim->shards);

        sim->nodes_changed = false;
        player->capacity = amount_clamp(cluster.gpus);
        result->nodes = GREATER(result->nodes, cluster.nodes);
        result->gpus = GREATER(result->gpus, (double)player->capacity / GPU_UNIT);
    }
    if (player->arrived && sim->now_ms > player->tallied_ms)
        add_span(player, player->tallied_ms, sim->now_ms);
    player->tallied_ms = sim->now_ms;
}

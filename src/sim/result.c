#include "sim/world.h"

struct sim_result sim_result_of(struct sim *sim)
{
    static const char *const phases[] = {"Pending", "Running", "Terminating", "Succeeded",
                                         "Failed"};
    struct sim_result result = {.cluster = shards_view_cluster(sim->shards)};

    result.queues = shards_view_queues(sim->shards, &result.arena, &result.queue_count);
    result.admissions = shards_view_admissions(sim->shards, &result.arena, &result.admission_count);
    result.pods = ARENA_NEW(&result.arena, struct pod_result, sim->pods.count);
    LIST_EACH(pod, &sim->pods, struct sim_object, listed) {
        struct pod_view view =
            shards_view_pod(sim->shards, &result.arena, pod->namespace, pod->name);

        if (!view.ours && pod->phase == SIM_PENDING) {
            view.reason = "OtherScheduler";
            view.message = arena_printf(
                &result.arena, "its schedulerName is '%s', and only allot is simulated",
                str_or(doc_string(pod->doc, "spec.schedulerName"), "default-scheduler"));
        }
        if (!view.workload)
            view.workload = pod->owner ? pod->owner->name : pod->name;
        result.pods[result.pod_count++] = (struct pod_result){pod, view, phases[pod->phase]};
        result.by_phase[pod->phase]++;
    }
    return result;
}

void sim_result_release(struct sim_result *result)
{
    arena_release(&result->arena);
}

static total gpu_time_at(const struct gpu_time *time, int64_t now_ms)
{
    return time->sum + time->gpus * (now_ms - time->since_ms);
}

void sim_account(struct sim *sim)
{
    for (const struct queue *queue; (queue = shards_next_changed_queue(sim->shards));) {
        struct gpu_time *time = map_get(&sim->gpu_times, queue->key);

        if (!time) {
            time = ARENA_NEW(&sim->arena, struct gpu_time, 1);
            map_put(&sim->gpu_times, arena_strdup(&sim->arena, queue->key), time);
        }
        *time =
            (struct gpu_time){gpu_time_at(time, sim->now_ms),
                              amount_clamp(queue->usage.meters[METER_GPU].allocated), sim->now_ms};
    }
}

double sim_gpu_hours(const struct sim *sim, const struct queue *queue)
{
    const struct gpu_time *time = map_get(&sim->gpu_times, queue->key);

    return time ? (double)gpu_time_at(time, sim->now_ms) / GPU_UNIT / (double)HOUR_MS : 0;
}

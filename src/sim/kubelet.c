/* The simulated kubelets: a bound pod runs at once, succeeds after its run time or fails at its
 * deadline, and when deleted keeps its room for its grace period. */
#include "dialect/core/pod.h"
#include "dialect/kai/names.h"
#include "sim/world.h"

static void finish(struct sim *sim, struct alarm *alarm)
{
    struct sim_object *pod = CONTAINER_OF(alarm, struct sim_object, timer);

    sim_record(sim, "finish", pod);
    pod->phase = sim->now_ms - pod->started_ms >= pod->run_ms ? SIM_SUCCEEDED : SIM_FAILED;
    VEC_LAST(&sim->events).reason = pod->phase == SIM_FAILED ? "DeadlineExceeded" : NULL;
    controller_pod_ended(sim, pod, true);
    sim_publish(sim, pod);
}

static void run_since(struct sim *sim, struct sim_object *pod, const char *node, int64_t started_ms)
{
    int64_t deadline_ms =
        started_ms < 0 && resumption_is_brief(sim) ? 0 : pod_read_times(pod->doc).deadline_ms;
    int64_t lasts_ms = deadline_ms ? LESSER(deadline_ms, pod->run_ms) : pod->run_ms;

    pod->phase = SIM_RUNNING;
    pod->node = node;
    pod->started_ms = started_ms;
    if (lasts_ms != NEVER && !sim->options.all_at_once)
        alarm_set(sim, &pod->timer, GREATER(started_ms + lasts_ms, sim->now_ms), TURN_END, finish);
    controller_pod_started(sim, pod);
    sim_publish(sim, pod);
}

void kubelet_limit_run(struct sim *sim, struct sim_object *pod, int64_t run_ms)
{
    pod->run_ms = run_ms;
    if (pod->phase == SIM_RUNNING && !sim->options.all_at_once)
        alarm_set(sim, &pod->timer, GREATER(pod->started_ms + run_ms, sim->now_ms), TURN_END,
                  finish);
}

void kubelet_start(struct sim *sim, struct sim_object *pod, const char *node)
{
    run_since(sim, pod, node, sim->now_ms);
}

static void vanish(struct sim *sim, struct alarm *alarm)
{
    sim_remove(sim, CONTAINER_OF(alarm, struct sim_object, timer));
}

void kubelet_terminate(struct sim *sim, struct sim_object *pod)
{
    struct pod_times times = pod_read_times(pod->doc);
    int64_t gone_ms = pod->recorded && times.gone_by_ms ? times.gone_by_ms - sim->epoch_ms
                                                        : sim->now_ms + times.grace_ms;

    pod->phase = SIM_TERMINATING;
    alarm_set(sim, &pod->timer, GREATER(gone_ms, sim->now_ms), TURN_END, vanish);
    controller_pod_ended(sim, pod, true);
    sim_publish(sim, pod);
}

void kubelet_hasten(struct sim *sim, struct sim_object *pod, int64_t grace_ms)
{
    struct doc *doc = doc_copy_top(pod->arena, pod->doc);
    int64_t gone_ms = pod->timer.at_ms - pod_read_times(doc).grace_ms + grace_ms;

    doc_put_int(pod->arena, doc_open(pod->arena, doc, "metadata"), "deletionGracePeriodSeconds",
                grace_ms / SECOND_MS);
    pod->doc = doc;
    alarm_set(sim, &pod->timer, GREATER(gone_ms, sim->now_ms), TURN_END, vanish);
    sim_publish(sim, pod);
}

void kubelet_admit(struct sim *sim, struct sim_object *pod)
{
    const char *node = str_or(doc_string(pod->doc, "spec.nodeName"), NULL);
    enum pod_phase given = pod_read_phase(pod->doc);
    bool was_running = pod->phase == SIM_RUNNING;
    int64_t started_ms =
        pod->recorded && node
            ? LESSER(pod_read_times(pod->doc).started_ms - sim->epoch_ms, sim->now_ms)
            : sim->now_ms;

    if (reservation_start(sim, pod))
        return;
    if (pod->recorded && !pod->node)
        pod->started_ms = started_ms;
    if (given != PHASE_LIVE) {
        pod->phase = given == PHASE_SUCCEEDED ? SIM_SUCCEEDED : SIM_FAILED;
        pod->node = str_or(pod->node, node);
        alarm_set(sim, &pod->timer, NEVER, TURN_END, NULL);
        controller_pod_ended(sim, pod, was_running);
    }
    if (pod->phase == SIM_PENDING && node) {
        run_since(sim, pod, node, started_ms);
        list_add(&sim->came_bound, &pod->came_bound);
    } else {
        sim_publish(sim, pod);
    }
    if (pod->phase == SIM_RUNNING && doc_at(pod->doc, "metadata.deletionTimestamp"))
        kubelet_terminate(sim, pod);
}

void kubelet_describe(const struct sim *sim, struct arena *arena, const struct sim_object *pod,
                      struct doc *doc)
{
    static const char *const phases[] = {"Pending", "Running", "Running", "Succeeded", "Failed"};
    struct doc *metadata = doc_get(doc, "metadata"), *status = doc_open(arena, doc, "status");

    doc_put_string(arena, doc_open(arena, doc, "spec"), "nodeName", pod->node);
    doc_put_string(arena, status, "phase", phases[pod->phase]);
    doc_remove(status, "conditions");
    if (pod->phase == SIM_RUNNING) {
        struct doc *ready = doc_put_object(arena, doc_put_array(arena, status, "conditions"), NULL);

        doc_put_string(arena, ready, "type", "Ready");
        doc_put_string(arena, ready, "status", "True");
    }
    if (pod->node)
        doc_put_string(arena, status, "startTime",
                       write_time(arena, sim->epoch_ms + pod->started_ms, 3));
    doc_remove(metadata, "deletionTimestamp");
    if (pod->phase == SIM_TERMINATING)
        doc_put_string(arena, metadata, "deletionTimestamp",
                       write_time(arena, sim->epoch_ms + pod->timer.at_ms, 3));
    if (pod->pod_group) {
        struct doc *annotations = doc_open(arena, metadata, "annotations");

        doc_put_string(arena, annotations, POD_GROUP_ANNOTATION, pod->pod_group);
        doc_put_string(arena, annotations, BOUND_QUEUE_ANNOTATION, pod->bound_queue);
        doc_put_string(arena, annotations, QUEUE_KIND_ANNOTATION, pod->bound_queue_kind);
        doc_put_string(arena, annotations, BOUND_PREEMPTIBLE_ANNOTATION,
                       pod->bound_preemptible ? "true" : NULL);
    }
}

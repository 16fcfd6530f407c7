/* The result as JSON, with one pod, queue or event on each line. */
#include "dialect/units.h"
#include "format/json.h"
#include "sim/world.h"

static void put_number(struct arena *arena, struct doc *object, const char *key, total amount,
                       int64_t steps)
{
    doc_put(arena, object, key, DOC_NUMBER, unit_decimal(arena, amount, steps));
}

static void put_strings(struct arena *arena, struct doc *object, const struct pair *members,
                        size_t count)
{
    for (size_t i = 0; i < count; i++)
        doc_put_string(arena, object, members[i].key, str_or(members[i].value, ""));
}

static void put_devices(struct arena *arena, struct doc *object, struct device_list devices)
{
    struct doc *list = doc_put_array(arena, object, "devices");

    for (size_t i = 0; i < devices.count; i++)
        doc_put_int(arena, list, NULL, devices.numbers[i]);
}

static void put_pod(struct arena *arena, struct doc *object, const struct pod_result *result)
{
    const struct pod_view *view = &result->view;
    const struct pair members[] = {
        {"namespace", result->pod->namespace},
        {"name", result->pod->name},
        {"workload", view->workload},
        {"podGroup", view->pod_group},
        {"queue", view->queue ? view->queue->name : NULL},
        {"phase", result->phase},
        {"node", result->pod->node},
        {"reason", view->reason},
        {"message", view->message},
    };

    put_strings(arena, object, members, ARRAY_LEN(members));
    if (result->pod->numbering)
        doc_put_int(arena, object, "index", result->pod->numbering->first + result->pod->index);
    put_devices(arena, object, view->devices);
}

static void put_use(struct arena *arena, struct doc *list, const struct usage *usage,
                    bool allocated)
{
    put_number(arena, list, NVIDIA_GPU,
               usage_nvidia_gpus(usage, allocated ? USE_ALLOCATED : USE_REQUESTED), GPU_UNIT);
    for (int meter = METER_CPU; meter < METER_COUNT; meter++) {
        const struct use *use = &usage->meters[meter];

        put_number(arena, list, unit_of(meter)->resource,
                   allocated ? use->allocated : use->requested, unit_of(meter)->steps);
    }
    VEC_EACH(named, &usage->named) {
        if (!str_equal(named->name, NVIDIA_GPU))
            put_number(arena, list, named->name,
                       allocated ? named->use.allocated : named->use.requested, 1);
    }
}

static void put_queue(struct arena *arena, struct doc *object, const struct sim *sim,
                      const struct queue_view *view)
{
    const struct queue *queue = view->queue;
    const struct pair members[] = {{"name", queue->name},
                                   {"kind", view->kind},
                                   {"parent", view->parent},
                                   {"message", view->trouble}};

    put_strings(arena, object, members, ARRAY_LEN(members));
    put_use(arena, doc_put_object(arena, object, "allocated"), &queue->usage, true);
    put_use(arena, doc_put_object(arena, object, "requested"), &view->demand, false);
    if (view->understood)
        doc_set(object, "quotas", doc_copy(arena, doc_get(view->understood, "quotas")));
    METER_EACH(meter) {
        put_number(arena, doc_put_object(arena, object, "fairShare"), unit_of(meter)->resource,
                   queue->share[meter], unit_of(meter)->steps);
    }
    doc_put(arena, object, "gpuHours", DOC_NUMBER,
            arena_printf(arena, "%.12g", sim_gpu_hours(sim, queue)));
}

static void put_admission(struct arena *arena, struct doc *object,
                          const struct admission_view *view)
{
    const struct doc *sets = doc_at(view->workload, "status.admission.podSetAssignments");
    const struct pair members[] = {
        {"namespace", view->namespace},
        {"name", view->name},
        {"workload", view->title},
        {"localQueue", doc_string(view->workload, "spec.queueName")},
        {"queue", view->ticket->workload.queue->name},
        {"phase", view->phase},
        {"reason", view->reason},
        {"message", view->message},
    };

    put_strings(arena, object, members, ARRAY_LEN(members));
    doc_set(object, "podSets", sets ? doc_copy(arena, sets) : doc_new(arena, DOC_ARRAY, NULL));
}

static void put_event(struct arena *arena, struct doc *object, const struct sim_event *event)
{
    const struct pair members[] = {
        {"type", event->type}, {"namespace", event->namespace},
        {"pod", event->pod},   {"workload", event->workload},
        {"node", event->node}, {"reason", event->reason},
        {"by", event->by},
    };

    put_number(arena, object, "time", event->time_ms, SECOND_MS);
    put_strings(arena, object, members, ARRAY_LEN(members));
    put_devices(arena, object, event->devices);
}

static void put_notice(struct arena *arena, struct doc *object, const struct sim_notice *notice)
{
    const struct pair members[] = {
        {"kind", notice->kind},     {"namespace", notice->namespace}, {"name", notice->name},
        {"reason", notice->reason}, {"message", notice->message},
    };

    put_number(arena, object, "time", notice->time_ms, SECOND_MS);
    put_strings(arena, object, members, ARRAY_LEN(members));
}

static void put_summary(struct arena *arena, struct doc *object, const struct sim_result *result)
{
    static const char *const keys[] = {"pending", "running", "terminating", "succeeded", "failed"};

    doc_put_int(arena, object, "nodes", (int64_t)result->cluster.nodes);
    put_number(arena, object, "gpus", result->cluster.gpus, GPU_UNIT);
    put_number(arena, object, "gpusAllocated", result->cluster.gpus_used, GPU_UNIT);
    put_number(arena, object, "gpusOutsideQueues", result->cluster.gpus_outside, GPU_UNIT);
    for (size_t phase = 0; phase < ARRAY_LEN(keys); phase++)
        doc_put_int(arena, object, keys[phase], result->by_phase[phase]);
}

/* Writes the object as an element of a list, and leaves it empty for the next. */
static void write_element(struct text *out, struct arena *arena, struct doc *object, size_t index)
{
    text_add(out, index ? ",\n  " : "\n  ");
    json_write(out, object);
    *object = (struct doc){.type = DOC_OBJECT};
    arena_release(arena);
}

void sim_write_json(struct text *out, struct sim *sim)
{
    SCOPED(sim_result) struct sim_result result = sim_result_of(sim);
    SCOPED(arena) struct arena arena = {0};
    struct doc object = {.type = DOC_OBJECT};

    text_printf(out, "{\"time\": %s,\n \"pods\": [", unit_decimal(&arena, sim->now_ms, SECOND_MS));
    for (size_t i = 0; i < result.pod_count; i++) {
        put_pod(&arena, &object, &result.pods[i]);
        write_element(out, &arena, &object, i);
    }
    text_add(out, "],\n \"queues\": [");
    for (size_t i = 0; i < result.queue_count; i++) {
        put_queue(&arena, &object, sim, &result.queues[i]);
        write_element(out, &arena, &object, i);
    }
    text_add(out, "],\n \"workloads\": [");
    for (size_t i = 0; i < result.admission_count; i++) {
        put_admission(&arena, &object, &result.admissions[i]);
        write_element(out, &arena, &object, i);
    }
    text_add(out, "],\n \"events\": [");
    for (size_t i = 0; i < sim->events.count; i++) {
        put_event(&arena, &object, &sim->events.items[i]);
        write_element(out, &arena, &object, i);
    }
    text_add(out, "],\n \"notices\": [");
    for (size_t i = 0; i < sim->notices.count; i++) {
        put_notice(&arena, &object, &sim->notices.items[i]);
        write_element(out, &arena, &object, i);
    }
    text_add(out, "],\n \"summary\": ");
    put_summary(&arena, &object, &result);
    json_write(out, &object);
    text_add(out, "}\n");
}

#include "client/records.h"

#include "dialect/core/conditions.h"
#include "dialect/core/fraction.h"
#include "dialect/core/node.h"
#include "dialect/core/request.h"
#include "dialect/kai/gpu_reservation.h"
#include "dialect/runai/project.h"
#include "dialect/units.h"

struct tally {
    struct doc *record;
    struct node_spec spec;
    total held[METER_COUNT];
};

static const char *status_words(struct arena *arena, const struct doc *node)
{
    return arena_printf(arena, "%s%s",
                        condition_holds(doc_get(node, "status"), "Ready") ? "Ready" : "NotReady",
                        doc_bool(node, "spec.unschedulable", false) ? ",SchedulingDisabled" : "");
}

static void begin_tally(struct arena *arena, struct tally *tally, const struct doc *node)
{
    const struct doc *labels = doc_at(node, "metadata.labels");
    AUTO_FREE struct pairs *pairs = doc_pairs(labels, NULL);
    struct error ignored;

    tally->spec.labels = pairs;
    node_read(arena, node, &tally->spec, &ignored);
    tally->spec.labels = NULL;
    tally->record = doc_new(arena, DOC_OBJECT, NULL);
    doc_put_string(arena, tally->record, "name", object_name(node));
    doc_put_string(arena, tally->record, "status", status_words(arena, node));
    doc_put_string(arena, tally->record, "type", doc_string(doc_get(labels, NODE_TYPE_LABEL), ""));
    doc_put_string(arena, tally->record, "gpuModel",
                   doc_string(doc_get(labels, "nvidia.com/gpu.product"), ""));
    if (tally->spec.devices.memory_mib)
        doc_put_int(arena, tally->record, "gpuMemory", tally->spec.devices.memory_mib << 20);
}

static void add_pod(struct arena *arena, struct tally *tally, const struct doc *pod)
{
    struct gpu_reservation reservation;
    struct resources request;
    struct fraction fraction;
    struct error ignored;

    /* The GPU that it keeps is counted by the fractions that share it. */
    if (gpu_reservation_read(pod, &reservation))
        return;
    request_of_pod(arena, pod, &request, &ignored);
    if (fraction_read(pod, &fraction, &ignored) && fraction.count)
        fraction_charge(&fraction, tally->spec.devices.memory_mib, &request);
    METER_EACH(meter)
        tally->held[meter] += request.basic[meter];
    if (!request.basic[METER_GPU])
        return;

    struct doc *entry =
        doc_put_object(arena, doc_ensure_array(arena, tally->record, "gpuPods"), NULL);

    doc_put_string(arena, entry, "node", doc_string(pod, "spec.nodeName"));
    doc_put_string(arena, entry, "namespace", object_namespace(pod));
    doc_put_string(arena, entry, "name", object_name(pod));
    record_put_amount(arena, entry, "gpus", METER_GPU, request.basic[METER_GPU]);
}

static void put_amounts(struct arena *arena, const struct tally *tally, bool knows_pods)
{
    METER_EACH(meter) {
        struct doc *block = doc_put_object(arena, tally->record, unit_of(meter)->key);
        total capacity = tally->spec.capacity.basic[meter], held = tally->held[meter];

        record_put_amount(arena, block, "capacity", meter, capacity);
        if (!knows_pods)
            continue;
        record_put_amount(arena, block, "allocated", meter, held);
        record_put_amount(arena, block, "free", meter, GREATER(capacity - held, 0));
        if (capacity)
            doc_put_int(arena, block, "percent", amount_clamp(100 * held / capacity));
    }
}

struct doc *node_records(struct client *client, const char **gap, struct error *err)
{
    struct arena *arena = &client->arena;
    struct call calls[] = {
        {VERB_LIST, kind_at(KIND_NODE)},
        {VERB_LIST, kind_at(KIND_POD),
         .fields = "spec.nodeName!=,status.phase!=Succeeded,status.phase!=Failed"}};
    const struct call *nodes = &calls[0], *pods = &calls[1];
    SCOPED(map) struct map by_name = {0};

    client_call_all(client, calls, ARRAY_LEN(calls));
    if (!call_check(nodes, err) || (call_broke(pods) && !call_check(pods, err)))
        return NULL;

    struct doc *records = doc_new(arena, DOC_ARRAY, NULL);
    struct tally *tallies = ARENA_NEW(arena, struct tally, doc_count(nodes->object));
    size_t count = 0;

    DOC_EACH(node, nodes->object) {
        begin_tally(arena, &tallies[count], node);
        map_put(&by_name, object_name(node), &tallies[count++]);
    }
    DOC_EACH(pod, pods->object) {
        struct tally *tally = map_get(&by_name, doc_string(pod, "spec.nodeName"));

        if (tally)
            add_pod(arena, tally, pod);
    }
    for (size_t i = 0; i < count; i++) {
        put_amounts(arena, &tallies[i], pods->object != NULL);
        doc_append(records, NULL, tallies[i].record);
    }
    *gap = pods->object ? NULL
                        : "what is allocated on each node is left out: you lack the right to list "
                          "pods in all namespaces";
    return records;
}

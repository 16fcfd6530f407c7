/* Who holds the GPUs of each node. The list of all nodes is written straight as text, since
 * scheduling waits meanwhile. */
#include "format/json.h"
#include "reconcile/overview.h"
#include "reconcile/shards/views.h"
#include "reconcile/state.h"

/* Names that many nodes repeat, which are written once and referred to by their place. */
struct glossary {
    struct arena arena;
    struct map places;
    struct text json;
};

struct holding {
    const char *queue; /* NULL outside any */
    int device;        /* the number of a shared GPU, or -1 for whole ones */
    total gpus;
};

struct listing {
    struct text *json;
    struct glossary queues, models;
    VEC(struct holding) holdings;
};

static void add_place(struct text *json, struct glossary *glossary, const char *name)
{
    char *place = map_get(&glossary->places, name);

    if (name && !place) {
        place = arena_printf(&glossary->arena, "%zu", glossary->places.count);
        text_add(&glossary->json, glossary->places.count ? "," : "");
        json_write_string(&glossary->json, name);
        map_put(&glossary->places, name, place);
    }
    text_add(json, str_or(place, "null"));
}

static void finish_glossary(struct text *json, const char *key, struct glossary *glossary)
{
    text_printf(json, ",\"%s\":[%s]", key, text_string(&glossary->json));
    text_release(&glossary->json);
    map_release(&glossary->places);
    arena_release(&glossary->arena);
}

static const char *model_of(const struct node *node)
{
    return pairs_get(node->labels, "nvidia.com/gpu.product");
}

/* Not a seat, which has no pod yet, nor the pod that keeps a shared GPU for others. */
static bool holds_gpus(const struct pod *pod)
{
    return !pod->seat && pod->facts.shape->request.basic[METER_GPU] > 0 &&
           !CONTAINER_OF(pod, struct pod_entry, pod)->reservation;
}

static void note_holding(struct listing *listing, struct holding more)
{
    VEC_EACH(holding, &listing->holdings) {
        if (holding->queue == more.queue && holding->device == more.device) {
            holding->gpus += more.gpus;
            return;
        }
    }
    VEC_PUSH(&listing->holdings, more);
}

static int by_device_and_queue(const void *left, const void *right)
{
    const struct holding *a = left, *b = right;

    return a->device != b->device ? COMPARE(a->device, b->device)
                                  : strcmp(str_or(a->queue, ""), str_or(b->queue, ""));
}

static void find_holdings(struct reconciler *reconciler, struct listing *listing,
                          const struct node *node)
{
    listing->holdings.count = 0;
    LIST_EACH(pod, &node->pods, struct pod, on_node) {
        if (!holds_gpus(pod))
            continue;

        const struct workload *workload = pod->facts.workload;
        const struct fraction *fraction = &pod->facts.shape->fraction;
        const char *queue =
            workload && workload->queue && *workload->queue->name ? workload->queue->name : NULL;
        int64_t gpus = pod->facts.shape->request.basic[METER_GPU];

        if (!fraction->landed)
            note_holding(listing, (struct holding){queue, -1, gpus});
        for (int i = 0; fraction->landed && i < fraction->count; i++) {
            int device = sharing_device_number(reconciler, node, fraction->devices[i]);

            note_holding(listing, (struct holding){queue, device, gpus / fraction->count});
        }
    }
    VEC_SORT(&listing->holdings, by_device_and_queue);
}

static void add_node(struct reconciler *reconciler, struct listing *listing,
                     const struct node *node)
{
    struct text *json = listing->json;

    text_add(json, "{\"name\":");
    json_write_string(json, node->name);
    text_add(json, ",\"model\":");
    add_place(json, &listing->models, model_of(node));
    text_add(json, ",\"gpus\":");
    amount_add_decimal(json, node->accounts[METER_GPU].capacity, GPU_UNIT);
    text_add(json, node->usable ? ",\"held\":[" : ",\"unavailable\":true,\"held\":[");
    find_holdings(reconciler, listing, node);
    VEC_EACH(holding, &listing->holdings) {
        text_add(json, holding == listing->holdings.items ? "[" : ",[");
        add_place(json, &listing->queues, holding->queue);
        text_add_char(json, ',');
        amount_add_decimal(json, holding->gpus, GPU_UNIT);
        if (holding->device >= 0)
            text_printf(json, ",%d", holding->device);
        text_add_char(json, ']');
    }
    text_add(json, "]}");
}

struct named_node {
    const char *name;
    const struct node *node;
    struct reconciler *reconciler;
};

static int by_name(const void *a, const void *b)
{
    return strverscmp(((const struct named_node *)a)->name, ((const struct named_node *)b)->name);
}

void overview_nodes(struct shards *shards, struct text *json)
{
    struct listing listing = {json};
    VEC(struct named_node) nodes = {0};

    SHARD_EACH(shard, shards) {
        LIST_EACH(node, &shard->reconciler->engine->present_nodes, struct node, listed) {
            if (node->accounts[METER_GPU].capacity > 0)
                VEC_PUSH(&nodes, {node->name, node, shard->reconciler});
        }
    }
    VEC_SORT(&nodes, by_name);
    text_printf(json, "{\"total\":%u,\"nodes\":[", nodes.count);
    for (size_t i = 0; i < nodes.count && i < OVERVIEW_MOST_NODES; i++) {
        text_add(json, i ? "," : "");
        add_node(nodes.items[i].reconciler, &listing, nodes.items[i].node);
    }
    text_add_char(json, ']');
    finish_glossary(json, "queues", &listing.queues);
    finish_glossary(json, "models", &listing.models);
    text_add_char(json, '}');
    VEC_RELEASE(&listing.holdings);
    VEC_RELEASE(&nodes);
}

static void put_pod(struct shards *shards, struct arena *arena, struct doc *row,
                    const struct pod *pod)
{
    const struct object *object = &CONTAINER_OF(pod, struct pod_entry, pod)->object;
    struct pod_view view = shards_view_pod(shards, arena, object->namespace, object->name);

    doc_put_string(arena, row, "namespace", object->namespace);
    doc_put_string(arena, row, "name", object->name);
    doc_put_string(arena, row, "workload", view.workload);
    doc_put_string(arena, row, "queue", view.queue ? view.queue->name : NULL);
    overview_put_gpus(arena, row, "gpus", view.gpus);
    for (size_t i = 0; i < view.devices.count; i++)
        doc_put_int(arena, doc_ensure_array(arena, row, "devices"), NULL, view.devices.numbers[i]);
    if (pod->facts.state == POD_LEAVING)
        doc_put_bool(arena, row, "leaving", true);
}

static const struct node_entry *find_node(const struct shards *shards, const char *name)
{
    SHARD_EACH(shard, shards) {
        if (!node_is_elsewhere(shard->reconciler, name))
            return store_find(shard->reconciler, kind_at(KIND_NODE), NULL, name);
    }
    return NULL;
}

bool overview_node(struct shards *shards, const char *name, struct text *json)
{
    const struct node_entry *entry = find_node(shards, name);
    SCOPED(arena) struct arena arena = {0};
    struct doc answer = {.type = DOC_OBJECT};
    int64_t count = 0;

    if (!entry || !entry->node)
        return false;
    doc_put_string(&arena, &answer, "name", name);
    doc_put_string(&arena, &answer, "model", model_of(entry->node));
    overview_put_gpus(&arena, &answer, "gpus", entry->node->accounts[METER_GPU].capacity);

    struct doc *rows = doc_put_array(&arena, &answer, "pods");

    LIST_EACH(pod, &entry->node->pods, struct pod, on_node) {
        if (holds_gpus(pod) && count++ < OVERVIEW_MOST_PODS)
            put_pod(shards, &arena, doc_put_object(&arena, rows, NULL), pod);
    }
    doc_put_int(&arena, &answer, "total", count);
    json_write(json, &answer);
    return true;
}

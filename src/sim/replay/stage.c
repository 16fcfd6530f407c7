/* The objects of a replay that no manifest gives: nodes, settings, queues, classes and Jobs. */
#include "dialect/core/fraction.h"
#include "dialect/kai/names.h"
#include "dialect/kinds/rows.h"
#include "dialect/kueue/names.h"
#include "dialect/units.h"
#include "format/documents.h"
#include "sim/replay/player.h"

#define MODEL_LABEL "nvidia.com/gpu.product"
#define GPU_RESOURCE "nvidia.com/gpu"
#define DEFAULT_SHARD "default"

#define OFF(action) "\"" action "\": {\"enabled\": false}"
#define NO_RESERVATIONS "\"actions\": {" OFF("reserve") "}"
#define PLACEMENT_ONLY                                                                             \
    "\"actions\": {" OFF("reserve") "," OFF("reclaim") "," OFF("preempt") "," OFF(                 \
        "consolidation") "}"
#define HISTORY "\"usageDBConfig\": {\"usageParams\": {\"windowType\": \"sliding\"}}"

const struct replay_policy replay_policies[] = {
    {"partitions", "each queue keeps to its quota, or to its largest job if that is more",
     ARRANGE_PARTITIONS, "{" PLACEMENT_ONLY "}"},
    {"fifo", "one queue, in which no job passes an earlier one", ARRANGE_ONE_LINE,
     "{" PLACEMENT_ONLY "}"},
    {"allot", "the settings as given, or else the defaults"},
    {"no-backfill", "allot without reservations and their backfill",
     .shard_spec = "{" NO_RESERVATIONS "}"},
    {"history", "allot with fair share over time", .shard_spec = "{" HISTORY "}"},
    {"history-no-backfill", "allot with fair share over time, and without reservations",
     .shard_spec = "{" HISTORY "," NO_RESERVATIONS "}"},
    {0},
};

/* Makes the objects on a dotted path that are missing. */
static struct doc *put_path(struct arena *arena, struct doc *doc, const char *path)
{
    for (char *rest = arena_strdup(arena, path); rest;)
        doc = doc_put_object(arena, doc, strsep(&rest, "."));
    return doc;
}

static struct doc *doc_of_kind(struct arena *arena, const struct kind *kind)
{
    struct doc *doc = doc_new(arena, DOC_OBJECT, NULL);

    doc_put_string(arena, doc, "apiVersion", kind->api_versions[0]);
    doc_put_string(arena, doc, "kind", kind->name);
    return doc;
}

/* Merges `doc` into the object of that name, or makes one. */
static void apply(struct sim *sim, enum kind_id id, const char *namespace, const char *name,
                  const struct doc *doc)
{
    struct sim_object *object = sim_find(sim, kind_at(id), namespace, name);

    if (!object)
        object =
            sim_create(sim, kind_at(id), namespace, name, doc_of_kind(&sim->arena, kind_at(id)));
    object->doc = doc_merge(&sim->arena, object->doc, doc);
    sim_publish(sim, object);
}

static void put_amount(struct arena *arena, struct doc *list, const char *key, int64_t amount,
                       int64_t per_unit)
{
    if (amount)
        doc_put_string(arena, list, key, unit_decimal(arena, amount, per_unit));
}

static void make_nodes(struct sim *sim, const struct trace *trace)
{
    struct arena *arena = &sim->arena;
    size_t number = 0;

    VEC_EACH(nodes, &trace->nodes) {
        struct doc *doc = doc_new(arena, DOC_OBJECT, NULL);
        struct doc *offered = put_path(arena, doc, "status.allocatable");

        doc_put_string(arena, put_path(arena, doc, "metadata.labels"), MODEL_LABEL, nodes->model);
        put_amount(arena, offered, GPU_RESOURCE, nodes->gpus, GPU_UNIT);
        put_amount(arena, offered, "cpu", nodes->millicores, CPU_UNIT);
        put_amount(arena, offered, "memory", nodes->memory_bytes, 1);
        for (int64_t i = 0; i < nodes->count; i++)
            apply(sim, KIND_NODE, NULL,
                  nodes->name ? nodes->name : arena_printf(arena, "trace-node-%05zu", number++),
                  doc);
    }
}

static bool set_shard(struct sim *sim, const char *spec, struct error *err)
{
    struct doc *specs = documents_parse(&sim->arena, "the policy", spec, strlen(spec), err);
    struct doc *doc = doc_new(&sim->arena, DOC_OBJECT, NULL);

    if (!specs)
        return false;
    doc_set(doc, "spec", doc_first(specs));
    apply(sim, KIND_SHARD, NULL, DEFAULT_SHARD, doc);
    return true;
}

static void make_queue(struct sim *sim, struct tenant *tenant, const char *name, int64_t quota,
                       bool capped)
{
    struct arena *arena = &sim->arena;
    struct doc *doc = doc_new(arena, DOC_OBJECT, NULL);
    struct doc *gpu = put_path(arena, doc, "spec.resources.gpu");
    const char *amount = quota == AMOUNT_UNLIMITED ? "-1" : unit_decimal(arena, quota, GPU_UNIT);

    doc_put(arena, gpu, "quota", DOC_NUMBER, amount);
    doc_put(arena, gpu, "limit", DOC_NUMBER, capped ? amount : "-1");
    doc_put_int(arena, gpu, "overQuotaWeight", 1);
    tenant->label = QUEUE_LABEL;
    tenant->value = name;
    apply(sim, KIND_QUEUE, NULL, name, doc);
}

/* Finds the queues that manifests define. Returns the GPUs that their quotas leave. */
static int64_t find_given_queues(struct player *player)
{
    SCOPED(arena) struct arena arena = {0};
    size_t count;
    const struct queue_view *views = shards_view_queues(player->sim->shards, &arena, &count);
    int64_t left = player->capacity;

    for (const struct queue_view *view = views; view < views + count; view++) {
        const struct trace_queue *queue =
            map_get(&player->trace->queues_by_name, view->queue->name);
        struct tenant *tenant = queue ? &player->tenants[queue->index] : NULL;
        bool admits = view->queue->kind == QUEUE_ADMITTING;

        if (!view->indent && view->gpus.quota != AMOUNT_UNLIMITED)
            left -= LESSER(left, view->gpus.quota);
        if (!tenant || tenant->label || view->queue->kind == QUEUE_COHORT)
            continue;
        tenant->label = admits ? KUEUE_QUEUE : QUEUE_LABEL;
        tenant->value = queue->name;
        tenant->allowance = view->gpus;
        tenant->allowance.quota = LESSER(view->gpus.quota, player->capacity);
        tenant->allowance.weight = admits ? WEIGHT_UNIT : view->gpus.weight;
    }
    return left;
}

struct portion {
    struct tenant *tenant;
    double size;
};

static int by_larger_size(const void *left, const void *right)
{
    const struct portion *a = left, *b = right;

    return a->size != b->size ? COMPARE(b->size, a->size) : COMPARE(a->tenant, b->tenant);
}

/* Whole GPUs for the queues that no manifest defines; the rest go to the largest remainders. */
static void divide_quotas(struct player *player, int64_t gpus)
{
    enum quota_rule rule = player->options->quotas;
    VEC(struct portion) portions = {0};
    int64_t left = gpus;
    double sum = 0;

    VEC_EACH(queue, &player->trace->queues) {
        struct tenant *tenant = &player->tenants[(*queue)->index];

        if (tenant->label)
            continue;
        tenant->allowance = (struct allowance){.limit = AMOUNT_UNLIMITED, .weight = WEIGHT_UNIT};
        VEC_PUSH(&portions, {tenant, rule == QUOTAS_EQUAL ? 1 : (*queue)->gpu_ms});
        sum += VEC_LAST(&portions).size;
    }
    if (rule == QUOTAS_NONE || sum <= 0)
        portions.count = 0;
    VEC_EACH(portion, &portions) {
        double exact = portion->size / sum * (double)gpus;

        portion->tenant->allowance.quota = (int64_t)exact * GPU_UNIT;
        portion->size = exact - (double)(int64_t)exact;
        left -= (int64_t)exact;
    }
    VEC_SORT(&portions, by_larger_size);
    VEC_EACH(portion, &portions)
        portion->tenant->allowance.quota += left-- > 0 ? GPU_UNIT : 0;
    VEC_RELEASE(&portions);
}

static void make_queues(struct player *player)
{
    struct sim *sim = player->sim;

    divide_quotas(player, find_given_queues(player) / GPU_UNIT);
    VEC_EACH(entry, &player->trace->queues) {
        const struct trace_queue *queue = *entry;
        struct tenant *tenant = &player->tenants[queue->index];

        if (player->policy->arrangement == ARRANGE_ONE_LINE)
            make_queue(sim, tenant, "trace-line", AMOUNT_UNLIMITED, false);
        else if (player->policy->arrangement == ARRANGE_PARTITIONS)
            make_queue(sim, tenant, arena_printf(&sim->arena, "partition-%s", queue->name),
                       GREATER(tenant->allowance.quota, queue->largest_gpus), true);
        else if (!tenant->label)
            make_queue(sim, tenant, queue->name, tenant->allowance.quota, false);
    }
}

bool stage_set(struct player *player, struct error *err)
{
    struct sim *sim = player->sim;
    const struct replay_policy *policy = player->policy;

    if (policy->overlay)
        sim_add_manifests(sim, policy->overlay);
    make_nodes(sim, player->trace);
    if (!sim_run_instant(sim, sim->now_ms, err) ||
        (policy->shard_spec && !set_shard(sim, policy->shard_spec, err)))
        return false;
    tally_advance(player);
    if (!player->result->nodes)
        return error_set(err, "a replay needs nodes; give them with -f, or as --nodes 16x8");
    make_queues(player);
    return true;
}

static const char *class_of(struct player *player, const struct trace_job *job)
{
    struct sim *sim = player->sim;

    if (job->priority == NO_PRIORITY) {
        player->has_new_class |= job->class && !map_get(&player->classes, job->class);
        if (job->class)
            map_put(&player->classes, job->class, player);
        return job->class;
    }

    AUTO_FREE char *name = str_printf("trace-priority-%lld", (long long)job->priority);
    const struct kind *kind = kind_at(KIND_PRIORITY_CLASS);

    if (!sim_find(sim, kind, NULL, name)) {
        struct doc *doc = doc_new(&sim->arena, DOC_OBJECT, NULL);

        doc_put_int(&sim->arena, doc, "value", job->priority);
        apply(sim, KIND_PRIORITY_CLASS, NULL, arena_strdup(&sim->arena, name), doc);
    }
    return sim_find(sim, kind, NULL, name)->name;
}

/* A ClusterQueue is reached through a LocalQueue of the same name. */
static void ensure_local_queue(struct sim *sim, const char *namespace, const char *name)
{
    if (sim_find(sim, kind_at(KIND_LOCAL_QUEUE), namespace, name))
        return;

    struct doc *doc = doc_new(&sim->arena, DOC_OBJECT, NULL);

    doc_put_string(&sim->arena, put_path(&sim->arena, doc, "spec"), "clusterQueue", name);
    apply(sim, KIND_LOCAL_QUEUE, namespace, name, doc);
}

static void require_models(struct arena *arena, struct doc *pod, const char *models)
{
    struct doc *required = put_path(
        arena, pod, "spec.affinity.nodeAffinity.requiredDuringSchedulingIgnoredDuringExecution");
    struct doc *term =
        doc_put_object(arena, doc_put_array(arena, required, "nodeSelectorTerms"), NULL);
    struct doc *test = doc_put_object(arena, doc_put_array(arena, term, "matchExpressions"), NULL);
    struct doc *values = doc_put_array(arena, test, "values");

    doc_put_string(arena, test, "key", MODEL_LABEL);
    doc_put_string(arena, test, "operator", "In");
    for (char *rest = arena_strdup(arena, models); rest;)
        doc_put_string(arena, values, NULL, strsep(&rest, "|"));
}

static void describe_pod(struct arena *arena, struct doc *pod, const struct trace_job *job)
{
    struct doc *spec = doc_put_object(arena, pod, "spec");
    struct doc *container = doc_put_object(arena, doc_put_array(arena, spec, "containers"), NULL);
    struct doc *limits = put_path(arena, container, "resources.limits");

    doc_put_string(arena, spec, "schedulerName", "allot");
    doc_put_string(arena, spec, "restartPolicy", "Never");
    doc_put_string(arena, container, "name", "main");
    if (job->gpus % GPU_UNIT)
        put_amount(arena, put_path(arena, pod, "metadata.annotations"), FRACTION_ANNOTATION,
                   job->gpus, GPU_UNIT);
    else
        put_amount(arena, limits, GPU_RESOURCE, job->gpus, GPU_UNIT);
    put_amount(arena, limits, "cpu", job->millicores, CPU_UNIT);
    put_amount(arena, limits, "memory", job->memory_bytes, 1);
    if (job->model)
        require_models(arena, pod, job->model);
}

struct doc *stage_job(struct player *player, struct arena *arena, const struct trace_job *job)
{
    const struct tenant *tenant = &player->tenants[job->queue->index];
    struct doc *doc = doc_of_kind(arena, kind_find("batch/v1", "Job"));
    struct doc *labels = put_path(arena, doc, "metadata.labels");
    struct doc *annotations = put_path(arena, doc, "metadata.annotations");
    struct doc *spec = doc_put_object(arena, doc, "spec");
    const char *class = class_of(player, job);

    doc_put_string(arena, labels, tenant->label, tenant->value);
    put_amount(arena, annotations, BATCH_MIN_MEMBER, job->pods, 1);
    if (job->limit_ms)
        doc_put_string(arena, annotations, TIME_LIMIT_ANNOTATION,
                       arena_printf(arena, "%lldms", (long long)job->limit_ms));
    doc_put_int(arena, spec, "parallelism", job->pods);
    doc_put_int(arena, spec, "completions", job->pods);
    describe_pod(arena, doc_put_object(arena, spec, "template"), job);
    if (str_equal(tenant->label, KUEUE_QUEUE)) {
        ensure_local_queue(player->sim, str_or(job->namespace, "default"), tenant->value);
        doc_put_string(arena, doc_at(spec, "template.spec"), "priorityClassName", class);
    } else {
        doc_put_string(arena, labels, "priorityClassName", class);
    }
    return doc;
}

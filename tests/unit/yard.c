#include "yard.h"

struct yard *yard_new(uint64_t seed, int quota)
{
    static const struct topology_level levels[] = {{"zone"}, {"rack"}, {"host"}};
    struct yard *yard = NEW(struct yard);
    struct allowance waived = {0, AMOUNT_UNLIMITED, 1, true};

    *yard = (struct yard){.engine = engine_new(), .seed = seed, .random = seed};
    yard->engine->now_ms = DAY_MS;
    topology_set(yard->engine, "t", levels, ARRAY_LEN(levels));
    for (int i = 0; i < YARD_NODES; i++)
        yard->nodes[i] = node_hold(yard->engine, arena_printf(&yard->arena, "n%02d", i));
    for (int i = 0; i < YARD_QUEUES; i++) {
        yard->queues[i] = queue_hold(yard->engine, 0, arena_printf(&yard->arena, "q%d", i));
        queue_set(
            yard->engine, yard->queues[i], NULL,
            &(struct queue_spec){{{(int64_t)quota * GPU_UNIT, AMOUNT_UNLIMITED, 1}, waived, waived},
                                 .preempt_min_runtime_ms = INHERITED,
                                 .reclaim_min_runtime_ms = INHERITED});
    }
    return yard;
}

void yard_free(struct yard *yard)
{
    VEC_EACH(crew, &yard->crews) {
        VEC_EACH(pod, &(*crew)->pods)
            pod_set(yard->engine, *pod, &(struct pod_facts){0});
        VEC_RELEASE(&(*crew)->pods);
        workload_clear(yard->engine, &(*crew)->workload);
    }
    for (int i = 0; i < YARD_NODES; i++)
        node_drop(yard->engine, yard->nodes[i]);
    for (int i = 0; i < YARD_QUEUES; i++) {
        queue_set(yard->engine, yard->queues[i], NULL, NULL);
        queue_drop(yard->engine, yard->queues[i]);
    }
    topology_set(yard->engine, "t", NULL, 0);
    engine_free(yard->engine);
    VEC_RELEASE(&yard->crews);
    arena_release(&yard->arena);
    free(yard);
}

int yard_random(struct yard *yard, int bound)
{
    yard->random = hash_number(yard->random, 1);
    return (int)(yard->random % (uint64_t)bound);
}

struct shape_spec yard_request(struct yard *yard, int gpus, int cpus)
{
    struct named_amount *named = ARENA_NEW(&yard->arena, struct named_amount, 1);

    *named = (struct named_amount){"gpu", gpus};
    return (struct shape_spec){
        {{(int64_t)gpus * GPU_UNIT, (int64_t)cpus * CPU_UNIT, 0, 1}, named, gpus > 0}};
}

void yard_node(struct yard *yard, int index, int gpus, int cpus)
{
    const struct pair items[] = {{"zone", arena_printf(&yard->arena, "%02d", index / 6)},
                                 {"rack", arena_printf(&yard->arena, "%02d", index / 2)},
                                 {"host", yard->nodes[index]->name}};
    AUTO_FREE struct pairs *labels = pairs_new(items, ARRAY_LEN(items));
    struct node_spec spec = {labels, .capacity = yard_request(yard, gpus, cpus).request,
                             .usable = true,
                             .devices = {"gpu", YARD_DEVICE_MIB << index % 2, true}};

    spec.capacity.basic[DIMENSION_PODS] = 10;
    node_set(yard->engine, yard->nodes[index], &spec);
}

int yard_node_index(const struct node *node)
{
    return (int)strtol(node->name + 1, NULL, 10);
}

struct crew *yard_crew(struct yard *yard, int queue, int64_t priority, const struct gang *gang)
{
    struct crew *crew = ARENA_NEW(&yard->arena, struct crew, 1);
    int64_t serial = ++yard->serial;

    crew->workload.name = arena_printf(&yard->arena, "w%04lld", (long long)serial);
    workload_set(yard->engine, &crew->workload,
                 &(struct workload_spec){yard->queues[queue]->name,
                                         gang,
                                         priority,
                                         serial,
                                         true,
                                         {.gang_grace_ms = INHERITED, .family = (uint64_t)serial}});
    VEC_PUSH(&yard->crews, crew);
    return crew;
}

struct pod *yard_pod(struct yard *yard, struct crew *crew, const char *role,
                     const struct shape_spec *spec)
{
    struct pod *pod = ARENA_NEW(&yard->arena, struct pod, 1);
    struct shape *shape = shape_hold(yard->engine, spec);

    pod->name = arena_printf(&yard->arena, "p%04lld", (long long)++yard->serial);
    VEC_PUSH(&crew->pods, pod);
    pod_set(yard->engine, pod,
            &(struct pod_facts){POD_WAITING, shape, NULL, &crew->workload, role,
                                .age = yard->engine->now_ms * 1000000 + yard->serial,
                                .index = crew->pods.count, .grace_ms = 30 * SECOND_MS,
                                .recreated = true});
    shape_drop(yard->engine, shape);
    return pod;
}

void yard_check(struct yard *yard)
{
    struct error err;

    if (!engine_check(yard->engine, &err))
        fail_msg("ALLOT_SEED=%llu: %s", (unsigned long long)yard->seed, err.message);
}

struct seeds yard_seeds(int64_t count)
{
    struct seeds seeds = {1, count};

    if (str_to_int64(getenv("ALLOT_SEED"), &seeds.first))
        seeds.count = 1;
    str_to_int64(getenv("ALLOT_HISTORIES"), &seeds.count);
    return seeds;
}

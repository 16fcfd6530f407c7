/* The engine alone: fills an empty cluster, and prints what that took.
 *
 * usage: bench-engine NODES PODS QUEUES
 *
 * Nodes have 8 GPUs. Each pod is a workload of its own and takes a GPU, but for those that
 * outnumber the GPUs, which take only CPU and memory. */
#include "engine/engine.h"

#include <stdio.h>
#include <sys/resource.h>
#include <time.h>

enum {
    GPUS_PER_NODE = 8,
    MOST_PODS_PER_NODE = 20
};

struct job {
    struct workload workload;
    struct pod pod;
};

struct site {
    struct engine *engine;
    struct arena arena;
    int64_t node_count, pod_count, queue_count;
    struct node **nodes;
    struct queue **queues;
    struct job *jobs;
};

static double cpu_seconds(void)
{
    struct timespec now;

    clock_gettime(CLOCK_PROCESS_CPUTIME_ID, &now);
    return (double)now.tv_sec + (double)now.tv_nsec / 1e9;
}

static struct resources resources(const struct named_amount *gpus, int64_t cpus, int64_t pods)
{
    return (struct resources){
        {gpus->amount * GPU_UNIT, cpus * CPU_UNIT, cpus * 8 << 30, pods}, gpus, gpus->amount > 0};
}

static void add_nodes(struct site *site)
{
    const struct named_amount gpus = {"gpu", GPUS_PER_NODE};
    const struct node_spec spec = {.capacity = resources(&gpus, 96, 110), .usable = true};

    site->nodes = ARENA_NEW(&site->arena, struct node *, (size_t)site->node_count);
    for (int i = 0; i < site->node_count; i++) {
        site->nodes[i] = node_hold(site->engine, arena_printf(&site->arena, "node-%d", i));
        node_set(site->engine, site->nodes[i], &spec);
    }
}

static void add_queues(struct site *site)
{
    const struct allowance waived = {0, AMOUNT_UNLIMITED, WEIGHT_UNIT, true};
    int64_t quota = site->node_count * GPUS_PER_NODE / site->queue_count * GPU_UNIT;
    const struct queue_spec spec = {{{quota, AMOUNT_UNLIMITED, WEIGHT_UNIT}, waived, waived},
                                    .preempt_min_runtime_ms = INHERITED,
                                    .reclaim_min_runtime_ms = INHERITED};

    site->queues = ARENA_NEW(&site->arena, struct queue *, (size_t)site->queue_count);
    for (int i = 0; i < site->queue_count; i++) {
        site->queues[i] = queue_hold(site->engine, 0, arena_printf(&site->arena, "team-%d", i));
        queue_set(site->engine, site->queues[i], NULL, &spec);
    }
}

static void submit(struct site *site, int number)
{
    const struct gang gang = {{&(struct gang_set){.minimum = 1}, 1, 1}};
    const struct named_amount gpus = {"gpu", number < site->node_count * GPUS_PER_NODE};
    struct shape *shape = shape_hold(site->engine, &(struct shape_spec){resources(&gpus, 4, 1)});
    struct job *job = &site->jobs[number];

    job->pod.name = job->workload.name = arena_printf(&site->arena, "pod-%d", number);
    workload_set(site->engine, &job->workload,
                 &(struct workload_spec){site->queues[number % site->queue_count]->name, &gang,
                                         .age = number, .preemptible = true,
                                         .terms.gang_grace_ms = INHERITED});
    pod_set(site->engine, &job->pod,
            &(struct pod_facts){POD_WAITING, shape, .workload = &job->workload, .age = number});
    shape_drop(site->engine, shape);
}

static int64_t place_all(struct engine *engine)
{
    SCOPED(decision) struct decision decision = {0};
    int64_t placed = 0;

    while (engine_decide(engine, &decision))
        placed += decision.placed.count;
    return placed;
}

static void site_release(struct site *site)
{
    for (int i = 0; i < site->pod_count; i++) {
        pod_set(site->engine, &site->jobs[i].pod, &(struct pod_facts){0});
        workload_clear(site->engine, &site->jobs[i].workload);
    }
    for (int i = 0; i < site->node_count; i++)
        node_drop(site->engine, site->nodes[i]);
    for (int i = 0; i < site->queue_count; i++) {
        queue_set(site->engine, site->queues[i], NULL, NULL);
        queue_drop(site->engine, site->queues[i]);
    }
    engine_free(site->engine);
    arena_release(&site->arena);
}

static bool read_count(const char *text, int64_t most, int64_t *count)
{
    return str_to_int64(text, count) && *count >= 1 && *count <= most;
}

int main(int argc, char **argv)
{
    struct site site = {0};
    struct rusage usage;

    if (argc != 4 || !read_count(argv[1], 1000000, &site.node_count) ||
        !read_count(argv[2], site.node_count * MOST_PODS_PER_NODE, &site.pod_count) ||
        !read_count(argv[3], site.node_count, &site.queue_count)) {
        fputs("usage: bench-engine NODES PODS QUEUES, with up to 20 pods and 1 queue a node\n",
              stderr);
        return 2;
    }
    site.engine = engine_new();
    site.jobs = ARENA_NEW(&site.arena, struct job, (size_t)site.pod_count);
    add_nodes(&site);
    add_queues(&site);

    double began = cpu_seconds();

    for (int i = 0; i < site.pod_count; i++)
        submit(&site, i);

    double submitted = cpu_seconds();
    int64_t placed = place_all(site.engine);

    getrusage(RUSAGE_SELF, &usage);
    printf("{\"placed\": %lld, \"submit_seconds\": %.6f, \"place_seconds\": %.6f, "
           "\"peak_rss_mib\": %.1f}\n",
           (long long)placed, submitted - began, cpu_seconds() - submitted,
           (double)usage.ru_maxrss / 1024);
    site_release(&site);
    return 0;
}

/* Seeded random histories of Jobs that require a rack, with lost nodes, preemption and crashes.
 *
 * They are judged by the stored objects alone. No binding leaves the rack of its Job's other pods.
 * At rest an admitted Job runs whole, just where its Workload says, and a restart writes nothing.
 *
 * ALLOT_SEED replays one history, and ALLOT_HISTORIES runs more of them. */
#include "base/duration.h"
#include "dialect/core/conditions.h"
#include "dialect/core/meta.h"
#include "dialect/kueue/topology_assignment.h"
#include "jobs.h"
#include "seeded.h"

enum {
    HISTORIES = 20,
    STEPS = 25,
    RACKS = 3,
    NODES = 9
};

struct model {
    uint64_t seed;
    int jobs;
    int64_t moves, node_failures, preemptions;
};

static const char *job_of(const struct doc *object)
{
    return doc_string(meta_owner_reference(object), "name");
}

/* Its node, unless it waits or is leaving. */
static const char *node_of(const struct doc *pod)
{
    return doc_at(pod, "metadata.deletionTimestamp") ? NULL : doc_string(pod, "spec.nodeName");
}

static const struct doc *assignment_in(const struct doc *status)
{
    return doc_get(doc_first(doc_at(status, "admission.podSetAssignments")), "topologyAssignment");
}

static void check_binding(struct world *world, const struct intent *intent)
{
    const struct model *model = world->context;
    const char *job = job_of(world_get(world, "Pod", intent->subject.name));
    int rack = number_of(doc_string(intent->body, "target.name")) % RACKS;

    WORLD_EACH(pod, world, "Pod") {
        if (str_equal(job_of(pod), job) && node_of(pod) && world_get(world, "Node", node_of(pod)))
            REQUIRE(model, number_of(node_of(pod)) % RACKS == rack);
    }
}

static void count_change(struct model *model, const struct doc *former, const struct doc *status)
{
    if (condition_holds(status, "Evicted") && !condition_holds(former, "Evicted")) {
        model->node_failures += str_equal(condition_reason(status, "Evicted"), "NodeFailures");
        model->preemptions += str_equal(condition_reason(status, "Evicted"), "Preempted");
    }
    model->moves += assignment_in(former) && assignment_in(status) &&
                    doc_hash(assignment_in(former), NULL) != doc_hash(assignment_in(status), NULL);
}

static int watch_intents(struct world *world, const struct intent *intent)
{
    if (intent->type == INTENT_BIND)
        check_binding(world, intent);
    if (intent->type == INTENT_SET_STATUS && kind_id(intent->kind) == KIND_WORKLOAD)
        count_change(world->context,
                     doc_get(world_get(world, "Workload", intent->subject.name), "status"),
                     intent->body);
    return 0;
}

static void add_node(struct world *world, int number)
{
    const char *name = name_of(world, 'n', number);

    if (world_get(world, "Node", name))
        return;
    world_node(world, name, 4);
    world_apply(world, "Node", name,
                "metadata: {labels: {pool: a, rack: r%d, kubernetes.io/hostname: %s}}",
                number % RACKS, name);
}

static void add_basics(struct world *world)
{
    world_apply(world, "Topology", "net",
                "spec: {levels: [{nodeLabel: rack}, {nodeLabel: kubernetes.io/hostname}]}");
    world_apply(world, "ResourceFlavor", "f", "spec: {nodeLabels: {pool: a}, topologyName: net}");
    world_apply(world, "ClusterQueue", "q",
                "spec: {namespaceSelector: {}, preemption: {withinClusterQueue: LowerPriority}, "
                "resourceGroups: [{coveredResources: [nvidia.com/gpu], flavors: [{name: f, "
                "resources: [{name: nvidia.com/gpu, nominalQuota: 32}]}]}]}");
    world_apply(world, "LocalQueue", "q", "spec: {clusterQueue: q}");
    for (int i = 0; i < 3; i++)
        world_apply(world, "WorkloadPriorityClass", name_of(world, 'p', i), "value: %d", i);
    for (int i = 0; i < NODES; i++)
        add_node(world, i);
}

static void submit(struct world *world)
{
    struct model *model = world->context;
    const char *name = name_of(world, 'j', model->jobs++);
    int pods = 2 + world_random(world, 3), gpus = 1 + world_random(world, 3);

    jobs_submit(world, name, "q", pods, gpus, world_random(world, 3));
    world_apply(world, "Job", name,
                "spec: {template: {metadata: {annotations: "
                "{kueue.x-k8s.io/podset-required-topology: rack%s}}}}",
                world_random(world, 3)
                    ? ""
                    : ", kueue.x-k8s.io/podset-slice-size: '2', "
                      "kueue.x-k8s.io/podset-slice-required-topology: kubernetes.io/hostname");
}

static void take_step(struct world *world)
{
    const struct model *model = world->context;
    int choice = world_random(world, 12), node = world_random(world, NODES);

    if (choice < 4)
        submit(world);
    else if (choice < 6)
        world_delete(world, "Job", name_of(world, 'j', world_random(world, model->jobs + 1)));
    else if (choice < 8)
        world_delete(world, "Node", name_of(world, 'n', node));
    else if (choice < 11)
        add_node(world, node);
    else
        world->crash_after_write = world->writes + 1 + node;
}

static void check_job(struct world *world, const struct doc *job)
{
    const struct model *model = world->context;
    const char *name = doc_string(job, "metadata.name");
    const struct doc *status = doc_get(jobs_workload(world, name), "status");
    struct topology_assignment assignment = assignment_read(&world->arena, assignment_in(status));
    int64_t pods = doc_get(status, "admission") ? doc_int(job, "spec.parallelism", 0) : 0;

    REQUIRE(model, jobs_running_pods(world, name) == pods && assignment.pods == pods);
    REQUIRE(model, !doc_get(status, "unhealthyNodes"));
    for (size_t i = 0; i < assignment.domain_count; i++) {
        int64_t found = 0;

        WORLD_EACH(pod, world, "Pod")
            found += str_equal(job_of(pod), name) &&
                     str_equal(node_of(pod), assignment.domains[i].values[0]);
        REQUIRE(model, found == assignment.domains[i].pods);
    }
}

static void run_history(struct model *model)
{
    static const int64_t pauses_ms[] = {0, 50, SECOND_MS, 40 * SECOND_MS};
    AUTO(world) struct world *world = world_new(model->seed);
    struct error err;

    world->context = model;
    world->interfere = watch_intents;
    add_basics(world);
    for (int step = 0; step < STEPS; step++) {
        take_step(world);
        if (world_random(world, 4))
            jobs_run(world, pauses_ms[world_random(world, ARRAY_LEN(pauses_ms))]);
    }
    world->crash_after_write = 0;
    jobs_run(world, 10 * MINUTE_MS);
    if (!reconciler_check(world->reconciler, &err))
        fail_msg("ALLOT_SEED=%llu: %s", (unsigned long long)model->seed, err.message);
    WORLD_EACH(job, world, "Job")
        check_job(world, job);

    int64_t writes = world->writes;

    world_restart(world);
    jobs_run(world, 2 * MINUTE_MS);
    if (world->writes != writes)
        fail_msg("ALLOT_SEED=%llu: a fresh start wrote %s", (unsigned long long)model->seed,
                 text_string(&world->last_write));
}

TEST(jobs_keep_to_their_racks)
{
    int64_t first = 1, count = HISTORIES;
    struct model model = {0};

    if (str_to_int64(getenv("ALLOT_SEED"), &first))
        count = 1;
    str_to_int64(getenv("ALLOT_HISTORIES"), &count);
    for (int64_t seed = first; seed < first + count; seed++) {
        model.seed = (uint64_t)seed;
        model.jobs = 0;
        run_history(&model);
    }
    assert_true(count < HISTORIES || (model.moves && model.node_failures && model.preemptions));
}

RUN_TESTS(cmocka_unit_test(jobs_keep_to_their_racks))

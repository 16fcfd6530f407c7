/* Work follows what changed. These count what the engine looks at, never time. */
#include "base/duration.h"
#include "jobs.h"
#include "reconcile/state.h"

static uint64_t visits(const struct world *world)
{
    return world->reconciler->engine->indexes[METER_GPU].visits;
}

static const char *numbered(struct world *world, const char *prefix, int number)
{
    return arena_printf(&world->arena, "%s%04d", prefix, number);
}

TEST(a_placement_does_not_visit_every_node)
{
    enum {
        NODES = 1000,
        PODS = 200
    };
    AUTO(world) struct world *world = world_new(0);

    world_queue(world, "team", 0, -1);
    for (int i = 0; i < NODES; i++) {
        world_node(world, numbered(world, "node", i), 8);
        /* The nodes that the pods may use are the last that the strategy would pick. */
        world_apply(world, "Node", numbered(world, "node", i), "metadata: {labels: {model: %s}}",
                    i < NODES - 100 ? "old" : "new");
    }
    for (int i = 0; i < PODS; i++) {
        world_pod(world, numbered(world, "pod", i), "team", 1 + i % 3);
        world_apply(world, "Pod", numbered(world, "pod", i), "spec: {nodeSelector: {model: new}}");
    }
    world_settle(world);
    assert_int_equal(world->bindings, PODS);
    assert_in_range(visits(world), PODS, 20 * PODS);
}

TEST(a_backlog_costs_nothing_until_its_cause_changes)
{
    enum {
        PODS = 500
    };
    AUTO(world) struct world *world = world_new(0);

    world_queue(world, "team", 0, -1);
    world_node(world, "node", 2);
    for (int i = 0; i < PODS; i++)
        world_pod(world, numbered(world, "pod", i), "team", 1);
    world_run(world, MINUTE_MS);

    uint64_t before = visits(world);
    int64_t writes = world->writes;

    world_catch_up(world);
    world_run(world, HOUR_MS);
    assert_int_equal(visits(world), before);
    assert_int_equal(world->writes, writes);
    assert_true(reconciler_deadline(world->reconciler) == NEVER);

    world_delete(world, "Pod", "pod0000");
    world_run(world, MINUTE_MS);
    expect_text("the oldest", world_node_of(world, "pod0002"), "node");
    assert_in_range(visits(world) - before, 1, 10);
    assert_in_range(world->writes - writes, 1, 8);
}

static const struct engine *engine_of(const struct world *world)
{
    return world->reconciler->engine;
}

TEST(a_plain_pod_costs_three_writes_and_no_search)
{
    enum {
        PODS = 100
    };
    AUTO(world) struct world *world = world_new(0);

    world_queue(world, "team", 0, -1);
    world_node(world, "node", PODS);
    world_run(world, MINUTE_MS);

    int64_t writes = world->writes;

    for (int i = 0; i < PODS; i++)
        world_pod(world, numbered(world, "pod", i), "team", 1);
    world_run(world, MINUTE_MS);
    /* Its Binding, its PodGroup and that one's status; and the queue's. Events are not counted. */
    assert_int_equal(world->writes - writes, 3 * PODS + 1);
    assert_in_range(engine_of(world)->steps, 0, PODS / 10);
}

TEST(unlike_pods_in_a_full_cluster_share_the_work_of_their_reasons)
{
    enum {
        NODES = 100,
        PODS = 100
    };
    AUTO(world) struct world *world = world_new(0);

    world_queue(world, "team", 0, -1);
    for (int i = 0; i < NODES; i++)
        world_node(world, numbered(world, "node", i), 1);
    for (int i = 0; i < PODS; i++) {
        world_pod(world, numbered(world, "pod", i), "team", 2);
        world_apply(world, "Pod", numbered(world, "pod", i), "spec: {overhead: {cpu: %dm}}", 1 + i);
    }
    world_run(world, MINUTE_MS);
    assert_int_equal(engine_of(world)->lines.count, PODS);
    assert_in_range(engine_of(world)->nodes_asked, NODES, 2 * NODES);
}

static uint64_t stakes_weighed_for_a_pod(struct world *world, const char *pod, const char *queue)
{
    uint64_t before = engine_of(world)->stakes_weighed;

    world_pod(world, pod, queue, 1);
    world_settle(world);
    return engine_of(world)->stakes_weighed - before;
}

TEST(siblings_are_left_alone_unless_their_shares_could_change)
{
    enum {
        QUEUES = 100
    };
    AUTO(world) struct world *world = world_new(0);

    world_node(world, "node", 8);
    for (int i = 0; i < QUEUES; i++)
        world_queue(world, numbered(world, "team", i), 0, -1);
    world_settle(world);
    assert_int_equal(stakes_weighed_for_a_pod(world, "fits", "team0000"), 0);

    world_pod(world, "huge", "team0001", 100);
    world_settle(world);
    assert_int_equal(stakes_weighed_for_a_pod(world, "one-more", "team0001"), 0);
    assert_in_range(stakes_weighed_for_a_pod(world, "modest", "team0002"), QUEUES, 2 * QUEUES);
}

TEST(a_gang_measures_only_the_domains_that_changed)
{
    enum {
        RACKS = 50,
        NODES = 4 * RACKS,
        GANGS = 50
    };
    AUTO(world) struct world *world = world_new(0);

    world_queue(world, "team", 0, -1);
    world_apply(world, "Topology.kai.scheduler", "net", "spec: {levels: [{nodeLabel: rack}]}");
    for (int i = 0; i < NODES; i++) {
        world_node(world, numbered(world, "node", i), 8);
        world_apply(world, "Node", numbered(world, "node", i), "metadata: {labels: {rack: r%d}}",
                    i % RACKS);
    }
    for (int i = 0; i < 2 * GANGS; i++) {
        const char *gang = numbered(world, "gang", i / 2);

        world_apply(world, "PodGroup", gang,
                    "spec: {queue: team, minMember: 2, topologyConstraint: "
                    "{topology: net, requiredTopologyLevel: rack}}");
        world_pod(world, numbered(world, "pod", i), "team", 8);
        world_apply(world, "Pod", numbered(world, "pod", i),
                    "metadata: {annotations: {pod-group-name: %s}}", gang);
    }
    world_settle(world);
    assert_int_equal(world->bindings, 2 * GANGS);
    assert_in_range(engine_of(world)->nodes_asked, NODES, NODES + 20 * GANGS);
}

static void admit_one_job_in_each_queue(const char *configuration)
{
    enum {
        QUEUES = 40
    };
    AUTO(world) struct world *world = world_new(0);

    world_node(world, "node", QUEUES);
    world_apply(world, "ConfigMap", "kai-scheduler-config", "data: {kueue.yaml: '%s'}",
                configuration);
    world_apply(world, "ResourceFlavor", "any", "spec: {}");
    world_apply(world, "WorkloadPriorityClass", "p0", "value: 0");
    for (int i = 0; i < QUEUES; i++) {
        const char *name = numbered(world, "team", i);

        world_apply(world, "ClusterQueue", name,
                    "spec: {cohortName: all, namespaceSelector: {}, resourceGroups: [{"
                    "coveredResources: [nvidia.com/gpu], flavors: [{name: any, resources: [{"
                    "name: nvidia.com/gpu, nominalQuota: 1}]}]}]}");
        world_apply(world, "LocalQueue", name, "spec: {clusterQueue: %s}", name);
        jobs_submit(world, name, name, 1, 1, 0);
    }
    jobs_run(world, MINUTE_MS);
    assert_int_equal(world->bindings, QUEUES);
    assert_in_range(engine_of(world)->tickets_ranked, QUEUES, 2 * QUEUES);
}

TEST(an_admission_does_not_rank_every_queue_of_its_cohort)
{
    admit_one_job_in_each_queue("{}");
    admit_one_job_in_each_queue("fairSharing: {}");
}

RUN_TESTS(cmocka_unit_test(a_plain_pod_costs_three_writes_and_no_search),
          cmocka_unit_test(unlike_pods_in_a_full_cluster_share_the_work_of_their_reasons),
          cmocka_unit_test(siblings_are_left_alone_unless_their_shares_could_change),
          cmocka_unit_test(a_gang_measures_only_the_domains_that_changed),
          cmocka_unit_test(an_admission_does_not_rank_every_queue_of_its_cohort),
          cmocka_unit_test(a_placement_does_not_visit_every_node),
          cmocka_unit_test(a_backlog_costs_nothing_until_its_cause_changes))

/* Work follows what changed. These count the nodes that the engine looks at, never time. */
#include "base/duration.h"
#include "reconcile/state.h"
#include "world.h"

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

RUN_TESTS(cmocka_unit_test(a_placement_does_not_visit_every_node),
          cmocka_unit_test(a_backlog_costs_nothing_until_its_cause_changes))

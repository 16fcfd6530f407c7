/* What the fragmentation-aware strategy learns and forgets, and what it costs. */
#include "base/duration.h"
#include "engine/mix.h"
#include "reconcile/state.h"
#include "world.h"

static struct shape *hold_pod(struct engine *engine, int64_t gpus, int64_t millicores)
{
    struct shape_spec spec = {.request.basic = {gpus * GPU_UNIT, millicores}};

    return shape_hold(engine, &spec);
}

static void show(struct engine *engine, struct mix *mix, int count, int64_t gpus,
                 int64_t millicores)
{
    struct shape *shape = hold_pod(engine, gpus, millicores);

    for (int i = 0; i < count; i++)
        mix_sight(mix, shape);
    shape_drop(engine, shape);
    mix_learn(engine, mix);
}

TEST(like_pods_are_one_class_and_old_ones_fade)
{
    struct engine *engine = engine_new();
    struct mix mix = {0};

    show(engine, &mix, 100, 0, 1000);
    assert_int_equal(mix.classes.count, 0);
    show(engine, &mix, 1, 8, 9000);
    show(engine, &mix, 1, 8, 11000);
    assert_int_equal(mix.classes.count, 1);
    assert_in_range((int64_t)mix.classes.items[0].millicores, 9999, 10001);
    show(engine, &mix, 4096, 1, 9000);
    assert_in_range((int64_t)(mix.classes.items[0].weight * 100), 99, 100);
    show(engine, &mix, 7 * 4096, 1, 9000);
    assert_int_equal(mix.classes.count, 1);
    mix_clear(engine, &mix);
    engine_free(engine);
}

TEST(a_flood_of_classes_does_not_push_out_a_common_one)
{
    struct engine *engine = engine_new();
    struct mix mix = {0};

    show(engine, &mix, 100, 1, 0);
    for (int i = 0; i < 2 * MIX_MOST_CLASSES; i++)
        show(engine, &mix, 1, 1 + i % 16, (int64_t)1 << i / 16);
    assert_int_equal(mix.classes.count, MIX_MOST_CLASSES);
    assert_true(mix.classes.items[0].weight > 90);
    mix_clear(engine, &mix);
    engine_free(engine);
}

static struct world *two_models(int nodes_each)
{
    struct world *world = world_new(0);

    world_apply(world, "SchedulingShard", "default",
                "spec: {placementStrategy: {gpu: fragmentation-aware}}");
    world_queue(world, "team", 0, -1);
    for (int i = 0; i < 2 * nodes_each; i++) {
        const char *name = arena_printf(&world->arena, "%c%d", "ab"[i % 2], i / 2);

        world_node(world, name, 8);
        world_apply(world, "Node", name, "metadata: {labels: {model: %c}}", *name);
    }
    return world;
}

static void add_pods(struct world *world, const char *prefix, int count, int gpus,
                     const char *selector)
{
    for (int i = 0; i < count; i++) {
        const char *name = arena_printf(&world->arena, "%s%d", prefix, i);

        world_pod(world, name, "team", gpus);
        world_apply(world, "Pod", name, "spec: {nodeSelector: {%s}}", selector);
    }
    world_settle(world);
}

TEST(a_fresh_start_learns_from_the_pods_that_exist)
{
    for (int deleted = 0; deleted < 2; deleted++) {
        AUTO(world) struct world *world = two_models(2);

        add_pods(world, "picky", 4, 2, "model: a");
        for (int i = 0; deleted && i < 4; i++)
            world_delete(world, "Pod", arena_printf(&world->arena, "picky%d", i));
        world_restart(world);
        world_run(world, MINUTE_MS);
        add_pods(world, "any", 1, 1, "");
        assert_int_equal(*world_node_of(world, "any0"), deleted ? 'a' : 'b');
    }
}

TEST(few_of_many_equal_nodes_are_tried)
{
    enum {
        PODS = 200
    };
    AUTO(world) struct world *world = two_models(250);
    struct error err;

    add_pods(world, "small", PODS / 2, 1, "");
    add_pods(world, "large", PODS / 2, 3, "model: b");
    assert_int_equal(world->bindings, PODS);
    assert_in_range(world->reconciler->engine->indexes[METER_GPU].visits, PODS, 20 * PODS);
    assert_true(reconciler_check(world->reconciler, &err));
}

RUN_TESTS(cmocka_unit_test(like_pods_are_one_class_and_old_ones_fade),
          cmocka_unit_test(a_flood_of_classes_does_not_push_out_a_common_one),
          cmocka_unit_test(a_fresh_start_learns_from_the_pods_that_exist),
          cmocka_unit_test(few_of_many_equal_nodes_are_tried))

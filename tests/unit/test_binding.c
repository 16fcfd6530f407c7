/* Bindings that fail, and watches that lag. */
#include "base/duration.h"
#include "world.h"

static struct world *one_gpu_for_two_pods(void)
{
    struct world *world = world_new(0);

    world_node(world, "node", 1);
    world_queue(world, "team", 1, -1);
    world_pod(world, "first", "team", 1);
    world_pod(world, "second", "team", 1);
    return world;
}

static bool binds_first(const struct intent *intent)
{
    return (intent->type == INTENT_BIND || intent->type == INTENT_TRY_BIND) &&
           str_equal(intent->subject.name, "first");
}

static int refuse_first(struct world *world, const struct intent *intent)
{
    (void)world;
    return binds_first(intent) ? 403 : 0;
}

static int bind_but_seem_to_fail(struct world *world, const struct intent *intent)
{
    (void)world;
    return binds_first(intent) ? -500 : 0;
}

TEST(a_passing_failure_keeps_the_room)
{
    AUTO(world) struct world *world = one_gpu_for_two_pods();

    world->interfere = refuse_first;
    world_run(world, 150);
    assert_null(world_node_of(world, "second"));
    world->interfere = NULL;
    world_run(world, SECOND_MS);
    expect_text("the retry", world_node_of(world, "first"), "node");
    assert_null(world_node_of(world, "second"));
}

static int fail_first(struct world *world, const struct intent *intent)
{
    (void)world;
    return binds_first(intent) ? 500 : 0;
}

TEST(a_gang_keeps_its_room_through_some_seconds_of_server_errors)
{
    AUTO(world) struct world *world = world_new(0);

    world_node(world, "node", 2);
    world_queue(world, "team", 2, -1);
    world_apply(world, "PodGroup", "gang", "spec: {queue: team, minMember: 2}");
    world_pod(world, "first", "team", 1);
    world_pod(world, "mate", "team", 1);
    world_apply(world, "Pod", "first", "metadata: {annotations: {pod-group-name: gang}}");
    world_apply(world, "Pod", "mate", "metadata: {annotations: {pod-group-name: gang}}");
    world_pod(world, "other", "team", 1);
    world->interfere = fail_first;
    world_run(world, 10 * SECOND_MS);
    expect_text("its mate", world_node_of(world, "mate"), "node");
    assert_null(world_node_of(world, "other"));
    world_run(world, 5 * SECOND_MS);
    expect_text("once it gives up", world_node_of(world, "other"), "node");
}

TEST(a_refused_pod_says_why_and_blocks_nobody)
{
    AUTO(world) struct world *world = one_gpu_for_two_pods();

    world->interfere = refuse_first;
    world_run(world, 2200);
    expect_text("the next pod", world_node_of(world, "second"), "node");
    expect_text("the refused pod", world_reason_of(world, "first"), "BindingRefused");
    world->interfere = NULL;
    world_delete(world, "Pod", "second");
    world_run(world, MINUTE_MS);
    expect_text("after backing off", world_node_of(world, "first"), "node");
}

TEST(a_refused_claimant_evicts_only_once)
{
    AUTO(world) struct world *world = world_new(0);

    world_node(world, "node", 1);
    world_queue(world, "team", 1, -1);
    world_queue(world, "borrower", 0, -1);
    world_pod(world, "victim", "borrower", 1);
    world_settle(world);
    world->interfere = refuse_first;
    world_pod(world, "first", "team", 1);
    world_run(world, SECOND_MS);
    world_delete(world, "Pod", "victim");
    world_pod(world, "next", "borrower", 1);
    world_run(world, HOUR_MS);
    world_restart(world);
    world_run(world, HOUR_MS);
    assert_int_equal(world->evictions, 1);
    expect_text("the next borrower", world_node_of(world, "next"), "node");
    expect_text("the claimant", world_reason_of(world, "first"), "BindingRefused");
    world->interfere = NULL;
    world_run(world, 5 * MINUTE_MS);
    assert_int_equal(world->evictions, 2);
}

TEST(a_binding_that_only_seemed_to_fail_is_not_undone)
{
    AUTO(world) struct world *world = one_gpu_for_two_pods();

    world->interfere = bind_but_seem_to_fail;
    world->holds_back_watch = true;
    world_run(world, MINUTE_MS);
    expect_text("the first", world_node_of(world, "first"), "node");
    assert_null(world_node_of(world, "second"));
}

TEST(a_pod_holds_its_node_until_the_watch_shows_it_there)
{
    AUTO(world) struct world *world = one_gpu_for_two_pods();
    const struct doc *unbound = world_get(world, "Pod", "first");

    world->holds_back_watch = true;
    world_run(world, SECOND_MS);
    reconciler_put(world->reconciler, kind_at(KIND_POD), unbound);
    world_run(world, MINUTE_MS);
    assert_int_equal(world->bindings, 1);
    world_catch_up(world);
    world_run(world, MINUTE_MS);
    assert_int_equal(world->bindings, 1);
}

TEST(a_relist_removes_what_it_lacks)
{
    AUTO(world) struct world *world = one_gpu_for_two_pods();
    const struct kind *pods = kind_at(KIND_POD);

    world_settle(world);
    reconciler_list_begin(world->reconciler, pods);
    reconciler_put(world->reconciler, pods, world_get(world, "Pod", "second"));
    reconciler_list_end(world->reconciler, pods, true);
    world_settle(world);
    expect_text("the freed room", world_node_of(world, "second"), "node");
}

TEST(a_reused_name_is_another_pod)
{
    AUTO(world) struct world *world = one_gpu_for_two_pods();

    world_delete(world, "Pod", "second");
    world_settle(world);

    const struct doc *former = world_get(world, "Pod", "first");

    world_apply(world, "Pod", "first", "{metadata: {uid: again}, spec: {nodeName: null}}");
    reconciler_remove(world->reconciler, kind_at(KIND_POD), former);
    world_settle(world);
    assert_int_equal(world->bindings, 2);
}

TEST(a_gang_waits_for_its_owner_to_be_seen)
{
    AUTO(world) struct world *world = world_new(0);

    world_node(world, "node", 8);
    world_queue(world, "team", 8, -1);
    world_pod(world, "member", "team", 1);
    world_apply(
        world, "Pod", "member",
        "metadata: {ownerReferences: [{apiVersion: batch/v1, kind: Job, name: job, uid: job}]}");
    world_run(world, 5 * SECOND_MS);
    expect_text("before", world_reason_of(world, "member"), "OwnerNotFound");
    world_apply(world, "Job", "job",
                "metadata: {annotations: {kai.scheduler/batch-min-member: '2'}}");
    world_run(world, 5 * SECOND_MS);
    expect_text("after", world_reason_of(world, "member"), "GangIncomplete");
    assert_int_equal(world->bindings, 0);
}

static int64_t seconds_until_bound(struct world *world, const char *pod)
{
    int64_t seconds = 0;

    world_pod(world, pod, "team", 1);
    for (world_settle(world); !world_node_of(world, pod) && seconds < 1000; seconds++)
        world_run(world, SECOND_MS);
    return seconds;
}

TEST(a_node_that_keeps_refusing_is_avoided_for_longer_each_time)
{
    static const struct {
        const char *reason;
        int64_t quiet_ms, seconds;
    } cases[] = {
        {"Evicted", 0, 0},    {"OutOfnvidia.com/gpu", 0, 10}, {"UnexpectedAdmissionError", 0, 20},
        {"NodePorts", 0, 40}, {"OutOfcpu", HOUR_MS, 10},
    };
    AUTO(world) struct world *world = world_new(0);
    const char *pod = "first";

    world_queue(world, "team", 0, -1);
    world_node(world, "node", 8);
    assert_int_equal(seconds_until_bound(world, pod), 0);
    for (size_t i = 0; i < ARRAY_LEN(cases); i++) {
        world_run(world, cases[i].quiet_ms);
        world_apply(world, "Pod", pod, "status: {phase: Failed, reason: %s}", cases[i].reason);
        pod = arena_printf(&world->arena, "pod%zu", i);
        assert_int_equal(seconds_until_bound(world, pod), cases[i].seconds);
    }

    /* An old refusal is no news to a fresh start. */
    world_restart(world);
    assert_int_equal(seconds_until_bound(world, "last"), 0);
}

RUN_TESTS(cmocka_unit_test(a_node_that_keeps_refusing_is_avoided_for_longer_each_time),
          cmocka_unit_test(a_passing_failure_keeps_the_room),
          cmocka_unit_test(a_gang_keeps_its_room_through_some_seconds_of_server_errors),
          cmocka_unit_test(a_refused_pod_says_why_and_blocks_nobody),
          cmocka_unit_test(a_refused_claimant_evicts_only_once),
          cmocka_unit_test(a_binding_that_only_seemed_to_fail_is_not_undone),
          cmocka_unit_test(a_pod_holds_its_node_until_the_watch_shows_it_there),
          cmocka_unit_test(a_relist_removes_what_it_lacks),
          cmocka_unit_test(a_reused_name_is_another_pod),
          cmocka_unit_test(a_gang_waits_for_its_owner_to_be_seen))

/* Shadow mode, with the test as the other scheduler. */
#include "base/duration.h"
#include "format/json.h"
#include "reconcile/shadow/report.h"
#include "world.h"

#define GRACE_MS (10 * SECOND_MS)
#define PREEMPTED                                                                                  \
    "status: {conditions: [{type: DisruptionTarget, status: 'True', reason: "                      \
    "PreemptionByScheduler}]}"

/* As world_run, but no intent is fetched. */
static void pass(struct world *world, int64_t ms)
{
    for (int64_t until_ms = world->now_ms + ms;;) {
        reconciler_set_time(world->reconciler, world->now_ms);
        assert_true(reconciler_decide(world->reconciler, 100000));
        reconciler_report(world->reconciler);
        if (world->now_ms == until_ms)
            return;
        assert_true(reconciler_deadline(world->reconciler) > world->now_ms);
        world->now_ms = LESSER(until_ms, reconciler_deadline(world->reconciler));
    }
}

static struct world *shadowed(struct shadow_report *report)
{
    struct world *world = world_new(0);

    world->shadow = report;
    world_restart(world);
    world_node(world, "m", 8);
    world_node(world, "o", 8);
    world_queue(world, "a", 0, -1);
    world_queue(world, "b", 16, -1);
    pass(world, 0);
    return world;
}

static void bind_to(struct world *world, const char *pod, const char *node)
{
    world_apply(world, "Pod", pod, "spec: {nodeName: %s}", node);
}

static void run_on(struct world *world, const char *pod, const char *queue, int gpus,
                   const char *node)
{
    world_pod(world, pod, queue, gpus);
    bind_to(world, pod, node);
}

/* One line for each difference, up to its first colon; and then the two counts of agreements. */
static void expect_report(const struct shadow_report *report, const char *expected)
{
    SCOPED(text) struct text said = {0}, json = {0};
    SCOPED(arena) struct arena arena = {0};
    AUTO(json_reader) struct json_reader *reader = json_reader_new();
    struct error err;

    for (const struct difference *each = shadow_report_after(report, 0); each;
         each = shadow_report_after(report, each->serial)) {
        SCOPED(text) struct text words = {0};

        difference_add_words(&words, each);
        text_printf(&said, "%.*s\n", (int)strcspn(words.bytes, ":"), words.bytes);
    }
    shadow_report_write(report, DIFFERENCE_KINDS, 0, &json);

    const struct doc *doc = json_read(reader, &arena, json.bytes, json.length, &err);

    text_printf(&said, "%s %s", doc_scalar(doc, "agreed.start"),
                doc_scalar(doc, "agreed.eviction"));
    expect_text("the report", said.bytes, expected);
}

TEST(a_binding_that_comes_before_any_round_is_judged_on_the_state_before_it)
{
    AUTO(shadow_report) struct shadow_report *report = shadow_report_new(GRACE_MS);
    AUTO(world) struct world *world = shadowed(report);

    world_queue(world, "capped", 0, 1);
    run_on(world, "same", "a", 2, "m");
    run_on(world, "apart", "a", 2, "o");
    run_on(world, "over", "capped", 2, "o");
    pass(world, HOUR_MS);
    expect_report(report, "would have placed Pod default/apart on node m, not on o\n"
                          "would have kept Pod default/over waiting\n1 0");
    expect_text("why", shadow_report_after(report, 1)->reason, "OverLimit");
}

TEST(a_start_counts_as_earlier_only_after_the_grace)
{
    AUTO(shadow_report) struct shadow_report *report = shadow_report_new(GRACE_MS);
    AUTO(world) struct world *world = shadowed(report);

    world_pod(world, "prompt", "a", 1);
    world_pod(world, "late", "a", 1);
    world_pod(world, "withdrawn", "a", 1);
    pass(world, GRACE_MS - 1);
    bind_to(world, "prompt", "m");
    world_delete(world, "Pod", "withdrawn");
    pass(world, MINUTE_MS + 1);
    bind_to(world, "late", "o");
    expect_report(report, "would have started Pod default/late on node m by now\n1 0");
    assert_int_equal(shadow_report_after(report, 0)->earlier_ms, GRACE_MS + MINUTE_MS);
}

static int64_t gpus_used(const struct world *world)
{
    struct cluster_view view = {0};

    cluster_view_add(&view, world->reconciler);
    return (int64_t)(view.gpus_used / GPU_UNIT);
}

TEST(room_that_the_other_has_given_away_is_not_held_for_ever)
{
    AUTO(shadow_report) struct shadow_report *report = shadow_report_new(GRACE_MS);
    AUTO(world) struct world *world = shadowed(report);
    struct error err;

    world_pod(world, "passed-over", "b", 8);
    pass(world, 2 * GRACE_MS);
    run_on(world, "favoured", "b", 8, "m");
    run_on(world, "too", "b", 8, "o");
    assert_true(reconciler_decide(world->reconciler, 100));
    assert_int_equal(gpus_used(world), 24);
    pass(world, MINUTE_MS);
    assert_int_equal(gpus_used(world), 16);
    if (!reconciler_check(world->reconciler, &err))
        fail_msg("%s", err.message);
}

static struct world *borrowers_and_owner(struct shadow_report *report)
{
    struct world *world = shadowed(report);

    run_on(world, "old", "a", 8, "m");
    pass(world, MINUTE_MS);
    world_pod(world, "young", "a", 8);
    world_apply(world, "Pod", "young", "{spec: {nodeName: o}, status: {startTime: '%s'}}",
                write_time(&world->arena, world->now_ms, 0));
    pass(world, MINUTE_MS);
    world_pod(world, "owner", "b", 8);
    return world;
}

TEST(an_eviction_that_never_comes_is_told_once)
{
    AUTO(shadow_report) struct shadow_report *report = shadow_report_new(GRACE_MS);
    AUTO(world) struct world *world = borrowers_and_owner(report);

    pass(world, DAY_MS);
    expect_report(report, "would have evicted Pod default/young on node o\n2 0");
    expect_within("why", shadow_report_after(report, 0)->message, "for default/owner");
}

TEST(the_same_victim_is_an_agreement_even_if_it_is_plainly_deleted)
{
    AUTO(shadow_report) struct shadow_report *report = shadow_report_new(GRACE_MS);
    AUTO(world) struct world *world = borrowers_and_owner(report);

    world_delete(world, "Pod", "young");
    bind_to(world, "owner", "o");
    world_delete(world, "Pod", "old");
    pass(world, HOUR_MS);
    expect_report(report, "3 1");
}

TEST(another_victim_is_two_differences)
{
    AUTO(shadow_report) struct shadow_report *report = shadow_report_new(GRACE_MS);
    AUTO(world) struct world *world = borrowers_and_owner(report);

    world_apply(world, "Pod", "old", PREEMPTED);
    world_delete(world, "Pod", "old");
    bind_to(world, "owner", "m");
    pass(world, HOUR_MS);
    expect_report(report, "would not have evicted Pod default/old\n"
                          "would have evicted Pod default/young on node o\n3 0");
}

static void submit_workload(struct world *world, const char *name, int gpus, int priority)
{
    world_apply(world, "Workload", name,
                "spec: {queueName: team, priority: %d, podSets: [{name: main, count: 1, template: "
                "{spec: {containers: [{resources: {limits: {nvidia.com/gpu: %d}}}]}}}]}",
                priority, gpus);
}

static void admit(struct world *world, const char *name, int gpus)
{
    world_apply(
        world, "Workload", name,
        "status: {conditions: [{type: QuotaReserved, status: 'True'}, {type: Admitted, "
        "status: 'True'}], admission: {clusterQueue: team, podSetAssignments: [{name: main,"
        " count: 1, flavors: {nvidia.com/gpu: any}, resourceUsage: {nvidia.com/gpu: %d}}]}}",
        gpus);
}

TEST(workloads_are_compared_with_what_kueue_does)
{
    AUTO(shadow_report) struct shadow_report *report = shadow_report_new(GRACE_MS);
    AUTO(world) struct world *world = shadowed(report);

    world_apply(world, "ResourceFlavor", "any", "spec: {}");
    world_apply(world, "ClusterQueue", "team",
                "spec: {namespaceSelector: {}, preemption: {withinClusterQueue: LowerPriority}, "
                "resourceGroups: [{coveredResources: [nvidia.com/gpu], flavors: [{name: any, "
                "resources: [{name: nvidia.com/gpu, nominalQuota: 16}]}]}]}");
    world_apply(world, "LocalQueue", "team", "spec: {clusterQueue: team}");
    submit_workload(world, "low", 7, 1);
    admit(world, "low", 7);
    /* It has the quota, but no node is that large. */
    submit_workload(world, "wide", 9, 9);
    admit(world, "wide", 9);
    pass(world, MINUTE_MS);
    world_apply(world, "Workload", "wide",
                "status: {conditions: [{type: Evicted, status: 'True', reason: Preempted}]}");
    world_delete(world, "Workload", "wide");
    submit_workload(world, "overlooked", 8, 9);
    pass(world, MINUTE_MS);
    submit_workload(world, "high", 8, 5);
    pass(world, HOUR_MS);
    expect_report(report, "would have kept Workload default/wide waiting\n"
                          "would not have evicted Workload default/wide\n"
                          "would have started Workload default/overlooked by now\n"
                          "would have evicted Workload default/low\n1 0");
}

TEST(only_the_latest_of_each_kind_are_kept_and_all_are_counted)
{
    AUTO(shadow_report) struct shadow_report *report = shadow_report_new(GRACE_MS);
    SCOPED(text) struct text json = {0};
    int kept = 0;

    for (int i = 0; i <= 3 * SHADOW_KEPT; i++)
        shadow_report_add(report, (struct difference){i ? STARTED_EARLIER : EVICTED, 1, "Pod",
                                                      "default", i ? "many" : "rare"});
    shadow_report_late_start(report, 2, MINUTE_MS);
    for (const struct difference *each = shadow_report_after(report, 0); each;
         each = shadow_report_after(report, each->serial), kept++)
        assert_int_equal(each->earlier_ms, 0);
    assert_int_equal(kept, SHADOW_KEPT + 1);
    shadow_report_write(report, EVICTED, 10, &json);
    expect_within("the count", json.bytes, "\"started-earlier\":3000");
    expect_within("the rare one", json.bytes, "\"name\":\"rare\"}]");
}

RUN_TESTS(cmocka_unit_test(a_binding_that_comes_before_any_round_is_judged_on_the_state_before_it),
          cmocka_unit_test(a_start_counts_as_earlier_only_after_the_grace),
          cmocka_unit_test(room_that_the_other_has_given_away_is_not_held_for_ever),
          cmocka_unit_test(an_eviction_that_never_comes_is_told_once),
          cmocka_unit_test(the_same_victim_is_an_agreement_even_if_it_is_plainly_deleted),
          cmocka_unit_test(another_victim_is_two_differences),
          cmocka_unit_test(workloads_are_compared_with_what_kueue_does),
          cmocka_unit_test(only_the_latest_of_each_kind_are_kept_and_all_are_counted))

/* Holds, evictions and history across restarts and failed writes. */
#include "base/duration.h"
#include "dialect/core/meta.h"
#include "dialect/kai/names.h"
#include "world.h"

/* a1 has borrowed room that b2 is guaranteed. */
static struct world *borrower_and_owner(void)
{
    struct world *world = world_new(0);

    world_node(world, "node", 8);
    world_queue(world, "a", 3, -1);
    world_queue(world, "b", 5, -1);
    world_pod(world, "a1", "a", 4);
    world_pod(world, "b1", "b", 1);
    world_run(world, SECOND_MS);
    world_pod(world, "b2", "b", 4);
    return world;
}

static bool is_leaving(const struct world *world, const char *pod)
{
    return doc_at(world_get(world, "Pod", pod), "metadata.deletionTimestamp") != NULL;
}

static const char *hold_of_b2(const struct world *world)
{
    return meta_annotation(world_get(world, "PodGroup", "pg-b2-b2"), HOLD_ANNOTATION);
}

static int refuse_updates(struct world *world, const struct intent *intent)
{
    (void)world;
    return intent->type == INTENT_UPDATE ? 500 : 0;
}

static int refuse_evictions(struct world *world, const struct intent *intent)
{
    (void)world;
    return intent->type == INTENT_EVICT ? 429 : 0;
}

/* As the Job controller does: a pod that was evicted is replaced after a pause. */
static void keep_one_pod(struct world *world, const char *job, const char *queue, int gpus,
                         int second)
{
    if (is_leaving(world, job))
        world_delete(world, "Pod", job);
    if (second % 150 || world_get(world, "Pod", job))
        return;
    world_apply(world, "Job", job, "metadata: {labels: {kai.scheduler/queue: %s}}", queue);
    world_apply(
        world, "Pod", job,
        "metadata: {ownerReferences: [{apiVersion: batch/v1, kind: Job, name: %s, uid: %s}]}\n"
        "spec: {schedulerName: allot, containers: [{resources: {requests: {nvidia.com/gpu: %d}}}]}",
        job, job, gpus);
}

/* No reservation pod ever reports, so the fraction takes the last GPU of n0 and lets it go again.
 */
TEST(a_start_that_keeps_failing_sets_off_no_endless_moves)
{
    AUTO(world) struct world *world = world_new(0);

    world_node(world, "n0", 8);
    world_queue(world, "a", 8, -1);
    world_queue(world, "b", 1, -1);
    world_queue(world, "c", 0, -1);
    world_pod(world, "seven", "a", 7);
    world_pod(world, "half", "a", 0);
    world_apply(world, "Pod", "half", "metadata: {annotations: {gpu-fraction: '0.5'}}");
    world_run(world, SECOND_MS);
    world_node(world, "n1", 8);
    world_apply(world, "Pod", "half", "spec: {nodeSelector: {small: 'yes'}}");
    world_apply(world, "Node", "n0", "metadata: {labels: {small: 'yes'}}");
    for (int second = 0; second < 1200; second++) {
        keep_one_pod(world, "small", "b", 1, second);
        keep_one_pod(world, "big", "c", 8, second);
        world_run(world, SECOND_MS);
    }

    assert_int_equal(world->evictions, 2);
}

TEST(nothing_is_evicted_before_the_hold_is_stored)
{
    AUTO(world) struct world *world = borrower_and_owner();

    world->interfere = refuse_updates;
    world_run(world, 10 * SECOND_MS);
    assert_int_equal(world->evictions, 0);
    world->interfere = NULL;
    world_run(world, 20 * SECOND_MS);
    assert_true(is_leaving(world, "a1"));
    expect_within("the hold", hold_of_b2(world), "{\"version\":1,\"expires\":\"");
    expect_within("the hold", hold_of_b2(world), "\"nodes\":[[\"node\",1]]}");
}

TEST(a_hold_outlives_a_restart_and_is_removed_once_used)
{
    AUTO(world) struct world *world = borrower_and_owner();

    world_run(world, 10 * SECOND_MS);
    expect_text("meanwhile", world_reason_of(world, "b2"), "WaitingForRoom");
    /* Only the stored hold keeps the room: b2 has lost its right, and others would go first. */
    world_queue(world, "a", 8, -1);
    world_queue(world, "b", 0, -1);
    world_pod(world, "a2", "a", 4);
    world_restart(world);
    world_run(world, 20 * SECOND_MS);
    world_delete(world, "Pod", "a1");
    world_settle(world);
    expect_text("the claimant", world_node_of(world, "b2"), "node");
    assert_null(hold_of_b2(world));
}

TEST(a_hold_of_a_later_version_is_ignored)
{
    AUTO(world) struct world *world = borrower_and_owner();

    world_run(world, 10 * SECOND_MS);
    world_apply(world, "PodGroup", "pg-b2-b2", "metadata: {annotations: {%s: '{\"version\": 2}'}}",
                HOLD_ANNOTATION);
    world_restart(world);
    world_run(world, SECOND_MS);
    world_delete(world, "Pod", "a1");
    world_run(world, SECOND_MS);
    expect_text("the claimant", world_node_of(world, "b2"), "node");
    assert_null(hold_of_b2(world));
    assert_int_equal(world->evictions, 1);
}

TEST(a_victim_that_never_leaves_is_given_up_on)
{
    AUTO(world) struct world *world = borrower_and_owner();

    world_run(world, 2 * MINUTE_MS);
    expect_text("within patience", world_reason_of(world, "b2"), "WaitingForRoom");
    world_run(world, MINUTE_MS);
    expect_text("beyond it", world_reason_of(world, "b2"), "Unschedulable");
    assert_null(hold_of_b2(world));
    assert_null(doc_at(world_get(world, "Pod", "b2"), "status.nominatedNodeName"));
    assert_int_equal(world->evictions, 1);
}

TEST(a_shard_sets_how_long_a_victim_is_waited_for)
{
    AUTO(world) struct world *world = borrower_and_owner();

    world_apply(world, "SchedulingShard", "default",
                "spec: {args: {stuck-in-releasing-threshold: 10s}}");
    world_run(world, 35 * SECOND_MS);
    expect_text("within patience", world_reason_of(world, "b2"), "WaitingForRoom");
    world_run(world, 10 * SECOND_MS);
    expect_text("beyond it", world_reason_of(world, "b2"), "Unschedulable");
}

TEST(a_claimant_starts_elsewhere_if_room_appears_sooner)
{
    AUTO(world) struct world *world = borrower_and_owner();

    world_run(world, SECOND_MS);
    world_node(world, "other", 4);
    world_settle(world);
    expect_text("the claimant", world_node_of(world, "b2"), "other");
}

TEST(a_refused_eviction_ends_the_claim_and_is_tried_again_later)
{
    AUTO(world) struct world *world = borrower_and_owner();

    world->interfere = refuse_evictions;
    world_run(world, 10 * SECOND_MS);
    assert_null(hold_of_b2(world));
    world->interfere = NULL;
    world_run(world, 40 * SECOND_MS);
    assert_false(is_leaving(world, "a1"));
    world_run(world, 20 * SECOND_MS);
    assert_true(is_leaving(world, "a1"));
}

TEST(victims_are_spared_if_the_claimant_goes_first)
{
    AUTO(world) struct world *world = borrower_and_owner();

    world->interfere = refuse_updates;
    world_run(world, SECOND_MS);
    world_delete(world, "Pod", "b2");
    world->interfere = NULL;
    world_run(world, MINUTE_MS);
    assert_int_equal(world->evictions, 0);
}

/* a1 has all of a's quota, and b1 can run only in its place. */
static struct world *owner_of_the_wanted_node(void)
{
    struct world *world = world_new(0);

    world_node(world, "wanted", 4);
    world_apply(world, "Node", "wanted", "metadata: {labels: {wanted: 'yes'}}");
    world_queue(world, "a", 4, -1);
    world_queue(world, "b", 4, -1);
    world_pod(world, "a1", "a", 4);
    world_run(world, SECOND_MS);
    world_node(world, "other", 4);
    return world;
}

static void want_the_node(struct world *world)
{
    world_pod(world, "b1", "b", 4);
    world_apply(world, "Pod", "b1", "spec: {nodeSelector: {wanted: 'yes'}}");
}

static int fail_bindings(struct world *world, const struct intent *intent)
{
    (void)world;
    return intent->type == INTENT_BIND ? 500 : 0;
}

TEST(a_binding_makes_a_queue_a_borrower_only_once_it_is_stored)
{
    AUTO(world) struct world *world = owner_of_the_wanted_node();

    world->interfere = fail_bindings;
    world_pod(world, "a2", "a", 4);
    world_settle(world);
    want_the_node(world);
    world_run(world, 10 * SECOND_MS);
    assert_int_equal(world->evictions, 0);
    world->interfere = NULL;
    world_run(world, MINUTE_MS);
    expect_text("the borrower", world_node_of(world, "a2"), "other");
    assert_true(is_leaving(world, "a1"));
}

TEST(held_room_makes_a_queue_a_borrower_only_once_it_is_used)
{
    AUTO(world) struct world *world = owner_of_the_wanted_node();

    world_apply(world, "Queue", "c", "spec: {resources: {gpu: {quota: 0, overQuotaWeight: 0}}}");
    world_pod(world, "c1", "c", 4);
    world_run(world, SECOND_MS);
    world_pod(world, "a2", "a", 4);
    world_run(world, SECOND_MS);
    expect_text("the borrower", world_reason_of(world, "a2"), "WaitingForRoom");
    want_the_node(world);
    world_run(world, 10 * SECOND_MS);
    assert_false(is_leaving(world, "a1"));
    world_delete(world, "Pod", "c1");
    world_run(world, SECOND_MS);
    assert_true(is_leaving(world, "a1"));
}

/* b2's claim is never stored. b3 counts on what its victim leaves over, and then b2 is deleted. */
TEST(victims_are_spared_though_others_count_on_their_room)
{
    AUTO(world) struct world *world = world_new(0);

    world_node(world, "node", 8);
    world_queue(world, "a", 0, -1);
    world_queue(world, "b", 8, -1);
    world_pod(world, "a1", "a", 8);
    world_run(world, SECOND_MS);
    world->interfere = refuse_updates;
    world_pod(world, "b2", "b", 4);
    world_pod(world, "b3", "b", 4);
    world_run(world, SECOND_MS);
    expect_text("the second", world_reason_of(world, "b3"), "WaitingForRoom");
    world_delete(world, "Pod", "b2");
    world_run(world, 10 * SECOND_MS);
    assert_int_equal(world->evictions, 0);
    world->interfere = NULL;
    world_run(world, 20 * SECOND_MS);
    assert_true(is_leaving(world, "a1"));
    assert_non_null(meta_annotation(world_get(world, "PodGroup", "pg-b3-b3"), HOLD_ANNOTATION));
}

/* The same, where the victim is in the way only by its queue's limit. */
TEST(work_that_counted_on_a_spared_victim_for_its_limit_claims_anew)
{
    AUTO(world) struct world *world = world_new(0);

    world_node(world, "n0", 8);
    world_queue(world, "a", 0, 8);
    world_pod(world, "low", "a", 8);
    world_run(world, SECOND_MS);
    world_node(world, "n1", 8);
    world->interfere = refuse_updates;
    for (const char *const *name = (const char *const[]){"first", "second", NULL}; *name; name++) {
        world_pod(world, *name, "a", 4);
        world_apply(world, "Pod", *name, "spec: {priorityClassName: build-preemptible}");
    }
    world_run(world, SECOND_MS);
    expect_text("the second", world_reason_of(world, "second"), "WaitingForRoom");
    world_delete(world, "Pod", "first");
    world_run(world, 10 * SECOND_MS);
    assert_int_equal(world->evictions, 0);
    world->interfere = NULL;
    world_run(world, 20 * SECOND_MS);
    assert_true(is_leaving(world, "low"));
}

TEST(g2_a_finishing_gang_is_whole_after_a_restart)
{
    AUTO(world) struct world *world = world_new(0);
    static const char *const pods[] = {"p0", "p1", "p2", "p3"};

    world_node(world, "node", 4);
    world_queue(world, "q", 4, -1);
    world_apply(world, "PodGroup", "gang", "spec: {queue: q, minMember: 4}");
    for (size_t i = 0; i < ARRAY_LEN(pods); i++) {
        world_pod(world, pods[i], "q", 1);
        world_apply(world, "Pod", pods[i], "metadata: {annotations: {pod-group-name: gang}}");
    }
    for (size_t i = 0; i < ARRAY_LEN(pods); i++) {
        const char left[] = {(char)('3' - i), '\0'};

        world_run(world, 200 * SECOND_MS);
        world_apply(world, "Pod", pods[i], "status: {phase: Succeeded}");
        world_restart(world);
        world_run(world, 100 * SECOND_MS);
        expect_text("usage", doc_string(world_get(world, "Queue", "q"), "status.allocated.gpu"),
                    left);
    }
    assert_int_equal(world->evictions, 0);
}

static const char *history_of(const struct world *world, const char *queue)
{
    return meta_annotation(world_get(world, "Queue", queue), HISTORY_ANNOTATION);
}

TEST(history_outlives_a_restart)
{
    AUTO(world) struct world *world = world_new(0);

    world_apply(world, "ConfigMap", SETTINGS_NAME,
                "data: {config.yaml: 'timeBasedFairshare: {windowDuration: 24h}'}");
    world_node(world, "node", 8);
    world_queue(world, "older", 0, -1);
    world_queue(world, "younger", 0, -1);
    world_pod(world, "past", "older", 8);
    world_run(world, HOUR_MS);
    world_delete(world, "Pod", "past");
    world_run(world, 10 * MINUTE_MS);
    expect_text("the record", history_of(world, "older"),
                "{\"version\":1,\"queue\":[[1728000000,1728003600,8,0,0,0,0,0]],\"own\":[]}");
    world_pod(world, "again", "older", 8);
    world_pod(world, "turn", "younger", 8);
    world_restart(world);
    world_run(world, SECOND_MS);
    expect_text("whose turn", world_node_of(world, "turn"), "node");
}

TEST(history_of_a_later_version_is_left_alone)
{
    AUTO(world) struct world *world = world_new(0);

    world_apply(world, "Queue", "q",
                "{metadata: {annotations: {%s: '{\"version\":2}'}}, spec: {timeBasedFairshare: {}, "
                "resources: {gpu: {quota: 1}}}}",
                HISTORY_ANNOTATION);
    world_run(world, HOUR_MS);
    expect_text("the record", history_of(world, "q"), "{\"version\":2}");
}

RUN_TESTS(cmocka_unit_test(a_start_that_keeps_failing_sets_off_no_endless_moves),
          cmocka_unit_test(nothing_is_evicted_before_the_hold_is_stored),
          cmocka_unit_test(a_hold_outlives_a_restart_and_is_removed_once_used),
          cmocka_unit_test(a_hold_of_a_later_version_is_ignored),
          cmocka_unit_test(a_victim_that_never_leaves_is_given_up_on),
          cmocka_unit_test(a_shard_sets_how_long_a_victim_is_waited_for),
          cmocka_unit_test(a_claimant_starts_elsewhere_if_room_appears_sooner),
          cmocka_unit_test(a_refused_eviction_ends_the_claim_and_is_tried_again_later),
          cmocka_unit_test(victims_are_spared_if_the_claimant_goes_first),
          cmocka_unit_test(a_binding_makes_a_queue_a_borrower_only_once_it_is_stored),
          cmocka_unit_test(held_room_makes_a_queue_a_borrower_only_once_it_is_used),
          cmocka_unit_test(victims_are_spared_though_others_count_on_their_room),
          cmocka_unit_test(work_that_counted_on_a_spared_victim_for_its_limit_claims_anew),
          cmocka_unit_test(g2_a_finishing_gang_is_whole_after_a_restart),
          cmocka_unit_test(history_outlives_a_restart),
          cmocka_unit_test(history_of_a_later_version_is_left_alone))

/* Time limits across restarts of the scheduler, and writes that fail. */
#include "base/duration.h"
#include "dialect/core/meta.h"
#include "dialect/kai/names.h"
#include "dialect/kai/time_record.h"
#include "world.h"

#define GROUP "pg-job-job"

static void add_pod(struct world *world, const char *name)
{
    world_apply(world, "Pod", name,
                "metadata: {creationTimestamp: '%s', ownerReferences: [{apiVersion: batch/v1, "
                "kind: Job, name: job, uid: job}]}\nspec: {schedulerName: allot, containers: "
                "[{resources: {limits: {nvidia.com/gpu: 1}}}]}",
                write_time(&world->arena, world->now_ms, 0));
}

/* A Job under a Project's limit of 600 s, whose pod has yet to be seen. */
static struct world *limited_world(void)
{
    struct world *world = world_new(1);

    world_node(world, "n", 8);
    world_apply(world, "Namespace", "default", "metadata: {labels: {runai/queue: p}}");
    world_apply(world, "Project", "p", "spec: {deservedGpus: 8, trainJobTimeLimitSecs: 600}");
    world_apply(world, "Job", "job", "spec: {suspend: false}");
    add_pod(world, "first");
    return world;
}

static const char *stored(const struct world *world, const char *key)
{
    return meta_annotation(world_get(world, "PodGroup", GROUP), key);
}

static int64_t seconds_used(const struct world *world)
{
    struct time_record record;

    assert_true(time_record_read(stored(world, TIME_USED_ANNOTATION), &record));
    return time_record_used_ms(&record, world->now_ms) / SECOND_MS;
}

static bool is_suspended(const struct world *world)
{
    return doc_bool(world_get(world, "Job", "job"), "spec.suspend", false);
}

static void end_pod(struct world *world, const char *now)
{
    world_apply(world, "Pod", "first",
                "status: {phase: Failed, containerStatuses: [{state: {terminated: {finishedAt: "
                "'%s'}}}]}",
                now);
}

static void delete_pod(struct world *world, const char *now)
{
    world_apply(world, "Pod", "first",
                "metadata: {deletionTimestamp: '%s', deletionGracePeriodSeconds: 0}", now);
}

static void lose_pod(struct world *world, const char *now)
{
    (void)now;
    world_delete(world, "Pod", "first");
}

static void replace_pod(struct world *world, const char *now)
{
    lose_pod(world, now);
    add_pod(world, "second");
}

static void suspend_job(struct world *world, const char *now)
{
    lose_pod(world, now);
    world_apply(world, "Job", "job",
                "spec: {suspend: true}\nstatus: {conditions: [{type: Suspended, status: 'True', "
                "lastTransitionTime: '%s'}]}",
                now);
}

/* The scheduler goes down at 100 s, something happens at 150 s, and it is back at 400 s. */
TEST(a_run_that_ends_unseen_counts_as_far_as_is_known)
{
    static const struct {
        const char *claim;
        void (*happen)(struct world *world, const char *now);
        int64_t used;
    } cases[] = {
        {"a pod that runs on", NULL, 400},
        {"a pod that ended says when", end_pod, 150},
        {"so does one that is being deleted", delete_pod, 150},
        {"one that is gone ran until it was replaced", replace_pod, 150},
        {"or until its Job was suspended", suspend_job, 150},
        {"with no trace, until now", lose_pod, 400},
    };

    for (size_t i = 0; i < ARRAY_LEN(cases); i++) {
        AUTO(world) struct world *world = limited_world();

        world_run(world, 100 * SECOND_MS);
        world->now_ms += 50 * SECOND_MS;
        if (cases[i].happen)
            cases[i].happen(world, write_time(&world->arena, world->now_ms, 0));
        world->now_ms += 250 * SECOND_MS;
        world_restart(world);
        world_settle(world);
        if (seconds_used(world) != cases[i].used)
            fail_msg("%s: %s", cases[i].claim, stored(world, TIME_USED_ANNOTATION));
    }
}

TEST(a_run_costs_no_write_while_it_goes_on)
{
    AUTO(world) struct world *world = limited_world();

    world_run(world, SECOND_MS);

    int64_t writes = world->writes;

    world_run(world, 200 * SECOND_MS);
    world_restart(world);
    world_run(world, 300 * SECOND_MS);
    assert_int_equal(world->writes, writes);
}

TEST(a_crash_after_any_write_changes_nothing)
{
    for (int64_t crash = 1, writes = 1; crash <= writes; crash++) {
        AUTO(world) struct world *world = limited_world();

        world->crash_after_write = crash;
        world_run(world, 200 * SECOND_MS);
        lose_pod(world, NULL);
        world_run(world, 1000 * SECOND_MS);
        add_pod(world, "second");
        world_run(world, 399 * SECOND_MS);
        assert_false(world->evictions || is_suspended(world));
        world_run(world, SECOND_MS);
        assert_true(world->evictions == 1 && is_suspended(world));
        expect_text("the record", stored(world, TIMED_OUT_ANNOTATION),
                    "{\"version\":1,\"limitMs\":600000}");
        writes = world->writes;
    }
}

TEST(a_limit_that_passed_unseen_still_gives_notice)
{
    AUTO(world) struct world *world = limited_world();

    world_run(world, SECOND_MS);
    world->now_ms += DAY_MS;
    world_restart(world);
    world_run(world, 30 * SECOND_MS);
    world_restart(world);
    world_run(world, 29 * SECOND_MS);
    assert_int_equal(world->evictions, 0);
    world_run(world, SECOND_MS);
    assert_int_equal(world->evictions, 1);
}

struct denial {
    const char *kind;
    enum intent_type type;
    int status;
};

static int refuse(struct world *world, const struct intent *intent)
{
    const struct denial *refusal = world->context;

    return intent->type == refusal->type && str_equal(intent->kind->name, refusal->kind)
               ? refusal->status
               : 0;
}

TEST(no_refusal_keeps_work_running)
{
    struct denial refusals[] = {
        {"Job", INTENT_UPDATE, 403},      {"Job", INTENT_UPDATE, 500},
        {"PodGroup", INTENT_UPDATE, 403}, {"PodGroup", INTENT_CREATE, 403},
        {"Pod", INTENT_EVICT, 429},       {"Pod", INTENT_EVICT, 500},
    };

    for (size_t i = 0; i < ARRAY_LEN(refusals); i++) {
        AUTO(world) struct world *world = limited_world();

        world->interfere = refuse;
        world->context = &refusals[i];
        world_run(world, 601 * SECOND_MS);

        const struct doc *pod = world_get(world, "Pod", "first");

        assert_true(!pod || doc_at(pod, "metadata.deletionTimestamp"));
        add_pod(world, "second");
        world_run(world, 2 * MINUTE_MS);
        expect_text(refusals[i].kind, world_reason_of(world, "second"), "TimedOut");
        assert_int_equal(is_suspended(world), !str_equal(refusals[i].kind, "Job"));
    }
}

TEST(an_edited_record_is_put_back)
{
    AUTO(world) struct world *world = limited_world();

    world_run(world, 100 * SECOND_MS);
    world_apply(world, "PodGroup", GROUP, "metadata: {annotations: {%s: '{\"version\":1'}}",
                TIME_USED_ANNOTATION);
    world_apply(world, "Job", "job", "metadata: {annotations: {%s: x}}", TIME_USED_ANNOTATION);
    world_settle(world);
    assert_int_equal(seconds_used(world), 100);
}

TEST(work_that_an_earlier_version_timed_out_stays_so_until_it_is_raised)
{
    AUTO(world) struct world *world = limited_world();

    world_apply(world, "Job", "job", "metadata: {annotations: {%s: 60s}}", TIME_LIMIT_ANNOTATION);
    world_apply(world, "PodGroup", GROUP,
                "metadata: {ownerReferences: [{apiVersion: batch/v1, kind: Job, name: job, uid: "
                "job}], annotations: {%s: '{\"version\":1,\"limitMs\":60000}'}}\n"
                "spec: {minMember: 1}",
                TIMED_OUT_ANNOTATION);
    world_run(world, MINUTE_MS);
    assert_true(!world->bindings && is_suspended(world));
    lose_pod(world, NULL);
    world_restart(world);
    world_settle(world);
    world_apply(world, "Job", "job", "metadata: {annotations: {%s: 5m}}", TIME_LIMIT_ANNOTATION);
    world_settle(world);
    assert_false(is_suspended(world) || stored(world, TIMED_OUT_ANNOTATION));
    assert_int_equal(seconds_used(world), 60);
}

RUN_TESTS(cmocka_unit_test(a_run_that_ends_unseen_counts_as_far_as_is_known),
          cmocka_unit_test(a_run_costs_no_write_while_it_goes_on),
          cmocka_unit_test(a_crash_after_any_write_changes_nothing),
          cmocka_unit_test(a_limit_that_passed_unseen_still_gives_notice),
          cmocka_unit_test(no_refusal_keeps_work_running),
          cmocka_unit_test(an_edited_record_is_put_back),
          cmocka_unit_test(work_that_an_earlier_version_timed_out_stays_so_until_it_is_raised))

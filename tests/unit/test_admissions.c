/* Kueue's life cycle under crashes, and seeded random histories of cohort trees beside a Queue.
 *
 * The histories are judged by the stored objects alone. No admission exceeds what the formulas make
 * available, and no binding overfills a node or leaves its flavor. At rest every admitted job runs
 * whole, every other is as it was submitted, evictions have stopped, and a restart writes nothing.
 *
 * ALLOT_SEED replays one history, and ALLOT_HISTORIES runs more of them. */
#include "base/duration.h"
#include "base/sha1.h"
#include "dialect/core/conditions.h"
#include "dialect/core/meta.h"
#include "engine/engine.h"
#include "jobs.h"
#include "seeded.h"

#include <stdio.h>

#define GPU "nvidia.com/gpu"

enum {
    HISTORIES = 150,
    STEPS = 25,
    /* Queue 0 is the root, 1 a cohort under it, and the rest are ClusterQueues under either. */
    COHORTS = 2,
    QUEUES = 5,
    FLAVORS = 2,
    NODES = 4,
    NONE = 1000000 /* as a limit */
};

struct model {
    uint64_t seed;
    struct model_queue {
        int parent, nominal[FLAVORS], borrowing[FLAVORS], lending[FLAVORS];
    } queues[QUEUES];
    int jobs;
    bool flaky, was_flaky, lost_node;
    int64_t evictions, admissions, across;
};

static void add_node(struct world *world, int number, int gpus)
{
    world_node(world, name_of(world, 'n', number), gpus);
    world_apply(world, "Node", name_of(world, 'n', number), "metadata: {labels: {model: f%d}}",
                number % FLAVORS);
}

static void add_basics(struct world *world)
{
    for (int i = 0; i < FLAVORS; i++)
        world_apply(world, "ResourceFlavor", name_of(world, 'f', i),
                    "spec: {nodeLabels: {model: f%d}, tolerations: [{key: f%d, operator: Exists}]}",
                    i, i);
    for (int i = 0; i < 3; i++)
        world_apply(world, "WorkloadPriorityClass", name_of(world, 'p', i), "value: %d", i);
}

static int check_only(struct world *world, const struct intent *intent)
{
    jobs_check_write(world, intent);
    return 0;
}

static const char *flavor_of(const struct doc *workload)
{
    return doc_string(
        doc_get(
            doc_get(doc_first(doc_at(workload, "status.admission.podSetAssignments")), "flavors"),
            GPU),
        "");
}

/* Returns how many writes it took. */
static int64_t preempt_and_move(int64_t crash_after_write)
{
    AUTO(world) struct world *world = world_new(1);

    world->interfere = check_only;
    world->crash_after_write = crash_after_write;
    add_basics(world);
    add_node(world, 0, 8);
    world_queue(world, "sly", 0, -1);
    world_apply(world, "ClusterQueue", "q",
                "spec: {namespaceSelector: {}, preemption: {withinClusterQueue: LowerPriority}, "
                "resourceGroups: [{coveredResources: [" GPU "], flavors: ["
                "{name: f0, resources: [{name: " GPU
                ", nominalQuota: 8}]}, {name: f1, resources: [{name: " GPU
                ", nominalQuota: 8}]}]}]}");
    world_apply(world, "LocalQueue", "q", "spec: {clusterQueue: q}");
    jobs_submit(world, "low", "q", 2, 4, 0);
    jobs_run(world, SECOND_MS);
    assert_int_equal(jobs_running_pods(world, "low"), 2);

    jobs_submit(world, "high", "q", 1, 8, 1);
    world_pod(world, "sly", "sly", 1);
    jobs_run(world, MINUTE_MS);
    assert_int_equal(jobs_running_pods(world, "high"), 1);
    assert_null(world_node_of(world, "sly"));
    assert_null(doc_at(world_get(world, "Job", "low"), "spec.template.spec.nodeSelector"));
    assert_null(meta_annotation(jobs_workload(world, "high"), "allot.scheduler/hold"));

    add_node(world, 1, 8);
    jobs_run(world, MINUTE_MS);

    const struct doc *low = jobs_workload(world, "low");

    assert_int_equal(jobs_running_pods(world, "low"), 2);
    assert_string_equal(flavor_of(low), "f1");
    assert_int_equal(
        doc_count(doc_at(world_get(world, "Job", "low"), "spec.template.spec.tolerations")), 1);
    assert_int_equal(
        doc_int(doc_first(doc_at(low, "status.schedulingStats.evictions")), "count", 0), 1);
    assert_int_equal(world->bindings, 5);
    assert_int_equal(world->evictions, 0);
    return world->writes;
}

TEST(a_crash_between_any_two_writes_changes_nothing)
{
    int64_t writes = preempt_and_move(0);

    assert_true(writes > 20);
    for (int64_t write = 1; write <= writes; write++)
        preempt_and_move(write);
}

/* Returns how many writes it took. */
static int64_t run_out_of_time(int64_t crash_after_write)
{
    AUTO(world) struct world *world = world_new(1);

    world->interfere = check_only;
    world->crash_after_write = crash_after_write;
    add_basics(world);
    add_node(world, 0, 8);
    world_apply(world, "ClusterQueue", "q",
                "spec: {namespaceSelector: {}, resources: [{name: " GPU ", nominalQuota: 5}]}");
    world_apply(world, "LocalQueue", "q", "spec: {clusterQueue: q}");
    jobs_submit(world, "j", "q", 9, 1, 0);
    world_apply(world, "Job", "j",
                "metadata: {labels: {kueue.x-k8s.io/max-exec-time-seconds: '60'}, annotations: "
                "{kueue.x-k8s.io/job-min-parallelism: '2'}}");
    jobs_run(world, 50 * SECOND_MS);
    assert_int_equal(jobs_running_pods(world, "j"), 5);
    jobs_run(world, 2 * MINUTE_MS);

    const struct doc *workload = jobs_workload(world, "j");

    assert_string_equal(condition_reason(doc_get(workload, "status"), "Evicted"),
                        "DeactivatedDueToMaximumExecutionTimeExceeded");
    assert_false(doc_bool(workload, "spec.active", true) || doc_at(workload, "status.admission"));
    assert_int_equal(doc_int(world_get(world, "Job", "j"), "spec.parallelism", 0), 9);
    assert_int_equal(world->bindings, 5);
    return world->writes;
}

TEST(a_deactivation_and_a_partial_admission_outlive_any_crash)
{
    for (int64_t write = run_out_of_time(0); write > 0; write--)
        run_out_of_time(write);
}

TEST(names_are_derived_with_sha1)
{
    assert_int_equal(sha1_prefix(""), 0xda39a3ee);
    assert_int_equal(sha1_prefix("abc"), 0xa9993e36);
    assert_int_equal(sha1_prefix("abcdbcdecdefdefgefghfghighijhijkijkljklmklmnlmnomnopnopq"),
                     0x84983e44);
}

/* The formulas of engine/quota.h, by plain recursion. */
struct sums {
    int subtree, kept, used;
};

static struct sums account_of(const struct world *world, int queue, int flavor)
{
    const struct model *model = world->context;
    struct sums account = {model->queues[queue].nominal[flavor]};

    for (int child = queue + 1; child < QUEUES; child++) {
        struct sums below = model->queues[child].parent == queue ? account_of(world, child, flavor)
                                                                 : (struct sums){0};

        account.subtree += below.subtree - below.kept;
        account.used += GREATER(below.used - below.kept, 0);
    }
    WORLD_EACH(workload, world, "Workload") {
        const struct doc *admission = doc_at(workload, "status.admission");
        const struct doc *job =
            world_get(world, "Job", doc_string(meta_owner_reference(workload), "name"));

        if (admission && job && !doc_at(job, "status.conditions") &&
            number_of(doc_string(admission, "clusterQueue")) == queue &&
            number_of(flavor_of(workload)) == flavor)
            account.used += (int)strtol(
                doc_string(doc_get(doc_get(doc_first(doc_get(admission, "podSetAssignments")),
                                           "resourceUsage"),
                                   GPU),
                           ""),
                NULL, 10);
    }
    account.kept = GREATER(account.subtree - model->queues[queue].lending[flavor], 0);
    return account;
}

static int available(const struct world *world, int queue, int flavor)
{
    const struct model_queue *own = &((const struct model *)world->context)->queues[queue];
    struct sums account = account_of(world, queue, flavor);

    if (own->parent < 0)
        return account.subtree - account.used;

    int above = available(world, own->parent, flavor);
    int most = account.subtree - account.kept - GREATER(account.used - account.kept, 0) +
               own->borrowing[flavor];

    return GREATER(account.kept - account.used, 0) + LESSER(above, most);
}

static int gpus_of(const struct doc *pod)
{
    return (int)doc_int(
        doc_get(doc_at(doc_first(doc_at(pod, "spec.containers")), "resources.limits"), GPU), "", 0);
}

static void check_binding(struct world *world, const struct intent *intent)
{
    const struct model *model = world->context;
    const struct doc *bound = world_get(world, "Pod", intent->subject.name);
    const char *node = doc_string(intent->body, "target.name"),
               *job = doc_string(meta_owner_reference(bound), "name");
    const struct doc *workload = job ? jobs_workload(world, job) : NULL;
    const struct doc *offered = doc_at(world_get(world, "Node", node), "status.allocatable");
    int gpus = 0;

    WORLD_EACH(pod, world, "Pod")
        gpus +=
            pod == bound || str_equal(doc_string(pod, "spec.nodeName"), node) ? gpus_of(pod) : 0;
    REQUIRE(model, !offered || gpus <= doc_int(doc_get(offered, GPU), "", 0));
    REQUIRE(model, !job || world->holds_back_watch || model->was_flaky ||
                       doc_at(workload, "status.admission"));
    /* A job that was resumed by hand before allot could resume it has no flavor to keep. */
    REQUIRE(model, !doc_at(workload, "status.admission") || !doc_at(bound, "spec.nodeSelector") ||
                       number_of(flavor_of(workload)) == number_of(node) % FLAVORS);
}

static void check_status(struct world *world, const struct intent *intent)
{
    struct model *model = world->context;
    const struct doc *stored = world_get(world, "Workload", intent->subject.name),
                     *former = doc_get(stored, "status");
    const struct doc *admission = doc_get(intent->body, "admission"),
                     *set = doc_first(doc_get(admission, "podSetAssignments"));

    if (!str_equal(intent->version, doc_string(stored, "metadata.resourceVersion")))
        return;
    model->evictions +=
        condition_holds(intent->body, "Evicted") && !condition_holds(former, "Evicted");
    if (!admission || doc_get(former, "admission"))
        return;
    model->admissions++;
    REQUIRE(model, strtol(doc_string(doc_get(doc_get(set, "resourceUsage"), GPU), ""), NULL, 10) <=
                       available(world, number_of(doc_string(admission, "clusterQueue")),
                                 number_of(doc_string(doc_get(doc_get(set, "flavors"), GPU), ""))));
}

static int watch_intents(struct world *world, const struct intent *intent)
{
    struct model *model = world->context;

    jobs_check_write(world, intent);
    if (intent->type == INTENT_BIND)
        check_binding(world, intent);
    if (intent->type == INTENT_SET_STATUS && kind_id(intent->kind) == KIND_WORKLOAD)
        check_status(world, intent);
    model->evictions += intent->type == INTENT_EVICT;
    model->across += intent->type == INTENT_EVICT && intent->by && *intent->by == 'j';
    if (!model->flaky || world_random(world, 4))
        return 0;
    return world_random(world, 2) ? 500 : -500;
}

static const char *limit_words(struct world *world, const char *key, int limit)
{
    return limit == NONE ? "" : arena_printf(&world->arena, ", %s: %d", key, limit);
}

static const char *pick(struct world *world, const char *const *words, int count)
{
    return words[world_random(world, count)];
}

static void set_queue(struct world *world, int number)
{
    static const char *const within[] = {"Never", "LowerPriority", "LowerOrNewerEqualPriority"},
                             *const others[] = {"Any", "LowerPriority", "Never"};
    static const char *const search[] = {"MayStopSearch", "TryNextFlavor"}, *const order[] = {
                                                                                "StrictFIFO",
                                                                                "BestEffortFIFO",
                                                                                "BestEffortFIFO"};
    struct model_queue *queue = &((struct model *)world->context)->queues[number];
    const char *name = name_of(world, 'q', number), *reach = pick(world, others, 3);
    SCOPED(text) struct text spec = {0};

    queue->parent = number < COHORTS ? number - 1 : world_random(world, COHORTS);
    text_printf(&spec,
                "fairSharing: {weight: %d}, resourceGroups: [{coveredResources: [" GPU
                "], flavors: [",
                world_random(world, 3));
    for (int flavor = 0; flavor < FLAVORS; flavor++) {
        queue->nominal[flavor] = world_random(world, number < COHORTS ? 3 : 7);
        queue->borrowing[flavor] =
            number && !world_random(world, 4) ? world_random(world, 5) : NONE;
        queue->lending[flavor] = number && !world_random(world, 4)
                                     ? world_random(world, queue->nominal[flavor] + 1)
                                     : NONE;
        text_printf(&spec, "{name: f%d, resources: [{name: " GPU ", nominalQuota: %d%s%s}]}, ",
                    flavor, queue->nominal[flavor],
                    limit_words(world, "borrowingLimit", queue->borrowing[flavor]),
                    limit_words(world, "lendingLimit", queue->lending[flavor]));
    }
    if (number < COHORTS) {
        world_apply(world, "Cohort", name, "spec: {%s]}], parentName: '%s'}", spec.bytes,
                    number ? "q0" : "");
        return;
    }
    text_printf(&spec, "]}], queueingStrategy: %s, ", pick(world, order, 3));
    text_printf(&spec, "flavorFungibility: {whenCanBorrow: %s, ", pick(world, search, 2));
    text_printf(&spec, "whenCanPreempt: %s}, ", pick(world, search, 2));
    text_printf(&spec, "preemption: {withinClusterQueue: %s, reclaimWithinCohort: %s, ",
                pick(world, within, 3), reach);
    world_apply(
        world, "ClusterQueue", name,
        "spec: {%sborrowWithinCohort: {policy: %s}}, namespaceSelector: {}, cohortName: q%d}",
        spec.bytes, pick(world, within, str_equal(reach, "Never") ? 1 : 2), queue->parent);
    world_apply(world, "LocalQueue", name, "spec: {clusterQueue: %s}", name);
}

static void check_rest(struct world *world)
{
    struct model *model = world->context;
    struct error err;

    model->flaky = false;
    for (int64_t round = 0, seen = -1; seen != model->evictions; round++) {
        REQUIRE(model, round < 8);
        seen = model->evictions;
        jobs_run(world, 200 * SECOND_MS);
    }
    if (!reconciler_check(world->reconciler, &err))
        fail_msg("ALLOT_SEED=%llu: %s", (unsigned long long)model->seed, err.message);
    WORLD_EACH(job, world, "Job") {
        const char *name = doc_string(job, "metadata.name");
        const struct doc *status = doc_get(jobs_workload(world, name), "status");
        bool admitted = doc_get(status, "admission");

        REQUIRE(model,
                condition_holds(status, "Finished") == (doc_at(job, "status.conditions") != NULL) ||
                    !status);
        if (doc_at(job, "status.conditions"))
            continue;
        REQUIRE(model, admitted != doc_bool(job, "spec.suspend", false) &&
                           admitted == condition_holds(status, "Admitted"));
        REQUIRE(model,
                model->lost_node || jobs_running_pods(world, name) ==
                                        (admitted ? doc_int(job, "spec.parallelism", 0) : 0));
        REQUIRE(model, admitted || (condition_fails(status, "QuotaReserved") &&
                                    !doc_at(job, "spec.template.spec.nodeSelector") &&
                                    !doc_at(job, "spec.template.spec.tolerations") &&
                                    !doc_at(job, "spec.template.metadata.labels")));
    }
}

static void change_a_job(struct world *world)
{
    const struct model *model = world->context;
    const char *name = name_of(world, 'j', world_random(world, model->jobs + 1));
    const struct doc *job = world_get(world, "Job", name), *workload = jobs_workload(world, name);
    int choice = world_random(world, 8);

    if (!workload || !job || doc_at(job, "status.conditions"))
        return;
    if (choice < 3 && jobs_running_pods(world, name))
        world_apply(world, "Job", name, "status: {conditions: [{type: Complete, status: 'True'}]}");
    else if (choice == 3)
        world_delete(world, "Job", name);
    else if (choice == 4)
        world_delete(world, "Workload", doc_string(workload, "metadata.name"));
    else if (choice == 5)
        world_apply(world, "Workload", doc_string(workload, "metadata.name"), "spec: {active: %s}",
                    doc_bool(workload, "spec.active", true) ? "false" : "true");
    else if (choice == 6)
        world_apply(world, "Job", name, "spec: {suspend: %s}",
                    doc_bool(job, "spec.suspend", false) ? "false" : "true");
    else
        world_apply(world, "Job", name, "spec: {parallelism: %lld}",
                    (long long)doc_int(job, "spec.parallelism", 1) + 1);
}

static void take_step(struct world *world)
{
    struct model *model = world->context;
    int choice = world_random(world, 24), size = 1 + world_random(world, 4),
        other = world_random(world, 3);

    if (choice < 10) {
        const char *queue = name_of(world, 'q', COHORTS + world_random(world, QUEUES - COHORTS));

        jobs_submit(world, name_of(world, 'j', model->jobs++), queue, 1 + world_random(world, 3),
                    size, other);
    } else if (choice < 14) {
        world_pod(world, name_of(world, 'k', (int)world->version), "divided", size);
    } else if (choice < 19) {
        change_a_job(world);
    } else if (choice == 19) {
        /* What was decided under the former quota is written first. */
        check_rest(world);
        set_queue(world, size);
    } else if (choice == 20 && !other) {
        model->lost_node = true;
        world_delete(world, "Node", name_of(world, 'n', size - 1));
    } else if (choice == 21) {
        world->crash_after_write = world->writes + size + other;
    } else if (choice == 22) {
        model->flaky = !model->flaky;
        model->was_flaky = true;
    } else if (choice == 23) {
        world->holds_back_watch = true;
        world_run(world, SECOND_MS);
        world->holds_back_watch = false;
        world_catch_up(world);
    }
}

static void run_history(struct model *model)
{
    static const int64_t pauses_ms[] = {0, 0, 50, SECOND_MS, 20 * SECOND_MS, 40 * SECOND_MS};
    AUTO(world) struct world *world = world_new(model->seed);

    world->context = model;
    world->interfere = watch_intents;
    add_basics(world);
    for (int i = 0; i < NODES; i++)
        add_node(world, i, world_random(world, 2) ? 8 : 4);
    for (int i = 0; i < QUEUES; i++)
        set_queue(world, i);
    world_queue(world, "divided", world_random(world, 9), -1);
    if (world_random(world, 2))
        world_apply(world, "ConfigMap", "kai-scheduler-config",
                    "data: {kueue.yaml: '{fairSharing: {}, waitForPodsReady: {enable: false}}'}");
    for (int step = 0; step < STEPS; step++) {
        take_step(world);
        if (world_random(world, 4))
            jobs_run(world, pauses_ms[world_random(world, ARRAY_LEN(pauses_ms))]);
    }
    world->crash_after_write = 0;
    check_rest(world);

    int64_t bindings = world->bindings, evictions = model->evictions,
            admissions = model->admissions;

    world_restart(world);
    jobs_run(world, MINUTE_MS);
    REQUIRE(model, world->bindings == bindings && model->evictions == evictions &&
                       model->admissions == admissions);
}

TEST(cohorts_beside_a_queue_keep_their_promises)
{
    int64_t first = 1, count = HISTORIES, evictions = 0, admissions = 0, across = 0;

    if (str_to_int64(getenv("ALLOT_SEED"), &first))
        count = 1;
    str_to_int64(getenv("ALLOT_HISTORIES"), &count);
    for (int64_t seed = first; seed < first + count; seed++) {
        struct model model = {(uint64_t)seed};

        run_history(&model);
        evictions += model.evictions;
        admissions += model.admissions;
        across += model.across;
    }
    printf("%lld histories, %lld admissions, %lld evictions, %lld of them of a Queue's pods for a "
           "ClusterQueue\n",
           (long long)count, (long long)admissions, (long long)evictions, (long long)across);
    assert_true(count < HISTORIES || (evictions > count && across > 0));
}

static int fail_admission_of_late(struct world *world, const struct intent *intent)
{
    (void)world;
    return str_starts(intent->subject.name, "job-late") && intent->type == INTENT_SET_STATUS ? 500
                                                                                             : 0;
}

static void add_cohort_of_two(struct world *world, bool fair)
{
    add_basics(world);
    add_node(world, 0, 8);
    world_apply(world, "ConfigMap", "kai-scheduler-config", "data: {kueue.yaml: '%s'}",
                fair ? "fairSharing: {preemptionStrategies: [LessThanInitialShare]}" : "{}");
    for (int i = 0; i < 2; i++) {
        const char *name = name_of(world, 'q', i);

        world_apply(world, "ClusterQueue", name,
                    "spec: {namespaceSelector: {}, cohortName: all, preemption: "
                    "{reclaimWithinCohort: Any}, "
                    "resourceGroups: [{coveredResources: [" GPU "], flavors: ["
                    "{name: f0, resources: [{name: " GPU ", nominalQuota: 4}]}]}]}");
        world_apply(world, "LocalQueue", name, "spec: {clusterQueue: %s}", name);
    }
}

/* The admission of "late" is stored, but seems to fail, and the watch does not show it. */
static int hide_admission_of_late(struct world *world, const struct intent *intent)
{
    bool admits = intent->type == INTENT_SET_STATUS && doc_get(intent->body, "admission");
    bool of_late = str_starts(intent->subject.name, "job-late");

    if (admits && str_starts(intent->subject.name, "job-owner"))
        assert_null(doc_at(jobs_workload(world, "late"), "status.admission"));
    world->holds_back_watch = admits && of_late && !condition_holds(intent->body, "Evicted");
    return world->holds_back_watch ? -500 : 0;
}

TEST(an_admission_that_may_be_stored_keeps_its_quota)
{
    AUTO(world) struct world *world = world_new(1);

    add_cohort_of_two(world, false);
    jobs_submit(world, "early", "q0", 1, 4, 1);
    jobs_run(world, SECOND_MS);
    world->interfere = hide_admission_of_late;
    jobs_submit(world, "late", "q0", 1, 4, 0);
    world_settle(world);
    assert_non_null(doc_at(jobs_workload(world, "late"), "status.admission"));
    world->holds_back_watch = false;
    jobs_submit(world, "owner", "q1", 1, 4, 0);
    jobs_run(world, MINUTE_MS);
    assert_int_equal(jobs_running_pods(world, "owner"), 1);
}

/* "late" is decided, and by its priority "early" would be the first victim. */
TEST(an_admission_that_is_not_stored_costs_no_running_work)
{
    for (int fair = 0; fair < 2; fair++) {
        AUTO(world) struct world *world = world_new(1);

        add_cohort_of_two(world, fair);
        jobs_submit(world, "early", "q0", 1, 4, 0);
        jobs_run(world, SECOND_MS);
        world->interfere = fail_admission_of_late;
        jobs_submit(world, "late", "q0", 1, 4, 1);
        jobs_run(world, SECOND_MS);
        jobs_submit(world, "owner", "q1", 1, 4, 0);
        jobs_run(world, 2 * MINUTE_MS);
        assert_int_equal(jobs_running_pods(world, "early"), 1);
        assert_int_equal(jobs_running_pods(world, "owner"), 1);
    }
}

/* That of a finished job is idle, while its Workload still names its flavors. */
TEST(an_idle_ticket_borrows_nothing_from_its_workload)
{
    struct engine *engine = engine_new();
    static const struct shape_spec nothing;
    char flavor[] = "any";
    struct demand demand = {GPU, 1, .flavor = flavor};
    struct ticket_set set = {"main",         shape_hold(engine, &nothing), 1,
                             .placed = true, .demands = &demand,           .demand_count = 1};
    struct ticket ticket = {.workload.name = "finished"};

    ticket_set(engine, &ticket,
               &(struct ticket_spec){TICKET_IDLE, "q", .sets = &set, .set_count = 1});
    *flavor = '\0';
    assert_string_equal(ticket.sets->demands->flavor, "any");
    ticket_clear(engine, &ticket);
    shape_drop(engine, set.shape);
    engine_free(engine);
}

TEST(what_a_local_queue_has_used_outlives_a_restart)
{
    const char *path = "status.fairSharing.admissionFairSharingStatus.consumedResources";
    AUTO(world) struct world *world = world_new(1);

    add_basics(world);
    add_node(world, 0, 8);
    world_apply(
        world, "ConfigMap", "kai-scheduler-config",
        "metadata: {namespace: kai-scheduler}\n"
        "data: {kueue.yaml: '{apiVersion: config.kueue.x-k8s.io/v1beta2, kind: Configuration, "
        "admissionFairSharing: {usageHalfLifeTime: 10m, usageSamplingInterval: 5m}}'}");
    world_apply(world, "ClusterQueue", "q",
                "spec: {namespaceSelector: {}, "
                "admissionScope: {admissionMode: UsageBasedAdmissionFairSharing}, "
                "resourceGroups: [{coveredResources: [" GPU "], flavors: ["
                "{name: f0, resources: [{name: " GPU ", nominalQuota: 8}]}]}]}");
    for (int i = 0; i < 2; i++)
        world_apply(world, "LocalQueue", name_of(world, 'l', i), "spec: {clusterQueue: q}");
    jobs_submit(world, "past", "l0", 1, 8, 0);
    jobs_run(world, HOUR_MS);
    assert_non_null(doc_get(doc_at(world_get(world, "LocalQueue", "l0"), path), GPU));

    jobs_submit(world, "older", "l0", 1, 8, 0);
    jobs_submit(world, "younger", "l1", 1, 8, 0);
    world_restart(world);
    world_delete(world, "Job", "past");
    jobs_run(world, MINUTE_MS);
    assert_int_equal(jobs_running_pods(world, "younger"), 1);
}

RUN_TESTS(cmocka_unit_test(an_admission_that_may_be_stored_keeps_its_quota),
          cmocka_unit_test(what_a_local_queue_has_used_outlives_a_restart),
          cmocka_unit_test(an_idle_ticket_borrows_nothing_from_its_workload),
          cmocka_unit_test(an_admission_that_is_not_stored_costs_no_running_work),
          cmocka_unit_test(a_crash_between_any_two_writes_changes_nothing),
          cmocka_unit_test(a_deactivation_and_a_partial_admission_outlive_any_crash),
          cmocka_unit_test(names_are_derived_with_sha1),
          cmocka_unit_test(cohorts_beside_a_queue_keep_their_promises))

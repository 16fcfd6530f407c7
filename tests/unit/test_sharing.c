/* Reservation pods under failed writes, crashes and a lagging watch. */
#include "base/duration.h"
#include "dialect/core/meta.h"
#include "dialect/kai/gpu_reservation.h"
#include "world.h"

enum {
    GPUS = 4,
    TICK_MS = 250
};

enum fault {
    FAULT_FORBIDDEN,
    FAULT_SERVER_ERROR,
    FAULT_LOST_ANSWER,
    FAULT_CRASH,
    FAULT_COUNT
};

/* The kubelet of the one node, and what is to go wrong. */
struct rig {
    struct world *world;
    const char *holders[GPUS]; /* pods, by device */
    bool silent;               /* reservations never report */
    bool tolerates_loss;
    int rejected, orders;
    enum fault fault;
    int fault_at, intents;
};

static const char *const device_names[GPUS] = {"GPU-0", "GPU-1", "GPU-2", "GPU-3"};

static bool is_pod(const struct stored *stored)
{
    return kind_id(stored->kind) == KIND_POD;
}

static bool is_reservation(const struct stored *stored)
{
    return is_pod(stored) && str_starts(stored->key, "gpu-reservation-");
}

static int reservations(const struct rig *rig)
{
    int count = 0;

    VEC_EACH(stored, &rig->world->objects)
        count += is_reservation(stored);
    return count;
}

static int device_held_by(const struct rig *rig, const char *pod)
{
    for (int i = 0; i < GPUS; i++) {
        if (str_equal(rig->holders[i], pod))
            return i;
    }
    return -1;
}

static void admit(struct rig *rig, const char *pod, bool reports)
{
    int device = device_held_by(rig, NULL);

    if (device < 0) {
        rig->rejected++;
        world_apply(rig->world, "Pod", pod, "status: {phase: Failed, reason: OutOfGpu}");
        return;
    }
    rig->holders[device] = pod;
    if (reports)
        world_apply(rig->world, "Pod", pod, "metadata: {annotations: {%s: %s}}",
                    GPU_REPORT_ANNOTATION, device_names[device]);
}

static void release_devices(struct rig *rig)
{
    for (int i = 0; i < GPUS; i++) {
        if (rig->holders[i] && !world_get(rig->world, "Pod", rig->holders[i]))
            rig->holders[i] = NULL;
    }
}

static void play_kubelet(struct rig *rig)
{
    release_devices(rig);
    VEC_EACH(stored, &rig->world->objects) {
        bool wants_gpu = is_reservation(stored) || str_starts(stored->key, "whole");

        if (is_pod(stored) && wants_gpu && doc_at(stored->doc, "spec.nodeName") &&
            !doc_at(stored->doc, "status.phase") && device_held_by(rig, stored->key) < 0)
            admit(rig, stored->key, is_reservation(stored) && !rig->silent);
    }
}

static const char *map_value(const struct rig *rig, const char *pod, const char *suffix,
                             const char *key)
{
    AUTO_FREE char *name = str_printf("%s-0%s", pod, suffix);

    return doc_string(doc_get(world_get(rig->world, "ConfigMap", name), "data"), key);
}

static const char *devices_of(const struct rig *rig, const char *pod)
{
    return str_or(map_value(rig, pod, "", "NVIDIA_VISIBLE_DEVICES"), "");
}

static bool is_in_group(const struct doc *pod, const char *group)
{
    return group && doc_find(doc_at(pod, "metadata.labels"), "", group);
}

/* Each device of a bound pod is held by a reservation of its group, and none is overfilled. */
static void check_devices(struct rig *rig)
{
    release_devices(rig);
    for (int i = 0; i < GPUS; i++) {
        const struct doc *holder = world_get(rig->world, "Pod", str_or(rig->holders[i], ""));
        double used = 0;

        VEC_EACH(stored, &rig->world->objects) {
            if (!is_pod(stored) || !world_node_of(rig->world, stored->key) ||
                !strstr(devices_of(rig, stored->key), device_names[i]))
                continue;
            used += strtod(meta_annotation(stored->doc, "gpu-fraction"), NULL);
            if (str_starts(rig->holders[i], "whole") ||
                (!rig->tolerates_loss &&
                 !is_in_group(stored->doc, meta_label(holder, GPU_GROUP_LABEL))))
                fail_msg("fault %d at %d: %s runs on %s, which %s holds", rig->fault, rig->fault_at,
                         stored->key, device_names[i], str_or(rig->holders[i], "nobody"));
        }
        if (used > 1)
            fail_msg("fault %d at %d: %s is overfilled", rig->fault, rig->fault_at,
                     device_names[i]);
    }
}

static void check_binding(const struct rig *rig, const char *pod)
{
    bool of_gang = str_starts(pod, "gang");

    if (of_gang && (!*devices_of(rig, "gang-0") || !*devices_of(rig, "gang-1")))
        fail_msg("fault %d at %d: %s is bound before its gang is ready", rig->fault, rig->fault_at,
                 pod);
    if (!str_starts(pod, "whole") && !*devices_of(rig, pod))
        fail_msg("fault %d at %d: %s is bound without a device", rig->fault, rig->fault_at, pod);
}

static int interfere(struct world *world, const struct intent *intent)
{
    struct rig *rig = world->context;

    check_devices(rig);
    if (intent->type == INTENT_BIND)
        check_binding(rig, intent->subject.name);
    rig->orders += intent->type == INTENT_CREATE && kind_at(KIND_POD) == intent->kind;
    if (intent->urgency != URGENCY_DECISION || ++rig->intents != rig->fault_at)
        return 0;
    if (rig->fault == FAULT_CRASH)
        world->crash_after_write = world->writes + 1;
    return (const int[FAULT_COUNT]){403, 500, -500}[rig->fault];
}

static void run(struct rig *rig, int64_t ms)
{
    for (; ms > 0; ms -= TICK_MS) {
        world_run(rig->world, TICK_MS);
        play_kubelet(rig);
        check_devices(rig);
        world_deliver(rig->world, (size_t)world_random(rig->world, 6));
    }
}

static void rig_start(struct rig *rig)
{
    rig->world = world_new((uint64_t)rig->fault_at);
    rig->world->context = rig;
    rig->world->interfere = interfere;
    world_node(rig->world, "node", GPUS);
    world_queue(rig->world, "team", GPUS, -1);
}

static void rig_release(struct rig *rig)
{
    world_free(rig->world);
}

/* As the webhook leaves it, with the pod's name as the prefix of its ConfigMaps. */
static void sharer(struct rig *rig, const char *name, const char *fraction, const char *annotations)
{
    world_apply(rig->world, "Pod", name,
                "metadata:\n"
                "  labels: {kai.scheduler/queue: team}\n"
                "  annotations: {gpu-fraction: '%s', runai/shared-gpu-configmap: %s, %s}\n"
                "spec:\n"
                "  schedulerName: allot\n"
                "  containers: [{env: [{valueFrom: {configMapKeyRef: {name: %s-0}}}]}]",
                fraction, name, annotations, name);
}

static void gang(struct rig *rig, const char *fraction)
{
    world_apply(rig->world, "PodGroup", "gang", "spec: {queue: team, minMember: 2}");
    sharer(rig, "gang-0", fraction, "pod-group-name: gang");
    sharer(rig, "gang-1", fraction, "pod-group-name: gang");
}

static int devices_given(const struct rig *rig, const char *const *pods, size_t count)
{
    int given = 0;

    for (int device = 0; device < GPUS; device++) {
        size_t i = 0;

        while (i < count && !strstr(devices_of(rig, pods[i]), device_names[device]))
            i++;
        given += i < count;
    }
    return given;
}

/* Runs until those pods are bound, and there is one reservation for each GPU that they share. */
static void expect_bound(struct rig *rig, const char *const *bound, size_t count)
{
    int reserved = 0;

    for (int tick = 0; tick < 200; tick++) {
        reserved = devices_given(rig, bound, count);

        bool reached = reservations(rig) == reserved && !rig->world->backlog.count;

        for (size_t i = 0; i < count; i++)
            reached &= world_node_of(rig->world, bound[i]) != NULL;
        if (reached && rig->rejected)
            fail_msg("fault %d at %d: the kubelet ran out of GPUs", rig->fault, rig->fault_at);
        if (reached)
            return;
        run(rig, TICK_MS);
    }
    fail_msg("fault %d at %d: %d reservations, not %d, or a pod still waits; the last write: %s",
             rig->fault, rig->fault_at, reservations(rig), reserved,
             text_string(&rig->world->last_write));
}

/* The later pods need every GPU that the first ones shared. */
static void play_history(struct rig *rig)
{
    static const char *const first[] = {"gang-0", "gang-1", "wide", "small"};
    static const char *const second[] = {"whole-0", "whole-1", "whole-2", "late"};

    gang(rig, "0.625");
    sharer(rig, "wide", "0.25", "gpu-fraction-num-devices: '3'");
    sharer(rig, "small", "0.125", "");
    expect_bound(rig, first, ARRAY_LEN(first));
    for (size_t i = 0; i < ARRAY_LEN(first); i++)
        world_delete(rig->world, "Pod", first[i]);
    for (size_t i = 0; i < 3; i++)
        world_pod(rig->world, second[i], "team", 1);
    sharer(rig, "late", "0.5", "");
    expect_bound(rig, second, ARRAY_LEN(second));
    world_delete(rig->world, "Pod", "late");
    expect_bound(rig, NULL, 0);
}

TEST(without_faults_each_gpu_is_reserved_once)
{
    SCOPED(rig) struct rig rig = {0};

    rig_start(&rig);
    play_history(&rig);
    /* The last fraction takes over a reservation that was about to be deleted. */
    assert_int_equal(rig.orders, 3);
}

TEST(any_one_write_may_fail_or_be_the_last_before_a_crash)
{
    for (int variant = 0; variant < 2 * FAULT_COUNT; variant++) {
        for (int at = 1, intents = 1; at <= intents; at++) {
            SCOPED(rig) struct rig rig = {.fault = variant / 2, .fault_at = at};

            rig_start(&rig);
            rig.world->lags = variant % 2;
            play_history(&rig);
            intents = rig.intents;
        }
    }
}

TEST(a_preemptor_takes_over_its_victims_reservation)
{
    SCOPED(rig) struct rig rig = {0};

    rig_start(&rig);
    world_node(rig.world, "node", 1);
    sharer(&rig, "victim", "0.75", "");
    expect_bound(&rig, (const char *[]){"victim"}, 1);
    sharer(&rig, "urgent", "0.5", "");
    world_apply(rig.world, "Pod", "urgent", "metadata: {labels: {priorityClassName: inference}}");
    run(&rig, SECOND_MS);
    assert_int_equal(rig.world->evictions, 1);
    world_delete(rig.world, "Pod", "victim");
    expect_bound(&rig, (const char *[]){"urgent"}, 1);
    assert_int_equal(rig.orders, 1);
}

static const char *message_of(const struct rig *rig, const char *pod)
{
    return doc_string(doc_first(doc_at(world_get(rig->world, "Pod", pod), "status.conditions")),
                      "message");
}

static const char *a_reservation(const struct rig *rig)
{
    VEC_EACH(stored, &rig->world->objects) {
        if (is_reservation(stored))
            return stored->key;
    }
    return NULL;
}

TEST(a_reservation_that_never_reports_is_given_up)
{
    SCOPED(rig) struct rig rig = {.silent = true};

    rig_start(&rig);
    sharer(&rig, "pod", "0.5", "");
    run(&rig, 39 * SECOND_MS);
    assert_int_equal(reservations(&rig), 1);
    world_apply(rig.world, "Pod", a_reservation(&rig),
                "status: {containerStatuses: [{state: {waiting: {reason: ErrImagePull}}}]}");
    run(&rig, 1750);
    assert_int_equal(reservations(&rig), 0);
    expect_text("the reason", world_reason_of(rig.world, "pod"), "GpuNotShared");
    expect_within("the cause", message_of(&rig, "pod"), "no GPU within 40s: ErrImagePull");
    rig.silent = false;
    expect_bound(&rig, (const char *[]){"pod"}, 1);
}

TEST(a_gang_moves_on_from_a_node_that_gives_no_gpu)
{
    AUTO(world) struct world *world = world_new(0);
    struct rig rig = {world};

    world_node(world, "broken", 2);
    world_node(world, "sound", GPUS);
    world_queue(world, "team", GPUS, -1);
    gang(&rig, "0.5");
    world_run(world, SECOND_MS);
    expect_text("the first choice", world_node_of(world, a_reservation(&rig)), "broken");
    world_apply(world, "Pod", a_reservation(&rig), "status: {phase: Failed}");
    run(&rig, 3 * SECOND_MS);
    expect_text("the first pod", world_node_of(world, "gang-0"), "sound");
    expect_text("the second pod", world_node_of(world, "gang-1"), "sound");
}

TEST(a_gang_is_not_bound_while_one_reservation_fails)
{
    SCOPED(rig) struct rig rig = {.silent = true};

    rig_start(&rig);
    gang(&rig, "0.75");
    run(&rig, SECOND_MS);
    assert_int_equal(reservations(&rig), 2);
    world_apply(rig.world, "Pod", rig.holders[0], "metadata: {annotations: {%s: GPU-0}}",
                GPU_REPORT_ANNOTATION);
    run(&rig, SECOND_MS);
    world_apply(rig.world, "Pod", rig.holders[1],
                "status: {containerStatuses: [{lastState: {terminated: "
                "{exitCode: 1, message: cannot load NVML}}}]}");
    run(&rig, 750);
    assert_int_equal(rig.world->bindings, 0);
    assert_int_equal(reservations(&rig), 0);
    expect_within("the first", message_of(&rig, "gang-0"), "failed: cannot load NVML");
    expect_within("the second", message_of(&rig, "gang-1"), "failed: cannot load NVML");
    rig.silent = false;
    expect_bound(&rig, (const char *[]){"gang-0", "gang-1"}, 2);
}

TEST(a_gang_that_loses_a_pod_before_its_bindings_lets_go)
{
    SCOPED(rig) struct rig rig = {.silent = true};

    rig_start(&rig);
    gang(&rig, "0.75");
    run(&rig, SECOND_MS);
    world_delete(rig.world, "Pod", "gang-1");
    run(&rig, SECOND_MS);
    assert_int_equal(reservations(&rig), 0);
    expect_text("the other", world_reason_of(rig.world, "gang-0"), "GangIncomplete");
}

TEST(a_config_map_of_another_is_not_overwritten)
{
    SCOPED(rig) struct rig rig = {0};

    rig_start(&rig);
    world_apply(rig.world, "ConfigMap", "pod-0",
                "{metadata: {ownerReferences: [{uid: other}]}, data: {precious: kept}}");
    sharer(&rig, "pod", "0.5", "");
    run(&rig, MINUTE_MS);
    assert_int_equal(rig.world->bindings, 0);
    expect_text("its data", map_value(&rig, "pod", "", "precious"), "kept");
    expect_within("the cause", message_of(&rig, "pod"), "ConfigMap pod-0");
}

/* Leaves "a" on GPU-2 and "b" on GPU-3, and the first two free. */
static void run_on_the_last_gpus(struct rig *rig)
{
    static const char *const pods[] = {"whole-0", "whole-1", "a", "b"};

    rig_start(rig);
    for (size_t i = 0; i < ARRAY_LEN(pods); i++) {
        if (i < 2)
            world_pod(rig->world, pods[i], "team", 1);
        else
            sharer(rig, pods[i], "0.75", "");
        run(rig, SECOND_MS);
    }
    expect_text("the set-up", devices_of(rig, "b"), "GPU-3");
    world_delete(rig->world, "Pod", "whole-0");
    world_delete(rig->world, "Pod", "whole-1");
    rig->tolerates_loss = true;
}

TEST(lost_gpus_are_won_back_before_any_other_is_given)
{
    for (int at = 0; at < 16; at++) {
        SCOPED(rig) struct rig rig = {.fault = FAULT_CRASH};

        run_on_the_last_gpus(&rig);
        rig.world->lags = at % 2;
        rig.fault_at = at ? rig.intents + at : 0;
        world_delete(rig.world, "Pod", rig.holders[3]);
        world_delete(rig.world, "Pod", rig.holders[2]);
        world_pod(rig.world, "whole-2", "team", 1);
        world_pod(rig.world, "whole-3", "team", 1);
        expect_bound(&rig, (const char *[]){"a", "b", "whole-2", "whole-3"}, 4);
        rig.tolerates_loss = false;
        run(&rig, SECOND_MS);
        assert_int_equal(rig.world->evictions, 0);
    }
}

TEST(a_node_stays_closed_while_somebody_else_has_the_lost_gpu)
{
    SCOPED(rig) struct rig rig = {0};

    run_on_the_last_gpus(&rig);
    world_delete(rig.world, "Pod", rig.holders[3]);
    world_apply(rig.world, "Pod", "intruder",
                "spec: {nodeName: node, containers: [{resources: {limits: {nvidia.com/gpu: 1}}}]}");
    rig.holders[3] = "intruder";
    world_pod(rig.world, "whole-2", "team", 1);
    run(&rig, 10 * SECOND_MS);
    assert_int_equal(reservations(&rig), 1);
    expect_within("why it waits", message_of(&rig, "whole-2"), "reservation");
    world_delete(rig.world, "Pod", "b");
    expect_bound(&rig, (const char *[]){"a", "whole-2"}, 2);
}

TEST(settings_shape_what_a_container_is_told)
{
    SCOPED(rig) struct rig rig = {0};

    rig_start(&rig);
    world_apply(rig.world, "Node", "node", "metadata: {labels: {nvidia.com/gpu.memory: '40960'}}");
    sharer(&rig, "plain", "0.25", "gpu-fraction-num-devices: '2'");
    run(&rig, SECOND_MS);
    assert_int_equal(strlen(devices_of(&rig, "plain")), strlen("GPU-0,GPU-1"));
    expect_text("the portion", map_value(&rig, "plain", "", "GPU_PORTION"), "0.25");
    assert_null(map_value(&rig, "plain", "-evar", "CUDA_DEVICE_MEMORY_LIMIT"));

    static const struct {
        const char *name, *version, *cdi, *config;
        bool named_for_cdi;
    } cases[] = {
        {"old", "v25.3.1", "{enabled: true}", "{}", false},
        {"old-default", "v25.3.1", "{default: true}", "{}", true},
        {"new", "v25.10.0", "{default: false}", "{}", true},
        {"overruled", "v25.10.0", "{}", "{cdi: false}", false},
        {"asked", "v25.10.0", "{enabled: false}", "{cdi: true, memoryLimitVariable: true}", true},
    };

    for (size_t i = 0; i < ARRAY_LEN(cases); i++) {
        world_apply(rig.world, "ClusterPolicy", "gpu",
                    "{metadata: {labels: {app.kubernetes.io/version: %s}}, spec: {cdi: %s}}",
                    cases[i].version, cases[i].cdi);
        world_apply(rig.world, "ConfigMap", "kai-scheduler-config",
                    "data: {config.yaml: 'gpuSharing: %s'}", cases[i].config);
        sharer(&rig, cases[i].name, "0.125", "");
        run(&rig, SECOND_MS);
        if (!str_starts(devices_of(&rig, cases[i].name),
                        cases[i].named_for_cdi ? "k8s.device-plugin.nvidia.com/gpu=GPU-" : "GPU-"))
            fail_msg("%s: got '%s'", cases[i].name, devices_of(&rig, cases[i].name));
    }
    expect_text("the limit", map_value(&rig, "asked", "-evar", "CUDA_DEVICE_MEMORY_LIMIT"),
                "5120m");
}

RUN_TESTS(cmocka_unit_test(without_faults_each_gpu_is_reserved_once),
          cmocka_unit_test(any_one_write_may_fail_or_be_the_last_before_a_crash),
          cmocka_unit_test(a_preemptor_takes_over_its_victims_reservation),
          cmocka_unit_test(a_reservation_that_never_reports_is_given_up),
          cmocka_unit_test(a_gang_moves_on_from_a_node_that_gives_no_gpu),
          cmocka_unit_test(a_gang_is_not_bound_while_one_reservation_fails),
          cmocka_unit_test(a_gang_that_loses_a_pod_before_its_bindings_lets_go),
          cmocka_unit_test(a_config_map_of_another_is_not_overwritten),
          cmocka_unit_test(lost_gpus_are_won_back_before_any_other_is_given),
          cmocka_unit_test(a_node_stays_closed_while_somebody_else_has_the_lost_gpu),
          cmocka_unit_test(settings_shape_what_a_container_is_told))

/* Seeded random histories. After every step the from-scratch checker runs, and nothing that allot
 * started may exceed a node, a limit or a quota. Now and then the scheduler restarts, and must find
 * nothing to write: what the cluster says is what a fresh start computes.
 *
 * ALLOT_SEED replays one history, and ALLOT_HISTORIES runs more of them. */
#include "base/duration.h"
#include "dialect/core/meta.h"
#include "dialect/kai/names.h"
#include "world.h"

enum {
    NAMES = 7,
    STEPS = 120,
    HISTORIES = 50
};

static const char *pick(struct world *world, const char *prefix, int count)
{
    return arena_printf(&world->arena, "%s%d", prefix, world_random(world, count));
}

static const char *one_of(struct world *world, const char *const *choices, size_t count)
{
    return choices[world_random(world, (int)count)];
}

#define ONE_OF(world, ...)                                                                         \
    one_of(world, (const char *[]){__VA_ARGS__}, ARRAY_LEN(((const char *[]){__VA_ARGS__})))

static void change_node(struct world *world, int names)
{
    const char *name = pick(world, "node", names), *zone = pick(world, "z", 2);
    const char *spec =
        ONE_OF(world, "unschedulable: true", "taints: [{key: t, effect: NoSchedule}]",
               "unschedulable: false", "taints: []", "taints: []");
    const char *gpus = ONE_OF(world, "0", "2", "4", "8"), *cpu = ONE_OF(world, "4", "16");

    world_apply(world, "Node", name,
                "metadata: {labels: {zone: %s, run.ai/type: %s}}\nspec: {%s}\nstatus: "
                "{allocatable: {cpu: %s, memory: "
                "32Gi, pods: 6, nvidia.com/gpu: %s, example.com/nic: 2}}",
                zone, zone, spec, cpu, gpus);
}

static void change_queue(struct world *world)
{
    const char *name = pick(world, "q", NAMES);
    const char *parent = world_random(world, 2) ? "null" : pick(world, "q", NAMES);
    const char *quota = ONE_OF(world, "0", "2", "4", "8", "-1", "2.5");
    const char *limit = ONE_OF(world, "-1", "-1", "null", "6", "12", "3", "-1", "null", "bad");
    const char *weight = ONE_OF(world, "1", "1", "2", "0.5", "0");
    const char *cpu = ONE_OF(world, "null", "null", "{quota: 4000, limit: 12000}", "{quota: -1}");

    world_apply(world, "Queue", name,
                "spec: {parentQueue: %s, priority: %d, resources: {gpu: {quota: %s, limit: %s, "
                "overQuotaWeight: %s}, cpu: %s}}",
                parent, world_random(world, 4) ? 100 : 200, quota, limit, weight, cpu);
}

static void change_pod_group(struct world *world)
{
    const char *name = pick(world, "group", NAMES), *queue = pick(world, "q", NAMES);
    const char *class_name = ONE_OF(world, "train", "build", "urgent");
    const char *gang =
        ONE_OF(world, "minMember: 1", "minMember: 2", "minMember: 3", "minMember: 0",
               "subGroups: [{name: r0, minMember: 1}, {name: r1, minMember: 2}]",
               "minSubGroup: 1, subGroups: [{name: r0, minMember: 2}, {name: r1, minMember: 1}]");

    world_apply(world, "PodGroup", name,
                "spec: {minMember: null, minSubGroup: null, subGroups: null}");
    world_apply(world, "PodGroup", name, "spec: {queue: %s, priorityClassName: %s, %s%s}", queue,
                class_name, gang,
                str_ends(name, "0")
                    ? ", topologyConstraint: {topology: net, requiredTopologyLevel: zone}"
                    : "");
}

static void change_job(struct world *world)
{
    const char *name = pick(world, "job", NAMES), *queue = pick(world, "q", NAMES);

    world_apply(world, "Job", name,
                "metadata: {labels: {kai.scheduler/queue: %s}, annotations: "
                "{kai.scheduler/batch-min-member: '%d'}}",
                queue, 1 + world_random(world, 3));
}

static const char *random_membership(struct world *world)
{
    const char *job = pick(world, "job", NAMES);

    switch (world_random(world, 3)) {
    case 0:
        return arena_printf(&world->arena, "annotations: {pod-group-name: %s}",
                            pick(world, "group", NAMES));
    case 1:
        return arena_printf(
            &world->arena,
            "ownerReferences: [{apiVersion: batch/v1, kind: Job, name: %s, uid: %s}]", job, job);
    default:
        return "annotations: {}";
    }
}

static const char *random_rule(struct world *world)
{
    const char *term = arena_printf(
        &world->arena,
        "topologyKey: zone, labelSelector: {matchLabels: {kai.scheduler/subgroup-name: %s}}",
        pick(world, "r", 2));

    if (!world_random(world, 3))
        return arena_printf(&world->arena, "topologySpreadConstraints: [{maxSkew: 1, %s}]", term);
    return arena_printf(&world->arena,
                        "affinity: {%s: {requiredDuringSchedulingIgnoredDuringExecution: [{%s}]}}",
                        ONE_OF(world, "podAffinity", "podAntiAffinity"), term);
}

static void add_pod(struct world *world, int node_names)
{
    const char *name = arena_printf(&world->arena, "pod%llu", (unsigned long long)world->serial);
    const char *membership = random_membership(world), *queue = pick(world, "q", NAMES);
    const char *role = pick(world, "r", 2),
               *class_name = ONE_OF(world, "train", "train", "build", "urgent");
    const char *gpus = ONE_OF(world, "0", "1", "1", "2", "4"), *cpu = ONE_OF(world, "0", "1", "3");
    const char *extra = ONE_OF(world, "", "", "", ", example.com/nic: 1");
    const char *ports = ONE_OF(world, "", "", "", "", "{hostPort: 80}");
    const char *spec = ONE_OF(world, "hostname: a", "hostname: a", "nodeSelector: {zone: z0}",
                              "tolerations: [{operator: Exists}]", "schedulingGates: [{name: g}]",
                              random_rule(world));
    const char *scheduler = "allot";

    if (world_random(world, 10) == 0) {
        scheduler = "other";
        spec = arena_printf(
            &world->arena, "nodeName: %s%s", pick(world, "node", node_names),
            world_random(world, 3)
                ? ""
                : ", affinity: {podAntiAffinity: {requiredDuringSchedulingIgnoredDuringExecution: "
                  "[{topologyKey: zone, labelSelector: {matchLabels: {priorityClassName: "
                  "build}}}]}}");
    }
    world_apply(world, "Pod", name,
                "metadata: {%s, labels: {kai.scheduler/queue: %s, kai.scheduler/subgroup-name: %s, "
                "priorityClassName: %s}}\n"
                "spec: {schedulerName: %s, %s, containers: [{ports: [%s], resources: {requests: "
                "{nvidia.com/gpu: %s, cpu: %s%s}}}]}",
                membership, queue, role, class_name, scheduler, spec, ports, gpus, cpu, extra);
}

static void age_pod(struct world *world)
{
    const struct stored *stored =
        &world->objects.items[world_random(world, (int)world->objects.count)];
    const char *name = stored->key;

    if (kind_id(stored->kind) != KIND_POD)
        return;
    if (!world_node_of(world, name) && world_random(world, 2))
        world_apply(world, "Pod", name, "spec: {schedulingGates: null}");
    else if (!world_node_of(world, name) || doc_at(stored->doc, "metadata.deletionTimestamp"))
        world_delete(world, "Pod", name);
    else
        world_apply(world, "Pod", name, "%s",
                    ONE_OF(world, "status: {phase: Succeeded}", "status: {phase: Failed}",
                           "metadata: {deletionTimestamp: '2024-01-01T00:00:00Z'}"));
}

static void change_rarely_changed(struct world *world, int node_names)
{
    switch (world_random(world, 7)) {
    case 0:
        world_delete(world, "Node", pick(world, "node", node_names));
        break;
    case 1:
        world_delete(world, "Queue", pick(world, "q", NAMES));
        break;
    case 2:
        world_delete(world, "PodGroup", pick(world, "group", NAMES));
        break;
    case 3:
        world_delete(world, "Job", pick(world, "job", NAMES));
        break;
    case 4:
        world_apply(world, "PriorityClass", "urgent", "value: %s", ONE_OF(world, "75", "150"));
        break;
    case 5:
        world_apply(world, "SchedulingShard", "default", "spec: {placementStrategy: {%s}}",
                    ONE_OF(world, "gpu: spread", "gpu: binpack", "cpu: spread", "cpu: binpack",
                           "gpu: fragmentation-aware"));
        break;
    default:
        world_apply(world, "ConfigMap", "kai-scheduler-config",
                    "data: {config.yaml: 'strictKai: %s'}",
                    world_random(world, 4) ? "false" : "true");
    }
}

/* Projects and Departments take the names of Queues, so work moves between the kinds. */
static void change_tenants(struct world *world)
{
    const char *kind = ONE_OF(world, "Project", "Project", "Department", "Queue");
    const char *name = str_equal(kind, "Department") ? ONE_OF(world, "default", "q0", "q1")
                                                     : pick(world, "q", NAMES);
    const char *restriction =
        ONE_OF(world, "namespaces: null", "namespaces: other", "namespaces: 'def*'",
               "max-priority: null", "max-priority: '60'", "max-priority: urgent");
    const char *spec = ONE_OF(world, "deservedGpus: 2.5", "deservedGpus: 8", "maxAllowedGpus: 6",
                              "department: q0", "department: null", "nodeAffinityTrain: [z0]",
                              "nodeAffinityInteractive: [z1]", "nodeAffinityTrain: null");

    switch (world_random(world, 8)) {
    case 0:
        world_delete(world, kind, name);
        break;
    case 1:
        world_apply(world, "Namespace", "default", "metadata: {labels: {runai/queue: %s}}", name);
        break;
    case 2:
        world_apply(world, "ConfigMap", "kai-scheduler-config",
                    "data: {config.yaml: 'restrictProjects: %s'}", ONE_OF(world, "true", "false"));
        break;
    case 3:
        world_apply(world, kind, name, "metadata: {annotations: {allot.scheduler/%s}}",
                    restriction);
        break;
    default:
        world_apply(world, str_equal(kind, "Queue") ? "Project" : kind, name, "spec: {%s}", spec);
    }
}

/* The limits are short enough to run out within a history. */
static void change_time_limit(struct world *world)
{
    const char *own = ONE_OF(world, "null", "1s", "3s", "20s", "5m", "bad");
    const char *seconds = ONE_OF(world, "null", "1", "4", "30", "600");
    const char *job = pick(world, "job", NAMES);

    switch (world_random(world, 5)) {
    case 0:
        world_apply(world, "Job", job, "metadata: {annotations: {allot.scheduler/time-limit: %s}}",
                    own);
        break;
    case 1:
        world_apply(world, "PodGroup", pick(world, "group", NAMES),
                    "metadata: {annotations: {allot.scheduler/time-limit: %s}}", own);
        break;
    case 2:
        world_apply(world, "Job", job,
                    "metadata: {labels: {priorityClassName: %s}}\nspec: {suspend: false}",
                    ONE_OF(world, "null", "build", "inference"));
        break;
    default:
        world_apply(world, "Project", pick(world, "q", NAMES),
                    "spec: {deservedGpus: 8, %sJobTimeLimitSecs: %s}",
                    world->serial % 2 ? "train" : "interactive", seconds);
        world_delete(world, "Queue", pick(world, "q", NAMES));
    }
}

static void take_step(struct world *world, int node_names)
{
    int choice = world_random(world, 20);

    if (choice < 8)
        add_pod(world, node_names);
    else if (choice < 14)
        age_pod(world);
    else if (choice < 16)
        change_node(world, node_names);
    else if (choice == 16)
        change_queue(world);
    else if (choice == 17)
        change_pod_group(world);
    else if (choice == 18)
        change_job(world);
    else
        change_rarely_changed(world, node_names);
}

static int64_t gpus_on(const struct world *world, const char *node)
{
    int64_t sum = 0;

    VEC_EACH(stored, &world->objects) {
        const struct doc *requests =
            doc_at(doc_first(doc_at(stored->doc, "spec.containers")), "resources.requests");

        if (str_equal(doc_string(stored->doc, "spec.nodeName"), node) &&
            !doc_at(stored->doc, "status.phase"))
            sum += doc_int(doc_get(requests, "nvidia.com/gpu"), "", 0);
    }
    return sum;
}

/* Judges each Binding by the stored objects alone, as it arrives. */
static int watch_bindings(struct world *world, const struct intent *intent)
{
    if (intent->type != INTENT_BIND)
        return 0;

    const char *node = doc_string(intent->body, "target.name");
    const struct doc *pod = world_get(world, "Pod", intent->subject.name);
    const struct doc *requests =
        doc_at(doc_first(doc_at(pod, "spec.containers")), "resources.requests");
    int64_t asked = doc_int(doc_get(requests, "nvidia.com/gpu"), "", 0);
    const struct doc *offered = doc_at(world_get(world, "Node", node), "status.allocatable");

    assert_non_null(offered);
    assert_null(doc_at(pod, "spec.schedulingGates"));
    assert_true(!asked ||
                asked + gpus_on(world, node) <= doc_int(doc_get(offered, "nvidia.com/gpu"), "", 0));
    return 0;
}

static int64_t run_history(uint64_t seed, int64_t *timed_out)
{
    AUTO(world) struct world *world = world_new(seed);
    /* Some clusters are large enough to be searched through the index. */
    int node_names = seed % 5 ? 6 : 120;
    struct error err;

    world->interfere = watch_bindings;
    if (seed % 3 == 0)
        world_apply(world, "SchedulingShard", "default",
                    "spec: {placementStrategy: {gpu: fragmentation-aware}}");
    world_apply(world, "Topology.kai.scheduler", "net", "spec: {levels: [{nodeLabel: zone}]}");
    for (int i = 0; i < NAMES + node_names; i++) {
        change_node(world, node_names);
        if (i < NAMES) {
            world_queue(world, arena_printf(&world->arena, "q%d", i), 4, -1);
            change_pod_group(world);
            change_job(world);
        }
    }
    for (int step = 0; step < STEPS; step++) {
        for (int changes = 1 + world_random(world, 3); changes > 0; changes--)
            take_step(world, node_names);
        if (seed % 4 == 1 && !world_random(world, 3))
            change_tenants(world);
        if (seed % 4 == 2 && !world_random(world, 3))
            change_time_limit(world);
        world_run(world, world_random(world, 300));
        if (!reconciler_check(world->reconciler, &err))
            fail_msg("ALLOT_SEED=%llu, step %d: %s", (unsigned long long)seed, step, err.message);
        if (world_random(world, 25) && step < STEPS - 1)
            continue;
        for (int minutes = 0; minutes == 0 || reconciler_deadline(world->reconciler) != NEVER;
             minutes++) {
            assert_in_range(minutes, 0, 120);
            world_run(world, MINUTE_MS);
        }

        int64_t writes = world->writes;

        world_restart(world);
        world_run(world, 20 * SECOND_MS);
        if (world->writes != writes) {
            fail_msg("ALLOT_SEED=%llu, step %d: a fresh start wrote %s", (unsigned long long)seed,
                     step, text_string(&world->last_write));
        }
    }
    VEC_EACH(stored, &world->objects)
        *timed_out += meta_annotation(stored->doc, TIMED_OUT_ANNOTATION) != NULL;
    return world->bindings;
}

TEST(any_history_ends_where_a_fresh_start_begins)
{
    int64_t first = 1, count = HISTORIES, bindings = 0, timed_out = 0;

    if (str_to_int64(getenv("ALLOT_SEED"), &first))
        count = 1;
    str_to_int64(getenv("ALLOT_HISTORIES"), &count);
    for (int64_t seed = first; seed < first + count; seed++)
        bindings += run_history((uint64_t)seed, &timed_out);
    /* Histories in which nothing starts would prove nothing. */
    assert_true(count == 1 || (bindings > 10 * count && timed_out > count / 4));
}

RUN_TESTS(cmocka_unit_test(any_history_ends_where_a_fresh_start_begins))

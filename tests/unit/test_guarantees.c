/* Seeded random clusters in which work arrives in waves, judged by a model that searches by brute
 * force.
 *
 * At every claim no victim could have been spared, and the evicted GPUs are compared with the
 * optimum. Nothing exceeds a node, a limit or a quota. In the end evictions have stopped, every
 * claimant has started, and no work that fits its guarantee waits for room that borrowers hold.
 *
 * ALLOT_SEED replays one cluster, and ALLOT_HISTORIES runs more of them. */
#include "engine/share.h"
#include "reconcile/state.h"
#include "seeded.h"

#include <stdio.h>

enum {
    CLUSTERS = 10000,
    MOST_NODES = 4,
    MOST_QUEUES = 6,
    MOST_GROUPS = 16,
    MOST_PODS = 400,
    MOST_SEARCHED = 11
};

struct model_queue {
    int parent, quota, limit; /* -1: none */
    int weight;
};

struct model_group {
    int queue, minimum, gpus, priority;
    int owed; /* claims that have yet to start it */
};

/* `node` is -1 unless it runs or is promised one. */
struct model_pod {
    int group, node;
    int64_t gone_ms; /* 0 unless it was evicted */
    bool promised, exists;
};

struct model {
    uint64_t seed;
    int node_count, queue_count, group_count, pod_count, capacity[MOST_NODES];
    struct model_queue queues[MOST_QUEUES];
    struct model_group groups[MOST_GROUPS];
    struct model_pod pods[MOST_PODS];
    bool leaving[MOST_PODS], replaced[MOST_PODS];
    int64_t last_eviction_ms;
    struct tally {
        int64_t claims, compared, optimal, excess_gpus, evictions;
        int deepest_cascade;
    } * tally;
};

static bool under(const struct model *model, int queue, int ancestor)
{
    return queue == ancestor || model->queues[queue].parent == ancestor;
}

/* What stays: pods that run or are promised room, less those in `gone`. */
static int held_by(const struct model *model, const bool *gone, int queue, int node,
                   int least_priority)
{
    int gpus = 0;

    for (int i = 0; i < model->pod_count; i++) {
        const struct model_group *group = &model->groups[model->pods[i].group];

        if (model->pods[i].node >= 0 && !gone[i] && group->priority >= least_priority &&
            (queue < 0 || under(model, group->queue, queue)) &&
            (node < 0 || model->pods[i].node == node))
            gpus += group->gpus;
    }
    return gpus;
}

static bool would_fit(const struct model *model, const bool *gone, const struct model_group *group,
                      int pods)
{
    int slots = 0;

    for (int queue = group->queue; queue >= 0; queue = model->queues[queue].parent) {
        int limit = model->queues[queue].limit;

        if (limit >= 0 && held_by(model, gone, queue, -1, 0) + pods * group->gpus > limit)
            return false;
    }
    for (int node = 0; node < model->node_count; node++)
        slots += (model->capacity[node] - held_by(model, gone, -1, node, 0)) / group->gpus;
    return slots >= pods;
}

static int members_left(const struct model *model, const bool *gone, int group)
{
    int count = 0;

    for (int i = 0; i < model->pod_count; i++)
        count += model->pods[i].group == group && model->pods[i].node >= 0 && !gone[i];
    return count;
}

/* The claimant's side, and each rival's bound; -1 where there is no right. */
struct rights {
    int group, pods;
    int bounds[MOST_QUEUES];
    bool preempts;
    bool sheds; /* it is judged as within its quota, and has to end so */
};

static int rival_of(const struct model *model, int own, int other)
{
    int parent = model->queues[other].parent;

    return parent < 0 || parent == model->queues[own].parent ? other : parent;
}

static bool keeps_quota(const struct model *model, const bool *gone, const struct rights *rights)
{
    const struct model_group *own = &model->groups[rights->group];

    return !rights->sheds || held_by(model, gone, own->queue, -1, 0) + rights->pods * own->gpus <=
                                 model->queues[own->queue].quota;
}

static bool is_lawful(const struct model *model, const bool *gone, const struct rights *rights)
{
    const struct model_group *own = &model->groups[rights->group];
    int largest[MOST_QUEUES] = {0};

    if (!keeps_quota(model, gone, rights))
        return false;

    for (int i = 0; i < model->group_count; i++) {
        const struct model_group *group = &model->groups[i];
        int before = members_left(model, model->leaving, i), left = members_left(model, gone, i);
        int rival = rival_of(model, own->queue, group->queue);

        if (left == before)
            continue;
        if (left && left < group->minimum)
            return false;
        if (group->queue != own->queue)
            largest[rival] =
                GREATER(largest[rival], group->gpus * (left ? 1 : LESSER(before, group->minimum)));
    }
    for (int queue = 0; queue < model->queue_count; queue++) {
        if (largest[queue] &&
            held_by(model, gone, queue, -1, 0) + largest[queue] <= rights->bounds[queue])
            return false;
    }
    return true;
}

static bool may_take(const struct model *model, const struct rights *rights, int pod)
{
    const struct model_group *own = &model->groups[rights->group];
    const struct model_group *group = &model->groups[model->pods[pod].group];

    return group->priority < 100 &&
           (group->queue == own->queue
                ? rights->preempts && group->priority < own->priority
                : rights->bounds[rival_of(model, own->queue, group->queue)] >= 0);
}

/* The fewest GPUs whose lawful eviction starts the pods: -1 if there is no way, -2 if too many to
 * try. */
static int optimum(const struct model *model, const struct rights *rights)
{
    const struct model_group *own = &model->groups[rights->group];
    int candidates[MOST_PODS], count = 0, best = -1;
    bool gone[MOST_PODS];

    for (int i = 0; i < model->pod_count; i++) {
        const struct model_pod *pod = &model->pods[i];

        if (pod->node >= 0 && !pod->promised && !model->leaving[i] && may_take(model, rights, i))
            candidates[count++] = i;
    }
    if (count > MOST_SEARCHED)
        return -2;
    memcpy(gone, model->leaving, sizeof(gone));
    for (unsigned set = 0; set < 1U << count; set++) {
        int gpus = 0;

        for (int i = 0; i < count; i++) {
            gone[candidates[i]] = set >> i & 1;
            gpus += set >> i & 1 ? model->groups[model->pods[candidates[i]].group].gpus : 0;
        }
        if ((best < 0 || gpus < best) && would_fit(model, gone, own, rights->pods) &&
            is_lawful(model, gone, rights))
            best = gpus;
    }
    return best;
}

static int64_t share_of(const struct model *model, int queue)
{
    int parent = model->queues[queue].parent;
    int64_t pool = parent >= 0 ? share_of(model, parent) : 0;
    struct claim claims[MOST_QUEUES] = {0};

    for (int node = 0; parent < 0 && node < model->node_count; node++)
        pool += model->capacity[node];
    for (int i = 0; i < model->queue_count; i++) {
        const struct model_queue *sibling = &model->queues[i];

        claims[i] = (struct claim){sibling->quota, .weight = sibling->weight};
        for (int j = 0; j < model->pod_count && sibling->parent == parent; j++) {
            const struct model_group *group = &model->groups[model->pods[j].group];

            claims[i].demand +=
                model->pods[j].exists && !model->leaving[j] && under(model, group->queue, i)
                    ? group->gpus
                    : 0;
        }
        if (sibling->limit >= 0)
            claims[i].demand = LESSER(claims[i].demand, sibling->limit);
    }
    share_divide(pool, 1, 0, claims, (size_t)model->queue_count);
    return claims[queue].share;
}

static int entitlement(const struct model *model, int queue)
{
    int share = (int)share_of(model, queue);

    return GREATER(model->queues[queue].quota, share);
}

static struct rights rights_of(struct world *world, int group, int pods, bool guarantee_only,
                               bool sheds)
{
    const struct model *model = world->context;
    const struct model_group *own = &model->groups[group];
    struct rights rights = {group, pods, .preempts = !guarantee_only || sheds, .sheds = sheds};
    int request = pods * own->gpus,
        leaf_after = held_by(model, model->leaving, own->queue, -1, 0) + request;

    if (sheds && leaf_after > model->queues[own->queue].quota) {
        request -= leaf_after - model->queues[own->queue].quota;
        leaf_after = model->queues[own->queue].quota;
    }
    for (int queue = 0; queue < model->queue_count; queue++) {
        int side = rival_of(model, queue, own->queue),
            after = held_by(model, model->leaving, side, -1, 0) + request;

        rights.bounds[queue] = -1;
        if (leaf_after >
            (guarantee_only ? model->queues[own->queue].quota : entitlement(model, own->queue)))
            continue;
        if (after <= model->queues[side].quota)
            rights.bounds[queue] = model->queues[queue].quota;
        else if (!guarantee_only && after <= entitlement(model, side))
            rights.bounds[queue] = entitlement(model, queue);
    }
    return rights;
}

static void check_spared(const struct model *model, const bool *gone, const struct rights *rights)
{
    for (int i = 0; i < model->pod_count; i++) {
        int victim = model->pods[i].group, back = 0;
        int missing = GREATER(model->groups[victim].minimum - members_left(model, gone, victim), 1);
        bool trial[MOST_PODS];

        if (!gone[i] || model->leaving[i])
            continue;
        memcpy(trial, gone, sizeof(trial));
        /* One elastic pod, or as many as make the gang again. */
        for (int j = i; j < model->pod_count && back < missing; j++) {
            if (gone[j] && !model->leaving[j] && model->pods[j].group == victim) {
                trial[j] = false;
                back++;
            }
        }
        REQUIRE(model, back < missing || !keeps_quota(model, trial, rights) ||
                           !would_fit(model, trial, &model->groups[rights->group], rights->pods));
    }
}

static bool takes_without_right(const struct model *model, const bool *gone,
                                const struct rights *rights)
{
    for (int i = 0; i < model->pod_count; i++) {
        if (gone[i] && !model->leaving[i] && !may_take(model, rights, i))
            return true;
    }
    return false;
}

static void judge_claim(struct world *world, const bool *gone, int group, int pods, int gpus)
{
    struct model *model = world->context;
    struct rights rights = rights_of(world, group, pods, false, false);

    if (!is_lawful(model, gone, &rights) || takes_without_right(model, gone, &rights))
        rights = rights_of(world, group, pods, false, true);

    int best = optimum(model, &rights);

    REQUIRE(model, !takes_without_right(model, gone, &rights));
    check_spared(model, gone, &rights);
    REQUIRE(model, would_fit(model, gone, &model->groups[group], pods));
    REQUIRE(model, is_lawful(model, gone, &rights) && best != -1);
    model->tally->claims++;
    model->tally->compared += best >= 0;
    model->tally->optimal += best == gpus;
    model->tally->excess_gpus += best >= 0 ? gpus - best : 0;
}

/* Compares the engine's pods with the model's, to see what it has just decided. */
static void after_decision(struct world *world)
{
    struct model *model = world->context;
    struct model_pod latest[MOST_PODS];
    bool gone[MOST_PODS] = {0};
    int claimant = -1, pods = 0, gpus = 0;

    memcpy(latest, model->pods, sizeof(latest));
    LIST_EACH(pod, &world->reconciler->engine->pods, struct pod, listed) {
        int i = number_of(strchr(pod->name, '/') + 1);
        const struct node *node = pod->hold ? pod->promised_node : pod->facts.node;

        latest[i].node = node ? number_of(node->name) : -1;
        latest[i].promised = pod->hold != NULL;
        gone[i] = pod->facts.state == POD_LEAVING;
        gpus += gone[i] && !model->leaving[i] ? model->groups[latest[i].group].gpus : 0;
        if (pod->hold && !model->pods[i].promised) {
            claimant = latest[i].group;
            pods++;
        }
        /* A pod that was spared after all is running or waiting again. */
        if (!gone[i] && model->leaving[i]) {
            model->leaving[i] = false;
            model->pods[i].node = -1;
        }
    }
    if (gpus && claimant >= 0)
        judge_claim(world, gone, claimant, pods, gpus);
    memcpy(model->pods, latest, sizeof(latest));
    memcpy(model->leaving, gone, sizeof(gone));
}

/* Judges each Binding by the stored pods alone. */
static void check_binding(struct world *world, int index, int node)
{
    struct model *model = world->context;
    struct model_group *group = &model->groups[model->pods[index].group];
    bool unbound[MOST_PODS] = {0};

    for (int i = 0; i < model->pod_count; i++)
        unbound[i] = i != index &&
                     (model->pods[i].node < 0 || !world_node_of(world, name_of(world, 'p', i)));
    REQUIRE(model, held_by(model, unbound, -1, node, 0) <= model->capacity[node]);
    for (int queue = group->queue; queue >= 0; queue = model->queues[queue].parent) {
        REQUIRE(model, model->queues[queue].limit < 0 ||
                           held_by(model, unbound, queue, -1, 0) <= model->queues[queue].limit);
        REQUIRE(model, held_by(model, unbound, queue, -1, 100) <= model->queues[queue].quota);
    }
    group->owed = 0;
}

static int watch_intents(struct world *world, const struct intent *intent)
{
    struct model *model = world->context;
    int index = number_of(intent->subject.name);

    if (intent->type == INTENT_BIND)
        check_binding(world, index, number_of(doc_string(intent->body, "target.name")));
    if (intent->type == INTENT_EVICT) {
        REQUIRE(model, model->groups[model->pods[index].group].priority < 100 && intent->by);
        model->pods[index].gone_ms = world->now_ms + 30 * SECOND_MS;
        model->groups[number_of(intent->by)].owed++;
        model->last_eviction_ms = world->now_ms;
        model->tally->evictions++;
    }
    return 0;
}

static void add_pod(struct world *world, int group)
{
    struct model *model = world->context;

    REQUIRE(model, model->pod_count < MOST_PODS);
    model->pods[model->pod_count] = (struct model_pod){group, -1, .exists = true};
    world_apply(world, "Pod", name_of(world, 'p', model->pod_count++),
                "{\"metadata\": {\"annotations\": {\"pod-group-name\": \"g%d\"}}, \"spec\": "
                "{\"schedulerName\": \"allot\", "
                "\"containers\": [{\"resources\": {\"limits\": {\"nvidia.com/gpu\": %d}}}]}}",
                group, model->groups[group].gpus);
}

/* Plays the owners and the kubelets until nothing is leaving. */
static void run_to_rest(struct world *world)
{
    struct model *model = world->context;

    for (bool busy = true; busy;) {
        busy = false;
        world_settle(world);
        for (int i = 0; i < model->pod_count; i++) {
            if (model->pods[i].gone_ms && !model->replaced[i]) {
                model->replaced[i] = busy = true;
                add_pod(world, model->pods[i].group);
            }
        }
        if (busy)
            continue;
        world_run(world, 30 * SECOND_MS);
        for (int i = 0; i < model->pod_count; i++) {
            struct model_pod *pod = &model->pods[i];

            busy |= pod->exists && pod->gone_ms;
            if (pod->exists && pod->gone_ms && pod->gone_ms <= world->now_ms) {
                world_delete(world, "Pod", name_of(world, 'p', i));
                *pod = (struct model_pod){pod->group, -1, pod->gone_ms};
                model->leaving[i] = false;
            }
        }
    }
}

static void add_group(struct world *world, int first_leaf)
{
    static const int sizes[] = {1, 1, 1, 2, 2, 3, 4}, priorities[] = {50, 50, 50, 75, 100};
    static const char *const classes[] = {
        [50] = "train", [75] = "build-preemptible", [100] = "build"};
    struct model *model = world->context;
    struct model_group *group = &model->groups[model->group_count];

    group->queue = first_leaf + world_random(world, model->queue_count - first_leaf);
    group->minimum = world_random(world, 3) ? 1 : 2 + world_random(world, 2);
    group->gpus = sizes[world_random(world, ARRAY_LEN(sizes))];
    group->priority = priorities[world_random(world, ARRAY_LEN(priorities))];
    world_apply(world, "PodGroup", name_of(world, 'g', model->group_count),
                "spec: {queue: q%d, minMember: %d, priorityClassName: %s}", group->queue,
                group->minimum, classes[group->priority]);
    for (int pods = group->minimum + (world_random(world, 3) ? 0 : world_random(world, 4));
         pods > 0; pods--)
        add_pod(world, model->group_count);
    model->group_count++;
}

/* Returns the first queue that is a leaf. */
static int build_cluster(struct world *world)
{
    struct model *model = world->context;
    int parents = world_random(world, 3) ? 0 : 2, gpus = 0;

    model->node_count = 1 + world_random(world, MOST_NODES);
    for (int i = 0; i < model->node_count; i++) {
        gpus += model->capacity[i] = world_random(world, 2) ? 4 : 8;
        world_node(world, name_of(world, 'n', i), model->capacity[i]);
    }
    model->queue_count = parents ? MOST_QUEUES : 1 + world_random(world, 3);
    for (int i = 0; i < model->queue_count; i++) {
        struct model_queue *queue = &model->queues[i];
        int parent = parents && i >= parents ? i % parents : -1;
        int most = parent >= 0 ? model->queues[parent].quota / 2
                               : gpus / (parents ? parents : model->queue_count);

        *queue = (struct model_queue){
            parent, world_random(world, 2) ? most : world_random(world, most + 1), -1};
        queue->weight = 1 + world_random(world, 3);
        if (!world_random(world, 4))
            queue->limit = queue->quota + world_random(world, 6);
        world_apply(world, "Queue", name_of(world, 'q', i),
                    "spec: {parentQueue: '%s', resources: {gpu: {quota: %d, limit: %d, "
                    "overQuotaWeight: %d}}}",
                    parent < 0 ? "" : name_of(world, 'q', parent), queue->quota, queue->limit,
                    queue->weight);
    }
    return parents;
}

static void check_end(struct world *world)
{
    struct model *model = world->context;

    for (int i = 0; i < model->group_count; i++) {
        int running = members_left(model, model->leaving, i), waiting = 0;

        for (int j = 0; j < model->pod_count; j++)
            waiting +=
                model->pods[j].group == i && model->pods[j].exists && model->pods[j].node < 0;

        struct rights rights =
            rights_of(world, i, running ? 1 : model->groups[i].minimum, true, false);
        struct rights shedding = rights_of(world, i, rights.pods, true, true);
        bool within = true;

        for (int queue = model->groups[i].queue; queue >= 0; queue = model->queues[queue].parent)
            within &= held_by(model, model->leaving, queue, -1, 100) +
                          rights.pods * model->groups[i].gpus <=
                      model->queues[queue].quota;
        REQUIRE(model, !model->groups[i].owed);
        REQUIRE(model, !running || running >= model->groups[i].minimum);
        REQUIRE(model, !waiting || !within || optimum(model, &rights) < 0);
        REQUIRE(model, !waiting || !within || optimum(model, &shedding) < 0);
    }
}

static void run_cluster(uint64_t seed, struct tally *tally)
{
    AUTO(world) struct world *world = world_new(seed);
    struct model model = {.seed = seed, .tally = tally};
    struct error err;

    world->context = &model;
    world->after_decision = after_decision;
    world->interfere = watch_intents;
    /* The model knows rights alone. Reservations have scenarios and histories of their own. */
    world_apply(world, "SchedulingShard", "default",
                "spec: {actions: {reserve: {enabled: false}}, placementStrategy: {gpu: %s}}",
                seed % 8 ? "binpack" : "fragmentation-aware");

    int first_leaf = build_cluster(world);

    for (int wave = 0; wave < 4; wave++) {
        for (int groups = wave ? 1 + world_random(world, 2) : 3 + world_random(world, 5);
             groups > 0; groups--)
            add_group(world, first_leaf);
        run_to_rest(world);
    }

    int64_t rested_ms = world->now_ms;

    world_run(world, 10 * MINUTE_MS);
    REQUIRE(&model, model.last_eviction_ms < rested_ms);
    if (!reconciler_check(world->reconciler, &err))
        fail_msg("ALLOT_SEED=%llu: %s", (unsigned long long)seed, err.message);
    check_end(world);
    tally->deepest_cascade =
        GREATER(tally->deepest_cascade, world->reconciler->engine->deepest_cascade);
}

TEST(guarantees_hold_and_evictions_are_few)
{
    int64_t first = 1, count = CLUSTERS;
    struct tally tally = {0};

    if (str_to_int64(getenv("ALLOT_SEED"), &first))
        count = 1;
    str_to_int64(getenv("ALLOT_HISTORIES"), &count);
    for (int64_t seed = first; seed < first + count; seed++)
        run_cluster((uint64_t)seed, &tally);
    printf(
        "%lld clusters, %lld claims, %lld evictions, cascades up to %d deep\n"
        "%lld of %lld claims evicted the fewest GPUs possible; the rest evicted %lld more in all\n",
        (long long)count, (long long)tally.claims, (long long)tally.evictions,
        tally.deepest_cascade, (long long)tally.optimal, (long long)tally.compared,
        (long long)tally.excess_gpus);
    if (count < CLUSTERS)
        return;
    assert_true(tally.compared > count / 2);
    assert_true(100 * tally.optimal >= 95 * tally.compared);
}

RUN_TESTS(cmocka_unit_test(guarantees_hold_and_evictions_are_few))

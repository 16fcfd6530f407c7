/* Seeded random histories of fractions, rules between pods and topologies, with evictions. Each
 * placement is judged from the pods alone, evictions must end, and the checker runs at every step.
 */
#include "yard.h"

enum {
    STEPS = 25,
    PARTS = 2 * YARD_DEVICE_MIB /* of a device: every request is a whole number of them */
};

struct tallies {
    int64_t placed, evicted, claims;
};

static int domain_of(const struct node *node, const char *level)
{
    return yard_node_index(node) / (str_equal(level, "zone")   ? 6
                                    : str_equal(level, "rack") ? 2
                                                               : 1);
}

static void judge_room(const struct yard *yard, const struct node *node)
{
    int64_t parts[64] = {0}, gpus = 0, slots = 0;

    LIST_EACH(pod, &node->pods, struct pod, on_node) {
        const struct fraction *fraction = &pod->facts.shape->fraction;

        slots++;
        gpus += fraction->count ? 0 : pod->facts.shape->request.basic[METER_GPU] / GPU_UNIT;
        for (int i = 0; i < fraction->count; i++) {
            int64_t *used = &parts[fraction->devices[i]];

            REQUIRE(yard, i == 0 || fraction->devices[i] != fraction->devices[0]);
            gpus += !*used;
            slots += !*used;
            *used += fraction->share * PARTS / NANO +
                     fraction->memory_mib * PARTS / node->device_spec.memory_mib;
            REQUIRE(yard, *used <= PARTS);
        }
    }
    REQUIRE(yard, gpus * GPU_UNIT <= node->accounts[METER_GPU].capacity);
    REQUIRE(yard, slots <= node->accounts[DIMENSION_PODS].capacity);
}

static bool is_member(const struct pod *pod, const char *crowd)
{
    return pod->facts.shape->crowd_count && str_equal(pod->facts.shape->crowds[0]->name, crowd);
}

static void judge_rule(const struct yard *yard, const struct pod *pod, const struct rule_spec *rule)
{
    int near = 0, far = 0;

    LIST_EACH(other, &yard->engine->pods, struct pod, listed) {
        if (other != pod && other->facts.node && other->facts.node->present &&
            is_member(other, rule->crowd))
            ++*(domain_of(other->facts.node, rule->domain) ==
                        domain_of(pod->facts.node, rule->domain)
                    ? &near
                    : &far);
    }
    REQUIRE(yard, rule->kind != RULE_AVOID || !near);
    REQUIRE(yard, rule->kind != RULE_JOIN || near || (!far && is_member(pod, rule->crowd)));
}

static void judge_wishes(const struct yard *yard, const struct pod *pod)
{
    const struct workload *workload = pod->facts.workload;

    for (const struct pod_set *set = pod->set; set; set = set->parent) {
        const char *level = workload->gang.sets.items[set - workload->sets].wish.required;

        LIST_EACH(other, &workload->pods, struct pod, member) {
            if (level && other->facts.state == POD_PLACED && other->facts.node->present &&
                (!set->parent || other->set == set))
                REQUIRE(yard,
                        domain_of(other->facts.node, level) == domain_of(pod->facts.node, level));
        }
    }
}

static struct shape_spec random_spec(struct yard *yard)
{
    static const char *const crowds[] = {"a", "b", "c", "d"};
    static const struct rule_spec rules[] = {
        {RULE_AVOID, "a", "host", REFUSAL_ANTI_AFFINITY},
        {RULE_AVOID, "b", "rack", REFUSAL_ANTI_AFFINITY},
        {RULE_JOIN, "c", "zone", REFUSAL_AFFINITY},
        {RULE_SPREAD, "d", "rack", REFUSAL_SPREAD, .amount = 1},
        {RULE_JOIN, "a", "rack", REFUSAL_AFFINITY},
        {RULE_LEAN, "c", "zone", .amount = -5}};
    bool whole = yard_random(yard, 2);
    int gpus = whole ? yard_random(yard, 4) : 0, trait = yard_random(yard, 14);
    struct shape_spec spec = yard_request(yard, gpus, yard_random(yard, 3));

    if (!whole) {
        spec.fraction.count = yard_random(yard, 4) ? 1 : 2;
        if (yard_random(yard, 2))
            spec.fraction.share = NANO / 8 * (1 + (int64_t)yard_random(yard, 7));
        else
            spec.fraction.memory_mib = 1 + yard_random(yard, YARD_DEVICE_MIB + 2);
    }
    spec.crowds = &crowds[trait % 4];
    spec.crowd_count = trait < 4;
    spec.rules = &rules[trait % 6];
    spec.rule_count = trait < 6;
    return spec;
}

static void add_crew(struct yard *yard)
{
    static const struct topology_wish wishes[] = {{"t", "zone"},
                                                  {"t", "rack"},
                                                  {"t", NULL, "rack"},
                                                  {"t", "zone", "host"},
                                                  {0},
                                                  {0},
                                                  {0},
                                                  {0}};
    SCOPED(gang) struct gang gang = {0};
    int roles = yard_random(yard, 4) ? 1 : 2, minimum = 1 + yard_random(yard, 3);

    gang_wish(&gang, gang_add(&gang, 0, NULL, roles > 1 ? GANG_ALL : minimum),
              wishes[yard_random(yard, ARRAY_LEN(wishes))]);
    for (int role = 0; roles > 1 && role < roles; role++)
        gang_wish(&gang, gang_add(&gang, 0, role ? "second" : "first", minimum),
                  wishes[yard_random(yard, ARRAY_LEN(wishes))]);

    int queue = yard_random(yard, YARD_QUEUES);
    struct crew *crew = yard_crew(yard, queue, yard_random(yard, 2), &gang);

    for (int role = 0; role < roles; role++) {
        struct shape_spec spec = random_spec(yard);

        for (int i = minimum + yard_random(yard, 2); i > 0; i--)
            yard_pod(yard, crew, role ? "second" : "first", &spec);
    }
}

/* As its owner would replace it. */
static void wait_again(struct yard *yard, struct pod *pod)
{
    struct pod_facts facts = pod->facts;

    facts.state = POD_WAITING;
    facts.evicted = false;
    facts.gone_by_ms = 0;
    pod_set(yard->engine, pod, &facts);
}

static void change_something(struct yard *yard, int node_count)
{
    int choice = yard_random(yard, 10), index = yard_random(yard, node_count);
    struct node *node = yard->nodes[index];

    if (choice < 6 || !yard->crews.count) {
        add_crew(yard);
    } else if (choice < 9) {
        const struct crew *crew = yard->crews.items[yard_random(yard, (int)yard->crews.count)];

        VEC_EACH(pod, &crew->pods)
            pod_set(yard->engine, *pod, &(struct pod_facts){0});
    } else if (node->present) {
        node_set(yard->engine, node, NULL);
        LIST_EACH(pod, &node->pods, struct pod, on_node)
            wait_again(yard, pod);
    } else {
        yard_node(yard, index, 4, 8);
    }
}

static void decide(struct yard *yard, struct tallies *tallies)
{
    SCOPED(decision) struct decision decision = {0};

    for (int steps = 0; engine_decide(yard->engine, &decision); steps++) {
        REQUIRE(yard, steps < 10000);
        VEC_EACH(entry, &decision.placed) {
            const struct pod *pod = *entry;

            judge_room(yard, pod->facts.node);
            judge_wishes(yard, pod);
            /* Without symmetry a pod may join one that avoids it, which its own gang can do at
             * once. */
            if (pod->facts.shape->rule_count &&
                (decision.placed.count == 1 || pod->facts.workload->gang.sets.count == 1))
                judge_rule(yard, pod, &pod->facts.shape->rules[0].spec);
        }
        tallies->placed += decision.placed.count;
        tallies->evicted += decision.evicted.count;
        tallies->claims += decision.claimant && decision.evicted.count;
    }
}

/* Returns whether any pod was leaving. */
static bool let_leavers_go(struct yard *yard)
{
    bool any = yard->engine->leavers.slots.count;

    yard->engine->now_ms += 30 * SECOND_MS;
    for (struct pod *pod; (pod = HEAP_TOP(&yard->engine->leavers, struct pod, slot));)
        wait_again(yard, pod);
    return any;
}

static void run_history(uint64_t seed, struct tallies *tallies)
{
    static const enum strategy strategies[] = {STRATEGY_SPREAD, STRATEGY_BINPACK,
                                               STRATEGY_FRAGMENTATION_AWARE, STRATEGY_BINPACK,
                                               STRATEGY_FRAGMENTATION_AWARE};
    /* Some clusters are large enough to be searched through the index. */
    int node_count = seed % 6 ? 8 : YARD_NODES;
    AUTO(yard) struct yard *yard = yard_new(seed, node_count / 2);
    struct engine_policy policy = engine_default_policy();

    policy.strategies[METER_GPU] = strategies[seed % ARRAY_LEN(strategies)];
    policy.spreads_devices = policy.strategies[METER_GPU] == STRATEGY_SPREAD;
    engine_set_policy(yard->engine, &policy);
    for (int i = 0; i < node_count; i++)
        yard_node(yard, i, node_count > 8 ? 1 + i % 2 : 2 + 2 * yard_random(yard, 2), 8);
    for (int step = 0; step < STEPS; step++) {
        change_something(yard, node_count);
        decide(yard, tallies);
        yard_check(yard);
        for (int rounds = 0; (step % 2 || rounds) && let_leavers_go(yard); rounds++) {
            REQUIRE(yard, rounds < 50);
            decide(yard, tallies);
            yard_check(yard);
        }
        /* With the victims gone, whoever they went for has started, unless it has lost its company.
         */
        for (size_t i = 0; step % 2 && i < yard->engine->hold_timers.slots.count; i++) {
            const struct workload *waiting =
                HEAP_AT(&yard->engine->hold_timers, i, struct room_hold, timer)->workload;
            bool joins = false;

            LIST_EACH(pod, &waiting->pods, struct pod, member)
                joins |= shape_has_rule(pod->facts.shape, RULE_JOIN);
            REQUIRE(yard, joins);
        }
    }
}

TEST(every_placement_keeps_its_rules_and_evictions_end)
{
    struct seeds seeds = yard_seeds(60);
    struct tallies tallies = {0};

    for (int64_t seed = seeds.first; seed < seeds.first + seeds.count; seed++)
        run_history((uint64_t)seed, &tallies);
    print_message("%lld histories, %lld placements, %lld claims, %lld evictions\n",
                  (long long)seeds.count, (long long)tallies.placed, (long long)tallies.claims,
                  (long long)tallies.evicted);
    assert_true(seeds.count == 1 ||
                (tallies.placed > 20 * seeds.count && tallies.claims > seeds.count));
}

RUN_TESTS(cmocka_unit_test(every_placement_keeps_its_rules_and_evictions_end))

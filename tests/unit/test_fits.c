/* A gang starts exactly when a search of every assignment finds one. */
#include "yard.h"

enum {
    MOST_NODES = 8,
    MOST_PODS = 7
};

enum bond {
    BOND_NONE,
    BOND_APART,  /* no two on a node */
    BOND_JOINED, /* all in one zone, by affinity */
    BOND_RACK,   /* all in one rack, by topology */
    BOND_NESTED, /* all in one zone, and the pods of each role in one rack */
    BOND_COUNT
};

struct amounts {
    int gpus, cpus;
};

struct puzzle {
    enum bond bond;
    int node_count, pod_count;
    struct amounts free[MOST_NODES], asked[MOST_PODS];
    int chosen[MOST_PODS];
};

static bool may_lie(const struct puzzle *puzzle, int pod, int node)
{
    for (int other = 0; other < pod; other++) {
        int there = puzzle->chosen[other];
        bool one_zone = puzzle->bond == BOND_JOINED || puzzle->bond == BOND_NESTED;
        bool one_rack =
            puzzle->bond == BOND_RACK || (puzzle->bond == BOND_NESTED && other % 2 == pod % 2);

        if ((puzzle->bond == BOND_APART && there == node) || (one_zone && there / 6 != node / 6) ||
            (one_rack && there / 2 != node / 2))
            return false;
    }
    return puzzle->asked[pod].gpus <= puzzle->free[node].gpus &&
           puzzle->asked[pod].cpus <= puzzle->free[node].cpus;
}

static void put(struct puzzle *puzzle, int pod, int node, int sign)
{
    puzzle->chosen[pod] = node;
    puzzle->free[node].gpus -= sign * puzzle->asked[pod].gpus;
    puzzle->free[node].cpus -= sign * puzzle->asked[pod].cpus;
}

static bool is_solvable(struct puzzle *puzzle, int pod)
{
    bool solved = pod == puzzle->pod_count;

    for (int node = 0; !solved && node < puzzle->node_count; node++) {
        if (!may_lie(puzzle, pod, node))
            continue;
        put(puzzle, pod, node, 1);
        solved = is_solvable(puzzle, pod + 1);
        put(puzzle, pod, node, -1);
    }
    return solved;
}

static struct crew *pose(struct yard *yard, const struct puzzle *puzzle)
{
    static const char *const crowds[] = {"crew"};
    static const struct rule_spec apart = {RULE_AVOID, "crew", "host", REFUSAL_ANTI_AFFINITY},
                                  joined = {RULE_JOIN, "crew", "zone", REFUSAL_AFFINITY};
    SCOPED(gang) struct gang gang = {0};
    bool nested = puzzle->bond == BOND_NESTED;

    for (int i = 0; i < puzzle->node_count; i++)
        yard_node(yard, i, puzzle->free[i].gpus, puzzle->free[i].cpus);
    gang_add(&gang, 0, NULL, nested ? GANG_ALL : puzzle->pod_count);
    if (puzzle->bond >= BOND_RACK)
        gang_wish(&gang, 0, (struct topology_wish){"t", nested ? "zone" : "rack"});
    for (int role = 0; nested && role < 2; role++)
        gang_wish(&gang,
                  gang_add(&gang, 0, role ? "odd" : "even", (puzzle->pod_count + 1 - role) / 2),
                  (struct topology_wish){"t", "rack"});

    struct crew *crew = yard_crew(yard, 0, 0, &gang);

    for (int i = 0; i < puzzle->pod_count; i++) {
        struct shape_spec spec = yard_request(yard, puzzle->asked[i].gpus, puzzle->asked[i].cpus);

        spec.crowds = crowds;
        spec.rules = puzzle->bond == BOND_APART ? &apart : &joined;
        spec.crowd_count = spec.rule_count =
            puzzle->bond == BOND_APART || puzzle->bond == BOND_JOINED;
        yard_pod(yard, crew, i % 2 ? "odd" : "even", &spec);
    }
    return crew;
}

static bool starts(struct yard *yard, struct puzzle *puzzle)
{
    const struct crew *crew = pose(yard, puzzle);
    SCOPED(decision) struct decision decision = {0};

    if (!engine_decide(yard->engine, &decision))
        return false;
    for (int i = 0; i < puzzle->pod_count; i++) {
        REQUIRE(yard, crew->pods.items[i]->facts.state == POD_PLACED);

        int node = yard_node_index(crew->pods.items[i]->facts.node);

        REQUIRE(yard, may_lie(puzzle, i, node));
        put(puzzle, i, node, 1);
    }
    return true;
}

TEST(no_order_of_greedy_choices_finds_this_one)
{
    AUTO(yard) struct yard *yard = yard_new(0, 0);
    struct puzzle puzzle = {
        BOND_NONE, 2, 5, {{7, 9}, {6, 9}}, {{3, 0}, {3, 1}, {3, 1}, {2, 0}, {2, 0}}};

    puzzle.free[0].cpus = puzzle.free[1].cpus = 1;
    assert_true(starts(yard, &puzzle));
}

TEST(a_gang_that_fits_is_found)
{
    struct seeds seeds = yard_seeds(3000);
    int64_t solvable = 0;

    for (int64_t seed = seeds.first; seed < seeds.first + seeds.count; seed++) {
        AUTO(yard) struct yard *yard = yard_new((uint64_t)seed, 0);
        struct puzzle puzzle = {seed % BOND_COUNT};

        puzzle.node_count = 2 + yard_random(yard, MOST_NODES - 1);
        puzzle.pod_count = 2 + yard_random(yard, MOST_PODS - 1);
        for (int i = 0; i < puzzle.node_count; i++) {
            puzzle.free[i].gpus = 2 + yard_random(yard, 7);
            puzzle.free[i].cpus = 2 + yard_random(yard, 7);
        }
        for (int i = 0; i < puzzle.pod_count; i++) {
            puzzle.asked[i].gpus = yard_random(yard, 5);
            puzzle.asked[i].cpus = 1 + yard_random(yard, 4);
        }

        bool expected = is_solvable(&puzzle, 0);

        REQUIRE(yard, starts(yard, &puzzle) == expected);
        solvable += expected;
    }
    print_message("%lld of %lld gangs fit\n", (long long)solvable, (long long)seeds.count);
    assert_true(seeds.count == 1 || (solvable > seeds.count / 4 && solvable < 3 * seeds.count / 4));
}

RUN_TESTS(cmocka_unit_test(no_order_of_greedy_choices_finds_this_one),
          cmocka_unit_test(a_gang_that_fits_is_found))

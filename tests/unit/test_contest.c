/* What the tournament remembers never changes its winner. Each history is a random tree of cohorts
 * with two flavors, whose tickets come, are admitted and go. */
#include "engine/contest.h"
#include "engine/flavor.h"
#include "yard.h"

enum {
    HISTORIES = 300,
    STEPS = 150,
    COHORTS = 4,
    QUEUES = 10,
    TICKETS = 40
};

static const char *const flavors[] = {"a", "b"};

static const char *name_of(struct yard *yard, char letter, int number)
{
    return arena_printf(&yard->arena, "%c%d", letter, number);
}

static int64_t any_limit(struct yard *yard)
{
    return yard_random(yard, 3) ? AMOUNT_UNLIMITED : yard_random(yard, 8);
}

static struct queue *add_queue(struct yard *yard, int number, int most_quota)
{
    bool admits = number >= COHORTS;
    struct queue *queue = queue_hold_kind(yard->engine, admits ? QUEUE_ADMITTING : QUEUE_COHORT,
                                          name_of(yard, 'q', number));
    struct quota_grant grants[ARRAY_LEN(flavors)];
    struct quota_spec spec = {grants, ARRAY_LEN(grants), yard_random(yard, 4)};
    /* The first two are roots. */
    int parent = number < 2 ? -1 : yard_random(yard, LESSER(number, (int)COHORTS));

    for (size_t i = 0; i < ARRAY_LEN(grants); i++) {
        grants[i] = (struct quota_grant){flavors[i], "gpu", 0, yard_random(yard, most_quota)};
        grants[i].borrowing_limit = any_limit(yard);
        grants[i].lending_limit = any_limit(yard);
    }
    spec.rules.admits = admits;
    spec.rules.next_when_borrowing = yard_random(yard, 2);
    quota_set(yard->engine, queue, parent < 0 ? NULL : name_of(yard, 'q', parent), &spec);
    return queue;
}

static void submit(struct yard *yard, struct ticket *ticket, struct shape *shape)
{
    struct demand demand = {"gpu", 1};
    struct ticket_set set = {"main", shape, 1 + yard_random(yard, 6), .demands = &demand,
                             .demand_count = 1};
    const char *queue = name_of(yard, 'q', COHORTS + yard_random(yard, QUEUES));

    set.least = yard_random(yard, 5) == 0;
    ticket->workload.name = name_of(yard, 't', (int)++yard->serial);
    ticket_set(yard->engine, ticket,
               &(struct ticket_spec){TICKET_WAITING, queue, .priority = yard_random(yard, 2),
                                     .queued_ns = yard->serial, .sets = &set, .set_count = 1});
}

/* Returns whether there was a winner. */
static bool compare_with_a_fresh_tournament(struct yard *yard, struct queue **roots)
{
    engine_settle_accounts(yard->engine);

    const struct ticket *remembered = contest_winner(yard->engine);

    contest_forget(yard->engine, roots[0]);
    contest_forget(yard->engine, roots[1]);
    REQUIRE(yard, contest_winner(yard->engine) == remembered);
    return remembered != NULL;
}

static int play_history(uint64_t seed)
{
    AUTO(yard) struct yard *yard = yard_new(seed, 0);
    SCOPED(decision) struct decision decision = {0};
    struct engine *engine = yard->engine;
    struct engine_policy policy = engine->policy;
    struct ticket *tickets = ARENA_NEW(&yard->arena, struct ticket, TICKETS);
    struct shape *shape = shape_hold(engine, &(struct shape_spec){0});
    struct queue *queues[COHORTS + QUEUES];
    int most_quota = 2 + yard_random(yard, 8), compared = 0;

    policy.fair_sharing.enabled = seed % 4;
    engine_set_policy(engine, &policy);
    for (size_t i = 0; i < ARRAY_LEN(flavors); i++)
        flavor_set(engine, flavors[i], &(struct flavor_spec){0});
    for (int i = 0; i < COHORTS + QUEUES; i++)
        queues[i] = add_queue(yard, i, most_quota);
    for (int step = 0; step < STEPS; step++) {
        for (int changes = step ? yard_random(yard, 4) : TICKETS; changes > 0; changes--) {
            struct ticket *ticket = &tickets[yard_random(yard, TICKETS)];

            if (ticket->state)
                ticket_clear(engine, ticket);
            submit(yard, ticket, shape);
        }
        engine_decide(engine, &decision);
        if (yard_random(yard, 2))
            compared += compare_with_a_fresh_tournament(yard, queues);
    }

    for (int i = 0; i < TICKETS; i++)
        ticket_clear(engine, &tickets[i]);
    for (int i = 0; i < COHORTS + QUEUES; i++) {
        quota_set(engine, queues[i], NULL, NULL);
        queue_drop(engine, queues[i]);
    }
    for (size_t i = 0; i < ARRAY_LEN(flavors); i++)
        flavor_set(engine, flavors[i], NULL);
    shape_drop(engine, shape);
    return compared;
}

TEST(a_fresh_tournament_has_the_same_winner)
{
    int compared = 0;

    for (uint64_t seed = 1; seed <= HISTORIES; seed++)
        compared += play_history(seed);
    assert_true(compared > HISTORIES * STEPS / 4);
}

RUN_TESTS(cmocka_unit_test(a_fresh_tournament_has_the_same_winner))

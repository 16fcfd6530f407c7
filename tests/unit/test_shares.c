#include "base/map.h"
#include "engine/share.h"
#include "testing.h"

enum {
    LOTS = 1000,
    MOST_CLAIMS = 6
};

struct example_claim {
    double quota, weight, demand;
    int priority;
};

static int64_t gpus(double amount)
{
    return amount < 0 ? AMOUNT_UNLIMITED : (int64_t)(amount * GPU_UNIT + 0.5);
}

TEST(worked_examples)
{
    static const struct {
        const char *claim;
        double pool;
        struct example_claim claims[MOST_CLAIMS];
        const char *shares;
    } cases[] = {
        {"A: the oldest wins a tie", 10, {{0, 1, LOTS}, {0, 1, LOTS}, {0, 1, LOTS}}, "4 3 3"},
        {"B: a later remainder replaces an earlier one",
         16,
         {{2, 1, 3}, {2, 2, LOTS}, {4, 3, LOTS}},
         "3 4 9"},
        {"C: a spare unit reaches the lower priority",
         10,
         {{0, 1, LOTS, 200}, {0, 1, LOTS, 200}, {0, 1, LOTS, 200}, {0, 1, LOTS, 100}},
         "3 3 3 1"},
        {"D: fractions", 4, {{0.5, 1, LOTS}, {0, 1, LOTS}, {1, 1, 1.3}}, "1.7 1 1.3"},
        {"E: where KAI gives 2 and 1, nobody passes their demand",
         3,
         {{0, 1, 1.6}, {0, 1, 5}},
         "1.6 1.4"},
        {"F: departments, with demand capped by limits",
         64,
         {{40, 3, 56}, {16, 1, 4}, {8, 0.5, 24}},
         "50 4 10"},
        {"F': the first one's teams", 50, {{24, 2, 40}, {16, 3, 20}}, "30 20"},
        {"quotas are not scaled down", 8, {{6, 1, LOTS}, {6, 1, LOTS}}, "6 6"},
        {"an unlimited quota is the whole pool", 8, {{-1, 1, LOTS}, {2, 1, LOTS}}, "8 2"},
        {"weight 0 gets no surplus", 8, {{2, 0, LOTS}, {0, 1, 1}}, "2 1"},
        {"a higher priority is served first", 8, {{0, 9, LOTS, 1}, {0, 1, 6, 2}}, "2 6"},
    };

    for (size_t i = 0; i < ARRAY_LEN(cases); i++) {
        SCOPED(text) struct text shares = {0};
        struct claim claims[MOST_CLAIMS];
        size_t count = 0;

        for (const struct example_claim *given = cases[i].claims; given->demand > 0; given++) {
            claims[count++] =
                (struct claim){gpus(given->quota), gpus(given->demand),
                               (int64_t)(given->weight * WEIGHT_UNIT), given->priority};
        }
        share_divide(gpus(cases[i].pool), GPU_UNIT, 0, claims, count);
        for (size_t j = 0; j < count; j++) {
            text_add(&shares, j ? " " : "");
            amount_add_decimal(&shares, claims[j].share, GPU_UNIT);
        }
        expect_text(cases[i].claim, shares.bytes, cases[i].shares);
    }
}

TEST(nothing_is_wasted_or_overdrawn_at_any_magnitude)
{
    for (uint64_t seed = 0; seed < 20000; seed++) {
        uint64_t scale = seed % 2 ? 20 * (uint64_t)GPU_UNIT : (uint64_t)AMOUNT_MAX, random = seed;
        int64_t pool = (int64_t)((random = hash_number(random, 1)) % scale);
        struct claim claims[MOST_CLAIMS];
        total given = 0, demand = 0;

        for (size_t i = 0; i < MOST_CLAIMS; i++) {
            random = hash_number(random, 1);
            claims[i] = (struct claim){.quota = pool / MOST_CLAIMS / (int64_t)(1 + random % 4),
                                       .demand = (int64_t)(hash_number(random, 2) % (scale / 4)),
                                       .weight = (int64_t)(1 + hash_number(random, 3) % WEIGHT_MAX),
                                       .priority = (int64_t)(random >> 63)};
        }
        share_divide(pool, GPU_UNIT, 0, claims, MOST_CLAIMS);
        for (size_t i = 0; i < MOST_CLAIMS; i++) {
            assert_in_range(claims[i].share, LESSER(claims[i].quota, claims[i].demand),
                            claims[i].demand);
            given += claims[i].share;
            demand += claims[i].demand;
        }
        assert_true(given == LESSER(demand, pool));
    }
}

RUN_TESTS(cmocka_unit_test(worked_examples),
          cmocka_unit_test(nothing_is_wasted_or_overdrawn_at_any_magnitude))

#include "base/cron.h"
#include "base/duration.h"
#include "base/timestamp.h"
#include "testing.h"

TEST(durations)
{
    static const char *const cases[][2] = {
        {"0", "0s"},
        {"90", "1m30s"},
        {"1h30m", "1h30m"},
        {"1.5h", "1h30m"},
        {"1w", "168h"},
        {"2d", "48h"},
        {"250ms", "0.25s"},
        {"1ns", "0.001s"},
        {"", NULL},
        {"-1s", NULL},
        {"1h30", NULL},
        {"5 m", NULL},
        {"h", NULL},
        {"1.2.3s", NULL},
        {"36501d", NULL},
        {"99999999999999999999w", NULL},
        {"999999999999999999w", NULL},
    };

    for (size_t i = 0; i < ARRAY_LEN(cases); i++) {
        SCOPED(text) struct text text = {0};
        struct error err;
        int64_t ms;

        if (duration_parse(cases[i][0], &ms, &err))
            duration_add(&text, ms);
        expect_text(cases[i][0], text.bytes, cases[i][1]);
    }
}

TEST(timestamps)
{
    static const char *const cases[][2] = {
        {"1970-01-01T00:00:00Z", "1970-01-01T00:00:00.000000Z"},
        {"2024-02-29T23:59:59.1234567891Z", "2024-02-29T23:59:59.123456Z"},
        {"2100-03-01T01:30:00+02:00", "2100-02-28T23:30:00.000000Z"},
        {"2024-13-01T00:00:00Z", NULL},
        {"2024-01-01T00:00:00", NULL},
        {"9999-01-01T00:00:00Z", NULL},
        {"2024", NULL},
        {"2026-02-29T00:00:00Z", NULL},
        {"2026-11-31T00:00:00Z", NULL},
        {"2026-12-32T00:00:00Z", NULL},
    };

    for (size_t i = 0; i < ARRAY_LEN(cases); i++) {
        SCOPED(text) struct text text = {0};
        int64_t ns;

        if (timestamp_parse(cases[i][0], &ns))
            timestamp_add(&text, ns, 6);
        expect_text(cases[i][0], text.bytes, cases[i][1]);
    }
}

TEST(cron_schedules_from_a_monday_midnight)
{
    static const char *const cases[][2] = {
        {"* * * * *", "2024-01-01T00:01:00Z"},
        {"*/15 9-17 * * *", "2024-01-01T09:00:00Z"},
        {"5,10 0 * * *", "2024-01-01T00:05:00Z"},
        {"@weekly", "2024-01-07T00:00:00Z"},
        {"0 0 * * 7", "2024-01-07T00:00:00Z"},
        {"0 0 20 * FRI", "2024-01-05T00:00:00Z"},
        {"0 0 29 feb ?", "2024-02-29T00:00:00Z"},
        {"0 0 30 2 *", "never"},
        {"* * * *", NULL},
        {"* * * * * *", NULL},
        {"60 * * * *", NULL},
        {"*/0 * * * *", NULL},
        {"5-1 * * * *", NULL},
    };
    int64_t start_ns = 0;

    assert_true(timestamp_parse("2024-01-01T00:00:00Z", &start_ns));
    for (size_t i = 0; i < ARRAY_LEN(cases); i++) {
        SCOPED(text) struct text text = {0};
        struct error err;
        struct cron cron;

        if (cron_parse(cases[i][0], &cron, &err)) {
            int64_t next_ms = cron_next(&cron, start_ns / MS_NS);

            if (next_ms == NEVER)
                text_add(&text, "never");
            else
                timestamp_add(&text, next_ms * MS_NS, 0);
        }
        expect_text(cases[i][0], text.bytes, cases[i][1]);
    }
}

RUN_TESTS(cmocka_unit_test(durations), cmocka_unit_test(timestamps),
          cmocka_unit_test(cron_schedules_from_a_monday_midnight))

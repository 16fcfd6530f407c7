/* A period and a grouping, as people write them. */
#include "base/duration.h"
#include "base/timestamp.h"
#include "serve/usage.h"

#include <time.h>

static bool read_time(const char *name, const char *text, int64_t *ms, struct error *err)
{
    AUTO_FREE char *midnight = str_printf("%sT00:00:00Z", text);
    int64_t ns;

    if (!timestamp_parse(text, &ns) && !timestamp_parse(midnight, &ns))
        return error_set(err,
                         "%s: expected a date such as 2026-03-01 or a time such as "
                         "2026-03-01T09:00:00Z, got '%.64s'",
                         name, text);
    *ms = ns / MS_NS;
    return true;
}

/* The start of the month that comes `later` months after the one of that time. */
static int64_t month_start_ms(int64_t within_ms, int later)
{
    time_t within = within_ms / SECOND_MS;
    struct tm day;

    gmtime_r(&within, &day);
    day = (struct tm){.tm_year = day.tm_year, .tm_mon = day.tm_mon + later, .tm_mday = 1};
    return timegm(&day) * SECOND_MS;
}

static bool read_month(const char *text, int64_t now_ms, struct period *period, struct error *err)
{
    AUTO_FREE char *first = str_printf("%s-01T00:00:00Z", text);
    int64_t ns;

    if (str_equal(text, "this") || str_equal(text, "last"))
        period->from_ms = month_start_ms(now_ms, -(int)str_equal(text, "last"));
    else if (timestamp_parse(first, &ns))
        period->from_ms = ns / MS_NS;
    else
        return error_set(err, "month: expected one such as 2026-03, this or last, got '%.64s'",
                         text);
    period->to_ms = month_start_ms(period->from_ms, 1);
    return true;
}

static bool read_period(const struct usage_words *words, int64_t now_ms, struct period *period,
                        struct error *err)
{
    int64_t length_ms;

    if (words->month && (words->from || words->to || words->since))
        return error_set(err, "month is a whole period, and goes with none of from, to and since");
    if (words->month)
        return read_month(words->month, now_ms, period, err);
    if (words->since && words->from)
        return error_set(err, "since and from both say when the period starts; give one");
    /* What started in this very millisecond is in it. */
    *period = (struct period){0, now_ms + 1};
    if ((words->from && !read_time("from", words->from, &period->from_ms, err)) ||
        (words->to && !read_time("to", words->to, &period->to_ms, err)))
        return false;
    if (words->since && !duration_parse(words->since, &length_ms, err))
        return error_wrap(err, "since");
    if (words->since)
        period->from_ms = GREATER(now_ms + 1 - length_ms, 0);
    return period->from_ms < period->to_ms ||
           error_set(err, "the period is empty: it must start before %s",
                     words->to ? "it ends" : "now");
}

static bool add_key(const char *name, struct usage_question *question, struct error *err)
{
    for (enum usage_key key = 0; key < USAGE_KEY_COUNT; key++) {
        if (!str_equal(name, usage_key_names[key]))
            continue;
        for (size_t i = 0; i < question->key_count; i++) {
            if (question->keys[i] == key)
                return true;
        }
        question->keys[question->key_count++] = key;
        return true;
    }
    return error_set(
        err, "by: expected queue, namespace, user, model, workload or outcome, got '%.64s'", name);
}

bool usage_question_read(const struct usage_words *words, int64_t now_ms,
                         struct usage_question *question, struct error *err)
{
    AUTO_FREE char *names = xstrdup(words->by ? words->by : "queue");

    for (char *rest = names, *name; (name = strsep(&rest, ","));) {
        if (!add_key(name, question, err))
            return false;
    }
    question->selection.namespace = str_or(words->namespace, NULL);
    question->selection.queue = str_or(words->queue, NULL);
    return read_period(words, now_ms, &question->selection.period, err);
}

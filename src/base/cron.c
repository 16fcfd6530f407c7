#include "base/cron.h"

#include "base/duration.h"
#include "base/pairs.h"

#include <ctype.h>
#include <time.h>

struct cron_field {
    int least, most;
    const char *names; /* three letters each, from `least` */
};

static bool read_value(const char **at, const struct cron_field *field, int *value)
{
    for (size_t i = 0; field->names && field->names[3 * i]; i++) {
        if (strncasecmp(*at, field->names + 3 * i, 3) == 0) {
            *at += 3;
            *value = field->least + (int)i;
            return true;
        }
    }
    if (!isdigit((unsigned char)**at))
        return false;
    for (*value = 0; isdigit((unsigned char)**at) && *value <= field->most; ++*at)
        *value = *value * 10 + (**at - '0');
    return *value >= field->least && *value <= field->most;
}

static bool read_range(const char **at, const struct cron_field *field, uint64_t *bits)
{
    static const struct cron_field steps = {1, 1000};
    int first = field->least, last = field->most, step = 1;

    if (**at == '*' || **at == '?') {
        ++*at;
    } else if (!read_value(at, field, &first)) {
        return false;
    } else if (**at == '-') {
        ++*at;
        if (!read_value(at, field, &last) || last < first)
            return false;
    } else if (**at != '/') {
        last = first;
    }
    if (**at == '/') {
        ++*at;
        if (!read_value(at, &steps, &step))
            return false;
    }
    for (int value = first; value <= last; value += step)
        *bits |= (uint64_t)1 << value;
    return true;
}

static bool read_field(const char **at, const struct cron_field *field, uint64_t *bits)
{
    while (read_range(at, field, bits)) {
        if (**at != ',')
            return !**at || isspace((unsigned char)**at);
        ++*at;
    }
    return false;
}

static const char *expand_macro(const char *text)
{
    static const struct pair macros[] = {
        {"@hourly", "0 * * * *"},   {"@daily", "0 0 * * *"},   {"@midnight", "0 0 * * *"},
        {"@weekly", "0 0 * * 0"},   {"@monthly", "0 0 1 * *"}, {"@yearly", "0 0 1 1 *"},
        {"@annually", "0 0 1 1 *"},
    };

    for (size_t i = 0; i < ARRAY_LEN(macros); i++) {
        if (str_equal(text, macros[i].key))
            return macros[i].value;
    }
    return text;
}

bool cron_parse(const char *text, struct cron *cron, struct error *err)
{
    static const struct cron_field fields[] = {{0, 59},
                                               {0, 23},
                                               {1, 31},
                                               {1, 12, "janfebmaraprmayjunjulaugsepoctnovdec"},
                                               {0, 7, "sunmontuewedthufrisat"}};
    uint64_t *const slots[] = {&cron->minutes, &cron->hours, &cron->days, &cron->months,
                               &cron->weekdays};
    const char *at = expand_macro(text);
    bool ok = true;

    *cron = (struct cron){.either_day = true};
    for (size_t i = 0; ok && i < ARRAY_LEN(fields); i++) {
        at += strspn(at, " \t");
        if ((slots[i] == &cron->days || slots[i] == &cron->weekdays) &&
            (*at == '*' || *at == '?') && at[1] != '/')
            cron->either_day = false;
        ok = read_field(&at, &fields[i], slots[i]);
    }
    cron->weekdays |= cron->weekdays >> 7; /* 7 is Sunday too */
    return (ok && !at[strspn(at, " \t\n")]) ||
           error_set(err, "expected a cron schedule such as '*/15 * * * *', got '%.64s'", text);
}

static bool matches_day(const struct cron *cron, int64_t day_ms)
{
    time_t seconds = day_ms / SECOND_MS;
    struct tm utc;

    gmtime_r(&seconds, &utc);

    bool day = cron->days >> utc.tm_mday & 1, weekday = cron->weekdays >> utc.tm_wday & 1;

    return (cron->months >> (utc.tm_mon + 1) & 1) &&
           (cron->either_day ? day || weekday : day && weekday);
}

int64_t cron_next(const struct cron *cron, int64_t after_ms)
{
    /* The 29th of February can be eight years away. */
    int64_t at = after_ms - after_ms % MINUTE_MS + MINUTE_MS, end = at + DAY_MS * 366 * 8;

    while (at < end) {
        if (!matches_day(cron, at))
            at += DAY_MS - at % DAY_MS;
        else if (!(cron->hours >> (at % DAY_MS / HOUR_MS) & 1))
            at += HOUR_MS - at % HOUR_MS;
        else if (!(cron->minutes >> (at % HOUR_MS / MINUTE_MS) & 1))
            at += MINUTE_MS;
        else
            return at;
    }
    return NEVER;
}

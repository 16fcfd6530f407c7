#include "base/duration.h"

#include "base/amount.h"

/* A unit comes before any that is a prefix of it. */
static const struct {
    const char *name;
    int64_t ns;
} units[] = {
    {"ns", 1},
    {"us", 1000},
    {"ms", 1000000},
    {"s", SECOND_MS * 1000000},
    {"m", MINUTE_MS * 1000000},
    {"h", HOUR_MS * 1000000},
    {"d", DAY_MS * 1000000},
    {"w", 7 * DAY_MS * 1000000},
};

/* Reads one number and its unit, in billionths of a nanosecond. */
static bool read_part(const char **at, bool may_be_bare, total *sum)
{
    char digits[24] = "";
    size_t length = strspn(*at, "0123456789.");
    struct error unused;
    total nanos;

    if (length >= sizeof(digits))
        return false;
    memcpy(digits, *at, length);
    *at += length;
    if (!quantity_parse(digits, &nanos, &unused))
        return false;
    /* Anything this large is out of range in every unit that matters, and must not wrap. */
    nanos = LESSER(nanos, (total)NANO * NANO * 10000);
    if (may_be_bare && !**at) {
        *sum += nanos * NANO;
        return true;
    }
    for (size_t i = 0; i < ARRAY_LEN(units); i++) {
        if (str_starts(*at, units[i].name)) {
            *at += strlen(units[i].name);
            *sum += nanos * units[i].ns;
            return true;
        }
    }
    return false;
}

bool duration_parse(const char *text, int64_t *ms, struct error *err)
{
    const total per_ms = (total)NANO * 1000000;
    const char *at = text;
    total sum = 0;

    do {
        if (!read_part(&at, at == text, &sum))
            return error_set(err, "expected a duration such as 90s or 1h30m, got '%.64s'", text);
        if (sum > DURATION_MAX_MS * per_ms)
            return error_set(err, "the duration '%.64s' is longer than 100 years", text);
    } while (*at);
    *ms = (int64_t)((sum + per_ms - 1) / per_ms);
    return true;
}

void duration_add(struct text *out, int64_t ms)
{
    if (ms >= HOUR_MS)
        text_printf(out, "%lldh", (long long)(ms / HOUR_MS));
    if (ms % HOUR_MS >= MINUTE_MS)
        text_printf(out, "%lldm", (long long)(ms % HOUR_MS / MINUTE_MS));
    if (ms % MINUTE_MS || !ms) {
        amount_add_decimal(out, ms % MINUTE_MS, SECOND_MS);
        text_add_char(out, 's');
    }
}

#include "base/timestamp.h"

#include "base/amount.h"

#include <ctype.h>
#include <time.h>

/* Reads `count` digits, and then `after` unless that is NUL. */
static bool read_field(const char **at, int count, char after, int *value)
{
    for (*value = 0; count--; ++*at) {
        if (!isdigit((unsigned char)**at))
            return false;
        *value = *value * 10 + (**at - '0');
    }
    return !after || *(*at)++ == after;
}

static int64_t days_since_1970(int year, int month, int day)
{
    /* Years that start in March have the leap day last. */
    int64_t y = year - (month <= 2), m = (month + 9) % 12;

    return y * 365 + y / 4 - y / 100 + y / 400 + (153 * m + 2) / 5 + day - 1 - 719468;
}

bool timestamp_parse(const char *text, int64_t *ns)
{
    int year, month, day, hour, minute, second, zone_hour = 0, zone_minute = 0;
    int64_t fraction = 0;

    if (!text || !read_field(&text, 4, '-', &year) || !read_field(&text, 2, '-', &month) ||
        !read_field(&text, 2, 'T', &day) || !read_field(&text, 2, ':', &hour) ||
        !read_field(&text, 2, ':', &minute) || !read_field(&text, 2, '\0', &second))
        return false;
    if (*text == '.') {
        for (int64_t step = NANO / 10; isdigit((unsigned char)*++text); step /= 10)
            fraction += (*text - '0') * step;
    }

    char zone = *text++;

    if (zone == '+' || zone == '-') {
        if (!read_field(&text, 2, ':', &zone_hour) || !read_field(&text, 2, '\0', &zone_minute))
            return false;
    } else if (zone != 'Z') {
        return false;
    }
    if (*text || year < 1970 || year > 2261 || month < 1 || month > 12 || day < 1 ||
        days_since_1970(year, month, day) >=
            days_since_1970(year + month / 12, month % 12 + 1, 1) ||
        hour > 23 || minute > 59 || second > 60)
        return false;

    int offset = (zone == '-' ? -1 : 1) * (zone_hour * 60 + zone_minute);
    int64_t minutes = (days_since_1970(year, month, day) * 24 + hour) * 60 + minute - offset;

    *ns = (minutes * 60 + second) * NANO + fraction;
    return true;
}

void timestamp_add(struct text *out, int64_t ns, int digits)
{
    time_t seconds = ns / NANO;
    int64_t fraction = ns % NANO;
    struct tm utc;

    gmtime_r(&seconds, &utc);
    text_printf(out, "%04d-%02d-%02dT%02d:%02d:%02d", utc.tm_year + 1900, utc.tm_mon + 1,
                utc.tm_mday, utc.tm_hour, utc.tm_min, utc.tm_sec);
    for (int i = digits; i < 9; i++)
        fraction /= 10;
    if (digits)
        text_printf(out, ".%0*lld", digits, (long long)fraction);
    text_add_char(out, 'Z');
}

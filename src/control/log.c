#include "control/log.h"

#include "base/timestamp.h"
#include "format/json.h"

#include <stdio.h>
#include <time.h>

static const char *const level_names[] = {
    [LOG_DEBUG] = "debug", [LOG_INFO] = "info", [LOG_WARNING] = "warning", [LOG_ERROR] = "error"};

/* There is one standard error, so its settings are the process's too. */
static struct {
    enum log_level least;
    bool json;
} settings = {LOG_INFO};

static int64_t read_ms(clockid_t clock)
{
    struct timespec now;

    clock_gettime(clock, &now);
    return (int64_t)now.tv_sec * 1000 + now.tv_nsec / MS_NS;
}

int64_t wall_clock_ms(void)
{
    return read_ms(CLOCK_REALTIME);
}

int64_t steady_clock_ms(void)
{
    return read_ms(CLOCK_MONOTONIC);
}

enum log_level log_level_named(const char *name)
{
    for (size_t level = 0; level < ARRAY_LEN(level_names); level++) {
        if (str_equal(level_names[level], name))
            return level;
    }
    return LOG_INFO;
}

void log_set_level(enum log_level least)
{
    settings.least = least;
}

void log_use_json(void)
{
    settings.json = true;
}

void log_at(enum log_level level, const char *format, ...)
{
    SCOPED(text) struct text raw = {0}, message = {0}, time = {0}, quoted = {0};
    va_list arguments;

    if (level < settings.least)
        return;
    va_start(arguments, format);
    text_vprintf(&raw, format, arguments);
    va_end(arguments);
    text_add_printable(&message, text_string(&raw));
    timestamp_add(&time, wall_clock_ms() * MS_NS, 3);
    if (!settings.json) {
        fprintf(stderr, "%s %s: %s\n", time.bytes, level_names[level], text_string(&message));
        return;
    }
    json_write_string(&quoted, text_string(&message));
    fprintf(stderr, "{\"time\":\"%s\",\"level\":\"%s\",\"message\":%s}\n", time.bytes,
            level_names[level], quoted.bytes);
}

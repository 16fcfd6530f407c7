/* log.h - one line on standard error for each message, with control characters escaped. For the
 * scheduling thread alone. */
#pragma once

#include "base/mem.h"

enum log_level {
    LOG_DEBUG,
    LOG_INFO,
    LOG_WARNING,
    LOG_ERROR
};

#define LOG_LEVEL_NAMES "debug info warning error"

/* The level of that name; LOG_INFO for any other. */
enum log_level log_level_named(const char *name);
/* Lesser messages are dropped from now on. It starts as LOG_INFO. */
void log_set_level(enum log_level least);
/* Each line is then an object with `time`, `level` and `message`. */
void log_use_json(void);

PRINTF_LIKE(2, 3) void log_at(enum log_level level, const char *format, ...);
#define log_debug(...) log_at(LOG_DEBUG, __VA_ARGS__)
#define log_info(...) log_at(LOG_INFO, __VA_ARGS__)
#define log_warning(...) log_at(LOG_WARNING, __VA_ARGS__)
#define log_error(...) log_at(LOG_ERROR, __VA_ARGS__)

/* Milliseconds since 1970. */
int64_t wall_clock_ms(void);
/* Milliseconds on a clock that is never set. */
int64_t steady_clock_ms(void);

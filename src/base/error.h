/* error.h - a message that gains context as it rises. Control characters in it are escaped, and
 * an overlong one is cut. */
#pragma once

#include "base/mem.h"

struct error {
    char message[640];
};

PRINTF_LIKE(3, 4) void error_write(struct error *err, bool keep_cause, const char *format, ...);

static inline bool error_failure(void)
{
    return false;
}

/* Both yield false, so that a failing function can end with `return error_set(...)`. */
#define error_set(err, ...) (error_write(err, false, __VA_ARGS__), error_failure())
/* Puts "context: " before the present message. */
#define error_wrap(err, ...) (error_write(err, true, __VA_ARGS__), error_failure())

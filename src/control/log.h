/* log.h - one line on standard error for each message, with control characters escaped. */
#pragma once

#include "base/mem.h"

PRINTF_LIKE(1, 2) void log_info(const char *format, ...);
PRINTF_LIKE(1, 2) void log_warning(const char *format, ...);

/* Milliseconds since 1970. */
int64_t wall_clock_ms(void);

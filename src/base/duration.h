/* duration.h - spans of time, in milliseconds. */
#pragma once

#include "base/error.h"
#include "base/text.h"

#define SECOND_MS ((int64_t)1000)
#define MINUTE_MS (60 * SECOND_MS)
#define HOUR_MS (60 * MINUTE_MS)
#define DAY_MS (24 * HOUR_MS)
#define DURATION_MAX_MS ((int64_t)3153600000000) /* 100 years */
#define NEVER INT64_MAX

/* Reads "90s", "1h30m", "1.5h", "2d", "1w", "250ms" or bare seconds, up to 100 years. */
bool duration_parse(const char *text, int64_t *ms, struct error *err);
/* Adds a form that duration_parse reads, such as "1h30m". */
void duration_add(struct text *out, int64_t ms);

/* timestamp.h - RFC 3339 times, as nanoseconds since 1970. Nothing here reads a clock. */
#pragma once

#include "base/text.h"

#define MS_NS ((int64_t)1000000)

/* False for NULL, a malformed time, or a year outside 1970..2261. */
bool timestamp_parse(const char *text, int64_t *ns);
/* Adds the time in UTC with `digits` (0 to 9) fractional digits. */
void timestamp_add(struct text *out, int64_t ns, int digits);

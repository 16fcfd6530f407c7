/* log_filter.h - a program's output, made safe for a terminal as it arrives in pieces.
 *
 * Line ends, tabs and the carriage returns of progress bars stay. Sequences that colour text or
 * move the cursor are dropped, and any other control code is spelled out. */
#pragma once

#include "base/text.h"

/* A zeroed one is ready. */
struct log_filter {
    struct text held; /* the start of a character or a sequence, whose rest is still to come */
};

void log_filter_add(struct log_filter *filter, struct text *out, const char *bytes, size_t length);
/* Adds what it held back. */
void log_filter_finish(struct log_filter *filter, struct text *out);
void log_filter_release(struct log_filter *filter);

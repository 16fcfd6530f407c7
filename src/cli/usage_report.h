/* usage_report.h - an answer of serve/usage.h, as a table or as CSV. */
#pragma once

#include "base/text.h"
#include "format/doc.h"

void usage_write_table(struct text *out, const struct doc *answer);
void usage_write_csv(struct text *out, const struct doc *answer);
/* In the columns of docs/traces.md. */
void usage_write_trace(struct text *out, const struct doc *answer);

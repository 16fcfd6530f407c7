/* report.h - the results of one trace under several policies, side by side. */
#pragma once

#include "format/table.h"
#include "sim/replay/replay.h"

struct replay_report {
    const struct trace *trace;
    const struct replay_options *options;
    const struct replay_result *results;
    size_t count;
};

void replay_write_table(struct text *out, const struct replay_report *report);
void replay_write_json(struct text *out, const struct replay_report *report);
/* One page that needs no other file and has no script. */
void replay_write_html(struct text *out, const struct replay_report *report);

/* What the terminal and the page both show. Each fills a zeroed table, whose first row heads it. */

void report_summary(struct table *table, const struct replay_report *report);
void report_by_queue(struct table *table, const struct replay_report *report);
void report_by_size(struct table *table, const struct replay_report *report);
/* One sentence on the jobs and the cluster. */
void report_add_setting(struct text *out, const struct replay_report *report);
/* What the measures mean. */
void report_add_legend(struct text *out, const struct replay_report *report);
/* To two or three digits, such as "45s", "12m" or "3.5d". */
const char *report_span(struct arena *arena, int64_t ms);
/* With commas between the thousands. */
const char *report_count(struct arena *arena, double count);

#define RESULTS_EACH(result, report)                                                               \
    for (const struct replay_result *result = (report)->results;                                   \
         result < (report)->results + (report)->count; result++)

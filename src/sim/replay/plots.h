/* plots.h - a report's results as inline SVG. Policy N is drawn with the class "pN", and the page
 * gives the classes their looks. */
#pragma once

#include "sim/replay/report.h"

/* Adds text that is safe in an element or a quoted attribute. */
void markup_add(struct text *out, const char *string);

void plot_used_gpus(struct text *out, const struct replay_report *report);
void plot_waiting_gpus(struct text *out, const struct replay_report *report);
/* The part of the jobs that waited no longer than each time. */
void plot_waits(struct text *out, const struct replay_report *report);
/* From the median to the 95th percentile. */
void plot_waits_by_size(struct text *out, const struct replay_report *report);
/* The same for the queues that ask for the most. */
void plot_waits_by_queue(struct text *out, const struct replay_report *report);

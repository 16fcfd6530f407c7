/* The tables of a report, and their form for a terminal. */
#include "sim/replay/report.h"

const char *report_span(struct arena *arena, int64_t ms)
{
    static const struct {
        int64_t from_ms, unit_ms;
        char letter;
    } units[] = {{2 * DAY_MS, DAY_MS, 'd'},
                 {HOUR_MS, HOUR_MS, 'h'},
                 {MINUTE_MS, MINUTE_MS, 'm'},
                 {0, SECOND_MS, 's'}};
    size_t i = 0;

    while (i + 1 < ARRAY_LEN(units) && ms < units[i].from_ms)
        i++;
    return arena_printf(arena, "%.*f%c", ms % units[i].unit_ms && ms < 10 * units[i].unit_ms,
                        (double)ms / (double)units[i].unit_ms, units[i].letter);
}

const char *report_count(struct arena *arena, double count)
{
    const char *digits = arena_printf(arena, "%.0f", count);
    SCOPED(text) struct text out = {0};

    if (count < 99)
        return arena_printf(arena, "%.*g", count < 10 ? 2 : 3, count < 0.005 ? 0 : count);
    for (size_t left = strlen(digits); left; left--) {
        text_add_char(&out, *digits++);
        text_add(&out, left > 1 && left % 3 == 1 ? "," : "");
    }
    return arena_strdup(arena, text_string(&out));
}

/* The first `names` columns are set to the left. */
static void align(struct table *table, size_t names, size_t columns)
{
    char *alignment = ARENA_NEW(&table->arena, char, columns + 1);

    memset(alignment, 'r', columns);
    memset(alignment, 'l', names);
    table->alignment = alignment;
}

enum unit {
    UNIT_COUNT,
    UNIT_PERCENT,
    UNIT_INDEX,
    UNIT_SPAN
};

/* The order is that in which a row reads best. */
/* NOLINTNEXTLINE(clang-analyzer-optin.performance.Padding) */
struct measure {
    const char *name;
    enum unit unit;
    double value;
    bool rare; /* shown only if some policy has any */
};

enum {
    MEASURES = 16
};

static struct measure measure_of(const struct replay_result *result, size_t row)
{
    const struct replay_group *all = &result->all;
    const struct measure measures[MEASURES] = {
        {"Utilisation, while jobs arrive", UNIT_PERCENT, result->arrival_utilisation},
        {"Utilisation, whole run", UNIT_PERCENT, result->utilisation},
        {"Median wait", UNIT_SPAN, (double)all->median_wait_ms},
        {"95th percentile wait", UNIT_SPAN, (double)all->p95_wait_ms},
        {"Longest wait", UNIT_SPAN, (double)all->longest_wait_ms},
        {"Mean wait", UNIT_SPAN, (double)all->mean_wait_ms},
        {"Mean delay", UNIT_SPAN, (double)all->mean_delay_ms},
        {"Fairness", UNIT_INDEX, result->fairness},
        {"Quota honoured", UNIT_PERCENT, result->quota_kept},
        {"Evictions", UNIT_COUNT, (double)all->evictions},
        {"Lost GPU-hours", UNIT_COUNT, all->lost_gpu_hours},
        {"Length of the run", UNIT_SPAN, (double)(result->end_ms - result->start_ms)},
        {"Jobs finished", UNIT_COUNT, (double)all->finished},
        {"Jobs out of time", UNIT_COUNT, (double)all->timed_out, true},
        {"Jobs that can never start", UNIT_COUNT, (double)all->stuck, true},
        {"Jobs unfinished at the end", UNIT_COUNT,
         (double)(all->jobs - all->finished - all->timed_out - all->stuck), true},
    };

    return measures[row];
}

static void put_value(struct table *table, enum unit unit, double value)
{
    if (unit == UNIT_PERCENT)
        table_cell(table, "%.1f%%", 100 * value);
    else if (unit == UNIT_INDEX)
        table_cell(table, "%.3f", value);
    else if (unit == UNIT_SPAN)
        table_cell(table, "%s", report_span(&table->arena, (int64_t)value));
    else
        table_cell(table, "%s", report_count(&table->arena, value));
}

void report_summary(struct table *table, const struct replay_report *report)
{
    align(table, 1, 1 + report->count);
    table_cell(table, "POLICY");
    RESULTS_EACH(result, report)
        table_cell(table, "%s", result->policy->name);
    for (size_t row = 0; row < MEASURES; row++) {
        struct measure first = measure_of(report->results, row);
        bool shown = !first.rare;

        RESULTS_EACH(result, report)
            shown |= measure_of(result, row).value > 0;
        if (!shown)
            continue;
        table_cell(table, "%s", first.name);
        RESULTS_EACH(result, report)
            put_value(table, first.unit, measure_of(result, row).value);
    }
}

/* One policy has room for more than its waits. */
static void put_headings(struct table *table, const struct replay_report *report, const char *first)
{
    table_headings(table, first);
    if (report->count == 1) {
        table_headings(table, "MEDIAN WAIT\t95TH\tEVICTIONS\tGPU-HOURS\tLOST");
    } else {
        RESULTS_EACH(result, report)
            table_cell(table, "%s", result->policy->name);
    }
    align(table, 1, table->cells.count);
}

static void put_group(struct table *table, const struct replay_report *report,
                      const struct replay_group *group)
{
    bool waited = group->jobs > group->stuck;
    const char *median = waited ? report_span(&table->arena, group->median_wait_ms) : "-";
    const char *p95 = waited ? report_span(&table->arena, group->p95_wait_ms) : "-";

    if (report->count > 1) {
        table_cell(table, "%s / %s", median, p95);
        return;
    }
    table_cell(table, "%s", median);
    table_cell(table, "%s", p95);
    put_value(table, UNIT_COUNT, (double)group->evictions);
    put_value(table, UNIT_COUNT, group->gpu_hours);
    put_value(table, UNIT_COUNT, group->lost_gpu_hours);
}

void report_by_queue(struct table *table, const struct replay_report *report)
{
    table->alignment = "l";
    put_headings(table, report, "QUEUE\tJOBS\tQUOTA");
    VEC_EACH(queue, &report->trace->queues) {
        const struct replay_queue *first = &report->results->queues[(*queue)->index];
        bool alike = true;

        RESULTS_EACH(result, report)
            alike &= result->queues[(*queue)->index].quota == first->quota;
        table_cell(table, "%s", (*queue)->name);
        put_value(table, UNIT_COUNT, (double)first->group.jobs);
        table_cell(table, "%s", alike ? report_count(&table->arena, first->quota) : "varies");
        RESULTS_EACH(result, report)
            put_group(table, report, &result->queues[(*queue)->index].group);
    }
}

void report_by_size(struct table *table, const struct replay_report *report)
{
    table->alignment = "l";
    put_headings(table, report, "GPUS\tJOBS");
    for (size_t size = 0; size < REPLAY_SIZES; size++) {
        if (!report->results->sizes[size].jobs)
            continue;
        table_cell(table, "%s", replay_size_names[size]);
        put_value(table, UNIT_COUNT, (double)report->results->sizes[size].jobs);
        RESULTS_EACH(result, report)
            put_group(table, report, &result->sizes[size]);
    }
}

void report_add_setting(struct text *out, const struct replay_report *report)
{
    const struct trace *trace = report->trace;
    const struct replay_result *first = report->results;
    SCOPED(arena) struct arena arena = {0};

    text_printf(out, "%s job%s of %u queue%s, submitted over %s, on %s node%s with %s GPU%s.",
                report_count(&arena, trace->jobs.count), plural(trace->jobs.count),
                trace->queues.count, plural(trace->queues.count),
                report_span(&arena, VEC_LAST(&trace->jobs).submit_ms - first->start_ms),
                report_count(&arena, (double)first->nodes), plural((int64_t)first->nodes),
                report_count(&arena, first->gpus), plural((int64_t)first->gpus));
}

void report_add_legend(struct text *out, const struct replay_report *report)
{
    text_add(out,
             "A wait is all the time that a job spent queued, and a delay adds the work that it "
             "lost. An evicted job ");
    if (report->options->checkpoint_ms == NEVER) {
        text_add(out, "starts over. ");
    } else {
        text_add(out, "goes on from its last checkpoint, made every ");
        duration_add(out, report->options->checkpoint_ms);
        text_add(out, ". ");
    }
    text_add(out,
             "Utilisation includes lost work. Fairness is Jain's index of each queue's GPU-hours "
             "over those of its fair share; 1 is even. Quota honoured is the part of the demand "
             "within quota that was running.");
}

static void write_section(struct text *out, const struct replay_report *report, const char *by,
                          void (*fill)(struct table *table, const struct replay_report *report))
{
    SCOPED(table) struct table table = {0};

    text_add_char(out, '\n');
    if (by && report->count > 1)
        text_printf(out, "Waits by %s, median / 95th percentile:\n", by);
    fill(&table, report);
    table_write(out, &table);
}

void replay_write_table(struct text *out, const struct replay_report *report)
{
    SCOPED(text) struct text legend = {0};

    report_add_setting(out, report);
    text_add_char(out, '\n');
    write_section(out, report, NULL, report_summary);
    write_section(out, report, "queue", report_by_queue);
    write_section(out, report, "size", report_by_size);
    text_add_char(out, '\n');
    report_add_legend(&legend, report);
    paragraph_write(out, legend.bytes, 0);
}

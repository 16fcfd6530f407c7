#include "sim/replay/plots.h"

#include <math.h>

enum {
    WIDTH = 560,
    LEFT = 56,
    NAMED_LEFT = 112, /* where rows have names */
    RIGHT = WIDTH - 16,
    TOP = 12,
    BOTTOM = 250,
    AXIS_ROOM = 28,
    LINE_GAP = 7,
    MOST_ROWS = 12,
    LONGEST_NAME_BYTES = 14
};

void markup_add(struct text *out, const char *string)
{
    SCOPED(text) struct text printable = {0};

    text_add_printable(&printable, string);
    for (const char *at = text_string(&printable); *at; at++) {
        if (strchr("<>&\"'", *at))
            text_printf(out, "&#%d;", *at);
        else
            text_add_char(out, *at);
    }
}

static void open_plot(struct text *out, const char *title, int bottom)
{
    text_printf(out,
                "<figure><figcaption>%s</figcaption>"
                "<svg viewBox='0 0 %d %d' role='img' aria-label='%s'>\n",
                title, WIDTH, bottom + AXIS_ROOM, title);
}

static void close_plot(struct text *out)
{
    text_add(out, "</svg></figure>\n");
}

static void add_level(struct text *out, double y, const char *label)
{
    text_printf(out,
                "<path class='grid' d='M%d %.1fH%d'/>"
                "<text x='%d' y='%.1f' text-anchor='end'>%s</text>\n",
                LEFT, y, RIGHT, LEFT - 8, y + 4, label);
}

static void add_tick(struct text *out, double x, int bottom, const char *label)
{
    text_printf(out,
                "<path class='grid' d='M%.1f %dV%d'/>"
                "<text x='%.1f' y='%d' text-anchor='middle'>%s</text>\n",
                x, TOP, bottom, x, bottom + 18, label);
}

static void open_line(struct text *out, const struct replay_report *report,
                      const struct replay_result *result)
{
    text_printf(out, "<path class='line p%td' d='M", result - report->results);
}

static void close_line(struct text *out, const struct replay_result *result, const char *detail)
{
    text_add(out, "'><title>");
    markup_add(out, result->policy->name);
    text_printf(out, "%s</title></path>\n", detail);
}

/* 1, 2 or 5 times a power of ten, of which `most` takes no more than six. */
static double round_step(double most)
{
    double step = pow(10, floor(log10(GREATER(most, 1) / 6)));

    return step * (most <= 6 * step ? 1 : most <= 12 * step ? 2 : most <= 30 * step ? 5 : 10);
}

static void add_time_axis(struct text *out, int64_t span_ms)
{
    SCOPED(arena) struct arena arena = {0};
    int64_t unit_ms = span_ms >= 4 * DAY_MS      ? DAY_MS
                      : span_ms >= 4 * HOUR_MS   ? HOUR_MS
                      : span_ms >= 4 * MINUTE_MS ? MINUTE_MS
                                                 : SECOND_MS;
    int64_t step_ms = (int64_t)ceil(round_step((double)span_ms / (double)unit_ms)) * unit_ms;

    for (int64_t at_ms = 0; at_ms <= span_ms; at_ms += step_ms)
        add_tick(out, LEFT + (RIGHT - LEFT) * (double)at_ms / (double)span_ms, BOTTOM,
                 at_ms ? report_span(&arena, at_ms) : "0");
}

static double gpus_at(const struct replay_result *result, size_t moment, bool waiting)
{
    return waiting ? result->moments[moment].waiting_gpus : result->moments[moment].used_gpus;
}

static void plot_gpus(struct text *out, const struct replay_report *report, const char *title,
                      bool waiting)
{
    SCOPED(arena) struct arena arena = {0};
    int64_t span_ms = SECOND_MS;
    double most = 1;

    RESULTS_EACH(result, report) {
        span_ms = GREATER(span_ms, result->end_ms - result->start_ms);
        most = GREATER(most, waiting ? 0 : result->gpus);
        for (size_t i = 0; i < result->moment_count; i++)
            most = GREATER(most, gpus_at(result, i, waiting));
    }

    double step = round_step(most), levels = ceil(most / step - 1e-6);
    double x_scale = (RIGHT - LEFT) / (double)span_ms, y_scale = (BOTTOM - TOP) / (levels * step);

    open_plot(out, title, BOTTOM);
    for (int level = 0; level <= (int)levels; level++)
        add_level(out, BOTTOM - level * step * y_scale, report_count(&arena, level * step));
    add_time_axis(out, span_ms);
    if (!waiting)
        text_printf(out, "<path class='limit' d='M%d %.1fH%d'/>\n", LEFT,
                    BOTTOM - report->results->gpus * y_scale, RIGHT);
    RESULTS_EACH(result, report) {
        open_line(out, report, result);
        for (size_t i = 0; i < result->moment_count; i++)
            text_printf(out, "%.1f %.1f ", LEFT + (double)i * (double)result->step_ms * x_scale,
                        BOTTOM - gpus_at(result, i, waiting) * y_scale);
        text_printf(out, "%.1f %d", LEFT + (double)(result->end_ms - result->start_ms) * x_scale,
                    BOTTOM);
        close_line(out, result, "");
    }
    close_plot(out);
}

void plot_used_gpus(struct text *out, const struct replay_report *report)
{
    plot_gpus(out, report, "GPUs in use; the dashed line is the cluster", false);
}

void plot_waiting_gpus(struct text *out, const struct replay_report *report)
{
    plot_gpus(out, report, "GPUs that waiting jobs ask for", true);
}

/* Logarithmic from some seconds on, with no wait at its left end. */
struct wait_axis {
    int left;
    int64_t most_ms;
};

static double wait_x(struct wait_axis axis, int64_t ms)
{
    const double knee_ms = 10000;

    return axis.left + (RIGHT - axis.left) * log1p((double)ms / knee_ms) /
                           log1p((double)axis.most_ms / knee_ms);
}

static struct wait_axis add_wait_axis(struct text *out, const struct replay_report *report,
                                      int left, int bottom)
{
    static const int64_t ticks_ms[] = {MINUTE_MS, 10 * MINUTE_MS, HOUR_MS,     6 * HOUR_MS,
                                       DAY_MS,    7 * DAY_MS,     30 * DAY_MS, 365 * DAY_MS};
    SCOPED(arena) struct arena arena = {0};
    struct wait_axis axis = {left, MINUTE_MS};

    RESULTS_EACH(result, report)
        axis.most_ms = GREATER(axis.most_ms, result->all.longest_wait_ms);
    add_tick(out, left, bottom, "0");
    for (size_t i = 0; i < ARRAY_LEN(ticks_ms) && ticks_ms[i] <= axis.most_ms; i++)
        add_tick(out, wait_x(axis, ticks_ms[i]), bottom, report_span(&arena, ticks_ms[i]));
    return axis;
}

void plot_waits(struct text *out, const struct replay_report *report)
{
    SCOPED(arena) struct arena arena = {0};
    const double y_scale = (BOTTOM - TOP) / 100.0;

    open_plot(out, "Jobs that waited no longer than this", BOTTOM);
    for (int percent = 0; percent <= 100; percent += 25)
        add_level(out, BOTTOM - percent * y_scale, arena_printf(&arena, "%d%%", percent));

    struct wait_axis axis = add_wait_axis(out, report, LEFT, BOTTOM);

    RESULTS_EACH(result, report) {
        open_line(out, report, result);
        for (int percent = 0; percent <= 100; percent++)
            text_printf(out, "%.1f %.1f ", wait_x(axis, result->wait_percentiles_ms[percent]),
                        BOTTOM - percent * y_scale);
        close_line(out, result, "");
    }
    close_plot(out);
}

/* A queue, by its index, or a size. */
struct row {
    const char *name;
    size_t index;
    bool of_queue;
};

static void add_row_name(struct text *out, const char *name, double y)
{
    SCOPED(text) struct text shown = {0};

    text_add(&shown, name);
    text_truncate(&shown, LONGEST_NAME_BYTES);
    text_printf(out, "<text x='%d' y='%.1f' text-anchor='end'>", NAMED_LEFT - 10, y + 4);
    markup_add(out, shown.bytes);
    text_add(out, shown.length < strlen(name) ? "&#8230;</text>\n" : "</text>\n");
}

static void plot_rows(struct text *out, const struct replay_report *report, const char *title,
                      const struct row *rows, size_t count)
{
    SCOPED(arena) struct arena arena = {0};
    int row_height = LINE_GAP * (int)report->count + 14, bottom = TOP + row_height * (int)count;

    open_plot(out, title, bottom);

    struct wait_axis axis = add_wait_axis(out, report, NAMED_LEFT, bottom);

    for (const struct row *row = rows; row < rows + count; row++) {
        int y = TOP + row_height * (int)(row - rows);

        add_row_name(out, row->name, y + row_height / 2.0);
        text_printf(out, "<path class='grid' d='M%d %dH%d'/>", NAMED_LEFT, y + row_height, RIGHT);
        y += 3;
        RESULTS_EACH(result, report) {
            const struct replay_group *group =
                row->of_queue ? &result->queues[row->index].group : &result->sizes[row->index];
            double x = wait_x(axis, group->median_wait_ms);

            y += LINE_GAP;
            if (group->jobs == group->stuck)
                continue;
            text_printf(out, "<circle class='p%td' cx='%.1f' cy='%d' r='3'/>",
                        result - report->results, x, y);
            open_line(out, report, result);
            text_printf(out, "%.1f %dH%.1f", x, y, wait_x(axis, group->p95_wait_ms));
            close_line(out, result,
                       arena_printf(&arena, ": %s / %s", report_span(&arena, group->median_wait_ms),
                                    report_span(&arena, group->p95_wait_ms)));
        }
    }
    close_plot(out);
}

void plot_waits_by_size(struct text *out, const struct replay_report *report)
{
    struct row rows[REPLAY_SIZES];
    size_t count = 0;

    for (size_t size = 0; size < REPLAY_SIZES; size++) {
        if (report->results->sizes[size].jobs)
            rows[count++] = (struct row){replay_size_names[size], size};
    }
    plot_rows(out, report, "By GPUs, from the median to the 95th percentile", rows, count);
}

static int by_gpu_time(const void *left, const void *right)
{
    const struct trace_queue *a = *(struct trace_queue *const *)left;
    const struct trace_queue *b = *(struct trace_queue *const *)right;

    return a->gpu_ms != b->gpu_ms ? COMPARE(b->gpu_ms, a->gpu_ms) : COMPARE(a->index, b->index);
}

void plot_waits_by_queue(struct text *out, const struct replay_report *report)
{
    VEC(const struct trace_queue *) queues = {0};
    struct row rows[MOST_ROWS];
    size_t count = 0;

    VEC_EACH(queue, &report->trace->queues)
        VEC_PUSH(&queues, *queue);
    VEC_SORT(&queues, by_gpu_time);
    for (; count < LESSER(queues.count, MOST_ROWS); count++)
        rows[count] = (struct row){queues.items[count]->name, queues.items[count]->index, true};
    plot_rows(out, report, "The largest queues, from the median to the 95th percentile", rows,
              count);
    VEC_RELEASE(&queues);
}

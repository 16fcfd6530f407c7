/* Gaps, use over time, and evictions. */
#include "base/text.h"
#include "ledger/stretches.h"

/* The pods of a job that are evicted within this time count as one eviction. */
enum {
    SAME_EVICTION_MS = 5000
};

void ledger_answer_release(struct ledger_answer *answer)
{
    VEC_RELEASE(&answer->rows);
    VEC_RELEASE(&answer->gaps);
    VEC_RELEASE(&answer->series);
    VEC_RELEASE(&answer->evictions);
    VEC_RELEASE(&answer->jobs);
    arena_release(&answer->arena);
}

bool ledger_find_gaps(const struct ledger_view *view, struct period period,
                      struct ledger_answer *answer, struct error *err)
{
    sqlite3_stmt *rows = book_query(
        view->book,
        "SELECT from_ms, to_ms, reason FROM gaps WHERE to_ms > ? AND from_ms < ? ORDER BY 1", "ii",
        period.from_ms, period.to_ms);

    while (book_next(view->book, rows)) {
        VEC_PUSH(&answer->gaps,
                 (struct usage_gap){{sqlite3_column_int64(rows, 0), sqlite3_column_int64(rows, 1)},
                                    book_text(&answer->arena, rows, 2)});
    }

    int64_t since_ms = view->known_until_ms ? view->known_until_ms : view->status.failing_since_ms;

    if (view->status.failing_since_ms && since_ms < period.to_ms) {
        VEC_PUSH(&answer->gaps,
                 (struct usage_gap){{since_ms, view->now_ms},
                                    arena_strdup(&answer->arena, view->status.problem.message),
                                    true});
    }
    return view_check(view, err);
}

/* The ends are in steps. Until the sums are taken, each step holds its difference to the last. */
static void add_stretch(double *differences, double since, double until, double gpus)
{
    size_t first = (size_t)since, last = (size_t)until;

    differences[first] += gpus * ((double)first + 1 - since);
    differences[first + 1] += gpus * (since - (double)first);
    differences[last] -= gpus * ((double)last + 1 - until);
    differences[last + 1] -= gpus * (until - (double)last);
}

static int compare_series(const void *a_series, const void *b_series)
{
    const struct usage_series *a = a_series, *b = b_series;

    return str_equal(a->queue, b->queue) ? strcmp(a->queue_kind, b->queue_kind)
                                         : strcmp(a->queue, b->queue);
}

bool ledger_find_series(const struct ledger_view *view, const struct selection *selection,
                        int64_t steps, struct ledger_answer *answer, struct error *err)
{
    SCOPED(map) struct map known = {0};
    struct arena *arena = &answer->arena;
    int64_t from_ms = selection->period.from_ms;
    double step_ms = (double)(selection->period.to_ms - from_ms) / (double)steps;
    sqlite3_stmt *rows = stretches_open(view, selection);

    for (struct stretch stretch; stretches_next(view, rows, &stretch);) {
        const struct run_record *run = &stretch.run;

        if (!run->gpus || stretch.since_ms == stretch.until_ms)
            continue;

        AUTO_FREE char *key = str_printf("%s/%s", run->queue_kind, run->queue);
        double *gpus = map_get(&known, key);

        if (!gpus) {
            gpus = ARENA_NEW(arena, double, (size_t)steps + 2);
            map_put(&known, arena_strdup(arena, key), gpus);
            VEC_PUSH(&answer->series,
                     (struct usage_series){arena_strdup(arena, run->queue),
                                           arena_strdup(arena, run->queue_kind), gpus});
        }
        add_stretch(gpus, (double)(stretch.since_ms - from_ms) / step_ms,
                    (double)(stretch.until_ms - from_ms) / step_ms,
                    (double)run->gpus / RUN_GPU_UNIT);
    }
    VEC_SORT(&answer->series, compare_series);
    VEC_EACH(series, &answer->series) {
        for (int64_t step = 1; step < steps; step++)
            series->gpus[step] += series->gpus[step - 1];
    }
    return view_check(view, err);
}

static struct past_eviction *eviction_like(const struct ledger_answer *answer, sqlite3_stmt *row)
{
    for (size_t i = answer->evictions.count; i-- > 0;) {
        struct past_eviction *known = &answer->evictions.items[i];

        if (known->time_ms - sqlite3_column_int64(row, 0) > SAME_EVICTION_MS)
            break;
        if (str_equal(known->job, (const char *)sqlite3_column_text(row, 2)) &&
            str_equal(known->note, str_or((const char *)sqlite3_column_text(row, 10), "")))
            return known;
    }
    return NULL;
}

bool ledger_find_evictions(const struct ledger_view *view, int64_t most,
                           struct ledger_answer *answer, struct error *err)
{
    struct arena *arena = &answer->arena;
    sqlite3_stmt *rows = book_query(
        view->book,
        "SELECT evicted_ms, microgpus, job, namespace, workload, queue, queue_kind, outcome, cause,"
        " claimant, note FROM runs CROSS JOIN spans"
        " ON spans.id = (SELECT max(id) FROM spans WHERE run = runs.id)"
        " WHERE evicted_ms IS NOT NULL ORDER BY evicted_ms DESC",
        "");

    while (book_next(view->book, rows)) {
        int64_t time_ms = sqlite3_column_int64(rows, 0);
        struct past_eviction *eviction = eviction_like(answer, rows);

        if (!eviction && answer->evictions.count < most) {
            VEC_PUSH(&answer->evictions,
                     (struct past_eviction){time_ms, 0, 0, book_text(arena, rows, 2),
                                            book_text(arena, rows, 3), book_text(arena, rows, 4),
                                            book_text(arena, rows, 5), book_text(arena, rows, 6),
                                            book_text(arena, rows, 7), book_text(arena, rows, 8),
                                            book_text(arena, rows, 9), book_text(arena, rows, 10)});
            eviction = &VEC_LAST(&answer->evictions);
        }
        if (eviction) {
            eviction->pods++;
            eviction->gpus += sqlite3_column_double(rows, 1) / RUN_GPU_UNIT;
        } else if (!most || VEC_LAST(&answer->evictions).time_ms - time_ms > SAME_EVICTION_MS) {
            sqlite3_reset(rows);
            break;
        }
    }
    return view_check(view, err);
}

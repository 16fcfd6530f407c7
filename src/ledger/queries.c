#include "ledger/queries.h"

#include "base/duration.h"
#include "ledger/book.h"

enum {
    MOST_ROWS = 200000,
    /* The pods of a job that are evicted within this time count as one eviction. */
    SAME_EVICTION_MS = 5000
};

/* The spans that reach into the period ?1 to ?2, cut to it. Open ones last until ?3. */
#define CUT_SPANS                                                                                  \
    "(SELECT runs.*, queue, queue_kind, borrowed_microgpus, max(from_ms, ?1) AS since,"            \
    " max(from_ms, ?1, min(coalesce(to_ms, ?3), ?2)) AS until"                                     \
    " FROM spans CROSS JOIN runs ON runs.id = run WHERE (to_ms > ?1 OR to_ms IS NULL)"             \
    " AND from_ms < ?2 AND coalesce(to_ms, max(?3, from_ms + 1)) > ?1"                             \
    " AND namespace = coalesce(?4, namespace) AND queue = coalesce(?5, queue))"
#define CUT_TYPES "iiitt"
#define CUT_VALUES(view, selection)                                                                \
    (selection)->period.from_ms, (selection)->period.to_ms, (view)->known_until_ms,                \
        (selection)->namespace, (selection)->queue

const char *const usage_key_names[USAGE_KEY_COUNT] = {"queue", "namespace", "user",
                                                      "model", "workload",  "outcome"};

void ledger_answer_release(struct ledger_answer *answer)
{
    VEC_RELEASE(&answer->rows);
    VEC_RELEASE(&answer->gaps);
    VEC_RELEASE(&answer->series);
    VEC_RELEASE(&answer->evictions);
    VEC_RELEASE(&answer->jobs);
    arena_release(&answer->arena);
}

static bool finish(const struct ledger_view *view, struct error *err)
{
    if (!view->book->db)
        return error_set(err, "there is a gap in the records: %s", view->status.problem.message);
    return !view->book->failed ||
           error_set(err, "cannot read the ledger: %s", view->book->problem.message);
}

static bool refuse_size(sqlite3_stmt *rows, struct error *err)
{
    sqlite3_reset(rows);
    return error_set(err, "the answer has more than %d rows; ask for a shorter period", MOST_ROWS);
}

static bool add_rows(const struct ledger_view *view, const struct selection *selection,
                     unsigned keys, struct ledger_answer *answer, struct error *err)
{
    sqlite3_stmt *rows = book_query(
        view->book,
        "SELECT iif(?6 & 1, queue, ''), iif(?6 & 2, namespace, ''), iif(?6 & 4, user, ''),"
        " iif(?6 & 8, model, ''), iif(?6 & 16, workload, ''),"
        " iif(?6 & 32, coalesce(outcome, 'running'), ''), iif(?6 & 1, queue_kind, ''),"
        " total(1.0 * microgpus * (until - since)),"
        " total(1.0 * borrowed_microgpus * (until - since)),"
        " total(1.0 * millicores * (until - since)), count(DISTINCT id), count(DISTINCT job),"
        " count(DISTINCT iif(evicted_ms >= ?1 AND evicted_ms < ?2, id, NULL))"
        " FROM " CUT_SPANS " GROUP BY 1, 2, 3, 4, 5, 6, 7 ORDER BY 8 DESC, 1, 2, 3, 4, 5, 6, 7",
        CUT_TYPES "i", CUT_VALUES(view, selection), (int64_t)keys);

    while (book_next(view->book, rows)) {
        struct usage_row row = {
            .queue_kind = book_text(&answer->arena, rows, 6),
            .gpu_hours = sqlite3_column_double(rows, 7) / RUN_GPU_UNIT / HOUR_MS,
            .borrowed_gpu_hours = sqlite3_column_double(rows, 8) / RUN_GPU_UNIT / HOUR_MS,
            .cpu_hours = sqlite3_column_double(rows, 9) / 1000 / HOUR_MS,
            .runs = sqlite3_column_int64(rows, 10),
            .jobs = sqlite3_column_int64(rows, 11),
            .evictions = sqlite3_column_int64(rows, 12),
        };

        for (int key = 0; key < USAGE_KEY_COUNT; key++)
            row.keys[key] = book_text(&answer->arena, rows, key);
        if (answer->rows.count == MOST_ROWS)
            return refuse_size(rows, err);
        VEC_PUSH(&answer->rows, row);
    }
    return finish(view, err);
}

bool ledger_find_usage(const struct ledger_view *view, const struct selection *selection,
                       unsigned keys, struct ledger_answer *answer, struct error *err)
{
    /* A job may be in several rows, so their counts do not add up. */
    if (!add_rows(view, selection, 0, answer, err))
        return false;
    if (answer->rows.count)
        answer->total = VEC_POP(&answer->rows);
    return add_rows(view, selection, keys, answer, err);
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
    return finish(view, err);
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

bool ledger_find_series(const struct ledger_view *view, const struct selection *selection,
                        int64_t steps, struct ledger_answer *answer, struct error *err)
{
    double step_ms = (double)(selection->period.to_ms - selection->period.from_ms) / (double)steps;
    sqlite3_stmt *rows =
        book_query(view->book,
                   "SELECT queue, queue_kind, since - ?1, until - ?1, microgpus FROM " CUT_SPANS
                   " WHERE microgpus > 0 AND until > since ORDER BY 1, 2",
                   CUT_TYPES, CUT_VALUES(view, selection));

    while (book_next(view->book, rows)) {
        const struct usage_series *last = answer->series.count ? &VEC_LAST(&answer->series) : NULL;

        if (!last || !str_equal(last->queue, (const char *)sqlite3_column_text(rows, 0)) ||
            !str_equal(last->queue_kind, (const char *)sqlite3_column_text(rows, 1))) {
            VEC_PUSH(&answer->series,
                     (struct usage_series){book_text(&answer->arena, rows, 0),
                                           book_text(&answer->arena, rows, 1),
                                           ARENA_NEW(&answer->arena, double, (size_t)steps + 2)});
        }
        add_stretch(VEC_LAST(&answer->series).gpus, sqlite3_column_double(rows, 2) / step_ms,
                    sqlite3_column_double(rows, 3) / step_ms,
                    sqlite3_column_double(rows, 4) / RUN_GPU_UNIT);
    }
    VEC_EACH(series, &answer->series) {
        for (int64_t step = 1; step < steps; step++)
            series->gpus[step] += series->gpus[step - 1];
    }
    return finish(view, err);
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
    return finish(view, err);
}

/* A trace has whole GPUs or a part of one, so a pod with parts of several becomes several. */
static void split_pods(struct past_job *job)
{
    int64_t parts = job->gpus % RUN_GPU_UNIT ? job->gpus / RUN_GPU_UNIT + 1 : 1;

    job->pods *= parts;
    job->gpus /= parts;
    job->millicores /= parts;
    job->memory_bytes /= parts;
}

/* A job's pods are the most that ran at once, less those without GPUs beside some with, and those
 * that were only leaving after an eviction. Each is as large as its largest. */
bool ledger_find_jobs(const struct ledger_view *view, const struct selection *selection,
                      struct ledger_answer *answer, struct error *err)
{
    struct arena *arena = &answer->arena;
    sqlite3_stmt *rows = book_query(
        view->book,
        "WITH sized AS (SELECT *, max(microgpus) OVER (PARTITION BY job) AS largest"
        "  FROM " CUT_SPANS " WHERE until > since),"
        " counted AS MATERIALIZED (SELECT * FROM sized WHERE microgpus > 0 OR largest = 0),"
        " edges AS (SELECT job, since AS at, 1 AS change FROM counted UNION ALL"
        "  SELECT job, max(since, min(until, coalesce(evicted_ms, until))), -1 FROM counted),"
        " peaks AS (SELECT job, max(1, max(running)) AS pods FROM (SELECT job,"
        "  sum(change) OVER (PARTITION BY job ORDER BY at) AS running FROM edges) GROUP BY job)"
        "SELECT namespace, min(workload), max(user), max(queue),"
        " iif(min(model) = max(model), model, ''), max(?1, min(submitted_ms)),"
        " total((until - since) * iif(largest, 1.0 * microgpus / largest, 1)) / pods, pods,"
        " largest, max(millicores), max(memory_bytes), max(priority), min(preemptible)"
        " FROM counted JOIN peaks USING (job) GROUP BY job ORDER BY 6, min(since), 2",
        CUT_TYPES, CUT_VALUES(view, selection));

    while (book_next(view->book, rows)) {
        if (answer->jobs.count == MOST_ROWS)
            return refuse_size(rows, err);
        VEC_PUSH(&answer->jobs,
                 (struct past_job){book_text(arena, rows, 0), book_text(arena, rows, 1),
                                   book_text(arena, rows, 2), book_text(arena, rows, 3),
                                   book_text(arena, rows, 4), sqlite3_column_int64(rows, 5),
                                   GREATER(sqlite3_column_int64(rows, 6), 1),
                                   sqlite3_column_int64(rows, 7), sqlite3_column_int64(rows, 8),
                                   sqlite3_column_int64(rows, 9), sqlite3_column_int64(rows, 10),
                                   sqlite3_column_int64(rows, 11), sqlite3_column_int(rows, 12)});
        split_pods(&VEC_LAST(&answer->jobs));
    }
    return finish(view, err);
}

#include "ledger/stretches.h"

enum {
    MOST_ROWS = 100000
};

sqlite3_stmt *stretches_open(const struct ledger_view *view, const struct selection *selection)
{
    return book_query(
        view->book,
        "SELECT namespace, workload, user, job, queue, queue_kind, model,"
        " coalesce(outcome, 'running'), microgpus, borrowed_microgpus, millicores, memory_bytes,"
        " priority, preemptible, submitted_ms, runs.id, max(from_ms, ?1),"
        " max(from_ms, ?1, min(coalesce(to_ms, ?3), ?2)), evicted_ms"
        " FROM spans CROSS JOIN runs ON runs.id = run WHERE (to_ms > ?1 OR to_ms IS NULL)"
        " AND from_ms < ?2 AND coalesce(to_ms, max(?3, from_ms + 1)) > ?1"
        " AND namespace = coalesce(?4, namespace) AND queue = coalesce(?5, queue)",
        "iiitt", selection->period.from_ms, selection->period.to_ms, view->known_until_ms,
        selection->namespace, selection->queue);
}

static const char *text_at(sqlite3_stmt *row, int column)
{
    const char *text = (const char *)sqlite3_column_text(row, column);

    return text ? text : "";
}

bool stretches_next(const struct ledger_view *view, sqlite3_stmt *rows, struct stretch *stretch)
{
    if (!book_next(view->book, rows))
        return false;
    stretch->run = (struct run_record){
        .namespace = text_at(rows, 0),
        .workload = text_at(rows, 1),
        .user = text_at(rows, 2),
        .job = text_at(rows, 3),
        .queue = text_at(rows, 4),
        .queue_kind = text_at(rows, 5),
        .model = text_at(rows, 6),
        .outcome = text_at(rows, 7),
        .gpus = sqlite3_column_int64(rows, 8),
        .borrowed = sqlite3_column_int64(rows, 9),
        .millicores = sqlite3_column_int64(rows, 10),
        .memory_bytes = sqlite3_column_int64(rows, 11),
        .priority = sqlite3_column_int64(rows, 12),
        .preemptible = sqlite3_column_int(rows, 13),
        .submitted_ms = sqlite3_column_int64(rows, 14),
    };
    stretch->id = sqlite3_column_int64(rows, 15);
    stretch->since_ms = sqlite3_column_int64(rows, 16);
    stretch->until_ms = sqlite3_column_int64(rows, 17);
    stretch->evicted_ms = sqlite3_column_int64(rows, 18);
    return true;
}

bool stretches_check_room(sqlite3_stmt *rows, size_t count, struct error *err)
{
    if (count < MOST_ROWS)
        return true;
    sqlite3_reset(rows);
    return error_set(err, "the answer has more than %d rows; ask for a shorter period", MOST_ROWS);
}

bool view_check(const struct ledger_view *view, struct error *err)
{
    if (!view->book->db)
        return error_set(err, "there is a gap in the records: %s", view->status.problem.message);
    return !view->book->failed ||
           error_set(err, "cannot read the ledger: %s", view->book->problem.message);
}

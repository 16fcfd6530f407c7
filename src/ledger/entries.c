/* What records do to the tables. A run is known by its pod's UID, so none is entered twice. */
#include "base/text.h"
#include "ledger/book.h"

/* Runs that were still open when their session was last heard of. */
#define LEFT_OPEN "end_ms IS NULL AND session < ?1"
#define NOT_RUNNING "the scheduler was not running"
#define NOT_CLEAN "the scheduler did not stop cleanly"
#define LAST_SEEN "(SELECT seen_ms FROM sessions WHERE sessions.id = runs.session)"

int64_t entries_begin_session(struct book *book, int64_t now_ms)
{
    BOOK_RUN(book, "INSERT INTO sessions (started_ms, seen_ms) VALUES (?1, ?1)", "i", now_ms);
    return sqlite3_last_insert_rowid(book->db);
}

void entries_note_seen(struct book *book, int64_t session, int64_t seen_ms, bool stopped)
{
    BOOK_RUN(book, "UPDATE sessions SET seen_ms = ?2, stopped = ?3 WHERE id = ?1", "iii", session,
             seen_ms, (int64_t)stopped);
    /* Replicas may share the file, and one that starts takes the others for gone. */
    BOOK_RUN(book,
             "DELETE FROM gaps WHERE from_ms >= (SELECT started_ms FROM sessions WHERE id = ?1)"
             " AND to_ms <= ?2 AND reason IN ('" NOT_RUNNING "', '" NOT_CLEAN "')",
             "ii", session, seen_ms);
}

void entries_add_gap(struct book *book, int64_t from_ms, int64_t to_ms, const char *reason)
{
    BOOK_RUN(book,
             "INSERT INTO gaps VALUES (?1, ?2, ?3)"
             " ON CONFLICT (from_ms) DO UPDATE SET to_ms = max(to_ms, ?2)",
             "iit", from_ms, to_ms, reason);
}

static void open_span(struct book *book, int64_t run, const struct run_record *record,
                      int64_t from_ms)
{
    BOOK_RUN(book,
             "INSERT INTO spans (run, queue, queue_kind, borrowed_microgpus, from_ms)"
             " VALUES (?, ?, ?, ?, ?)",
             "ittii", run, record->queue, record->queue_kind, record->borrowed, from_ms);
}

static int64_t insert_run(struct book *book, int64_t session, const struct run_record *record)
{
    BOOK_RUN(book,
             "INSERT INTO runs (uid, namespace, pod, workload, job, user, node, model, microgpus,"
             " millicores, memory_bytes, priority, preemptible, submitted_ms, start_ms, session)"
             " VALUES (?, ?, ?, ?, ?, ?, ?, ?, ?, ?, ?, ?, ?, ?, ?, ?)",
             "ttttttttiiiiiiii", record->uid, record->namespace, record->pod, record->workload,
             record->job, record->user, record->node, record->model, record->gpus,
             record->millicores, record->memory_bytes, record->priority,
             (int64_t)record->preemptible, record->submitted_ms, record->start_ms, session);

    int64_t run = sqlite3_last_insert_rowid(book->db);

    open_span(book, run, record, record->start_ms);
    return run;
}

static void continue_run(struct book *book, int64_t session, int64_t run,
                         const struct run_record *record)
{
    BOOK_RUN(book, "UPDATE runs SET session = ?2 WHERE id = ?1 AND session != ?2", "ii", run,
             session);
    if (record->adrift)
        return;

    /* The clock may have been set back, and spans must not overlap. */
    int64_t changed_ms =
        BOOK_RUN(book,
                 "UPDATE spans SET to_ms = max(from_ms, ?5) WHERE run = ?1 AND to_ms IS NULL"
                 " AND (queue, queue_kind, borrowed_microgpus) != (?2, ?3, ?4) RETURNING to_ms",
                 "ittii", run, record->queue, record->queue_kind, record->borrowed, record->at_ms);

    if (changed_ms)
        open_span(book, run, record, changed_ms);
}

/* For a run that was given up for gone, and turns out not to be. */
static void reopen_run(struct book *book, int64_t run)
{
    BOOK_RUN(book,
             "UPDATE runs SET end_ms = NULL, end_estimated = 0,"
             " outcome = nullif(outcome, 'unknown') WHERE id = ?",
             "i", run);
    BOOK_RUN(book,
             "UPDATE spans SET to_ms = NULL WHERE id = (SELECT max(id) FROM spans WHERE run = ?)",
             "i", run);
}

/* `end_ms` is 0 if the time is not known. */
static void close_run(struct book *book, int64_t run, int64_t end_ms)
{
    end_ms = BOOK_RUN(book,
                      "UPDATE runs SET end_ms = max(start_ms, coalesce(nullif(?2, 0), " LAST_SEEN
                      ", 0)), end_estimated = ?2 = 0, outcome = coalesce(outcome, 'unknown')"
                      " WHERE id = ?1 RETURNING end_ms",
                      "ii", run, end_ms);
    BOOK_RUN(book,
             "UPDATE spans SET from_ms = min(from_ms, ?2), to_ms = ?2"
             " WHERE run = ?1 AND (to_ms IS NULL OR to_ms > ?2)",
             "ii", run, end_ms);
}

static void add_record(struct book *book, int64_t session, const struct run_record *record)
{
    sqlite3_stmt *row =
        book_query(book, "SELECT id, end_ms IS NOT NULL, end_estimated FROM runs WHERE uid = ?",
                   "t", record->uid);
    bool known = book_next(book, row);
    int64_t run = known ? sqlite3_column_int64(row, 0) : 0;
    bool closed = known && sqlite3_column_int(row, 1);
    bool estimated = known && sqlite3_column_int(row, 2);
    bool timeless = record->ended && !record->end_ms;

    sqlite3_reset(row);
    /* Only the replica that evicted knows for whom, and another may have been quicker. */
    if (known && record->note) {
        BOOK_RUN(book,
                 "UPDATE runs SET outcome = ?2, cause = ?3, claimant = ?4, note = ?5,"
                 " evicted_ms = coalesce(evicted_ms, ?6)"
                 " WHERE id = ?1 AND outcome IN ('evicted', 'deleted') AND note IS NULL",
                 "itttti", run, record->outcome, record->cause, record->claimant, record->note,
                 record->at_ms);
    }
    if (closed && (!estimated || timeless))
        return;
    if (closed)
        reopen_run(book, run);
    if (!known)
        run = insert_run(book, timeless ? 0 : session, record);
    else if (!record->ended)
        continue_run(book, session, run, record);
    if (record->outcome) {
        BOOK_RUN(book,
                 "UPDATE runs SET outcome = ?2, cause = ?3, claimant = ?4, note = ?5,"
                 " evicted_ms = iif(?3 IS NULL, NULL, ?6) WHERE id = ?1 AND outcome IS NULL",
                 "itttti", run, record->outcome, record->cause, record->claimant, record->note,
                 record->end_ms ? record->end_ms : record->at_ms);
    }
    if (record->ended)
        close_run(book, run, record->end_ms);
}

static void close_the_unseen(struct book *book, int64_t session)
{
    int64_t closed = 0, run;

    for (; (run = BOOK_RUN(book, "SELECT id FROM runs WHERE " LEFT_OPEN " AND id > ?2 ORDER BY id",
                           "ii", session, closed));
         closed = run)
        close_run(book, run, 0);
    /* After a clean stop that lost sight of no run, nothing is missing. */
    BOOK_RUN(book,
             "INSERT OR IGNORE INTO gaps SELECT seen_ms,"
             " (SELECT started_ms FROM sessions WHERE id = ?1),"
             " iif(stopped, '" NOT_RUNNING "', '" NOT_CLEAN "')"
             " FROM (SELECT * FROM sessions WHERE id < ?1 ORDER BY seen_ms DESC, id DESC LIMIT 1)"
             " WHERE (NOT stopped OR ?2)"
             " AND seen_ms < (SELECT started_ms FROM sessions WHERE id = ?1)",
             "ii", session, closed);
}

void entries_add(struct book *book, int64_t session, const struct run_batch *batch)
{
    VEC_EACH(record, &batch->records)
        add_record(book, session, record);
    if (batch->census)
        close_the_unseen(book, session);
}

void entries_prune(struct book *book, int64_t most_runs)
{
    int64_t cut_ms = BOOK_RUN(
        book, "SELECT end_ms FROM runs WHERE end_ms IS NOT NULL ORDER BY 1 DESC LIMIT 1 OFFSET ?",
        "i", most_runs);

    if (!cut_ms)
        return;

    AUTO_FREE char *reason =
        str_printf("only the latest %lld runs are kept in memory; --ledger PATH keeps all",
                   (long long)most_runs);

    BOOK_RUN(book, "DELETE FROM spans WHERE to_ms <= ?", "i", cut_ms);
    BOOK_RUN(book, "DELETE FROM runs WHERE end_ms <= ?", "i", cut_ms);
    entries_add_gap(book, 0, cut_ms, reason);
}

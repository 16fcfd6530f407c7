/* stretches.h - the spans of a selection, cut to its period, for the queries of this folder.
 *
 * They come in no order, and the queries add them up as they come: to group them SQLite would first
 * copy them all, into the scheduler's memory or onto a disk that may be full. */
#pragma once

#include "ledger/book.h"
#include "ledger/queries.h"

/* Its strings last until the next is read. */
struct stretch {
    struct run_record run; /* without its uid, pod, node and eviction; its outcome is never NULL */
    int64_t id;            /* of the run */
    int64_t since_ms, until_ms;
    int64_t evicted_ms; /* or 0 */
};

sqlite3_stmt *stretches_open(const struct ledger_view *view, const struct selection *selection);
bool stretches_next(const struct ledger_view *view, sqlite3_stmt *rows, struct stretch *stretch);
/* False, having ended the statement, if an answer with that many rows may not have another. */
bool stretches_check_room(sqlite3_stmt *rows, size_t count, struct error *err);
/* Whether every statement so far has succeeded. */
bool view_check(const struct ledger_view *view, struct error *err);

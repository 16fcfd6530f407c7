/* book.h - one connection to a ledger's database, for the files of this folder.
 *
 * Its first failure sticks: every later statement does nothing until `failed` is cleared, so a
 * series of them is checked once, at its end. Values are only ever bound, never spliced in. */
#pragma once

#include "base/error.h"
#include "base/map.h"
#include "base/run_record.h"

#include <sqlite3.h>

struct book {
    sqlite3 *db;           /* NULL while it is closed */
    struct map statements; /* by their text */
    bool failed, damaged;  /* the second: trying again on this connection is of no use */
    struct error problem;
};

/* `path` is NULL for one in memory. A file that is no ledger of this version is left as it is. */
bool book_open(struct book *book, const char *path, bool writable);
void book_release(struct book *book);
/* Whether its path now leads to another file, or to none. */
bool book_has_moved(const struct book *book);

void book_execute(struct book *book, const char *sql);
/* `sql` is a literal. `types` has a letter for each value: 'i' for an int64_t and 't' for a string,
 * which may be NULL and must outlast the rows. NULL after a failure. */
sqlite3_stmt *book_query(struct book *book, const char *sql, const char *types, ...);
/* Moves to the next row. The statement may be NULL. */
bool book_next(struct book *book, sqlite3_stmt *rows);
/* The first column of the first row, or 0. Ends the statement. */
int64_t book_number(struct book *book, sqlite3_stmt *rows);
#define BOOK_RUN(book, ...) book_number(book, book_query(book, __VA_ARGS__))
/* A copy of a column; "" for NULL. */
const char *book_text(struct arena *arena, sqlite3_stmt *row, int column);

/* entries.c: each is part of the caller's transaction. A session is a stretch of time for which
 * the records are complete. */

int64_t entries_begin_session(struct book *book, int64_t now_ms);
void entries_note_seen(struct book *book, int64_t session, int64_t seen_ms, bool stopped);
/* A census also closes the runs that earlier sessions left open, and notes the gap since. */
void entries_add(struct book *book, int64_t session, const struct run_batch *batch);
void entries_add_gap(struct book *book, int64_t from_ms, int64_t to_ms, const char *reason);
/* Keeps only that many of the runs that have ended. */
void entries_prune(struct book *book, int64_t most_runs);

#include "ledger/book.h"

#include "base/text.h"

#include <errno.h>
#include <sys/stat.h>

enum {
    APPLICATION_ID = 0x616c6f74, /* "alot" */
    SCHEMA_VERSION = 1,
    SMALLEST_DATABASE_BYTES = 512,
    LOCK_PATIENCE_MS = 2000
};

/* docs/usage.md describes it. */
static const char schema[] =
    "CREATE TABLE runs (id INTEGER PRIMARY KEY, uid TEXT NOT NULL UNIQUE, namespace TEXT NOT NULL,"
    " pod TEXT NOT NULL, workload TEXT NOT NULL, job TEXT NOT NULL, user TEXT NOT NULL,"
    " node TEXT NOT NULL, model TEXT NOT NULL, microgpus INTEGER NOT NULL,"
    " millicores INTEGER NOT NULL, memory_bytes INTEGER NOT NULL, priority INTEGER NOT NULL,"
    " preemptible INTEGER NOT NULL, submitted_ms INTEGER NOT NULL, start_ms INTEGER NOT NULL,"
    " end_ms INTEGER, end_estimated INTEGER NOT NULL DEFAULT 0, outcome TEXT, cause TEXT,"
    " claimant TEXT, note TEXT, evicted_ms INTEGER, session INTEGER NOT NULL);"
    "CREATE INDEX runs_by_end ON runs (end_ms);"
    "CREATE INDEX runs_by_eviction ON runs (evicted_ms) WHERE evicted_ms IS NOT NULL;"
    "CREATE TABLE spans (id INTEGER PRIMARY KEY, run INTEGER NOT NULL, queue TEXT NOT NULL,"
    " queue_kind TEXT NOT NULL, borrowed_microgpus INTEGER NOT NULL, from_ms INTEGER NOT NULL,"
    " to_ms INTEGER);"
    "CREATE INDEX spans_by_run ON spans (run, to_ms);"
    "CREATE INDEX spans_by_end ON spans (to_ms);"
    "CREATE TABLE sessions (id INTEGER PRIMARY KEY, started_ms INTEGER NOT NULL,"
    " seen_ms INTEGER NOT NULL, stopped INTEGER NOT NULL DEFAULT 0);"
    "CREATE TABLE gaps (from_ms INTEGER PRIMARY KEY, to_ms INTEGER NOT NULL,"
    " reason TEXT NOT NULL);";

static bool check(struct book *book, int code)
{
    if (code == SQLITE_OK || code == SQLITE_ROW || code == SQLITE_DONE || book->failed)
        return !book->failed;

    bool by_system = code == SQLITE_IOERR || code == SQLITE_CANTOPEN;
    int number = by_system ? sqlite3_system_errno(book->db) : 0;

    book->failed = true;
    book->damaged = code == SQLITE_CORRUPT || code == SQLITE_NOTADB || code == SQLITE_READONLY;
    return error_set(&book->problem, "%s%s%s", sqlite3_errmsg(book->db), number ? ": " : "",
                     number ? strerror(number) : "");
}

void book_execute(struct book *book, const char *sql)
{
    if (!book->failed)
        check(book, sqlite3_exec(book->db, sql, NULL, NULL, NULL));
}

sqlite3_stmt *book_query(struct book *book, const char *sql, const char *types, ...)
{
    sqlite3_stmt *statement = map_get_bytes(&book->statements, sql, strlen(sql));
    va_list values;

    if (book->failed)
        return NULL;
    if (!statement) {
        if (!check(book, sqlite3_prepare_v2(book->db, sql, -1, &statement, NULL)))
            return NULL;
        map_put(&book->statements, sql, statement);
    }
    va_start(values, types);
    for (int i = 0; types[i]; i++) {
        check(book, types[i] == 'i' ? sqlite3_bind_int64(statement, i + 1, va_arg(values, int64_t))
                                    : sqlite3_bind_text(statement, i + 1,
                                                        va_arg(values, const char *), -1, NULL));
    }
    va_end(values);
    return book->failed ? NULL : statement;
}

bool book_next(struct book *book, sqlite3_stmt *rows)
{
    int code = rows && !book->failed ? sqlite3_step(rows) : SQLITE_DONE;

    if (code == SQLITE_ROW)
        return true;
    check(book, code);
    sqlite3_reset(rows);
    return false;
}

int64_t book_number(struct book *book, sqlite3_stmt *rows)
{
    int64_t number = book_next(book, rows) ? sqlite3_column_int64(rows, 0) : 0;

    sqlite3_reset(rows);
    return number;
}

const char *book_text(struct arena *arena, sqlite3_stmt *row, int column)
{
    return arena_strdup(arena, str_or((const char *)sqlite3_column_text(row, column), ""));
}

static bool check_file(const char *path, bool writable, struct error *err)
{
    struct stat file;

    if (stat(path, &file) != 0)
        return (writable && errno == ENOENT) || error_set(err, "%s", strerror(errno));
    /* SQLite would take a file of one byte for an empty one, and write over it. */
    if (!S_ISREG(file.st_mode) || (file.st_size && file.st_size < SMALLEST_DATABASE_BYTES))
        return error_set(err, "it is not a ledger, and is left untouched");
    return true;
}

/* Sets *blank for a database that has nothing in it yet. */
static bool check_identity(struct book *book, bool writable, bool *blank)
{
    int64_t application = BOOK_RUN(book, "PRAGMA application_id", "");
    int64_t version = BOOK_RUN(book, "PRAGMA user_version", "");

    *blank = !application && !version && !BOOK_RUN(book, "SELECT count(*) FROM sqlite_master", "");
    if (book->failed)
        return book->damaged && error_wrap(&book->problem, "it is not a sound ledger, and is "
                                                           "left untouched");
    if (*blank && writable)
        return true;
    if (application != APPLICATION_ID || version < 1)
        return error_set(&book->problem, "it is not a ledger, and is left untouched");
    return version == SCHEMA_VERSION ||
           error_set(&book->problem,
                     "it has schema version %lld, and is left untouched; this allot knows only "
                     "version %d",
                     (long long)version, SCHEMA_VERSION);
}

static bool connect_to(struct book *book, const char *path, bool writable)
{
    int flags = writable ? SQLITE_OPEN_READWRITE | SQLITE_OPEN_CREATE : SQLITE_OPEN_READONLY;
    /* SQLite gives some bare names a meaning of their own. */
    AUTO_FREE char *name =
        path ? str_printf("%s%s", *path == '/' ? "" : "./", path) : xstrdup(":memory:");
    bool blank;

    if ((path && !check_file(path, writable, &book->problem)) ||
        !check(book, sqlite3_open_v2(name, &book->db, flags, NULL)))
        return false;
    sqlite3_busy_timeout(book->db, LOCK_PATIENCE_MS);
    sqlite3_db_config(book->db, SQLITE_DBCONFIG_NO_CKPT_ON_CLOSE, 1, NULL);
    /* A full disk must not fail a query too. */
    book_execute(book, "PRAGMA temp_store = MEMORY; PRAGMA trusted_schema = OFF");
    if (!check_identity(book, writable, &blank))
        return false;
    if (!writable)
        return true;
    sqlite3_db_config(book->db, SQLITE_DBCONFIG_NO_CKPT_ON_CLOSE, 0, NULL);
    book_execute(book, "PRAGMA journal_mode = WAL; PRAGMA synchronous = NORMAL");
    if (blank) {
        AUTO_FREE char *creation =
            str_printf("BEGIN; %s PRAGMA application_id = %d; PRAGMA user_version = %d; COMMIT",
                       schema, APPLICATION_ID, SCHEMA_VERSION);

        book_execute(book, creation);
    }
    return !book->failed;
}

bool book_open(struct book *book, const char *path, bool writable)
{
    *book = (struct book){0};
    if (connect_to(book, path, writable))
        return true;
    book_release(book);
    book->failed = true;
    return false;
}

void book_release(struct book *book)
{
    MAP_EACH(statement, &book->statements, sqlite3_stmt)
        sqlite3_finalize(statement);
    map_release(&book->statements);
    sqlite3_close(STEAL(book->db));
}

bool book_has_moved(const struct book *book)
{
    int moved = 0;

    sqlite3_file_control(book->db, "main", SQLITE_FCNTL_HAS_MOVED, &moved);
    return moved;
}

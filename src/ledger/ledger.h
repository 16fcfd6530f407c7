/* ledger.h - the records of runs, kept in SQLite by a thread of their own.
 *
 * No call waits for the disk, but ledger_free. While writing fails, records wait in memory and it
 * is tried again every second. Beyond a bound they are dropped, which is noted as a gap; once
 * writing works again the ledger asks for a census, to learn what still runs. */
#pragma once

#include "base/error.h"
#include "base/run_record.h"

struct ledger;

struct ledger_options {
    const char *path;       /* NULL: in memory */
    int64_t most_waiting;   /* records that are yet to be written; 0 is 100,000 */
    int64_t most_in_memory; /* runs that have ended, without a path; 0 is 10,000 */
};

struct ledger_status {
    bool on_disk;
    int64_t failing_since_ms;          /* 0 while it works */
    struct error problem;              /* of the latest failure */
    int64_t waiting, written, dropped; /* records */
    int64_t failures;                  /* of tries to write */
};

/* What a reader of queries.h looks at. */
struct ledger_view {
    struct book *book;
    struct ledger_status status;
    int64_t now_ms;
    int64_t known_until_ms; /* runs that have no end count until then */
};

typedef void (*ledger_reader)(const struct ledger_view *view, void *context);

/* Never fails: a file that cannot be used shows in the status. */
struct ledger *ledger_new(const struct ledger_options *options);
/* Writes what waits, and answers the readers that do. */
void ledger_free(struct ledger *ledger);
DEFINE_AUTO(ledger)

/* Leaves the batch empty. */
void ledger_add_take(struct ledger *ledger, struct run_batch *batch);
/* Whether the next batch should be a census. The first should. */
bool ledger_wants_census(struct ledger *ledger);
/* For a caller that has lost track of the runs. */
void ledger_want_census(struct ledger *ledger);
struct ledger_status ledger_status(struct ledger *ledger);
/* An eventfd, readable once it fails, recovers or wants a census. The caller clears it. */
int ledger_descriptor(const struct ledger *ledger);

/* Has `read` called once on the ledger's thread, after it has tried to write all that was added.
 * False, with no call, if too many readers wait. */
bool ledger_ask(struct ledger *ledger, ledger_reader read, void *context);
/* Calls `read` on this thread, with a file that a scheduler may be writing. */
bool ledger_read_file(const char *path, ledger_reader read, void *context, struct error *err);

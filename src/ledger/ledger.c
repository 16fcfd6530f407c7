#include "ledger/ledger.h"

#include "base/duration.h"
#include "base/list.h"
#include "ledger/book.h"

#include <pthread.h>
#include <signal.h>
#include <sys/eventfd.h>
#include <time.h>
#include <unistd.h>

#define LATEST_FIRST " ORDER BY seen_ms DESC, id DESC"

enum {
    GATHER_MS = 100, /* so that a burst costs few commits */
    RETRY_MS = 1000,
    HEARTBEAT_MS = 10000,
    MOST_WAITING = 100000,
    MOST_IN_MEMORY = 10000,
    PRUNINGS_PER_FILL = 50,
    MOST_QUESTIONS = 64
};

struct delivery {
    struct run_batch batch;
    struct link link;
};

struct question {
    ledger_reader read;
    void *context;
    struct link link;
};

struct ledger {
    char *path;
    int64_t most_waiting, most_in_memory;
    int descriptor;
    pthread_t thread;

    pthread_mutex_t lock; /* of the next block, and never held during I/O */
    pthread_cond_t wake;
    struct list inbox, questions;
    struct ledger_status status;
    int64_t write_at_ms;
    int64_t dropping_since_ms; /* 0 unless records have been lost since the last census */
    bool wants_census, stopping;

    /* The thread's own. */
    struct book book;
    struct list backlog;
    int64_t session; /* 0 until a census is written */
    int64_t unpruned;
};

static int64_t clock_ms(void)
{
    struct timespec now;

    clock_gettime(CLOCK_REALTIME, &now);
    return now.tv_sec * SECOND_MS + now.tv_nsec / 1000000;
}

/* Returns how many records they had. */
static int64_t discard_deliveries(struct list *deliveries)
{
    int64_t records = 0;

    for (struct delivery *each; (each = LIST_POP(deliveries, struct delivery, link)); free(each)) {
        records += each->batch.records.count;
        run_batch_release(&each->batch);
    }
    return records;
}

/* One pass of the thread, with what it took under the lock. */
struct pass {
    int64_t now_ms, dropping_since_ms;
    bool stopping, lost_file;
    struct error former_problem;
};

static void write_backlog(struct ledger *ledger, const struct pass *pass)
{
    struct book *book = &ledger->book;
    int64_t session = ledger->session;

    book_execute(book, "BEGIN IMMEDIATE");
    LIST_EACH(delivery, &ledger->backlog, struct delivery, link) {
        const struct run_batch *batch = &delivery->batch;

        if (batch->census) {
            int64_t at_ms = batch->records.count ? VEC_LAST(&batch->records).at_ms : pass->now_ms;

            /* This process has been running all the while. */
            entries_note_seen(book, session, at_ms, true);
            session = entries_begin_session(book, at_ms);
        }
        entries_add(book, session, batch);
        ledger->unpruned += batch->records.count;
    }
    if (pass->dropping_since_ms) {
        entries_add_gap(book, pass->dropping_since_ms, pass->now_ms,
                        str_or(pass->former_problem.message, "records came faster than the disk "
                                                             "took them"));
    }
    entries_note_seen(book, session,
                      pass->dropping_since_ms ? pass->dropping_since_ms : pass->now_ms,
                      pass->stopping && !pass->dropping_since_ms);
    if (!ledger->path && ledger->unpruned > ledger->most_in_memory / PRUNINGS_PER_FILL) {
        entries_prune(book, ledger->most_in_memory);
        ledger->unpruned = 0;
    }
    book_execute(book, "COMMIT");
    if (!book->failed)
        ledger->session = session;
    else if (!sqlite3_get_autocommit(book->db))
        sqlite3_exec(book->db, "ROLLBACK", NULL, NULL, NULL);
}

static bool try_to_write(struct ledger *ledger, struct pass *pass)
{
    struct book *book = &ledger->book;

    if (book->db && (book->damaged || book_has_moved(book))) {
        book_release(book);
        ledger->session = 0;
        pass->lost_file = true;
    }
    if (!book->db && !book_open(book, ledger->path, true))
        return false;
    book->failed = false;
    write_backlog(ledger, pass);
    return !book->failed;
}

/* Under the lock. */
static void note_result(struct ledger *ledger, const struct pass *pass, int64_t written, bool works)
{
    struct ledger_status *status = &ledger->status;
    bool news = works != !status->failing_since_ms;

    status->waiting -= written;
    status->written += written;
    if (works) {
        status->failing_since_ms = 0;
    } else {
        status->failures++;
        status->failing_since_ms = news ? pass->now_ms : status->failing_since_ms;
        status->problem = ledger->book.problem;
        error_wrap(&status->problem, "cannot write the ledger '%s'", str_or(ledger->path, ""));
        news |= !str_equal(status->problem.message, pass->former_problem.message);
    }
    if (pass->lost_file || (works && pass->dropping_since_ms))
        news = ledger->wants_census = true;
    if (works && pass->dropping_since_ms)
        ledger->dropping_since_ms = 0;
    if (!works)
        ledger->write_at_ms = pass->now_ms + RETRY_MS;
    if (news)
        eventfd_write(ledger->descriptor, 1);
}

static void answer(struct ledger *ledger, struct list *questions, struct ledger_status status)
{
    struct book *book = &ledger->book;
    struct ledger_view view = {book, status, clock_ms()};

    if (book->db) {
        book->failed = false;
        view.known_until_ms = status.failing_since_ms || !ledger->session
                                  ? BOOK_RUN(book, "SELECT max(seen_ms) FROM sessions", "")
                                  : view.now_ms;
    }
    for (struct question *each; (each = LIST_POP(questions, struct question, link)); free(each)) {
        book->failed = !book->db;
        each->read(&view, each->context);
    }
}

/* Under the lock. A wait that is too long shows that the clock was set back. */
static void await_work(struct ledger *ledger)
{
    for (int64_t wait_ms; !ledger->stopping && !ledger->questions.count &&
                          (wait_ms = ledger->write_at_ms - clock_ms()) > 0 &&
                          wait_ms <= HEARTBEAT_MS;) {
        struct timespec until = {ledger->write_at_ms / SECOND_MS,
                                 ledger->write_at_ms % SECOND_MS * 1000000};

        pthread_cond_timedwait(&ledger->wake, &ledger->lock, &until);
    }
}

static void *keep_books(void *argument)
{
    struct ledger *ledger = argument;

    for (bool stopping = false; !stopping;) {
        struct list questions = {0};

        pthread_mutex_lock(&ledger->lock);
        await_work(ledger);
        stopping = ledger->stopping;

        struct pass pass = {clock_ms(), ledger->dropping_since_ms, stopping};

        if (ledger->status.failing_since_ms)
            pass.former_problem = ledger->status.problem;
        ledger->write_at_ms = pass.now_ms + HEARTBEAT_MS;
        list_add_all(&ledger->backlog, &ledger->inbox);
        list_add_all(&questions, &ledger->questions);
        pthread_mutex_unlock(&ledger->lock);

        bool works = try_to_write(ledger, &pass);
        int64_t written = works ? discard_deliveries(&ledger->backlog) : 0;

        /* Until the census, the session that lost records must not seem to go on. */
        if (works && pass.dropping_since_ms)
            ledger->session = 0;
        pthread_mutex_lock(&ledger->lock);
        note_result(ledger, &pass, written, works);
        pthread_mutex_unlock(&ledger->lock);
        if (questions.count)
            answer(ledger, &questions, ledger_status(ledger));
    }
    book_release(&ledger->book);
    return NULL;
}

struct ledger *ledger_new(const struct ledger_options *options)
{
    struct ledger *ledger = NEW(struct ledger);
    sigset_t all, former;

    *ledger = (struct ledger){
        .path = xstrdup(options->path),
        .most_waiting = options->most_waiting ? options->most_waiting : MOST_WAITING,
        .most_in_memory = options->most_in_memory ? options->most_in_memory : MOST_IN_MEMORY,
        .descriptor = eventfd(0, EFD_CLOEXEC | EFD_NONBLOCK),
        .status = {.on_disk = options->path != NULL},
        .wants_census = true,
    };
    pthread_mutex_init(&ledger->lock, NULL);
    pthread_cond_init(&ledger->wake, NULL);
    /* With SIGXFSZ blocked, a limit on the size of files is an error like any other. */
    sigfillset(&all);
    pthread_sigmask(SIG_SETMASK, &all, &former);
    if (ledger->descriptor < 0 || pthread_create(&ledger->thread, NULL, keep_books, ledger) != 0)
        abort();
    pthread_sigmask(SIG_SETMASK, &former, NULL);
    return ledger;
}

void ledger_free(struct ledger *ledger)
{
    if (!ledger)
        return;
    pthread_mutex_lock(&ledger->lock);
    ledger->stopping = true;
    pthread_cond_signal(&ledger->wake);
    pthread_mutex_unlock(&ledger->lock);
    pthread_join(ledger->thread, NULL);
    discard_deliveries(&ledger->backlog);
    pthread_cond_destroy(&ledger->wake);
    pthread_mutex_destroy(&ledger->lock);
    close(ledger->descriptor);
    free(ledger->path);
    free(ledger);
}

void ledger_add_take(struct ledger *ledger, struct run_batch *batch)
{
    int64_t now_ms = clock_ms();

    pthread_mutex_lock(&ledger->lock);
    ledger->wants_census &= !batch->census;
    if (!ledger->dropping_since_ms && ledger->status.waiting >= ledger->most_waiting)
        ledger->dropping_since_ms = now_ms;
    if (ledger->dropping_since_ms) {
        ledger->status.dropped += batch->records.count;
        run_batch_release(batch);
    } else {
        struct delivery *delivery = NEW(struct delivery);

        delivery->batch = *batch;
        ledger->status.waiting += batch->records.count;
        list_add(&ledger->inbox, &delivery->link);
    }
    if (!ledger->status.failing_since_ms && ledger->write_at_ms > now_ms + GATHER_MS) {
        ledger->write_at_ms = now_ms + GATHER_MS;
        pthread_cond_signal(&ledger->wake);
    }
    pthread_mutex_unlock(&ledger->lock);
    *batch = (struct run_batch){0};
}

bool ledger_wants_census(struct ledger *ledger)
{
    pthread_mutex_lock(&ledger->lock);

    bool wanted = ledger->wants_census;

    pthread_mutex_unlock(&ledger->lock);
    return wanted;
}

void ledger_want_census(struct ledger *ledger)
{
    pthread_mutex_lock(&ledger->lock);
    ledger->wants_census = true;
    pthread_mutex_unlock(&ledger->lock);
}

struct ledger_status ledger_status(struct ledger *ledger)
{
    pthread_mutex_lock(&ledger->lock);

    struct ledger_status status = ledger->status;

    pthread_mutex_unlock(&ledger->lock);
    return status;
}

int ledger_descriptor(const struct ledger *ledger)
{
    return ledger->descriptor;
}

bool ledger_ask(struct ledger *ledger, ledger_reader read, void *context)
{
    pthread_mutex_lock(&ledger->lock);

    bool room = ledger->questions.count < MOST_QUESTIONS;

    if (room) {
        struct question *question = NEW(struct question);

        *question = (struct question){read, context};
        list_add(&ledger->questions, &question->link);
        pthread_cond_signal(&ledger->wake);
    }
    pthread_mutex_unlock(&ledger->lock);
    return room;
}

bool ledger_read_file(const char *path, ledger_reader read, void *context, struct error *err)
{
    SCOPED(book) struct book book = {0};

    if (!book_open(&book, path, false))
        return error_set(err, "cannot read the ledger '%s': %s", path, book.problem.message);
    book_execute(&book, "BEGIN");

    struct ledger_view view = {&book, {.on_disk = true}, clock_ms()};
    int64_t seen_ms = BOOK_RUN(&book, "SELECT seen_ms FROM sessions" LATEST_FIRST, "");
    bool stopped = BOOK_RUN(&book, "SELECT stopped FROM sessions" LATEST_FIRST, "");
    bool silent = seen_ms && view.now_ms - seen_ms > 2 * (int64_t)HEARTBEAT_MS;

    view.known_until_ms = stopped || silent ? seen_ms : view.now_ms;
    if (stopped ? BOOK_RUN(&book, "SELECT 1 FROM runs WHERE end_ms IS NULL", "") : silent) {
        view.status.failing_since_ms = seen_ms;
        error_write(&view.status.problem, false, "no scheduler has written to the ledger since");
    }
    read(&view, context);
    return true;
}

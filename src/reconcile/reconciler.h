/* reconciler.h - objects and the time in, intents out. No I/O: the live scheduler and the simulator
 * both drive this one interface.
 *
 * Objects may come in any order and may refer to others that have not come. Every account is
 * derived from them and from bindings under way, so after any history the state is what a fresh
 * start would compute. A round is: set the time, put and remove, decide, fetch intents. */
#pragma once

#include "base/run_record.h"
#include "reconcile/intent.h"
#include "reconcile/review.h"

struct partition;
struct reconciler;
struct shadow_report;

struct reconciler_options {
    const char *scheduler_names;  /* separated by commas */
    const char *system_namespace; /* of the settings; NULL takes them from any */
    const char *image;            /* of allot itself, unless the settings name one; or NULL */
    int64_t epoch_ms;             /* if not 0, messages count time from it */
    bool webhook;                 /* it hands the pods of admitted work to allot */
    bool installs_classes;        /* built-in priority classes that the cluster lacks */
    bool finite;                  /* the caller waits for an end, so nothing is retried for ever */
    bool silent;                  /* the caller fetches no reports */
    bool records_runs;            /* the caller takes them */
    bool passive;                 /* it keeps the accounts, and places, admits and evicts nothing */
    /* Unless it is NULL: the caller fetches no intents, and decisions are compared there. */
    struct shadow_report *shadow;
    const struct partition *partition; /* borrowed; NULL if there is only the default pool */
    const char *pool;                  /* that it decides for; NULL for the default one */
};

struct reconciler *reconciler_new(const struct reconciler_options *options);
/* Also frees the intents that were fetched and not finished. */
void reconciler_free(struct reconciler *reconciler);
DEFINE_AUTO(reconciler)

/* Milliseconds since 1970. */
void reconciler_set_time(struct reconciler *reconciler, int64_t now_ms);

/* Nothing of `object` is borrowed. */
void reconciler_put(struct reconciler *reconciler, const struct kind *kind,
                    const struct doc *object);
void reconciler_remove(struct reconciler *reconciler, const struct kind *kind,
                       const struct doc *object);
/* Whatever of that kind is not put between the two calls is removed. `served` is false if the
 * cluster has no such kind. */
void reconciler_list_begin(struct reconciler *reconciler, const struct kind *kind);
void reconciler_list_end(struct reconciler *reconciler, const struct kind *kind, bool served);

/* Works off what has changed, and decides nothing. */
void reconciler_catch_up(struct reconciler *reconciler);
/* Starts at most `steps` batches of pods. Returns true once nothing more can start. */
bool reconciler_decide(struct reconciler *reconciler, size_t steps);
/* Schedules status and reasons for what changed. Call it in every round that decided all there is;
 * it paces itself, so that a burst of changes yields one write for each object. */
void reconciler_report(struct reconciler *reconciler);
/* When a round is next needed though no object changes, or NEVER. */
int64_t reconciler_deadline(const struct reconciler *reconciler);

/* While usage history is kept, when it is next weighed; or NEVER. That goes on for ever, so it is
 * not among the deadlines. */
int64_t reconciler_next_tick(const struct reconciler *reconciler);
/* Makes decisions of whatever must be stored before the process ends. */
void reconciler_flush(struct reconciler *reconciler);

/* The next intent of that urgency, or NULL. Bodies are drafted here, from the latest state, so
 * whatever changed while the caller had no room costs no extra write. Only decisions come before
 * reconciler_decide has returned true. */
struct intent *reconciler_next_intent(struct reconciler *reconciler, enum urgency urgency);
/* Every fetched intent comes back once, and is freed. */
void reconciler_finish(struct reconciler *reconciler, struct intent *intent,
                       const struct outcome *outcome);

/* What the webhook needs to know, if that may have changed since the last call; else NULL. The
 * caller frees it. */
struct review_context *reconciler_take_review_context(struct reconciler *reconciler);

/* After deciding: fills `batch` with a record of each run that has started, changed or ended since
 * the last call, or with `census` of every run. False if there is nothing to pass on yet. */
bool reconciler_take_runs(struct reconciler *reconciler, bool census, struct run_batch *batch);

/* What its SchedulingShard asks of the log, as KAI's flag -v does; negative if nothing. */
int64_t reconciler_verbosity(const struct reconciler *reconciler);

/* The from-scratch checker; see engine_check. */
bool reconciler_check(struct reconciler *reconciler, struct error *err);

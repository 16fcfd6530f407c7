/* scheduler.h - the live process: feeds the reconciler, sends its intents, reports their outcomes.
 *
 * It runs on the caller's event loop, in rounds that are bounded so that new events are never kept
 * waiting. With nothing to do, no round runs. */
#pragma once

#include "control/registrar.h"
#include "kube/kube.h"
#include "reconcile/reconciler.h"

struct event_base;
struct ledger;
struct scheduler;

/* Borrows the loop and the client. `options->system_namespace` must not be NULL. `webhook` is
 * NULL if there is none. */
struct scheduler *scheduler_new(struct event_base *loop, struct kube *kube,
                                const struct reconciler_options *options,
                                const struct registrar_options *webhook);
void scheduler_free(struct scheduler *scheduler);
DEFINE_AUTO(scheduler)

/* Before the loop runs, and with `options->records_runs`. Borrows the ledger. */
void scheduler_keep_ledger(struct scheduler *scheduler, struct ledger *ledger);

/* Whether the first lists are loaded, any webhook is in force, and it has not been told to stop. */
bool scheduler_ready(const struct scheduler *scheduler);
/* The reconciler, if it is loaded and has decided all there is, so that it may be viewed. */
struct reconciler *scheduler_settled(const struct scheduler *scheduler);
/* How many rounds have run. */
uint64_t scheduler_rounds(const struct scheduler *scheduler);
/* Decides nothing more, and ends the loop once the bindings under way are done, so that a clean
 * stop leaves no gang half bound. */
void scheduler_stop(struct scheduler *scheduler);

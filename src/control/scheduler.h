/* scheduler.h - the live process: feeds the shards, sends their intents, reports their outcomes.
 *
 * It runs on the caller's event loop, in rounds that are bounded so that new events are never kept
 * waiting. With nothing to do, no round runs. */
#pragma once

#include "control/election.h"
#include "control/log.h"
#include "control/registrar.h"
#include "kube/kube.h"
#include "reconcile/shards/shards.h"

struct event_base;
struct ledger;
struct scheduler;
struct scrape;

struct scheduler_options {
    struct reconciler_options reconciler;    /* whose `system_namespace` must not be NULL */
    const struct registrar_options *webhook; /* or NULL */
    const struct election_timing *election;  /* NULL: it decides without a Lease */
    const char *shard;                       /* the only ones to serve, by commas; or NULL */
    bool shard_deployments;   /* in an election: it leaves all but the default pool to those */
    int64_t stall_limit_ms;   /* for its health and its readiness */
    enum log_level log_level; /* unless a shard sets one */
};

/* Borrows the loop, the client and the strings of the options. */
struct scheduler *scheduler_new(struct event_base *loop, struct kube *kube,
                                const struct scheduler_options *options);
void scheduler_free(struct scheduler *scheduler);
DEFINE_AUTO(scheduler)

/* Before the loop runs, and with `options->records_runs`. Borrows the ledger. */
void scheduler_keep_ledger(struct scheduler *scheduler, struct ledger *ledger);

/* Each says what is wrong, or gives NULL. */
const char *scheduler_unhealthy(const struct scheduler *scheduler);
const char *scheduler_unready(const struct scheduler *scheduler);
/* Adds the series of the process. */
void scheduler_scrape(const struct scheduler *scheduler, struct scrape *scrape);
/* The shards, if they are loaded and have decided all there is, so that they may be viewed. */
struct shards *scheduler_settled(const struct scheduler *scheduler);
/* How many rounds have run. */
uint64_t scheduler_rounds(const struct scheduler *scheduler);
/* Decides nothing more, and ends the loop once the bindings under way are done, so that a clean
 * stop leaves no gang half bound. Any Lease is released then. */
void scheduler_stop(struct scheduler *scheduler);

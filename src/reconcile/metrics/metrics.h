/* metrics.h - what the reconciler counts, and a scrape of it. A silent reconciler counts nothing.
 */
#pragma once

#include "reconcile/metrics/series.h"
#include "reconcile/reconciler.h"

struct admission;
struct decision;
struct managed_pod;
struct shards;

/* Of settled shards, but only of those that this process decides for, which a sum over processes
 * would else count twice. O(queues + pods + Workloads). */
void metrics_scrape(struct shards *shards, struct scrape *scrape);

/* counting.c */

void metrics_note_decision(struct reconciler *reconciler, const struct decision *decision);
void metrics_note_write(struct reconciler *reconciler, const struct intent *intent,
                        const struct outcome *outcome);
void metrics_note_binding(struct reconciler *reconciler, const struct managed_pod *pod);
/* `reason` is allot's word for it, and `action` KAI's. */
void metrics_note_eviction(struct reconciler *reconciler, const struct managed_pod *pod,
                           const char *reason, const char *action);

/* kueue.c */

/* Counts the steps by which the Workload `after` is ahead of `before`. */
void metrics_note_workload(struct reconciler *reconciler, const struct admission *admission,
                           const struct doc *before, const struct doc *after);
void metrics_scrape_kueue(struct reconciler *reconciler, struct scrape *scrape);

/* shadow.h - holds what a reconciler decides against what another scheduler then does.
 *
 * Its intents are never fetched, so a decision stays as if its write were under way: a placed pod
 * keeps its room until the cluster shows it bound, wherever that is. One that does not come true
 * lapses after a while and is made afresh, so that the state cannot drift from the truth. Before
 * the other's deed is applied, all is decided that can be. So each is judged on the state that led
 * to it, however quick the other was.
 *
 *     allot         the other, within the grace     outcome
 *     starts it     starts it                       agreed, or placed elsewhere
 *                   nothing                         started earlier
 *     evicts it     stops it, by whatever means     agreed
 *                   nothing                         evicted
 *     nothing       starts it                       kept waiting
 *                   says that it preempts it        not evicted
 *
 * Each call does nothing unless the options gave a report. */
#pragma once

#include "reconcile/store.h"

struct decision;
/* Of one pod or Workload, and freed with it. */
struct shadow_case;

/* Once the rest of the reconciler has followed it. */
void shadow_note_decision(struct reconciler *reconciler, const struct decision *decision);
/* Before an object is put, or with `removed` before it is removed. */
void shadow_foresee(struct reconciler *reconciler, const struct kind *kind, const struct doc *doc,
                    bool removed);
void shadow_case_free(struct reconciler *reconciler, struct shadow_case *shadow);

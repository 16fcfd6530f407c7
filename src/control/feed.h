/* feed.h - keeps a reconciler in step with the cluster: one list and watch for each kind. */
#pragma once

#include "kube/kube.h"
#include "reconcile/reconciler.h"

struct feed;

/* Borrows the client and the reconciler. With `once`, every kind is listed and none is watched. */
struct feed *feed_new(struct kube *kube, struct reconciler *reconciler,
                      const char *system_namespace, bool once);
void feed_free(struct feed *feed);
DEFINE_AUTO(feed)

/* Fills another reconciler from now on, from lists that show all that is stored by now. */
void feed_start_over(struct feed *feed, struct reconciler *reconciler);
/* Applies any message but a reply. */
void feed_apply(struct feed *feed, const struct kube_message *message);
/* Has a write to a workload go to the version of its kind that the cluster serves. */
void feed_address(const struct feed *feed, struct intent *intent);
/* Whether every kind has had its first list. */
bool feed_loaded(const struct feed *feed);
/* Whether that is so, and no list that decisions rest on is half applied. */
bool feed_consistent(const struct feed *feed);

/* Since when, on the steady clock, pods or nodes could not be followed; or NEVER. */
int64_t feed_failing_since_ms(const struct feed *feed);

/* Fills the reconciler with what the cluster has now. */
bool feed_load_once(struct kube *kube, struct reconciler *reconciler, const char *system_namespace,
                    struct error *err);

/* feed.h - keeps the shards in step with the cluster: one list and watch for each kind. */
#pragma once

#include "kube/kube.h"
#include "reconcile/shards/shards.h"

struct feed;

/* Borrows all. With `once`, every kind is listed and none is watched. */
struct feed *feed_new(struct kube *kube, struct shards *shards, const char *system_namespace,
                      bool once);
void feed_free(struct feed *feed);
DEFINE_AUTO(feed)

/* Has every kind listed again, by lists that show all that is stored by now. */
void feed_start_over(struct feed *feed);
/* After applying messages: follows the SchedulingShards, and starts over if the pools have changed.
 * Returns whether it did. */
bool feed_regroup(struct feed *feed);
/* Applies any message but a reply. */
void feed_apply(struct feed *feed, const struct kube_message *message);
/* Has a write to a workload go to the version of its kind that the cluster serves. */
void feed_address(const struct feed *feed, struct intent *intent);
/* Whether every kind has had its first list. */
bool feed_loaded(const struct feed *feed);
/* Whether that is so, and no list that decisions rest on is half applied. */
bool feed_consistent(const struct feed *feed);

/* Since when, on the steady clock, a kind that all work needs could not be followed; or NEVER. */
int64_t feed_failing_since_ms(const struct feed *feed);

/* Fills the shards with what the cluster has now. */
bool feed_load_once(struct kube *kube, struct shards *shards, const char *system_namespace,
                    struct error *err);

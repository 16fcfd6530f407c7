/* shards.h - one reconciler for each node pool that a SchedulingShard serves, and the default one.
 *
 * Objects go to all of them. A round is as for one reconciler, but for this: after putting objects
 * call shards_regroup, and before deciding shards_hand_over. */
#pragma once

#include "reconcile/reconciler.h"

struct shards;

struct shard {
    char *pool; /* NULL for the default one */
    struct reconciler *reconciler;
    bool served;   /* if not, it only finishes what it began */
    bool deciding; /* this process alone does, for that pool; else its reconciler is passive */
    bool started;  /* no other has anything under way in its pool any more */
    void *owner;   /* the caller's. The shard stays while this is set. */

    /* See handover.h. */
    int64_t needed[KIND_FIRST_OWNER];
    bool asking;
};

/* With `only`, no pool is served but those of the SchedulingShards that it names, separated by
 * commas; "default" needs no such object. New shards are `deciding` unless the options say
 * `passive`. */
struct shards *shards_new(const struct reconciler_options *options, const char *only);
void shards_free(struct shards *shards);
DEFINE_AUTO(shards)

/* The default pool comes first, and the others by name. */
size_t shards_count(const struct shards *shards);
struct shard *shards_at(const struct shards *shards, size_t index);
#define SHARD_EACH(each, shards)                                                                   \
    for (struct shard *const *each##_at = shards_all(shards), *each; (each = *each##_at);          \
         each##_at++)
/* Ends in NULL. */
struct shard *const *shards_all(const struct shards *shards);
/* Whether it is no longer served, and has nothing under way. */
bool shard_is_finished(const struct shard *shard);
/* The SchedulingShard that governs the pool, or NULL. */
const char *shards_name_of(const struct shards *shards, const char *pool);

/* As for one reconciler. */
void shards_set_time(struct shards *shards, int64_t now_ms);
void shards_put(struct shards *shards, const struct kind *kind, const struct doc *object);
void shards_remove(struct shards *shards, const struct kind *kind, const struct doc *object);
void shards_list_begin(struct shards *shards, const struct kind *kind);
/* `version` is the list's resourceVersion, or NULL. */
void shards_list_end(struct shards *shards, const struct kind *kind, bool served,
                     const char *version);

/* Follows the SchedulingShards and the pool label. Returns true if the pools have changed: every
 * kind must then be listed again before anything is decided. */
bool shards_regroup(struct shards *shards);
/* Gives the shard a new reconciler, which is empty until every kind has been listed again. The
 * intents of the old one must all have come back. */
void shards_reset(struct shards *shards, struct shard *shard, bool deciding);

/* For a caller that has no other process beside it and takes the shards in turn. Each is as for one
 * reconciler, and `steps` are for each shard. */
bool shards_decide(struct shards *shards, size_t steps);
struct intent *shards_next_intent(struct shards *shards, enum urgency urgency);
void shards_finish(struct intent *intent, const struct outcome *outcome);
bool shards_check(struct shards *shards, struct error *err);

int64_t shards_deadline(const struct shards *shards);
int64_t shards_next_tick(const struct shards *shards);
struct review_context *shards_take_review_context(struct shards *shards);
/* Each run is told by the shard that its work belongs to. */
bool shards_take_runs(struct shards *shards, bool census, struct run_batch *batch);

/* crew.h - the shards of the live process at work: which of them it decides for, their turns, and
 * their writes.
 *
 * Each shard has a Lease, a slice of each round and room for writes of its own, so that a busy one
 * does not stall another. In an election, every change of role brings a new reconciler, filled
 * from new lists. So a leader has seen all that the last one wrote, and nothing outlives the term
 * in which it was decided. */
#pragma once

#include "control/election.h"
#include "control/feed.h"

struct crew;

/* Borrows all. `election` is NULL to decide without Leases. With `default_pool_only`, the other
 * pools are followed but left to other processes. */
struct crew *crew_new(struct kube *kube, struct shards *shards, struct feed *feed,
                      struct election *election, bool default_pool_only);
void crew_free(struct crew *crew);

/* From now on it contends for the Leases of its shards. */
void crew_stand_for_election(struct crew *crew);
/* Follows the shards and the election. Returns whether a reconciler was replaced. */
bool crew_follow_roles(struct crew *crew);
/* The term for which the shard's reconciler was made, or 0. */
uint64_t crew_term(const struct shard *shard);
/* Whether some pool that it contends for has neither been taken nor seen in another's hands. */
bool crew_awaits_election(const struct crew *crew);

/* For a consistent feed. Gives each shard a turn. Returns whether all have decided all there is. */
bool crew_decide(struct crew *crew);
/* The same question, without a turn. */
bool crew_is_settled(struct crew *crew);
/* When it next needs a turn though nothing changes, or NEVER. */
int64_t crew_deadline(const struct crew *crew, int64_t now_ms);

void crew_send(struct crew *crew, bool decisions_only);
void crew_hear_reply(struct crew *crew, const struct kube_message *reply, int64_t now_ms);
bool crew_has_decisions_out(const struct crew *crew);

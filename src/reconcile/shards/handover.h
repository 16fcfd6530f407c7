/* handover.h - how a node, a workload or a ClusterQueue passes from one pool to another, so that it
 * never has two deciders.
 *
 * The shard that loses it finishes the writes that it has begun. The shard that gains it waits
 * until every other shard has
 *
 *     1. seen the change, and
 *     2. nothing under way for what is no longer its own, and until
 *     3. it has itself seen all that the others wrote before.
 *
 * A shard that meets the second says so in a note, which gives the resourceVersions for the first
 * and the third. Between processes a note travels on the shard's Lease. A shard that starts to
 * decide waits in the same way, since it cannot know what has just changed hands. */
#pragma once

#include "base/text.h"
#include "reconcile/shards/shards.h"

struct handover_note {
    int64_t versions[KIND_FIRST_OWNER];
};

/* False while the shard has yet to let go of something; its last note then stays true. The shards
 * must be loaded. */
bool handover_note_of(struct shards *shards, const struct shard *shard, struct handover_note *note);
void handover_note_write(struct text *out, const struct handover_note *note);
/* One that is missing, malformed or of a later format says that nothing has been seen. */
struct handover_note handover_note_read(const char *text);

/* Starts the shards and welcomes the arrivals that need wait no longer. `notes` are those of the
 * other processes that decide for a pool now. Returns whether any shard has more to do for it. */
bool shards_hand_over(struct shards *shards, const struct handover_note *notes, size_t count);
/* Whether any shard has to hear from the others. */
bool shards_await_hand_over(const struct shards *shards);

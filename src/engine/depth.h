/* depth.h - how far down its queue's order an action looks.
 *
 * A workload is within depth N while fewer than N waiting workloads of its lane go before it. So
 * with depth 1 a queue is strictly first in, first out, and what cannot start blocks the rest.
 * Mending a broken gang, and the pods of admitted work, know no depth. Nothing is kept unless the
 * policy sets one. */
#pragma once

#include "engine/bid.h"
#include "engine/policy.h"

/* For a bid that has just joined or left its line. */
void depth_join(struct engine *engine, struct bid *bid);
void depth_leave(struct engine *engine, struct bid *bid);
/* For when the policy has changed. */
void depth_reset(struct engine *engine);

/* What may not be allocated is not worth any other action either. O(the depth). */
bool depth_allows(const struct engine *engine, const struct bid *bid, enum depth_of action);

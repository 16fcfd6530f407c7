/* fit.h - nodes for several pods at once, within a scope.
 *
 * Pods of one shape are placed greedily, which is optimal for them. Unlike pods can take each
 * other's room, and pods with rules can stand in their own way, so three things are tried in turn:
 *
 *   1. greedily, with a shape that found no node going first the next time;
 *   2. for pods that must lie together, the same within each of their domains;
 *   3. a depth-first search, bounded in steps, that tries only one of several alike nodes.
 *
 * Two nodes of 8 GPUs hold two pods of 2 and four of 3 only as 2 + 3 + 3 each.  */
#pragma once

#include "engine/attempt.h"

/* On failure the attempt holds the pods that did fit in a greedy try, and its plan says why. */
bool fit_parts(struct attempt *attempt, const struct bid_part *parts, size_t count,
               const struct scope *scope);

/* order.h - who goes next.
 *
 * From the top down, the best of each set of siblings is chosen. A queue is judged with the first
 * request in its subtree, and the first difference decides:
 *
 *  1. not over its fair share in every meter;
 *  2. within its quota, the request included;
 *  3. mends a broken gang;
 *  4. within its entitlement, which is min(limit, max(quota, share)), the request included;
 *  5. higher priority;
 *  6. holds nothing that it has no entitlement to;
 *  7. beyond its entitlement, and with history: lower past use for its weight;
 *  8. lower dominant share, the largest of held / entitlement, with the request, then without;
 *  9. smaller entitlement; older; name.
 *
 * So whatever has the right to evict some work also goes before it.
 * Within a lane: higher priority; broken, below its minimum, at it, above it; older; name. */
#pragma once

#include "engine/queue.h"

struct bid;
struct pod;

/* Has the queue's place among its siblings worked out again. */
void order_touch(struct engine *engine, struct queue *queue);
/* Afterwards `engine->top.next` is the line to try, or NULL. */
void order_settle(struct engine *engine);

bool order_pod_before(const struct pod *a, const struct pod *b);

/* The orders of the engine's heaps. */
bool order_deeper(const struct heap_slot *a, const struct heap_slot *b);
bool order_queue_before(const struct heap_slot *a, const struct heap_slot *b);
bool order_line_before(const struct heap_slot *a, const struct heap_slot *b);
bool order_bid_before(const struct heap_slot *a, const struct heap_slot *b);
bool order_waiting_pod_before(const struct heap_slot *left, const struct heap_slot *right);
bool order_evictable_before(const struct heap_slot *a, const struct heap_slot *b);
bool order_leaver_before(const struct heap_slot *a, const struct heap_slot *b);
/* For qsort, of pointers to bids. */
int order_compare_bids(const void *a, const void *b);

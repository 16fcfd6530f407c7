/* scout.h - choosing victims: the cheapest set on one node, and the cheapest node.
 *
 * On a node, a depth-first search tries the cheapest pods first, and stops when a set frees just
 * what is lacking or its steps run out. Across nodes, a scout keeps a heap of what each cost when
 * it was last searched, or until then of the least that it could cost. Costs seldom fall as victims
 * are taken, so only the top is searched, and n claims cost O(n log nodes) after the first. */
#pragma once

#include "engine/attempt.h"
#include "engine/victims.h"

struct lead {
    struct node *node;
    struct cost cost;
    struct heap_slot slot;
};

/* Zeroed, it has seen nothing. */
struct scout {
    const struct shape *shape;
    struct lead *leads;
    struct heap heap;
    const struct scope *scope; /* that it keeps to, or NULL */
};

/* Books the part's pods, and takes victims for each that finds no room. For the first of those, the
 * `skipped` cheapest nodes are passed over. */
bool scout_clear_part(struct scout *scout, struct victims *victims, struct attempt *attempt,
                      struct bid_part part, size_t skipped);
void scout_release(struct scout *scout);

/* Takes victims until the claimant's queues will have room for its request. */
bool scout_clear_queues(struct victims *victims);

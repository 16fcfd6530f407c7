/* scout.h - choosing victims: the cheapest set on one node, and the cheapest node.
 *
 * On a node, a depth-first search tries the cheapest pods first, and stops when a set frees just
 * what is lacking or its steps run out. Across nodes, a scout keeps a heap of what each cost when
 * it was last looked at. Costs seldom fall as victims are taken, so only the top is looked at
 * again, and n claims cost O(n log nodes) after the first. */
#pragma once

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
};

/* Takes victims so that some node will have room for the shape, and returns it; or NULL. The
 * `skipped` cheapest nodes are passed over. */
struct node *scout_clear_node(struct scout *scout, struct victims *victims,
                              const struct shape *shape, size_t skipped);
void scout_release(struct scout *scout);

/* Takes victims until the claimant's queues will have room for its request. */
bool scout_clear_queues(struct victims *victims);

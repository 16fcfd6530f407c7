/* pick.h - the best node for one pod.
 *
 * Among the nodes that take it, the first difference decides: fewer soft taints; more weight of its
 * preferences and of the pods that it leans toward; thinner company; the least loss of worth
 * (packing.h) or, under binpack, a device that is open already; and last the index's order. Where
 * only the last two can differ, the index answers without trying every node. */
#pragma once

#include "engine/workload.h"

/* Some of the present nodes. A NULL scope is all of them. */
struct scope {
    struct node **nodes;
    size_t count;
    const struct topology *topology; /* whose order they are in, or NULL */
};

/* Its node is NULL if none takes the shape. */
struct spot pick_spot(struct engine *engine, struct shape *shape, enum view view,
                      const struct scope *scope);
/* The same by visiting every node, with no index. */
struct spot pick_by_visiting(struct engine *engine, struct shape *shape, enum view view,
                             const struct scope *scope);
/* On a node that takes the shape, with the devices that the strategy likes best. */
struct spot pick_on(struct engine *engine, struct shape *shape, enum view view, struct node *node);
/* Whether some node takes the shape now that may not have when the accounts were last settled. */
bool pick_has_gained(struct engine *engine, struct shape *shape);

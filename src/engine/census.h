/* census.h - what all the nodes say to a pod that none takes.
 *
 * Most nodes refuse for a cause that does not depend on the pod's CPU or memory: its constraint, or
 * its GPUs. That part is counted once for all pods that agree in those, and kept with the
 * constraint until any node changes. So a backlog of unlike pods in a full cluster costs
 * O(nodes + pods) to explain, not their product. */
#pragma once

#include "engine/reason.h"

/* Adds each node's refusal to the reason. */
void census_count_refusals(struct engine *engine, const struct shape *shape, struct reason *reason);
/* Of one of the dimensions or, from DIMENSION_COUNT on, of the shape's named resources. */
void census_measure(struct engine *engine, const struct shape *shape, size_t resource,
                    struct supply *supply);
void censuses_release(struct constraint *constraint);

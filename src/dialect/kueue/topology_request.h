/* topology_request.h - how close together the pods of a pod set ask to be. A template's annotations
 * become the `topologyRequest` of its Workload's pod set, and that becomes the engine's wish. */
#pragma once

#include "dialect/core/meta.h"
#include "dialect/kinds/table.h"

/* NULL in *request if the set's template asks for nothing. Fails if its annotations are malformed.
 */
bool topology_request_of(struct arena *arena, const struct job_set *set, struct doc **request,
                         struct error *err);
/* For the sets of a job. A lone pod's slices may be those of its group, so its count says nothing.
 */
bool topology_requests_check(struct arena *arena, const struct job_sets *sets, bool of_pod,
                             struct error *err);

/* For a pod set of a Workload: by its request or, if it has none, by its annotations. Zeroes *wish
 * if it fails. */
bool pod_set_read_wish(struct arena *arena, const struct doc *set, struct set_wish *wish,
                       struct error *err);
/* A pod's place in its pod set, from 0; or NO_INDEX. `set` may be NULL. */
int64_t pod_set_index_of(const struct doc *set, const struct meta *pod);

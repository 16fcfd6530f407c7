/* resource_groups.h - the quota that a ClusterQueue or a Cohort lists. */
#pragma once

#include "dialect/remarks.h"
#include "engine/quota.h"

extern const struct field resource_group_fields[], resource_quota_fields[];

/* Fills in the grants. `borrower` says whether it has a cohort, which limits need. */
void resource_groups_read(struct arena *arena, const struct doc *spec, bool borrower,
                          struct quota_spec *quota, struct remarks *remarks);

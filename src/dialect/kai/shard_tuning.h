/* shard_tuning.h - a SchedulingShard's queueDepthPerAction, args and plugins. The last two name
 * parts of KAI's process, and count where allot has the same notion. */
#pragma once

#include "dialect/kai/settings.h"

/* Remarks on whatever is wrong or has no effect. */
void shard_tuning_check(struct remarks *remarks, const struct doc *spec);
/* The spec as if what the plugins' arguments say stood in its own fields, which they replace. */
const struct doc *shard_tuning_fold(struct arena *arena, const struct doc *spec);
/* Once the rest of the spec is in the policy. */
void shard_tuning_apply(struct policy *policy, const struct doc *spec);

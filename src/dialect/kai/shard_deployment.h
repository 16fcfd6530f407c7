/* shard_deployment.h - the Deployment that runs one shard's scheduler, named and labelled as KAI's.
 *
 * Its model is a PodTemplate, which also owns it: when the model goes, so do the Deployments. */
#pragma once

#include "format/doc.h"

#define SHARD_MODEL_NAME "allot-shard"

/* kai-scheduler-<shard>. A name that no label can hold is cut, and ends in its hash. */
const char *shard_deployment_name(struct arena *arena, const char *shard);
/* `model` is the stored PodTemplate, whose first container runs `allot scheduler`. */
struct doc *shard_deployment_write(struct arena *arena, const struct doc *model, const char *shard);
/* Whether it was made from a model, and not, say, by KAI. */
bool shard_deployment_is_ours(const struct doc *deployment);

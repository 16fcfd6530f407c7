/* deployer.h - keeps a Deployment for each SchedulingShard that names a node pool, and no other.
 *
 * It applies each as dialect/kai/shard_deployment.h drafts it, and again when the model or the
 * Deployment changes. One of that name that another made is left alone. */
#pragma once

#include "kube/kube.h"

struct deployer;

/* Borrows both. */
struct deployer *deployer_new(struct kube *kube, const char *namespace);
void deployer_free(struct deployer *deployer);

/* Returns whether the message was the deployer's. */
bool deployer_apply(struct deployer *deployer, const struct kube_message *message);
/* For the leader alone; `term` is as in kube_request. Returns when to call it again though nothing
 * changes, or NEVER. */
int64_t deployer_tend(struct deployer *deployer, uint64_t term, int64_t now_ms);

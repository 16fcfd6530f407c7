/* job.h - what Kueue's labels and annotations ask of a job or a pod, by the kinds table. */
#pragma once

#include "dialect/kinds/table.h"

/* The label, or else the annotation; NULL if it has neither. */
const char *job_queue_name(const struct doc *object);
/* The annotation, or else the label; NULL if the pod is of no group. */
const char *job_pod_group_name(const struct doc *pod);
/* The Workload that it is to adopt, or NULL. */
const char *job_prebuilt_name(const struct doc *object);
/* Whether its controller is of a kind that is admitted in its place. */
bool job_has_admitted_owner(const struct doc *object);
bool job_is_suspended(const struct kind *kind, const struct doc *object);
/* `object` must be a copy that shares nothing. */
void job_set_suspended(struct arena *arena, const struct kind *kind, struct doc *object,
                       bool suspended);

/* Its pod sets, for a Pod or a kind whose row has `admission`. Fails if they, or the labels and
 * annotations that bear on admission, are malformed. The templates are the object's own nodes, or
 * made in the arena for pods that the operator adds by itself. */
bool job_read(struct arena *arena, const struct kind *kind, const struct doc *object,
              struct job_sets *sets, struct error *err);

/* Whether allot would bind such a pod once it is admitted. It does for one that names it; and, if
 * the webhook is there to hand it over, for one of the default scheduler unless that has a
 * constraint which allot does not check. Also for a template. */
bool job_pod_is_ours(const struct doc *pod, const char *scheduler_names, bool webhook);
/* Whether its owner has been scaled down past it, and will delete it. */
bool job_pod_is_condemned(const struct kind *kind, const struct doc *owner, const struct doc *pod);

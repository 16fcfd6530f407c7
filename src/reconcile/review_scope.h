/* review_scope.h - which objects wait for admission by a ClusterQueue, as far as one object and the
 * context tell. */
#pragma once

#include "reconcile/review.h"

static inline bool review_manages_kind(const struct review_context *context,
                                       const struct kind *kind)
{
    return (kind_id(kind) == KIND_POD || kind_admission(kind)) &&
           (context->managed_kinds & kind_bit(kind));
}

bool review_manages_namespace(const struct review_context *context, const char *namespace);
bool review_imposes_scheduler(const struct review_context *context, const char *namespace);
bool review_has_default_queue(const struct review_context *context, const char *namespace);

/* Whether the pod was made from a template that was admitted as part of a job. */
bool review_pod_is_admitted(const struct doc *pod);
/* Whether it is to be given the queue "default", if it names none at its creation. */
bool review_takes_default_queue(const struct review_context *context, const struct kind *kind,
                                const char *namespace, const struct doc *object);
bool review_manages(const struct review_context *context, const struct kind *kind,
                    const char *namespace, const struct doc *object);

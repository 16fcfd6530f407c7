/* review_sharing.h - what the webhook does to a pod that asks allot for part of a GPU. */
#pragma once

#include "reconcile/review.h"

/* Changes a new pod in place. */
void review_wire_gpu(struct arena *arena, const struct review_context *context, struct doc *pod,
                     const char *request_id);
/* `former` is NULL at creation. */
bool review_check_fraction(const struct review_context *context, const struct doc *pod,
                           const struct doc *former, struct error *err);

/* Conditions in CEL: that a pod asks for a fraction, and that a request sets or changes any of the
 * annotations that say which. */
const char *review_asks_for_fraction(void);
const char *review_changes_fraction(struct arena *arena);

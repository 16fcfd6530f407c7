/* admission.h - answers an AdmissionReview. */
#pragma once

#include "reconcile/review_hooks.h"

/* The AdmissionReview to send back, or NULL if `review` is none. */
struct doc *admission_answer(struct arena *arena, const struct review_context *context,
                             enum review_phase phase, const struct doc *review);

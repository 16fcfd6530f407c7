/* pause.h - how a user stops an owner's pods and later has them back, for each kind that can.
 *
 * A kind with no suspend flag is scaled to zero, and keeps its size in an annotation:
 * {"version": 1, "replicas": N}. */
#pragma once

#include "dialect/kinds/table.h"

#define PAUSED_SIZE_ANNOTATION "allot.scheduler/suspended"

bool pause_is_on(const struct kind *kind, const struct doc *object);
/* A merge patch, or NULL if it cannot be paused without harm. */
struct doc *pause_write(struct arena *arena, const struct kind *kind, const struct doc *object,
                        bool paused, int64_t now_ms);

/* defaults.h - what the API server adds to a pod, and a template therefore lacks. Both edit a
 * pod's spec that shares nothing. */
#pragma once

#include "base/error.h"
#include "format/doc.h"

/* Fills in the LimitRange's defaults. Fails if a container is outside its bounds. */
bool defaults_of_limit_range(struct arena *arena, struct doc *spec, const struct doc *range,
                             struct error *err);
/* Adds its overhead, node selector and tolerations. */
void defaults_of_runtime_class(struct arena *arena, struct doc *spec, const struct doc *class);
/* Fails if a container's request is above its limit. */
bool defaults_check_requests(const struct doc *spec, struct error *err);

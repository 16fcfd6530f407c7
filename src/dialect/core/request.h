/* request.h - resource lists, converted once into the engine's units.
 *
 * A bad amount is an error, but a result is given all the same, with what is too large at the
 * maximum: a pod that someone else has bound must still be charged to its node. */
#pragma once

#include "engine/resources.h"
#include "format/doc.h"

/* In one pod. */
enum {
    REQUEST_MAX_NAMES = 64
};

/* What a pod takes of its node, with init containers, sidecars, pod-level resources, overhead and
 * a resize under way. Limits stand in for missing requests, as the API server would have it. */
bool request_of_pod(struct arena *arena, const struct doc *pod, struct resources *request,
                    struct error *err);
/* What a node's allocatable list offers. Bad amounts offer nothing. */
bool request_read_capacity(struct arena *arena, const struct doc *list, struct resources *capacity,
                           struct error *err);

static inline bool container_is_sidecar(const struct doc *container)
{
    return str_equal(doc_string(container, "restartPolicy"), "Always");
}

/* The compute slices of the MIG instance that a resource names; 0 for any other resource. */
int64_t request_mig_slices(const char *name);
bool request_has_mig(const struct resources *resources);

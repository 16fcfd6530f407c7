/* fraction.h - a pod's request for part of a GPU, and what a node offers to such requests. */
#pragma once

#include "engine/shape.h"
#include "format/doc.h"

#define FRACTION_ANNOTATION "gpu-fraction"
#define FRACTION_MEMORY_ANNOTATION "gpu-memory"
#define FRACTION_DEVICES_ANNOTATION "gpu-fraction-num-devices"
#define FRACTION_CONTAINER_ANNOTATION "gpu-fraction-container-name"
#define FRACTION_MPS_ANNOTATION "mps"

#define FRACTIONS_ARE_OFF                                                                          \
    "it asks for part of a GPU, but GPU sharing is turned off by the setting gpuSharing.enabled"
#define FRACTIONS_NEED_QUEUE                                                                       \
    "it asks for part of a GPU, which a ClusterQueue cannot count; submit it to a Queue instead"

/* Of a pod or a template; soundly or not. */
bool fraction_is_asked(const struct doc *pod);
/* Judges all that its annotations ask of GPUs. Leaves *fraction zeroed if it asks for none, or on
 * failure. */
bool fraction_read(const struct doc *pod, struct fraction *fraction, struct error *err);

struct gpu_container {
    struct doc *doc;
    size_t index;
    bool init;
};

/* The container that is to get the GPU. Fails if the pod names one that it does not have. */
bool fraction_container(const struct doc *pod, struct gpu_container *container, struct error *err);

struct device_spec fraction_read_devices(const struct pairs *node_labels,
                                         const struct resources *capacity);

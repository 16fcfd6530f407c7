/* gpu_reservation.h - the pod that holds one shared GPU, and the labels that tie others to it.
 *
 * Only the kubelet knows physical devices. So a shared GPU goes by a made-up name, its group. A
 * reservation pod asks the kubelet for a whole GPU, and reports which one it got. */
#pragma once

#include "dialect/core/writes.h"
#include "dialect/kinds/table.h"

#define GPU_RESERVATION_NAMESPACE "kai-resource-reservation"
#define GPU_RESERVATION_COMMAND "reserve-gpu"
#define POD_NAME_VARIABLE "POD_NAME"
#define POD_NAMESPACE_VARIABLE "POD_NAMESPACE"
#define POD_UID_VARIABLE "POD_UID"

#define GPU_GROUP_LABEL "runai-gpu-group"
#define GPU_REPORT_ANNOTATION "run.ai/reserve_for_gpu_index"
#define GPU_DEVICES_ANNOTATION "allot.scheduler/gpus"

/* Borrows from the document. */
struct gpu_reservation {
    const char *group, *node;
    const char *device; /* that it reported, or NULL */
    const char *wanted; /* the device that it was made to win back, or NULL */
    bool made_by_allot;
    bool ended;          /* it holds no device any more, or soon will not */
    bool failing;        /* its container has exited with an error */
    const char *trouble; /* what the kubelet says is wrong with it, or NULL */
};

/* False for any other pod. */
bool gpu_reservation_read(const struct doc *pod, struct gpu_reservation *reservation);

struct gpu_reservation_order {
    const char *name, *group, *node, *image;
    const char *runtime_class, *wanted; /* or NULL */
};

/* Shaped like a UUID. */
const char *gpu_group_name(struct arena *arena, uint64_t seed);
/* `serial` tells apart the pods that are made for one group. */
const char *gpu_reservation_name(struct arena *arena, const char *node, const char *group,
                                 uint64_t serial);
struct doc *gpu_reservation_write(struct arena *arena, const struct gpu_reservation_order *order);
/* The merge patch by which it reports its device. `uid` may be NULL. */
struct doc *gpu_reservation_report(struct arena *arena, const char *uid, const char *device);

enum {
    GPU_RESERVATION_PREREQUISITES = 4
};

/* What reservation pods need, as in deploy/gpu-sharing.yaml: their namespace, their account and
 * its one right. But for the namespace, allot does not read these kinds. */
struct doc *gpu_reservation_prerequisite(struct arena *arena, size_t index,
                                         const struct kind **kind);

struct gpu_groups {
    const char **names;
    size_t count;
};

bool gpu_is_group_label(const char *key);
/* The groups that a pod's labels name, each once. */
struct gpu_groups gpu_groups_read(struct arena *arena, const struct doc *pod);
/* The labels for a merge patch that leaves a pod in exactly these groups. */
struct doc *gpu_groups_write(struct arena *arena, struct gpu_groups groups,
                             const struct pairs *present_labels);

/* The device of each group, kept on a bound pod for when its reservation is lost. */
void gpu_devices_write(struct arena *arena, struct doc *annotations, struct gpu_groups groups,
                       const char *const *devices);
/* NULL if the pod does not say. */
const char *gpu_devices_read(struct arena *arena, const struct doc *pod, const char *group);

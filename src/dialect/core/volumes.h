/* volumes.h - claims, volumes and storage classes. Results are copied into the arena. */
#pragma once

#include "engine/storage.h"
#include "format/doc.h"

#define ZONE_LABEL "topology.kubernetes.io/zone"
#define SELECTED_NODE_ANNOTATION "volume.kubernetes.io/selected-node"
#define BIND_COMPLETED_ANNOTATION "pv.kubernetes.io/bind-completed"
#define BOUND_BY_CONTROLLER_ANNOTATION "pv.kubernetes.io/bound-by-controller"

enum access_mode {
    ACCESS_ONE_NODE = 1,
    ACCESS_MANY_READERS = 2,
    ACCESS_MANY_WRITERS = 4,
    ACCESS_ONE_POD = 8,
};

/* What a claim asks for, or a volume has. */
struct volume_terms {
    const char *class_name; /* "" for none; NULL if it leaves that to the default */
    int64_t bytes;
    uint64_t form; /* its volume mode and attributes class */
    unsigned modes;
    const char *problem; /* or NULL */
};

struct claim_reading {
    struct volume_terms terms;
    struct selector labels;
    const char *volume_name, *selected_node, *owner_uid; /* or NULL */
    bool bound, lost, deleting;
};

struct volume_reading {
    struct volume_terms terms;
    struct node_choice reach;
    const struct node_choice *zones; /* that its labels name */
    size_t zone_count;
    struct mount mount;                                   /* no driver if it is not attached */
    const char *claim_namespace, *claim_name, *claim_uid; /* or NULL */
    bool available, spent;                                /* spent: it will serve no new claim */
};

struct class_reading {
    const char *driver; /* that makes its volumes, or NULL */
    struct node_choice topologies;
    bool waits_for_pod, is_default;
    int64_t age;
};

/* An entry of a pod's spec.volumes that bears on its placement. */
struct pod_volume {
    const char *claim; /* or NULL */
    bool ephemeral;
    const struct doc *template; /* of an ephemeral claim, while there is no pod; borrowed */

    /* A disk that is named in place. */
    struct mount mount; /* no driver if it is not counted */
    const char *disk;   /* by which pods on a node conflict, or NULL */
    bool read_only;     /* then only with those that write */
};

enum {
    MOST_POD_VOLUMES = 1000
};

struct pod_volumes {
    struct pod_volume *items;
    size_t count;
    bool too_many; /* then none is read */
};

/* Cheap, and allocates nothing. */
bool pod_has_volumes(const struct doc *spec);
/* `pod_name` is NULL for a template. */
struct pod_volumes pod_read_volumes(struct arena *arena, const struct doc *spec,
                                    const char *pod_name);

struct claim_reading claim_read(struct arena *arena, const struct doc *claim);
struct volume_reading volume_read(struct arena *arena, const struct doc *volume);
struct class_reading class_read(struct arena *arena, const struct doc *storage_class);
/* The largest volume that a CSIStorageCapacity can make; -1 if it does not say. */
int64_t capacity_read_bytes(const struct doc *capacity);

/* Whether the volume is large enough for the claim, and of its form. */
bool volume_can_hold(const struct volume_terms *volume, const struct volume_terms *claim);

/* volumes.h - what the rest of the reconciler needs of volumes.
 *
 *     claim --bound--------------> its volume's nodes
 *           --waits for a pod----> a want, met on the node by a free volume or by provisioning;
 *           --anything else------> the pod waits     the Binding then waits until it is bound
 *
 * A pod without such volumes has no record here. */
#pragma once

#include "engine/shape.h"
#include "reconcile/store.h"

struct admission;
struct hold;
struct pod_entry;
struct volume_user;

struct volumes_state {
    struct map earmarks;      /* volumes, by the UID or else the key of the claim that they name */
    struct map driver_labels; /* by the driver's name */
    struct list users, stale_users, stale_attachments;
};

extern const struct keeper claim_keeper, volume_keeper, storage_class_keeper, csi_node_keeper,
    driver_keeper, capacity_keeper, attachment_keeper;
extern const struct preparer volume_preparer;

/* `doc` is NULL for a pod that is gone. */
void volumes_observe_pod(struct reconciler *reconciler, struct pod_entry *entry,
                         const struct doc *doc);
/* Has the admission looked at again when the volumes of these pod sets change. NULL ends that. */
void volumes_observe_admission(struct reconciler *reconciler, struct admission *admission,
                               const struct doc *pod_sets);
void volumes_note_listed(struct reconciler *reconciler, const struct kind *kind);
void volumes_settle(struct reconciler *reconciler);

/* A kind of storage that has not been listed, for want of the right; or NULL. */
const struct kind *volumes_unread_kind(const struct reconciler *reconciler);
/* Why its volumes keep the pod from every node, or NULL. */
const struct hold *volumes_hold(const struct pod_entry *entry);

/* Adds what the pod's volumes need of a node, and returns whether it has any. The spec then borrows
 * from the arena and the store. */
bool volumes_shape_pod(struct reconciler *reconciler, struct arena *arena,
                       const struct pod_entry *entry, struct shape_spec *spec);
/* The same for the pods that a template will make. Adds nothing, and returns false, if their nodes
 * cannot be known yet. */
bool volumes_shape_template(struct reconciler *reconciler, struct arena *arena,
                            const char *namespace, const struct doc *pod, struct shape_spec *spec);

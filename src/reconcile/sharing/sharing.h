/* sharing.h - fractions on real nodes, as the rest of the reconciler sees them.
 *
 * The engine puts a fraction on numbered slots of a node. Here each slot in use gets a group name
 * and a reservation pod, which wins a physical GPU from the kubelet and reports it. A placed pod
 * then gets its labels and its ConfigMaps, and only then its Binding.
 *
 * Nothing is stored beyond those objects. A bound pod's labels say which groups it is in. All that
 * was done for a pod that is not bound may be lost: it is done again, and a reservation that nobody
 * uses is deleted. */
#pragma once

#include "engine/shape.h"
#include "reconcile/chore.h"

struct managed_pod;
struct pod_entry;

struct sharing_state {
    struct map hosts; /* by node name */
    struct list stale_hosts;
    char *default_image;
    bool serves_kai; /* KAI's pods are allot's, and so are the reservations that KAI made */

    /* prerequisites.c */
    struct chore preparing;
    size_t next_prerequisite;
    int64_t prepare_again_ms;
};

extern const struct preparer device_preparer;

void sharing_init(struct reconciler *reconciler, const char *default_image);
/* Once every pod has gone and that has been settled. */
void sharing_release(struct reconciler *reconciler);
void sharing_settle(struct reconciler *reconciler);
/* For a node that came, changed or went. */
void sharing_review_node(struct reconciler *reconciler, const struct node *node);

/* For every pod that is not managed; `doc` is NULL for one that is gone. Returns whether it is a
 * reservation, which is booked here and nowhere else. */
bool reservation_observe(struct reconciler *reconciler, struct pod_entry *entry,
                         const struct doc *doc);

/* For any other pod. Gives the fraction that it counts as having, and fails if what it asks for is
 * invalid. */
bool sharer_observe(struct reconciler *reconciler, struct pod_entry *entry, const struct doc *doc,
                    struct fraction *fraction, struct error *err);
void sharer_forget(struct reconciler *reconciler, struct pod_entry *entry);
/* Sets or clears the pod's `unshared`. */
void sharer_review(const struct reconciler *reconciler, struct managed_pod *pod);
/* Adds what it has learned of nodes, and returns whether there was anything. */
bool sharer_shape(struct arena *arena, const struct pod_entry *entry, struct shape_spec *spec);
/* The shape on the devices that the pod's labels name; if they name none, the shape itself. */
struct shape *sharer_land(const struct pod_entry *entry, struct shape *shape);
/* Adds to the annotations of its Binding. */
void sharer_annotate(struct reconciler *reconciler, const struct managed_pod *pod,
                     struct doc *annotations);
/* For a pod that has just been bound. */
void sharer_announce(struct reconciler *reconciler, const struct managed_pod *pod);
/* What to call an open slot: a number below the node's count of GPUs. */
uint16_t sharing_device_number(const struct reconciler *reconciler, const struct node *node,
                               uint16_t slot);
/* The runtime class for pods that are to see a GPU, or NULL. */
const char *sharing_runtime_class(const struct reconciler *reconciler);

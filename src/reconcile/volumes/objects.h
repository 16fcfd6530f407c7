/* objects.h - the stored objects of storage, and who uses them; for the files of this folder. */
#pragma once

#include "dialect/core/volumes.h"
#include "reconcile/state.h"

struct claim_entry {
    struct object object;
    struct arena arena;
    struct claim_reading reading;
    struct claim_errand *errand;   /* what allot has yet to write for it, or NULL */
    struct claim_setback *setback; /* where provisioning has failed, or NULL */
};

struct volume_entry {
    struct object object;
    struct arena arena;
    struct volume_reading reading;
    struct pairs *labels;           /* only while it is available */
    const char *earmark;            /* its key among the earmarks, or NULL */
    struct disk *disk;              /* while it is on offer */
    struct claim_entry *chosen_for; /* until that is written */
};

struct class_entry {
    struct object object;
    struct arena arena;
    struct class_reading reading;
};

struct driver_entry {
    struct object object;
    bool reports_capacity;
};

/* The volumes of a pod, or of an admission's templates, and its interest in their objects. */
struct volume_user {
    struct pod_entry *pod; /* one of these two */
    struct admission *admission;
    const char *namespace;
    uint64_t hash;
    struct arena arena;
    struct pod_volumes volumes;
    struct volume_interest *interests; /* parallel to them */
    struct hold hold;                  /* why the pod cannot be placed */
    struct link listed, stale;

    bool preparing;
    struct chore time_out;
};

/* objects.c */

struct claim_entry *claim_find(const struct reconciler *reconciler, const char *namespace,
                               const char *name);
/* The volume that the claim is bound to, or is about to be; or NULL. */
struct volume_entry *claim_volume(const struct reconciler *reconciler,
                                  const struct claim_entry *claim);
void claim_notify(struct reconciler *reconciler, const struct claim_entry *claim);
/* Offers it to the engine if it is free, and else withdraws it. */
void volume_reoffer(struct reconciler *reconciler, struct volume_entry *volume);

/* attachments.c */

/* The labels by which a driver tells where its volumes lie, as the CSINodes report them. */
struct driver_labels {
    char *driver;
    size_t nodes;
    VEC(char *) keys;
};

void attachments_settle(struct reconciler *reconciler);

/* users.c */

void users_touch_all(struct reconciler *reconciler);
bool users_share_claim(const struct reconciler *reconciler, const char *namespace,
                       const char *name);

/* needs.c */

/* Why no controller will make that claim of a pod usable, or NULL. Uses the scratch arena, as the
 * next does. */
const char *needs_claim_fault(struct reconciler *reconciler, const struct volume_user *user,
                              const struct pod_volume *volume);
/* What keeps a pod from every node, or NULL. */
const char *needs_obstacle(struct reconciler *reconciler, const struct volume_user *user);
/* The wants of the claims that nothing has been chosen for, and in `claims` whose each is. */
struct storage_spec needs_open_wants(struct reconciler *reconciler, struct arena *arena,
                                     const struct volume_user *user, struct claim_entry ***claims);

/* claims.c */

/* The node on which its volume is being made, or NULL. */
const char *claim_node(const struct claim_entry *claim);
/* The volume that allot has chosen for it and has yet to mark, or NULL. */
struct volume_entry *claim_chosen_volume(const struct claim_entry *claim);
/* The nodes on which provisioning has not just failed; false if it has failed on none. */
bool claim_untried_nodes(struct arena *arena, const struct claim_entry *claim,
                         struct node_choice *choice);
/* Has the claim marked for that volume or, if it is NULL, for provisioning on that node. */
void claim_choose(struct reconciler *reconciler, struct claim_entry *claim,
                  struct volume_entry *volume, const char *node);
/* Why the last choice came to nothing, or NULL. */
const char *claim_write_failure(const struct claim_entry *claim);
/* For a claim that was just read again. `former_node` is what it had selected before, or NULL. */
void claim_observe(struct reconciler *reconciler, struct claim_entry *claim,
                   const char *former_node);
void claim_drop_choice(struct reconciler *reconciler, struct claim_entry *claim);
/* The same, unless it is being written. */
void claim_withdraw_choice(struct reconciler *reconciler, struct claim_entry *claim);
void claim_forget(struct reconciler *reconciler, struct claim_entry *claim);

/* preparing.c */

/* For a pod that holds its node and waits for its claims, when one of them has changed. */
void preparing_review(struct reconciler *reconciler, struct volume_user *user);

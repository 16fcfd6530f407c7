/* attachments.h - how many volumes each driver may attach to a node, and which it has.
 *
 * A volume counts once, however many pods mount it. One that is attached though no pod mounts it is
 * on its way out, like a leaving pod: it counts now but not soon, unless it is stuck. */
#pragma once

#include "engine/storage.h"

struct attach_limit {
    const char *driver;
    int64_t count;
};

/* Part of a node. Zeroed, it is empty. Its drivers are interned. */
struct attachments {
    VEC(struct attach_limit) limits;
    VEC(struct attachment) volumes;
};

/* Replaces the node's limits. The caller holds the node until it has set none. */
void attachments_set_limits(struct engine *engine, struct node *node,
                            const struct attach_limit *limits, size_t count);
/* Counts (1) or uncounts (-1) a volume that the cluster says is attached. The caller holds the node
 * meanwhile. */
void attachments_count_attached(struct engine *engine, struct node *node, struct mount mount,
                                bool stuck, int sign);

/* For node.c. `booking` is an enum booking. */
void attachments_book(struct engine *engine, struct node *node, const struct storage *storage,
                      int booking, int sign);
bool attachments_suffice(const struct node *node, const struct storage *storage, enum view view);
/* How many mounts are booked. */
int64_t attachments_booked(const struct node *node, int booking);

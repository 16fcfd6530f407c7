/* disks.h - where the volumes that pods want can come from: free disks, and capacity to make more.
 *
 * Booking a pod takes the smallest disk that suits each of its wants, so no trial, promise or seat
 * counts on a disk that another has. Capacity is only compared, never used up: its owner reports it
 * anew. Offers of one pool that reach the same nodes form a *depot*, and each node lists the depots
 * that reach it, so a check looks at no disk of another node. */
#pragma once

#include "base/map.h"
#include "engine/storage.h"

struct supply_spec {
    const char *name, *pool;
    struct node_choice reach;
    int64_t bytes;
    bool is_capacity; /* else it is a disk, and has the rest */
    uint64_t form;
    unsigned abilities;
    const struct pairs *labels;
};

/* Part of the engine. */
struct disks {
    struct map depots;
    struct map shared;           /* the disks that are taken, by the id of their want */
    struct list taken, returned; /* since the last settling */
};

/* Part of a node. Zeroed, it is empty. */
struct node_disks {
    VEC(struct depot *) depots;
    VEC(struct disk_booking) bookings;
};

struct disk;

/* Copies the spec. O(nodes) for the first offer of a depot. */
struct disk *disk_offer(struct engine *engine, const struct supply_spec *spec);
/* Accepts NULL. */
void disk_withdraw(struct engine *engine, struct disk *disk);

/* Whether all the wants can be met on that node. If so, and unless it is NULL, `names` gets for
 * each want its disk's name, or NULL for one that is to be made. */
bool disks_suffice(const struct node *node, const struct storage *storage, const char **names);

/* For node.c. `booking` is an enum booking. */
void disks_book(struct engine *engine, struct node *node, const struct storage *storage,
                int booking, int sign);
void disks_review_node(struct engine *engine, struct node *node);
/* Tells the nodes that reach a disk that was really given back. */
void disks_settle(struct engine *engine);

/* worth.h - what the free room of a node is worth to the pods that are likely to come, in GPUs.
 *
 * Devices. The free part f of a device counts as the mean of f and fill(f), which is how much of it
 * random pods of the mix would take. Where most pods ask for 0.5 and none for less, 0.5 counts as
 * about 0.5 but 0.4 as 0.2. The sum over a node's devices is its *supply*.
 *
 * Classes. Let r be how many pods of a class the node's free CPU and memory would feed, not
 * rounded. The class can use
 *
 *     1/3 * (supply, if one pod fits) + 2/3 * min(supply, r * its share)
 *
 * or, if it needs several devices, the GPUs of as many pods as fit. The first term sees the last
 * pod that no longer fits. The second sees it coming: 8 free GPUs with 24 free cores are 2 GPUs to
 * pods of 12 cores.
 *
 * Prices. A room's worth is the sum of what each class can use, times that class's price: its
 * weight in the mix over what it can use in the whole cluster. So the last idle nodes are kept for
 * large pods, and a scarce model for the pods that name it. One imagined pod each of 1, 2, 4 and 8
 * GPUs keeps nodes whole until real ones have been seen. */
#pragma once

#include "engine/mix.h"
#include "engine/node.h"

enum {
    IMAGINED_CLASSES = 4,
    MOST_BUYERS = MIX_MOST_CLASSES + IMAGINED_CLASSES,
    ROOM_MOST_PARTS = 16,
    FILL_STEPS = 1000
};

/* All of a node that its worth depends on. It has no padding, so equal rooms hash alike. */
struct room {
    int64_t millicores, memory_bytes, device_mib;
    int64_t idle_gpus;
    int32_t parts[ROOM_MOST_PARTS]; /* millionths free on shared devices, the largest first */
    uint64_t buyers[(MOST_BUYERS + 63) / 64]; /* a bit for each that may use the node */
};

/* A class, ready for arithmetic. */
struct buyer {
    const struct shape *shape; /* NULL if it is imagined */
    double weight, price;
    double millicores, memory_bytes;
    int64_t devices, share; /* millionths of each, unless device_mib decides that */
    int64_t device_mib;     /* that it asks for, or 0 */
};

/* They borrow from the mix, until that next learns. */
struct prices {
    struct buyer buyers[MOST_BUYERS];
    size_t buyer_count;
    double supply[FILL_STEPS + 1]; /* of one device, by its free part */
};

/* O(nodes * classes). */
void prices_set(struct engine *engine, struct prices *prices, const struct mix *mix);
/* O(classes), both. */
struct room room_of(const struct prices *prices, const struct node *node, enum view view);
double room_worth(const struct prices *prices, const struct room *room);

/* Millionths of each of its devices that the shape takes there. */
int64_t room_share_of(const struct room *room, const struct shape *shape);
/* The free millionths of a device, as `parts` has them. */
int32_t room_part_of(const struct node *node, const struct device *device, enum view view);
/* Takes a pod's room. Its fraction goes to the fullest devices that have at least `least_part`
 * free, and then to idle ones. Returns false if it does not fit so. */
bool room_take(struct room *room, const struct shape *shape, int64_t least_part);

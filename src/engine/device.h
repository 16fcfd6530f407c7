/* device.h - the GPUs of a node that pods share.
 *
 * The kubelet picks physical devices, so the engine only numbers the ones that it has opened. An
 * open device takes one whole GPU and one pod slot of its node. Its account is exact: on a device
 * of M MiB, shares s (in billionths) and amounts m (in MiB) fit while
 *
 *     sum(s) * M + sum(m) * 10^9 <= M * 10^9
 *
 * so 0.1 + 0.2 + 0.7 fits, and so does 22 * 1800 + 1360 MiB on 40960. */
#pragma once

#include "engine/constraint.h"
#include "engine/node_index.h"

struct engine;

enum {
    FRACTION_MAX_DEVICES = 16,
    DEVICE_MAX_MIB = 1 << 20
};

/* A part of each of `count` devices of one node. Zeroed, there is none. It has no padding. */
struct fraction {
    int64_t share;      /* in billionths; or 0, */
    int64_t memory_mib; /* if this says how much */
    int32_t count;
    int32_t landed; /* whether `devices` says which */
    uint16_t devices[FRACTION_MAX_DEVICES];
};

struct device_spec {
    const char *resource; /* that a whole device is counted in */
    int64_t memory_mib;   /* of each; 0 if that is not known */
    bool divisible;
    enum refusal why_not; /* if there is more to say than REFUSAL_INDIVISIBLE */
};

struct device {
    uint16_t slot;
    int keepers;
    int pods[BOOKING_COUNT];
    int64_t shares[BOOKING_COUNT], memory_mib[BOOKING_COUNT];
};

/* How many nodes divide devices of one size. */
struct device_size {
    int64_t memory_mib;
    size_t nodes;
};

/* The one conversion from a fraction to what queues are charged, on devices of that size. An amount
 * of memory on a device of unknown size is all of it. */
void fraction_charge(const struct fraction *fraction, int64_t device_mib,
                     struct resources *request);
/* Billionths of one device of that size, rounded up. */
int64_t fraction_share_of(const struct fraction *fraction, int64_t device_mib);
/* The size on which a waiting fraction is charged: the smallest that would hold it, so that it
 * never costs more once it has landed. */
int64_t fraction_assumed_mib(const struct engine *engine, const struct fraction *fraction);

/* Billionths of the device that are free. */
int64_t device_free(const struct node *node, const struct device *device, enum view view);
/* Whether pods will still be on it once the leaving ones are gone. */
bool device_stays_open(const struct device *device);

/* Chooses devices with room, or checks those of a landed fraction. Spread takes a fresh one first
 * and then the emptiest; any other strategy the fullest, and a fresh one last. `fresh` is set to
 * how many would have to be opened. */
bool devices_choose(const struct node *node, const struct fraction *fraction, enum view view,
                    enum strategy strategy, uint16_t *slots, int *fresh);
/* No more pods of that fraction than this can fit. */
int64_t devices_room_for(const struct node *node, const struct fraction *fraction, enum view view);
/* Devices for a pod that is on the node whether or not it fits. */
void devices_force(const struct node *node, const struct fraction *fraction, uint16_t *slots);

/* Keeps (1) a device open, or lets go of it (-1). It is free all the same in the view of what will
 * be, and while it has no pod only one that was promised it joins it. The caller holds the node. */
void device_keep(struct engine *engine, struct node *node, uint16_t slot, int sign);
/* Has the node take no new pod that asks for any GPU, or take them again. */
void devices_close(struct engine *engine, struct node *node, bool closed);
/* The lowest slot that is not open, from `from` on. */
uint16_t device_unused_slot(const struct node *node, uint16_t from);

/* For node.c. */
void devices_book(struct engine *engine, struct node *node, const struct fraction *fraction,
                  enum booking booking, int sign);
void devices_set(struct engine *engine, struct node *node, const struct device_spec *spec);
/* The most that is free on any open device, in billionths. */
int64_t devices_most_free(const struct node *node, enum view view);

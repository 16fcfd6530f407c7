/* resources.h - what pods ask for and nodes offer, as integers of one unit per resource. */
#pragma once

#include "base/amount.h"
#include "base/vec.h"

/* What queues are charged for: millionths of a GPU, millicores and bytes. */
enum meter {
    METER_GPU,
    METER_CPU,
    METER_MEMORY,
    METER_COUNT
};

/* Nodes are indexed by the meters and by their pod slots. */
enum {
    DIMENSION_PODS = METER_COUNT,
    DIMENSION_COUNT
};

/* What is free: for a pod that would start now, or once every leaving pod is gone. Room that is
 * promised is free in neither. */
enum view {
    VIEW_NOW,
    VIEW_SOON,
    VIEW_COUNT
};

/* A leaving pod is booked twice: as used, and as leaving. */
enum booking {
    BOOK_USED,
    BOOK_LEAVING,
    BOOK_PROMISED,
    BOOKING_COUNT
};

#define GPU_UNIT 1000000
/* The steps of one millionth. */
#define GPU_DUST 1000000000
#define CPU_UNIT 1000

#define METER_EACH(meter) for (int meter = 0; meter < METER_COUNT; meter++)

/* Any other resource, in whole units. A vendor's GPUs are counted twice: by name, so that they fit
 * only that vendor's nodes, and in METER_GPU. */
struct named_amount {
    const char *name;
    int64_t amount;
};

struct resources {
    int64_t basic[DIMENSION_COUNT];
    const struct named_amount *named; /* sorted by name */
    size_t named_count;
    /* A fraction's GPUs are seldom whole millionths. Sums keep the rest, so that they stay exact.
     */
    bool fractional;
    int64_t gpu_dust;
    int64_t gpu_mib; /* of a fraction that is asked for as memory, on all its devices */
};

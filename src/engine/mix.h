/* mix.h - which kinds of GPU pod have come lately, and how often.
 *
 * Pods are of one class if they ask for the same GPUs on the same nodes, and for CPU and memory
 * within the same power of two. A pod's weight halves with every 4,096 that come after it. Only
 * pods that exist are ever counted, so nothing needs storing: a fresh start counts them anew. */
#pragma once

#include "engine/shape.h"

enum {
    MIX_MOST_CLASSES = 256 /* beyond that, a new one replaces the one that asked for least */
};

struct pod_class {
    struct shape *shape; /* of its first pod; held */
    uint64_t key;
    double weight;
    double millicores, memory_bytes; /* the means */
};

/* A zeroed mix is empty. */
struct mix {
    VEC(struct pod_class) classes;
    double weight;               /* of them all */
    VEC(struct shape *) sighted; /* one for each pod that is not counted yet; held */
};

/* O(1), and changes no class. */
void mix_sight(struct mix *mix, struct shape *shape);
/* Ages the classes, and counts the sighted pods, all alike. */
void mix_learn(struct engine *engine, struct mix *mix);
void mix_clear(struct engine *engine, struct mix *mix);

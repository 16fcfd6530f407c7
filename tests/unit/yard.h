/* yard.h - an engine with no reconciler around it, for random tests that need many steps.
 *
 * Node i is in zone i / 6 and rack i / 2 of the topology "t". */
#pragma once

#include "engine/engine.h"
#include "testing.h"

enum {
    YARD_NODES = 48,
    YARD_QUEUES = 3,
    YARD_DEVICE_MIB = 12
};

struct crew {
    struct workload workload;
    VEC(struct pod *) pods;
};

struct yard {
    struct arena arena;
    struct engine *engine;
    struct node *nodes[YARD_NODES];
    struct queue *queues[YARD_QUEUES];
    VEC(struct crew *) crews;
    uint64_t seed, random;
    int64_t serial;
};

#define REQUIRE(yard, condition)                                                                   \
    do {                                                                                           \
        if (!(condition))                                                                          \
            fail_msg("ALLOT_SEED=%llu: %s", (unsigned long long)(yard)->seed, #condition);         \
    } while (0)

/* Each queue is guaranteed that many GPUs. */
struct yard *yard_new(uint64_t seed, int quota);
void yard_free(struct yard *yard);
DEFINE_AUTO(yard)

/* From 0 to below `bound`. */
int yard_random(struct yard *yard, int bound);
void yard_node(struct yard *yard, int index, int gpus, int cpus);
int yard_node_index(const struct node *node);

struct shape_spec yard_request(struct yard *yard, int gpus, int cpus);
struct crew *yard_crew(struct yard *yard, int queue, int64_t priority, const struct gang *gang);
/* Adds a waiting pod. */
struct pod *yard_pod(struct yard *yard, struct crew *crew, const char *role,
                     const struct shape_spec *spec);
/* Runs the from-scratch checker. */
void yard_check(struct yard *yard);

/* The seeds to run: `count` from 1, unless ALLOT_SEED or ALLOT_HISTORIES say otherwise. */
struct seeds {
    int64_t first, count;
};

struct seeds yard_seeds(int64_t count);

/* node_index.h - nodes in the order that a strategy prefers them.
 *
 * A treap. Each subtree knows the most that any of its nodes has free, and which constraints any
 * of them satisfies, so a search for the first node that fits skips whole subtrees: O(log n) in
 * the usual case. Changed nodes are only noted, and re-filed by the next search. */
#pragma once

#include "base/list.h"
#include "engine/resources.h"

struct node;
struct shape;

enum strategy {
    STRATEGY_BINPACK,
    STRATEGY_SPREAD,
    STRATEGY_FRAGMENTATION_AWARE /* see packing.h; among equals, as binpack */
};

/* GPU pods go by free GPUs, and all others by free CPU. Each has an index for each view. */
enum {
    STRATEGY_METERS = METER_CPU + 1,
    INDEX_COUNT = STRATEGY_METERS * VIEW_COUNT
};

/* Beside the dimensions: the most that is free on one open device. */
enum {
    INDEXED_SHARE = DIMENSION_COUNT,
    INDEXED_COUNT
};

struct node_rank {
    bool last_resort; /* a GPU node, to a pod that needs no GPU */
    double score;
};

struct index_entry {
    struct index_entry *left, *right;
    struct node *node;           /* NULL while not filed */
    int64_t free[INDEXED_COUNT]; /* the node's in this view, when it was filed */
    uint64_t own_marks;          /* the node's, when they were last summarised */
    struct node_rank rank;
    int64_t most_free[INDEXED_COUNT];
    uint64_t marks;
    struct link stale;
};

struct node_index {
    enum meter meter;
    enum view view;
    enum strategy strategy;
    struct index_entry *root;
    struct list stale;
    uint64_t visits; /* nodes looked at, for tests of cost */
};

/* Notes that the node came or changed. */
void node_index_touch(struct node_index *index, struct node *node);
void node_index_remove(struct node_index *index, struct node *node);
/* Recomputes every summary, after the marks of many nodes changed. */
void node_index_resummarise(struct node_index *index);

enum demand_on_node {
    MUST_FIT,
    MUST_SHARE,  /* and take its fraction without opening a device */
    MUST_PLEASE, /* and meet every preference, with no soft taint and no pod that it leans from */
};

/* The best node that takes the shape, whose constraint is cached, or NULL. */
struct node *node_index_first_fit(struct node_index *index, const struct shape *shape,
                                  enum demand_on_node demand);

typedef int64_t node_cost(void *context, const struct node *node, const struct shape *shape,
                          enum view view);

/* The same, but the best of those that cost least. It asks the cost of every node that seems to
 * have room, and looks closer only at one that is cheaper than all before it. */
struct node *node_index_cheapest_fit(struct node_index *index, const struct shape *shape,
                                     node_cost *cost, void *context);
/* Whether `a` is preferred to `b` as they are now. */
bool node_index_prefers(const struct node_index *index, const struct node *a, const struct node *b);

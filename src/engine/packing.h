/* packing.h - the fragmentation-aware strategy: a pod goes where it destroys the least worth.
 *
 * mix.h learns which pods come, and worth.h says what a node's free room is worth to them. This
 * only ranks the nodes and devices that take a pod, so it never refuses one. Pods without GPUs are
 * ranked too, since they take the CPU and memory that GPUs need.
 *
 * Prices change only between decisions, once the mix or the cluster has changed by a good part. A
 * loss is a pure function of the prices, the room and the request, so it is computed once for all
 * nodes with equal rooms, and trials leave nothing behind but cached answers. */
#pragma once

#include "engine/workload.h"

/* What an engine has while this strategy is in force. */
struct packing;

/* Starts to learn from the pods that exist, or forgets all. */
void packing_enable(struct engine *engine, bool enabled);
/* These three do nothing under another strategy. A pod is learned from only once. */
void packing_note_pod(struct engine *engine, struct pod *pod);
void packing_note_node(struct engine *engine, const struct node *node);
void packing_settle(struct engine *engine);

/* The worth that the node loses by taking the shape, in thousandths of a GPU. Coarse, so that near
 * ties are left to the index. Very large if it has too little room. */
int64_t packing_loss(struct packing *packing, const struct node *node, const struct shape *shape,
                     enum view view);
/* The node that loses least, and of those the index's best. `first` is its best of all. */
struct node *packing_improve(struct packing *packing, struct node_index *index,
                             const struct shape *shape, struct node *first);
/* For a fraction of one device, replaces `slot` by the one with room that loses the least. */
void packing_choose_device(struct packing *packing, const struct node *node,
                           const struct shape *shape, enum view view, uint16_t *slot);

/* Whether the cached rooms are those of the nodes. */
bool packing_check(const struct engine *engine, struct error *err);

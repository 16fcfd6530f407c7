/* txn.h - trials on the node ledger, with an undo log.
 *
 * A trial changes accounts only, never a pod, and is always undone. What it found is then applied
 * through pod_set, the same way in as every fact from outside. */
#pragma once

#include "engine/node.h"

struct txn_step {
    struct node *node;
    const struct shape *shape;
    enum booking booking;
};

struct txn {
    struct engine *engine;
    VEC(struct txn_step) steps;
};

void txn_book(struct txn *txn, struct node *node, const struct shape *shape, enum booking booking);
/* Leaves that many steps. */
void txn_undo_to(struct txn *txn, size_t mark);
/* Undoes every step, the last first. */
void txn_release(struct txn *txn);

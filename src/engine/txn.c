#include "engine/txn.h"

void txn_book(struct txn *txn, struct node *node, const struct shape *shape, enum booking booking)
{
    node_book(txn->engine, node, shape, booking, 1);
    VEC_PUSH(&txn->steps, {node, shape, booking});
}

void txn_undo_to(struct txn *txn, size_t mark)
{
    while (txn->steps.count > mark) {
        struct txn_step step = VEC_POP(&txn->steps);

        node_book(txn->engine, step.node, step.shape, step.booking, -1);
    }
}

void txn_release(struct txn *txn)
{
    txn_undo_to(txn, 0);
    VEC_RELEASE(&txn->steps);
}

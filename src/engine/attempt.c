#include "engine/attempt.h"

#include "engine/order.h"

void plan_release(struct plan *plan)
{
    VEC_RELEASE(&plan->assignments);
}

void attempt_book(struct attempt *attempt, struct run *run, struct spot spot)
{
    txn_book(&attempt->txn, spot.node, spot.shape,
             attempt->view == VIEW_NOW ? BOOK_USED : BOOK_PROMISED);
    VEC_PUSH(&attempt->plan->assignments, {run, spot});
}

int64_t attempt_fill(struct attempt *attempt, struct run *run, int64_t count,
                     const struct scope *scope)
{
    for (int64_t placed = 0; placed < count; placed++) {
        struct spot spot = pick_spot(attempt->txn.engine, run->shape, attempt->view, scope);

        if (!spot.node)
            return placed;
        attempt_book(attempt, run, spot);
    }
    return count;
}

void attempt_undo_to(struct attempt *attempt, size_t mark)
{
    txn_undo_to(&attempt->txn, mark);
    attempt->plan->assignments.count = (uint32_t)mark;
}

void attempt_release(struct attempt *attempt)
{
    txn_release(&attempt->txn);
}

bool spots_keep_rules(struct engine *engine, const struct spot *spots, size_t count)
{
    SCOPED(txn) struct txn txn = {engine};
    AUTO_FREE bool *booked = xcalloc(count + 1, sizeof(*booked));

    for (size_t former = SIZE_MAX; former != txn.steps.count;) {
        former = txn.steps.count;
        for (size_t i = 0; i < count; i++) {
            if (booked[i] || rules_refusal(spots[i].shape, spots[i].node, VIEW_SOON))
                continue;
            txn_book(&txn, spots[i].node, spots[i].shape, BOOK_PROMISED);
            booked[i] = true;
        }
    }
    return txn.steps.count == count;
}

int part_compare_size(const void *left, const void *right)
{
    const struct run *a = ((const struct bid_part *)left)->run,
                     *b = ((const struct bid_part *)right)->run;
    bool a_joins = shape_has_rule(a->shape, RULE_JOIN),
         b_joins = shape_has_rule(b->shape, RULE_JOIN);

    /* Those that need company wait for the others. */
    if (a_joins != b_joins)
        return COMPARE(a_joins, b_joins);
    METER_EACH(meter) {
        if (a->shape->request.basic[meter] != b->shape->request.basic[meter])
            return COMPARE(b->shape->request.basic[meter], a->shape->request.basic[meter]);
    }
    /* A ticket's runs have no pods yet, and lie in one array. */
    if (a == b || !a->pods.slots.count)
        return COMPARE(a, b);
    return order_pod_before(HEAP_TOP(&a->pods, struct pod, slot),
                            HEAP_TOP(&b->pods, struct pod, slot))
               ? -1
               : 1;
}

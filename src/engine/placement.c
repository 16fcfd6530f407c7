#include "engine/placement.h"

#include "engine/engine.h"

/* How many orders of a gang's unlike pods are tried. */
enum {
    MOST_ORDERS = 4
};

struct node *placement_pick(struct engine *engine, const struct shape *shape, enum view view)
{
    struct node_index *index =
        &engine->indexes[(int)view * STRATEGY_METERS +
                         (shape->request.basic[METER_GPU] ? METER_GPU : METER_CPU)];
    const struct bitset *allowed = &shape->constraint->nodes;
    struct node *best = NULL;

    constraint_cache(engine, shape->constraint);
    if (allowed->count > FEW_NODES)
        return node_index_first_fit(index, shape);
    for (size_t id = bitset_next(allowed, 0); id != BITSET_END; id = bitset_next(allowed, id + 1)) {
        struct node *node = engine->nodes_by_id.items[id];

        index->visits++;
        if (node_takes(node, shape, view) && (!best || node_index_prefers(index, node, best)))
            best = node;
    }
    return best;
}

bool placement_gained_room(struct engine *engine, const struct shape *shape)
{
    if (engine->gained_nodes.count > FEW_NODES)
        return placement_pick(engine, shape, VIEW_NOW) != NULL;
    LIST_EACH(node, &engine->gained_nodes, struct node, gained) {
        if (node_takes(node, shape, VIEW_NOW))
            return true;
    }
    return false;
}

/* The shapes that go first, the latest to be promoted before all others. */
struct promotions {
    const struct shape *shapes[MOST_ORDERS];
    size_t count;
};

/* From 1 for the first shape promoted; 0 for one that never was. */
static size_t promotion_of(const struct promotions *promotions, const struct shape *shape)
{
    size_t level = promotions->count;

    while (level > 0 && promotions->shapes[level - 1] != shape)
        level--;
    return level;
}

static bool place_part(struct txn *txn, const struct bid *bid, const struct bid_part *part,
                       enum view view, struct plan *plan)
{
    for (int64_t i = 0; i < part->count; i++) {
        struct node *node = placement_pick(txn->engine, part->run->shape, view);

        if (!node) {
            plan->homeless = part->run->shape;
            return false;
        }
        VEC_PUSH(&plan->assignments, {part->run, node});
        /* Nothing is placed after the last pod, so it need not be booked. */
        if (plan->assignments.count < bid->pod_count)
            txn_book(txn, node, part->run->shape, view == VIEW_NOW ? BOOK_USED : BOOK_PROMISED);
    }
    return true;
}

static bool place_in_order(struct engine *engine, const struct bid *bid, enum view view,
                           const struct promotions *promotions, struct plan *plan)
{
    SCOPED(txn) struct txn txn = {.engine = engine};

    plan->assignments.count = 0;
    for (size_t level = promotions->count + 1; level-- > 0;) {
        VEC_EACH(part, &bid->parts) {
            if (promotion_of(promotions, part->run->shape) == level &&
                !place_part(&txn, bid, part, view, plan))
                return false;
        }
    }
    return true;
}

/* Pods of one shape are placed greedily, which is optimal for them. Unlike pods can take each
 * other's room, so a shape that finds none goes first in the next try. If it fails even there, no
 * order can help until some node gains room for it. */
static bool place(struct engine *engine, const struct bid *bid, enum view view, struct plan *plan)
{
    struct promotions promotions = {0};

    while (!place_in_order(engine, bid, view, &promotions, plan)) {
        plan->crowded_out = false;
        VEC_EACH(assignment, &plan->assignments)
            plan->crowded_out |= assignment->run->shape != plan->homeless;
        if (!plan->crowded_out || promotions.count == MOST_ORDERS - 1)
            return false;
        promotions.shapes[promotions.count++] = plan->homeless;
    }
    return true;
}

bool placement_plan(struct engine *engine, const struct bid *bid, enum view view, struct plan *plan)
{
    const struct workload *workload = bid->workload;

    plan->blocker = queue_blocker(workload->queue->lane, bid->request, workload->preemptible, view);
    return !plan->blocker.queue && place(engine, bid, view, plan);
}

void plan_release(struct plan *plan)
{
    VEC_RELEASE(&plan->assignments);
}

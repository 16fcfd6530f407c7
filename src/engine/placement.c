#include "engine/placement.h"

#include "engine/engine.h"
#include "engine/fit.h"
#include "engine/layout.h"

/* The usual case needs no trial. */
static bool place_alone(struct engine *engine, struct run *run, enum view view,
                        const struct scope *scope, struct plan *plan)
{
    struct spot spot = pick_spot(engine, run->shape, view, scope);

    if (spot.node)
        VEC_PUSH(&plan->assignments, {run, spot});
    else
        plan->homeless = run->shape;
    return spot.node != NULL;
}

static bool place(struct engine *engine, const struct bid *bid, enum view view,
                  const struct scope *scope, struct plan *plan)
{
    SCOPED(attempt) struct attempt attempt = {{engine}, view, plan};
    SCOPED(party_tree) struct party_tree tree = {0};

    plan->assignments.count = 0;
    plan->misfit = (struct misfit){0};
    plan->crowded_out = false;
    if (!party_tree_build(engine, bid, &tree, &plan->misfit)) {
        plan->homeless = bid->parts.items[0].run->shape;
        plan->crowded_out = true;
        return false;
    }
    if (!tree.root && bid->pod_count == 1)
        return place_alone(engine, bid->parts.items[0].run, view, scope, plan);
    /* What does not fit anywhere is told so, rather than that no domain holds it. */
    if (!fit_parts(&attempt, bid->parts.items, bid->parts.count, scope))
        return false;
    if (!tree.root)
        return true;
    attempt_undo_to(&attempt, 0);
    return layout_place(&attempt, &tree, scope);
}

static struct blocker blocker_on(const struct bid *bid, int64_t device_mib, enum view view)
{
    total request[METER_COUNT];

    memcpy(request, bid->request, sizeof(request));
    VEC_EACH(part, &bid->parts) {
        const struct shape *shape = part->run->shape;
        struct resources charge;

        if (!shape->fraction.memory_mib || shape->fraction.memory_mib > device_mib)
            continue;
        fraction_charge(&shape->fraction, device_mib, &charge);
        request[METER_GPU] +=
            (total)part->count * (charge.basic[METER_GPU] - shape->request.basic[METER_GPU]);
    }
    return queue_blocker(bid->workload->queue->lane, request, bid->workload->preemptible, view);
}

/* An amount of memory is a smaller part of a larger device, and may be within a limit there. */
static bool place_on_larger_devices(struct engine *engine, const struct bid *bid, enum view view,
                                    struct plan *plan)
{
    size_t size = 1;

    while (size < engine->device_sizes.count &&
           blocker_on(bid, engine->device_sizes.items[size].memory_mib, view).queue)
        size++;
    if (size >= engine->device_sizes.count)
        return false;

    AUTO_FREE struct node **nodes = xcalloc(engine->present_nodes.count, sizeof(*nodes));
    struct scope scope = {nodes};

    LIST_EACH(node, &engine->present_nodes, struct node, listed) {
        if (!node->device_spec.divisible ||
            node->device_spec.memory_mib >= engine->device_sizes.items[size].memory_mib)
            nodes[scope.count++] = node;
    }
    if (!place(engine, bid, view, &scope, plan)) {
        plan->crowded_out = true;
        return false;
    }
    plan->blocker = (struct blocker){0};
    return true;
}

bool placement_plan(struct engine *engine, const struct bid *bid, enum view view, struct plan *plan)
{
    /* A ticket's lane bounds nothing, and has no numbers at all until the forest is built. */
    plan->blocker = bid->workload->ticket ? (struct blocker){0} : blocker_on(bid, 0, view);
    if (!plan->blocker.queue)
        return place(engine, bid, view, NULL, plan);
    return view == VIEW_NOW && place_on_larger_devices(engine, bid, view, plan);
}

#include "engine/pick.h"

#include "engine/engine.h"

/* Higher is better, and the first difference decides. */
enum merit {
    MERIT_TOLERANCE,
    MERIT_PREFERENCE,
    MERIT_THINNESS,
    MERIT_WORTH_KEPT,
    MERIT_SHARING,
    MERIT_COUNT
};

struct contest {
    const struct engine *engine;
    struct node_index *index;
    const struct shape *shape;
    struct packing *packing;
    struct node *best;
    int64_t merits[MERIT_COUNT];
};

/* The index that ranks nodes for it. */
static struct node_index *pick_index(struct engine *engine, const struct shape *shape,
                                     enum view view)
{
    return &engine->indexes[(int)view * STRATEGY_METERS +
                            (shape->request.basic[METER_GPU] ? METER_GPU : METER_CPU)];
}

static bool likes_to_share(const struct engine *engine, const struct shape *shape)
{
    return shape->fraction.count && engine->policy.prefers_open_devices &&
           engine->policy.strategies[METER_GPU] == STRATEGY_BINPACK;
}

static bool has_preferences(const struct shape *shape)
{
    return shape->constraint->spec.preference_count || shape_has_rule(shape, RULE_LEAN) ||
           shape_has_rule(shape, RULE_THIN);
}

static void enter(struct contest *contest, struct node *node)
{
    const struct shape *shape = contest->shape;
    struct node_index *index = contest->index;

    index->visits++;
    if (!node_takes(node, shape, index->view))
        return;

    const int64_t merits[MERIT_COUNT] = {
        [MERIT_TOLERANCE] = -constraint_taints(shape->constraint, node, REFUSAL_NONE),
        [MERIT_PREFERENCE] =
            constraint_liking(shape->constraint, node) + rules_liking(shape, node, RULE_LEAN),
        [MERIT_THINNESS] = rules_liking(shape, node, RULE_THIN),
        [MERIT_WORTH_KEPT] =
            contest->packing ? -packing_loss(contest->packing, node, shape, index->view) : 0,
        [MERIT_SHARING] =
            likes_to_share(contest->engine, shape) && node_shares_device(node, shape, index->view),
    };
    int order = !contest->best;

    for (int i = 0; !order && i < MERIT_COUNT; i++)
        order = COMPARE(merits[i], contest->merits[i]);
    if (order ? order > 0 : node_index_prefers(index, node, contest->best)) {
        contest->best = node;
        memcpy(contest->merits, merits, sizeof(merits));
    }
}

struct spot pick_on(struct engine *engine, struct shape *shape, enum view view, struct node *node)
{
    uint16_t slots[FRACTION_MAX_DEVICES];
    enum strategy strategy = engine->policy.spreads_devices ? STRATEGY_SPREAD : STRATEGY_BINPACK;
    int fresh;

    if (!node || !shape->fraction.count)
        return (struct spot){node, shape};
    if (!devices_choose(node, &shape->fraction, view, strategy, slots, &fresh))
        devices_force(node, &shape->fraction, slots);
    else if (engine->packing && strategy != STRATEGY_SPREAD && shape->fraction.count == 1 &&
             !shape->fraction.landed)
        packing_choose_device(engine->packing, node, shape, view, slots);
    return (struct spot){node, shape_land(shape, node, slots)};
}

struct spot pick_by_visiting(struct engine *engine, struct shape *shape, enum view view,
                             const struct scope *scope)
{
    struct contest contest = {engine, pick_index(engine, shape, view), shape, engine->packing};
    const struct bitset *allowed = &shape->constraint->nodes;

    constraint_cache(engine, shape->constraint);
    for (size_t i = 0; scope && i < scope->count; i++)
        enter(&contest, scope->nodes[i]);
    for (size_t id = bitset_next(allowed, 0); !scope && id != BITSET_END;
         id = bitset_next(allowed, id + 1))
        enter(&contest, engine->nodes_by_id.items[id]);
    return pick_on(engine, shape, view, contest.best);
}

/* Whether no node can do better than one which has nothing against it. */
static bool can_be_pleased(const struct engine *engine, const struct shape *shape)
{
    for (size_t i = 0; i < shape->rule_count; i++) {
        if (shape->rules[i].spec.kind == RULE_LEAN && shape->rules[i].spec.amount > 0)
            return false;
    }
    return !engine->packing && !shape->fraction.count && !shape_has_rule(shape, RULE_THIN);
}

static struct spot pick_by_preference(struct engine *engine, struct shape *shape, enum view view)
{
    struct node *node =
        can_be_pleased(engine, shape)
            ? node_index_first_fit(pick_index(engine, shape, view), shape, MUST_PLEASE)
            : NULL;

    return node ? pick_on(engine, shape, view, node) : pick_by_visiting(engine, shape, view, NULL);
}

struct spot pick_spot(struct engine *engine, struct shape *shape, enum view view,
                      const struct scope *scope)
{
    struct node_index *index = pick_index(engine, shape, view);

    constraint_cache(engine, shape->constraint);
    if ((scope && scope->count < engine->present_nodes.count) ||
        shape->constraint->nodes.count <= FEW_NODES)
        return pick_by_visiting(engine, shape, view, scope);

    struct node *node =
        likes_to_share(engine, shape) ? node_index_first_fit(index, shape, MUST_SHARE) : NULL;

    node = node ? node : node_index_first_fit(index, shape, MUST_FIT);
    if (node && engine->packing && !has_preferences(shape))
        node = packing_improve(engine->packing, index, shape, node);
    if (node &&
        (has_preferences(shape) || constraint_taints(shape->constraint, node, REFUSAL_NONE)))
        return pick_by_preference(engine, shape, view);
    return pick_on(engine, shape, view, node);
}

bool pick_has_gained(struct engine *engine, struct shape *shape)
{
    constraint_cache(engine, shape->constraint);
    if (engine->gained_nodes.count > FEW_NODES || rules_are_stirred(engine, shape))
        return node_index_first_fit(pick_index(engine, shape, VIEW_NOW), shape, MUST_FIT) != NULL;
    LIST_EACH(node, &engine->gained_nodes, struct node, gained) {
        if (node_takes(node, shape, VIEW_NOW))
            return true;
    }
    return false;
}

#include "engine/census.h"

#include "engine/engine.h"

enum {
    MOST_CENSUSES = 16 /* of one constraint */
};

struct census {
    uint64_t key;
    struct reason refused; /* by the nodes that the key settles */
    struct bitset others;
    struct supply supplies[];
};

void censuses_release(struct constraint *constraint)
{
    VEC_EACH(census, &constraint->censuses) {
        bitset_release(&(*census)->others);
        free(*census);
    }
    VEC_RELEASE(&constraint->censuses);
}

/* A node may have GPUs, and none of the kind that is asked for. Only the usual kind goes unnamed.
 */
static const char *lacking_kind(const struct node *node, const struct shape *shape)
{
    const char *lacking = NULL;

    for (size_t i = 0; i < shape->request.named_count; i++) {
        const struct named_amount *named = &shape->request.named[i];
        struct account account = node_named_account(node, named->name);

        if (named->name == node->device_spec.resource && account.capacity)
            return NULL;
        lacking = named->amount > account_free(account, VIEW_NOW) ? named->name : lacking;
    }
    return lacking;
}

static void count_refusal(const struct node *node, const struct shape *shape, struct reason *reason)
{
    const struct taint *taint = NULL;
    const char *name = NULL;
    enum refusal refusal = bitset_has(&shape->constraint->nodes, node->id)
                               ? node_shortage(node, shape, VIEW_NOW, &name)
                               : constraint_refusal(shape->constraint, node, &taint);

    if (refusal == REFUSAL_LACKS + METER_GPU && node->accounts[METER_GPU].capacity &&
        (name = lacking_kind(node, shape)))
        refusal = REFUSAL_LACKS_NAMED;
    reason->node_count++;
    reason->refusals[refusal]++;
    if (refusal == REFUSAL_FULL_DEVICES)
        reason->most_share = GREATER(reason->most_share, node->free[VIEW_NOW][INDEXED_SHARE]);
    if (refusal == REFUSAL_TAINT && taint)
        reason_keep_least(reason->taint, taint->key);
    if (refusal == REFUSAL_LACKS_NAMED && name)
        reason_keep_least(reason->resource, name);
}

static void add_supply(struct supply *supply, struct account account)
{
    supply->capacity += account.capacity;
    supply->used += LESSER(account.booked[BOOK_USED], account.capacity);
    supply->promised += account.booked[BOOK_PROMISED];
    supply->most_free = GREATER(supply->most_free, account_free(account, VIEW_NOW));
    supply->largest = GREATER(supply->largest, account.capacity);
}

static void visit(struct census *census, const struct node *node, const struct shape *shape)
{
    const struct resources *request = &shape->request;
    bool allowed = bitset_has(&shape->constraint->nodes, node->id);

    for (size_t i = 0; allowed && i < DIMENSION_COUNT; i++)
        add_supply(&census->supplies[i], node->accounts[i]);
    for (size_t i = 0; allowed && i < request->named_count; i++)
        add_supply(&census->supplies[DIMENSION_COUNT + i],
                   node_named_account(node, request->named[i].name));
    if (allowed && shape->least[METER_GPU] <= node->free[VIEW_NOW][METER_GPU])
        bitset_set(&census->others, node->id, true);
    else
        count_refusal(node, shape, &census->refused);
}

static uint64_t key_of(const struct shape *shape)
{
    const struct resources *request = &shape->request;
    uint64_t key = hash_number(request->basic[METER_GPU] > 0, (uint64_t)shape->least[METER_GPU]);

    for (size_t i = 0; i < request->named_count; i++)
        key = hash_number(hash_string(key, request->named[i].name),
                          (uint64_t)request->named[i].amount);
    return key;
}

static const struct census *census_for(struct engine *engine, const struct shape *shape)
{
    struct constraint *constraint = shape->constraint;
    uint64_t key = key_of(shape);

    if (constraint->census_version != engine->room_version)
        censuses_release(constraint);
    constraint->census_version = engine->room_version;
    VEC_EACH(census, &constraint->censuses) {
        if ((*census)->key == key)
            return *census;
    }
    if (constraint->censuses.count == MOST_CENSUSES)
        censuses_release(constraint);

    size_t resources = DIMENSION_COUNT + shape->request.named_count;
    struct census *census = xcalloc(1, sizeof(*census) + resources * sizeof(struct supply));

    census->key = key;
    constraint_cache(engine, constraint);
    LIST_EACH(node, &engine->present_nodes, struct node, listed)
        visit(census, node, shape);
    engine->nodes_asked += engine->present_nodes.count;
    VEC_PUSH(&constraint->censuses, census);
    return census;
}

void census_count_refusals(struct engine *engine, const struct shape *shape, struct reason *reason)
{
    const struct census *census = census_for(engine, shape);

    reason->node_count = census->refused.node_count;
    memcpy(reason->refusals, census->refused.refusals, sizeof(reason->refusals));
    memcpy(reason->taint, census->refused.taint, sizeof(reason->taint));
    memcpy(reason->resource, census->refused.resource, sizeof(reason->resource));
    for (size_t id = bitset_next(&census->others, 0); id != BITSET_END;
         id = bitset_next(&census->others, id + 1))
        count_refusal(engine->nodes_by_id.items[id], shape, reason);
    engine->nodes_asked += census->others.count;
}

void census_measure(struct engine *engine, const struct shape *shape, size_t resource,
                    struct supply *supply)
{
    const struct resources *request = &shape->request;

    memcpy(supply, &census_for(engine, shape)->supplies[resource], sizeof(*supply));
    supply->asked = resource < DIMENSION_COUNT ? request->basic[resource]
                                               : request->named[resource - DIMENSION_COUNT].amount;
}

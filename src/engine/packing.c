#include "engine/packing.h"

#include "engine/engine.h"
#include "engine/worth.h"

#include <math.h>

#define NO_ROOM (INT64_MAX / 2)

enum {
    MEMO_COUNT = 1 << 15,
    LOSS_STEPS = 1000
};

struct appraisal {
    uint64_t serial; /* of the prices; 0 once the node has changed */
    uint64_t hash;   /* of that and the room */
    double worth;    /* NAN until it is needed */
    struct room room;
};

struct memo {
    uint64_t key;
    int64_t loss;
};

struct packing {
    struct mix mix;
    struct prices prices;
    uint64_t serial, priced_ledger_version;
    VEC(struct appraisal) appraisals; /* by node id and view */
    struct memo memos[MEMO_COUNT];    /* each overwrites whatever had its place */
};

static void reprice(struct engine *engine, struct packing *packing)
{
    mix_learn(engine, &packing->mix);
    prices_set(engine, &packing->prices, &packing->mix);
    packing->serial = ++engine->prices_version;
    packing->priced_ledger_version = engine->ledger_version;
}

void packing_enable(struct engine *engine, bool enabled)
{
    if (enabled == (engine->packing != NULL))
        return;
    if (!enabled) {
        mix_clear(engine, &engine->packing->mix);
        VEC_RELEASE(&engine->packing->appraisals);
        free(STEAL(engine->packing));
        return;
    }
    engine->packing = NEW(struct packing);
    LIST_EACH(pod, &engine->pods, struct pod, listed) {
        pod->sighted = false;
        packing_note_pod(engine, pod);
    }
    reprice(engine, engine->packing);
}

void packing_note_pod(struct engine *engine, struct pod *pod)
{
    if (!engine->packing || pod->sighted || pod->seat ||
        (pod->facts.state != POD_WAITING && pod->facts.state != POD_PLACED))
        return;
    pod->sighted = true;
    mix_sight(&engine->packing->mix, pod->facts.shape);
}

void packing_note_node(struct engine *engine, const struct node *node)
{
    struct packing *packing = engine->packing;
    size_t first = (size_t)node->id * VIEW_COUNT;

    for (size_t i = first; packing && i < first + VIEW_COUNT && i < packing->appraisals.count; i++)
        packing->appraisals.items[i].serial = 0;
}

/* Pricing visits every node, so it waits for changes in proportion to their number. A young mix
 * cannot wait, but it grows by a quarter only so many times. */
void packing_settle(struct engine *engine)
{
    struct packing *packing = engine->packing;

    if (!packing)
        return;

    uint64_t sighted = packing->mix.sighted.count;
    uint64_t changes = sighted + engine->ledger_version - packing->priced_ledger_version;

    if (changes > engine->present_nodes.count / 2 || (double)sighted > packing->mix.weight / 4)
        reprice(engine, packing);
}

static struct appraisal *appraise(struct packing *packing, const struct node *node, enum view view)
{
    size_t at = (size_t)node->id * VIEW_COUNT + view;

    while (packing->appraisals.count <= at)
        VEC_PUSH(&packing->appraisals, {0});

    struct appraisal *appraisal = &packing->appraisals.items[at];

    if (appraisal->serial != packing->serial) {
        appraisal->serial = packing->serial;
        appraisal->room = room_of(&packing->prices, node, view);
        appraisal->hash = hash_bytes(packing->serial, &appraisal->room, sizeof(appraisal->room));
        appraisal->worth = NAN;
    }
    return appraisal;
}

static int64_t loss_from(const struct prices *prices, struct appraisal *appraisal,
                         const struct shape *shape, int64_t least_part)
{
    struct room after = appraisal->room;

    if (!room_take(&after, shape, least_part))
        return NO_ROOM;
    if (isnan(appraisal->worth))
        appraisal->worth = room_worth(prices, &appraisal->room);
    return llround((appraisal->worth - room_worth(prices, &after)) * LOSS_STEPS);
}

static int64_t least_loss(const struct prices *prices, struct appraisal *appraisal,
                          const struct shape *shape)
{
    if (shape->fraction.count != 1)
        return loss_from(prices, appraisal, shape, 0);

    const int32_t *parts = appraisal->room.parts;
    int64_t share = room_share_of(&appraisal->room, shape);
    int64_t least = loss_from(prices, appraisal, shape, GPU_UNIT);

    for (int i = 0; i < ROOM_MOST_PARTS && parts[i] >= share; i++) {
        int64_t loss =
            i && parts[i] == parts[i - 1] ? least : loss_from(prices, appraisal, shape, parts[i]);

        least = LESSER(least, loss);
    }
    return least;
}

int64_t packing_loss(struct packing *packing, const struct node *node, const struct shape *shape,
                     enum view view)
{
    struct appraisal *appraisal = appraise(packing, node, view);
    uint64_t key = hash_number(appraisal->hash, shape->size_hash);
    struct memo *memo = &packing->memos[key % MEMO_COUNT];

    if (memo->key != key)
        *memo = (struct memo){key, least_loss(&packing->prices, appraisal, shape)};
    return memo->loss;
}

static int64_t loss_as_cost(void *packing, const struct node *node, const struct shape *shape,
                            enum view view)
{
    return packing_loss(packing, node, shape, view);
}

struct node *packing_improve(struct packing *packing, struct node_index *index,
                             const struct shape *shape, struct node *first)
{
    /* Taking only CPU and memory never adds worth. */
    if (!shape->request.basic[METER_GPU] && !packing_loss(packing, first, shape, index->view))
        return first;
    return node_index_cheapest_fit(index, shape, loss_as_cost, packing);
}

static bool has_room_on(const struct node *node, const struct shape *shape, enum view view,
                        uint16_t slot)
{
    struct fraction landed = shape->fraction;
    int fresh;

    landed.landed = true;
    landed.devices[0] = slot;
    return devices_choose(node, &landed, view, STRATEGY_BINPACK, &slot, &fresh);
}

void packing_choose_device(struct packing *packing, const struct node *node,
                           const struct shape *shape, enum view view, uint16_t *slot)
{
    struct appraisal *appraisal = appraise(packing, node, view);
    int64_t least = NO_ROOM, least_part = 0;

    /* The last turn is a fresh device's. A tie goes to the fullest. */
    for (size_t i = 0; i <= node->devices.count; i++) {
        const struct device *device = i < node->devices.count ? &node->devices.items[i] : NULL;
        uint16_t candidate = device ? device->slot : device_unused_slot(node, 0);

        if ((device && !device_stays_open(device)) || !has_room_on(node, shape, view, candidate))
            continue;

        int64_t part = device ? room_part_of(node, device, view) : GPU_UNIT;
        int64_t loss = loss_from(&packing->prices, appraisal, shape, part);
        int order = loss != least ? COMPARE(loss, least) : COMPARE(part, least_part);

        if (order ? order < 0 : candidate < *slot) {
            least = loss;
            least_part = part;
            *slot = candidate;
        }
    }
}

bool packing_check(const struct engine *engine, struct error *err)
{
    const struct packing *packing = engine->packing;

    for (size_t i = 0; packing && i < packing->appraisals.count; i++) {
        const struct appraisal *cached = &packing->appraisals.items[i];
        const struct node *node = engine->nodes_by_id.items[i / VIEW_COUNT];

        if (cached->serial != packing->serial)
            continue;

        struct room room = room_of(&packing->prices, node, (enum view)(i % VIEW_COUNT));

        if (memcmp(&room, &cached->room, sizeof(room)) != 0)
            return error_set(err, "the cached room of node '%s' is stale", node->name);
    }
    return true;
}

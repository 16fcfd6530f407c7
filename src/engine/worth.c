#include "engine/worth.h"

#include "engine/engine.h"

#include <math.h>

#define NANO_PER_UNIT (NANO / GPU_UNIT)
#define UNITS_PER_STEP (GPU_UNIT / FILL_STEPS)

/* The part of a class's use that depends only on whether one pod fits. */
#define FIT_PART (1.0 / 3)
/* The odds that a device is never offered another pod: a gap that few pods fit may stay empty. */
#define NEVER_OFFERED 0.02

/* Shares are rounded down and free parts up, so that an exact fit is never overlooked. */
int64_t room_share_of(const struct room *room, const struct shape *shape)
{
    if (!shape->fraction.count)
        return GPU_UNIT;
    return GREATER(fraction_share_of(&shape->fraction, room->device_mib) / NANO_PER_UNIT, 1);
}

int32_t room_part_of(const struct node *node, const struct device *device, enum view view)
{
    return (int32_t)((device_free(node, device, view) + NANO_PER_UNIT - 1) / NANO_PER_UNIT);
}

static int64_t devices_of(const struct shape *shape)
{
    return shape->fraction.count ? shape->fraction.count
                                 : (shape->request.basic[METER_GPU] + GPU_UNIT - 1) / GPU_UNIT;
}

/* The smallest is lost if there are too many. */
static void add_part(struct room *room, int32_t part)
{
    for (int i = 0; part > 0 && i < ROOM_MOST_PARTS; i++) {
        int32_t other = room->parts[i];

        room->parts[i] = GREATER(part, other);
        part = LESSER(part, other);
    }
}

static bool may_use(const struct shape *shape, const struct node *node)
{
    const struct device_spec *devices = &node->device_spec;

    if (!bitset_has(&shape->constraint->nodes, node->id))
        return false;
    for (size_t i = 0; i < shape->request.named_count; i++) {
        const struct named_amount *asked = &shape->request.named[i];

        if (asked->amount > node_named_account(node, asked->name).capacity)
            return false;
    }
    return !shape->fraction.count ||
           (devices->divisible && shape->fraction.memory_mib <= devices->memory_mib &&
            node_named_account(node, devices->resource).capacity);
}

struct room room_of(const struct prices *prices, const struct node *node, enum view view)
{
    const int64_t *free = node->free[view];
    struct room room = {free[METER_CPU], free[METER_MEMORY], node->device_spec.memory_mib};
    int64_t in_parts = 0;

    VEC_EACH(device, &node->devices) {
        int32_t part = room_part_of(node, device, view);

        if (device_stays_open(device))
            add_part(&room, part);
        if (device_stays_open(device) || view == VIEW_NOW)
            in_parts += part;
    }
    /* The step makes up for rounding. */
    room.idle_gpus = GREATER(free[METER_GPU] - in_parts, 0);
    room.idle_gpus =
        room.idle_gpus / GPU_UNIT + (room.idle_gpus % GPU_UNIT >= GPU_UNIT - UNITS_PER_STEP);
    for (size_t i = 0; (room.idle_gpus || room.parts[0]) && i < prices->buyer_count; i++) {
        const struct shape *shape = prices->buyers[i].shape;

        room.buyers[i / 64] |= (uint64_t)(!shape || may_use(shape, node)) << i % 64;
    }
    return room;
}

bool room_take(struct room *room, const struct shape *shape, int64_t least_part)
{
    int64_t share = room_share_of(room, shape), wanted = devices_of(shape);
    int32_t parts[ROOM_MOST_PARTS];

    room->millicores -= shape->request.basic[METER_CPU];
    room->memory_bytes -= shape->request.basic[METER_MEMORY];
    if (shape->fraction.count) {
        memcpy(parts, room->parts, sizeof(parts));
        memset(room->parts, 0, sizeof(parts));
        for (int i = ROOM_MOST_PARTS; i-- > 0;) {
            bool taken = wanted && parts[i] >= GREATER(share, least_part);

            wanted -= taken;
            add_part(room, (int32_t)(parts[i] - taken * share));
        }
        for (int64_t i = 0; i < wanted && share < GPU_UNIT; i++)
            add_part(room, (int32_t)(GPU_UNIT - share));
    }
    room->idle_gpus -= wanted;
    return room->millicores >= 0 && room->memory_bytes >= 0 && room->idle_gpus >= 0;
}

static double supply_of(const struct prices *prices, const struct room *room)
{
    double supply = (double)room->idle_gpus * prices->supply[FILL_STEPS];

    for (int i = 0; i < ROOM_MOST_PARTS && room->parts[i]; i++)
        supply += prices->supply[room->parts[i] / UNITS_PER_STEP];
    return supply;
}

static inline double usable_by(const struct prices *prices, size_t index, const struct room *room,
                               double supply)
{
    if (!(room->buyers[index / 64] >> index % 64 & 1))
        return 0;

    const struct buyer *buyer = &prices->buyers[index];
    int64_t share = buyer->device_mib ? room_share_of(room, buyer->shape) : buyer->share;
    double gpus = (double)share / GPU_UNIT;
    double fed =
        LESSER(buyer->millicores ? (double)room->millicores / buyer->millicores : INFINITY,
               buyer->memory_bytes ? (double)room->memory_bytes / buyer->memory_bytes : INFINITY);

    if (buyer->devices == 1) {
        bool fits = fed >= 1 && (room->idle_gpus || room->parts[0] >= share);

        return FIT_PART * fits * supply + (1 - FIT_PART) * LESSER(supply, fed * gpus);
    }

    int64_t devices = room->idle_gpus;

    for (int i = 0; i < ROOM_MOST_PARTS && room->parts[i] >= share; i++)
        devices++;

    int64_t pods = devices / buyer->devices;

    return LESSER((double)pods, floor(fed)) * (double)buyer->devices * gpus;
}

double room_worth(const struct prices *prices, const struct room *room)
{
    double supply = supply_of(prices, room), worth = 0;

    for (size_t i = 0; supply > 0 && i < prices->buyer_count; i++)
        worth += prices->buyers[i].price * usable_by(prices, i, room, supply);
    return worth;
}

static void list_buyers(struct engine *engine, struct prices *prices, const struct mix *mix)
{
    struct buyer *buyer = prices->buyers;

    for (int i = 0; i < IMAGINED_CLASSES; i++)
        *buyer++ = (struct buyer){.weight = 1, .devices = 1 << i, .share = GPU_UNIT};
    VEC_EACH(class, &mix->classes) {
        const struct shape *shape = class->shape;
        int64_t devices = devices_of(shape);

        constraint_cache(engine, shape->constraint);
        *buyer++ = (struct buyer){
            .shape = shape,
            .weight = class->weight,
            .millicores = class->millicores,
            .memory_bytes = class->memory_bytes,
            .devices = devices,
            .share = GREATER(shape->request.basic[METER_GPU] / devices, 1),
            .device_mib = shape->fraction.memory_mib,
        };
    }
    prices->buyer_count = (size_t)(buyer - prices->buyers);
}

/* fill(f) is the mean, over the shares s that fit, of s + fill(f - s). */
static void tabulate_supply(struct prices *prices)
{
    double odds[FILL_STEPS + 1] = {0}, fill[FILL_STEPS + 1] = {0}, weight = 0, fitting = 0;
    int shares[MOST_BUYERS], share_count = 0;

    for (size_t i = 0; i < prices->buyer_count; i++) {
        const struct buyer *buyer = &prices->buyers[i];

        odds[GREATER(buyer->share / UNITS_PER_STEP, 1)] += buyer->weight;
        weight += buyer->weight;
    }
    for (int part = 0; part <= FILL_STEPS; part++) {
        double sum = 0;

        if (odds[part] > 0)
            shares[share_count++] = part;
        fitting += odds[part];
        for (int i = 0; i < share_count; i++)
            sum += odds[shares[i]] * (shares[i] + fill[part - shares[i]]);
        fill[part] = sum / (fitting + NEVER_OFFERED * weight);
        prices->supply[part] = (part + fill[part]) / 2 / FILL_STEPS;
    }
}

void prices_set(struct engine *engine, struct prices *prices, const struct mix *mix)
{
    /* One GPU more on each side keeps prices finite in a full cluster. */
    double usable[MOST_BUYERS] = {0}, all_supply = 1, all_worth = 0;

    list_buyers(engine, prices, mix);
    tabulate_supply(prices);
    LIST_EACH(node, &engine->present_nodes, struct node, listed) {
        struct room room = room_of(prices, node, VIEW_NOW);
        double supply = node->usable ? supply_of(prices, &room) : 0;

        all_supply += supply;
        for (size_t i = 0; supply > 0 && i < prices->buyer_count; i++)
            usable[i] += usable_by(prices, i, &room, supply);
    }
    for (size_t i = 0; i < prices->buyer_count; i++) {
        prices->buyers[i].price = prices->buyers[i].weight / (usable[i] + 1);
        all_worth += prices->buyers[i].price * usable[i];
    }
    /* So that the cluster is worth its supply, and worth is in GPUs. */
    for (size_t i = 0; all_worth > 0 && i < prices->buyer_count; i++)
        prices->buyers[i].price *= all_supply / all_worth;
}

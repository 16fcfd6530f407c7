#include "engine/device.h"

#include "engine/engine.h"
#include "engine/seats.h"

void fraction_charge(const struct fraction *fraction, int64_t device_mib, struct resources *request)
{
    total each = fraction->share ? (total)fraction->share * GPU_UNIT * GPU_DUST / NANO
                                 : (total)GPU_UNIT * GPU_DUST;
    total all = each * fraction->count;

    if (!fraction->share && fraction->memory_mib < device_mib)
        all = all * fraction->memory_mib / device_mib;
    request->basic[METER_GPU] = GREATER((int64_t)(all / GPU_DUST), 1);
    request->gpu_dust = (int64_t)(all % GPU_DUST);
    request->gpu_mib = fraction->memory_mib * fraction->count;
    request->fractional = true;
}

int64_t fraction_share_of(const struct fraction *fraction, int64_t device_mib)
{
    if (fraction->share || !device_mib)
        return fraction->share ? fraction->share : NANO;
    return (fraction->memory_mib * NANO + device_mib - 1) / device_mib;
}

int64_t fraction_assumed_mib(const struct engine *engine, const struct fraction *fraction)
{
    VEC_EACH(size, &engine->device_sizes) {
        if (size->memory_mib >= fraction->memory_mib)
            return size->memory_mib;
    }
    return 0;
}

/* In the units of the header's formula. Only a device that others have booked a thousand times over
 * reaches the bounds, which keep the sum within 64 bits. */
static int64_t cost_on(const struct node *node, int64_t shares, int64_t memory_mib)
{
    return LESSER(shares, (int64_t)1000 * NANO) * GREATER(node->device_spec.memory_mib, 1) +
           LESSER(memory_mib, (int64_t)1000 * DEVICE_MAX_MIB) * NANO;
}

static int64_t heading(const int64_t booked[BOOKING_COUNT])
{
    return booked[BOOK_USED] - booked[BOOK_LEAVING] + booked[BOOK_PROMISED];
}

static int64_t room_on(const struct node *node, const struct device *device, enum view view)
{
    int64_t soon = cost_on(node, heading(device->shares), heading(device->memory_mib));
    int64_t now = view == VIEW_NOW
                      ? cost_on(node, device->shares[BOOK_USED], device->memory_mib[BOOK_USED])
                      : soon;

    return cost_on(node, NANO, 0) - GREATER(now, soon);
}

int64_t device_free(const struct node *node, const struct device *device, enum view view)
{
    int64_t room = room_on(node, device, view);

    return GREATER(room, 0) / GREATER(node->device_spec.memory_mib, 1);
}

static bool is_open(const struct device *device)
{
    return device->pods[BOOK_USED] || device->keepers;
}

bool device_stays_open(const struct device *device)
{
    return device->pods[BOOK_USED] > device->pods[BOOK_LEAVING] || device->pods[BOOK_PROMISED];
}

static struct device *find(const struct node *node, uint16_t slot)
{
    VEC_EACH(device, &node->devices) {
        if (device->slot == slot)
            return device;
    }
    return NULL;
}

uint16_t device_unused_slot(const struct node *node, uint16_t from)
{
    while (find(node, from))
        from++;
    return from;
}

/* What is left for opening devices: each takes a whole one and a pod slot, beside the pod's own. */
struct purse {
    int64_t now, soon;
};

static int64_t fewer_of(total gpus, total slots)
{
    return (int64_t)LESSER(gpus, slots - 1);
}

static struct purse purse_of(const struct node *node)
{
    struct account whole = node_named_account(node, node->device_spec.resource);
    const struct account *slots = &node->accounts[DIMENSION_PODS];

    return (struct purse){
        fewer_of(whole.capacity - whole.booked[BOOK_USED],
                 slots->capacity - slots->booked[BOOK_USED]),
        fewer_of(account_room(whole, VIEW_SOON), account_room(*slots, VIEW_SOON))};
}

/* `device` is NULL for a fresh one. One whose pods are leaving may have been promised whole, and
 * one that is only promised may not have been vacated yet. */
static bool pay_for(struct purse *purse, const struct node *node, const struct device *device,
                    int64_t cost, enum view view)
{
    bool opens_now = view == VIEW_NOW && !(device && is_open(device));
    bool opens_soon = !device || !device_stays_open(device);

    if (device && room_on(node, device, view) < cost)
        return false;
    if (device && device->pods[BOOK_USED] > device->pods[BOOK_LEAVING])
        return true;
    if (purse->soon < opens_soon || (opens_now && purse->now < 1))
        return false;
    purse->now -= opens_now;
    purse->soon -= opens_soon;
    return true;
}

static bool is_chosen(const uint16_t *slots, int count, uint16_t slot)
{
    for (int i = 0; i < count; i++) {
        if (slots[i] == slot)
            return true;
    }
    return false;
}

/* Of two open devices. */
static bool goes_before(const struct node *node, const struct device *a, const struct device *b,
                        enum view view, bool emptiest)
{
    int order = COMPARE(room_on(node, a, view), room_on(node, b, view));

    if (device_stays_open(a) != device_stays_open(b))
        return device_stays_open(a);
    return order ? (order > 0) == emptiest : a->slot < b->slot;
}

static bool check_landed(const struct node *node, const struct fraction *fraction, enum view view,
                         uint16_t *slots, int *fresh)
{
    struct purse purse = purse_of(node);

    for (int i = 0; i < fraction->count; i++) {
        const struct device *device = find(node, fraction->devices[i]);

        slots[i] = fraction->devices[i];
        *fresh += !device;
        if (!pay_for(&purse, node, device, cost_on(node, fraction->share, fraction->memory_mib),
                     view))
            return false;
    }
    return true;
}

bool devices_choose(const struct node *node, const struct fraction *fraction, enum view view,
                    enum strategy strategy, uint16_t *slots, int *fresh)
{
    int64_t cost = cost_on(node, fraction->share, fraction->memory_mib);
    bool spreads = strategy == STRATEGY_SPREAD;
    uint16_t next_fresh = 0;

    *fresh = 0;
    if (!node->device_spec.divisible || fraction->memory_mib > node->device_spec.memory_mib)
        return false;
    if (fraction->landed)
        return check_landed(node, fraction, view, slots, fresh);

    struct purse purse = purse_of(node);

    for (int i = 0; i < fraction->count; i++) {
        const struct device *best = NULL;

        VEC_EACH(device, &node->devices) {
            struct purse trial = purse;

            if (!is_chosen(slots, i, device->slot) &&
                (view == VIEW_SOON || device->pods[BOOK_USED]) &&
                pay_for(&trial, node, device, cost, view) &&
                (!best || goes_before(node, device, best, view, spreads)))
                best = device;
        }
        if ((spreads || !best) && pay_for(&purse, node, NULL, cost, view)) {
            slots[i] = device_unused_slot(node, next_fresh);
            next_fresh = slots[i] + 1;
            ++*fresh;
        } else if (best) {
            pay_for(&purse, node, best, cost, view);
            slots[i] = best->slot;
        } else {
            return false;
        }
    }
    return true;
}

int64_t devices_room_for(const struct node *node, const struct fraction *fraction, enum view view)
{
    int64_t cost = cost_on(node, fraction->share, fraction->memory_mib);
    total parts = (total)account_free(node_named_account(node, node->device_spec.resource), view) *
                  (cost_on(node, NANO, 0) / cost);

    VEC_EACH(device, &node->devices) {
        int64_t room = room_on(node, device, view);

        /* One that closes is among the whole ones of what will be. */
        if (view == VIEW_NOW || device_stays_open(device))
            parts += GREATER(room, 0) / cost;
    }
    return amount_clamp(parts / fraction->count);
}

void devices_force(const struct node *node, const struct fraction *fraction, uint16_t *slots)
{
    int64_t cost = cost_on(node, fraction->share, fraction->memory_mib);
    int count = 0;

    VEC_EACH(device, &node->devices) {
        if (count < fraction->count && device->pods[BOOK_USED] &&
            room_on(node, device, VIEW_NOW) >= cost)
            slots[count++] = device->slot;
    }
    for (uint16_t from = 0; count < fraction->count; from = slots[count++] + 1)
        slots[count] = device_unused_slot(node, from);
}

/* Books (1) or frees (-1) the whole GPU and the pod slot that the device stands for. */
static void count_whole(struct engine *engine, struct node *node, const struct device *device,
                        int sign)
{
    bool open = is_open(device), stays = device_stays_open(device);
    const bool booked[BOOKING_COUNT] = {
        [BOOK_USED] = open, [BOOK_LEAVING] = open && !stays, [BOOK_PROMISED] = !open && stays};

    for (int booking = 0; booking < BOOKING_COUNT; booking++) {
        if (!booked[booking] || !node->device_spec.resource)
            continue;
        node->accounts[DIMENSION_PODS].booked[booking] += sign;
        node_book_named(engine, node, node->device_spec.resource, booking, sign);
    }
}

static struct device *begin_change(struct engine *engine, struct node *node, uint16_t slot)
{
    if (!find(node, slot))
        VEC_PUSH(&node->devices, {slot});

    struct device *device = find(node, slot);

    count_whole(engine, node, device, -1);
    return device;
}

static void end_change(struct engine *engine, struct node *node, struct device *device)
{
    count_whole(engine, node, device, 1);
    if (!is_open(device) && !device->pods[BOOK_LEAVING] && !device->pods[BOOK_PROMISED])
        VEC_SWAP_REMOVE(&node->devices, device);
}

void devices_book(struct engine *engine, struct node *node, const struct fraction *fraction,
                  enum booking booking, int sign)
{
    for (int i = 0; fraction->landed && i < fraction->count; i++) {
        struct device *device = begin_change(engine, node, fraction->devices[i]);

        device->pods[booking] += sign;
        device->shares[booking] += sign * fraction->share;
        device->memory_mib[booking] += sign * fraction->memory_mib;
        end_change(engine, node, device);
    }
}

void device_keep(struct engine *engine, struct node *node, uint16_t slot, int sign)
{
    struct device *device = begin_change(engine, node, slot);

    device->keepers += sign;
    end_change(engine, node, device);
    node_refresh_free(engine, node);
    node_note_change(engine, node, sign < 0);
}

void devices_close(struct engine *engine, struct node *node, bool closed)
{
    if (node->devices_closed == closed)
        return;
    node->devices_closed = closed;
    node_refresh_free(engine, node);
    node_note_change(engine, node, !closed);
    seats_review_node(engine, node);
}

static int by_size(const void *a, const void *b)
{
    return COMPARE(((const struct device_size *)a)->memory_mib,
                   ((const struct device_size *)b)->memory_mib);
}

static void count_size(struct engine *engine, const struct device_spec *spec, int sign)
{
    if (!spec->divisible || !spec->memory_mib)
        return;
    VEC_EACH(size, &engine->device_sizes) {
        if (size->memory_mib == spec->memory_mib) {
            size->nodes += (size_t)sign;
            if (size->nodes)
                return;
            VEC_SWAP_REMOVE(&engine->device_sizes, size);
            break;
        }
    }
    if (sign > 0)
        VEC_PUSH(&engine->device_sizes, {spec->memory_mib, 1});
    VEC_SORT(&engine->device_sizes, by_size);
    engine->device_sizes_version++;
}

void devices_set(struct engine *engine, struct node *node, const struct device_spec *spec)
{
    struct device_spec former = node->device_spec;

    VEC_EACH(device, &node->devices)
        count_whole(engine, node, device, -1);
    node->device_spec = *spec;
    node->device_spec.resource = spec->resource ? intern(&engine->names, spec->resource) : NULL;
    VEC_EACH(device, &node->devices)
        count_whole(engine, node, device, 1);
    count_size(engine, spec, 1);
    count_size(engine, &former, -1);
    if (former.resource)
        intern_drop(&engine->names, former.resource);
}

int64_t devices_most_free(const struct node *node, enum view view)
{
    int64_t most = 0;

    VEC_EACH(device, &node->devices) {
        int64_t free = device_free(node, device, view);

        most = GREATER(most, free);
    }
    return most;
}

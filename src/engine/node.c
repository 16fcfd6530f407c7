#include "engine/node.h"

#include "engine/engine.h"
#include "engine/seats.h"

struct node *node_hold(struct engine *engine, const char *name)
{
    struct node *node = map_get(&engine->nodes, name);

    if (!node) {
        node = NEW(struct node);
        node->name = xstrdup(name);
        node->name_hash = hash_string(0, name);
        if (engine->spare_node_ids.count) {
            node->id = VEC_POP(&engine->spare_node_ids);
        } else {
            node->id = engine->nodes_by_id.count;
            VEC_PUSH(&engine->nodes_by_id, NULL);
        }
        engine->nodes_by_id.items[node->id] = node;
        map_put(&engine->nodes, node->name, node);
    }
    node->users++;
    return node;
}

void node_drop(struct engine *engine, struct node *node)
{
    if (!node || --node->users)
        return;
    node_set(engine, node, NULL);
    list_remove(&node->promising);
    map_remove(&engine->nodes, node->name);
    engine->nodes_by_id.items[node->id] = NULL;
    VEC_PUSH(&engine->spare_node_ids, node->id);
    VEC_RELEASE(&node->named);
    VEC_RELEASE(&node->ports);
    VEC_RELEASE(&node->devices);
    VEC_RELEASE(&node->presences);
    free(node->name);
    free(node);
}

/* Adds (1) or withdraws (-1) the node's part of what queues share. */
static void count_in_pool(struct engine *engine, const struct node *node, int sign)
{
    if (!node->usable)
        return;
    METER_EACH(meter)
        engine->pool[meter] +=
            sign * GREATER(node->accounts[meter].capacity - node->foreign[meter], 0);
}

void node_refresh_free(struct engine *engine, struct node *node)
{
    engine->room_version++;
    packing_note_node(engine, node);
    topologies_note_node(engine, node);
    for (int i = 0; i < DIMENSION_COUNT; i++) {
        node->free[VIEW_NOW][i] = account_free(node->accounts[i], VIEW_NOW);
        node->free[VIEW_SOON][i] = account_free(node->accounts[i], VIEW_SOON);
    }
    for (int view = 0; view < VIEW_COUNT; view++)
        node->free[view][INDEXED_SHARE] = devices_most_free(node, view);
    for (int i = 0; i < INDEX_COUNT; i++) {
        if (node->present)
            node_index_touch(&engine->indexes[i], node);
        else
            node_index_remove(&engine->indexes[i], node);
    }
}

static struct named_account *find_named(const struct node *node, const char *name)
{
    VEC_EACH(entry, &node->named) {
        if (entry->name == name)
            return entry;
    }
    return NULL;
}

struct account node_named_account(const struct node *node, const char *name)
{
    const struct named_account *entry = find_named(node, name);

    return entry ? entry->account : (struct account){0};
}

/* Only accounts that hold something are kept. */
static void change_named(struct engine *engine, struct node *node, const char *name,
                         int64_t capacity, enum booking booking, int64_t amount)
{
    struct named_account *entry = find_named(node, name);

    if (!entry) {
        VEC_PUSH(&node->named, {.name = intern(&engine->names, name)});
        entry = &VEC_LAST(&node->named);
    }
    entry->account.capacity += capacity;
    entry->account.booked[booking] += amount;

    const total *booked = entry->account.booked;

    if (!entry->account.capacity && !booked[BOOK_USED] && !booked[BOOK_LEAVING] &&
        !booked[BOOK_PROMISED]) {
        VEC_SWAP_REMOVE(&node->named, entry);
        intern_drop(&engine->names, name);
    }
}

void node_book_named(struct engine *engine, struct node *node, const char *name,
                     enum booking booking, int64_t amount)
{
    change_named(engine, node, name, 0, booking, amount);
}

static void set_capacity(struct engine *engine, struct node *node, const struct resources *capacity)
{
    for (int i = 0; i < DIMENSION_COUNT; i++)
        node->accounts[i].capacity = capacity->basic[i];
    for (size_t i = node->named.count; i-- > 0;) {
        const struct named_account *entry = &node->named.items[i];

        change_named(engine, node, entry->name, -entry->account.capacity, BOOK_USED, 0);
    }
    for (size_t i = 0; i < capacity->named_count; i++) {
        const char *name = intern(&engine->names, capacity->named[i].name);

        change_named(engine, node, name, capacity->named[i].amount, BOOK_USED, 0);
        intern_drop(&engine->names, name);
    }
}

static void set_taints(struct engine *engine, struct node *node, const struct node_spec *spec)
{
    struct interns *names = &engine->names;

    VEC_EACH(taint, &node->taints) {
        intern_drop(names, taint->key);
        intern_drop(names, taint->value);
        intern_drop(names, taint->effect);
    }
    VEC_RELEASE(&node->taints);
    for (size_t i = 0; i < spec->taint_count; i++) {
        const struct taint *taint = &spec->taints[i];

        VEC_PUSH(&node->taints, {intern(names, taint->key), intern(names, taint->value),
                                 intern(names, taint->effect), taint->refusal});
    }
}

/* What an amount of memory costs a queue depends on the size of the device. */
static void recharge_fractions(struct engine *engine, struct node *node)
{
    LIST_EACH(pod, &node->pods, struct pod, on_node) {
        if (pod->facts.shape->fraction.memory_mib)
            pod_set(engine, pod, &pod->facts);
    }
}

void node_set(struct engine *engine, struct node *node, const struct node_spec *spec)
{
    static const struct node_spec absent = {0};

    engine->nodes_version += node->present || spec;
    node->present = spec != NULL;
    spec = spec ? spec : &absent;
    count_in_pool(engine, node, -1);
    node->usable = spec->usable;
    set_capacity(engine, node, &spec->capacity);
    count_in_pool(engine, node, 1);
    devices_set(engine, node, &spec->devices);
    set_taints(engine, node, spec);
    free(node->labels);
    node->labels = pairs_copy(spec->labels);
    if (node->present) {
        list_add(&engine->present_nodes, &node->listed);
    } else {
        list_remove(&node->listed);
        list_remove(&node->gained);
    }
    constraints_review_node(engine, node);
    disks_review_node(engine, node);
    node_refresh_free(engine, node);
    node_note_change(engine, node, true);
    engine_note_new_demand(engine);
    engine->reserve_again_ms = 0;
    recharge_fractions(engine, node);
    seats_review_node(engine, node);
}

void node_shun(struct engine *engine, struct node *node, bool shunned)
{
    node->shunned = shunned;
    constraints_review_node(engine, node);
    node_refresh_free(engine, node);
    node_note_change(engine, node, !shunned);
    seats_review_node(engine, node);
}

static void unbook_port(struct node *node, const struct host_port *port, enum booking booking)
{
    VEC_EACH(held, &node->ports) {
        if (held->booking == booking && memcmp(&held->port, port, sizeof(*port)) == 0) {
            VEC_SWAP_REMOVE(&node->ports, held);
            return;
        }
    }
}

void node_book(struct engine *engine, struct node *node, const struct shape *shape,
               enum booking booking, int sign)
{
    const struct resources *request = &shape->request;

    for (int i = 0; i < DIMENSION_COUNT; i++)
        node->accounts[i].booked[booking] += (total)sign * request->basic[i];
    for (size_t i = 0; i < request->named_count; i++)
        change_named(engine, node, request->named[i].name, 0, booking,
                     sign * request->named[i].amount);
    for (size_t i = 0; i < shape->port_count; i++) {
        if (sign > 0)
            VEC_PUSH(&node->ports, {shape->ports[i], booking});
        else
            unbook_port(node, &shape->ports[i], booking);
    }
    devices_book(engine, node, &shape->fraction, booking, sign);
    crowds_book(node, shape, booking, sign);
    if (shape->storage) {
        attachments_book(engine, node, shape->storage, booking, sign);
        disks_book(engine, node, shape->storage, booking, sign);
    }
    node_refresh_free(engine, node);
}

void node_count_foreign(struct engine *engine, struct node *node, const struct shape *shape,
                        int sign)
{
    count_in_pool(engine, node, -1);
    METER_EACH(meter)
        node->foreign[meter] += (total)sign * shape->request.basic[meter];
    count_in_pool(engine, node, 1);
}

void node_note_change(struct engine *engine, struct node *node, bool gained)
{
    if (gained && node->present)
        list_add(&engine->gained_nodes, &node->gained);
    if (node->promised.count)
        list_add(&engine->promising_nodes, &node->promising);
    engine->ledger_version++;
    engine->sweep_wanted = true;
}

static bool port_taken(const struct node *node, const struct host_port *port, enum view view)
{
    int holders = 0;

    VEC_EACH(entry, &node->ports) {
        const struct host_port *held = &entry->port;

        if (held->number == port->number && str_equal(held->protocol, port->protocol) &&
            (!*held->address || !*port->address || str_equal(held->address, port->address)))
            holders += entry->booking != BOOK_LEAVING ? 1 : view == VIEW_SOON ? -1 : 0;
    }
    return holders > 0;
}

static enum refusal device_shortage(const struct node *node, const struct fraction *fraction,
                                    enum view view)
{
    uint16_t slots[FRACTION_MAX_DEVICES];
    int fresh;

    if (!node->device_spec.divisible)
        return node->device_spec.why_not ? node->device_spec.why_not : REFUSAL_INDIVISIBLE;
    if (fraction->memory_mib > node->device_spec.memory_mib)
        return REFUSAL_SMALL_DEVICES;
    if (node_may_have_device(node->free[view], fraction) &&
        devices_choose(node, fraction, view, STRATEGY_BINPACK, slots, &fresh))
        return REFUSAL_NONE;
    return account_free(node_named_account(node, node->device_spec.resource), view) >=
                   fraction->count
               ? REFUSAL_NO_SLOT_TO_OPEN
               : REFUSAL_FULL_DEVICES;
}

static enum refusal room_shortage(const struct node *node, const struct shape *shape,
                                  enum view view, const char **name)
{
    const struct resources *request = &shape->request;

    if (node->devices_closed && request->basic[METER_GPU])
        return REFUSAL_DEVICES_CLOSED;
    for (int i = 0; i < DIMENSION_COUNT; i++) {
        if (shape->least[i] > node->free[view][i])
            return (enum refusal)(REFUSAL_LACKS + i);
    }
    for (size_t i = 0; i < request->named_count; i++) {
        *name = request->named[i].name;
        if (request->named[i].amount > account_free(node_named_account(node, *name), view))
            return REFUSAL_LACKS_NAMED;
    }
    for (size_t i = 0; i < shape->port_count; i++) {
        if (port_taken(node, &shape->ports[i], view))
            return REFUSAL_PORT;
    }
    if (shape->storage && !attachments_suffice(node, shape->storage, view))
        return REFUSAL_ATTACH_LIMIT;
    if (shape->storage && !disks_suffice(node, shape->storage, NULL))
        return REFUSAL_NO_VOLUME;
    return shape->fraction.count ? device_shortage(node, &shape->fraction, view) : REFUSAL_NONE;
}

enum refusal node_shortage(const struct node *node, const struct shape *shape, enum view view,
                           const char **name)
{
    enum refusal refusal = room_shortage(node, shape, view, name);

    return refusal || !shape->rule_count ? refusal : rules_refusal(shape, node, view);
}

int64_t node_room_for(const struct node *node, const struct shape *shape, enum view view,
                      int64_t limit)
{
    const char *unused;

    if (!bitset_has(&shape->constraint->nodes, node->id) ||
        room_shortage(node, shape, view, &unused))
        return 0;
    for (int i = 0; i < DIMENSION_COUNT; i++) {
        if (shape->least[i])
            limit = LESSER(limit, node->free[view][i] / shape->least[i]);
    }
    for (size_t i = 0; i < shape->request.named_count; i++) {
        const struct named_amount *named = &shape->request.named[i];
        int64_t fit = account_free(node_named_account(node, named->name), view) / named->amount;

        limit = LESSER(limit, fit);
    }
    if (shape->fraction.count) {
        int64_t fit = devices_room_for(node, &shape->fraction, view);

        limit = LESSER(limit, GREATER(fit, 1));
    }
    return shape->port_count ? LESSER(limit, 1) : limit;
}

bool node_keeps_promise(struct engine *engine, struct node *node, const struct shape *shape)
{
    node_book(engine, node, shape, BOOK_PROMISED, -1);

    bool keeps = node_room_for(node, shape, VIEW_SOON, 1) && !rules_keep_out(shape, node);

    node_book(engine, node, shape, BOOK_PROMISED, 1);
    return keeps;
}

int64_t node_last_leaver_ms(const struct node *node)
{
    int64_t last_ms = 0;

    LIST_EACH(pod, &node->pods, struct pod, on_node) {
        if (pod_counts_as_leaving(pod))
            last_ms = GREATER(last_ms, pod->facts.gone_by_ms);
    }
    return last_ms;
}

#include "engine/disks.h"

#include "engine/engine.h"

struct depot {
    struct arena arena;
    const char *key;
    size_t key_length;
    const char *pool; /* interned */
    bool is_capacity;
    struct node_choice reach;
    struct bitset nodes;
    VEC(struct disk *) disks; /* by size, then by name */
};

struct disk {
    struct depot *depot; /* NULL once it is withdrawn; it then lives until it is given back */
    int64_t bytes;
    uint64_t form, taken_for; /* the id of a want */
    unsigned abilities, takers;
    struct pairs *labels;
    bool chosen;    /* in the check at hand */
    bool was_taken; /* at the last settling */
    struct link changed;
    char name[];
};

/* What one booked pod took. */
struct disk_booking {
    const struct storage *storage;
    int booking;
    struct disk **disks; /* by want; NULL where it took none */
};

static void note_nodes(struct engine *engine, const struct depot *depot, bool gained)
{
    for (size_t id = bitset_next(&depot->nodes, 0); id != BITSET_END;
         id = bitset_next(&depot->nodes, id + 1))
        node_note_change(engine, engine->nodes_by_id.items[id], gained);
}

static void set_reached(struct depot *depot, struct node *node, bool reached)
{
    if (bitset_has(&depot->nodes, node->id) == reached)
        return;
    bitset_set(&depot->nodes, node->id, reached);
    if (reached) {
        VEC_PUSH(&node->disks.depots, depot);
        return;
    }
    VEC_EACH(entry, &node->disks.depots) {
        if (*entry == depot)
            VEC_SWAP_REMOVE(&node->disks.depots, entry);
    }
    if (!node->disks.depots.count)
        VEC_RELEASE(&node->disks.depots);
}

void disks_review_node(struct engine *engine, struct node *node)
{
    MAP_EACH(depot, &engine->disks.depots, struct depot)
        set_reached(depot, node, node->present && node_choice_admits(&depot->reach, node));
}

static struct depot *depot_for(struct engine *engine, const struct supply_spec *spec)
{
    SCOPED(text) struct text key = {0};

    key_add_string(&key, spec->pool);
    key_add_number(&key, spec->is_capacity);
    node_choice_add_key(&key, &spec->reach);

    struct depot *depot = map_get_bytes(&engine->disks.depots, key.bytes, key.length);

    if (depot)
        return depot;
    depot = NEW(struct depot);
    depot->key = arena_strndup(&depot->arena, key.bytes, key.length);
    depot->key_length = key.length;
    depot->pool = intern(&engine->names, spec->pool);
    depot->is_capacity = spec->is_capacity;
    depot->reach = node_choice_copy(&depot->arena, &spec->reach);
    map_put_bytes(&engine->disks.depots, depot->key, depot->key_length, depot);
    LIST_EACH(node, &engine->present_nodes, struct node, listed)
        set_reached(depot, node, node_choice_admits(&depot->reach, node));
    return depot;
}

static void depot_free(struct engine *engine, struct depot *depot)
{
    for (size_t id = bitset_next(&depot->nodes, 0); id != BITSET_END;
         id = bitset_next(&depot->nodes, id + 1))
        set_reached(depot, engine->nodes_by_id.items[id], false);
    map_remove_bytes(&engine->disks.depots, depot->key, depot->key_length);
    intern_drop(&engine->names, depot->pool);
    bitset_release(&depot->nodes);
    VEC_RELEASE(&depot->disks);
    arena_release(&depot->arena);
    free(depot);
}

static bool goes_before(const struct disk *disk, int64_t bytes, const char *name)
{
    return disk->bytes != bytes ? disk->bytes < bytes : strcmp(disk->name, name) < 0;
}

/* The place of the first disk that does not go before one of that size and name. */
static size_t place_of(const struct depot *depot, int64_t bytes, const char *name)
{
    size_t low = 0, high = depot->disks.count;

    while (low < high) {
        size_t middle = (low + high) / 2;

        if (goes_before(depot->disks.items[middle], bytes, name))
            low = middle + 1;
        else
            high = middle;
    }
    return low;
}

struct disk *disk_offer(struct engine *engine, const struct supply_spec *spec)
{
    struct disk *disk = xcalloc(1, sizeof(*disk) + strlen(spec->name) + 1);
    struct depot *depot = depot_for(engine, spec);
    size_t place = place_of(depot, spec->bytes, spec->name);

    disk->depot = depot;
    disk->bytes = spec->bytes;
    disk->form = spec->form;
    disk->abilities = spec->abilities;
    disk->labels = pairs_copy(spec->labels);
    stpcpy(disk->name, spec->name);
    VEC_PUSH(&depot->disks, disk);
    memmove(depot->disks.items + place + 1, depot->disks.items + place,
            (depot->disks.count - 1 - place) * sizeof(disk));
    depot->disks.items[place] = disk;
    note_nodes(engine, depot, true);
    return disk;
}

static void unshare(struct engine *engine, struct disk *disk)
{
    if (disk->taken_for)
        map_remove_bytes(&engine->disks.shared, &disk->taken_for, sizeof(disk->taken_for));
    disk->taken_for = 0;
}

static void free_if_unused(struct disk *disk)
{
    if (disk->depot || disk->takers)
        return;
    list_remove(&disk->changed);
    free(disk->labels);
    free(disk);
}

void disk_withdraw(struct engine *engine, struct disk *disk)
{
    if (!disk)
        return;

    struct depot *depot = STEAL(disk->depot);
    size_t place = place_of(depot, disk->bytes, disk->name);

    while (depot->disks.items[place] != disk)
        place++;
    memmove(depot->disks.items + place, depot->disks.items + place + 1,
            (--depot->disks.count - place) * sizeof(disk));
    note_nodes(engine, depot, false);
    if (!depot->disks.count)
        depot_free(engine, depot);
    unshare(engine, disk);
    free_if_unused(disk);
}

static bool suits(const struct disk *disk, const struct want *want)
{
    return !disk->takers && !disk->chosen && disk->bytes >= want->bytes &&
           disk->form == want->form && !(want->abilities & ~disk->abilities) &&
           selector_matches(&want->labels, NULL, disk->labels);
}

static struct disk *smallest_in(const struct depot *depot, const struct want *want)
{
    for (size_t i = place_of(depot, want->bytes, ""); i < depot->disks.count; i++) {
        struct disk *disk = depot->disks.items[i];

        if (suits(disk, want))
            return disk;
    }
    return NULL;
}

/* A promise or a seat is lifted to be checked, and must then get back the disks that it had. */
static struct disk *best_on(const struct disks *disks, const struct node *node,
                            const struct want *want)
{
    struct disk *best = NULL;

    LIST_EACH(disk, &disks->returned, struct disk, changed) {
        if (disk->depot->pool == want->pool && bitset_has(&disk->depot->nodes, node->id) &&
            suits(disk, want) && (!best || goes_before(disk, best->bytes, best->name)))
            best = disk;
    }
    if (best)
        return best;
    VEC_EACH(depot, &node->disks.depots) {
        struct disk *disk = (*depot)->pool == want->pool && !(*depot)->is_capacity
                                ? smallest_in(*depot, want)
                                : NULL;

        if (disk && (!best || goes_before(disk, best->bytes, best->name)))
            best = disk;
    }
    return best;
}

static bool can_be_made(const struct node *node, const struct want *want)
{
    if (want->making == MAKING_NEVER || !node_choice_admits(&want->made_on, node))
        return false;
    VEC_EACH(depot, &node->disks.depots) {
        if ((*depot)->pool == want->pool && (*depot)->is_capacity &&
            VEC_LAST(&(*depot)->disks)->bytes >= want->bytes)
            return true;
    }
    return want->making == MAKING_FREELY;
}

/* Fills `disks`, which is zeroed, for as many wants as it can. */
static bool choose(const struct node *node, const struct storage *storage, struct disk **disks)
{
    bool all = true;

    for (size_t i = 0; i < storage->spec.want_count; i++) {
        const struct want *want = &storage->spec.wants[i];
        struct disk *shared =
            want->id ? map_get_bytes(&storage->disks->shared, &want->id, sizeof(want->id)) : NULL;

        if (shared)
            disks[i] = bitset_has(&shared->depot->nodes, node->id) ? shared : NULL;
        else if (want->takes_disk)
            disks[i] = best_on(storage->disks, node, want);
        if (disks[i])
            disks[i]->chosen = true;
        else
            all &= !shared && can_be_made(node, want);
    }
    for (size_t i = 0; i < storage->spec.want_count; i++) {
        if (disks[i])
            disks[i]->chosen = false;
    }
    return all;
}

bool disks_suffice(const struct node *node, const struct storage *storage, const char **names)
{
    size_t count = storage->spec.want_count;

    if (!count)
        return true;

    AUTO_FREE struct disk **disks = xcalloc(count, sizeof(*disks));
    bool all = choose(node, storage, disks);

    for (size_t i = 0; names && i < count; i++)
        names[i] = disks[i] ? disks[i]->name : NULL;
    return all;
}

static void note_change(struct engine *engine, struct disk *disk)
{
    if (disk->was_taken == (disk->takers > 0))
        list_remove(&disk->changed);
    else
        list_add(disk->takers ? &engine->disks.taken : &engine->disks.returned, &disk->changed);
}

static void take(struct engine *engine, struct node *node, const struct storage *storage,
                 int booking)
{
    struct disk **disks = xcalloc(storage->spec.want_count, sizeof(*disks));

    choose(node, storage, disks);
    VEC_PUSH(&node->disks.bookings, {storage, booking, disks});
    for (size_t i = 0; i < storage->spec.want_count; i++) {
        struct disk *disk = disks[i];

        if (!disk || disk->takers++)
            continue;
        disk->taken_for = storage->spec.wants[i].id;
        if (disk->taken_for)
            map_put_bytes(&engine->disks.shared, &disk->taken_for, sizeof(disk->taken_for), disk);
        note_change(engine, disk);
    }
}

/* The last booking of its kind goes, so that undoing a trial restores the very same state. */
static void give_back(struct engine *engine, struct node *node, const struct storage *storage,
                      int booking)
{
    struct disk_booking *entry = &VEC_LAST(&node->disks.bookings);

    while (entry->storage != storage || entry->booking != booking)
        entry--;
    for (size_t i = 0; i < storage->spec.want_count; i++) {
        struct disk *disk = entry->disks[i];

        if (!disk || --disk->takers)
            continue;
        unshare(engine, disk);
        note_change(engine, disk);
        free_if_unused(disk);
    }
    free(entry->disks);
    memmove(entry, entry + 1, (size_t)(&VEC_LAST(&node->disks.bookings) - entry) * sizeof(*entry));
    if (!--node->disks.bookings.count)
        VEC_RELEASE(&node->disks.bookings);
}

void disks_book(struct engine *engine, struct node *node, const struct storage *storage,
                int booking, int sign)
{
    /* Nothing is evicted for its disks: by the time that it has gone, they are its own. */
    if (storage->spec.want_count && booking != BOOK_LEAVING)
        (sign > 0 ? take : give_back)(engine, node, storage, booking);
}

void disks_settle(struct engine *engine)
{
    struct disk *disk;

    while ((disk = LIST_POP(&engine->disks.taken, struct disk, changed)))
        disk->was_taken = true;
    while ((disk = LIST_POP(&engine->disks.returned, struct disk, changed))) {
        disk->was_taken = false;
        note_nodes(engine, disk->depot, true);
    }
}

#include "engine/ticket.h"

#include "engine/contest.h"
#include "engine/engine.h"
#include "engine/flavor.h"
#include "engine/seats.h"

void ticket_add_up(struct ticket *ticket, size_t set_count)
{
    ticket->charges.count = 0;
    for (const struct ticket_set *set = ticket->sets; set < ticket->sets + set_count; set++) {
        for (const struct demand *demand = set->demands; demand < set->demands + set->demand_count;
             demand++) {
            if (!demand->flavor || !set->granted)
                continue;

            struct quota_account *account =
                quota_account(ticket->workload.queue, demand->flavor, demand->resource);
            size_t i = 0;

            while (i < ticket->charges.count && ticket->charges.items[i].account != account)
                i++;
            if (i == ticket->charges.count)
                VEC_PUSH(&ticket->charges, {account});
            ticket->charges.items[i].amount += (total)demand->amount * set->granted;
        }
    }
}

void ticket_confine(struct engine *engine, struct ticket_set *set)
{
    struct shape *shape = shape_share(set->shape);

    for (size_t i = 0; i < set->demand_count; i++) {
        const struct flavor *flavor = map_get(&engine->tickets.flavors, set->demands[i].flavor);

        for (size_t earlier = 0; flavor && earlier < i; earlier++)
            flavor = str_equal(set->demands[earlier].flavor, flavor->name) ? NULL : flavor;
        if (flavor && (flavor->spec.labels.count || flavor->spec.toleration_count)) {
            struct shape *narrower = flavor_confine(engine, flavor, shape);

            shape_drop(engine, shape);
            shape = narrower;
        }
    }
    shape_drop(engine, set->confined);
    set->confined = shape;
}

const char *ticket_set_topology(const struct engine *engine, const struct ticket_set *set)
{
    for (size_t i = 0; i < set->demand_count; i++) {
        const struct flavor *flavor = map_get(&engine->tickets.flavors, set->demands[i].flavor);

        if (flavor && flavor->spec.topology)
            return flavor->spec.topology;
    }
    return NULL;
}

bool ticket_set_is_adrift(const struct engine *engine, const struct ticket *ticket,
                          const struct ticket_set *set)
{
    return ticket->state >= TICKET_CLAIMING && set->placed && set_wish_binds(&set->wish) &&
           !ticket_set_topology(engine, set);
}

bool ticket_surely_borrows(const struct ticket *ticket, const struct quota_account *account)
{
    quota_charge_coming(ticket->charges.items, ticket->charges.count, -ticket->decided);

    bool borrows = account->used[VIEW_SOON] - account->coming > account->subtree;

    quota_charge_coming(ticket->charges.items, ticket->charges.count, ticket->decided);
    return borrows;
}

void ticket_lift(const struct ticket *ticket, int sign)
{
    quota_charge(ticket->charges.items, ticket->charges.count, VIEW_SOON, -sign);
    quota_charge_coming(ticket->charges.items, ticket->charges.count, -sign * ticket->decided);
}

bool ticket_borrows(const struct ticket *ticket, enum meter meter)
{
    for (const struct ticket_set *set = ticket->sets; set < ticket->sets + ticket->set_count;
         set++) {
        for (const struct demand *demand = set->demands; demand < set->demands + set->demand_count;
             demand++) {
            if (demand->flavor && demand->meters >> meter & 1 &&
                ticket_surely_borrows(ticket, quota_account(ticket->workload.queue, demand->flavor,
                                                            demand->resource)))
                return true;
        }
    }
    return false;
}

static bool counts_in(enum ticket_state state, enum view view)
{
    return state == TICKET_HOLDING ||
           state == (view == VIEW_NOW ? TICKET_LEAVING : TICKET_CLAIMING);
}

static void charge(struct engine *engine, struct ticket *ticket, enum ticket_state from,
                   enum ticket_state to)
{
    struct queue *root = ticket->workload.queue->quota->root;

    for (int view = 0; view < VIEW_COUNT; view++) {
        int sign = counts_in(to, view) - counts_in(from, view);

        if (!sign)
            continue;
        contest_note_use(engine, ticket);
        quota_charge(ticket->charges.items, ticket->charges.count, view, sign);
        contest_note_use(engine, ticket);
        engine->tickets.quota_freed |= sign < 0;
        engine->sweep_wanted = true;
        if (root && !engine->forest_stale) {
            root->quota->version++;
            root->quota->freed |= sign < 0;
        }
    }
}

void ticket_note_decided(struct engine *engine, struct ticket *ticket, bool decided)
{
    if (ticket->decided == decided)
        return;
    ticket->decided = decided;
    quota_charge_coming(ticket->charges.items, ticket->charges.count, decided ? 1 : -1);
    engine->sweep_wanted = true;
}

/* The queue's own names for them go with its next edit. */
static void keep_flavors(struct ticket *ticket)
{
    for (struct ticket_set *set = ticket->sets; set < ticket->sets + ticket->set_count; set++) {
        for (size_t i = 0; i < set->demand_count; i++)
            set->demands[i].flavor = arena_strdup(&ticket->arena, set->demands[i].flavor);
    }
}

void ticket_move(struct engine *engine, struct ticket *ticket, enum ticket_state state)
{
    struct tickets *tickets = &engine->tickets;
    struct queue *queue = ticket->workload.queue;
    enum ticket_state former = ticket->state;

    if (former < TICKET_CLAIMING && state >= TICKET_CLAIMING) {
        keep_flavors(ticket);
        ticket_add_up(ticket, ticket->set_count);
    }
    ticket_line_leave(engine, ticket);
    charge(engine, ticket, former, state);
    ticket->state = state;
    queue->quota->claims += (size_t)((state == TICKET_CLAIMING) - (former == TICKET_CLAIMING));
    list_remove(&ticket->claim);
    list_remove(&ticket->holder);
    if (state == TICKET_WAITING)
        ticket_line_join(engine, ticket);
    if (state == TICKET_CLAIMING)
        list_add(&tickets->claims_to_review, &ticket->claim);
    if (state == TICKET_HOLDING)
        list_add(&queue->quota->holders, &ticket->holder);
    if (!counts_in(state, VIEW_SOON)) {
        ticket_note_decided(engine, ticket, false);
        seats_drop_all(engine, ticket);
    }
    list_add(&tickets->stale, &ticket->stale);
    ticket_lines_review(engine, queue);
}

/* What it asks for or, with `held`, what it is given. The order of the demands does not show. */
static uint64_t hash_sets(const struct ticket_set *sets, size_t count, bool held, bool granted)
{
    uint64_t hash = 0;

    for (const struct ticket_set *set = sets; set < sets + count; set++) {
        uint64_t demands = 0;

        for (const struct demand *demand = set->demands; demand < set->demands + set->demand_count;
             demand++) {
            uint64_t one = hash_number(hash_string(0, demand->resource), (uint64_t)demand->amount);

            if (!held)
                demands += hash_number(one, demand->optional);
            else if (demand->flavor)
                demands += hash_string(one, demand->flavor);
        }
        hash = hash_number(hash_string(hash, set->name), (uintptr_t)set->shape + set->placed);
        hash = hash_number(hash_number(hash, demands),
                           (uint64_t)(granted ? set->granted : set->count));
        hash = set_wish_hash(hash_number(hash, held ? 0 : (uint64_t)set->least), &set->wish);
    }
    return hash;
}

static void count_pods(struct engine *engine, const struct ticket *ticket)
{
    LIST_EACH(pod, &ticket->workload.pods, struct pod, member)
        seats_count_pod(engine, pod, 1);
}

static void replace_sets(struct engine *engine, struct ticket *ticket,
                         const struct ticket_set *sets, size_t count)
{
    struct arena former = ticket->arena;
    struct arena *arena = &ticket->arena;

    for (size_t i = 0; i < count; i++)
        shape_share(sets[i].shape);
    for (size_t i = 0; i < ticket->set_count; i++) {
        shape_drop(engine, ticket->sets[i].shape);
        shape_drop(engine, ticket->sets[i].confined);
    }
    *arena = (struct arena){0};
    ticket->sets = ARENA_NEW(arena, struct ticket_set, count);
    ticket->set_count = count;
    for (size_t i = 0; i < count; i++) {
        struct ticket_set *set = &ticket->sets[i];

        *set = sets[i];
        set->name = arena_strdup(arena, set->name);
        set->wish = set_wish_copy(arena, &sets[i].wish);
        set->granted = set->count;
        set->demands = ARENA_NEW(arena, struct demand, set->demand_count);
        for (size_t j = 0; j < set->demand_count; j++) {
            set->demands[j] = sets[i].demands[j];
            set->demands[j].resource = arena_strdup(arena, set->demands[j].resource);
            set->demands[j].flavor = arena_strdup(arena, set->demands[j].flavor);
        }
    }
    arena_release(&former);
    count_pods(engine, ticket);
}

static bool asks_the_same(const struct ticket *ticket, const struct ticket_spec *spec,
                          uint64_t hash)
{
    if (!ticket->workload.queue || !str_equal(ticket->workload.queue->name, spec->queue))
        return false;
    if (spec->state == TICKET_WAITING)
        return ticket->hash == hash && (ticket->state == TICKET_WAITING || ticket->decided);
    return spec->state >= TICKET_HOLDING && ticket->state >= TICKET_HOLDING &&
           hash_sets(ticket->sets, ticket->set_count, true, true) ==
               hash_sets(spec->sets, spec->set_count, true, false);
}

static void describe(struct engine *engine, struct ticket *ticket, const struct ticket_spec *spec)
{
    static const struct gang_set any_pod = {.minimum = 1};
    static const struct gang gang = {{(struct gang_set *)&any_pod, 1, 1}};

    ticket->workload.ticket = ticket;
    ticket->entrance = spec->entrance;
    ticket->queued_ns = spec->queued_ns;
    ticket->resumes_claim = spec->resumes_claim;
    workload_set(engine, &ticket->workload,
                 &(struct workload_spec){spec->queue,
                                         &gang,
                                         spec->priority,
                                         spec->queued_ns,
                                         true,
                                         {.gang_grace_ms = NEVER, .family = spec->family}});
    list_add(&engine->tickets.all, &ticket->listed);
}

void ticket_set(struct engine *engine, struct ticket *ticket, const struct ticket_spec *spec)
{
    uint64_t hash = hash_sets(spec->sets, spec->set_count, false, false);
    bool same = asks_the_same(ticket, spec, hash);
    bool moves_in_line =
        ticket->workload.priority != spec->priority || ticket->queued_ns != spec->queued_ns ||
        ticket->entrance != spec->entrance || ticket->resumes_claim != spec->resumes_claim;

    if (ticket->state == TICKET_HOLDING && spec->state == TICKET_IDLE)
        engine_note_new_demand(engine);
    if (ticket->state != TICKET_IDLE &&
        (!same || (ticket->state == TICKET_WAITING && moves_in_line)))
        ticket_move(engine, ticket, TICKET_IDLE);
    engine->sweep_wanted |= moves_in_line;
    describe(engine, ticket, spec);
    if (!same) {
        replace_sets(engine, ticket, spec->sets, spec->set_count);
        ticket->hash = hash;
        for (size_t i = 0; spec->state >= TICKET_HOLDING && i < ticket->set_count; i++)
            ticket_confine(engine, &ticket->sets[i]);
    }
    if (ticket->decided && spec->state == TICKET_WAITING)
        return;
    /* The engine's own time is finer than a stored one. */
    if (ticket->state < TICKET_HOLDING &&
        (ticket->reserved_ms < spec->reserved_ms || spec->state < TICKET_HOLDING))
        ticket->reserved_ms = spec->reserved_ms;
    ticket_note_decided(engine, ticket, false);
    if (ticket->state != spec->state)
        ticket_move(engine, ticket, spec->state);
}

void ticket_clear(struct engine *engine, struct ticket *ticket)
{
    if (!ticket->workload.queue)
        return;
    if (ticket->state == TICKET_HOLDING)
        engine_note_new_demand(engine);
    ticket_move(engine, ticket, TICKET_IDLE);
    replace_sets(engine, ticket, NULL, 0);
    workload_clear(engine, &ticket->workload);
    list_remove(&ticket->listed);
    list_remove(&ticket->stale);
    list_remove(&ticket->seating);
    list_remove(&ticket->short_of_seats);
    list_remove(&ticket->lapsed);
    VEC_RELEASE(&ticket->charges);
    arena_release(&ticket->arena);
    *ticket = (struct ticket){.workload.name = ticket->workload.name};
}

void tickets_recharge(struct engine *engine)
{
    LIST_EACH(ticket, &engine->tickets.all, struct ticket, listed) {
        ticket->charges.count = 0;
        if (ticket->state < TICKET_CLAIMING)
            continue;
        ticket_add_up(ticket, ticket->set_count);
        charge(engine, ticket, TICKET_IDLE, ticket->state);
        quota_charge_coming(ticket->charges.items, ticket->charges.count, ticket->decided);
    }
    VEC_EACH(queue, &engine->forest) {
        if ((*queue)->quota)
            ticket_lines_reorder(engine, *queue);
    }
    engine->tickets.quota_freed = true;
}

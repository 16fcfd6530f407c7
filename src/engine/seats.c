#include "engine/seats.h"

#include "engine/engine.h"
#include "engine/party.h"

struct seat {
    struct pod pod;
    struct link link;
};

void seat_add(struct engine *engine, struct ticket *ticket, struct ticket_set *set,
              struct spot spot, int64_t position)
{
    struct seat *seat = NEW(struct seat);

    seat->pod = (struct pod){ticket->workload.name, .position = position, .seat = true};
    list_add(&set->seats, &seat->link);
    pod_set(engine, &seat->pod,
            &(struct pod_facts){POD_PLACED, spot.shape, spot.node, &ticket->workload,
                                .rank = (int64_t)engine->tickets.serial++, .age = ticket->queued_ns,
                                .started_ms = engine->now_ms});
}

static void seat_free(struct engine *engine, struct seat *seat)
{
    pod_set(engine, &seat->pod, &(struct pod_facts){0});
    list_remove(&seat->link);
    free(seat);
}

static void keep_seats(struct engine *engine, struct ticket_set *set, int64_t count)
{
    while ((int64_t)set->seats.count > count)
        seat_free(engine, LINK_ENTRY(set->seats.last, struct seat, link));
}

void seats_drop_all(struct engine *engine, struct ticket *ticket)
{
    for (size_t i = 0; i < ticket->set_count; i++)
        keep_seats(engine, &ticket->sets[i], 0);
}

static bool takes_instead(struct engine *engine, const struct seat *seat, const struct shape *shape,
                          enum view view)
{
    const struct pod_facts *facts = &seat->pod.facts;

    constraint_cache(engine, shape->constraint);
    node_book(engine, facts->node, facts->shape, BOOK_USED, -1);

    bool takes = node_takes(facts->node, shape, view);

    node_book(engine, facts->node, facts->shape, BOOK_USED, 1);
    return takes;
}

bool seats_have_room(struct engine *engine, const struct ticket *ticket, enum view view)
{
    for (size_t i = 0; i < ticket->set_count; i++) {
        LIST_EACH(seat, &ticket->sets[i].seats, struct seat, link) {
            if (!takes_instead(engine, seat, seat->pod.facts.shape, view))
                return false;
        }
    }
    return true;
}

static struct ticket_set *set_of(const struct pod *pod)
{
    const struct ticket *ticket = pod->facts.workload->ticket;

    for (size_t i = 0; i < ticket->set_count; i++) {
        if (ticket->set_count == 1 || str_equal(ticket->sets[i].name, pod->facts.role))
            return &ticket->sets[i];
    }
    return NULL;
}

bool seats_pod_is_of(const struct pod *pod, const struct ticket_set *set)
{
    if (pod->seat)
        return CONTAINER_OF(pod, struct seat, pod)->link.list == &set->seats;
    return pod->facts.state == POD_PLACED && set_of(pod) == set;
}

void seats_count_pod(struct engine *engine, const struct pod *pod, int sign)
{
    struct ticket_set *set = pod->seat ? NULL : set_of(pod);

    if (!set)
        return;
    set->running += pod->facts.state == POD_PLACED ? sign : 0;
    list_add(&engine->tickets.stale, &pod->facts.workload->ticket->stale);
}

int64_t seats_wanted(const struct ticket *ticket, const struct ticket_set *set)
{
    bool has_room = ticket->state == TICKET_CLAIMING || ticket->state == TICKET_HOLDING;

    return has_room && set->placed ? GREATER(set->granted - set->running, 0) : 0;
}

static bool fill(struct engine *engine, struct ticket *ticket, struct ticket_set *set)
{
    while ((int64_t)set->seats.count < seats_wanted(ticket, set)) {
        struct spot spot = pick_spot(engine, set->confined, VIEW_NOW, NULL);

        spot = spot.node ? spot : pick_spot(engine, set->confined, VIEW_SOON, NULL);
        if (!spot.node)
            return false;
        seat_add(engine, ticket, set, spot, 0);
    }
    return true;
}

struct stray {
    struct node *node;
    uint32_t domain;
};

static int by_domain(const void *left, const void *right)
{
    const struct stray *a = left, *b = right;

    return a->domain != b->domain ? COMPARE(a->domain, b->domain)
                                  : strcmp(a->node->name, b->node->name);
}

struct node **seats_by_position(struct engine *engine, struct arena *arena,
                                const struct ticket *ticket, const struct ticket_set *set)
{
    struct node **nodes = ARENA_NEW(arena, struct node *, (size_t)set->granted);
    struct topology *topology = topology_find(engine, ticket_set_topology(engine, set));
    VEC(struct stray) strays = {0};

    if (!topology || ticket->state < TICKET_CLAIMING)
        return nodes;
    topology_refresh(engine, topology);
    LIST_EACH(pod, &ticket->workload.pods, struct pod, member) {
        int64_t position = pod->position ? pod->position : pod->facts.index;

        if (!seats_pod_is_of(pod, set))
            continue;
        if (position > 0 && position <= set->granted && !nodes[position - 1])
            nodes[position - 1] = pod->facts.node;
        else
            VEC_PUSH(&strays, {pod->facts.node, topology_domain(topology, pod->facts.node,
                                                                topology->level_count - 1)});
    }
    /* Positions are not stored. Pods without an index had them in the topology's order. */
    VEC_SORT(&strays, by_domain);
    for (int64_t i = 0, next = 0; i < set->granted && next < strays.count; i++)
        nodes[i] = nodes[i] ? nodes[i] : strays.items[next++].node;
    VEC_RELEASE(&strays);
    return nodes;
}

bool seats_plan(struct engine *engine, struct ticket *ticket, struct run *runs, struct plan *plan)
{
    struct bid bid = {&ticket->workload};

    for (size_t i = 0; i < ticket->set_count; i++) {
        struct ticket_set *set = &ticket->sets[i];
        int64_t missing = seats_wanted(ticket, set) - (int64_t)set->seats.count;

        runs[i] = (struct run){.shape = set->confined, .ticket_set = set};
        if (missing > 0)
            bid_add_part(&bid, &runs[i], missing);
    }

    bool found = !bid.pod_count || placement_plan(engine, &bid, VIEW_NOW, plan) ||
                 placement_plan(engine, &bid, VIEW_SOON, plan);

    VEC_RELEASE(&bid.parts);
    return found;
}

/* Its pods can go nowhere else, so a seat that has lost its room is found anew. */
static bool fill_by_layout(struct engine *engine, struct ticket *ticket)
{
    SCOPED(plan) struct plan plan = {0};
    struct run runs[TICKET_MAX_SETS];

    for (size_t i = 0; i < ticket->set_count && ticket->seats_in_doubt; i++) {
        LIST_EACH(seat, &ticket->sets[i].seats, struct seat, link) {
            if (!takes_instead(engine, seat, seat->pod.facts.shape, VIEW_SOON))
                seat_free(engine, seat);
        }
    }
    ticket->seats_in_doubt = false;
    if (!seats_plan(engine, ticket, runs, &plan))
        return false;
    VEC_EACH(assignment, &plan.assignments)
        seat_add(engine, ticket, &ticket->sets[assignment->run - runs], assignment->spot,
                 assignment->position);
    return true;
}

static bool fill_all(struct engine *engine, struct ticket *ticket)
{
    bool filled = true;

    /* One that holds nothing may still name the flavors of an offer, which its queue owned. */
    if (ticket->state >= TICKET_CLAIMING && workload_is_laid_out(engine, &ticket->workload))
        return fill_by_layout(engine, ticket);
    for (size_t i = 0; i < ticket->set_count; i++)
        filled &= fill(engine, ticket, &ticket->sets[i]);
    return filled;
}

static void doubt_seats(struct engine *engine, struct ticket *ticket)
{
    ticket->seats_in_doubt = true;
    list_add(&engine->tickets.stale, &ticket->stale);
}

void seats_review_node(struct engine *engine, const struct node *node)
{
    LIST_EACH(pod, &node->pods, struct pod, on_node) {
        if (pod->seat)
            doubt_seats(engine, pod->facts.workload->ticket);
    }
}

static int64_t largest_unseated(const struct ticket *ticket, enum meter meter)
{
    int64_t largest = 0;

    for (const struct ticket_set *set = ticket->sets; set < ticket->sets + ticket->set_count;
         set++) {
        if ((int64_t)set->seats.count < seats_wanted(ticket, set))
            largest = GREATER(largest, set->confined->request.basic[meter]);
    }
    return largest;
}

static int by_size(const void *left, const void *right)
{
    const struct ticket *a = *(struct ticket *const *)left, *b = *(struct ticket *const *)right;

    METER_EACH(meter) {
        if (largest_unseated(a, meter) != largest_unseated(b, meter))
            return COMPARE(largest_unseated(b, meter), largest_unseated(a, meter));
    }
    return strcmp(a->workload.name, b->workload.name);
}

/* Seats are not stored, so after a restart all are found again at once. */
static void put_largest_first(struct list *stale)
{
    VEC(struct ticket *) tickets = {0};

    if (stale->count < 2)
        return;
    for (struct ticket *ticket; (ticket = LIST_POP(stale, struct ticket, stale));)
        VEC_PUSH(&tickets, ticket);
    VEC_SORT(&tickets, by_size);
    VEC_EACH(ticket, &tickets)
        list_add(stale, &(*ticket)->stale);
    VEC_RELEASE(&tickets);
}

void seats_settle(struct engine *engine)
{
    struct tickets *tickets = &engine->tickets;
    struct ticket *ticket;

    LIST_EACH(stale, &tickets->stale, struct ticket, stale) {
        for (size_t i = 0; i < stale->set_count; i++)
            keep_seats(engine, &stale->sets[i], seats_wanted(stale, &stale->sets[i]));
    }
    while (engine_may_have_room(engine) &&
           (ticket = LIST_POP(&tickets->short_of_seats, struct ticket, short_of_seats)))
        list_add(&tickets->stale, &ticket->stale);
    while (engine_may_have_room(engine) && tickets->unseated.first)
        list_add(&tickets->to_seat, tickets->unseated.first);
    put_largest_first(&tickets->stale);
    while ((ticket = LIST_POP(&tickets->stale, struct ticket, stale))) {
        bool was_short = seats_are_short(ticket);

        list_remove(&ticket->short_of_seats);
        if (!fill_all(engine, ticket))
            list_add(&tickets->short_of_seats, &ticket->short_of_seats);
        if (was_short != seats_are_short(ticket))
            list_add(&engine->changed_workloads, &ticket->workload.changed);
        if (ticket->workload.sets->waiting)
            list_add(&tickets->to_seat, &ticket->seating);
    }
}

/* The seat of its own position, if it has one; else the first that takes it. */
static struct seat *seat_for(struct engine *engine, const struct ticket_set *set,
                             const struct pod *pod)
{
    const struct seat *first = LINK_ENTRY(set->seats.first, struct seat, link);

    if (first && first->pod.position && pod->facts.index) {
        LIST_EACH(seat, &set->seats, struct seat, link) {
            if (seat->pod.position == pod->facts.index)
                return takes_instead(engine, seat, pod->facts.shape, VIEW_NOW) ? seat : NULL;
        }
    }
    LIST_EACH(seat, &set->seats, struct seat, link) {
        if (takes_instead(engine, seat, pod->facts.shape, VIEW_NOW))
            return seat;
    }
    return NULL;
}

/* A seat is given up for the pod, on its own node if that will do. */
static struct spot vacate_seat(struct engine *engine, struct ticket_set *set, struct pod *pod)
{
    struct seat *seat = seat_for(engine, set, pod);
    struct node *node = seat ? seat->pod.facts.node : NULL;

    if (!seat && set->seats.first && !ticket_set_topology(engine, set) &&
        !set_wish_binds(&set->wish)) {
        seat = LINK_ENTRY(set->seats.first, struct seat, link);
        node = pick_spot(engine, pod->facts.shape, VIEW_NOW, NULL).node;
    }
    if (!node)
        return (struct spot){0};
    pod->position = seat->pod.position;
    seat_free(engine, seat);
    return pick_on(engine, pod->facts.shape, VIEW_NOW, node);
}

/* Whether some seat has lost its room, to a pod of another scheduler for one. */
static bool has_lost_a_seat(struct engine *engine, const struct ticket *ticket)
{
    return workload_is_laid_out(engine, &ticket->workload) &&
           !seats_have_room(engine, ticket, VIEW_SOON);
}

static void seat_run(struct engine *engine, struct run *run, struct decision *decision)
{
    /* The run is freed with its last pod. */
    for (size_t left = run->pods.slots.count; left > 0; left--) {
        struct pod *pod = HEAP_TOP(&run->pods, struct pod, slot);
        struct ticket_set *set = set_of(pod);
        struct spot spot = set ? vacate_seat(engine, set, pod) : (struct spot){0};

        if (!spot.node)
            return;
        pod_place(engine, pod, spot);
        VEC_PUSH(&decision->placed, pod);
    }
}

bool seats_hand_over(struct engine *engine, struct decision *decision)
{
    struct ticket *ticket;

    while (!decision->placed.count &&
           (ticket = LIST_POP(&engine->tickets.to_seat, struct ticket, seating))) {
        LIST_EACH(run, &ticket->workload.sets->runs, struct run, link)
            seat_run(engine, run, decision);
        if (!ticket->workload.sets->waiting)
            continue;
        list_add(&engine->tickets.unseated, &ticket->seating);
        if (has_lost_a_seat(engine, ticket))
            doubt_seats(engine, ticket);
    }
    return decision->placed.count > 0;
}

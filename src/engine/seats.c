#include "engine/seats.h"

#include "engine/engine.h"

struct seat {
    struct pod pod;
    struct link link;
};

void seat_add(struct engine *engine, struct ticket *ticket, struct ticket_set *set,
              struct node *node)
{
    struct seat *seat = NEW(struct seat);

    seat->pod = (struct pod){ticket->workload.name, .seat = true};
    list_add(&set->seats, &seat->link);
    pod_set(engine, &seat->pod,
            &(struct pod_facts){POD_PLACED, set->confined, node, &ticket->workload,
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
        struct node *node = placement_pick(engine, set->confined, VIEW_NOW);

        node = node ? node : placement_pick(engine, set->confined, VIEW_SOON);
        if (!node)
            return false;
        seat_add(engine, ticket, set, node);
    }
    return true;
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
    while (engine->gained_nodes.count &&
           (ticket = LIST_POP(&tickets->short_of_seats, struct ticket, short_of_seats)))
        list_add(&tickets->stale, &ticket->stale);
    while (engine->gained_nodes.count && tickets->unseated.first)
        list_add(&tickets->to_seat, tickets->unseated.first);
    put_largest_first(&tickets->stale);
    while ((ticket = LIST_POP(&tickets->stale, struct ticket, stale))) {
        list_remove(&ticket->short_of_seats);
        for (size_t i = 0; i < ticket->set_count; i++) {
            if (!fill(engine, ticket, &ticket->sets[i]))
                list_add(&tickets->short_of_seats, &ticket->short_of_seats);
        }
        if (ticket->workload.sets->waiting)
            list_add(&tickets->to_seat, &ticket->seating);
    }
}

/* The seat is given up for the pod, on its own node if that will do. */
static struct node *vacate_seat(struct engine *engine, struct ticket_set *set,
                                const struct shape *shape)
{
    struct seat *chosen = LINK_ENTRY(set->seats.first, struct seat, link);
    struct node *node = NULL;

    LIST_EACH(seat, &set->seats, struct seat, link) {
        if (takes_instead(engine, seat, shape, VIEW_NOW)) {
            chosen = seat;
            node = seat->pod.facts.node;
            break;
        }
    }
    node = node || !chosen ? node : placement_pick(engine, shape, VIEW_NOW);
    if (node)
        seat_free(engine, chosen);
    return node;
}

static void seat_run(struct engine *engine, struct run *run, struct decision *decision)
{
    /* The run is freed with its last pod. */
    for (size_t left = run->pods.slots.count; left > 0; left--) {
        struct pod *pod = HEAP_TOP(&run->pods, struct pod, slot);
        struct ticket_set *set = set_of(pod);
        struct node *node = set ? vacate_seat(engine, set, pod->facts.shape) : NULL;

        if (!node)
            return;
        pod_place(engine, pod, node);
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
        if (ticket->workload.sets->waiting)
            list_add(&engine->tickets.unseated, &ticket->seating);
    }
    return decision->placed.count > 0;
}

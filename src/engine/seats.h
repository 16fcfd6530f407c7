/* seats.h - the nodes of an admitted ticket, kept for pods that do not exist yet.
 *
 * A seat is a pod of the engine's own. A ticket has one for each pod that it was granted and that
 * does not run, so it keeps its room from admission to the first binding, and between a pod that
 * ends and the next. A seat may lie on room that a leaving pod still has. */
#pragma once

#include "engine/attempt.h"
#include "engine/ticket.h"

struct decision;

void seat_add(struct engine *engine, struct ticket *ticket, struct ticket_set *set,
              struct spot spot, int64_t position);
void seats_drop_all(struct engine *engine, struct ticket *ticket);
int64_t seats_wanted(const struct ticket *ticket, const struct ticket_set *set);
/* Whether the nodes have room for every seat, in that view. */
bool seats_have_room(struct engine *engine, const struct ticket *ticket, enum view view);

/* Whether the pod or seat holds a node for that set of its ticket. A change to any of them puts
 * the ticket's workload among `engine->changed_workloads`. */
bool seats_pod_is_of(const struct pod *pod, const struct ticket_set *set);
/* Whether some pod of an admitted ticket has no node kept for it. */
static inline bool seats_are_short(const struct ticket *ticket)
{
    return ticket->short_of_seats.list != NULL;
}

/* The node of each of the set's granted positions, from 0; NULL where it has none. */
struct node **seats_by_position(struct engine *engine, struct arena *arena,
                                const struct ticket *ticket, const struct ticket_set *set);
/* Has the seats on a node that changed looked at again. */
void seats_review_node(struct engine *engine, const struct node *node);
/* Whether the seats that a laid-out ticket lacks could all be found; if so the plan has them.
 * `runs` is room for one for each set. */
bool seats_plan(struct engine *engine, struct ticket *ticket, struct run *runs, struct plan *plan);

/* Counts (1) or uncounts (-1) a pod of a ticket. */
void seats_count_pod(struct engine *engine, const struct pod *pod, int sign);
/* Gives every ticket that changed the seats that it should have, as far as there is room. */
void seats_settle(struct engine *engine);
/* Places the waiting pods of one ticket on its seats. Returns false if there is none to place. */
bool seats_hand_over(struct engine *engine, struct decision *decision);

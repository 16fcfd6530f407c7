/* preemption.h - whom a ticket may evict, and the fewest of them that free its quota and its nodes.
 *
 * Victims in its own cohort tree are whole tickets, which its queue's rules and either the classic
 * or the fair-sharing test allow. Candidates are removed in order until it fits, and then each is
 * given back if it still does. A ticket within its nominal quota may also take nodes from the
 * borrowers of divided queues (rights.h).
 *
 * Evictions end as rights.h says: a claim holds its room, and chains are cut at CASCADE_LIMIT.
 * The right to evict in order to borrow, by share or by priority, can form a ring with the other
 * rights, so it ends sooner: at RING_LIMIT. */
#pragma once

#include "engine/offer.h"

enum {
    RING_LIMIT = 2
};

/* Whether the waiting ticket's rules, or its guarantee, could find it any victim. */
bool preemption_has_prospect(struct engine *engine, const struct ticket *ticket, bool lacks_room);
/* Whether its rules let it evict for that much at all. */
bool preemption_allows(const struct engine *engine, const struct quota_charge *charge);
/* Fills in the victims, the plan and the borrow level of an offer that does not fit now. */
bool preemption_search(struct offer *offer);

/* domain_candidates.h - a preemption's candidates, by the domains that they run in.
 *
 * Taken in their plain order, candidates free a little of every domain, and a queue may stop
 * borrowing before any one is clear. So a ticket that requires a level also tries each by itself.
 */
#pragma once

#include "engine/candidates.h"

struct domain_candidates {
    uint32_t domain;
    int64_t pods; /* of theirs, wherever those lie */
    struct candidates candidates;
};

struct candidates_by_domain {
    VEC(struct domain_candidates) list; /* those with the fewest pods first */
};

/* At the level that the ticket requires; empty if it requires none. Each keeps their order. */
struct candidates_by_domain candidates_by_domain_of(const struct candidates *all);
void candidates_by_domain_release(struct candidates_by_domain *domains);

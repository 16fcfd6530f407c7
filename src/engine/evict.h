/* evict.h - the decisions that evict: claims by right, consolidation, and the release of broken
 * gangs and of work that is out of time.
 *
 * A line that fails tries a claim at once, in its turn. Whether a parked line could claim depends
 * on everything that runs, so after any change a sweep wakes those whose rights give them a
 * prospect. Sweeps are paced by the steps that their searches took. */
#pragma once

#include "engine/line.h"

struct decision;

/* Whether the line's first bid, which cannot start now, is worth a search. O(depth x siblings). */
bool evict_has_prospect(struct engine *engine, const struct line *line);
/* Makes a hold for that bid, with the evictions that it takes. */
bool evict_claim(struct engine *engine, struct line *line, struct decision *decision);
/* Evicts those pods and the tickets that the decision has as ousted. A ticket that any of the pods
 * belongs to is ousted too. */
void evict_for(struct engine *engine, struct workload *claimant, const struct eviction *evictions,
               size_t count, struct decision *decision);
/* Evicts the claim's victims, and holds their room for the bid. */
void evict_commit(struct engine *engine, const struct bid *bid, const struct claim_plan *claim,
                  struct decision *decision);
/* Sweeps if that is due. Returns whether it was. */
bool evict_sweep(struct engine *engine);

/* These two are for when nothing else can be decided. */
bool evict_broken_gang(struct engine *engine, struct decision *decision);
bool evict_to_consolidate(struct engine *engine, struct decision *decision);

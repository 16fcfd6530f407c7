/* admission.h - the decisions that admit tickets.
 *
 * Each admitting queue puts forward its first ticket, and a tournament up the tree picks one. With
 * fair sharing a cohort prefers the child that would not borrow, and then the one whose share would
 * be lower; without it, the ticket that borrows from the nearest cohort. Then come the higher
 * priority and the earlier place in the queue. */
#pragma once

#include "engine/offer.h"

struct decision;

/* Admits a ticket whose victims have gone, or ends a claim that cannot succeed. */
bool admission_finish_claim(struct engine *engine, struct decision *decision);
/* The ticket to try next, or NULL. O(queues) unless none has one. */
struct ticket *admission_next(struct engine *engine);
/* Admits it or makes its claim, or else parks its line. */
bool admission_try(struct engine *engine, struct ticket *ticket, struct decision *decision);

/* Wakes the lines and the claims that freed room or quota bears on. */
void admission_settle(struct engine *engine);
/* Wakes the lines that could evict. */
void admission_sweep(struct engine *engine);
/* While some of its victims have yet to be told, a claiming ticket is not admitted. */
void admission_await_victims(struct engine *engine, struct ticket *ticket, bool pending);
/* Has a claiming ticket wait again. */
void admission_drop_claim(struct engine *engine, struct ticket *ticket);
/* While blocked, nothing is admitted. */
void admission_block(struct engine *engine, bool blocked);

/* check_tickets.c: the from-scratch checker's part. */
bool admission_check(struct engine *engine, struct error *err);

/* admission.h - the decisions that admit tickets, in the order of contest.h. */
#pragma once

#include "engine/offer.h"

struct decision;

/* Admits a ticket whose victims have gone, or ends a claim that cannot succeed. */
bool admission_finish_claim(struct engine *engine, struct decision *decision);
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

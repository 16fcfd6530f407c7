/* contest.h - which waiting ticket is tried next.
 *
 * Each admitting queue puts forward its first ticket, and a tournament up the tree picks one. With
 * fair sharing a cohort prefers the child that would not borrow, and then the one whose share would
 * be lower; without it, the ticket that borrows from the nearest cohort. Then come the higher
 * priority and the earlier place in the queue.
 *
 * A line is *ranked* by what its first ticket would take, going by quota alone. That depends on
 * other queues only through the accounts of the cohorts above it. So while
 *
 *     used + the largest amount that was ranked through it <= what its subtree has
 *
 * such an account changes no rank, and an admission has only the rounds above it played again. */
#pragma once

#include "engine/ticket.h"

/* The ticket to try next, or NULL. */
struct ticket *contest_winner(struct engine *engine);

/* For an admitting queue whose next ticket may be another. */
void contest_reopen(struct engine *engine, struct queue *queue);
/* For a ticket that is being ranked, with each set of charges that is tried. */
void contest_note_trial(const struct ticket *ticket);
/* Before a ticket is charged or released, and again after. */
void contest_note_use(struct engine *engine, const struct ticket *ticket);
/* Forgets every rank and result under that queue of a cohort tree. */
void contest_forget(struct engine *engine, struct queue *queue);

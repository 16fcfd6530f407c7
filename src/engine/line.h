/* line.h - alike bids of one lane, which succeed or fail as one.
 *
 * When the first bid of a line fails, the whole line is parked on the cause, and costs nothing
 * until that changes:
 *
 *     parked on                    woken when
 *     a queue's limit or quota     that queue lets go of something, or any queue is edited
 *     a shape                      a node that gained room or changed would take that shape
 *     its own unlike pods,         anything changes on any node
 *     or a reservation
 *     its depth in its queue       any workload of that queue stops waiting, or bids anew
 *
 * So a finished pod wakes one line, not the ten thousand pods that stand in it. */
#pragma once

#include "engine/claim.h"

struct line_key {
    struct queue *lane;
    const void *likeness; /* the shape of all its pods; a bid of unlike pods has a line to itself */
    int64_t pod_count, limit_ms, preemption_delay_ms;
    uint64_t wish;  /* a hash of what it wishes of a topology, or 0 */
    int64_t traits; /* bits: what else decides whether it may start or claim */
};

enum {
    LINE_SCOUTS = 3
};

struct line {
    struct line_key key;
    struct shape *shape; /* held: of all its pods, or of those that found no room */
    struct heap bids;
    struct heap_slot slot; /* in the lane, unless it is parked or empty */
    bool viable;           /* it fitted, or could claim, when last tried */

    struct scout *scouts; /* one for each pass of a claim, or NULL */
    uint64_t scouts_sweep;
    struct link parked, listed;
    struct reason *reason;  /* the last that was worked out, or NULL */
    uint64_t reason_forest; /* the forest_version at that time */
};

/* The line must not be empty. */
static inline struct bid *line_head(const struct line *line)
{
    return CONTAINER_OF(line->bids.slots.items[0], struct bid, slot);
}

void line_join(struct engine *engine, struct bid *bid);
void line_leave(struct engine *engine, struct bid *bid);
/* Plans an immediate start for the first bid. */
bool line_plan(struct engine *engine, const struct line *line, struct plan *plan);
/* Parks it on the cause of a failed plan. */
void line_park(struct engine *engine, struct line *line, const struct plan *plan);
void line_wake(struct engine *engine, struct line *line);
void line_forget_scouts(struct line *line);

void lines_wake(struct engine *engine, struct list *parked);
void lines_wake_all(struct engine *engine);
/* Frees the lines that stayed empty, and wakes those that nodes now have room for. */
void lines_settle(struct engine *engine);

/* ticket_line.h - alike waiting tickets of one queue, which are parked together when the first
 * cannot be admitted.
 *
 * A parked line is woken when its tree frees quota, when a node gains room if it lacked that, by a
 * sweep if it could evict, and by any edit. Within a queue the order is: a claim that is resumed;
 * the entrance that has used less, if the queue asks for that; higher priority; earlier; name. */
#pragma once

#include "engine/ticket.h"

struct ticket_line {
    struct text key;
    struct queue *queue;
    struct heap tickets;
    struct heap_slot slot;
    struct link parked, listed, of_queue;
    bool lacks_room;            /* on nodes, when it was last tried */
    VEC(struct shape *) shapes; /* held, so that their nodes stay cached */

    /* What its first ticket would take, by quota alone, at that `rank_version` of its queue. */
    bool ranked;
    uint64_t ranked_version;
    int borrow_level;
    VEC(struct quota_charge) charges;

    void *reason; /* the caller's, freed with the line; or NULL */
};

static inline struct ticket *ticket_line_head(const struct ticket_line *line)
{
    return HEAP_TOP(&line->tickets, struct ticket, slot);
}

void ticket_line_join(struct engine *engine, struct ticket *ticket);
/* Does nothing for a ticket that is in none. */
void ticket_line_leave(struct engine *engine, struct ticket *ticket);
void ticket_line_keep_shape(struct ticket_line *line, struct shape *shape);
void ticket_line_park(struct engine *engine, struct ticket_line *line, bool lacks_room);
void ticket_line_wake(struct engine *engine, struct ticket_line *line);

/* Leaves aside what they borrow, and what their entrances have used. */
bool ticket_outranks(const struct ticket *a, const struct ticket *b);
/* The order of the ready queues. */
bool ticket_queue_before(const struct heap_slot *a, const struct heap_slot *b);
/* For two of one queue. */
bool ticket_before(const struct ticket *a, const struct ticket *b);
bool ticket_line_before(const struct heap_slot *a, const struct heap_slot *b);
/* Keeps the heap of the queues that have a line to try true of this one. */
void ticket_lines_review(struct engine *engine, struct queue *queue);
void ticket_lines_reorder(struct engine *engine, struct queue *queue);
/* Before a rebuild: takes every line out of its queue, unparked. */
void ticket_lines_reset(struct engine *engine);

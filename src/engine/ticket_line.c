/* The lines of waiting tickets, and their order within a queue. */
#include "engine/ticket_line.h"

#include "engine/contest.h"
#include "engine/engine.h"

bool ticket_outranks(const struct ticket *a, const struct ticket *b)
{
    if (a->resumes_claim != b->resumes_claim)
        return a->resumes_claim;
    if (a->workload.priority != b->workload.priority)
        return a->workload.priority > b->workload.priority;
    if (a->queued_ns != b->queued_ns)
        return a->queued_ns < b->queued_ns;
    return strcmp(a->workload.name, b->workload.name) < 0;
}

bool ticket_queue_before(const struct heap_slot *a, const struct heap_slot *b)
{
    return ticket_outranks(CONTAINER_OF(a, struct quota, ready)->next,
                           CONTAINER_OF(b, struct quota, ready)->next);
}

bool ticket_before(const struct ticket *a, const struct ticket *b)
{
    if (a->resumes_claim == b->resumes_claim && a->workload.queue->quota->spec.rules.by_usage &&
        a->entrance && b->entrance && a->entrance->usage != b->entrance->usage)
        return a->entrance->usage < b->entrance->usage;
    return ticket_outranks(a, b);
}

static bool slot_before(const struct heap_slot *a, const struct heap_slot *b)
{
    return ticket_before(CONTAINER_OF(a, struct ticket, slot),
                         CONTAINER_OF(b, struct ticket, slot));
}

bool ticket_line_before(const struct heap_slot *a, const struct heap_slot *b)
{
    return ticket_before(ticket_line_head(CONTAINER_OF(a, struct ticket_line, slot)),
                         ticket_line_head(CONTAINER_OF(b, struct ticket_line, slot)));
}

/* The line that the queue tries next, or NULL. */
static struct ticket_line *ticket_line_next(const struct queue *queue)
{
    const struct quota *quota = queue->quota;
    struct ticket_line *line = HEAP_TOP(&quota->lines, struct ticket_line, slot);

    return line && !line->parked.list && quota->spec.rules.admits && !quota->halted &&
                   !(quota->spec.rules.strict && quota->claims)
               ? line
               : NULL;
}

void ticket_lines_review(struct engine *engine, struct queue *queue)
{
    const struct ticket_line *line = ticket_line_next(queue);

    queue->quota->next = line ? ticket_line_head(line) : NULL;
    contest_reopen(engine, queue);
    (line ? heap_put : heap_remove)(&engine->tickets.ready_queues, &queue->quota->ready);
}

/* In a strict queue a parked line keeps its place, and so holds back those behind it. */
static void refile(struct engine *engine, struct ticket_line *line)
{
    struct quota *quota = line->queue->quota;

    if (line->tickets.slots.count && (!line->parked.list || quota->spec.rules.strict))
        heap_put(&quota->lines, &line->slot);
    else
        heap_remove(&quota->lines, &line->slot);
    ticket_lines_review(engine, line->queue);
}

void ticket_line_park(struct engine *engine, struct ticket_line *line, bool lacks_room)
{
    line->lacks_room = lacks_room;
    list_add(&line->queue->quota->root->quota->parked, &line->parked);
    refile(engine, line);
}

void ticket_line_wake(struct engine *engine, struct ticket_line *line)
{
    list_remove(&line->parked);
    refile(engine, line);
}

void ticket_lines_reset(struct engine *engine)
{
    LIST_EACH(line, &engine->tickets.lines, struct ticket_line, listed) {
        heap_release(&line->queue->quota->lines);
        list_remove(&line->parked);
        VEC_RELEASE(&line->charges);
        line->ranked = false;
    }
}

void ticket_lines_reorder(struct engine *engine, struct queue *queue)
{
    heap_release(&queue->quota->lines);
    LIST_EACH(line, &queue->quota->all_lines, struct ticket_line, of_queue)
        refile(engine, line);
}

void ticket_line_join(struct engine *engine, struct ticket *ticket)
{
    struct tickets *tickets = &engine->tickets;
    struct queue *queue = ticket->workload.queue;
    uint64_t key[] = {(uintptr_t)queue, (uintptr_t)ticket->entrance, ticket->hash,
                      (uint64_t)ticket->workload.priority, ticket->resumes_claim};
    struct ticket_line *line = map_get_bytes(&tickets->lines_by_key, key, sizeof(key));

    if (!line) {
        line = NEW(struct ticket_line);
        line->queue = queue;
        line->tickets.before = slot_before;
        text_add_bytes(&line->key, key, sizeof(key));
        map_put_bytes(&tickets->lines_by_key, line->key.bytes, sizeof(key), line);
        list_add(&tickets->lines, &line->listed);
        list_add(&queue->quota->all_lines, &line->of_queue);
    }
    ticket->line = line;
    heap_put(&line->tickets, &ticket->slot);
    /* A new first ticket may have rights that the former lacked. */
    engine->sweep_wanted |= ticket_line_head(line) == ticket;
    refile(engine, line);
}

void ticket_line_leave(struct engine *engine, struct ticket *ticket)
{
    struct ticket_line *line = STEAL(ticket->line);

    if (!line)
        return;
    heap_remove(&line->queue->quota->lines, &line->slot);
    heap_remove(&line->tickets, &ticket->slot);
    refile(engine, line);
    if (line->tickets.slots.count)
        return;
    map_remove_bytes(&engine->tickets.lines_by_key, line->key.bytes, line->key.length);
    list_remove(&line->parked);
    list_remove(&line->listed);
    list_remove(&line->of_queue);
    VEC_EACH(shape, &line->shapes)
        shape_drop(engine, *shape);
    VEC_RELEASE(&line->shapes);
    VEC_RELEASE(&line->charges);
    heap_release(&line->tickets);
    text_release(&line->key);
    free(line->reason);
    free(line);
}

void ticket_line_keep_shape(struct ticket_line *line, struct shape *shape)
{
    VEC_EACH(kept, &line->shapes) {
        if (*kept == shape)
            return;
    }
    VEC_PUSH(&line->shapes, shape_share(shape));
}

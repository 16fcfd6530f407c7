#include "engine/admission.h"

#include "engine/engine.h"
#include "engine/evict.h"
#include "engine/preemption.h"
#include "engine/seats.h"

static bool has_quota(const struct ticket *ticket, enum view view)
{
    bool has = true;

    quota_charge(ticket->charges.items, ticket->charges.count, VIEW_SOON, -1);
    VEC_EACH(charge, &ticket->charges)
        has &= charge->amount <= quota_available(charge->account, view);
    quota_charge(ticket->charges.items, ticket->charges.count, VIEW_SOON, 1);
    return has;
}

static void admit(struct engine *engine, struct ticket *ticket, struct decision *decision)
{
    ticket->reserved_ms = engine->now_ms;
    ticket->won_ms = ticket->state == TICKET_CLAIMING ? engine->now_ms : 0;
    ticket_move(engine, ticket, TICKET_HOLDING);
    decision->admitted = ticket;
}

void admission_drop_claim(struct engine *engine, struct ticket *ticket)
{
    if (ticket->state != TICKET_CLAIMING)
        return;
    ticket_move(engine, ticket, TICKET_WAITING);
    list_add(&engine->tickets.lapsed, &ticket->lapsed);
}

void admission_await_victims(struct engine *engine, struct ticket *ticket, bool pending)
{
    ticket->workload.victims_pending = pending;
    if (!pending && ticket->state == TICKET_CLAIMING)
        list_add(&engine->tickets.claims_to_review, &ticket->claim);
}

static bool is_hopeless(struct engine *engine, const struct ticket *ticket)
{
    const struct quota *quota = ticket->workload.queue->quota;

    return ticket->expires_ms <= engine->now_ms || !quota->spec.rules.admits || quota->halted ||
           ticket->short_of_seats.list || !has_quota(ticket, VIEW_SOON) ||
           !seats_have_room(engine, ticket, VIEW_SOON);
}

bool admission_finish_claim(struct engine *engine, struct decision *decision)
{
    struct tickets *tickets = &engine->tickets;
    struct ticket *ticket;

    while ((ticket = LINK_ENTRY(tickets->claims_to_review.first, struct ticket, claim))) {
        if (is_hopeless(engine, ticket)) {
            /* The caller spares its victims before it can claim again. */
            admission_drop_claim(engine, ticket);
            return true;
        }
        if (!tickets->blocked && !ticket->workload.victims_pending && has_quota(ticket, VIEW_NOW) &&
            seats_have_room(engine, ticket, VIEW_NOW)) {
            admit(engine, ticket, decision);
            return true;
        }
        list_add(&tickets->claims, &ticket->claim);
        tickets->first_expiry_ms = LESSER(tickets->first_expiry_ms, ticket->expires_ms);
    }
    return false;
}

static void claim(struct offer *offer, struct decision *decision)
{
    struct engine *engine = offer->engine;
    struct ticket *ticket = offer->ticket;

    VEC_EACH(ousting, &offer->ousted)
        VEC_PUSH(&decision->ousted, *ousting);
    evict_for(engine, &ticket->workload, offer->evictions.items, offer->evictions.count, decision);
    ticket->expires_ms =
        GREATER(engine->last_gone_by_ms, engine->victims_gone_by_ms) + engine->policy.patience_ms;
    VEC_EACH(assignment, &offer->plan.assignments)
        ticket->expires_ms =
            GREATER(ticket->expires_ms,
                    node_last_leaver_ms(assignment->spot.node) + engine->policy.patience_ms);
    ticket_move(engine, ticket, TICKET_CLAIMING);
}

bool admission_try(struct engine *engine, struct ticket *ticket, struct decision *decision)
{
    SCOPED(offer) struct offer offer = {engine, ticket, EFFORT_ADMIT};
    uint64_t steps = engine->steps;

    if (!offer_make(&offer)) {
        engine->wasted_steps += engine->steps - steps;
        ticket_line_park(engine, ticket->line, offer.lacks_room);
        return false;
    }
    if (offer.grade == GRADE_FIT)
        admit(engine, ticket, decision);
    else
        claim(&offer, decision);
    ticket_note_decided(engine, ticket, true);
    VEC_EACH(assignment, &offer.plan.assignments)
        seat_add(engine, ticket, &ticket->sets[assignment->run - offer.runs], assignment->spot,
                 assignment->position);
    return true;
}

static bool gained_room(struct engine *engine, const struct ticket_line *line)
{
    VEC_EACH(shape, &line->shapes) {
        if (pick_has_gained(engine, *shape))
            return true;
    }
    return false;
}

void admission_settle(struct engine *engine)
{
    struct tickets *tickets = &engine->tickets;
    bool freed = tickets->quota_freed, gained = engine_may_have_room(engine);

    tickets->quota_freed = false;
    if (freed || gained || tickets->first_expiry_ms <= engine->now_ms) {
        tickets->first_expiry_ms = NEVER;
        list_add_all(&tickets->claims_to_review, &tickets->claims);
    }
    if ((!freed && !gained) || !tickets->lines.count)
        return;
    VEC_EACH(root, &engine->top.children) {
        struct quota *quota = (*root)->quota;

        if (!quota)
            continue;
        LIST_EACH(line, &quota->parked, struct ticket_line, parked) {
            if (quota->freed || (gained && line->lacks_room && gained_room(engine, line)))
                ticket_line_wake(engine, line);
        }
        quota->freed = false;
    }
}

void admission_sweep(struct engine *engine)
{
    LIST_EACH(line, &engine->tickets.lines, struct ticket_line, listed) {
        const struct ticket *first = ticket_line_head(line);

        /* Unlike pods, and a choice of flavors, can succeed even because room was lost. */
        if (line->parked.list && (preemption_has_prospect(engine, first, line->lacks_room) ||
                                  (first->set_count > 1 && line->shapes.count > 1)))
            ticket_line_wake(engine, line);
    }
}

void admission_block(struct engine *engine, bool blocked)
{
    engine->tickets.quota_freed |= engine->tickets.blocked && !blocked;
    engine->tickets.blocked = blocked;
}

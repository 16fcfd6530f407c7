/* The from-scratch checker, for quota accounts, seats and lines of tickets. */
#include "engine/admission.h"
#include "engine/engine.h"
#include "engine/party.h"
#include "engine/seats.h"

/* Its own tickets' part, or with `coming` that of its subtree's tickets that are only decided. */
static total held_by_tickets(const struct engine *engine, const struct quota_account *account,
                             enum view view, bool coming)
{
    total sum = 0;

    LIST_EACH(ticket, &engine->tickets.all, struct ticket, listed) {
        if ((coming ? !ticket->decided || !queue_lies_under(ticket->workload.queue, account->queue)
                    : ticket->workload.queue != account->queue) ||
            (ticket->state != TICKET_HOLDING &&
             ticket->state != (view == VIEW_NOW ? TICKET_LEAVING : TICKET_CLAIMING)))
            continue;
        for (const struct ticket_set *set = ticket->sets; set < ticket->sets + ticket->set_count;
             set++) {
            for (size_t i = 0; i < set->demand_count; i++) {
                if (str_equal(set->demands[i].flavor, account->flavor) &&
                    str_equal(set->demands[i].resource, account->resource))
                    sum += (total)set->granted * set->demands[i].amount;
            }
        }
    }
    return sum;
}

static bool check_account(const struct engine *engine, const struct quota_account *account,
                          struct error *err)
{
    total subtree = account->nominal;
    total used[] = {held_by_tickets(engine, account, VIEW_NOW, false),
                    held_by_tickets(engine, account, VIEW_SOON, false)};

    VEC_EACH(child, &account->queue->children) {
        for (size_t i = 0; (*child)->quota && i < (*child)->quota->accounts.count; i++) {
            const struct quota_account *below = (*child)->quota->accounts.items[i];

            if (!str_equal(below->flavor, account->flavor) ||
                !str_equal(below->resource, account->resource))
                continue;
            subtree += below->subtree - below->kept;
            for (int view = 0; view < VIEW_COUNT; view++)
                used[view] += GREATER(below->used[view] - below->kept, 0);
        }
    }
    return (subtree == account->subtree && used[VIEW_NOW] == account->used[VIEW_NOW] &&
            used[VIEW_SOON] == account->used[VIEW_SOON] &&
            held_by_tickets(engine, account, VIEW_SOON, true) == account->coming) ||
           error_set(err, "queue '%s' has drifted in %s of flavor '%s'", account->queue->name,
                     account->resource, account->flavor);
}

static bool could_be_seated(struct engine *engine, struct ticket *ticket,
                            const struct ticket_set *set)
{
    SCOPED(plan) struct plan plan = {0};
    struct run runs[TICKET_MAX_SETS];

    if (workload_is_laid_out(engine, &ticket->workload))
        return seats_plan(engine, ticket, runs, &plan);
    return pick_spot(engine, set->confined, VIEW_NOW, NULL).node != NULL;
}

static bool check_seats(struct engine *engine, struct ticket *ticket, const struct ticket_set *set,
                        struct error *err)
{
    int64_t running = 0, missing = seats_wanted(ticket, set) - (int64_t)set->seats.count;

    LIST_EACH(pod, &ticket->workload.pods, struct pod, member)
        running += !pod->seat && pod->facts.state == POD_PLACED &&
                   (ticket->set_count == 1 || str_equal(pod->facts.role, set->name));
    return (running == set->running && missing >= 0 &&
            (!missing || !could_be_seated(engine, ticket, set))) ||
           error_set(err, "ticket '%s' has drifted in its seats", ticket->workload.name);
}

static bool check_cannot_start(struct engine *engine, struct ticket *ticket, struct error *err)
{
    const struct quota *quota = ticket->workload.queue->quota;
    const struct ticket_line *first = HEAP_TOP(&quota->lines, struct ticket_line, slot);
    SCOPED(offer) struct offer offer = {engine, ticket, EFFORT_EXPLAIN};

    if (ticket != ticket_line_head(ticket->line) || !quota->spec.rules.admits || quota->halted ||
        engine->tickets.blocked || !engine->policy.allocate ||
        (quota->spec.rules.strict && (first != ticket->line || quota->claims)))
        return true;
    return !offer_make(&offer) ||
           error_set(err, "ticket '%s' waits although it could be admitted", ticket->workload.name);
}

bool admission_check(struct engine *engine, struct error *err)
{
    LIST_EACH(ticket, &engine->tickets.all, struct ticket, listed) {
        if (ticket->state == TICKET_WAITING && !check_cannot_start(engine, ticket, err))
            return false;
        for (size_t i = 0; i < ticket->set_count; i++) {
            if (!check_seats(engine, ticket, &ticket->sets[i], err))
                return false;
        }
    }
    VEC_EACH(queue, &engine->forest) {
        for (size_t i = 0; (*queue)->quota && i < (*queue)->quota->accounts.count; i++) {
            if (!check_account(engine, (*queue)->quota->accounts.items[i], err))
                return false;
        }
    }
    return true;
}

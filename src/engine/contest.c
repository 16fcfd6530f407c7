#include "engine/contest.h"

#include "engine/engine.h"
#include "engine/offer.h"

static void rank(struct engine *engine, struct ticket_line *line)
{
    uint64_t version = line->queue->quota->rank_version;

    if (line->ranked && line->ranked_version == version)
        return;

    SCOPED(offer) struct offer offer = {engine, ticket_line_head(line), EFFORT_RANK};
    bool possible = offer_make(&offer);

    engine->tickets_ranked++;
    line->ranked = true;
    line->ranked_version = version;
    line->borrow_level = possible ? offer.borrow_level : 0;
    line->charges.count = 0;
    for (size_t i = 0; possible && i < offer.ticket->charges.count; i++)
        VEC_PUSH(&line->charges, offer.ticket->charges.items[i]);
}

/* As it would be with its champion. */
static void take_standing(struct queue *side)
{
    struct round *round = &side->quota->round;
    const struct ticket_line *line = round->champion->line;

    quota_charge(line->charges.items, line->charges.count, VIEW_SOON, 1);
    round->share = quota_share(side);
    round->borrows = false;
    VEC_EACH(charge, &line->charges) {
        const struct quota_account *account = charge->account;

        while (account->queue != side)
            account = account->parent;
        round->borrows |= quota_borrows(account);
    }
    quota_charge(line->charges.items, line->charges.count, VIEW_SOON, -1);
}

/* `order` is negative if their queues alone put `a` first. */
static bool goes_before(int order, const struct ticket *a, const struct ticket *b)
{
    return order && a->resumes_claim == b->resumes_claim ? order < 0 : ticket_outranks(a, b);
}

static int by_borrow_level(const struct ticket *a, const struct ticket *b)
{
    return COMPARE(a->line->borrow_level, b->line->borrow_level);
}

static int by_standing(const struct round *a, const struct round *b)
{
    return a->borrows != b->borrows ? COMPARE(a->borrows, b->borrows)
                                    : quota_compare_shares(a->share, b->share);
}

/* The first of `best`, which may be NULL, and of the ready queues' tickets from that place in their
 * heap down. One that does not borrow goes before all that it outranks, so those go unranked. */
static struct ticket *first_from(struct engine *engine, size_t place, struct ticket *best)
{
    const struct quota *quota = HEAP_AT(&engine->tickets.ready_queues, place, struct quota, ready);

    if (!quota || (best && !best->line->borrow_level && ticket_outranks(best, quota->next)))
        return best;
    rank(engine, quota->next->line);
    if (!best || goes_before(by_borrow_level(quota->next, best), quota->next, best))
        best = quota->next;
    return first_from(engine, 2 * place + 2, first_from(engine, 2 * place + 1, best));
}

static struct ticket *champion_among_children(struct engine *engine, const struct queue *parent);

static const struct round *play(struct engine *engine, struct queue *queue)
{
    struct round *round = &queue->quota->round;

    if (round->played)
        return round;
    round->played = true;
    round->champion = queue->quota->next;
    if (round->champion)
        rank(engine, round->champion->line);
    else
        round->champion = champion_among_children(engine, queue);
    if (round->champion)
        take_standing(queue);
    return round;
}

/* Shares cannot be compared between two trees, which meet at the top. */
static struct ticket *champion_among_children(struct engine *engine, const struct queue *parent)
{
    const struct round *best = NULL;

    VEC_EACH(child, &parent->children) {
        const struct round *round = (*child)->quota ? play(engine, *child) : NULL;

        if (round && round->champion &&
            (!best || goes_before(parent->quota ? by_standing(round, best)
                                                : by_borrow_level(round->champion, best->champion),
                                  round->champion, best->champion)))
            best = round;
    }
    return best ? best->champion : NULL;
}

struct ticket *contest_winner(struct engine *engine)
{
    if (!engine->tickets.ready_queues.slots.count || engine->tickets.blocked)
        return NULL;
    return engine->policy.fair_sharing.enabled ? champion_among_children(engine, &engine->top)
                                               : first_from(engine, 0, NULL);
}

void contest_reopen(struct engine *engine, struct queue *queue)
{
    /* A rebuild forgets all, and until then a queue's parent may be gone. */
    for (; !engine->forest_stale && queue && queue->quota; queue = queue->parent)
        queue->quota->round.played = false;
}

static void forget_below(struct queue *queue)
{
    queue->quota->round.played = false;
    queue->quota->rank_version++;
    VEC_EACH(account, &queue->quota->accounts)
        (*account)->largest_ranked = 0;
    VEC_EACH(child, &queue->children) {
        if ((*child)->quota)
            forget_below(*child);
    }
}

void contest_forget(struct engine *engine, struct queue *queue)
{
    forget_below(queue);
    contest_reopen(engine, queue);
}

void contest_note_trial(const struct ticket *ticket)
{
    VEC_EACH(charge, &ticket->charges) {
        for (struct quota_account *above = charge->account->parent; above; above = above->parent)
            above->largest_ranked = GREATER(above->largest_ranked, charge->amount);
    }
}

void contest_note_use(struct engine *engine, const struct ticket *ticket)
{
    if (engine->forest_stale)
        return;
    contest_forget(engine, ticket->workload.queue);
    VEC_EACH(charge, &ticket->charges) {
        for (struct quota_account *above = charge->account->parent; above; above = above->parent) {
            total used = GREATER(above->used[VIEW_NOW], above->used[VIEW_SOON]);

            if (above->largest_ranked && used + above->largest_ranked > above->subtree)
                contest_forget(engine, above->queue);
        }
    }
}

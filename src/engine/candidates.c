#include "engine/candidates.h"

#include "engine/engine.h"
#include "engine/preemption.h"

static struct queue *queue_of(const struct ticket *ticket)
{
    return ticket->workload.queue;
}

static bool is_fair(const struct candidates *candidates)
{
    return candidates->offer->engine->policy.fair_sharing.enabled;
}

/* The ancestor of `queue` just below where its path meets that of `other`. */
static struct queue *side_of(struct queue *queue, const struct queue *other)
{
    while (queue->parent != other->parent) {
        if (queue->depth > other->depth)
            queue = queue->parent;
        else
            other = other->parent;
    }
    return queue;
}

/* With a `victim`, the other admissions that are not stored yet do not count. */
static bool borrows_contested(const struct candidates *candidates, struct queue *queue,
                              const struct ticket *victim)
{
    VEC_EACH(charge, &candidates->contested) {
        const struct quota_account *account =
            quota_account(queue, charge->account->flavor, charge->account->resource);

        if (victim ? ticket_surely_borrows(victim, account) : quota_borrows(account))
            return true;
    }
    return false;
}

static bool holds_contested(const struct candidates *candidates, const struct ticket *ticket)
{
    VEC_EACH(held, &ticket->charges) {
        VEC_EACH(charge, &candidates->contested) {
            if (str_equal(held->account->resource, charge->account->resource) &&
                str_equal(held->account->flavor, charge->account->flavor))
                return true;
        }
    }
    return false;
}

static bool is_within_reach(enum reach reach, const struct ticket *own, const struct ticket *other)
{
    int order = COMPARE(other->workload.priority, own->workload.priority);

    return reach == REACH_ANY || (reach != REACH_NONE && order < 0) ||
           (reach == REACH_LOWER_OR_NEWER && !order && other->queued_ns > own->queued_ns);
}

static bool fits_below(const struct ticket *own, const struct queue *side)
{
    VEC_EACH(charge, &own->charges) {
        const struct queue *holder = quota_holder(charge->account, charge->amount);

        if (!holder || holder->depth < side->depth)
            return false;
    }
    return true;
}

static bool may_be_in_ring(const struct offer *offer)
{
    return engine_cascade_depth(offer->engine, &offer->ticket->workload) >= RING_LIMIT;
}

static enum standing_class class_of(const struct offer *offer, const struct ticket *other)
{
    const struct ticket *own = offer->ticket;
    const struct quota_rules *rules = &queue_of(own)->quota->spec.rules;

    if (queue_of(own) == queue_of(other))
        return CLASS_OWN;
    if (fits_below(own, side_of(queue_of(own), queue_of(other))))
        return CLASS_RECLAIM;
    return rules->preempts_to_borrow && other->workload.priority < own->workload.priority &&
                   other->workload.priority <= rules->highest_victim_to_borrow &&
                   !may_be_in_ring(offer)
               ? CLASS_WHILE_BORROWING
               : CLASS_NOT_BORROWING;
}

static int by_expendability(const struct ticket *a, const struct ticket *b)
{
    if (queue_of(a) == queue_of(b) && queue_of(a)->quota->spec.rules.by_usage && a->entrance &&
        b->entrance && a->entrance->usage != b->entrance->usage)
        return COMPARE(b->entrance->usage, a->entrance->usage);
    if (a->workload.priority != b->workload.priority)
        return COMPARE(a->workload.priority, b->workload.priority);
    if (a->reserved_ms != b->reserved_ms)
        return COMPARE(b->reserved_ms, a->reserved_ms);
    if (a->queued_ns != b->queued_ns)
        return COMPARE(b->queued_ns, a->queued_ns);
    return strcmp(a->workload.name, b->workload.name);
}

static int by_class(const void *left, const void *right)
{
    const struct candidate_ticket *a = left, *b = right;
    bool a_priority = a->class == CLASS_WHILE_BORROWING || a->class == CLASS_NOT_BORROWING;
    bool b_priority = b->class == CLASS_WHILE_BORROWING || b->class == CLASS_NOT_BORROWING;

    return a->class == b->class || (a_priority && b_priority)
               ? by_expendability(a->ticket, b->ticket)
               : COMPARE(a->class, b->class);
}

static int by_queue(const void *left, const void *right)
{
    const struct ticket *a = ((const struct candidate_ticket *)left)->ticket;
    const struct ticket *b = ((const struct candidate_ticket *)right)->ticket;

    return queue_of(a) == queue_of(b) ? by_expendability(a, b)
                                      : strcmp(queue_of(a)->name, queue_of(b)->name);
}

void candidates_gather(struct candidates *candidates)
{
    struct engine *engine = candidates->offer->engine;
    const struct ticket *own = candidates->offer->ticket;
    const struct quota *quota = queue_of(own)->quota;

    candidates->list.count = 0;
    VEC_EACH(entry, &quota->root->quota->leaves) {
        struct queue *queue = *entry;
        enum reach reach = queue == queue_of(own) ? quota->spec.rules.within_queue
                                                  : quota->spec.rules.within_cohort;

        if (!reach || (queue != queue_of(own) && !borrows_contested(candidates, queue, NULL)))
            continue;
        LIST_EACH(ticket, &queue->quota->holders, struct ticket, holder) {
            engine->steps++;
            if (is_within_reach(reach, own, ticket) && holds_contested(candidates, ticket) &&
                rights_has_started(engine, ticket->won_ms))
                VEC_PUSH(&candidates->list, {ticket, class_of(candidates->offer, ticket)});
        }
    }
    VEC_SORT(&candidates->list, is_fair(candidates) ? by_queue : by_class);
}

void candidates_release(struct candidates *candidates)
{
    VEC_RELEASE(&candidates->contested);
    VEC_RELEASE(&candidates->list);
}

size_t candidates_passes(const struct candidates *candidates, bool may_borrow[2])
{
    const struct quota_rules *rules = &queue_of(candidates->offer->ticket)->quota->spec.rules;
    bool others = false, reclaims = false, at_nominal = false;

    VEC_EACH(candidate, &candidates->list) {
        others |= candidate->class != CLASS_OWN;
        reclaims |= candidate->class == CLASS_RECLAIM;
    }
    VEC_EACH(charge, &candidates->contested)
        at_nominal |= charge->account->used[VIEW_SOON] >= charge->account->nominal;

    bool only_borrowing =
        is_fair(candidates) || !others || (!rules->preempts_to_borrow && at_nominal);

    may_borrow[0] = only_borrowing || rules->preempts_to_borrow || reclaims;
    may_borrow[1] = !may_borrow[0];
    return only_borrowing ? 1 : 2;
}

/* Gives each queue the range of its candidates, and opens the cohorts above it. */
static void begin_strategy(struct candidates *candidates)
{
    candidates->serial = ++candidates->offer->engine->tickets.serial;
    for (size_t i = candidates->list.count; i-- > 0;) {
        struct queue *queue = queue_of(candidates->list.items[i].ticket);

        if (queue->quota->open != candidates->serial)
            queue->quota->end_of_candidates = i + 1;
        queue->quota->next_candidate = i;
        for (; queue->quota && queue->quota->open != candidates->serial; queue = queue->parent)
            queue->quota->open = candidates->serial;
    }
}

void candidates_begin(struct candidates *candidates, bool may_borrow)
{
    candidates->may_borrow = may_borrow;
    candidates->next = candidates->strategy = 0;
    VEC_EACH(candidate, &candidates->list)
        candidate->taken = candidate->passed_over = false;
    if (is_fair(candidates))
        begin_strategy(candidates);
}

static bool borrows_all_the_way(const struct candidates *candidates, const struct ticket *victim)
{
    struct queue *queue = queue_of(victim);
    const struct queue *meeting = side_of(queue, queue_of(candidates->offer->ticket))->parent;

    for (; queue != meeting; queue = queue->parent) {
        if (!borrows_contested(candidates, queue, victim))
            return false;
    }
    return true;
}

static struct candidate_ticket *next_classic(struct candidates *candidates)
{
    static const enum eviction_cause causes[] = {EVICT_FOR_QUOTA, EVICT_TO_BORROW, EVICT_FOR_QUOTA,
                                                 EVICT_FOR_PRIORITY};

    while (candidates->next < candidates->list.count) {
        struct candidate_ticket *candidate = &candidates->list.items[candidates->next++];

        candidate->cause = causes[candidate->class];
        if (candidate->class == CLASS_OWN ||
            ((candidate->class != CLASS_NOT_BORROWING || !candidates->may_borrow) &&
             borrows_all_the_way(candidates, candidate->ticket)))
            return candidate;
    }
    return NULL;
}

/* NULL if the cohort has no child left to take from. */
static struct queue *richest_child(const struct candidates *candidates, const struct queue *cohort)
{
    const struct queue *own = queue_of(candidates->offer->ticket);
    struct dominant_share highest = {0};
    struct queue *richest = NULL;

    VEC_EACH(entry, &cohort->children) {
        struct queue *child = *entry;

        candidates->offer->engine->steps++;
        if (!child->quota || child->quota->open != candidates->serial)
            continue;

        struct dominant_share share = quota_share(child);
        int order = richest ? quota_compare_shares(share, highest) : 1;

        if ((share.borrowed > 0 || queue_lies_under(own, child)) &&
            (order > 0 || (!order && child->kind == QUEUE_COHORT))) {
            richest = child;
            highest = share;
        }
    }
    return richest;
}

static struct queue *richest_queue(const struct candidates *candidates)
{
    struct queue *root = queue_of(candidates->offer->ticket)->quota->root, *queue = root;

    while (root->quota->open == candidates->serial && queue->kind == QUEUE_COHORT) {
        struct queue *child = richest_child(candidates, queue);

        queue->quota->open = child ? queue->quota->open : 0;
        queue = child ? child : root;
    }
    return root->quota->open == candidates->serial ? queue : NULL;
}

static bool stays_within_nominal(const struct candidates *candidates)
{
    VEC_EACH(charge, &candidates->contested) {
        if (quota_borrows(charge->account))
            return false;
    }
    return true;
}

static bool is_fairer(const struct candidates *candidates, const struct ticket *victim, bool after)
{
    struct queue *own = queue_of(candidates->offer->ticket);
    struct dominant_share ours = quota_share(side_of(own, queue_of(victim)));

    quota_charge(victim->charges.items, victim->charges.count, VIEW_SOON, -after);

    int order = quota_compare_shares(ours, quota_share(side_of(queue_of(victim), own)));

    quota_charge(victim->charges.items, victim->charges.count, VIEW_SOON, after);
    return order < 0 || (after && !order);
}

/* The claimant is charged meanwhile. */
static struct candidate_ticket *next_by_strategy(struct candidates *candidates, bool after)
{
    for (struct queue *queue; (queue = richest_queue(candidates));) {
        struct quota *quota = queue->quota;
        struct candidate_ticket *candidate = &candidates->list.items[quota->next_candidate++];

        if (quota->next_candidate == quota->end_of_candidates)
            quota->open = 0;
        if (candidate->taken || (candidates->strategy && !candidate->passed_over))
            continue;
        if (candidate->class != CLASS_OWN && borrows_contested(candidates, queue, NULL) &&
            !borrows_contested(candidates, queue, candidate->ticket))
            continue;
        /* The second strategy takes one from a queue at most. */
        if (candidates->strategy)
            quota->open = 0;
        candidate->cause = candidate->class == CLASS_OWN      ? EVICT_FOR_PRIORITY
                           : stays_within_nominal(candidates) ? EVICT_FOR_QUOTA
                                                              : EVICT_FOR_SHARE;
        if (candidate->cause != EVICT_FOR_SHARE ||
            (!may_be_in_ring(candidates->offer) && is_fairer(candidates, candidate->ticket, after)))
            return candidate;
        candidate->passed_over = true;
    }
    return NULL;
}

static struct candidate_ticket *next_fair(struct candidates *candidates)
{
    const struct fair_sharing_policy *policy = &candidates->offer->engine->policy.fair_sharing;
    const struct ticket *own = candidates->offer->ticket;

    quota_charge(own->charges.items, own->charges.count, VIEW_SOON, 1);

    struct candidate_ticket *next =
        next_by_strategy(candidates, policy->by_final_share && !candidates->strategy);

    if (!next && !candidates->strategy && policy->by_final_share && policy->by_initial_share) {
        candidates->strategy++;
        begin_strategy(candidates);
        next = next_by_strategy(candidates, false);
    }
    quota_charge(own->charges.items, own->charges.count, VIEW_SOON, -1);
    return next;
}

struct candidate_ticket *candidates_next(struct candidates *candidates)
{
    return is_fair(candidates) ? next_fair(candidates) : next_classic(candidates);
}

#include "engine/offer.h"

#include "engine/contest.h"
#include "engine/engine.h"
#include "engine/flavor.h"
#include "engine/preemption.h"

enum {
    MOST_REVISED_CHOICES = 8,
    MOST_TRIES = 16
};

static const struct quota *quota_of(const struct offer *offer)
{
    return offer->ticket->workload.queue->quota;
}

static void deny(struct offer *offer, const struct denial *denial)
{
    if (offer->effort == EFFORT_EXPLAIN)
        VEC_PUSH(&offer->denials, *denial);
}

static void deny_charge(struct offer *offer, enum denial_kind kind,
                        const struct quota_charge *charge, total available)
{
    const struct quota_account *account = charge->account;

    deny(offer, &(struct denial){
                    kind, account->flavor, account->resource, charge->amount, available,
                    GREATER(account->used[VIEW_NOW], account->used[VIEW_SOON]), account->nominal});
}

bool offer_place(struct offer *offer, enum view view)
{
    plan_release(&offer->plan);
    offer->plan = (struct plan){0};
    offer->engine->steps += (uint64_t)offer->bid.pod_count;
    return !offer->bid.pod_count || placement_plan(offer->engine, &offer->bid, view, &offer->plan);
}

int offer_borrow_level(const struct offer *offer)
{
    int highest = 0;

    VEC_EACH(charge, &offer->ticket->charges) {
        int level = quota_borrow_level(charge->account, charge->amount);

        if (!offer->flavor || str_equal(offer->flavor, charge->account->flavor))
            highest = GREATER(highest, level);
    }
    return highest;
}

static void gather_pods(struct offer *offer, size_t set_count)
{
    struct ticket *ticket = offer->ticket;
    struct bid *bid = &offer->bid;

    VEC_RELEASE(&bid->parts);
    *bid = (struct bid){&ticket->workload};
    for (size_t i = 0; i < set_count; i++) {
        struct ticket_set *set = &ticket->sets[i];

        ticket_confine(offer->engine, set);
        ticket_line_keep_shape(ticket->line, set->confined);
        offer->runs[i] = (struct run){.shape = set->confined, .ticket_set = set};
        if (set->placed && set->granted)
            bid_add_part(bid, &offer->runs[i], set->granted);
    }
}

/* What the quota alone says. */
static enum grade grade_quota(struct offer *offer)
{
    enum grade grade = GRADE_FIT;

    VEC_EACH(charge, &offer->ticket->charges) {
        total potential = quota_potential(charge->account);

        if (charge->amount > potential) {
            deny_charge(offer, DENIAL_TOO_LARGE, charge, potential);
            return GRADE_NO_FIT;
        }
    }
    VEC_EACH(charge, &offer->ticket->charges) {
        total now = quota_available(charge->account, VIEW_NOW),
              soon = quota_available(charge->account, VIEW_SOON);

        if (charge->amount <= LESSER(now, soon))
            continue;
        deny_charge(offer, DENIAL_QUOTA, charge, LESSER(now, soon));
        if (charge->amount > soon && !preemption_allows(offer->engine, charge))
            return GRADE_NO_FIT;
        grade = GRADE_PREEMPT;
    }
    return grade;
}

static enum grade grade_victims(const struct offer *offer)
{
    VEC_EACH(ousting, &offer->ousted) {
        if (ousting->ticket->workload.queue == offer->ticket->workload.queue)
            return GRADE_PREEMPT;
    }
    return GRADE_RECLAIM;
}

/* Tries the first `set_count` sets, in the flavors that they have so far. */
static enum grade evaluate(struct offer *offer, size_t set_count, const char *flavor)
{
    offer->flavor = flavor;
    offer->ousted.count = offer->evictions.count = 0;
    offer->engine->steps++;
    ticket_add_up(offer->ticket, set_count);
    offer->borrow_level = offer_borrow_level(offer);
    if (offer->effort == EFFORT_RANK)
        contest_note_trial(offer->ticket);

    enum grade grade = grade_quota(offer);

    if (grade == GRADE_NO_FIT || offer->effort == EFFORT_RANK)
        return grade;
    gather_pods(offer, set_count);
    if (grade == GRADE_FIT && offer_place(offer, VIEW_NOW))
        return GRADE_FIT;
    offer->lacks_room |= grade == GRADE_FIT;
    if (grade == GRADE_FIT && offer->effort == EFFORT_EXPLAIN) {
        struct denial denial = {DENIAL_NO_ROOM, flavor, .room.pods_needed = offer->bid.pod_count};

        reason_of_failed_plan(offer->engine, &offer->plan, &denial.room);
        deny(offer, &denial);
    }
    return offer->effort == EFFORT_ADMIT && preemption_search(offer) ? grade_victims(offer)
                                                                     : GRADE_NO_VICTIMS;
}

static void give_flavor(const struct quota *quota, struct ticket_set *set, size_t group,
                        const char *flavor)
{
    for (struct demand *demand = set->demands; demand < set->demands + set->demand_count;
         demand++) {
        const struct quota_grant *grant = quota_covering(quota, demand->resource);

        if (grant && grant->group == group)
            demand->flavor = flavor;
    }
}

static bool may_use(struct offer *offer, const struct ticket_set *set, const char *name)
{
    const struct flavor *flavor = map_get(&offer->engine->tickets.flavors, name);
    enum refusal refusal = flavor ? flavor_refusal(flavor, set->shape) : REFUSAL_NONE;

    if (refusal)
        deny(offer,
             &(struct denial){refusal == REFUSAL_TAINT ? DENIAL_TAINT : DENIAL_SELECTOR, name});
    return !refusal;
}

static bool suits_wish(struct offer *offer, const struct ticket_set *set,
                       const struct quota_grant *grant)
{
    const char *level;
    enum topology_refusal refusal =
        flavor_topology_refusal(offer->engine, offer->ticket, set, grant, &level);

    if (refusal)
        deny(offer,
             &(struct denial){DENIAL_TOPOLOGY, grant->flavor, .topology = refusal, .level = level});
    return !refusal;
}

struct choice {
    const char *flavor;
    enum grade grade;
    int borrow_level;
    size_t victims, position;
};

static bool is_better(const struct quota_rules *rules, struct choice a, struct choice b)
{
    bool by_level = rules->prefers_preemption && a.grade >= GRADE_PREEMPT &&
                    b.grade >= GRADE_PREEMPT && a.borrow_level != b.borrow_level;

    return a.grade != b.grade && !by_level ? a.grade > b.grade : a.borrow_level < b.borrow_level;
}

static bool ends_search(const struct quota_rules *rules, struct choice choice)
{
    return choice.grade >= GRADE_PREEMPT &&
           (choice.grade == GRADE_FIT || !rules->next_when_preempting) &&
           (!choice.borrow_level || !rules->next_when_borrowing);
}

/* The choices among several flavors, in the order in which they are made. */
struct trail {
    size_t count;
    size_t victims; /* that they cost so far: a flavor that adds none fits */
    struct {
        size_t from, taken, listed; /* positions in the group's list */
    } steps[MOST_REVISED_CHOICES];
};

/* Makes the last choice that can start from a later flavor do so. */
static bool back_up(struct trail *trail)
{
    for (size_t i = MOST_REVISED_CHOICES; i-- > 0;) {
        bool has_next = i < trail->count && trail->steps[i].taken + 1 < trail->steps[i].listed;

        trail->steps[i].from = has_next ? trail->steps[i].taken + 1 : 0;
        if (has_next)
            return true;
    }
    return false;
}

/* `first` is the group's first grant of some resource. */
static bool choose_flavor(struct offer *offer, size_t index, const struct quota_grant *first,
                          struct trail *trail)
{
    const struct quota *quota = quota_of(offer);
    const struct quota_grant *end = quota->spec.grants + quota->spec.grant_count;
    struct ticket_set *set = &offer->ticket->sets[index];
    struct choice best = {0};
    bool revisable = trail->count < MOST_REVISED_CHOICES;
    size_t listed = 0, seen = 0, from = revisable ? trail->steps[trail->count].from : 0;

    for (const struct quota_grant *grant = first; grant < end; grant++)
        listed += str_equal(grant->resource, first->resource);
    for (const struct quota_grant *grant = first; grant < end; grant++) {
        if (!str_equal(grant->resource, first->resource) || (seen++ < from && listed > 1) ||
            !may_use(offer, set, grant->flavor) || !suits_wish(offer, set, grant))
            continue;
        give_flavor(quota, set, first->group, grant->flavor);
        if (listed == 1)
            return true;

        struct choice choice = {grant->flavor, evaluate(offer, index + 1, grant->flavor)};

        choice.position = seen - 1;
        choice.borrow_level = offer->borrow_level;
        choice.victims = offer->ousted.count + offer->evictions.count;
        if (choice.grade >= GRADE_PREEMPT && trail->victims && choice.victims <= trail->victims)
            choice.grade = GRADE_FIT;
        if (ends_search(&quota->spec.rules, choice) || is_better(&quota->spec.rules, choice, best))
            best = choice;
        if (ends_search(&quota->spec.rules, choice))
            break;
    }
    give_flavor(quota, set, first->group, best.flavor);
    trail->victims = best.victims;
    if (best.grade >= GRADE_PREEMPT && revisable) {
        trail->steps[trail->count].taken = best.position;
        trail->steps[trail->count++].listed = listed;
    }
    return best.grade >= GRADE_PREEMPT;
}

static bool assign_along(struct offer *offer, struct trail *trail)
{
    struct ticket *ticket = offer->ticket;

    trail->count = trail->victims = 0;
    offer->grade = GRADE_NO_FIT;
    for (size_t i = 0; i < ticket->set_count; i++) {
        for (size_t j = 0; j < ticket->sets[i].demand_count; j++)
            ticket->sets[i].demands[j].flavor = NULL;
    }
    for (size_t i = 0; i < ticket->set_count; i++) {
        const struct ticket_set *set = &ticket->sets[i];

        for (const struct demand *demand = set->demands; demand < set->demands + set->demand_count;
             demand++) {
            const struct quota_grant *grant = quota_covering(quota_of(offer), demand->resource);

            offer->denials.count = 0;
            if (!grant && !demand->optional && set->granted) {
                deny(offer, &(struct denial){DENIAL_UNCOVERED, .resource = demand->resource});
                return false;
            }
            if (grant && !demand->flavor && !choose_flavor(offer, i, grant, trail))
                return false;
        }
        /* It asks for nothing that a flavor covers. */
        if (set_wish_binds(&set->wish) && set->granted &&
            !ticket_set_topology(offer->engine, set)) {
            deny(offer, &(struct denial){DENIAL_TOPOLOGY, .topology = TOPOLOGY_MISSING});
            return false;
        }
    }
    offer->denials.count = 0;
    offer->grade = evaluate(offer, ticket->set_count, NULL);
    return offer->grade >= GRADE_PREEMPT;
}

/* An earlier choice may take the only nodes that would suit a later one. */
static bool assign(struct offer *offer)
{
    struct trail trail = {0};

    for (int tries = 1; !assign_along(offer, &trail); tries++) {
        if (offer->effort != EFFORT_ADMIT || !offer->lacks_room || tries == MOST_TRIES ||
            !back_up(&trail))
            return false;
    }
    return true;
}

bool offer_make(struct offer *offer)
{
    struct ticket *ticket = offer->ticket;
    struct ticket_set *flexible = NULL;

    for (struct ticket_set *set = ticket->sets; set < ticket->sets + ticket->set_count; set++) {
        set->granted = set->count;
        flexible = set->least && set->least < set->count ? set : flexible;
    }
    if (assign(offer))
        return true;
    if (!flexible)
        return false;
    flexible->granted = flexible->least;
    if (!assign(offer))
        return false;

    int64_t fits = flexible->least, fails = flexible->count;

    while (fits + 1 < fails) {
        flexible->granted = fits + (fails - fits) / 2;
        *(assign(offer) ? &fits : &fails) = flexible->granted;
    }
    flexible->granted = fits;
    return assign(offer);
}

void offer_release(struct offer *offer)
{
    plan_release(&offer->plan);
    VEC_RELEASE(&offer->ousted);
    VEC_RELEASE(&offer->evictions);
    VEC_RELEASE(&offer->denials);
    VEC_RELEASE(&offer->bid.parts);
}

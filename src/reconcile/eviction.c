/* A victim's way off its node.
 *
 *     planned --the claimant's hold is stored--> ready --Eviction--> done --> the pod goes
 *        |                                         | refused
 *        +--the hold ends: it is spared            +--> the claim is given up, and the pod is left
 *                                                       alone for a while
 *
 * The Eviction API marks the pod DisruptionTarget, honours its grace period and
 * enforces budgets. */
#include "reconcile/state.h"

enum {
    MOST_TRIES = 4
};
#define REFUSAL_RESPITE_MS MINUTE_MS

static const struct {
    const char *word, *action, *verb, *why;
} causes[] = {
    [EVICT_FOR_QUOTA] = {"Reclaimed", "reclaim", "reclaimed", "which is within its quota"},
    [EVICT_FOR_SHARE] = {"Reclaimed", "reclaim", "reclaimed", "which is within its fair share"},
    [EVICT_FOR_TURN] = {"Reclaimed", "reclaim", "reclaimed", "whose turn it is by past use"},
    [EVICT_FOR_PRIORITY] = {"Preempted", "preempt", "preempted", "by its higher priority"},
    [EVICT_TO_BORROW] = {"Preempted", "preempt", "preempted",
                         "which borrows by its higher priority"},
    [EVICT_LOAN] = {"Recalled", "reserve", "evicted",
                    "for which the room was reserved when this pod borrowed it"},
    [EVICT_TO_CONSOLIDATE] = {"Consolidated", "consolidation", "moved",
                              "since this pod has room elsewhere"},
    [EVICT_BROKEN_GANG] = {"BrokenGang", "stalegangeviction", "released",
                           "its gang stayed below its minimum for longer than its grace period"},
    [EVICT_TIMED_OUT] = {"TimedOut", "timelimit", "stopped", "its workload reached its time limit"},
};

static const struct chore_type evict_chore;

static void settle_budget(struct pod_eviction *eviction)
{
    if (eviction->budget)
        STEAL(eviction->budget)->taken--;
}

void eviction_forget(struct reconciler *reconciler, struct managed_pod *pod)
{
    struct pod_eviction *eviction = STEAL(pod->eviction);

    if (!eviction)
        return;
    settle_budget(eviction);
    chore_cancel(reconciler, &eviction->chore);
    group_remove_victim(reconciler, eviction);
    list_remove(&eviction->of_admission);
    list_remove(&eviction->listed);
    free(eviction->by);
    free(eviction->note);
    free(eviction);
}

void eviction_spare(struct reconciler *reconciler, struct pod_eviction *eviction)
{
    if (eviction->not_before_ms > reconciler->now_ms)
        engine_return_eviction_slots(reconciler->engine);
    pod_touch(reconciler, eviction->pod);
    eviction_forget(reconciler, eviction->pod);
}

static void give_up_claim(struct reconciler *reconciler, struct pod_eviction *eviction)
{
    struct group *claimant = group_remove_victim(reconciler, eviction);

    if (claimant)
        holds_drop_all(reconciler->engine, &claimant->workload);
    kueue_give_up_claim(reconciler, &eviction->of_admission);
}

void eviction_call_off(struct reconciler *reconciler, struct pod_eviction *eviction)
{
    give_up_claim(reconciler, eviction);
    eviction_spare(reconciler, eviction);
}

void evictions_stop(struct reconciler *reconciler)
{
    LIST_EACH(eviction, &reconciler->evictions, struct pod_eviction, listed) {
        if (eviction_is_unsent(eviction))
            eviction_call_off(reconciler, eviction);
    }
}

static bool is_switched_off(const struct engine_policy *policy, const struct pod_eviction *eviction,
                            const struct group *claimant)
{
    if (eviction->cause == EVICT_TO_CONSOLIDATE)
        return !policy->consolidate;
    return eviction->pod->group && eviction->pod->group->workload.queue == claimant->workload.queue
               ? !policy->preempt
               : !policy->reclaim;
}

static bool is_under(const struct group *group, const struct queue *ancestor)
{
    const struct queue *queue =
        group && !group->workload.queue->fault ? group->workload.queue : NULL;

    while (queue && queue != ancestor)
        queue = queue->parent;
    return queue;
}

void evictions_review(struct reconciler *reconciler, const struct queue *edited)
{
    LIST_EACH(eviction, &reconciler->evictions, struct pod_eviction, listed) {
        struct group *claimant = eviction_claimant(eviction);

        if (!claimant || eviction->not_before_ms <= reconciler->now_ms)
            continue;
        if (is_switched_off(&reconciler->policy.engine, eviction, claimant) ||
            is_under(claimant, edited) || is_under(eviction->pod->group, edited))
            holds_drop_all(reconciler->engine, &claimant->workload);
    }
}

static bool draft(struct reconciler *reconciler, struct chore *chore, struct intent *intent)
{
    const struct pod_eviction *eviction = CONTAINER_OF(chore, struct pod_eviction, chore);
    const struct object *object = &eviction->pod->entry->object;
    struct reference self = object_reference(object);

    intent->reason = causes[eviction->cause].word;
    intent->by = arena_strdup(&intent->arena, eviction->by);
    intent->note = arena_strdup(&intent->arena, eviction->note);
    if (eviction->deletes)
        return intent_fill_deletion(intent, object);
    return intent_fill(intent, INTENT_EVICT, object, write_eviction(&reconciler->scratch, &self));
}

static void succeed(struct reconciler *reconciler, struct pod_eviction *eviction)
{
    const struct managed_pod *pod = eviction->pod;
    const char *action = causes[eviction->cause].action;

    eviction->state = EVICTION_DONE;
    metrics_note_eviction(reconciler, pod, causes[eviction->cause].word, action);
    runs_touch(reconciler, pod);
    group_remove_victim(reconciler, eviction);
    chores_announce(reconciler, &pod->entry->object, "Preempted", eviction->note, action);
    if (pod->group && pod->group->entry) {
        AUTO_FREE char *note = str_printf("pod %s was %s", pod->entry->object.name, eviction->note);

        chores_announce(reconciler, &pod->group->entry->object, "Evict", note, action);
    }
}

static bool finish(struct reconciler *reconciler, struct chore *chore, const struct intent *intent,
                   const struct outcome *outcome)
{
    struct pod_eviction *eviction = CONTAINER_OF(chore, struct pod_eviction, chore);
    bool verdict = outcome->status == 429 || outcome->status == 403;

    (void)intent;
    if (outcome_ok(outcome) || outcome->status == 404) {
        succeed(reconciler, eviction);
        return false;
    }
    /* Under two budgets the answer is 500. */
    if (!eviction->deletes && (verdict || outcome->status == 500) &&
        eviction->cause == EVICT_TIMED_OUT && eviction->pod->group &&
        limits_verdict(eviction->pod->group) == TIME_OUT_FORCED) {
        eviction->deletes = true;
        return true;
    }
    if (!verdict && chore->failures + 1 < MOST_TRIES)
        return true;
    eviction->state = EVICTION_REFUSED;
    settle_budget(eviction);
    give_up_claim(reconciler, eviction);
    pod_touch(reconciler, eviction->pod);
    chore_want_after(reconciler, chore, &evict_chore, REFUSAL_RESPITE_MS);
    return false;
}

static void wake(struct reconciler *reconciler, struct chore *chore)
{
    struct pod_eviction *eviction = CONTAINER_OF(chore, struct pod_eviction, chore);
    struct group *claimant = eviction_claimant(eviction);

    if (eviction->state == EVICTION_REFUSED) {
        eviction_spare(reconciler, eviction);
        return;
    }
    if (claimant)
        group_await_victims(reconciler, claimant);
    chore_want(reconciler, chore, &evict_chore);
}

static const struct chore_type evict_chore = {URGENCY_DECISION, draft, finish, wake};

void eviction_release(struct reconciler *reconciler, struct pod_eviction *eviction)
{
    eviction->state = EVICTION_READY;
    chore_want_after(reconciler, &eviction->chore, &evict_chore,
                     GREATER(eviction->not_before_ms - reconciler->now_ms, 0));
}

const char *eviction_action(enum eviction_cause cause)
{
    return causes[cause].action;
}

const char *eviction_word(enum eviction_cause cause)
{
    return causes[cause].word;
}

char *eviction_note(enum eviction_cause cause, const struct workload *claimant, const char *title)
{
    if (!claimant)
        return str_printf("%s: %s", causes[cause].verb, causes[cause].why);
    return str_printf("%s for %.*s/%s of %s '%s', %s", causes[cause].verb,
                      (int)strcspn(claimant->name, "/"), claimant->name, title,
                      claimant->ticket ? "ClusterQueue" : "queue", claimant->queue->name,
                      causes[cause].why);
}

const char *eviction_note_claimant(struct arena *arena, const char *note)
{
    const char *after_verb = note ? strchr(note, ' ') : NULL;

    if (!str_starts(after_verb, " for "))
        return NULL;

    const char *name = after_verb + strlen(" for ");

    return arena_strndup(arena, name, strcspn(name, " "));
}

void eviction_start(struct reconciler *reconciler, const struct eviction *decided,
                    struct workload *claimant)
{
    struct managed_pod *pod = managed_of(decided->pod);
    const struct pod_facts *facts = &decided->pod->facts;
    struct group *group = group_of(claimant);
    const char *by = group      ? group_title(reconciler, group)
                     : claimant ? kueue_title(claimant)
                                : NULL;

    eviction_forget(reconciler, pod);
    pod->eviction = NEW(struct pod_eviction);
    *pod->eviction = (struct pod_eviction){.pod = pod,
                                           .cause = decided->cause,
                                           .not_before_ms = decided->not_before_ms,
                                           .gone_by_ms = facts->gone_by_ms,
                                           .budget = facts->budget,
                                           .by = xstrdup(by),
                                           .note = eviction_note(decided->cause, claimant, by)};
    list_add(&reconciler->evictions, &pod->eviction->listed);
    list_add(&reconciler->unreported_groups, &pod->group->unreported);
    /* A pod whose Binding has not been sent only goes back to waiting. */
    if (binding_withdraw(reconciler, pod))
        eviction_spare(reconciler, pod->eviction);
    else if (group)
        group_add_victim(reconciler, group, pod->eviction);
    else if (decided->cause == EVICT_TIMED_OUT)
        limits_follow_eviction(reconciler, pod->group);
    else if (!claimant)
        eviction_release(reconciler, pod->eviction);
}

void eviction_observe(struct reconciler *reconciler, struct managed_pod *pod)
{
    struct pod_eviction *eviction = pod->eviction;

    if (!eviction || (!pod->meta.deleting && pod->phase == PHASE_LIVE))
        return;
    /* The watch may be quicker than the answer. */
    if (eviction->chore.in_flight ||
        (eviction->state == EVICTION_READY && eviction->chore.failures))
        succeed(reconciler, eviction);
    if (eviction->state != EVICTION_DONE) {
        eviction_spare(reconciler, eviction);
        return;
    }
    chore_cancel(reconciler, &eviction->chore);
    settle_budget(eviction);
}

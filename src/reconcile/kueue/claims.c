/* The engine's decisions about tickets, and the order of a claim's writes: the claimant's hold is
 * stored before any victim is told, whichever dialect either is of. */
#include "engine/admission.h"
#include "engine/preemption.h"
#include "reconcile/kueue/admission.h"

const char *kueue_title(const struct workload *workload)
{
    const struct admission *admission = admission_of(workload->ticket);

    return str_or(admission->title, admission->name);
}

bool ousts_begin(struct list *ousted)
{
    bool any = false;

    LIST_EACH(oust, ousted, struct oust, of_claimant) {
        any |= oust->state <= EVICTION_RECORDING;
        oust->state = GREATER(oust->state, EVICTION_RECORDING);
    }
    return any;
}

void ousts_release(struct reconciler *reconciler, struct list *ousted, bool only_recorded)
{
    LIST_EACH(oust, ousted, struct oust, of_claimant) {
        if (oust->state == EVICTION_RECORDING || !only_recorded) {
            oust->state = EVICTION_READY;
            admission_touch(reconciler, CONTAINER_OF(oust, struct admission, oust));
        }
    }
}

void ousts_spare(struct reconciler *reconciler, struct list *ousted)
{
    for (struct oust *oust; (oust = LIST_POP(ousted, struct oust, of_claimant));) {
        oust->pending = false;
        admission_touch(reconciler, CONTAINER_OF(oust, struct admission, oust));
    }
}

static void tell_claimant(struct reconciler *reconciler, const struct admission *claimant,
                          const struct admission *victim)
{
    if (!claimant->entry || !victim->entry ||
        !condition_holds(doc_get(victim->entry->doc, "status"), "Preempted"))
        return;

    AUTO_FREE char *note = str_printf("it preempted Workload %s", victim->key);

    chores_tell(reconciler, &claimant->entry->object, false, "PreemptedWorkload", note);
}

/* Victims that have no pods leave their nodes at once, and must still be told first. */
static void await_ousted(struct reconciler *reconciler, struct admission *claimant)
{
    admission_await_victims(reconciler->engine, &claimant->ticket,
                            claimant->ousted.count && !reconciler->shadow);
    reconciler->settled = false;
}

void admission_oust_done(struct reconciler *reconciler, struct admission *admission)
{
    struct oust *oust = &admission->oust;
    struct list *awaited_by = oust->of_claimant.list;

    oust->pending = false;
    list_remove(&oust->of_claimant);
    if (!awaited_by)
        return;
    if (oust->for_group) {
        group_await_victims(reconciler, CONTAINER_OF(awaited_by, struct group, ousted));
        return;
    }

    struct admission *claimant = CONTAINER_OF(awaited_by, struct admission, ousted);

    await_ousted(reconciler, claimant);
    if (oust->state == EVICTION_READY)
        tell_claimant(reconciler, claimant, admission);
}

bool admission_victims_begin(struct admission *claimant)
{
    bool any = ousts_begin(&claimant->ousted);

    LIST_EACH(eviction, &claimant->evicted, struct pod_eviction, of_admission) {
        any |= eviction->state <= EVICTION_RECORDING;
        eviction->state = GREATER(eviction->state, EVICTION_RECORDING);
    }
    return any;
}

void admission_victims_release(struct reconciler *reconciler, struct admission *claimant)
{
    ousts_release(reconciler, &claimant->ousted, true);
    LIST_EACH(eviction, &claimant->evicted, struct pod_eviction, of_admission) {
        if (eviction->state == EVICTION_RECORDING)
            eviction_release(reconciler, eviction);
    }
}

void admission_victims_spare(struct reconciler *reconciler, struct admission *claimant)
{
    struct pod_eviction *eviction;

    ousts_spare(reconciler, &claimant->ousted);
    while ((eviction = LIST_POP(&claimant->evicted, struct pod_eviction, of_admission))) {
        if (eviction_is_unsent(eviction))
            eviction_spare(reconciler, eviction);
    }
}

void kueue_give_up_claim(struct reconciler *reconciler, struct link *of_claimant)
{
    struct list *evicted = of_claimant->list;

    list_remove(of_claimant);
    if (evicted)
        admission_drop_claim(reconciler->engine,
                             &CONTAINER_OF(evicted, struct admission, evicted)->ticket);
}

void kueue_restore_cascades(struct reconciler *reconciler)
{
    /* Or all that was loaded would count as new demand. */
    engine_settle_accounts(reconciler->engine);
    LIST_EACH(ticket, &reconciler->engine->tickets.all, struct ticket, listed) {
        const struct workload_entry *entry = admission_of(ticket)->entry;

        if (entry && condition_holds(doc_get(entry->doc, "status"), "Preempted"))
            engine_set_cascade_depth(reconciler->engine, &ticket->workload, RING_LIMIT);
    }
}

static void follow_admission(struct reconciler *reconciler, struct admission *admission)
{
    struct list *local = admission->of_local_queue.list;

    /* Any victim that has not been told by now is not needed. */
    admission_victims_spare(reconciler, admission);
    if (local)
        local_usage_penalise(reconciler, CONTAINER_OF(local, struct local_queue_entry, admissions),
                             &admission->ticket);
    if (reconciler->policy.kueue.readiness.blocks_admission)
        list_add(&reconciler->kueue.unready, &admission->unready);
    admission_touch(reconciler, admission);
}

void kueue_follow_decision(struct reconciler *reconciler, const struct decision *decision,
                           struct group *group)
{
    struct admission *claimant =
        decision->claimant && !group ? admission_of(decision->claimant->ticket) : NULL;

    if (decision->admitted)
        follow_admission(reconciler, admission_of(decision->admitted));
    if (claimant)
        admission_touch(reconciler, claimant);
    for (size_t i = 0; claimant && i < decision->evicted.count; i++) {
        struct pod_eviction *eviction = managed_of(decision->evicted.items[i].pod)->eviction;

        if (eviction)
            list_add(&claimant->evicted, &eviction->of_admission);
    }
    for (size_t i = 0; (group || claimant) && i < decision->ousted.count; i++) {
        const struct ousting *ousting = &decision->ousted.items[i];
        struct admission *victim = admission_of(ousting->ticket);
        const char *by = group ? group_title(reconciler, group) : kueue_title(decision->claimant);
        struct oust *oust = &victim->oust;

        admission_oust_done(reconciler, victim);
        free(oust->by);
        free(oust->by_queue);
        free(oust->note);
        *oust =
            (struct oust){EVICTION_PLANNED,
                          ousting->cause,
                          true,
                          group != NULL,
                          xstrdup(by),
                          eviction_note(ousting->cause, decision->claimant, by),
                          .by_queue = claimant ? xstrdup(decision->claimant->queue->name) : NULL};
        list_add(group ? &group->ousted : &claimant->ousted, &oust->of_claimant);
        /* Its pods must not start, even while a write keeps its ticket from being derived. */
        victim->may_run = false;
        victim->leaving = true;
        victim->leaving_ms = reconciler->now_ms;
        LIST_EACH(pod, &victim->pods, struct managed_pod, of_admission)
            list_add(&victim->unsynced, &pod->unsynced);
        admission_touch(reconciler, victim);
    }
    if (claimant)
        await_ousted(reconciler, claimant);
    if (group && decision->ousted.count) {
        group_await_victims(reconciler, group);
        group_want_hold_record(reconciler, group);
    }
}

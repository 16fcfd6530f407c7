/* Which GPUs are guaranteed, and which are borrowed.
 *
 * A queue's runs stand in one order: those that cannot be preempted, and then the oldest. Its quota
 * covers them in that order, and what is left over is borrowed. With a quota of 6 and runs of 4, 4
 * and 2 GPUs, they borrow 0, 2 and 2. A ClusterQueue has such an order for each flavor.
 *
 * Two heaps meet where the quota ends, so a start or an end touches only the runs at that edge. */
#include "dialect/kueue/names.h"
#include "reconcile/runs/run.h"

struct guarantee {
    char *key;
    int64_t quota;
    total covered_gpus;
    struct heap covered, borrowing; /* the last in the order on top; the first on top */
    struct pod_run *straddler;      /* has what the covered leave of the quota; or NULL */
    struct link stale;
};

static bool comes_before(const struct heap_slot *a_slot, const struct heap_slot *b_slot)
{
    const struct pod_run *a = CONTAINER_OF(a_slot, struct pod_run, slot);
    const struct pod_run *b = CONTAINER_OF(b_slot, struct pod_run, slot);

    if (a->firm != b->firm)
        return a->firm;
    if (a->start_ms != b->start_ms)
        return a->start_ms < b->start_ms;
    return strcmp(a->pod->entry->object.key, b->pod->entry->object.key) < 0;
}

static bool comes_after(const struct heap_slot *later, const struct heap_slot *earlier)
{
    return comes_before(earlier, later);
}

/* What the pod's set is charged for its GPUs, or NULL. */
static const struct demand *gpu_demand(const struct pod_run *run, const struct ticket *ticket)
{
    const char *role = pairs_get(run->pod->meta.labels, KUEUE_POD_SET);
    const struct demand *found = NULL;

    for (size_t i = 0; i < ticket->set_count; i++) {
        const struct ticket_set *set = &ticket->sets[i];

        for (size_t j = 0; j < set->demand_count; j++) {
            if (set->demands[j].flavor && set->demands[j].meters >> METER_GPU & 1 &&
                (!found || str_equal(set->name, role)))
                found = &set->demands[j];
        }
    }
    return found;
}

/* A ticket that is over names no flavor any more. */
static bool knows_its_quota(const struct pod_run *run)
{
    const struct workload *workload = run_workload(run);

    return workload && !run_is_adrift(run) &&
           (!workload->ticket || gpu_demand(run, workload->ticket));
}

static int64_t quota_of(const struct pod_run *run)
{
    const struct workload *workload = run_workload(run);

    if (!workload->ticket)
        return workload->queue->lane->spec.allowances[METER_GPU].quota;

    const struct demand *demand = gpu_demand(run, workload->ticket);
    const struct quota *quota = workload->queue->quota;

    for (size_t i = 0; demand && quota && i < quota->spec.grant_count; i++) {
        const struct quota_grant *grant = &quota->spec.grants[i];

        if (str_equal(grant->flavor, demand->flavor) &&
            str_equal(grant->resource, demand->resource))
            return amount_clamp((total)grant->nominal * GPU_UNIT);
    }
    return 0;
}

static void leave_heap(struct guarantee *guarantee, struct pod_run *run)
{
    heap_remove(run->covered ? &guarantee->covered : &guarantee->borrowing, &run->slot);
    guarantee->covered_gpus -= run->covered ? run->gpus : 0;
    run->covered = false;
}

static void enter_heap(struct runs_state *runs, struct pod_run *run, bool covered)
{
    struct guarantee *guarantee = run->guarantee;

    leave_heap(guarantee, run);
    heap_put(covered ? &guarantee->covered : &guarantee->borrowing, &run->slot);
    guarantee->covered_gpus += covered ? run->gpus : 0;
    run->covered = covered;
    list_add(&runs->due, &run->due);
}

static void leave(struct runs_state *runs, struct pod_run *run)
{
    struct guarantee *guarantee = STEAL(run->guarantee);

    if (!guarantee)
        return;
    leave_heap(guarantee, run);
    if (guarantee->straddler == run)
        guarantee->straddler = NULL;
    list_add(&runs->stale_guarantees, &guarantee->stale);
    if (guarantee->covered.slots.count || guarantee->borrowing.slots.count)
        return;
    list_remove(&guarantee->stale);
    map_remove(&runs->guarantees, guarantee->key);
    heap_release(&guarantee->covered);
    heap_release(&guarantee->borrowing);
    free(guarantee->key);
    free(guarantee);
}

static char *key_of(const struct pod_run *run, const struct workload *workload)
{
    const struct demand *demand = workload->ticket ? gpu_demand(run, workload->ticket) : NULL;

    return str_printf("%d %u %s %s %s", workload->queue->kind, workload->queue->space,
                      demand ? demand->flavor : "", demand ? demand->resource : "",
                      workload->queue->name);
}

void guarantees_place(struct runs_state *runs, struct pod_run *run)
{
    const struct workload *workload = run_workload(run);

    if (run->ended || run->elsewhere)
        leave(runs, run);
    if (run->ended || !run->gpus || !workload || (run->guarantee && !knows_its_quota(run)))
        return;

    AUTO_FREE char *key = key_of(run, workload);
    bool firm = !workload->ticket && !workload->preemptible;

    if (run->guarantee && firm == run->firm && str_equal(run->guarantee->key, key))
        return;
    leave(runs, run);

    struct guarantee *guarantee = map_get_bytes(&runs->guarantees, key, strlen(key));

    if (!guarantee) {
        guarantee = NEW(struct guarantee);
        *guarantee = (struct guarantee){STEAL(key), quota_of(run), .covered = {comes_after},
                                        .borrowing = {comes_before}};
        map_put(&runs->guarantees, guarantee->key, guarantee);
    }
    run->guarantee = guarantee;
    run->firm = firm;

    const struct pod_run *last = HEAP_TOP(&guarantee->covered, struct pod_run, slot);

    enter_heap(runs, run, last && comes_before(&run->slot, &last->slot));
    list_add(&runs->stale_guarantees, &guarantee->stale);
}

static void move_edge(struct runs_state *runs, struct guarantee *guarantee)
{
    struct pod_run *first;

    while (guarantee->covered_gpus > guarantee->quota)
        enter_heap(runs, HEAP_TOP(&guarantee->covered, struct pod_run, slot), false);
    while ((first = HEAP_TOP(&guarantee->borrowing, struct pod_run, slot)) &&
           guarantee->covered_gpus + first->gpus <= guarantee->quota)
        enter_heap(runs, first, true);
    if (guarantee->straddler)
        list_add(&runs->due, &guarantee->straddler->due);
    if (first)
        list_add(&runs->due, &first->due);
    guarantee->straddler = first;
}

static void reread_quota(struct runs_state *runs, struct guarantee *guarantee)
{
    const struct heap *heaps[] = {&guarantee->covered, &guarantee->borrowing};

    for (size_t i = 0; i < ARRAY_LEN(heaps); i++) {
        for (size_t j = 0; j < heaps[i]->slots.count; j++) {
            const struct pod_run *run = HEAP_AT(heaps[i], j, struct pod_run, slot);

            if (knows_its_quota(run)) {
                guarantee->quota = quota_of(run);
                list_add(&runs->stale_guarantees, &guarantee->stale);
                return;
            }
        }
    }
}

void guarantees_settle(struct runs_state *runs, const struct engine *engine)
{
    struct guarantee *stale;

    if (runs->forest_version != engine->forest_version) {
        runs->forest_version = engine->forest_version;
        MAP_EACH(guarantee, &runs->guarantees, struct guarantee)
            reread_quota(runs, guarantee);
    }
    while ((stale = LIST_POP(&runs->stale_guarantees, struct guarantee, stale)))
        move_edge(runs, stale);
}

int64_t run_borrowed(const struct pod_run *run)
{
    const struct guarantee *guarantee = run->guarantee;

    /* One that was never seen running is judged as if it had been alone. */
    if (!guarantee)
        return knows_its_quota(run) ? run->gpus - LESSER(run->gpus, quota_of(run)) : 0;
    if (run == guarantee->straddler && !run->covered)
        return run->gpus - (int64_t)(guarantee->quota - guarantee->covered_gpus);
    return run->covered ? 0 : run->gpus;
}

#include "engine/bid.h"

#include "base/timestamp.h"
#include "engine/engine.h"
#include "engine/order.h"

#include <assert.h>

enum {
    MOST_ALTERNATIVES = 4
};

int64_t bid_waiting_since_ms(const struct bid *bid)
{
    return bid->first_pod->facts.age / MS_NS;
}

static void bid_free(struct bid *bid)
{
    VEC_RELEASE(&bid->parts);
    free(bid);
}

void bids_withdraw(struct engine *engine, struct workload *workload)
{
    VEC_EACH(entry, &workload->bids) {
        struct bid *bid = *entry;

        line_leave(engine, bid);
        bid->parts.items[0].run->bid = NULL;
        if (bid->completes)
            bid->completes->bid = NULL;
        bid_free(bid);
    }
    VEC_RELEASE(&workload->bids);
    list_add(&engine->stale_workloads, &workload->stale);
}

static const struct pod *run_head(const struct run *run)
{
    return HEAP_TOP(&run->pods, struct pod, slot);
}

void bid_add_part(struct bid *bid, struct run *run, int64_t count)
{
    VEC_PUSH(&bid->parts, {run, count});
    bid->pod_count += count;
    METER_EACH(meter)
        bid->request[meter] += (total)count * run->shape->request.basic[meter];
}

static int by_pod_order(const void *a, const void *b)
{
    return order_pod_before(*(struct pod *const *)a, *(struct pod *const *)b) ? -1 : 1;
}

/* Takes the leaf's first `missing` pods, which may lie in several runs. */
static void add_first_pods(struct bid *bid, const struct pod_set *leaf, int64_t missing)
{
    VEC(const struct pod *) pods = {0};

    if (leaf->runs.count == 1 || missing == leaf->waiting) {
        LIST_EACH(run, &leaf->runs, struct run, link)
            bid_add_part(bid, run, LESSER(missing, run->pods.slots.count));
        return;
    }
    LIST_EACH(run, &leaf->runs, struct run, link) {
        for (size_t i = 0; i < run->pods.slots.count; i++)
            VEC_PUSH(&pods, HEAP_AT(&run->pods, i, struct pod, slot));
    }
    VEC_SORT(&pods, by_pod_order);
    LIST_EACH(run, &leaf->runs, struct run, link) {
        int64_t count = 0;

        for (int64_t i = 0; i < LESSER(missing, pods.count); i++)
            count += pods.items[i]->run == run;
        if (count)
            bid_add_part(bid, run, count);
    }
    VEC_RELEASE(&pods);
}

/* The set is ready but not whole. */
static void add_missing(struct bid *bid, const struct pod_set *set)
{
    int64_t missing = set->minimum - set->started;

    if (!set->first_child)
        add_first_pods(bid, set, missing);
    for (struct pod_set *child = set->first_child; child && missing; child = child->next_sibling) {
        if (!pod_set_whole(child) && pod_set_ready(child)) {
            add_missing(bid, child);
            missing--;
        }
    }
}

static int by_first_pod(const void *a, const void *b)
{
    return order_pod_before(run_head(((const struct bid_part *)a)->run),
                            run_head(((const struct bid_part *)b)->run))
               ? -1
               : 1;
}

static void submit(struct engine *engine, struct workload *workload, struct bid *bid)
{
    VEC_SORT(&bid->parts, by_first_pod);
    bid->workload = workload;
    bid->first_pod = run_head(bid->parts.items[0].run);
    VEC_EACH(part, &bid->parts) {
        const struct pod_facts *facts = &run_head(part->run)->facts;

        bid->limit_ms =
            GREATER(bid->limit_ms, facts->limit_ms ? facts->limit_ms + facts->grace_ms : NEVER);
    }
    bid->limit_ms = bid->limit_ms == NEVER ? 0 : bid->limit_ms;
    VEC_PUSH(&workload->bids, bid);
    line_join(engine, bid);
}

static void bid_for_each_run(struct engine *engine, struct workload *workload,
                             const struct pod_set *leaf, struct pod_set *completes)
{
    /* A leaf that needs no pods at all grows last, the emptiest first. But one that must lie
     * together is of use only whole, and is filled before the next is begun. */
    const double optional = 1e12;
    bool together = workload->gang.sets.items[leaf - workload->sets].wish.topology && leaf->parent;
    double started = (double)(together ? -leaf->started : leaf->started);

    LIST_EACH(run, &leaf->runs, struct run, link) {
        struct bid *bid = run->bid = NEW(struct bid);

        bid_add_part(bid, run, 1);
        bid->completes = completes;
        if (!completes) {
            bid->fullness =
                leaf->minimum ? (double)leaf->started / (double)leaf->minimum : optional + started;
        }
        submit(engine, workload, bid);
        if (completes && (!completes->bid || order_bid_before(&bid->slot, &completes->bid->slot)))
            completes->bid = bid;
    }
}

static double size_of(const struct bid *bid)
{
    return (double)bid->request[METER_GPU] * 1e9 + (double)bid->request[METER_CPU];
}

struct option {
    const struct pod_set *child;
    double size;
};

static int by_size(const void *left, const void *right)
{
    const struct option *a = left, *b = right;

    return a->size != b->size ? COMPARE(a->size, b->size) : COMPARE(a->child, b->child);
}

/* A set that needs only some of its children asks for the first. Failing that, the smallest, and
 * then each other in place of the largest of those. */
static void bid_for_other_children(struct engine *engine, struct workload *workload,
                                   struct pod_set *set)
{
    VEC(struct option) options = {0};
    size_t missing = (size_t)(set->minimum - set->started);

    if (!set->first_child || set->waiting <= (int64_t)missing)
        return;
    for (const struct pod_set *child = set->first_child; child; child = child->next_sibling) {
        struct bid alone = {0};

        if (pod_set_whole(child) || !pod_set_ready(child))
            continue;
        add_missing(&alone, child);
        VEC_PUSH(&options, {child, size_of(&alone)});
        VEC_RELEASE(&alone.parts);
    }
    assert(options.items && missing < options.count);

    const struct pod_set *last_of_first = options.items[missing - 1].child;

    VEC_SORT(&options, by_size);
    for (size_t last = missing - 1; last < LESSER(options.count, missing - 1 + MOST_ALTERNATIVES);
         last++) {
        struct bid *bid = NEW(struct bid);
        bool differs = false;

        for (size_t i = 0; i < missing; i++) {
            const struct pod_set *child = options.items[i + 1 < missing ? i : last].child;

            add_missing(bid, child);
            differs |= child > last_of_first;
        }
        bid->completes = set;
        bid->fullness = (double)(last + 1) / (double)(options.count + 1);
        if (differs)
            submit(engine, workload, bid);
        else
            bid_free(bid);
    }
    VEC_RELEASE(&options);
}

static void bid_to_complete(struct engine *engine, struct workload *workload, struct pod_set *set)
{
    struct bid *bid = NEW(struct bid);

    add_missing(bid, set);
    if (bid->pod_count == 1) {
        /* Any one pod of that leaf would do. */
        bid_for_each_run(engine, workload, bid->parts.items[0].run->set, set);
        bid_free(bid);
        return;
    }
    bid->completes = set;
    set->bid = bid;
    submit(engine, workload, bid);
}

static void bid_for_set(struct engine *engine, struct workload *workload, struct pod_set *set)
{
    if (!pod_set_whole(set)) {
        if (pod_set_ready(set)) {
            bid_to_complete(engine, workload, set);
            bid_for_other_children(engine, workload, set);
        }
        return;
    }
    bid_for_each_run(engine, workload, set, NULL);
    for (struct pod_set *child = set->first_child; child; child = child->next_sibling)
        bid_for_set(engine, workload, child);
}

static enum stage stage_of(const struct workload *workload)
{
    if (!pod_set_whole(workload->sets))
        return workload->placed ? STAGE_BROKEN : STAGE_BELOW_MINIMUM;
    for (size_t i = 0; i < workload->gang.sets.count; i++) {
        if (workload->sets[i].started > workload->sets[i].minimum)
            return STAGE_ABOVE_MINIMUM;
    }
    return STAGE_AT_MINIMUM;
}

void bids_settle(struct engine *engine)
{
    struct workload *workload;

    while ((workload = LIST_POP(&engine->stale_workloads, struct workload, stale))) {
        workload->stage = stage_of(workload);
        list_add(&engine->changed_workloads, &workload->changed);

        bool to_release =
            workload->stage == STAGE_BROKEN || (workload->terms.timed_out && workload->placed);

        if (to_release && !workload->broken.list) {
            workload->broken_ms = engine->now_ms;
            list_add(&engine->broken_workloads, &workload->broken);
        } else if (!to_release) {
            list_remove(&workload->broken);
        }
        bid_for_set(engine, workload, workload->sets);
    }
}

const struct pod_set *bid_unfinished_set(const struct pod *pod)
{
    const struct pod_set *highest = NULL;

    for (const struct pod_set *set = pod->set; set; set = set->parent)
        highest = pod_set_whole(set) ? highest : set;
    return highest;
}

const struct bid *bid_of_pod(const struct pod *pod)
{
    return pod->run->bid ? pod->run->bid : bid_unfinished_set(pod)->bid;
}

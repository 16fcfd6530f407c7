#include "engine/reason.h"

#include "engine/engine.h"

/* Of several names the least is kept, so that the order of nodes does not show. */
static void keep_least(char kept[REASON_NAME_BYTES], const char *name)
{
    if (!*kept || strcmp(name, kept) < 0) {
        memset(kept, 0, REASON_NAME_BYTES);
        memcpy(kept, name, str_fitting_length(name, REASON_NAME_BYTES - 1));
    }
}

/* A node may have GPUs, and none of the kind that is asked for. Only the usual kind goes unnamed.
 */
static const char *lacking_kind(const struct node *node, const struct shape *shape)
{
    const char *lacking = NULL;

    for (size_t i = 0; i < shape->request.named_count; i++) {
        const struct named_amount *named = &shape->request.named[i];
        struct account account = node_named_account(node, named->name);

        if (named->name == node->device_spec.resource && account.capacity)
            return NULL;
        lacking = named->amount > account_free(account, VIEW_NOW) ? named->name : lacking;
    }
    return lacking;
}

static void count_refusals(struct engine *engine, const struct shape *shape,
                           const struct plan *plan, struct reason *reason)
{
    SCOPED(txn) struct txn txn = {.engine = engine};

    VEC_EACH(assignment, &plan->assignments)
        txn_book(&txn, assignment->spot.node, assignment->spot.shape, BOOK_USED);
    LIST_EACH(node, &engine->present_nodes, struct node, listed) {
        const struct taint *taint = NULL;
        const char *name = NULL;
        enum refusal refusal = bitset_has(&shape->constraint->nodes, node->id)
                                   ? node_shortage(node, shape, VIEW_NOW, &name)
                                   : constraint_refusal(shape->constraint, node, &taint);

        if (refusal == REFUSAL_LACKS + METER_GPU && node->accounts[METER_GPU].capacity &&
            (name = lacking_kind(node, shape)))
            refusal = REFUSAL_LACKS_NAMED;
        reason->node_count++;
        reason->refusals[refusal]++;
        if (refusal == REFUSAL_FULL_DEVICES)
            reason->most_share = GREATER(reason->most_share, node->free[VIEW_NOW][INDEXED_SHARE]);
        if (refusal == REFUSAL_TAINT && taint)
            keep_least(reason->taint, taint->key);
        if (refusal == REFUSAL_LACKS_NAMED && name)
            keep_least(reason->resource, name);
    }
}

/* `name` is NULL for one of the dimensions. */
static void measure(const struct engine *engine, const struct shape *shape, int dimension,
                    const char *name, struct supply *supply)
{
    LIST_EACH(node, &engine->present_nodes, struct node, listed) {
        if (!bitset_has(&shape->constraint->nodes, node->id))
            continue;

        struct account account = name ? node_named_account(node, name) : node->accounts[dimension];

        supply->capacity += account.capacity;
        supply->used += LESSER(account.booked[BOOK_USED], account.capacity);
        supply->promised += account.booked[BOOK_PROMISED];
        supply->most_free = GREATER(supply->most_free, account_free(account, VIEW_NOW));
        supply->largest = GREATER(supply->largest, account.capacity);
    }
}

static void explain_misfit(const struct misfit *misfit, struct reason *reason)
{
    const char *topology = str_or(misfit->topology, ""), *slash = strrchr(topology, '/');

    reason->kind = REASON_TOPOLOGY;
    reason->misfit = misfit->kind;
    reason->anchored = misfit->anchored;
    reason->misfit_pods = misfit->pods;
    reason->most_pods = misfit->most;
    reason->domains = misfit->domains;
    keep_least(reason->resource, slash ? slash + 1 : topology);
    keep_least(reason->level, str_or(misfit->level, ""));
    keep_least(reason->part, str_or(misfit->set, ""));
}

void reason_of_failed_plan(struct engine *engine, const struct plan *plan, struct reason *reason)
{
    const struct shape *shape = plan->homeless;

    if (plan->misfit.kind) {
        explain_misfit(&plan->misfit, reason);
        return;
    }
    reason->fraction = shape->fraction;
    reason->kind = REASON_NO_ROOM;
    reason->pods_found = plan->assignments.count;
    count_refusals(engine, shape, plan, reason);
    for (int i = 0; i < DIMENSION_COUNT; i++) {
        if (reason->refusals[REFUSAL_LACKS + i]) {
            reason->supplies[i].asked = shape->request.basic[i];
            measure(engine, shape, i, NULL, &reason->supplies[i]);
        }
    }
    for (size_t i = 0; i < shape->request.named_count; i++) {
        const struct named_amount *named = &shape->request.named[i];

        if (str_equal(named->name, reason->resource)) {
            reason->supplies[DIMENSION_COUNT].asked = named->amount;
            measure(engine, shape, 0, named->name, &reason->supplies[DIMENSION_COUNT]);
        }
    }
}

static void explain_blocker(const struct bid *bid, struct blocker blocker, struct reason *reason)
{

    reason->kind = blocker.by_quota ? REASON_QUOTA : REASON_LIMIT;
    reason->queue = blocker.queue;
    reason->meter = blocker.meter;
    reason->asked = bid->request[blocker.meter];
    reason->held = blocker.held;
    reason->bound = blocker.bound;
}

static void reason_of_line(struct engine *engine, const struct line *line, struct reason *reason)
{
    const struct bid *bid = line_head(line);
    SCOPED(plan) struct plan plan = {0};

    memset(reason, 0, sizeof(*reason));
    if (line->key.lane->fault)
        return;
    reason->pods_needed = bid->pod_count;

    bool fits = line_plan(engine, line, &plan);

    if (plan.too_deep && engine->policy.allocate) {
        reason->kind = REASON_TOO_DEEP;
        reason->queue = bid->workload->queue;
        reason->bound = engine->policy.depths[DEPTH_ALLOCATE];
    } else if (fits || (!plan.blocker.queue && !plan.homeless)) {
        reason->kind =
            engine->passive && engine->policy.allocate ? REASON_UNDECIDED : REASON_STOPPED;
    } else if (plan.barred_by) {
        reason->kind = REASON_RESERVED;
        reason->expected_ms = plan.barred_by->expected_ms;
        keep_least(reason->resource, plan.barred_by->workload->name);
    } else if (plan.blocker.queue) {
        explain_blocker(bid, plan.blocker, reason);
    } else {
        reason_of_failed_plan(engine, &plan, reason);
    }
}

static void review_line(struct engine *engine, struct line *line)
{
    struct reason *former = line->reason;

    line->reason = xmalloc(sizeof(*line->reason));
    line->reason_forest = engine->forest_version;
    reason_of_line(engine, line, line->reason);
    if (former && memcmp((char *)former, (char *)line->reason, sizeof(*former)) != 0) {
        for (size_t i = 0; i < line->bids.slots.count; i++) {
            struct workload *workload = HEAP_AT(&line->bids, i, struct bid, slot)->workload;

            list_add(&engine->changed_workloads, &workload->changed);
        }
    }
    free(former);
}

static void explain_too_few(const struct pod_set *set, struct reason *reason)
{
    /* Down to the first part that is short, if a part is to blame. */
    for (const struct pod_set *child = set->first_child; child;) {
        if (pod_set_ready(child)) {
            child = child->next_sibling;
        } else {
            set = child;
            child = set->first_child;
        }
    }
    reason->kind = REASON_TOO_FEW_PODS;
    reason->set = set;
    reason->pods_needed = set->minimum;
    reason->pods_found = set->started + set->waiting;
}

void reason_of_pod(struct engine *engine, const struct pod *pod, struct reason *reason)
{
    const struct bid *bid = pod->run ? bid_of_pod(pod) : NULL;
    const struct workload *workload = pod->facts.workload;

    memset(reason, 0, sizeof(*reason));
    if (pod->facts.workload->queue->fault) {
        reason->kind = REASON_QUEUE_FAULT;
    } else if (!pod->set) {
        reason->kind = REASON_UNKNOWN_ROLE;
    } else if (pod->hold) {
        reason->kind = REASON_PROMISED;
    } else if (!bid) {
        explain_too_few(bid_unfinished_set(pod), reason);
    } else {
        struct line *line = bid->line;

        /* A remembered reason may point at a queue, which a rebuild may have freed. */
        if (!line->reason || line->reason_forest != engine->forest_version)
            review_line(engine, line);
        memcpy(reason, line->reason, sizeof(*reason));
        if (workload->reservation && bid->completes && reason->kind != REASON_RESERVED) {
            reason->reserved = true;
            reason->expected_ms = workload->reservation->expected_ms;
        }
        if (workload->terms.preemption_delay_ms &&
            bid_waiting_since_ms(bid) + workload->terms.preemption_delay_ms > engine->now_ms)
            reason->delayed_until_ms =
                bid_waiting_since_ms(bid) + workload->terms.preemption_delay_ms;
    }
}

void reason_refresh(struct engine *engine, const struct pod *pod)
{
    const struct bid *bid = pod->run ? bid_of_pod(pod) : NULL;

    if (bid && bid->line->reason)
        review_line(engine, bid->line);
}

void reasons_review(struct engine *engine)
{
    LIST_EACH(line, &engine->lines, struct line, listed) {
        if (line->reason)
            review_line(engine, line);
    }
}

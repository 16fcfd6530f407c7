#include "engine/reason.h"

#include "engine/census.h"
#include "engine/engine.h"

void reason_keep_least(char kept[REASON_NAME_BYTES], const char *name)
{
    if (!*kept || strcmp(name, kept) < 0) {
        memset(kept, 0, REASON_NAME_BYTES);
        memcpy(kept, name, str_fitting_length(name, REASON_NAME_BYTES - 1));
    }
}

static void count_refusals(struct engine *engine, const struct plan *plan, struct reason *reason)
{
    SCOPED(txn) struct txn txn = {.engine = engine};

    VEC_EACH(assignment, &plan->assignments)
        txn_book(&txn, assignment->spot.node, assignment->spot.shape, BOOK_USED);
    census_count_refusals(engine, plan->homeless, reason);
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
    reason_keep_least(reason->resource, slash ? slash + 1 : topology);
    reason_keep_least(reason->level, str_or(misfit->level, ""));
    reason_keep_least(reason->part, str_or(misfit->set, ""));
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
    count_refusals(engine, plan, reason);
    for (size_t i = 0; i < DIMENSION_COUNT; i++) {
        if (reason->refusals[REFUSAL_LACKS + i])
            census_measure(engine, shape, i, &reason->supplies[i]);
    }
    for (size_t i = 0; i < shape->request.named_count; i++) {
        if (str_equal(shape->request.named[i].name, reason->resource))
            census_measure(engine, shape, DIMENSION_COUNT + i, &reason->supplies[DIMENSION_COUNT]);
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
        reason_keep_least(reason->resource, plan.barred_by->workload->name);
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

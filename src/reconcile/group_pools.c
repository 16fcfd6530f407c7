/* Which node pool a group belongs to, and its passage from one to another.
 *
 * Work that waits goes where its label says. Work that runs stays with its queue, so that no label
 * splits a gang or takes GPUs off a queue's account, and a queue that moves takes its work along.
 */
#include "dialect/queue_spaces.h"
#include "dialect/runai/submission.h"
#include "reconcile/state.h"

static const char *pool_by_rule(const struct reconciler *reconciler, const struct group *group,
                                const struct group_facts *facts)
{
    const char *labelled = group->entry ? group->entry->pool
                           : facts      ? str_or(facts->source.pool, NULL)
                                        : NULL;
    /* A researcher names a project, and need not know of pools. */
    bool submitted = facts && pairs_get(facts->lineage.chain->meta->labels, SUBMITTED_LABEL);
    const struct queue_entry *queue =
        facts && (group->bound_members || (submitted && !labelled))
            ? store_find(reconciler, space_kind(facts->spec.queue_space), NULL, facts->spec.queue)
            : NULL;

    return queue ? pool_of(reconciler, queue->doc) : labelled;
}

static bool is_being_bound(const struct group *group)
{
    for (size_t i = 0; i < group->members.slots.count; i++) {
        if (binding_holds_node(HEAP_AT(&group->members, i, struct managed_pod, seniority)->binding))
            return true;
    }
    return false;
}

static void leave(struct reconciler *reconciler, struct group *group)
{
    list_remove(&group->arrival.link);
    chore_cancel(reconciler, &group->record);
    chore_cancel(reconciler, &group->hold_record);
    chore_cancel(reconciler, &group->status);
    chore_cancel(reconciler, &group->event);
    group->creation_sent = group->hold_stored = false;
}

static void welcome(struct reconciler *reconciler, struct arrival *arrival)
{
    group_touch(reconciler, CONTAINER_OF(arrival, struct group, arrival));
}

static void arrive(struct reconciler *reconciler, struct group *group)
{
    arrival_begin(reconciler, &group->arrival, welcome);
    /* Room that was held in the other pool is of no use here. */
    group->hold_stored = group->entry && group->entry->reading.hold;
    group_want_hold_record(reconciler, group);
}

const char *group_follow_pool(struct reconciler *reconciler, struct group *group,
                              const struct group_facts *facts)
{
    const char *pool = pool_by_rule(reconciler, group, facts);
    bool elsewhere = pool_standing(reconciler, pool) == POOL_ELSEWHERE;

    group->departing = elsewhere && !group->elsewhere && is_being_bound(group);
    elsewhere &= !group->departing;
    if (group->entry && group->entry->object.elsewhere != elsewhere) {
        group->entry->object.elsewhere = elsewhere;
        limits_follow_pool(reconciler, group);
    }
    if (elsewhere == group->elsewhere)
        return pool;
    group->elsewhere = elsewhere;
    if (elsewhere)
        leave(reconciler, group);
    else
        arrive(reconciler, group);
    if (facts)
        group_touch_members(reconciler, group);
    return pool;
}

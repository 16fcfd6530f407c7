/* LocalQueues, and their status. */
#include "reconcile/kueue/objects.h"

void local_queue_follow_pool(struct reconciler *reconciler, struct local_queue_entry *entry)
{
    bool elsewhere = cluster_queue_is_elsewhere(
        reconciler, cluster_queue_find(reconciler, entry->reading.cluster_queue));

    /* Whichever shard had it until now has kept its past use up to date. */
    if (!entry->usage || (entry->kept.object.elsewhere && !elsewhere)) {
        local_usage_drop(entry->usage);
        entry->usage = local_usage_new(doc_get(entry->kept.doc, "status"));
    }
    kept_set_elsewhere(reconciler, &entry->kept, elsewhere);
}

static bool update(struct reconciler *reconciler, struct object *object, const struct doc *doc)
{
    struct local_queue_entry *entry = (struct local_queue_entry *)object;

    kept_replace(reconciler, &entry->kept, doc);
    entry->reading = local_queue_read(entry->kept.doc, &entry->kept.remarks);
    local_queue_follow_pool(reconciler, entry);
    kept_review(reconciler, &entry->kept);
    return false;
}

static void release(struct reconciler *reconciler, struct object *object)
{
    struct local_queue_entry *entry = (struct local_queue_entry *)object;

    list_clear(&entry->admissions);
    local_usage_drop(entry->usage);
    kept_release(reconciler, object);
}

const struct keeper local_queue_keeper = {sizeof(struct local_queue_entry), update, release};

struct local_queue_entry *local_queue_find(const struct reconciler *reconciler,
                                           const char *namespace, const char *name)
{
    return store_find(reconciler, kind_at(KIND_LOCAL_QUEUE), namespace, name);
}

struct queue_trouble local_queue_trouble(struct reconciler *reconciler,
                                         const struct local_queue_entry *entry)
{
    const char *name = entry->reading.cluster_queue;
    const struct cluster_queue_entry *target = cluster_queue_find(reconciler, name);
    struct arena *arena = &reconciler->scratch;

    if (remarks_error(&entry->kept.remarks))
        return (struct queue_trouble){
            "InvalidSpec",
            arena_printf(arena, "it is invalid: %s", remarks_error(&entry->kept.remarks))};
    if (entry->reading.stop)
        return (struct queue_trouble){"Stopped", entry->reading.stop == STOP_HOLD
                                                     ? "its stopPolicy is Hold"
                                                     : "its stopPolicy is HoldAndDrain"};
    if (!target)
        return (struct queue_trouble){
            "ClusterQueueDoesNotExist",
            arena_printf(arena, "its ClusterQueue '%s' does not exist", name)};

    struct queue_trouble above = cluster_queue_trouble(reconciler, target);

    if (!above.reason)
        return above;
    return (struct queue_trouble){
        "ClusterQueueIsInactive",
        arena_printf(arena, "its ClusterQueue '%s' is inactive: %s", name, above.message)};
}

const char *local_queue_note(struct reconciler *reconciler, const struct local_queue_entry *entry)
{
    const struct cluster_queue_entry *target =
        cluster_queue_find(reconciler, entry->reading.cluster_queue);
    const char *governing =
        target && target->reading.spec.rules.strict ? "StrictFIFO" : "BestEffortFIFO";

    if (!target || !entry->reading.strategy || str_equal(entry->reading.strategy, governing))
        return NULL;
    return arena_printf(
        &reconciler->scratch,
        "its queueingStrategy, %s, is ignored: that of ClusterQueue '%s', %s, governs",
        entry->reading.strategy, entry->reading.cluster_queue, governing);
}

static bool draft_status(struct reconciler *reconciler, struct chore *chore, struct intent *intent)
{
    struct local_queue_entry *entry = CONTAINER_OF(chore, struct local_queue_entry, kept.status);
    const struct cluster_queue_entry *target =
        cluster_queue_find(reconciler, entry->reading.cluster_queue);
    struct status_edit edit = kueue_edit(reconciler, entry->kept.doc);
    struct queue_trouble trouble = local_queue_trouble(reconciler, entry);
    const char *message = str_or(trouble.message, "it takes workloads"),
               *note = local_queue_note(reconciler, entry);
    SCOPED(tally) struct tally tally = admissions_tally(&entry->admissions, true);

    condition_set(&edit, "Active", !trouble.reason, str_or(trouble.reason, "Ready"),
                  note ? arena_printf(edit.arena, "%s; %s", message, note) : message);
    queue_status_put_tally(&edit, &tally, target ? target->queue : NULL, true);
    if (reconciler->policy.kueue.usage_sampling_ms)
        local_usage_put(&edit, entry->usage);
    return status_draft(&entry->kept.memo, intent, &entry->kept.object, edit.status);
}

const struct chore_type local_queue_status_chore = {URGENCY_REPORT, draft_status,
                                                    kept_finish_status};

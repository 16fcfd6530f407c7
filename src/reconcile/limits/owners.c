/* The owner of timed-out work, and how it is kept from replacing its pods. Where it cannot be, the
 * replacements wait. */
#include "dialect/kai/names.h"
#include "reconcile/limits/stopwatch.h"

static const struct owner_entry *find(const struct reconciler *reconciler,
                                      const struct stopwatch *watch, const struct pairs *reference)
{
    const struct kind *kind =
        kind_find(pairs_get(reference, "apiVersion"), pairs_get(reference, "kind"));
    const struct owner_entry *owner =
        kind && kind->workload
            ? store_find(reconciler, kind, watch->namespace, pairs_get(reference, "name"))
            : NULL;

    return owner && str_equal(owner->object.uid, pairs_get(reference, "uid")) ? owner : NULL;
}

/* Returns the last of the anchor and its wrappers, and sets the first limit among them. */
static const struct owner_entry *climb(const struct reconciler *reconciler,
                                       const struct stopwatch *watch, const char **limit)
{
    const struct owner_entry *owner = find(reconciler, watch, watch->anchor);

    *limit = NULL;
    for (int depth = 0; owner && depth < LINEAGE_MAX_LENGTH; depth++) {
        const struct owner_entry *above = find(reconciler, watch, owner->meta.owner);

        *limit = str_or(*limit, pairs_get(owner->meta.annotations, TIME_LIMIT_ANNOTATION));
        if (!above || above->object.kind->workload->grouping != GROUP_AS_CHILD)
            break;
        owner = above;
    }
    return owner;
}

const struct owner_entry *stopwatch_owner(const struct reconciler *reconciler,
                                          const struct stopwatch *watch)
{
    const char *unused;

    return climb(reconciler, watch, &unused);
}

const char *stopwatch_owners_limit(const struct reconciler *reconciler,
                                   const struct stopwatch *watch)
{
    const char *limit;

    climb(reconciler, watch, &limit);
    return str_or(limit, NULL);
}

/* A CronJob's Job is failed: a suspended one would count as active, and could block the next. */
static bool is_scheduled_run(const struct reconciler *reconciler, const struct stopwatch *watch,
                             const struct owner_entry *owner)
{
    const struct owner_entry *above = find(reconciler, watch, owner->meta.owner);

    return above && above->object.kind->workload->schedule_path &&
           owner->object.kind->workload->deadline_path;
}

bool stopwatch_plan_stop(const struct reconciler *reconciler, struct stopwatch *watch)
{
    const struct owner_entry *owner = stopwatch_owner(reconciler, watch);

    if (!owner || owner->meta.deleting || watch->stop_sent)
        return false;
    if (is_scheduled_run(reconciler, watch, owner))
        return owner->deadline_ms != SECOND_MS;

    const struct off_switch *off_switch = &owner->off_switch;

    /* A controller above it would only switch it on again. */
    if (owner->meta.owner || !off_switch->present || off_switch->off)
        return false;
    if (watch->record.source == LIMIT_OF_PROJECT)
        return true;
    watch->record.resume_with = off_switch->size;
    return off_switch->size > 0;
}

struct doc *stopwatch_owner_patch(struct reconciler *reconciler, const struct stopwatch *watch,
                                  bool stop)
{
    struct arena *arena = &reconciler->scratch;
    const struct owner_entry *owner = stopwatch_owner(reconciler, watch);
    struct doc *patch =
        is_scheduled_run(reconciler, watch, owner)
            ? deadline_patch(arena, owner->object.kind)
            : off_switch_patch(arena, owner->object.kind, stop ? 0 : watch->record.resume_with,
                               reconciler->now_ms);

    doc_put_string(arena, doc_put_object(arena, patch, "metadata"), "uid", owner->object.uid);
    return patch;
}

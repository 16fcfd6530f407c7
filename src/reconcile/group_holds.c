/* What a group keeps on its PodGroup to outlive a restart: the room that is held for it, which is
 * stored before its first victim is evicted. */
#include "dialect/kai/names.h"
#include "dialect/kai/records.h"
#include "reconcile/state.h"

static void advance_victims(struct reconciler *reconciler, struct group *group,
                            enum eviction_state from)
{
    LIST_EACH(eviction, &group->victims, struct pod_eviction, of_claimant) {
        if (eviction->state == from)
            eviction_release(reconciler, eviction);
    }
    ousts_release(reconciler, &group->ousted, from == EVICTION_RECORDING);
}

static bool draft(struct reconciler *reconciler, struct chore *chore, struct intent *intent)
{
    struct group *group = CONTAINER_OF(chore, struct group, hold_record);
    struct arena *arena = &reconciler->scratch;
    struct doc *patch = doc_new(arena, DOC_OBJECT, NULL);
    struct doc *metadata = doc_put_object(arena, patch, "metadata");
    struct doc *annotations = doc_put_object(arena, metadata, "annotations");

    /* Where there are no PodGroups, a hold lasts as long as the process. */
    if (reconciler->shelves[KIND_POD_GROUP].unserved)
        advance_victims(reconciler, group, EVICTION_PLANNED);
    if (!group->entry)
        return false;

    bool has_victims = ousts_begin(&group->ousted);

    LIST_EACH(eviction, &group->victims, struct pod_eviction, of_claimant) {
        if (eviction->state <= EVICTION_RECORDING) {
            eviction->state = EVICTION_RECORDING;
            has_victims = true;
        }
    }
    if (has_victims) {
        doc_put_string(arena, annotations, HOLD_ANNOTATION,
                       record_write_hold(arena, &group->workload));
        group->hold_stored = true;
    } else if (group->hold_stored && !group->workload.holds.count) {
        doc_put(arena, annotations, HOLD_ANNOTATION, DOC_NULL, NULL);
        intent->hash = 1;
    }
    doc_put_string(arena, metadata, "uid", group->entry->object.uid);
    return doc_first(annotations) &&
           intent_fill(intent, INTENT_UPDATE, &group->entry->object, patch);
}

static bool finish(struct reconciler *reconciler, struct chore *chore, const struct intent *intent,
                   const struct outcome *outcome)
{
    struct group *group = CONTAINER_OF(chore, struct group, hold_record);

    if (!outcome_ok(outcome))
        return true;
    group->hold_stored &= !intent->hash;
    advance_victims(reconciler, group, EVICTION_RECORDING);
    return false;
}

static const struct chore_type record_chore = {URGENCY_DECISION, draft, finish};

void group_want_hold_record(struct reconciler *reconciler, struct group *group)
{
    if (!group->elsewhere && (group->victims.count || group->ousted.count || group->hold_stored))
        chore_want(reconciler, &group->hold_record, &record_chore);
}

void group_await_victims(struct reconciler *reconciler, struct group *group)
{
    const struct pod_eviction *next =
        LINK_ENTRY(group->victims.first, struct pod_eviction, of_claimant);
    bool untold = group->ousted.count || (next && next->not_before_ms <= reconciler->now_ms);

    /* A shadow tells none, and its claimant must still take room that appears elsewhere. */
    holds_await_victims(reconciler->engine, &group->workload, untold && !reconciler->shadow);
    reconciler->settled = false;
}

void group_add_victim(struct reconciler *reconciler, struct group *group,
                      struct pod_eviction *eviction)
{
    list_add(&group->victims, &eviction->of_claimant);
    holds_await_victims(reconciler->engine, &group->workload, !reconciler->shadow);
    group_want_hold_record(reconciler, group);
}

struct group *group_remove_victim(struct reconciler *reconciler, struct pod_eviction *eviction)
{
    struct group *group = eviction_claimant(eviction);

    if (!group)
        return NULL;
    list_remove(&eviction->of_claimant);
    group_await_victims(reconciler, group);
    return group;
}

void group_end_claims(struct reconciler *reconciler, struct group *group)
{
    ousts_spare(reconciler, &group->ousted);
    for (struct pod_eviction *eviction;
         (eviction = LIST_POP(&group->victims, struct pod_eviction, of_claimant));) {
        if (eviction_is_unsent(eviction))
            eviction_spare(reconciler, eviction);
    }
    holds_await_victims(reconciler->engine, &group->workload, false);
    group_want_hold_record(reconciler, group);
}

void groups_follow_holds(struct reconciler *reconciler)
{
    struct workload *workload;

    while (
        (workload = LIST_POP(&reconciler->engine->changed_holds, struct workload, holds_changed))) {
        if (!workload->holds.count)
            group_end_claims(reconciler, group_of(workload));
    }
}

static int by_key(const void *a, const void *b)
{
    return strcmp((*(struct group *const *)a)->key, (*(struct group *const *)b)->key);
}

void groups_restore_holds(struct reconciler *reconciler)
{
    VEC(struct group *) holders = {0};

    MAP_EACH(group, &reconciler->groups, struct group) {
        if (group->entry && group->entry->reading.hold && !group->elsewhere)
            VEC_PUSH(&holders, group);
    }
    VEC_SORT(&holders, by_key);
    VEC_EACH(entry, &holders) {
        struct group *group = *entry;
        struct hold_record record =
            record_read_hold(&reconciler->scratch, group->entry->reading.hold);

        if (group->members.slots.count)
            holds_restore(reconciler->engine, &group->workload, record.nodes, record.count,
                          record.expires_ms);
        group->hold_stored = true;
        group_want_hold_record(reconciler, group);
        arena_release(&reconciler->scratch);
    }
    VEC_RELEASE(&holders);
}

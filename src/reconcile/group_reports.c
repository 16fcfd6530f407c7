/* The writes that groups owe: their generated PodGroup, its status, and its events. */
#include "engine/order.h"
#include "reconcile/state.h"

static bool has_live_member(const struct group *group)
{
    LIST_EACH(member, &group->workload.pods, struct pod, member) {
        const struct managed_pod *pod = managed_of(member);

        if (pod->phase == PHASE_LIVE && !pod->meta.deleting)
            return true;
    }
    return false;
}

static bool draft_patch(struct reconciler *reconciler, struct group *group,
                        const struct generated_group *generated, struct intent *intent)
{
    const struct pod_group_reading *reading = &group->entry->reading;
    struct doc *patch = pod_group_patch(&reconciler->scratch, generated);

    /* A patch that left the object as it was, because its schema drops a field, is not repeated. */
    intent->hash = hash_bytes(doc_hash(patch, NULL), reading->digest.items,
                              reading->digest.count * sizeof(*reading->digest.items));
    intent->hash = hash_number(intent->hash, (uint64_t)reading->generation);
    if (pod_group_is_current(reading, patch) || intent->hash == group->patch_sent)
        return false;
    doc_put_string(&reconciler->scratch, doc_get(patch, "metadata"), "uid",
                   group->entry->object.uid);
    return intent_fill(intent, INTENT_UPDATE, &group->entry->object, patch);
}

static bool draft_record(struct reconciler *reconciler, struct chore *chore, struct intent *intent)
{
    struct group *group = CONTAINER_OF(chore, struct group, record);
    struct group_facts facts;

    if (reconciler->shelves[KIND_POD_GROUP].unserved || group->creation_sent ||
        !has_live_member(group))
        return false;
    group_derive(reconciler, group, &facts);
    if (!facts.generated.source || facts.source.anchor->meta->deleting)
        return false;
    if (group->entry)
        return draft_patch(reconciler, group, &facts.generated, intent);
    group->creation_sent = true;
    return intent_fill(intent, INTENT_CREATE,
                       &(struct object){.kind = kind_at(KIND_POD_GROUP),
                                        .namespace = facts.generated.namespace,
                                        .name = facts.generated.name},
                       pod_group_manifest(&reconciler->scratch, &facts.generated));
}

static bool finish_record(struct reconciler *reconciler, struct chore *chore,
                          const struct intent *intent, const struct outcome *outcome)
{
    struct group *group = CONTAINER_OF(chore, struct group, record);
    /* A conflict does not prove that it exists. If it does, the watch will end the tries. */
    bool done = outcome_ok(outcome);

    (void)reconciler;
    group->creation_sent &= done;
    group->patch_sent = done ? intent->hash : 0;
    return !done;
}

static const struct chore_type record_chore = {URGENCY_RECORD, draft_record, finish_record};

void group_want_record(struct reconciler *reconciler, struct group *group)
{
    chore_want(reconciler, &group->record, &record_chore);
}

const struct managed_pod *group_first_waiting(const struct group *group)
{
    const struct pod *first = NULL, *first_held = NULL;

    LIST_EACH(pod, &group->workload.pods, struct pod, member) {
        /* A member that is held back is why the others are too few. */
        const struct pod **best = pod->facts.state == POD_IDLE ? &first_held : &first;

        if (pod_waits(managed_of(pod)) && (!*best || order_pod_before(pod, *best)))
            *best = pod;
    }
    first = first_held ? first_held : first;
    return first ? managed_of(first) : NULL;
}

/* Explains why the group waits, or that it has timed out, unless some of it runs. */
static bool explain_group(struct reconciler *reconciler, const struct group *group,
                          struct explanation *explanation)
{
    LIST_EACH(pod, &group->workload.pods, struct pod, member) {
        if (pod->facts.state == POD_PLACED)
            return false;
    }

    const struct managed_pod *waiting = group_first_waiting(group);

    if (waiting)
        pod_explain(reconciler, waiting, explanation);
    else
        *explanation = (struct explanation){TIMED_OUT, limits_used_up(reconciler, group, NULL)};
    return waiting || explanation->message;
}

static bool draft_status(struct reconciler *reconciler, struct chore *chore, struct intent *intent)
{
    struct group *group = CONTAINER_OF(chore, struct group, status);
    struct waiting_since *since = &group->entry->waiting;
    struct explanation explanation;
    struct usage usage = {0};
    bool waits = explain_group(reconciler, group, &explanation);

    if (waits && !since->since_ms)
        *since = (struct waiting_since){since->transition + 1, reconciler->now_ms};
    if (!waits)
        since->since_ms = 0;
    workload_usage(reconciler->engine, &group->workload, &usage);

    struct doc *status = pod_group_status(&reconciler->scratch, &usage, waits ? &explanation : NULL,
                                          *since, pool_own_name(reconciler));

    usage_clear(&reconciler->engine->names, &usage);
    return status_draft(&group->entry->memo, intent, &group->entry->object, status);
}

static bool finish_status(struct reconciler *reconciler, struct chore *chore,
                          const struct intent *intent, const struct outcome *outcome)
{
    (void)reconciler;
    return status_finish(&CONTAINER_OF(chore, struct group, status)->entry->memo, intent, outcome);
}

static const struct chore_type status_chore = {URGENCY_REPORT, draft_status, finish_status};

static bool draft_event(struct reconciler *reconciler, struct chore *chore, struct intent *intent)
{
    struct group *group = CONTAINER_OF(chore, struct group, event);
    struct explanation explanation;

    if (!group->entry || !explain_group(reconciler, group, &explanation) ||
        str_equal(explanation.reason, TIMED_OUT) ||
        !reason_is_news(&group->reasons_announced, explanation.reason))
        return false;
    return intent_fill_event(reconciler, intent, &group->entry->object, false,
                             explanation.numbers.kind == REASON_TOO_FEW_PODS ? "NotReady"
                                                                             : NO_ROOM_REASON,
                             explanation.message);
}

static const struct chore_type event_chore = {URGENCY_REPORT, draft_event};

static void gather_unreported(struct reconciler *reconciler)
{
    struct engine *engine = reconciler->engine;
    struct workload *workload;

    while ((workload = LIST_POP(&engine->changed_workloads, struct workload, changed))) {
        if (workload->ticket)
            kueue_note_changed(reconciler, workload->ticket);
        else
            list_add(&reconciler->unreported_groups, &group_of(workload)->unreported);
    }
    if (reconciler->reported_forest_version == engine->forest_version)
        return;
    /* Any queue may have become faulty or sound. */
    reconciler->reported_forest_version = engine->forest_version;
    LIST_EACH(pod, &reconciler->waiting_pods, struct managed_pod, waiting) {
        if (pod->group)
            list_add(&reconciler->unreported_groups, &pod->group->unreported);
    }
}

size_t groups_report(struct reconciler *reconciler)
{
    size_t count = 0;
    struct group *group;

    gather_unreported(reconciler);
    while ((group = LIST_POP(&reconciler->unreported_groups, struct group, unreported))) {
        count += 1 + group->workload.pods.count;
        LIST_EACH(pod, &group->workload.pods, struct pod, member)
            pod_report(reconciler, managed_of(pod), 0);
        if (group->entry && !group->elsewhere) {
            chore_want(reconciler, &group->status, &status_chore);
            chore_want(reconciler, &group->event, &event_chore);
        }
    }
    return count;
}

/* The writes that a stopwatch owes, one at a time and in this order: its record, the stop of its
 * owner, and only then the evictions. So a restart between any two goes on from there, and the
 * owner sees no failed pod to spend a retry on. */
#include "dialect/kai/names.h"
#include "dialect/kai/records.h"
#include "reconcile/limits/stopwatch.h"

enum step {
    STEP_NONE,
    STEP_RESUME,
    STEP_CREATE,
    STEP_STORE,
    STEP_STOP,
    STEP_HASTEN
};

uint64_t stopwatch_hash(const char *record, int64_t expired_ms)
{
    return record || expired_ms ? hash_string((uint64_t)expired_ms, record) : 0;
}

static struct managed_pod *lingering_pod(const struct stopwatch *watch)
{
    if (watch->told.verdict != TIME_OUT_FORCED)
        return NULL;
    LIST_EACH(pod, &watch->running, struct managed_pod, timed) {
        if (pod->meta.deleting && !pod->hastened)
            return pod;
    }
    return NULL;
}

static enum step next_step(struct reconciler *reconciler, const struct stopwatch *watch)
{
    const char *record = time_record_write(&reconciler->scratch, &watch->record);

    if (watch->record.resume_with && !watch->expired_ms)
        return STEP_RESUME;
    if (watch->pod_group && !watch->pod_group->elsewhere &&
        stopwatch_hash(record, watch->expired_ms) != watch->stored_hash &&
        /* A record that cannot be written does not keep work running. */
        !(watch->stop_owed && watch->write.failures))
        return STEP_STORE;
    if (!watch->pod_group && watch->shared && record && !watch->creation_sent &&
        !watch->stop_owed && watch->groups.count && stopwatch_owner(reconciler, watch) &&
        !reconciler->shelves[KIND_POD_GROUP].unserved)
        return STEP_CREATE;
    if (watch->stop_owed)
        return STEP_STOP;
    return lingering_pod(watch) ? STEP_HASTEN : STEP_NONE;
}

static void put_record(struct arena *arena, struct doc *metadata, const struct stopwatch *watch,
                       struct intent *intent)
{
    struct doc *annotations = doc_put_object(arena, metadata, "annotations");
    const char *record = time_record_write(arena, &watch->record);

    doc_put(arena, annotations, TIME_USED_ANNOTATION, record ? DOC_STRING : DOC_NULL, record);
    if (watch->expired_ms)
        doc_put_string(arena, annotations, TIMED_OUT_ANNOTATION,
                       record_write_timed_out(arena, watch->expired_ms));
    else if (watch->pod_group)
        doc_put(arena, annotations, TIMED_OUT_ANNOTATION, DOC_NULL, NULL);
    intent->hash = stopwatch_hash(record, watch->expired_ms);
}

static bool draft_store(struct arena *arena, const struct stopwatch *watch, struct intent *intent)
{
    struct doc *patch = doc_new(arena, DOC_OBJECT, NULL);
    struct doc *metadata = doc_put_object(arena, patch, "metadata");

    put_record(arena, metadata, watch, intent);
    doc_put_string(arena, metadata, "uid", watch->pod_group->uid);
    return intent_fill(intent, INTENT_UPDATE, watch->pod_group, patch);
}

static bool draft_creation(struct reconciler *reconciler, struct stopwatch *watch,
                           struct intent *intent)
{
    struct arena *arena = &reconciler->scratch;
    const struct group *group = LINK_ENTRY(watch->groups.first, struct group, of_stopwatch);
    const struct object self = {.kind = kind_at(KIND_POD_GROUP),
                                .namespace = watch->namespace,
                                .name = stopwatch_name(watch)};
    struct reference identity = object_reference(&self);
    struct reference owner = object_reference(&stopwatch_owner(reconciler, watch)->object);
    struct doc *object = doc_new(arena, DOC_OBJECT, NULL);
    struct doc *metadata = write_header(arena, object, &identity);
    struct doc *spec = doc_put_object(arena, object, "spec");

    write_owner(arena, metadata, &owner);
    put_record(arena, metadata, watch, intent);
    if (reconciler->pools.own)
        doc_put_string(arena, doc_put_object(arena, metadata, "labels"), pool_label(reconciler),
                       reconciler->pools.own);
    doc_put_int(arena, spec, "minMember", 1);
    doc_put_string(arena, spec, "queue", group->workload.queue->name);
    watch->creation_sent = true;
    return intent_fill(intent, INTENT_CREATE, &self, object);
}

static bool draft_switch(struct reconciler *reconciler, struct stopwatch *watch, bool stop,
                         struct intent *intent)
{
    watch->stop_sent = stop;
    watch->stop_owed = false;
    intent->reason = stop ? TIMED_OUT : NULL;
    return intent_fill(intent, INTENT_UPDATE, &stopwatch_owner(reconciler, watch)->object,
                       stopwatch_owner_patch(reconciler, watch, stop));
}

static bool draft_haste(struct managed_pod *pod, struct intent *intent)
{
    pod->hastened = true;
    intent_fill_deletion(intent, &pod->entry->object);
    doc_put_int(&intent->arena, intent->body, "gracePeriodSeconds", LONGEST_GRACE_MS / SECOND_MS);
    return true;
}

static bool draft(struct reconciler *reconciler, struct chore *chore, struct intent *intent)
{
    struct stopwatch *watch = CONTAINER_OF(chore, struct stopwatch, write);
    enum step step = next_step(reconciler, watch);

    if (step == STEP_STORE)
        return draft_store(&reconciler->scratch, watch, intent);
    if (step == STEP_CREATE)
        return draft_creation(reconciler, watch, intent);
    if (step == STEP_HASTEN)
        return draft_haste(lingering_pod(watch), intent);
    return step != STEP_NONE && stopwatch_owner(reconciler, watch) &&
           draft_switch(reconciler, watch, step == STEP_STOP, intent);
}

static bool finish_switch(struct reconciler *reconciler, struct stopwatch *watch,
                          const struct intent *intent, const struct outcome *outcome)
{
    const struct owner_entry *owner = stopwatch_owner(reconciler, watch);
    bool stop = intent->reason != NULL;
    bool refused = outcome->status == 400 || outcome->status == 403 || outcome->status == 422;

    if (!outcome_ok(outcome) && !refused) {
        watch->stop_sent = false;
        return true;
    }
    if (refused && owner)
        chores_warn(reconciler, &owner->object, stop ? "CannotStop" : "CannotResume",
                    arena_printf(&reconciler->scratch, "%s: %.400s",
                                 stop ? "it has timed out, and its new pods will wait, since allot "
                                        "may not stop it"
                                      : "its time limit was raised, but allot may not resume it",
                                 str_or(outcome->problem, "no reason was given")));
    if (!stop)
        watch->record.resume_with = 0;
    return false;
}

static bool finish(struct reconciler *reconciler, struct chore *chore, const struct intent *intent,
                   const struct outcome *outcome)
{
    struct stopwatch *watch = CONTAINER_OF(chore, struct stopwatch, write);
    bool ok = outcome_ok(outcome);

    stopwatch_touch(reconciler, watch);
    if (intent->kind->workload)
        return finish_switch(reconciler, watch, intent, outcome);
    if (intent->type == INTENT_DELETE) {
        struct pod_entry *entry =
            store_find(reconciler, intent->kind, watch->namespace, intent->subject.name);

        if (!ok && entry && entry->managed)
            entry->managed->hastened = false;
    } else if (intent->type == INTENT_CREATE) {
        watch->creation_sent &= ok;
    } else if (ok) {
        watch->stored_hash = intent->hash;
    }
    return !ok;
}

static const struct chore_type write_chore = {URGENCY_RECORD, draft, finish};

static bool is_timing_out(const struct managed_pod *pod)
{
    return pod->eviction && pod->eviction->cause == EVICT_TIMED_OUT &&
           pod->eviction->state != EVICTION_REFUSED;
}

/* Stopping the owner deletes its pods, so it waits for whatever holds evictions back. */
static bool may_stop_owner(const struct stopwatch *watch)
{
    bool held_back = false;

    LIST_EACH(pod, &watch->running, struct managed_pod, timed) {
        if (is_timing_out(pod) && !pod->meta.deleting)
            return true;
        held_back |= !pod->meta.deleting;
    }
    return !held_back && watch->waiting.count;
}

static void release_evictions(struct reconciler *reconciler, const struct stopwatch *watch,
                              const struct list *pods)
{
    LIST_EACH(pod, pods, struct managed_pod, timed) {
        if (!is_timing_out(pod) || pod->eviction->state != EVICTION_PLANNED)
            continue;
        if (watch->expired_ms)
            eviction_release(reconciler, pod->eviction);
        else
            eviction_spare(reconciler, pod->eviction);
    }
}

void stopwatch_advance(struct reconciler *reconciler, struct stopwatch *watch)
{
    const struct owner_entry *owner = stopwatch_owner(reconciler, watch);

    /* Once the stop has been seen, the owner itself says whether it is owed again. */
    if (owner && owner->off_switch.off)
        watch->stop_sent = false;
    watch->stop_owed =
        watch->expired_ms && may_stop_owner(watch) && stopwatch_plan_stop(reconciler, watch);
    /* Its user may have resumed it already. */
    if (!watch->expired_ms &&
        !(owner && (owner->off_switch.off || owner->off_switch.unread || watch->stop_sent)))
        watch->record.resume_with = 0;

    enum step step = next_step(reconciler, watch);

    if (step != STEP_NONE)
        chore_want(reconciler, &watch->write, &write_chore);
    if (watch->evicting &&
        ((step == STEP_NONE && !watch->write.in_flight) || watch->write.failures)) {
        watch->evicting = false;
        /* A pod whose Binding the watch has yet to show is still among the waiting. */
        release_evictions(reconciler, watch, &watch->running);
        release_evictions(reconciler, watch, &watch->waiting);
    }
}

void stopwatch_announce(struct reconciler *reconciler, const struct stopwatch *watch,
                        const char *reason, const char *note)
{
    const struct owner_entry *owner = stopwatch_owner(reconciler, watch);
    const struct managed_pod *first = LINK_ENTRY(watch->running.first, struct managed_pod, timed);
    const struct object *work = owner ? &owner->object : NULL;

    if (!work && first && (watch->anchor || !watch->pod_group))
        work = &first->entry->object;
    if (work || watch->pod_group)
        chores_alert(reconciler, work ? work : watch->pod_group, reason, note);
    if (work && watch->pod_group)
        chores_tell(reconciler, watch->pod_group, true, reason, note);
    LIST_EACH(pod, &watch->running, struct managed_pod, timed) {
        if (&pod->entry->object != work)
            chores_tell(reconciler, &pod->entry->object, true, reason, note);
    }
}

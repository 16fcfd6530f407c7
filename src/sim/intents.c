/* The reconciler's intents, carried out at once. The status of queues is left out: the result is
 * read from the reconciler itself. */
#include "dialect/core/meta.h"
#include "dialect/core/pod.h"
#include "dialect/kai/names.h"
#include "dialect/kueue/names.h"
#include "sim/world.h"

static void apply_binding(struct sim *sim, struct sim_object *pod, const struct intent *intent)
{
    pod->pod_group = arena_strdup(pod->arena, meta_annotation(intent->body, POD_GROUP_ANNOTATION));
    pod->bound_queue =
        arena_strdup(pod->arena, meta_annotation(intent->body, BOUND_QUEUE_ANNOTATION));
    pod->bound_queue_kind =
        arena_strdup(pod->arena, meta_annotation(intent->body, QUEUE_KIND_ANNOTATION));
    pod->bound_preemptible = meta_annotation(intent->body, BOUND_PREEMPTIBLE_ANNOTATION) != NULL;
    kubelet_start(sim, pod, arena_strdup(pod->arena, doc_string(intent->body, "target.name")));
    sim_record(sim, "bind", pod);
}

/* Deletes the pod, or every pod below an owner. */
static void evict(struct sim *sim, struct sim_object *object, const struct intent *intent)
{
    if (kind_id(object->kind) != KIND_POD) {
        LIST_EACH(child, &object->owned, struct sim_object, sibling)
            evict(sim, child, intent);
        return;
    }
    if (object->phase == SIM_RUNNING && !object->reserved_group) {
        sim_record(sim, "evict", object);
        object->evicted_as = arena_strdup(object->arena, intent->reason);
        VEC_LAST(&sim->events).reason = object->evicted_as;
        VEC_LAST(&sim->events).by = arena_strdup(object->arena, intent->by);
        VEC_LAST(&sim->events).note = arena_strdup(object->arena, intent->note);
    }
    if (object->phase <= SIM_RUNNING)
        sim_delete(sim, object);
}

static void apply_creation(struct sim *sim, const struct intent *intent)
{
    /* No container reads a ConfigMap here, and no account needs rights. */
    if (!kind_find(intent->subject.api_version, intent->subject.kind) ||
        intent->kind->cluster_scoped || intent->kind == kind_at(KIND_SETTINGS))
        return;

    const struct doc *reference = meta_owner_reference(intent->body);
    const struct kind *owner_kind =
        kind_find(doc_string(reference, "apiVersion"), doc_string(reference, "kind"));
    /* A group's Workload has many owners, and outlives any one of them. */
    struct sim_object *owner =
        owner_kind && !meta_annotation(intent->body, KUEUE_IS_GROUP)
            ? sim_find(sim, owner_kind, doc_string(intent->body, "metadata.namespace"),
                       doc_string(reference, "name"))
            : NULL;
    struct arena *home = owner ? owner->arena : &sim->arena;
    struct doc *doc = doc_copy(home, intent->body);
    struct sim_object *object =
        sim_create_in(sim, home, intent->kind, doc_string(doc, "metadata.namespace"),
                      doc_string(doc, "metadata.name"), doc);

    sim_adopt(owner, object);
    if (!reservation_start(sim, object))
        sim_publish(sim, object);
}

static void apply_edit(struct sim *sim, struct sim_object *object, const struct intent *intent)
{
    object->doc = intent->result ? doc_copy(object->arena, intent->result)
                                 : doc_merge(object->arena, object->doc, intent->body);
    sim_publish(sim, object);
    if (intent->reason)
        evict(sim, object, intent);
    if (object->batches.count)
        controller_start(sim, object);
}

/* The only patch whose result is not given takes a finalizer off. */
static void remove_finalizers(struct sim *sim, struct sim_object *object)
{
    struct doc *doc = doc_copy_top(object->arena, object->doc);

    doc_remove(doc_open(object->arena, doc, "metadata"), "finalizers");
    object->doc = doc;
    sim_publish(sim, object);
}

static void apply_to(struct sim *sim, struct sim_object *object, const struct intent *intent)
{
    bool pod = kind_id(object->kind) == KIND_POD;

    if (intent->type == INTENT_BIND) {
        apply_binding(sim, object, intent);
    } else if (intent->type == INTENT_DELETE && object->phase == SIM_TERMINATING &&
               doc_get(intent->body, "gracePeriodSeconds")) {
        kubelet_hasten(sim, object, seconds_at(intent->body, "gracePeriodSeconds", 0));
    } else if (intent->type == INTENT_EVICT || (intent->type == INTENT_DELETE && pod)) {
        evict(sim, object, intent);
    } else if (intent->type == INTENT_DELETE) {
        sim_delete(sim, object);
    } else if ((intent->type == INTENT_PATCH && intent->result) ||
               (intent->type == INTENT_UPDATE && object->kind->workload)) {
        apply_edit(sim, object, intent);
    } else if (intent->type == INTENT_PATCH) {
        remove_finalizers(sim, object);
    } else if (intent->type == INTENT_SET_STATUS) {
        sim_set_status(sim, object, intent->body);
    } else if (intent->type == INTENT_UPDATE || (intent->type == INTENT_PATCH_STATUS && !pod)) {
        object->doc = doc_merge(object->arena, object->doc, intent->body);
        sim_publish(sim, object);
        storage_touch(sim, object);
    }
}

static void record_notice(struct sim *sim, const struct intent *intent)
{
    struct arena *arena = &sim->arena;

    VEC_PUSH(&sim->notices,
             {sim->now_ms, intent->subject.kind, arena_strdup(arena, intent->subject.namespace),
              arena_strdup(arena, intent->subject.name),
              arena_strdup(arena, doc_string(intent->body, "reason")),
              arena_strdup(arena, doc_string(intent->body, "note"))});
}

void sim_apply(struct sim *sim, const struct intent *intent)
{
    const struct reference *subject = &intent->subject;
    struct sim_object *object = sim_find(sim, intent->kind, subject->namespace, subject->name);

    if (intent->admitted) {
        sim->active_ms = sim->now_ms;
        VEC_PUSH(&sim->events, {sim->now_ms, "admit", object->namespace,
                                .workload = arena_strdup(object->arena, intent->admitted)});
    }
    if (intent->warning)
        findings_add(&sim->warnings,
                     (struct finding){SEVERITY_WARNING, subject->kind, subject->namespace,
                                      subject->name, intent->warning});
    else if (intent->type == INTENT_EVENT)
        record_notice(sim, intent);
    else if (intent->type == INTENT_CREATE)
        apply_creation(sim, intent);
    else if (object)
        apply_to(sim, object, intent);
}

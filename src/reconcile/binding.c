/* A placed pod's way to its node: one write, the Binding.
 *
 * A failed Binding may still have happened, and the rest of a gang counts on its room. So the pod
 * keeps its node through a few tries, and lets go only once a fresh read shows it unbound. */
#include "dialect/kai/names.h"
#include "reconcile/state.h"

enum {
    MOST_TRIES = 4,
    FIRST_BACK_OFF_MS = 1000,
    MOST_DOUBLINGS = 8
};

static const struct chore_type bind_chore;

static bool draft(struct reconciler *reconciler, struct chore *chore, struct intent *intent)
{
    struct managed_pod *pod = CONTAINER_OF(chore, struct managed_pod, bind);
    const struct pod_facts *facts = &pod->entry->pod.facts;
    struct reference self = object_reference(&pod->entry->object);
    struct arena *arena = &reconciler->scratch;

    if (pod->binding == BINDING_CHECKING)
        return intent_fill(intent, INTENT_READ, &pod->entry->object, NULL);

    struct doc *binding = write_binding(arena, &self, facts->node->name);
    struct doc *annotations = doc_put_object(arena, doc_get(binding, "metadata"), "annotations");

    if (pod->group && facts->workload) {
        doc_put_string(arena, annotations, POD_GROUP_ANNOTATION, group_name(pod->group));
        doc_put_string(arena, annotations, BOUND_QUEUE_ANNOTATION, facts->workload->queue->name);
    }
    return intent_fill(intent, INTENT_BIND, &pod->entry->object, binding);
}

static void succeed(struct reconciler *reconciler, struct managed_pod *pod)
{
    pod->binding = BINDING_DONE;
    hold_clear(&pod->refusal);
    pod_announce_scheduled(reconciler, pod);
}

static bool finish(struct reconciler *reconciler, struct chore *chore, const struct intent *intent,
                   const struct outcome *outcome)
{
    struct managed_pod *pod = CONTAINER_OF(chore, struct managed_pod, bind);

    if (intent->type == INTENT_BIND && !outcome_ok(outcome)) {
        hold_set(&pod->refusal, "BindingRefused", "its binding to node %s was refused: %.400s",
                 pod->entry->pod.facts.node->name, str_or(outcome->problem, "no reason was given"));
        /* With no answer at all the request may yet arrive, so a read would prove nothing. */
        if (outcome->status && chore->failures + 1 >= MOST_TRIES)
            pod->binding = BINDING_CHECKING;
        return true;
    }
    if (!outcome_ok(outcome) && outcome->status != 404)
        return true;
    if (intent->type == INTENT_BIND || !str_empty(doc_string(outcome->object, "spec.nodeName"))) {
        succeed(reconciler, pod);
        return false;
    }
    pod->binding = BINDING_REFUSED;
    chore_want_after(reconciler, chore, &bind_chore, (int64_t)FIRST_BACK_OFF_MS << pod->refusals);
    pod->refusals += pod->refusals < MOST_DOUBLINGS;
    pod_touch(reconciler, pod);
    return false;
}

static void wake(struct reconciler *reconciler, struct chore *chore)
{
    struct managed_pod *pod = CONTAINER_OF(chore, struct managed_pod, bind);

    if (pod->binding != BINDING_REFUSED) {
        chore_want(reconciler, chore, &bind_chore);
        return;
    }
    pod->binding = BINDING_NONE;
    hold_clear(&pod->refusal);
    pod_touch(reconciler, pod);
}

static const struct chore_type bind_chore = {URGENCY_DECISION, draft, finish, wake};

void binding_start(struct reconciler *reconciler, struct managed_pod *pod)
{
    pod->binding = BINDING_SENDING;
    chore_want(reconciler, &pod->bind, &bind_chore);
    if (pod->group)
        list_add(&reconciler->unreported_groups, &pod->group->unreported);
    /* Sheds what confined it while it waited. */
    pod_sync(reconciler, pod);
}

bool binding_withdraw(struct reconciler *reconciler, struct managed_pod *pod)
{
    if (pod->binding != BINDING_SENDING || pod->bind.in_flight || pod->bind.failures)
        return false;
    pod->binding = BINDING_NONE;
    chore_cancel(reconciler, &pod->bind);
    return true;
}

void binding_observe(struct reconciler *reconciler, struct managed_pod *pod, const struct doc *doc)
{
    const char *node = str_or(doc_string(doc, "spec.nodeName"), NULL);

    /* A pod that is being deleted, or has ended, can no longer be bound. */
    if (pod->binding == BINDING_NONE || (!node && !pod->meta.deleting && pod->phase == PHASE_LIVE))
        return;
    /* The watch may be quicker than the answer. */
    if (binding_holds_node(pod->binding) && pod->binding != BINDING_DONE &&
        str_equal(node, pod->entry->pod.facts.node->name))
        succeed(reconciler, pod);
    pod->binding = BINDING_NONE;
    hold_clear(&pod->refusal);
    chore_cancel(reconciler, &pod->bind);
    pod_touch(reconciler, pod);
}

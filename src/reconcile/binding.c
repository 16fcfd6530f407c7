/* A placed pod's way to its node: for most pods one write, the Binding.
 *
 * Some pods must be prepared first. The pods that were placed in one decision then form a convoy,
 * and none is bound until all can be. If one fails or drops out, all let go of their nodes. What
 * is placed beyond a gang's minimum meanwhile follows that convoy: it waits for it, and shares its
 * failure.
 *
 * A failed Binding may still have happened, and the rest of a gang counts on its room. So the pod
 * keeps its node through a few tries, and lets go only once a fresh read shows it unbound.
 *
 * It is then barred, and asks for no room until a dry run of its Binding passes. Or each new try
 * would evict others, and start the rest of its gang, in vain. */
#include "dialect/kai/names.h"
#include "reconcile/state.h"

#define REFUSED "BindingRefused"

enum {
    MOST_TRIES = 4,
    MOST_TRIES_FOR_GANG = 7,
    FIRST_BACK_OFF_MS = 1000,
    MOST_DOUBLINGS = 8,
    SILENT_PREPARATION_MS = 2000
};

struct convoy {
    struct list pods;
    size_t unprepared; /* preparations, of all its pods; and one while it follows */
    bool broken;
    struct hold failure; /* zeroed if a pod merely dropped out */
    char *culprit;
    const struct group *group; /* if it is a gang; only compared */
    struct list followers;
    struct link due, open, following;
};

static const struct preparer *const preparers[] = {
    &volume_preparer,
    &device_preparer,
    NULL,
};

static const struct chore_type bind_chore;

static struct convoy *convoy_of(const struct managed_pod *pod)
{
    return pod->of_convoy.list ? CONTAINER_OF(pod->of_convoy.list, struct convoy, pods) : NULL;
}

static void break_convoy(struct reconciler *reconciler, struct convoy *convoy)
{
    convoy->broken = true;
    list_add(&reconciler->due_convoys, &convoy->due);
    reconciler->settled = false;
}

void binding_forget(struct reconciler *reconciler, struct managed_pod *pod)
{
    if (pod->binding == BINDING_PREPARING) {
        break_convoy(reconciler, convoy_of(pod));
        list_remove(&pod->of_convoy);
    }
    for (size_t i = 0; binding_holds_node(pod->binding) && preparers[i]; i++)
        preparers[i]->end(reconciler, pod);
    pod->binding = BINDING_NONE;
    pod->unprepared = 0;
    pod->barred = pod->entry->pod.sent = false;
    chore_cancel(reconciler, &pod->bind);
}

/* The pod's `refusal` says why. */
static void back_off(struct reconciler *reconciler, struct managed_pod *pod)
{
    binding_forget(reconciler, pod);
    pod->binding = BINDING_REFUSED;
    chore_want_after(reconciler, &pod->bind, &bind_chore,
                     (int64_t)FIRST_BACK_OFF_MS << pod->refusals);
    pod->refusals += pod->refusals < MOST_DOUBLINGS;
    pod_touch(reconciler, pod);
}

static void bar(struct reconciler *reconciler, struct managed_pod *pod)
{
    back_off(reconciler, pod);
    pod->barred = true;
}

static void readmit(struct reconciler *reconciler, struct managed_pod *pod)
{
    pod->binding = BINDING_NONE;
    pod->barred = false;
    hold_clear(&pod->refusal);
    pod_touch(reconciler, pod);
}

/* Each names another node, since the refusal may have been of that node. */
static bool draft_dry_run(struct reconciler *reconciler, struct managed_pod *pod,
                          struct intent *intent)
{
    const struct list *nodes = &reconciler->engine->present_nodes;
    struct reference self = object_reference(&pod->entry->object);
    size_t skipped = nodes->count ? pod->dry_runs++ % nodes->count : 0;

    LIST_EACH(node, nodes, struct node, listed) {
        if (!skipped--)
            return intent_fill(intent, INTENT_TRY_BIND, &pod->entry->object,
                               write_binding(&reconciler->scratch, &self, node->name));
    }
    readmit(reconciler, pod);
    return false;
}

static bool draft(struct reconciler *reconciler, struct chore *chore, struct intent *intent)
{
    struct managed_pod *pod = CONTAINER_OF(chore, struct managed_pod, bind);
    const struct pod_facts *facts = &pod->entry->pod.facts;
    struct reference self = object_reference(&pod->entry->object);
    struct arena *arena = &reconciler->scratch;

    if (pod->barred)
        return draft_dry_run(reconciler, pod, intent);
    if (pod->binding == BINDING_CHECKING)
        return intent_fill(intent, INTENT_READ, &pod->entry->object, NULL);

    struct doc *binding = write_binding(arena, &self, facts->node->name);
    struct doc *annotations = doc_put_object(arena, doc_get(binding, "metadata"), "annotations");

    if (pod->group && facts->workload) {
        doc_put_string(arena, annotations, POD_GROUP_ANNOTATION, group_name(pod->group));
        doc_put_string(arena, annotations, BOUND_QUEUE_ANNOTATION, facts->workload->queue->name);
        if (facts->workload->preemptible)
            doc_put_string(arena, annotations, BOUND_PREEMPTIBLE_ANNOTATION, "true");
        if (facts->workload->queue->space != SPACE_QUEUE)
            doc_put_string(arena, annotations, QUEUE_KIND_ANNOTATION,
                           space_kind(facts->workload->queue->space)->name);
    }
    sharer_annotate(reconciler, pod, annotations);
    pod->entry->pod.sent = true;
    return intent_fill(intent, INTENT_BIND, &pod->entry->object, binding);
}

static void succeed(struct reconciler *reconciler, struct managed_pod *pod)
{
    pod->binding = BINDING_DONE;
    hold_clear(&pod->refusal);
    pod_announce_scheduled(reconciler, pod);
}

/* A few bad seconds of the API server should not break a gang whose other pods are bound. */
static int most_tries(const struct managed_pod *pod, const struct outcome *outcome)
{
    bool in_company = pod->group && pod->group->members.slots.count > 1;

    return in_company && (outcome->status >= 500 || outcome->status == 429) ? MOST_TRIES_FOR_GANG
                                                                            : MOST_TRIES;
}

static bool finish(struct reconciler *reconciler, struct chore *chore, const struct intent *intent,
                   const struct outcome *outcome)
{
    struct managed_pod *pod = CONTAINER_OF(chore, struct managed_pod, bind);

    if (intent->type == INTENT_TRY_BIND) {
        (outcome_ok(outcome) ? readmit : bar)(reconciler, pod);
        return false;
    }
    if (intent->type == INTENT_BIND && !outcome_ok(outcome)) {
        hold_set(&pod->refusal, REFUSED, "its binding to node %s was refused: %.400s",
                 pod->entry->pod.facts.node->name, str_or(outcome->problem, "no reason was given"));
        /* With no answer at all the request may yet arrive, so a read would prove nothing. */
        if (outcome->status && chore->failures + 1 >= most_tries(pod, outcome))
            pod->binding = BINDING_CHECKING;
        return true;
    }
    if (!outcome_ok(outcome) && outcome->status != 404)
        return true;
    if (intent->type == INTENT_BIND || !str_empty(doc_string(outcome->object, "spec.nodeName"))) {
        succeed(reconciler, pod);
        return false;
    }
    bar(reconciler, pod);
    return false;
}

static void wake(struct reconciler *reconciler, struct chore *chore)
{
    struct managed_pod *pod = CONTAINER_OF(chore, struct managed_pod, bind);

    if (pod->binding != BINDING_REFUSED || pod->barred)
        chore_want(reconciler, chore, &bind_chore);
    else
        readmit(reconciler, pod);
}

static const struct chore_type bind_chore = {URGENCY_DECISION, draft, finish, wake};

static void want_binding(struct reconciler *reconciler, struct managed_pod *pod)
{
    pod->binding = BINDING_SENDING;
    chore_want(reconciler, &pod->bind, &bind_chore);
}

static struct convoy *open_gang_of(const struct reconciler *reconciler, const struct group *group)
{
    LIST_EACH(convoy, &reconciler->open_gangs, struct convoy, open) {
        if (convoy->group == group)
            return convoy;
    }
    return NULL;
}

void binding_start(struct reconciler *reconciler, struct pod *const *pods, size_t count)
{
    const struct group *group = count ? managed_of(pods[0])->group : NULL;
    struct convoy *leader = group ? open_gang_of(reconciler, group) : NULL;
    size_t unprepared = leader != NULL;

    for (size_t i = 0; i < count; i++) {
        struct managed_pod *pod = managed_of(pods[i]);

        pod->binding = BINDING_SENDING;
        if (pod->group)
            list_add(&reconciler->unreported_groups, &pod->group->unreported);
        pod_sync(reconciler, pod);
        for (size_t step = 0; preparers[step]; step++) {
            if (preparers[step]->begin(reconciler, pod)) {
                pod->unprepared |= 1U << step;
                unprepared++;
            }
        }
    }

    struct convoy *convoy = unprepared ? NEW(struct convoy) : NULL;

    if (leader) {
        list_add(&leader->followers, &convoy->following);
    } else if (convoy && group && count > 1) {
        convoy->group = group;
        list_add(&reconciler->open_gangs, &convoy->open);
    }
    for (size_t i = 0; i < count; i++) {
        struct managed_pod *pod = managed_of(pods[i]);

        if (convoy) {
            convoy->unprepared = unprepared;
            pod->binding = BINDING_PREPARING;
            list_add(&convoy->pods, &pod->of_convoy);
            pod_report(reconciler, pod, SILENT_PREPARATION_MS);
        } else {
            want_binding(reconciler, pod);
        }
    }
}

static void count_prepared(struct reconciler *reconciler, struct convoy *convoy)
{
    if (--convoy->unprepared == 0) {
        list_add(&reconciler->due_convoys, &convoy->due);
        reconciler->settled = false;
    }
}

void binding_prepared(struct reconciler *reconciler, struct managed_pod *pod,
                      const struct preparer *preparer)
{
    struct convoy *convoy = convoy_of(pod);

    for (size_t step = 0; convoy && preparers[step]; step++) {
        if (preparers[step] != preparer || !(pod->unprepared >> step & 1))
            continue;
        pod->unprepared &= ~(1U << step);
        count_prepared(reconciler, convoy);
        if (convoy->unprepared)
            pod_report(reconciler, pod, SILENT_PREPARATION_MS);
    }
}

void binding_explain(struct reconciler *reconciler, const struct managed_pod *pod,
                     struct explanation *explanation)
{
    *explanation = pod->unprepared
                       ? (struct explanation){"Preparing", "it to be prepared"}
                       : (struct explanation){"WaitingForGang", "the other pods of its gang"};
    for (size_t step = 0; preparers[step]; step++) {
        if (pod->unprepared >> step & 1 && preparers[step]->explain)
            preparers[step]->explain(reconciler, pod, explanation);
    }
    explanation->message = arena_printf(&reconciler->scratch, "it has node %s, and waits for %s",
                                        pod->entry->pod.facts.node->name, explanation->message);
}

void binding_fail(struct reconciler *reconciler, struct managed_pod *pod, const char *reason,
                  const char *message)
{
    struct convoy *convoy = convoy_of(pod);

    if (!convoy || convoy->failure.reason)
        return;
    hold_set(&convoy->failure, reason, "%s", message);
    convoy->culprit = xstrdup(pod->entry->object.name);
    break_convoy(reconciler, convoy);
}

static void turn_back(struct reconciler *reconciler, const struct convoy *convoy,
                      struct managed_pod *pod)
{
    const struct hold *failure = &convoy->failure;

    if (!failure->reason) {
        binding_forget(reconciler, pod);
        pod_touch(reconciler, pod);
        return;
    }
    if (str_equal(convoy->culprit, pod->entry->object.name))
        hold_set(&pod->refusal, failure->reason, "%s", failure->message);
    else
        hold_set(&pod->refusal, failure->reason, "pod %s of its gang cannot be bound: %s",
                 convoy->culprit, failure->message);
    back_off(reconciler, pod);
}

void bindings_settle(struct reconciler *reconciler)
{
    for (struct convoy *convoy;
         (convoy = LIST_POP(&reconciler->due_convoys, struct convoy, due));) {
        LIST_EACH(pod, &convoy->pods, struct managed_pod, of_convoy) {
            list_remove(&pod->of_convoy);
            chore_cancel(reconciler, &pod->condition);
            want_binding(reconciler, pod);
            if (convoy->broken)
                turn_back(reconciler, convoy, pod);
        }
        for (struct convoy *next;
             (next = LIST_POP(&convoy->followers, struct convoy, following));) {
            if (convoy->broken)
                break_convoy(reconciler, next);
            else
                count_prepared(reconciler, next);
        }
        list_remove(&convoy->open);
        list_remove(&convoy->following);
        hold_clear(&convoy->failure);
        free(convoy->culprit);
        free(convoy);
    }
}

bool binding_withdraw(struct reconciler *reconciler, struct managed_pod *pod)
{
    if (!binding_holds_node(pod->binding) || pod->entry->pod.sent)
        return false;
    binding_forget(reconciler, pod);
    return true;
}

void binding_recall(struct reconciler *reconciler, struct managed_pod *pod, const struct doc *doc)
{
    const struct doc *condition =
        doc_find(doc_at(doc, "status.conditions"), "type", "PodScheduled");

    if (!pod_waits(pod) || !str_equal(doc_string(condition, "reason"), REFUSED))
        return;
    hold_set(&pod->refusal, REFUSED, "%.1000s", str_or(doc_string(condition, "message"), ""));
    bar(reconciler, pod);
}

void binding_observe(struct reconciler *reconciler, struct managed_pod *pod, const struct doc *doc)
{
    const char *node = str_or(doc_string(doc, "spec.nodeName"), NULL);

    /* A pod that is being deleted, or has ended, can no longer be bound. */
    if (pod->binding == BINDING_NONE || (!node && !pod->meta.deleting && pod->phase == PHASE_LIVE))
        return;
    /* The watch may be quicker than the answer. */
    if ((pod->binding == BINDING_SENDING || pod->binding == BINDING_CHECKING) &&
        str_equal(node, pod->entry->pod.facts.node->name))
        succeed(reconciler, pod);
    binding_forget(reconciler, pod);
    hold_clear(&pod->refusal);
    pod_touch(reconciler, pod);
}

/* What a pod is told: why it waits, in its condition and in events, and where it went. */
#include "base/timestamp.h"
#include "dialect/kai/names.h"
#include "reconcile/state.h"

#define SCHEDULED_CONDITION "PodScheduled"

static const struct hold *hold_of(const struct managed_pod *pod)
{
    if (pod->refusal.reason)
        return &pod->refusal;
    if (pod->flaw.reason)
        return &pod->flaw;
    if (volumes_hold(pod->entry))
        return volumes_hold(pod->entry);
    if (pod->unshared.reason)
        return &pod->unshared;
    return pod->group ? &pod->group->hold : &pod->unresolved;
}

static const char *queue_hint(struct arena *arena, const struct reconciler *reconciler,
                              const struct queue *missing)
{
    const char *closest = NULL;

    QUEUE_ENTRY_EACH(entry, reconciler) {
        const char *name = entry->object.name;

        if (str_resembles(name, missing->name) && (!closest || strcmp(name, closest) < 0))
            closest = name;
    }
    if (closest)
        return arena_printf(arena, "; did you mean '%s'?", closest);
    return str_equal(missing->name, DEFAULT_QUEUE)
               ? "; create it, or name another with the label " QUEUE_LABEL
               : "";
}

static const char *pool_hint(struct arena *arena, const struct reconciler *reconciler,
                             const struct group *group, const struct queue_entry *queue)
{
    if (!group || !queue->object.elsewhere)
        return "";

    const char *pool = pool_of(reconciler, queue->doc);

    return arena_printf(arena, "; to move the work there: kubectl label podgroup %s -n %.*s %s%s%s",
                        group_name(group), (int)strcspn(group->key, "/"), group->key,
                        pool_label(reconciler), pool ? "=" : "-",
                        pool ? arena_printf(arena, "%s --overwrite", pool) : "");
}

void pod_explain(struct reconciler *reconciler, const struct managed_pod *pod,
                 struct explanation *explanation)
{
    struct arena *arena = &reconciler->scratch;
    const struct hold *hold = hold_of(pod);

    if (pod->binding == BINDING_PREPARING) {
        binding_explain(reconciler, pod, explanation);
        return;
    }
    *explanation = (struct explanation){hold->reason, hold->message};
    if (pod->gated)
        *explanation = (struct explanation){"SchedulingGated", "it has scheduling gates"};
    if (pod->admission)
        kueue_explain_pod(reconciler, pod, explanation);
    if (explanation->reason)
        return;
    reason_of_pod(reconciler->engine, &pod->entry->pod, &explanation->numbers);
    if (explanation->numbers.kind != REASON_QUEUE_FAULT) {
        explain(arena, &pod->entry->pod, reconciler->epoch_ms, explanation);
        if (explanation->numbers.refusals[REFUSAL_NODE_TYPE] ||
            explanation->numbers.refusals[REFUSAL_SELECTOR])
            explanation->message =
                arena_printf(arena, "%s%s", explanation->message,
                             node_types_words(arena, reconciler->engine, pod->group,
                                              pod->entry->pod.facts.shape));
        return;
    }

    const struct queue *queue = pod->entry->pod.facts.workload->queue;
    struct queue_trouble trouble = queues_trouble(reconciler, arena, queue);

    explanation->reason = trouble.reason;
    explanation->message =
        arena_printf(arena, "%s%s", trouble.message,
                     queue->owner ? pool_hint(arena, reconciler, pod->group, queue->owner)
                                  : queue_hint(arena, reconciler, queue));
}

static uint64_t condition_hash(const char *reason, const char *message)
{
    return hash_string(hash_string(0, reason), message);
}

void pod_observe_condition(struct managed_pod *pod, const struct doc *doc)
{
    const struct doc *condition =
        doc_find(doc_at(doc, "status.conditions"), "type", SCHEDULED_CONDITION);
    int64_t since_ns = 0;

    if (str_equal(doc_string(condition, "status"), "False"))
        timestamp_parse(doc_string(condition, "lastTransitionTime"), &since_ns);
    /* A reason that an earlier run wrote has had its event. */
    if (!pod->version && since_ns)
        reason_is_news(&pod->reasons_announced, doc_string(condition, "reason"));
    pod->unscheduled_since_ms = since_ns / MS_NS;
    pod->condition_hash =
        condition_hash(doc_string(condition, "reason"), doc_string(condition, "message"));
    xstrset(&pod->version, str_or(doc_string(doc, "metadata.resourceVersion"), ""));
}

/* The API server has its own word for a gated pod. */
static bool is_owed_a_reason(const struct reconciler *reconciler, const struct managed_pod *pod)
{
    return (pod_waits(pod) && !pod->gated && !pod_is_elsewhere(reconciler, pod)) ||
           pod->binding == BINDING_PREPARING;
}

static bool draft_condition(struct reconciler *reconciler, struct chore *chore,
                            struct intent *intent)
{
    struct managed_pod *pod = CONTAINER_OF(chore, struct managed_pod, condition);
    const struct group *group = pod->group;
    struct arena *arena = &reconciler->scratch;
    struct explanation why;

    if (!is_owed_a_reason(reconciler, pod) ||
        (group && group->entry && !group->entry->reading.marks_unschedulable))
        return false;
    pod_explain(reconciler, pod, &why);
    intent->hash = condition_hash(why.reason, why.message);
    if (intent->hash == pod->condition_hash)
        return false;

    struct doc *patch = doc_new(arena, DOC_OBJECT, NULL);
    struct doc *metadata = doc_put_object(arena, patch, "metadata");
    struct doc *status = doc_put_object(arena, patch, "status");
    const struct node *promised = pod->binding == BINDING_PREPARING ? pod->entry->pod.facts.node
                                                                    : pod->entry->pod.promised_node;

    /* With the version, a patch that is overtaken by the Binding fails rather than undoes it. */
    doc_put_string(arena, metadata, "resourceVersion", pod->version);
    if (group && pod->generated) {
        doc_put_string(arena, doc_put_object(arena, metadata, "annotations"), POD_GROUP_ANNOTATION,
                       group_name(group));
    }
    /* It keeps autoscalers from buying a node, and other schedulers off the room. */
    doc_put(arena, status, "nominatedNodeName", promised ? DOC_STRING : DOC_NULL,
            promised ? promised->name : NULL);
    write_condition(arena, doc_put_array(arena, status, "conditions"),
                    &(struct condition){SCHEDULED_CONDITION, false, why.reason, why.message}, NULL,
                    pod->unscheduled_since_ms ? pod->unscheduled_since_ms : reconciler->now_ms);
    return intent_fill(intent, INTENT_PATCH_STATUS, &pod->entry->object, patch);
}

static bool finish_condition(struct reconciler *reconciler, struct chore *chore,
                             const struct intent *intent, const struct outcome *outcome)
{
    (void)reconciler;
    if (outcome_ok(outcome))
        CONTAINER_OF(chore, struct managed_pod, condition)->condition_hash = intent->hash;
    return !outcome_ok(outcome);
}

static const struct chore_type condition_chore = {URGENCY_REPORT, draft_condition,
                                                  finish_condition};

bool reason_is_news(uint32_t *announced, const char *reason)
{
    /* Reasons that are not listed share the last bit. */
    static const char *const reasons[] = {NO_ROOM_REASON,
                                          "OverLimit",
                                          "NonPreemptibleOverQuota",
                                          "GangIncomplete",
                                          "QueueDoesNotExist",
                                          "ParentDoesNotExist",
                                          "ParentCycle",
                                          "InvalidQueue",
                                          "BindingRefused",
                                          "OwnerNotFound",
                                          "PodGroupDoesNotExist",
                                          "SchedulingGated",
                                          "WaitingForRoom",
                                          "VolumeNotReady",
                                          "VolumeBindingFailed",
                                          "Reserved",
                                          "NamespaceNotAllowed",
                                          "PriorityNotAllowed",
                                          POOL_NOT_SERVED,
                                          POOL_CHANGING};
    size_t bit = 0;

    while (bit < ARRAY_LEN(reasons) && !str_equal(reasons[bit], reason))
        bit++;

    bool news = !(*announced >> bit & 1);

    *announced |= 1U << bit;
    return news;
}

static bool draft_event(struct reconciler *reconciler, struct chore *chore, struct intent *intent)
{
    struct managed_pod *pod = CONTAINER_OF(chore, struct managed_pod, event);
    AUTO_FREE char *scheduled = STEAL(pod->scheduled_note);
    struct explanation why;

    if (scheduled)
        return intent_fill_event(reconciler, intent, &pod->entry->object, false, "Scheduled",
                                 scheduled);
    if (!is_owed_a_reason(reconciler, pod) || pod->binding == BINDING_PREPARING)
        return false;
    pod_explain(reconciler, pod, &why);
    return reason_is_news(&pod->reasons_announced, why.reason) &&
           intent_fill_event(reconciler, intent, &pod->entry->object, true, "FailedScheduling",
                             why.message);
}

static const struct chore_type event_chore = {URGENCY_REPORT, draft_event};

void pod_report(struct reconciler *reconciler, struct managed_pod *pod, int64_t delay_ms)
{
    if (!is_owed_a_reason(reconciler, pod))
        return;
    chore_want_after(reconciler, &pod->condition, &condition_chore, delay_ms);
    if (pod->binding != BINDING_PREPARING)
        chore_want_after(reconciler, &pod->event, &event_chore, delay_ms);
}

void pod_announce_scheduled(struct reconciler *reconciler, struct managed_pod *pod)
{
    const struct pod_facts *facts = &pod->entry->pod.facts;

    free(pod->scheduled_note);
    pod->scheduled_note =
        str_printf("assigned to node %s%s%s, in %s '%s'", facts->node->name,
                   reconciler->pools.own ? " of node pool " : "", str_or(reconciler->pools.own, ""),
                   facts->workload ? queue_noun(facts->workload->queue) : "queue",
                   facts->workload ? facts->workload->queue->name : "");
    chore_want(reconciler, &pod->event, &event_chore);
    sharer_announce(reconciler, pod);
    metrics_note_binding(reconciler, pod);
}

#include "dialect/kai/explain.h"

#include "dialect/core/writes.h"
#include "dialect/queue_spaces.h"
#include "dialect/units.h"

static const char *asked_words(struct arena *arena, enum meter meter, total amount)
{
    return arena_printf(arena, "%s%s", unit_words(arena, meter, amount),
                        meter == METER_MEMORY ? " of memory" : "");
}

/* "6 of 8 GPUs" */
static const char *part_words(struct arena *arena, enum meter meter, total part, total whole)
{
    return arena_printf(arena, "%s of %s", unit_number(arena, meter, part),
                        unit_words(arena, meter, whole));
}

static void explain_queue(struct arena *arena, struct text *out, const struct reason *reason)
{
    bool quota = reason->kind == REASON_QUOTA;

    if (quota)
        text_add(out, "non-preemptible work must stay within quota: it ");
    text_printf(out, "needs %s", asked_words(arena, reason->meter, reason->asked));
    if (reason->pods_needed > 1)
        text_printf(out, " for a gang of %lld pods", (long long)reason->pods_needed);
    text_printf(out, ", %s the %s ",
                reason->asked > reason->bound ? "more than" : "which would exceed",
                quota ? "quota" : "limit");
    if (queue_is_lane(reason->queue))
        text_printf(out, "that %s '%s' has left after its children", queue_noun(reason->queue),
                    reason->queue->name);
    else
        text_printf(out, "of %s '%s'", queue_noun(reason->queue), reason->queue->name);
    text_printf(out, " (%s used%s)", part_words(arena, reason->meter, reason->held, reason->bound),
                quota ? " by such work" : "");
}

/* A resource that nodes lack, in words. */
struct shortage {
    const char *asked, *noun, *most_free, *largest, *used;
};

static struct shortage shortage_of(struct arena *arena, const struct reason *reason, int dimension)
{
    const struct supply *supply = &reason->supplies[dimension];
    const char *noun = dimension == DIMENSION_PODS ? "pod slot" : reason->resource;

    if (dimension < METER_COUNT) {
        const char *used = part_words(arena, dimension, supply->used, supply->capacity);

        if (supply->promised)
            used = arena_printf(arena, "%s held for other work, and %s",
                                unit_number(arena, dimension, supply->promised), used);
        return (struct shortage){asked_words(arena, dimension, supply->asked),
                                 unit_of(dimension)->noun,
                                 unit_number(arena, dimension, supply->most_free),
                                 unit_number(arena, dimension, supply->largest), used};
    }
    return (struct shortage){arena_printf(arena, "%lld %s", (long long)supply->asked, noun), noun,
                             unit_decimal(arena, supply->most_free, 1),
                             unit_decimal(arena, supply->largest, 1),
                             arena_printf(arena, "%s of %s", unit_decimal(arena, supply->used, 1),
                                          unit_decimal(arena, supply->capacity, 1))};
}

static void explain_one_shortage(struct arena *arena, struct text *out, const struct reason *reason,
                                 int dimension)
{
    const struct supply *supply = &reason->supplies[dimension];
    struct shortage shortage = shortage_of(arena, reason, dimension);

    text_printf(out, "needs %s", shortage.asked);
    if (!supply->capacity) {
        text_printf(out, ", but no node has any (%lld checked)", (long long)reason->node_count);
    } else if (supply->asked > supply->largest) {
        text_printf(out, " on one node, but the largest has %s", shortage.largest);
    } else if (!supply->most_free) {
        text_printf(out, ", but no %s is free (%s used)", shortage.noun, shortage.used);
    } else {
        text_printf(out, " on one node, but no node has more than %s free (%s used)",
                    shortage.most_free, shortage.used);
    }
}

static void explain_fraction(struct arena *arena, struct text *out, const struct reason *reason)
{
    const struct fraction *fraction = &reason->fraction;

    if (fraction->share)
        text_add(out, unit_decimal(arena, fraction->share, NANO));
    else
        text_printf(out, "%lld MiB", (long long)fraction->memory_mib);
    if (fraction->count > 1)
        text_printf(out, " free on each of %d GPUs", fraction->count);
    else
        text_add(out, " free on one GPU");
    if (reason->most_share && fraction->count == 1)
        text_printf(out, " (the emptiest has %s of its memory free)",
                    unit_decimal(arena, reason->most_share / (NANO / GPU_UNIT), GPU_UNIT));
}

static void explain_refusal(struct arena *arena, struct text *out, const struct reason *reason,
                            int refusal)
{
    static const char *const phrases[REFUSAL_COUNT][2] = {
        [REFUSAL_SELECTOR] = {"does not match its node selector or affinity",
                              "do not match its node selector or affinity"},
        [REFUSAL_NODE_TYPE] = {"is not of a node type that its project allows",
                               "are not of a node type that its project allows"},
        [REFUSAL_CORDON] = {"is cordoned", "are cordoned"},
        [REFUSAL_UNHEALTHY] = {"is not ready or under pressure", "are not ready or under pressure"},
        [REFUSAL_TAINT] = {"has a taint that it does not tolerate",
                           "have a taint that it does not tolerate"},
        [REFUSAL_AVOIDED] = {"is barred by another pod's anti-affinity",
                             "are barred by another pod's anti-affinity"},
        [REFUSAL_SHUNNED] = {"is avoided for now, since its kubelet refused a pod",
                             "are avoided for now, since their kubelets refused pods"},
        [REFUSAL_VOLUME_APART] = {"is too far from the pods that share its unbound claim",
                                  "are too far from the pods that share its unbound claim"},
        [REFUSAL_AFFINITY] = {"is not near the pods that its affinity asks for",
                              "are not near the pods that its affinity asks for"},
        [REFUSAL_ANTI_AFFINITY] = {"is near a pod that its anti-affinity avoids",
                                   "are near a pod that its anti-affinity avoids"},
        [REFUSAL_SPREAD] = {"would break its topology spread constraint",
                            "would break its topology spread constraint"},
        [REFUSAL_VOLUME_ELSEWHERE] = {"cannot reach its volumes", "cannot reach its volumes"},
        [REFUSAL_VOLUME_FAILED] = {"is avoided for now, since its volume could not be made there",
                                   "are avoided for now, since its volume could not be made there"},
        [REFUSAL_ATTACH_LIMIT] = {"can attach no more volumes", "can attach no more volumes"},
        [REFUSAL_NO_VOLUME] = {"has no free volume for its claims, and can have none made",
                               "have no free volume for its claims, and can have none made"},
        [REFUSAL_VOLUME_IN_USE] = {"is barred by another pod's use of its volume",
                                   "are barred by another pod's use of its volume"},
        [REFUSAL_DEVICES_CLOSED] = {"takes no GPU work, since a shared GPU lost its reservation",
                                    "take no GPU work, since shared GPUs lost their reservations"},
        [REFUSAL_INDIVISIBLE] = {"has no NVIDIA GPU to share", "have no NVIDIA GPU to share"},
        [REFUSAL_SLICES] = {"uses MIG, so its GPUs cannot be shared",
                            "use MIG, so their GPUs cannot be shared"},
        [REFUSAL_REPLICAS] = {"offers replicas of its GPUs, which cannot be divided again",
                              "offer replicas of their GPUs, which cannot be divided again"},
        [REFUSAL_NO_SLOT_TO_OPEN] = {"lacks a pod slot for the pod that would reserve a GPU",
                                     "lack a pod slot for the pod that would reserve a GPU"},
        [REFUSAL_PORT] = {"has its host port in use", "have its host port in use"},
    };
    bool several = reason->refusals[refusal] > 1;

    text_printf(out, "%lld ", (long long)reason->refusals[refusal]);
    if (refusal == REFUSAL_FULL_DEVICES) {
        text_add(out, several ? "lack " : "lacks ");
        explain_fraction(arena, out, reason);
        return;
    }
    if (refusal == REFUSAL_SMALL_DEVICES) {
        text_printf(out, "%s no GPU of %lld MiB, by the label nvidia.com/gpu.memory",
                    several ? "have" : "has", (long long)reason->fraction.memory_mib);
        return;
    }
    if (phrases[refusal][several]) {
        text_add(out, phrases[refusal][several]);
        if (refusal == REFUSAL_TAINT)
            text_printf(out, " (%s'%s')", several ? "such as " : "", reason->taint);
        return;
    }

    struct shortage shortage = shortage_of(arena, reason, refusal - REFUSAL_LACKS);

    text_printf(out, "%s %s (%s used%s)",
                reason->pods_found ? "would lack"
                : several          ? "lack"
                                   : "lacks",
                shortage.asked, shortage.used, reason->pods_found ? " now" : "");
}

static void explain_no_room(struct arena *arena, struct text *out, const struct reason *reason)
{
    const char *separator = "";

    if (!reason->node_count) {
        text_add(out, "there are no nodes to run on");
        return;
    }
    if (reason->pods_found) {
        text_printf(
            out, "the gang needs %lld pods to start together, but only %lld fit%s; for the next, ",
            (long long)reason->pods_needed, (long long)reason->pods_found,
            reason->pods_found == 1 ? "s" : "");
    } else if (reason->pods_needed > 1) {
        text_printf(out, "the gang needs %lld pods to start together; one ",
                    (long long)reason->pods_needed);
    }
    for (int i = 0; !reason->pods_found && i <= DIMENSION_COUNT; i++) {
        if (reason->refusals[REFUSAL_LACKS + i] == reason->node_count) {
            explain_one_shortage(arena, out, reason, i);
            return;
        }
    }
    text_printf(out, "%sof %lld node%s, ",
                reason->pods_found ? "" : "fits no node: ", (long long)reason->node_count,
                plural(reason->node_count));
    for (int refusal = REFUSAL_COUNT - 1; refusal > REFUSAL_NONE; refusal--) {
        if (reason->refusals[refusal]) {
            text_add(out, separator);
            explain_refusal(arena, out, reason, refusal);
            separator = "; ";
        }
    }
}

static void explain_no_domain(struct text *out, const struct reason *reason)
{
    text_printf(out, "needs room for %lld pod%s ", (long long)reason->misfit_pods,
                plural(reason->misfit_pods));
    if (!*reason->level)
        text_printf(out, "on the nodes of topology '%s', ", reason->resource);
    else
        text_printf(out, "in one domain of level %s of topology '%s', ", reason->level,
                    reason->resource);
    if (!reason->domains)
        text_add(out, reason->anchored ? "but its other pods lie outside the domain of its parent"
                                       : "but no node has the labels of all its levels");
    else if (reason->anchored)
        text_add(out, "but the domain that its other pods are in is too full");
    else if (!*reason->level || reason->domains == 1)
        text_printf(out, "but %s too full", *reason->level ? "the only one is" : "they are");
    else
        text_printf(out, "but none of the %lld has that", (long long)reason->domains);
    if (reason->domains && reason->most_pods >= 0)
        text_printf(out, " (%s%lld would fit)", reason->domains > 1 ? "at most " : "",
                    (long long)reason->most_pods);
}

static void explain_misfit(struct text *out, const struct reason *reason)
{
    if (*reason->part)
        text_printf(out, "'%s' ", reason->part);
    switch (reason->misfit) {
    case MISFIT_UNKNOWN_TOPOLOGY:
        text_printf(out, "asks for topology '%s', which does not exist", reason->resource);
        break;
    case MISFIT_UNKNOWN_LEVEL:
        text_printf(out, "asks for level '%s', which topology '%s' does not have", reason->level,
                    reason->resource);
        break;
    case MISFIT_NO_LEVEL:
        text_printf(out, "names topology '%s', but neither a required nor a preferred level",
                    reason->resource);
        break;
    case MISFIT_WIDER_PREFERENCE:
        text_printf(out,
                    "prefers level '%s' of topology '%s', which is wider than its required level",
                    reason->level, reason->resource);
        break;
    case MISFIT_NO_SEAT:
        text_add(out, "its Workload has no node for it within its topology domain");
        break;
    default:
        explain_no_domain(out, reason);
    }
}

static void explain_too_few(struct text *out, const struct reason *reason)
{
    if (reason->set->name)
        text_printf(out, "subgroup '%s' of ", reason->set->name);
    text_printf(out, "the gang is incomplete: it needs %lld %s%s, and has %lld that can start",
                (long long)reason->pods_needed, reason->set->first_child ? "subgroup" : "pod",
                plural(reason->pods_needed), (long long)reason->pods_found);
}

static bool is_cut(const struct pod *pod)
{
    AUTO_FREE char *first_segment = str_printf("%s-0", pod->facts.role);

    return map_get(&pod->facts.workload->leaves, first_segment) && !pod->facts.index;
}

static void explain_role(struct text *out, const struct pod *pod)
{
    if (pod->facts.role && is_cut(pod))
        text_printf(out,
                    "subgroup '%s' is cut into segments, and the pod has no index label to say "
                    "which is its own",
                    pod->facts.role);
    else if (pod->facts.role)
        text_printf(out, "its PodGroup has no subgroup '%s' that takes pods", pod->facts.role);
    else
        text_add(out,
                 "its PodGroup has subgroups, and it lacks the label kai.scheduler/subgroup-name");
}

static const char *time_words(struct arena *arena, int64_t ms, int64_t epoch_ms)
{
    return epoch_ms ? arena_printf(arena, "%s s", unit_decimal(arena, ms - epoch_ms, SECOND_MS))
                    : write_time(arena, ms, 0);
}

static void explain_reserved(struct arena *arena, struct text *out, const struct reason *reason,
                             int64_t epoch_ms)
{
    text_printf(out, "the room that it needs is reserved for PodGroup %s, which has waited longer",
                reason->resource);
    if (reason->expected_ms != NEVER)
        text_printf(out, "; work with a time limit that ends by %s may use it",
                    time_words(arena, reason->expected_ms, epoch_ms));
}

static void explain_outlook(struct arena *arena, struct text *out, const struct reason *reason,
                            int64_t epoch_ms)
{
    if (reason->reserved)
        text_add(out, "; capacity is reserved for it");
    if (reason->reserved && reason->expected_ms != NEVER && reason->expected_ms)
        text_printf(out, ", and it is expected to start by %s",
                    time_words(arena, reason->expected_ms, epoch_ms));
    if (reason->delayed_until_ms)
        text_printf(out, "; its preemption delay lets it evict nothing before %s",
                    time_words(arena, reason->delayed_until_ms, epoch_ms));
}

void explain(struct arena *arena, const struct pod *pod, int64_t epoch_ms,
             struct explanation *explanation)
{
    const struct reason *reason = &explanation->numbers;
    SCOPED(text) struct text message = {0};

    if (reason->kind == REASON_LIMIT || reason->kind == REASON_QUOTA) {
        explanation->reason =
            reason->kind == REASON_LIMIT ? "OverLimit" : "NonPreemptibleOverQuota";
        explain_queue(arena, &message, reason);
    } else if (reason->kind == REASON_TOO_FEW_PODS) {
        explanation->reason = "GangIncomplete";
        explain_too_few(&message, reason);
    } else if (reason->kind == REASON_PROMISED) {
        explanation->reason = "WaitingForRoom";
        text_printf(&message,
                    "room on node %s is held for it, and it starts once the pods that are leaving "
                    "have gone",
                    pod->promised_node->name);
    } else if (reason->kind == REASON_RESERVED) {
        explanation->reason = "Reserved";
        explain_reserved(arena, &message, reason, epoch_ms);
    } else if (reason->kind == REASON_TOO_DEEP) {
        explanation->reason = "BeyondQueueDepth";
        text_printf(&message,
                    "it fits, but is not among the first %lld waiting workload%s of queue '%s', "
                    "which are all that the SchedulingShard's queueDepthPerAction lets start",
                    (long long)reason->bound, plural(reason->bound), reason->queue->name);
    } else if (reason->kind == REASON_UNDECIDED) {
        explanation->reason = "Undecided";
        text_add(&message,
                 "it fits, but this replica stands by, and the leader has yet to start it");
    } else if (reason->kind == REASON_STOPPED) {
        explanation->reason = "AllocationOff";
        text_add(&message, "it fits, but the SchedulingShard turns the action allocate off");
    } else if (reason->kind == REASON_TOPOLOGY) {
        explanation->reason =
            reason->misfit >= MISFIT_NO_DOMAIN ? NO_ROOM_REASON : "InvalidTopology";
        explain_misfit(&message, reason);
    } else if (reason->kind == REASON_UNKNOWN_ROLE) {
        explanation->reason = "UnknownSubGroup";
        explain_role(&message, pod);
    } else {
        explanation->reason = NO_ROOM_REASON;
        explain_no_room(arena, &message, reason);
    }
    explain_outlook(arena, &message, reason, epoch_ms);
    explanation->message = arena_strdup(arena, text_string(&message));
}

/* The namespace, account and role of reservation pods. They are made only when something suggests
 * that they are missing, so a scheduler that may not make them is not refused day after day. */
#include "reconcile/sharing/shared_gpu.h"

static bool draft(struct reconciler *reconciler, struct chore *chore, struct intent *intent)
{
    struct object subject = {0};
    const struct doc *object = gpu_reservation_prerequisite(
        &reconciler->scratch, reconciler->sharing.next_prerequisite, &subject.kind);

    (void)chore;
    subject.namespace = doc_string(object, "metadata.namespace");
    subject.name = doc_string(object, "metadata.name");
    return intent_fill(intent, INTENT_CREATE, &subject, object);
}

static const struct chore_type prerequisite_chore;

/* What is still missing afterwards shows in how the reservation fails. */
static bool finish(struct reconciler *reconciler, struct chore *chore, const struct intent *intent,
                   const struct outcome *outcome)
{
    (void)intent;
    (void)outcome;
    if (++reconciler->sharing.next_prerequisite < GPU_RESERVATION_PREREQUISITES)
        chore_want(reconciler, chore, &prerequisite_chore);
    else
        hosts_touch(reconciler);
    return false;
}

static const struct chore_type prerequisite_chore = {URGENCY_DECISION, draft, finish};

bool prerequisites_under_way(const struct reconciler *reconciler)
{
    const struct chore *chore = &reconciler->sharing.preparing;

    return chore->due.list || chore->in_flight;
}

bool prerequisites_want(struct reconciler *reconciler)
{
    struct sharing_state *sharing = &reconciler->sharing;

    if (!prerequisites_under_way(reconciler) && reconciler->now_ms >= sharing->prepare_again_ms) {
        sharing->prepare_again_ms = reconciler->now_ms + 5 * MINUTE_MS;
        sharing->next_prerequisite = 0;
        chore_want(reconciler, &sharing->preparing, &prerequisite_chore);
    }
    return prerequisites_under_way(reconciler);
}

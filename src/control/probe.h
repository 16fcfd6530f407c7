/* probe.h - learns whether the API server really calls the webhook, by a dry run that only both of
 * its hooks together refuse. A stored configuration takes a moment to apply, and may name an
 * address that the API server cannot reach. */
#pragma once

#include "kube/kube.h"

/* The first two are borrowed and the rest start as zero. It must not move, since it is the tag of
 * its messages. */
struct probe {
    struct kube *kube;
    const char *namespace;
    uint64_t term; /* of its requests */
    bool passed, under_way;
    bool after_readiness; /* it can pass only once the pod is known to be ready */
    int64_t attempts, next_ms;
};

/* When to send the next; NEVER while one is under way, and once one has passed. */
int64_t probe_next_ms(const struct probe *probe);
/* `revision` is what the hooks expect in the label. */
void probe_send(struct probe *probe, const char *revision, int64_t now_ms);
/* Returns whether the message was the probe's. */
bool probe_apply(struct probe *probe, const struct kube_message *message);

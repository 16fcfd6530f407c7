/* review_hooks.h - which requests the API server is to send to the webhook, and what it does while
 * nobody answers. Only the creation of work that asks for a queue fails then. */
#pragma once

#include "reconcile/review.h"

/* Writes that name this field manager are allot's own, and are not reviewed. */
#define OWN_FIELD_MANAGER "allot"

/* To learn that both configurations are in force, allot has a dry run create an Event with this
 * label. The mutating hook copies the label to an annotation, and the validating hook then refuses
 * the Event with these words. */
#define PROBE_HOOK "probe.allot.scheduler"
#define PROBE_KEY "allot.scheduler/webhook-probe"
#define PROBE_ANSWER "the probe came through"

enum review_phase {
    REVIEW_MUTATE,
    REVIEW_VALIDATE,
    REVIEW_PHASE_COUNT
};

static inline const char *review_phase_path(enum review_phase phase)
{
    return phase == REVIEW_MUTATE ? "/mutate" : "/validate";
}

/* The `webhooks` of that phase's configuration, with every default spelled out, but without their
 * `clientConfig`. Only a probe whose label has the value `probe` is sent on. Borrows nothing. */
struct doc *review_hooks(struct arena *arena, const struct review_context *context,
                         enum review_phase phase, const char *probe);

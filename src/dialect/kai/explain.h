/* explain.h - the engine's reasons in words. */
#pragma once

#include "engine/reason.h"

/* Autoscalers buy nodes for pods with this reason, so only a lack of room may have it. */
#define NO_ROOM_REASON "Unschedulable"

struct explanation {
    const char *reason; /* one word, for programs */
    const char *message;
    struct reason numbers; /* zeroed unless the engine gave the reason */
};

/* Fills in the words for `explanation->numbers`, which is any reason but a queue's fault. Times are
 * given as seconds from `epoch_ms`, unless that is 0. */
void explain(struct arena *arena, const struct pod *pod, int64_t epoch_ms,
             struct explanation *explanation);

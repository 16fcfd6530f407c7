/* history.h - what each queue used in the past, for fairness over time.
 *
 * A queue's history is a list of spans, each with the mean amount that it held above its quota and
 * the mean amount of quota that it left unused. Two things follow from it:
 *
 *     past   = the integral of use above quota over the policy's window, each moment weighted
 *              by 0.5^(age / half-life). It bends the weights, and decides turns.
 *     credit = the integral of (unused - above) over the queue's own window, if it has one.
 *              While that is positive the queue is first in line for surplus.
 *
 * A quota of 4 GPUs, idle for 84 h, has 336 GPU-hours of credit: enough to hold 16 for 28 h.
 * Nothing is recorded unless the policy or some queue asks for it. */
#pragma once

#include "engine/resources.h"

struct engine;
struct queue;

struct span {
    int64_t from_ms, to_ms;
    double above[METER_COUNT], unused[METER_COUNT];
};

struct history {
    VEC(struct span) spans; /* oldest first */
    struct span open;       /* what is true since `from_ms`, which is 0 if nothing is recorded */
    double past[METER_COUNT];
    double past_part[METER_COUNT]; /* `past` as a part of what the whole pool could have given */
    bool has_credit[METER_COUNT];
    int64_t credit_window_ms; /* its own, or the longest below it; 0 if there is none */
};

/* Records up to now, and from now on what the queue now holds. */
void history_note(struct engine *engine, struct queue *queue);
/* Puts stored spans in place of a history that is still empty. */
void history_restore(struct engine *engine, struct queue *queue, const struct span *spans,
                     size_t count);
/* After the policy or the forest changed: works out what to record, and has it all
 * weighed again. */
void history_configure(struct engine *engine);
/* When a tick is due: weighs every history again, and has the shares divided again. */
void history_settle(struct engine *engine);

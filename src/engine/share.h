/* share.h - each queue's fair share: a target for the order of work, never a cap.
 *
 * Siblings divide their parent's share, for each meter alone:
 *
 *  1. Each gets its quota, or its demand if that is less. Quotas are not scaled down.
 *  2. Priority by priority, highest first, the surplus is offered by weight. A queue takes the
 *     whole units of its offer, or just what it still wants;
 *     what the modest leave is offered again.
 *  3. The units lost to rounding go one each to the largest remainders, the oldest first on a tie.
 *
 * 16 GPUs, with (quota, weight, demand) of (2, 1, 3), (2, 2, lots) and (4, 3, lots): quotas leave
 * 8, offered as 1.33, 2.67 and 4 and taken as 1, 2 and 4. The last GPU is offered as 0.4 and 0.6
 * and goes to the 0.6. The shares are 3, 4 and 9. No share ever exceeds demand.
 *
 * With history (history.h), credit is served between steps 1 and 2, and in step 2 a queue with the
 * part n of the weights and the past use U pulls with max(0, n + k (n - U)). */
#pragma once

#include "engine/queue.h"

struct claim {
    int64_t quota;  /* or AMOUNT_UNLIMITED */
    int64_t demand; /* already capped by the limit */
    int64_t weight, priority;
    int64_t favoured;  /* the share that credit gives it before any other surplus */
    double past;       /* its past use of surplus, as a part of the whole pool */
    int64_t share;     /* the result */
    int64_t pull;      /* scratch: its weight in this round */
    int64_t remainder; /* scratch: the fraction of a unit that rounding took */
};

/* Divides `pool` between claims that are given oldest first. Grants are multiples of `unit`. */
void share_divide(int64_t pool, int64_t unit, double k, struct claim *claims, size_t count);

/* Has the queue's share divided again between its children. */
void share_touch(struct engine *engine, struct queue *queue);
/* For a queue whose use has changed. Its siblings are left alone where there is enough for all,
 * and where it wanted more than it could get both before and after. */
void share_note_stake(struct engine *engine, struct queue *queue);
/* Redoes the divisions that were touched, and those below them whose pool changed. */
void share_settle(struct engine *engine);
bool share_shallower(const struct heap_slot *a, const struct heap_slot *b);

/* reservation.h - capacity that drains for entitled work which has waited, and is lent meanwhile.
 *
 * A bid starves once it has waited for `reserve_after_ms`. If it completes a gang, is no larger
 * than its queues' entitlement, and would fit once other work has ended, it gets the nodes that
 * will be free soonest, and its quota. Less entitled work may use them only if it will end by then
 * or could be evicted then. Two nodes of 4 GPUs run jobs that end at 60, 120, ... 480 s, and a gang
 * needs all 8: it is expected at 480 s. At 135 s a job with a limit of 120 s starts, and one with
 * 600 s waits.
 *
 * Reservations are derived from the pods at each sweep, so none is stored. */
#pragma once

#include "engine/claim.h"

struct reservation {
    struct workload *workload;
    VEC(struct spot) pods; /* their nodes and shapes are held */
    int64_t expected_ms;   /* NEVER if some of the work that it waits for has no time limit */
    int64_t age;           /* of its first pod */
    total request[METER_COUNT];
    bool guaranteed, entitled; /* with the request, its queues are within their quota, or share */
    bool imposed;              /* on the bid at hand */
    struct link link;
};

void reservations_refresh(struct engine *engine);
/* Accepts NULL. */
void reservation_drop(struct engine *engine, struct reservation *reservation);

/* Books (1) or unbooks (-1) the reservations that the bid must leave alone, as if they were
 * promised. Returns the first of them, or NULL. Nobody is evicted for a loan that could be
 * recalled. */
const struct reservation *reservations_impose(struct engine *engine, const struct bid *bid,
                                              bool evicts, int sign);

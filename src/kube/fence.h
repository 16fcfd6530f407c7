/* fence.h - how long the requests of one term of a Lease may go on. Times are the reactor's.
 *
 *     renewal sent          deadline_ms         cutoff_ms         others may take the Lease
 *          |---- requests start ----|-- server may finish --|---- margin ----|
 */
#pragma once

#include "base/list.h"

#define FENCE_PROBLEM "this process no longer holds the Lease"

struct fence {
    uint64_t term;
    int64_t deadline_ms, cutoff_ms;
    int64_t doubt_until_ms; /* a decision that got no answer may take effect until then */
    bool closing;           /* what is under way may finish, but no more is taken from the queue */
    struct link link;
};

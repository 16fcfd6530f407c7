/* lease.h - contends for Leases, on the client's thread.
 *
 *                 free, or unchanged for its duration, and the write succeeds
 *     standing by ---------------------------------------------------------> in a term
 *                 <---------------------------------------------------------
 *                 not renewed by the deadline, or seen in other hands
 *
 * Every write names the version that was read, so of two contenders one wins. No time in a Lease is
 * ever read: a standby counts from when it saw the change, and a holder from when it sent it, so
 * the holder's count always ends first. */
#pragma once

#include "kube/write_queue.h"

struct leases {
    struct write_queue *writes;
    struct list all;
    uint64_t last_term;
};

enum lease_verb {
    LEASE_CONTEND,
    LEASE_HINT,
    LEASE_NOTE,
    LEASE_RESIGN
};

/* A copy, made on any thread, as the link that leases_obey_take wants. Only LEASE_CONTEND needs
 * more of `lease` than its tag. */
struct link *lease_order_new(enum lease_verb verb, const struct kube_lease *lease,
                             const char *text);

void leases_obey_take(struct leases *leases, struct list *orders);
/* Does whatever is due. To be called before and after all else, in every turn of the loop. */
void leases_tend(struct leases *leases);
/* Abandons them all, as a crash would. The write queue goes first. */
void leases_release(struct leases *leases);

/* election.h - which node pools this process may decide for: one Lease for each.
 *
 * A pool is named by its label's value, and the default pool by NULL. The Leases are renewed on the
 * client's thread, so what is said here may be out of date; a write is safe only because it names
 * its term, and the client refuses it once that has ended. */
#pragma once

#include "base/text.h"
#include "kube/kube.h"

struct election;

/* As in struct kube_lease. */
struct election_timing {
    int64_t duration_ms, deadline_ms, retry_ms, stall_limit_ms;
};

/* Follows the Leases of the namespace, and contends for none yet. Borrows the client. */
struct election *election_new(struct kube *kube, const char *namespace,
                              const struct election_timing *timing);
void election_free(struct election *election);

/* Returns whether the message was the election's. Terms begin and end only here and on leaving. */
bool election_apply(struct election *election, const struct kube_message *message);

/* Contends for the pool from now on. Harmless if it does already. */
void election_join(struct election *election, const char *pool);
/* Ends any term at once. The Lease is released when the requests under way have been answered. */
void election_leave(struct election *election, const char *pool);
void election_leave_all(struct election *election);
/* Whether it contends for nothing, and has nothing left to release. */
bool election_is_over(const struct election *election);

/* For kube_request. 0 while it does not lead the pool; each new term has a new number. */
uint64_t election_term(const struct election *election, const char *pool);
const char *election_identity(const struct election *election);

/* Has the pool's Lease carry this note whenever this process holds it; "" is none. A note stays
 * after its writer has gone, until a holder sets another. The pool must have been joined. */
void election_set_note(struct election *election, const char *pool, const char *note);
/* Whether any pool's Lease names a holder, who may be dead: as last seen. */
const char *election_holder(const struct election *election, const char *pool);
/* Whether the Leases have been listed, and no list of them is under way. After kube_relist has been
 * answered and this is true again, what it says of others is at least as new as that call. */
bool election_is_current(const struct election *election);

typedef void (*election_visitor)(void *context, const char *lease, bool leads);
/* Visits the Leases that it contends for. */
void election_visit(const struct election *election, election_visitor visit, void *context);

/* Visits the note, which may be NULL, of each Lease that another process holds. One that the watch
 * has shown unrenewed for its whole duration is left out: its holder can no longer write. */
void election_visit_peers(const struct election *election,
                          void (*visit)(void *context, const char *note), void *context);

/* Adds "allot", or "allot-pool-" and the pool; no two pools share a name. */
void election_add_lease_name(struct text *out, const char *pool);

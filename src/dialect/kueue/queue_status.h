/* queue_status.h - the status of ClusterQueues, LocalQueues and Cohorts. */
#pragma once

#include "dialect/core/conditions.h"
#include "dialect/remarks.h"
#include "engine/ticket.h"

struct tally_row {
    const char *flavor, *resource;
    total reserved, admitted;
};

/* What a queue's workloads add up to. Zeroed, it is empty. It borrows from the tickets. */
struct tally {
    int64_t pending, reserving, admitted;
    VEC(struct tally_row) rows;
};

/* For a ticket that holds quota. */
void tally_add(struct tally *tally, const struct ticket *ticket, bool admitted);
void tally_release(struct tally *tally);

/* The counts and the use of each flavor. `queue` is the ClusterQueue's, or NULL if there is none.
 */
void queue_status_put_tally(struct status_edit *edit, struct tally *tally,
                            const struct queue *queue, bool local);
/* With `enabled` false, takes it out. */
void queue_status_put_share(struct status_edit *edit, const struct queue *queue, bool enabled);
/* Each amount as it was read, and the remarks, which may be NULL. */
struct doc *queue_understood(struct arena *arena, const struct queue *queue,
                             const struct remarks *remarks);

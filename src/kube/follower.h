/* follower.h - lists each source and then watches it, for ever.
 *
 *                  +------ next page ------+        +-- clean end, or no answer --+
 *                  v                       |        v                             |
 *     start ---> LIST ---------------------+----> WATCH --------------------------+
 *                ^ ^ | 404 on every path            | 404, 410, an ERROR event,
 *                | | v                              | or an event that cannot be read
 *                | ABSENT                           |
 *                +----------------------------------+
 *
 * Every way back that made no progress passes through the back-off, so no server can make a
 * follower spin. */
#pragma once

#include "kube/outbox.h"
#include "kube/transfer.h"

struct followers {
    struct transport *transport;
    struct outbox *outbox;
    struct list all;
    struct list asking, queued; /* for a page: now, and as soon as fewer do */
    struct list held;           /* between two pages, until the receiver catches up */
};

/* A copy of the source, made on any thread, as the link that followers_add_take wants. */
struct link *follower_new(const struct kube_source *source);

/* Empties `added` into the set, and starts their lists. */
void followers_add_take(struct followers *followers, struct list *added);
void followers_retry_absent(struct followers *followers);
/* Whatever each is doing, it starts a new list; but not one that is only listed. */
void followers_relist(struct followers *followers);
/* Lets held lists go on, if the receiver has caught up. */
void followers_resume(struct followers *followers);
void followers_release(struct followers *followers);

/* outbox.h - messages on their way from the client's thread to the receiver. They cross in
 * batches, one for each turn of the client's loop. */
#pragma once

#include "kube/kube.h"
#include "kube/mailbox.h"

#include <stdatomic.h>

struct outbox {
    struct list batch; /* the client thread's own */
    struct mailbox mailbox;
    atomic_int unread_pages;
    _Atomic uint64_t received;
    uint64_t added, last_received; /* these and the next are the client thread's own */
    int64_t neglected_since_ms;    /* or 0 */
};

/* To be released even if it fails. */
bool outbox_init(struct outbox *outbox, struct error *err);
void outbox_release(struct outbox *outbox);

/* For the client's thread. The new message may be filled in until the next flush. */
struct kube_message *outbox_add(struct outbox *outbox, enum kube_message_type type,
                                const void *tag);
/* The same with an object, which lives in `arena`. Leaves the arena empty. */
struct kube_message *outbox_add_take(struct outbox *outbox, enum kube_message_type type,
                                     const void *tag, struct doc *object, struct arena *arena);
void outbox_flush(struct outbox *outbox);
/* Whether the receiver is so many list pages behind that no more should be fetched. */
bool outbox_is_congested(struct outbox *outbox);
/* Whether one more page could make it so. */
bool outbox_is_nearly_congested(struct outbox *outbox);

/* For how long, going by the calls of this, messages have waited and none was received. */
int64_t outbox_neglected_ms(struct outbox *outbox, int64_t now_ms);

/* For the receiver. Sets *relieved if taking this message ended a congestion. */
struct kube_message *outbox_receive(struct outbox *outbox, bool *relieved);

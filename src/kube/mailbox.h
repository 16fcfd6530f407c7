/* mailbox.h - a first-in first-out queue from one thread to another, with a descriptor to sleep
 * on. Only the first entry of a burst costs a system call. */
#pragma once

#include "base/error.h"
#include "base/list.h"

#include <pthread.h>

struct mailbox {
    pthread_mutex_t lock;
    struct list entries;
    int bell; /* readable while entries wait; falls silent when a taker finds none left */
};

/* To be released even if it fails. */
bool mailbox_init(struct mailbox *mailbox, struct error *err);
/* The entries are the owner's to free first. */
void mailbox_release(struct mailbox *mailbox);

void mailbox_put(struct mailbox *mailbox, struct link *entry);
/* Empties `entries` into the mailbox. */
void mailbox_put_all(struct mailbox *mailbox, struct list *entries);
/* Wakes the taker with nothing to take. */
void mailbox_ring(struct mailbox *mailbox);

/* The oldest entry, or NULL. */
struct link *mailbox_take(struct mailbox *mailbox);
/* Empties the mailbox into `entries`. */
void mailbox_take_all(struct mailbox *mailbox, struct list *entries);

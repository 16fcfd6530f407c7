/* The bell is silenced under the lock, while the mailbox is empty, and rung after an entry goes
 * into an empty one, so no entry can wait unannounced. It is rung outside the lock, lest the taker
 * wake only to block; at worst that wakes it once for nothing. */
#include "kube/mailbox.h"

#include <errno.h>
#include <string.h>
#include <sys/eventfd.h>
#include <unistd.h>

bool mailbox_init(struct mailbox *mailbox, struct error *err)
{
    *mailbox = (struct mailbox){
        .lock = PTHREAD_MUTEX_INITIALIZER,
        .bell = eventfd(0, EFD_CLOEXEC | EFD_NONBLOCK),
    };
    return mailbox->bell >= 0 || error_set(err, "cannot create an eventfd: %s", strerror(errno));
}

void mailbox_release(struct mailbox *mailbox)
{
    pthread_mutex_destroy(&mailbox->lock);
    if (mailbox->bell >= 0)
        close(mailbox->bell);
}

void mailbox_ring(struct mailbox *mailbox)
{
    eventfd_write(mailbox->bell, 1);
}

static void silence(struct mailbox *mailbox)
{
    eventfd_t rings;

    eventfd_read(mailbox->bell, &rings);
}

void mailbox_put(struct mailbox *mailbox, struct link *entry)
{
    struct list one = {0};

    list_add(&one, entry);
    mailbox_put_all(mailbox, &one);
}

void mailbox_put_all(struct mailbox *mailbox, struct list *entries)
{
    if (!entries->count)
        return;
    pthread_mutex_lock(&mailbox->lock);

    bool was_empty = !mailbox->entries.count;

    list_add_all(&mailbox->entries, entries);
    pthread_mutex_unlock(&mailbox->lock);
    if (was_empty)
        mailbox_ring(mailbox);
}

struct link *mailbox_take(struct mailbox *mailbox)
{
    pthread_mutex_lock(&mailbox->lock);

    struct link *entry = list_pop_link(&mailbox->entries);

    if (!entry)
        silence(mailbox);
    pthread_mutex_unlock(&mailbox->lock);
    return entry;
}

void mailbox_take_all(struct mailbox *mailbox, struct list *entries)
{
    pthread_mutex_lock(&mailbox->lock);
    list_add_all(entries, &mailbox->entries);
    silence(mailbox);
    pthread_mutex_unlock(&mailbox->lock);
}

#include "kube/outbox.h"

enum {
    MAX_UNREAD_PAGES = 4
};

struct envelope {
    struct kube_message message;
    struct link link;
};

void kube_message_free(struct kube_message *message)
{
    if (!message)
        return;
    arena_release(&message->arena);
    free(CONTAINER_OF(message, struct envelope, message));
}

bool outbox_init(struct outbox *outbox, struct error *err)
{
    *outbox = (struct outbox){0};
    return mailbox_init(&outbox->mailbox, err);
}

void outbox_release(struct outbox *outbox)
{
    mailbox_take_all(&outbox->mailbox, &outbox->batch);
    for (struct envelope *envelope; (envelope = LIST_POP(&outbox->batch, struct envelope, link));)
        kube_message_free(&envelope->message);
    mailbox_release(&outbox->mailbox);
}

struct kube_message *outbox_add(struct outbox *outbox, enum kube_message_type type, const void *tag)
{
    struct envelope *envelope = NEW(struct envelope);

    envelope->message = (struct kube_message){.type = type, .tag = tag, .status = 200};
    list_add(&outbox->batch, &envelope->link);
    outbox->added++;
    if (type == KUBE_LIST_PAGE)
        atomic_fetch_add(&outbox->unread_pages, 1);
    return &envelope->message;
}

struct kube_message *outbox_add_take(struct outbox *outbox, enum kube_message_type type,
                                     const void *tag, struct doc *object, struct arena *arena)
{
    struct kube_message *message = outbox_add(outbox, type, tag);

    message->object = object;
    message->arena = *arena;
    *arena = (struct arena){0};
    return message;
}

void outbox_flush(struct outbox *outbox)
{
    mailbox_put_all(&outbox->mailbox, &outbox->batch);
}

bool outbox_is_congested(struct outbox *outbox)
{
    return atomic_load(&outbox->unread_pages) >= MAX_UNREAD_PAGES;
}

bool outbox_is_nearly_congested(struct outbox *outbox)
{
    return atomic_load(&outbox->unread_pages) + 1 >= MAX_UNREAD_PAGES;
}

int64_t outbox_neglected_ms(struct outbox *outbox, int64_t now_ms)
{
    uint64_t received = atomic_load(&outbox->received);

    if (received == outbox->added)
        outbox->neglected_since_ms = 0;
    else if (received != outbox->last_received || !outbox->neglected_since_ms)
        outbox->neglected_since_ms = now_ms;
    outbox->last_received = received;
    return outbox->neglected_since_ms ? now_ms - outbox->neglected_since_ms : 0;
}

struct kube_message *outbox_receive(struct outbox *outbox, bool *relieved)
{
    struct envelope *envelope = LINK_ENTRY(mailbox_take(&outbox->mailbox), struct envelope, link);

    atomic_fetch_add(&outbox->received, envelope != NULL);
    *relieved = envelope && envelope->message.type == KUBE_LIST_PAGE &&
                atomic_fetch_sub(&outbox->unread_pages, 1) == MAX_UNREAD_PAGES;
    return envelope ? &envelope->message : NULL;
}

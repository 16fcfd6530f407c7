/* write_queue.h - requests that wait their turn. Each priority is a lane with its own queue and
 * its own limit on requests under way, so a full lane never delays a more important one.
 *
 * A request that the server told to retry later keeps its place, which slows the whole lane down
 * just when the server asks for that. */
#pragma once

#include "kube/outbox.h"
#include "kube/transfer.h"

struct write_queue {
    struct transport *transport;
    struct outbox *outbox;
    struct {
        struct list queued;
        struct list busy, idle; /* senders; kept by lane, whose requests have like headers */
    } lanes[KUBE_PRIORITY_COUNT];
    int64_t usual_ms; /* that an answer takes: about the median of the latest */
    bool read_only;
    struct list fences; /* of the terms that are running */
};

/* A copy of the request, made on any thread, as the link that write_queue_add_take wants. */
struct link *queued_write_new(const struct kube_request *request);

/* Empties `writes` into the queue, and starts as many as may start. */
void write_queue_add_take(struct write_queue *queue, struct list *writes);
/* How long the thread may look away while the server has enough to do. Answers and events that are
 * taken in batches cost a fraction of the CPU that waking for each does. 0 unless many requests are
 * under way, so a lone pod never waits for it. */
int64_t write_queue_rest_ms(const struct write_queue *queue);
/* Whether a request of that term has started and is not answered. */
bool write_queue_is_sending(const struct write_queue *queue, uint64_t term);
/* Takes the fence away, and cuts off the requests that are under way behind it. */
void write_queue_end_term(struct write_queue *queue, struct fence *fence, uint64_t term);
/* Drops every request, without a reply. */
void write_queue_release(struct write_queue *queue);

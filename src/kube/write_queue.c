#include "kube/write_queue.h"

static const size_t lane_widths[KUBE_PRIORITY_COUNT] = {
    [KUBE_URGENT] = 32,
    [KUBE_DECISION] = 32,
    [KUBE_BACKGROUND] = 16,
};

enum {
    CROWD_OF_WRITES = 8,
    LONGEST_REST_MS = 10
};

/* One allocation, because tens of thousands may wait. */
struct queued_write {
    struct link link;
    struct kube_request request;
    char strings[];
};

struct sender {
    struct link link;
    struct write_queue *queue;
    struct transfer transfer;
    struct queued_write *write; /* NULL while idle */
    struct fence *fence;        /* or NULL */
};

static size_t string_size(const char *string)
{
    return string ? strlen(string) + 1 : 0;
}

static const char *pack(char **end, const char *string)
{
    char *copy = *end;

    if (!string)
        return NULL;
    *end = mempcpy(copy, string, string_size(string));
    return copy;
}

struct link *queued_write_new(const struct kube_request *request)
{
    struct queued_write *write =
        xmalloc(sizeof(*write) + string_size(request->method) + string_size(request->path) +
                string_size(request->content_type) + string_size(request->body));
    char *end = write->strings;

    write->link = (struct link){0};
    write->request = *request;
    write->request.method = pack(&end, request->method);
    write->request.path = pack(&end, request->path);
    write->request.content_type = pack(&end, request->content_type);
    write->request.body = pack(&end, request->body);
    return &write->link;
}

static void reply(struct sender *sender, const struct outcome *outcome)
{
    const struct kube_request *request = &sender->write->request;
    struct kube_message *message = outbox_add(sender->queue->outbox, KUBE_REPLY, request->tag);

    message->status = outcome->status;
    if (!status_is_success(outcome->status)) {
        outcome_describe(outcome, message);
    } else if (request->wants_object) {
        struct outcome unusable = {0};

        message->object = transfer_parse(&sender->transfer, &message->arena, &unusable.problem);
        if (!message->object)
            outcome_describe(&unusable, message);
    }
}

static void start_due(struct write_queue *queue);

static void finish(struct sender *sender, const struct outcome *outcome)
{
    if (sender->fence && !status_is_success(outcome->status) && sender->transfer.unanswered &&
        sender->write->request.priority == KUBE_DECISION)
        sender->fence->doubt_until_ms = sender->fence->cutoff_ms;
    reply(sender, outcome);
    list_add(&sender->queue->lanes[sender->write->request.priority].idle, &sender->link);
    free(STEAL(sender->write));
}

static void on_done(struct transfer *transfer, const struct outcome *outcome)
{
    struct sender *sender = CONTAINER_OF(transfer, struct sender, transfer);

    int64_t *usual_ms = &sender->queue->usual_ms;
    int64_t took_ms = reactor_now_ms(transfer->transport->http.reactor) - transfer->launched_ms;

    *usual_ms += COMPARE(took_ms, *usual_ms);
    finish(sender, outcome);
    start_due(sender->queue);
}

static struct fence *open_fence(const struct write_queue *queue, uint64_t term)
{
    LIST_EACH(fence, &queue->fences, struct fence, link) {
        if (fence->term == term && !fence->closing)
            return fence;
    }
    return NULL;
}

static void refuse_take(struct write_queue *queue, struct queued_write *write, const char *problem)
{
    struct outcome outcome = {0};

    error_set(&outcome.problem, "%s", problem);
    outcome_describe(&outcome, outbox_add(queue->outbox, KUBE_REPLY, write->request.tag));
    free(write);
}

static void start_next(struct write_queue *queue, enum kube_priority priority)
{
    struct queued_write *write =
        LIST_POP(&queue->lanes[priority].queued, struct queued_write, link);
    struct fence *fence = open_fence(queue, write->request.term);

    if (write->request.term && !fence) {
        refuse_take(queue, write, FENCE_PROBLEM);
        return;
    }
    if (queue->read_only && !str_equal(write->request.method, "GET")) {
        refuse_take(queue, write, "this process only reads");
        return;
    }

    struct sender *sender = LIST_POP(&queue->lanes[priority].idle, struct sender, link);

    if (!sender) {
        sender = NEW(struct sender);
        sender->queue = queue;
        transfer_init(&sender->transfer, queue->transport);
    }
    list_add(&queue->lanes[priority].busy, &sender->link);
    sender->write = write;
    sender->fence = fence;

    const struct kube_request *request = &sender->write->request;
    struct transfer_request sent = {
        .method = request->method,
        .path = request->path,
        .content_type = request->content_type,
        .body = request->body,
        .multiplexed = priority != KUBE_URGENT,
        .keep_body = request->wants_object,
        .fence = fence,
        .done = on_done,
    };

    transfer_start(&sender->transfer, &sent);
}

static void start_due(struct write_queue *queue)
{
    for (enum kube_priority priority = 0; priority < KUBE_PRIORITY_COUNT; priority++) {
        if (priority == KUBE_BACKGROUND && queue->lanes[KUBE_DECISION].queued.count)
            return;
        while (queue->lanes[priority].queued.count &&
               queue->lanes[priority].busy.count < lane_widths[priority])
            start_next(queue, priority);
    }
}

void write_queue_add_take(struct write_queue *queue, struct list *writes)
{
    for (struct queued_write *write; (write = LIST_POP(writes, struct queued_write, link));)
        list_add(&queue->lanes[write->request.priority].queued, &write->link);
    start_due(queue);
}

int64_t write_queue_rest_ms(const struct write_queue *queue)
{
    size_t under_way = 0;

    for (size_t i = 0; i < KUBE_PRIORITY_COUNT; i++)
        under_way += queue->lanes[i].busy.count;
    return under_way < CROWD_OF_WRITES ? 0 : LESSER(queue->usual_ms / 2, LONGEST_REST_MS);
}

bool write_queue_is_sending(const struct write_queue *queue, uint64_t term)
{
    for (size_t i = 0; i < KUBE_PRIORITY_COUNT; i++) {
        LIST_EACH(sender, &queue->lanes[i].busy, struct sender, link) {
            if (sender->write->request.term == term)
                return true;
        }
    }
    return false;
}

void write_queue_end_term(struct write_queue *queue, struct fence *fence, uint64_t term)
{
    list_remove(&fence->link);
    for (size_t i = 0; i < KUBE_PRIORITY_COUNT; i++) {
        LIST_EACH(sender, &queue->lanes[i].busy, struct sender, link) {
            if (sender->write->request.term != term)
                continue;
            transfer_abandon(&sender->transfer);
            finish(sender, &(struct outcome){.problem = {FENCE_PROBLEM}});
        }
    }
    start_due(queue);
}

static void free_senders(struct list *senders)
{
    for (struct sender *sender; (sender = LIST_POP(senders, struct sender, link));) {
        transfer_release(&sender->transfer);
        free(sender->write);
        free(sender);
    }
}

void write_queue_release(struct write_queue *queue)
{
    for (size_t i = 0; i < KUBE_PRIORITY_COUNT; i++) {
        free_senders(&queue->lanes[i].busy);
        free_senders(&queue->lanes[i].idle);
        while (queue->lanes[i].queued.count)
            free(LIST_POP(&queue->lanes[i].queued, struct queued_write, link));
    }
}

#include "kube/stream.h"

#include "kube/transfer.h"

struct stream {
    struct transfer transfer;
    kube_stream_fn take;
    void *context;
    bool over;
    struct outcome outcome;
};

static bool on_bytes(struct transfer *transfer, const char *bytes, size_t length)
{
    struct stream *stream = CONTAINER_OF(transfer, struct stream, transfer);

    return !length || stream->take(stream->context, bytes, length);
}

static void on_done(struct transfer *transfer, const struct outcome *outcome)
{
    struct stream *stream = CONTAINER_OF(transfer, struct stream, transfer);

    stream->over = true;
    stream->outcome = *outcome;
}

static void run(struct stream *stream, struct transport *transport, const char *path)
{
    struct reactor *reactor = transport->http.reactor;

    transfer_init(&stream->transfer, transport);
    transfer_start(&stream->transfer, &(struct transfer_request){.method = "GET",
                                                                 .path = path,
                                                                 .accept = "application/json, */*",
                                                                 .time_limit_ms = DURATION_MAX_MS,
                                                                 .stream = on_bytes,
                                                                 .done = on_done});
    while (!stream->over) {
        struct epoll_event events[8];
        int count = reactor_wait(reactor, events, ARRAY_LEN(events));

        for (int i = 0; i < count; i++)
            transport_on_ready(transport, &events[i]);
        reactor_fire_due(reactor);
    }
    transfer_release(&stream->transfer);
}

bool stream_read(const struct kubeconfig *config, const char *user_agent, const char *path,
                 kube_stream_fn take, void *context, struct kube_message *outcome)
{
    struct stream stream = {.take = take, .context = context};
    SCOPED(reactor) struct reactor reactor = {0};

    if (reactor_init(&reactor, 1, &stream.outcome.problem)) {
        SCOPED(transport) struct transport transport = {0};

        if (transport_init(&transport, config, &reactor, user_agent, &stream.outcome.problem))
            run(&stream, &transport, path);
    }
    outcome_describe(&stream.outcome, outcome);
    return status_is_success(stream.outcome.status);
}

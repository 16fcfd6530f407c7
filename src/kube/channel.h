/* channel.h - one HTTP/2 connection that carries many requests at once.
 *
 * All that is asked in one turn leaves in one TLS record, and answers are read in bulk. That takes
 * a fraction of the CPU of a connection for each. libcurl dials, so proxies, trust and client
 * certificates work as for any request. Its own HTTP/2 is not used: 7.88 resets streams under load.
 *
 *     closed -> dialling -> open -> retiring -> closed
 *
 * The channel only saves work, and nothing depends on it. What it cannot carry, or loses before an
 * answer has begun, its caller sends over HTTP/1.1. */
#pragma once

#include "base/list.h"
#include "base/text.h"
#include "kube/credentials.h"
#include "kube/http.h"

/* One request and its answer. What it points to is borrowed until it ends. */
struct exchange {
    const char *method, *path, *body; /* the last may be NULL */
    const struct curl_slist *headers; /* as libcurl takes them */

    int status; /* once the answer has begun; else 0 */
    int64_t retry_after_seconds;
    bool complete; /* the whole answer came */
    bool refused;  /* the server says that it did not act on it */

    struct link link;
    int32_t stream; /* or 0 */
    size_t unsent;  /* of the body */
};

/* Only `ended` may call the channel. */
struct exchange_hooks {
    /* The last moment before its first byte. If this is false, it ends. */
    bool (*may_send)(struct exchange *exchange);
    /* First given no bytes, once the answer has begun. If this is false, it ends. */
    bool (*take_body)(struct exchange *exchange, const char *bytes, size_t length);
    void (*ended)(struct exchange *exchange);
};

enum silence {
    SILENCE_NONE,
    SILENCE_SUSPECT, /* a ping is due, or was sent */
    SILENCE_FATAL
};

struct channel {
    struct http *http;
    const struct exchange_hooks *hooks;
    int64_t shunned_until_ms;
    struct timer turn;
    struct list waiting, under_way, ended;

    /* While it is not closed. */
    struct http_call call;
    char *certificate_pem; /* that it presents, or NULL */

    /* While it is open or retiring. */
    struct nghttp2_session *session;
    int descriptor;
    struct text output; /* that the socket has yet to take */
    bool unread, awaits_room, retiring, broken;
    struct timer pulse;
    enum silence silence;
    bool proven; /* it has given an answer */
};

/* The arguments must outlive it. */
void channel_init(struct channel *channel, struct http *http, const struct exchange_hooks *hooks);
/* After every exchange has ended or was abandoned. */
void channel_release(struct channel *channel);

/* Returns whether it took the exchange. `ended` is then called once, and never from within here. */
bool channel_start(struct channel *channel, struct exchange *exchange,
                   const struct credentials *credentials);
/* No more of it is sent, and `ended` is not called. Harmless for one that is not under way. */
void channel_abandon(struct channel *channel, struct exchange *exchange);
/* Handles an event that the reactor reported. False if that was not of its socket. */
bool channel_on_ready(struct channel *channel, const struct epoll_event *event);

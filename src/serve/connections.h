/* connections.h - bounds on what the peers of one HTTP server can make it hold.
 *
 * evhttp bounds the size of a request and the pause between two bytes. This adds how long a whole
 * request may take (408), and how many connections and unanswered bytes there may be (429).
 *
 *     idle --- a byte ---> asking --- the whole request ---> answering --- the reply is sent --+
 *      ^---------------------------------------------------------------------------------------+
 *
 * Room for a new connection is made by closing the one that has been idle or asking the longest,
 * so that hoarded connections cannot lock out a probe or the API server. */
#pragma once

#include "serve/listen.h"

struct bufferevent;
struct connections;
struct event_base;
struct evhttp_request;

struct connection_limits {
    size_t most; /* lowered to a third of the descriptors that the process may have */
    size_t most_bytes;
    int idle_seconds;
};

/* Makes a connection's stream, without a socket. */
typedef struct bufferevent *(*stream_maker)(struct event_base *loop, void *context);

/* Makes `http` listen. `make_stream` is NULL for plain text. */
struct connections *connections_listen(struct event_base *loop, struct evhttp *http,
                                       const struct listen_address *address,
                                       struct connection_limits limits, stream_maker make_stream,
                                       void *context, struct error *err);
/* After evhttp_free. */
void connections_free(struct connections *connections);

uint16_t connections_port(const struct connections *connections);
/* To be told of each request as it arrives. */
void connections_note_request(struct connections *connections, struct evhttp_request *request);

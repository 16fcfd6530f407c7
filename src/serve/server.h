/* server.h - the HTTP server on --listen: a table of routes, all of which only read.
 *
 * It runs on the scheduling loop, so an answer from /healthz shows that the loop turns, and a route
 * may look at the shards. Whatever a route does therefore delays scheduling, so routes that
 * view them get a share of the time, and beyond it are refused. */
#pragma once

#include "serve/guard.h"
#include "serve/listen.h"
#include "serve/request.h"

struct event_base;
struct server;

/* What the server asks of the scheduler. */
struct server_source {
    void *context;
    /* Both give NULL if all is well, and else what is wrong. */
    const char *(*unhealthy)(void *context);
    const char *(*unready)(void *context);
    /* The shards if they may be viewed now, else NULL. Sets `*round`; see request.h. */
    struct shards *(*settled)(void *context, uint64_t *round);
};

struct route {
    const char *path;
    /* Replies exactly once, now or later. */
    void (*answer)(struct request *request, void *context);
    bool open;           /* to anyone who can connect */
    bool views;          /* called only with `request->shards` set; waits a few seconds for that */
    bool makes_do;       /* after that wait it is called all the same */
    bool asks_for_token; /* so it is called, with `request->lacks_token`, in place of a 401 */
};

/* Has /healthz and /readyz from the start. Borrows the guard. */
struct server *server_listen(struct event_base *loop, const struct listen_address *address,
                             const struct server_source *source, struct guard *guard,
                             struct error *err);
/* Frees the requests that have no reply yet, so no other thread may still hold one. */
void server_free(struct server *server);
DEFINE_AUTO(server)

uint16_t server_port(const struct server *server);
/* For a loop that has nothing else to do. */
void server_lift_rate_limit(struct server *server);

/* `routes` is borrowed, and ends with a zeroed one. Each is called with `context`. */
void server_add_routes(struct server *server, const struct route *routes, void *context);

/* request_reply_json_text for any thread. Takes `json`, which is from malloc. */
void server_post_json_take(struct request *request, int status, char *json);

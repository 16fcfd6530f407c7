#include "serve/server.h"

#include "base/vec.h"
#include "serve/connections.h"

#include <event2/event.h>
#include <event2/http.h>
#include <stdatomic.h>
#include <sys/eventfd.h>
#include <time.h>
#include <unistd.h>

enum {
    MOST_HEADER_BYTES = 16384,
    MOST_BODY_BYTES = 1024,
    PATIENCE_SECONDS = 10,
    /* A parked request is looked at again this often. */
    TURN_US = 5000,
    MOST_TURNS = 600,
    MOST_PARKED = 256,
    MOST_CONNECTIONS = 512,
    MOST_UNANSWERED_BYTES = 16 << 20,
    /* Views may take one part in so many of the time, and this much at a stretch. */
    VIEW_TIME_PARTS = 4,
    VIEW_BURST_US = 1000000,
};

struct route_table {
    const struct route *routes;
    void *context;
};

struct server {
    struct evhttp *http;
    struct connections *connections;
    struct server_source source;
    struct guard *guard;
    VEC(struct route_table) tables;
    struct list parked;     /* requests that wait for a verdict, or for the shards to settle */
    struct list handed_out; /* all others without a reply */
    struct event *turn, *post;
    int post_bell;
    int64_t views_paid_us; /* when the time that views have taken will have been earned */
    bool unlimited;
    _Atomic(struct request *) posted;
};

static void answer_probe(struct request *request, const char *verdict, const char *problem)
{
    AUTO_FREE char *words = problem ? str_printf("%s: %s\n", verdict, problem) : xstrdup("ok\n");

    request_reply(request, problem ? HTTP_SERVUNAVAIL : HTTP_OK, "text/plain", words,
                  strlen(words));
}

static void answer_health(struct request *request, void *context)
{
    const struct server_source *source = context;

    answer_probe(request, "not healthy", source->unhealthy(source->context));
}

static void answer_readiness(struct request *request, void *context)
{
    const struct server_source *source = context;

    answer_probe(request, "not ready", source->unready(source->context));
}

static const struct route health_routes[] = {
    {"/healthz", answer_health, .open = true},
    {"/readyz", answer_readiness, .open = true},
    {0},
};

static void park(struct request *request, const char *cause)
{
    struct server *server = request->server;

    list_add(&server->parked, &request->link);
    if (request->turns_waited++ == MOST_TURNS || server->parked.count > MOST_PARKED) {
        request_add_header(request, "Retry-After", "1");
        request_fail(request, HTTP_SERVUNAVAIL, "%s", cause);
    } else if (!evtimer_pending(server->turn, NULL)) {
        evtimer_add(server->turn, &(struct timeval){.tv_usec = TURN_US});
    }
}

static int64_t clock_us(clockid_t clock)
{
    struct timespec now;

    clock_gettime(clock, &now);
    return (int64_t)now.tv_sec * 1000000 + now.tv_nsec / 1000;
}

static void answer_view(struct request *request)
{
    struct server *server = request->server;
    int64_t now_us = clock_us(CLOCK_MONOTONIC), worked_us = clock_us(CLOCK_THREAD_CPUTIME_ID);

    if (server->views_paid_us - now_us > (int64_t)VIEW_TIME_PARTS * VIEW_BURST_US &&
        !server->unlimited) {
        request_add_header(request, "Retry-After", "1");
        request_fail(request, HTTP_TOO_MANY, "too many requests, which would delay scheduling");
        return;
    }
    request->route->answer(request, request->route_context);
    server->views_paid_us = GREATER(server->views_paid_us, now_us) +
                            VIEW_TIME_PARTS * (clock_us(CLOCK_THREAD_CPUTIME_ID) - worked_us);
}

static struct verdict judge(const struct request *request)
{
    if (request->route->open || request->let_in)
        return (struct verdict){HTTP_OK};
    return guard_judge(request->server->guard, &request->peer, request_header(request, "Host"),
                       request_header(request, "Authorization"), clock_us(CLOCK_MONOTONIC) / 1000);
}

static void dispatch(struct request *request)
{
    struct server *server = request->server;
    const struct route *route = request->route;
    struct verdict verdict = judge(request);

    request->let_in = verdict.status == HTTP_OK;
    request->lacks_token = verdict.status == HTTP_UNAUTHENTICATED && route->asks_for_token;
    if (request->let_in && route->views)
        request->shards = server->source.settled(server->source.context, &request->round);
    if (verdict.status == GUARD_PENDING) {
        park(request, "Kubernetes has yet to say whose token this is");
    } else if (!request->let_in && !request->lacks_token) {
        request_fail(request, verdict.status, "%s", verdict.message);
    } else if (route->views && !request->shards &&
               !(route->makes_do && request->turns_waited == MOST_TURNS)) {
        park(request, "the scheduler is still reading the cluster");
    } else {
        list_add(&server->handed_out, &request->link);
        if (route->views)
            answer_view(request);
        else
            route->answer(request, request->route_context);
    }
}

static void on_turn(evutil_socket_t descriptor, short what, void *argument)
{
    struct server *server = argument;

    (void)descriptor;
    (void)what;
    LIST_EACH(request, &server->parked, struct request, link)
        dispatch(request);
}

static bool find_route(const struct server *server, struct request *request)
{
    VEC_EACH(table, &server->tables) {
        for (const struct route *route = table->routes; route->path; route++) {
            if (str_equal(route->path, request_path(request))) {
                request->route = route;
                request->route_context = table->context;
                return true;
            }
        }
    }
    return false;
}

static void on_request(struct evhttp_request *http, void *argument)
{
    struct server *server = argument;
    struct request *request = request_new(http);
    struct error err;

    connections_note_request(server->connections, http);
    request->server = server;
    list_add(&server->handed_out, &request->link);
    if (!find_route(server, request))
        request_fail(request, HTTP_NOTFOUND, "not found");
    else if (!request_read_query(request, &err))
        request_fail(request, HTTP_BADREQUEST, "%s", err.message);
    else
        dispatch(request);
}

void server_post_json_take(struct request *request, int status, char *json)
{
    struct server *server = request->server;

    request->posted_status = status;
    request->posted_json = json;
    request->next_posted = atomic_load(&server->posted);
    while (!atomic_compare_exchange_weak(&server->posted, &request->next_posted, request))
        continue;
    eventfd_write(server->post_bell, 1);
}

static void on_post(evutil_socket_t descriptor, short what, void *argument)
{
    struct server *server = argument;

    (void)what;
    eventfd_read(descriptor, &(eventfd_t){0});
    for (struct request *request = atomic_exchange(&server->posted, NULL), *next; request;
         request = next) {
        next = request->next_posted;
        request_reply_json_text(request, request->posted_status, request->posted_json);
    }
}

void server_add_routes(struct server *server, const struct route *routes, void *context)
{
    VEC_PUSH(&server->tables, ((struct route_table){routes, context}));
}

struct server *server_listen(struct event_base *loop, const struct listen_address *address,
                             const struct server_source *source, struct guard *guard,
                             struct error *err)
{
    AUTO(server) struct server *server = NEW(struct server);

    server->source = *source;
    server->guard = guard;
    server->http = evhttp_new(loop);
    server->turn = evtimer_new(loop, on_turn, server);
    server->post_bell = eventfd(0, EFD_CLOEXEC | EFD_NONBLOCK);
    server->post = event_new(loop, server->post_bell, EV_READ | EV_PERSIST, on_post, server);
    if (!server->http || !server->turn || !server->post || event_add(server->post, NULL) != 0)
        abort();
    evhttp_set_allowed_methods(server->http, EVHTTP_REQ_GET | EVHTTP_REQ_HEAD);
    evhttp_set_max_headers_size(server->http, MOST_HEADER_BYTES);
    evhttp_set_max_body_size(server->http, MOST_BODY_BYTES);
    evhttp_set_gencb(server->http, on_request, server);
    server_add_routes(server, health_routes, &server->source);
    server->connections = connections_listen(
        loop, server->http, address,
        (struct connection_limits){MOST_CONNECTIONS, MOST_UNANSWERED_BYTES, PATIENCE_SECONDS}, NULL,
        NULL, err);
    return server->connections ? STEAL(server) : NULL;
}

uint16_t server_port(const struct server *server)
{
    return connections_port(server->connections);
}

void server_lift_rate_limit(struct server *server)
{
    server->unlimited = true;
}

static void turn_away(struct list *requests)
{
    LIST_EACH(request, requests, struct request, link)
        request_fail(request, HTTP_SERVUNAVAIL, "the scheduler is stopping");
}

void server_free(struct server *server)
{
    if (!server)
        return;
    turn_away(&server->parked);
    turn_away(&server->handed_out);
    evhttp_free(server->http);
    connections_free(server->connections);
    event_free(server->turn);
    event_free(server->post);
    close(server->post_bell);
    VEC_RELEASE(&server->tables);
    free(server);
}

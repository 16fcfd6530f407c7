#include "serve/connections.h"

#include "base/list.h"
#include "base/text.h"
#include "base/vec.h"

#include <event2/buffer.h>
#include <event2/bufferevent.h>
#include <event2/bufferevent_ssl.h>
#include <event2/event.h>
#include <event2/http.h>
#include <event2/listener.h>
#include <netinet/in.h>
#include <openssl/err.h>
#include <openssl/ssl.h>
#include <sys/resource.h>

#define CLOSING "Connection: close\r\nContent-Length: 0\r\n\r\n"
#define TOO_SLOW "HTTP/1.1 408 Request Timeout\r\n" CLOSING
#define TOO_MANY "HTTP/1.1 429 Too Many Requests\r\nRetry-After: 1\r\n" CLOSING

enum {
    ASKING_SECONDS = 5,
    ANSWERING_SECONDS = 60
};

enum stage {
    IDLE,
    ASKING,
    ANSWERING,
    DISMISSED /* evhttp has yet to notice */
};

struct connection {
    struct connections *all;
    struct link link;
    struct bufferevent *stream;
    struct evbuffer_cb_entry *meter;
    struct event *timer;
    enum stage stage;
    size_t bytes; /* received since its last request */
    int descriptor;
};

struct connections {
    struct connection_limits limits;
    stream_maker make_stream;
    void *context;
    struct evconnlistener *listener;
    struct event *adoption;
    struct list arrived; /* not yet adopted */
    struct list waiting; /* idle or asking, the oldest first */
    struct list answering;
    VEC(struct connection *) by_descriptor;
    size_t bytes;
};

static size_t count(const struct connections *all)
{
    return all->arrived.count + all->waiting.count + all->answering.count;
}

static void set_bytes(struct connection *connection, size_t bytes)
{
    connection->all->bytes += bytes - connection->bytes;
    connection->bytes = bytes;
}

static void enter(struct connection *connection, enum stage stage)
{
    struct connections *all = connection->all;
    struct timeval patience = {stage == IDLE     ? all->limits.idle_seconds
                               : stage == ASKING ? ASKING_SECONDS
                                                 : ANSWERING_SECONDS};

    connection->stage = stage;
    list_remove(&connection->link);
    list_add(stage == ANSWERING ? &all->answering : &all->waiting, &connection->link);
    evtimer_add(connection->timer, &patience);
}

/* Only evhttp knows when a connection can be freed, so it is made to see a peer that has left. */
static void dismiss(struct connection *connection, const char *reply)
{
    SSL *session = bufferevent_openssl_get_ssl(connection->stream);

    if (reply && !session) {
        send(connection->descriptor, reply, strlen(reply), MSG_DONTWAIT | MSG_NOSIGNAL);
    } else if (reply && SSL_is_init_finished(session)) {
        SSL_write(session, reply, (int)strlen(reply));
        ERR_clear_error();
    }
    shutdown(connection->descriptor, SHUT_RDWR);
    connection->stage = DISMISSED;
    set_bytes(connection, 0);
    list_remove(&connection->link);
    evtimer_del(connection->timer);
}

static void dismiss_with(struct connection *connection, const char *reply)
{
    dismiss(connection, connection->stage == ASKING ? reply : NULL);
}

static void on_late(evutil_socket_t descriptor, short what, void *connection)
{
    (void)descriptor;
    (void)what;
    dismiss_with(connection, TOO_SLOW);
}

static struct connection *heaviest(struct list *list, struct connection *so_far)
{
    LIST_EACH(each, list, struct connection, link)
        so_far = each->bytes > so_far->bytes ? each : so_far;
    return so_far;
}

static void on_bytes(struct evbuffer *input, const struct evbuffer_cb_info *change, void *argument)
{
    struct connection *connection = argument;
    struct connections *all = connection->all;

    (void)input;
    if (!change->n_added || connection->stage == DISMISSED)
        return;
    if (connection->stage == IDLE)
        enter(connection, ASKING);
    set_bytes(connection, connection->bytes + change->n_added);
    while (all->bytes > all->limits.most_bytes)
        dismiss_with(heaviest(&all->answering, heaviest(&all->waiting, connection)), TOO_MANY);
}

static void on_close(struct evhttp_connection *http, void *argument)
{
    struct connection *connection = argument;

    evhttp_connection_set_closecb(http, NULL, NULL);
    evbuffer_remove_cb_entry(bufferevent_get_input(connection->stream), connection->meter);
    connection->all->by_descriptor.items[connection->descriptor] = NULL;
    set_bytes(connection, 0);
    list_remove(&connection->link);
    event_free(connection->timer);
    free(connection);
}

/* libevent 2.1 tells of a connection only by asking for its stream. A moment later it has made
 * itself the argument of that stream's callbacks, or has given the stream up. */
static void adopt(struct connection *connection)
{
    struct connections *all = connection->all;
    struct bufferevent *stream = connection->stream;
    void *http;

    bufferevent_getcb(stream, NULL, NULL, NULL, &http);
    if (!http) {
        bufferevent_decref(stream);
        free(connection);
        return;
    }
    connection->descriptor = bufferevent_getfd(stream);
    connection->timer = evtimer_new(bufferevent_get_base(stream), on_late, connection);
    connection->meter = evbuffer_add_cb(bufferevent_get_input(stream), on_bytes, connection);
    if (!connection->timer || !connection->meter)
        abort();
    while (all->by_descriptor.count <= (size_t)connection->descriptor)
        VEC_PUSH(&all->by_descriptor, NULL);
    all->by_descriptor.items[connection->descriptor] = connection;
    evhttp_connection_set_closecb(http, on_close, connection);
    bufferevent_decref(stream);
    enter(connection, IDLE);
    if (all->waiting.count + all->answering.count > all->limits.most)
        dismiss(LIST_POP(&all->waiting, struct connection, link), TOO_MANY);
}

static void on_arrivals(evutil_socket_t descriptor, short what, void *argument)
{
    struct connections *all = argument;

    (void)descriptor;
    (void)what;
    for (struct connection *next; (next = LIST_POP(&all->arrived, struct connection, link));)
        adopt(next);
    evconnlistener_enable(all->listener);
}

static struct bufferevent *on_accept(struct event_base *loop, void *argument)
{
    struct connections *all = argument;
    struct connection *connection = NEW(struct connection);

    connection->all = all;
    connection->stream = all->make_stream ? all->make_stream(loop, all->context)
                                          : bufferevent_socket_new(loop, -1, BEV_OPT_CLOSE_ON_FREE);
    if (!connection->stream)
        abort();
    bufferevent_incref(connection->stream);
    list_add(&all->arrived, &connection->link);
    event_active(all->adoption, 0, 0);
    /* Or it would take the whole backlog before any connection can close. */
    if (count(all) > all->limits.most)
        evconnlistener_disable(all->listener);
    return connection->stream;
}

static struct connection *connection_of(const struct connections *all,
                                        struct evhttp_request *request)
{
    size_t descriptor = (size_t)bufferevent_getfd(
        evhttp_connection_get_bufferevent(evhttp_request_get_connection(request)));
    struct connection *connection =
        descriptor < all->by_descriptor.count ? all->by_descriptor.items[descriptor] : NULL;

    return connection && connection->stage != DISMISSED ? connection : NULL;
}

static void on_answered(struct evhttp_request *request, void *all)
{
    struct connection *connection = connection_of(all, request);

    if (connection)
        enter(connection, connection->bytes ? ASKING : IDLE);
}

void connections_note_request(struct connections *connections, struct evhttp_request *request)
{
    struct connection *connection = connection_of(connections, request);

    if (!connection)
        return;
    set_bytes(connection, evbuffer_get_length(bufferevent_get_input(connection->stream)));
    enter(connection, ANSWERING);
    evhttp_request_set_on_complete_cb(request, on_answered, connections);
}

struct connections *connections_listen(struct event_base *loop, struct evhttp *http,
                                       const struct listen_address *address,
                                       struct connection_limits limits, stream_maker make_stream,
                                       void *context, struct error *err)
{
    struct evconnlistener *listener = listen_at(http, address, err);
    struct rlimit descriptors;

    if (!listener)
        return NULL;
    if (getrlimit(RLIMIT_NOFILE, &descriptors) == 0)
        limits.most = LESSER(limits.most, descriptors.rlim_cur / 3);

    struct connections *all = NEW(struct connections);

    *all = (struct connections){limits, make_stream, context, listener,
                                event_new(loop, -1, 0, on_arrivals, all)};
    if (!all->adoption)
        abort();
    evhttp_set_timeout(http, limits.idle_seconds);
    evhttp_set_bevcb(http, on_accept, all);
    return all;
}

void connections_free(struct connections *connections)
{
    if (!connections)
        return;
    for (struct connection *next;
         (next = LIST_POP(&connections->arrived, struct connection, link));)
        adopt(next);
    event_free(connections->adoption);
    VEC_RELEASE(&connections->by_descriptor);
    free(connections);
}

uint16_t connections_port(const struct connections *connections)
{
    /* Both families keep their port in the same place. */
    struct sockaddr_in6 address = {0};

    getsockname(evconnlistener_get_fd(connections->listener), (struct sockaddr *)&address,
                &(socklen_t){sizeof(address)});
    return ntohs(address.sin6_port);
}

#include "serve/health.h"

#include "base/text.h"

#include <errno.h>
#include <event2/buffer.h>
#include <event2/event.h>
#include <event2/http.h>
#include <stdio.h>

enum {
    MOST_HEADER_BYTES = 16384,
    MOST_BODY_BYTES = 1024,
    PATIENCE_SECONDS = 10
};

struct health {
    struct evhttp *http;
    health_ready_fn ready;
    const void *context;
};

bool listen_address_parse(const char *text, struct listen_address *address, struct error *err)
{
    const char *colon = strrchr(text, ':');
    int64_t port;

    if (!colon || (size_t)(colon - text) >= sizeof(address->host) ||
        !str_to_int64(colon + 1, &port) || port < 0 || port > UINT16_MAX)
        return error_set(err, "expected ADDRESS:PORT, such as 127.0.0.1:8080, got '%.64s'", text);

    int brackets = *text == '[' && colon[-1] == ']';

    snprintf(address->host, sizeof(address->host), "%.*s", (int)(colon - text) - 2 * brackets,
             text + brackets);
    if (!*address->host)
        snprintf(address->host, sizeof(address->host), "0.0.0.0");
    address->port = (uint16_t)port;
    return true;
}

static void reply(struct evhttp_request *request, int status, const char *words)
{
    evhttp_add_header(evhttp_request_get_output_headers(request), "Content-Type", "text/plain");
    evbuffer_add_printf(evhttp_request_get_output_buffer(request), "%s\n", words);
    evhttp_send_reply(request, status, NULL, NULL);
}

static void answer(struct evhttp_request *request, void *argument)
{
    const struct health *health = argument;
    const char *path = evhttp_uri_get_path(evhttp_request_get_evhttp_uri(request));

    if (!str_equal(path, "/healthz") && !str_equal(path, "/readyz"))
        reply(request, HTTP_NOTFOUND, "not found");
    else if (str_equal(path, "/readyz") && !health->ready(health->context))
        reply(request, HTTP_SERVUNAVAIL, "not ready");
    else
        reply(request, HTTP_OK, "ok");
}

struct health *health_listen(struct event_base *loop, const struct listen_address *address,
                             health_ready_fn ready, const void *context, struct error *err)
{
    AUTO(health) struct health *health = NEW(struct health);

    *health = (struct health){evhttp_new(loop), ready, context};
    if (!health->http)
        abort();
    evhttp_set_allowed_methods(health->http, EVHTTP_REQ_GET | EVHTTP_REQ_HEAD);
    evhttp_set_max_headers_size(health->http, MOST_HEADER_BYTES);
    evhttp_set_max_body_size(health->http, MOST_BODY_BYTES);
    evhttp_set_timeout(health->http, PATIENCE_SECONDS);
    evhttp_set_gencb(health->http, answer, health);
    errno = 0;
    if (evhttp_bind_socket(health->http, address->host, address->port) != 0) {
        error_set(err, "cannot listen on %s:%u: %s", address->host, address->port,
                  errno ? strerror(errno) : "no such address");
        return NULL;
    }
    return STEAL(health);
}

void health_free(struct health *health)
{
    if (!health)
        return;
    evhttp_free(health->http);
    free(health);
}

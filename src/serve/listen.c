#include "serve/listen.h"

#include "base/text.h"

#include <errno.h>
#include <event2/http.h>
#include <netinet/in.h>
#include <netinet/tcp.h>
#include <stdio.h>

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

struct evconnlistener *listen_at(struct evhttp *http, const struct listen_address *address,
                                 struct error *err)
{
    errno = 0;

    struct evhttp_bound_socket *bound =
        evhttp_bind_socket_with_handle(http, address->host, address->port);

    if (!bound) {
        error_set(err, "cannot listen on %s:%u: %s", address->host, address->port,
                  errno ? strerror(errno) : "no such address");
        return NULL;
    }

    int listener = evhttp_bound_socket_get_fd(bound);

    /* Connections inherit TCP_NODELAY; without it an answer's body waits 40 ms behind its header.
     * evhttp's own backlog is too short for a burst of pods. */
    if (setsockopt(listener, IPPROTO_TCP, TCP_NODELAY, &(int){1}, sizeof(int)) == 0 &&
        listen(listener, SOMAXCONN) == 0)
        return evhttp_bound_socket_get_listener(bound);
    error_set(err, "cannot set up the socket: %s", strerror(errno));
    return NULL;
}

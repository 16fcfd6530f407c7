/* http.h - libcurl on the reactor: the pool of connections, and handles set up for the server.
 *
 * HTTP/1.1 only, so each request has a connection to itself and none can hold up another; for
 * HTTP/2 see channel.h. libcurl reuses a connection only with the client certificate that opened
 * it. */
#pragma once

#include "kube/kubeconfig.h"
#include "kube/reactor.h"

#include <curl/curl.h>

struct http_call;

/* Called once the handle has left the pool and may be used again. */
typedef void (*http_done_fn)(struct http_call *call, CURLcode result);

/* Embedded in its owner, which frees the handle. */
struct http_call {
    CURL *handle;
    http_done_fn done;
    bool keeps_connection; /* after `done`, until http_abandon */
};

struct http {
    const struct kubeconfig *config;
    struct reactor *reactor;
    const char *user_agent;
    CURLM *multi;
    struct curl_slist *connect_to;
    struct timer timer;
};

/* To be released even if it fails. The arguments must outlive it. */
bool http_init(struct http *http, const struct kubeconfig *config, struct reactor *reactor,
               const char *user_agent, struct error *err);
void http_release(struct http *http);

/* Gives it a handle that knows how to reach and verify the server. */
void http_call_init(struct http *http, struct http_call *call, http_done_fn done);
/* Sets a CURLOPT_*_BLOB option to a copy of `pem`, or clears it for NULL. */
void http_set_pem(CURL *handle, CURLoption option, const char *pem);
void http_start(struct http *http, CURL *handle);
/* Within `done`: sends what was just started now, and not at the end of this turn. */
void http_hurry(struct http *http);
/* Closes the handle's connection, if it is under way. `done` is not called. */
void http_abandon(struct http *http, CURL *handle);
/* Handles an event that the reactor reported on one of libcurl's sockets. */
void http_on_ready(struct http *http, const struct epoll_event *event);

#include "kube/http.h"

#include <netinet/in.h>
#include <netinet/tcp.h>

enum {
    /* Above any real need. libcurl's own limit shrinks with the load, closing warm connections. */
    MAX_CONNECTIONS = 256,
    MAX_IDLE_SECONDS = 80, /* the server closes at 90 */
    CONNECT_SECONDS = 30,
    /* A dead peer looks like a quiet watch. The kernel probes after 30 s and gives up at 45 s. */
    KEEPALIVE_IDLE_SECONDS = 30,
    KEEPALIVE_INTERVAL_SECONDS = 5,
    UNACKNOWLEDGED_MS = 45000,
};

static void act(struct http *http, curl_socket_t descriptor, int readiness)
{
    int count;

    curl_multi_socket_action(http->multi, descriptor, readiness, &count);
    for (CURLMsg *message; (message = curl_multi_info_read(http->multi, &count));) {
        CURLcode result = message->data.result;
        char *owner;

        curl_easy_getinfo(message->easy_handle, CURLINFO_PRIVATE, &owner);

        struct http_call *call = (struct http_call *)owner;

        if (!call->keeps_connection)
            curl_multi_remove_handle(http->multi, call->handle);
        call->done(call, result);
    }
}

void http_on_ready(struct http *http, const struct epoll_event *event)
{
    /* A broken socket is read, so that libcurl gets the last bytes and the real error. */
    act(http, event->data.fd,
        (event->events & (EPOLLIN | EPOLLHUP | EPOLLERR) ? CURL_CSELECT_IN : 0) |
            (event->events & EPOLLOUT ? CURL_CSELECT_OUT : 0));
}

static void on_timer(struct timer *timer)
{
    act(CONTAINER_OF(timer, struct http, timer), CURL_SOCKET_TIMEOUT, 0);
}

static int on_timer_change(CURLM *multi, long delay_ms, void *context)
{
    struct http *http = context;

    (void)multi;
    if (delay_ms < 0)
        reactor_cancel(http->reactor, &http->timer);
    else /* libcurl keeps real time */
        reactor_schedule(http->reactor, &http->timer, delay_ms * http->reactor->speed);
    return 0;
}

static int on_socket_change(CURL *handle, curl_socket_t descriptor, int wanted, void *context,
                            void *socket_context)
{
    struct http *http = context;

    (void)handle;
    (void)socket_context;
    /* To report a failure would end every transfer. Left alone, this one meets its deadline. */
    reactor_watch(http->reactor, descriptor,
                  (wanted & CURL_POLL_IN ? EPOLLIN : 0) | (wanted & CURL_POLL_OUT ? EPOLLOUT : 0));
    return 0;
}

static int on_new_socket(void *context, curl_socket_t descriptor, curlsocktype purpose)
{
    unsigned timeout_ms = UNACKNOWLEDGED_MS;

    (void)context;
    (void)purpose;
    setsockopt(descriptor, IPPROTO_TCP, TCP_USER_TIMEOUT, &timeout_ms, sizeof(timeout_ms));
    return CURL_SOCKOPT_OK;
}

bool http_init(struct http *http, const struct kubeconfig *config, struct reactor *reactor,
               const char *user_agent, struct error *err)
{
    *http = (struct http){
        .config = config,
        .reactor = reactor,
        .user_agent = user_agent,
        .multi = curl_multi_init(),
        .connect_to = config->connect_to ? curl_slist_append(NULL, config->connect_to) : NULL,
        .timer.fire = on_timer,
    };
    if (!http->multi)
        return error_set(err, "cannot start libcurl");
    curl_multi_setopt(http->multi, CURLMOPT_SOCKETFUNCTION, on_socket_change);
    curl_multi_setopt(http->multi, CURLMOPT_SOCKETDATA, http);
    curl_multi_setopt(http->multi, CURLMOPT_TIMERFUNCTION, on_timer_change);
    curl_multi_setopt(http->multi, CURLMOPT_TIMERDATA, http);
    curl_multi_setopt(http->multi, CURLMOPT_PIPELINING, (long)CURLPIPE_NOTHING);
    curl_multi_setopt(http->multi, CURLMOPT_MAXCONNECTS, (long)MAX_CONNECTIONS);
    return true;
}

void http_release(struct http *http)
{
    curl_multi_cleanup(http->multi);
    curl_slist_free_all(http->connect_to);
    reactor_cancel(http->reactor, &http->timer);
}

void http_set_pem(CURL *handle, CURLoption option, const char *pem)
{
    struct curl_blob blob = {(void *)pem, pem ? strlen(pem) : 0, CURL_BLOB_COPY};

    curl_easy_setopt(handle, option, pem ? &blob : NULL);
}

static void set_trust(CURL *handle, const struct kubeconfig *config)
{
    curl_easy_setopt(handle, CURLOPT_SSLVERSION, (long)CURL_SSLVERSION_TLSv1_2);
    if (config->authority_pem || config->insecure) {
        /* Otherwise the system's roots stay trusted, and are loaded for nothing. */
        curl_easy_setopt(handle, CURLOPT_CAINFO, NULL);
        curl_easy_setopt(handle, CURLOPT_CAPATH, NULL);
        http_set_pem(handle, CURLOPT_CAINFO_BLOB, config->authority_pem);
    }
    if (config->insecure) {
        curl_easy_setopt(handle, CURLOPT_SSL_VERIFYPEER, 0L);
        curl_easy_setopt(handle, CURLOPT_SSL_VERIFYHOST, 0L);
    }
}

/* As for kubectl: proxy-url always applies, and the environment's proxy never to loopback. */
static void set_proxy(CURL *handle, const struct kubeconfig *config)
{
    if (config->proxy_url || config->loopback) {
        curl_easy_setopt(handle, CURLOPT_PROXY, str_or(config->proxy_url, ""));
        curl_easy_setopt(handle, CURLOPT_NOPROXY, "");
    }
}

void http_call_init(struct http *http, struct http_call *call, http_done_fn done)
{
    CURL *handle = curl_easy_init();

    if (!handle)
        abort(); /* out of memory */
    *call = (struct http_call){handle, done};
    curl_easy_setopt(handle, CURLOPT_PRIVATE, call);
    curl_easy_setopt(handle, CURLOPT_NOSIGNAL, 1L);
    curl_easy_setopt(handle, CURLOPT_HTTP_VERSION, (long)CURL_HTTP_VERSION_1_1);
    curl_easy_setopt(handle, CURLOPT_USERAGENT, http->user_agent);
    curl_easy_setopt(handle, CURLOPT_PATH_AS_IS, 1L);
    curl_easy_setopt(handle, CURLOPT_CONNECT_TO, http->connect_to);
    curl_easy_setopt(handle, CURLOPT_CONNECTTIMEOUT, (long)CONNECT_SECONDS);
    curl_easy_setopt(handle, CURLOPT_MAXAGE_CONN, (long)MAX_IDLE_SECONDS);
    curl_easy_setopt(handle, CURLOPT_SOCKOPTFUNCTION, on_new_socket);
    curl_easy_setopt(handle, CURLOPT_TCP_NODELAY, 1L);
    curl_easy_setopt(handle, CURLOPT_TCP_KEEPALIVE, 1L);
    curl_easy_setopt(handle, CURLOPT_TCP_KEEPIDLE, (long)KEEPALIVE_IDLE_SECONDS);
    curl_easy_setopt(handle, CURLOPT_TCP_KEEPINTVL, (long)KEEPALIVE_INTERVAL_SECONDS);
#if CURL_AT_LEAST_VERSION(7, 87, 0)
    curl_easy_setopt(handle, CURLOPT_QUICK_EXIT, 1L); /* never wait for a stuck name lookup */
#endif
    set_trust(handle, http->config);
    set_proxy(handle, http->config);
}

void http_start(struct http *http, CURL *handle)
{
    if (curl_multi_add_handle(http->multi, handle) != CURLM_OK)
        abort(); /* out of memory, or started twice */
}

void http_hurry(struct http *http)
{
    int running;

    curl_multi_socket_action(http->multi, CURL_SOCKET_TIMEOUT, 0, &running);
}

void http_abandon(struct http *http, CURL *handle)
{
    curl_multi_remove_handle(http->multi, handle);
}

#include "kube/channel.h"

#include <nghttp2/nghttp2.h>
#include <openssl/ssl.h>

/* After a connection that could not be had, or that ended before it gave one answer. */
#define SHUN_MS (10 * SECOND_MS)
/* After the server, or a proxy before it, turned out to speak no HTTP/2. */
#define LONG_SHUN_MS (10 * MINUTE_MS)
/* With requests under way and nothing heard for so long, it asks for a sign of life. A proxy that
 * is stuck still answers TCP's probes. */
#define QUIET_MS (10 * SECOND_MS)
#define PING_PATIENCE_MS (5 * SECOND_MS)

enum {
    WINDOW_BYTES = 16 << 20,
    READ_AHEAD_BYTES = 128 << 10,
    RECORD_BYTES = 16 << 10,
    /* Bounds one turn, so that a long answer cannot starve the Lease. */
    MOST_RECORDS_A_TURN = 256,
};

static void want_turn(struct channel *channel)
{
    if (!timer_is_scheduled(&channel->turn))
        reactor_schedule(channel->http->reactor, &channel->turn, 0);
}

static void shun(struct channel *channel, int64_t ms)
{
    int64_t until_ms = reactor_now_ms(channel->http->reactor) + ms;

    channel->shunned_until_ms = GREATER(channel->shunned_until_ms, until_ms);
}

static struct exchange *exchange_of(nghttp2_session *session, int32_t stream)
{
    return nghttp2_session_get_stream_user_data(session, stream);
}

static void cancel_stream(struct channel *channel, struct exchange *exchange)
{
    nghttp2_session_set_stream_user_data(channel->session, exchange->stream, NULL);
    nghttp2_submit_rst_stream(channel->session, NGHTTP2_FLAG_NONE, exchange->stream,
                              NGHTTP2_CANCEL);
    exchange->stream = 0;
}

static void end_early(struct channel *channel, struct exchange *exchange)
{
    cancel_stream(channel, exchange);
    list_add(&channel->ended, &exchange->link);
}

static int on_header(nghttp2_session *session, const nghttp2_frame *frame, const uint8_t *name,
                     size_t name_length, const uint8_t *value, size_t value_length, uint8_t flags,
                     void *context)
{
    struct exchange *exchange = exchange_of(session, frame->hd.stream_id);
    int64_t number;

    (void)name_length, (void)value_length, (void)flags, (void)context;
    if (!exchange || !str_to_int64((const char *)value, &number))
        return 0;
    /* nghttp2 lets only three digits through. Those below 200 are interim answers. */
    if (str_equal((const char *)name, ":status") && number >= 200)
        exchange->status = (int)number;
    else if (str_equal((const char *)name, "retry-after"))
        exchange->retry_after_seconds = number;
    return 0;
}

static int on_data(nghttp2_session *session, uint8_t flags, int32_t stream, const uint8_t *bytes,
                   size_t length, void *context)
{
    struct channel *channel = context;
    struct exchange *exchange = exchange_of(session, stream);

    (void)flags;
    if (exchange && !channel->hooks->take_body(exchange, (const char *)bytes, length))
        end_early(channel, exchange);
    return 0;
}

static int on_frame(nghttp2_session *session, const nghttp2_frame *frame, void *context)
{
    struct channel *channel = context;
    struct exchange *exchange = exchange_of(session, frame->hd.stream_id);
    bool is_head = frame->hd.type == NGHTTP2_HEADERS;

    if (!exchange || !exchange->status || (!is_head && frame->hd.type != NGHTTP2_DATA))
        return 0;
    channel->proven = true;
    exchange->complete = frame->hd.flags & NGHTTP2_FLAG_END_STREAM;
    /* The server may answer before it has read all. */
    if ((is_head && !channel->hooks->take_body(exchange, "", 0)) ||
        (exchange->complete && exchange->unsent))
        end_early(channel, exchange);
    return 0;
}

static int on_stream_closed(nghttp2_session *session, int32_t stream, uint32_t code, void *context)
{
    struct channel *channel = context;
    struct exchange *exchange = exchange_of(session, stream);

    if (exchange) {
        exchange->refused = code == NGHTTP2_REFUSED_STREAM;
        exchange->stream = 0;
        list_add(&channel->ended, &exchange->link);
    }
    return 0;
}

static ssize_t give_body(nghttp2_session *session, int32_t stream, uint8_t *bytes, size_t room,
                         uint32_t *flags, nghttp2_data_source *source, void *context)
{
    struct exchange *exchange = exchange_of(session, stream);

    (void)source, (void)context;
    if (!exchange)
        return NGHTTP2_ERR_TEMPORAL_CALLBACK_FAILURE;

    size_t length = LESSER(room, exchange->unsent);

    memcpy(bytes, exchange->body, length);
    exchange->body += length;
    exchange->unsent -= length;
    if (!exchange->unsent)
        *flags |= NGHTTP2_DATA_FLAG_EOF;
    return (ssize_t)length;
}

static nghttp2_nv field(const char *name, size_t name_length, const char *value)
{
    return (nghttp2_nv){(uint8_t *)name, (uint8_t *)value, name_length, strlen(value)};
}

#define FIELD(name, value) field(name, sizeof(name) - 1, value)

static void submit(struct channel *channel, struct exchange *exchange)
{
    const char *authority = channel->http->config->base_url + strlen("https://");
    const char *prefix = strchrnul(authority, '/');
    AUTO_FREE char *path = STR_JOIN(prefix, exchange->path);
    char length[24];
    VEC(nghttp2_nv) fields = {0};

    VEC_PUSH(&fields, FIELD(":authority", authority));
    fields.items[0].valuelen = (size_t)(prefix - authority);
    VEC_PUSH(&fields, FIELD(":method", exchange->method));
    VEC_PUSH(&fields, FIELD(":scheme", "https"));
    VEC_PUSH(&fields, FIELD(":path", path));
    VEC_PUSH(&fields, FIELD("user-agent", str_or(channel->http->user_agent, "")));
    for (const struct curl_slist *line = exchange->headers; line; line = line->next) {
        const char *colon = strchr(line->data, ':');

        if (str_starts(line->data, "Host: "))
            fields.items[0] = FIELD(":authority", colon + 2);
        else if (colon[1]) /* a bare name only tells libcurl to leave its own out */
            VEC_PUSH(&fields, field(line->data, (size_t)(colon - line->data), colon + 2));
    }
    if (exchange->body) {
        exchange->unsent = strlen(exchange->body);
        snprintf(length, sizeof(length), "%zu", exchange->unsent);
        VEC_PUSH(&fields, FIELD("content-length", length));
    }

    int32_t stream = nghttp2_submit_request(
        channel->session, NULL, fields.items, fields.count,
        exchange->body ? &(nghttp2_data_provider){.read_callback = give_body} : NULL, exchange);

    free(fields.items);
    exchange->stream = GREATER(stream, 0);
    list_add(stream > 0 ? &channel->under_way : &channel->ended, &exchange->link);
}

/* A request is handed over only when it can leave at once, so that `may_send` is the last word. */
static void submit_waiting(struct channel *channel)
{
    uint32_t most = nghttp2_session_get_remote_settings(channel->session,
                                                        NGHTTP2_SETTINGS_MAX_CONCURRENT_STREAMS);

    channel->retiring |= !nghttp2_session_check_request_allowed(channel->session);
    LIST_EACH(exchange, &channel->waiting, struct exchange, link) {
        if (channel->retiring || channel->output.length || channel->under_way.count >= most ||
            !channel->hooks->may_send(exchange))
            list_add(&channel->ended, &exchange->link);
        else
            submit(channel, exchange);
    }
}

static bool write_output(struct channel *channel)
{
    struct text *output = &channel->output;
    const uint8_t *bytes;
    ssize_t length;
    size_t written = 0;
    CURLcode result = CURLE_OK;

    while ((length = nghttp2_session_mem_send(channel->session, &bytes)) > 0)
        text_add_bytes(output, bytes, (size_t)length);
    while (written < output->length && result == CURLE_OK) {
        size_t taken = 0;

        result = curl_easy_send(channel->call.handle, output->bytes + written,
                                output->length - written, &taken);
        written += taken;
    }
    if (written) {
        output->length -= written;
        memmove(output->bytes, output->bytes + written, output->length);
    }
    if (channel->awaits_room != (output->length > 0)) {
        channel->awaits_room = output->length > 0;
        reactor_watch(channel->http->reactor, channel->descriptor,
                      channel->awaits_room ? EPOLLIN | EPOLLOUT : EPOLLIN);
    }
    return length == 0 && (result == CURLE_OK || result == CURLE_AGAIN);
}

static bool read_input(struct channel *channel)
{
    for (int i = 0; i < MOST_RECORDS_A_TURN; i++) {
        uint8_t bytes[RECORD_BYTES];
        size_t length = 0;
        CURLcode result = curl_easy_recv(channel->call.handle, bytes, sizeof(bytes), &length);

        if (result == CURLE_AGAIN) {
            channel->unread = false;
            return true;
        }
        if (!length || nghttp2_session_mem_recv(channel->session, bytes, length) < 0)
            return false;
        reactor_cancel(channel->http->reactor, &channel->pulse);
        channel->silence = SILENCE_NONE;
    }
    want_turn(channel);
    return true;
}

static void hang_up(struct channel *channel)
{
    if (channel->session) {
        reactor_watch(channel->http->reactor, channel->descriptor, 0);
        /* libcurl 7.81 would leave it open for a while. */
        shutdown(channel->descriptor, SHUT_RDWR);
    }
    nghttp2_session_del(STEAL(channel->session));
    http_abandon(channel->http, channel->call.handle);
    curl_easy_cleanup(STEAL(channel->call.handle));
    free(STEAL(channel->certificate_pem));
    text_release(&channel->output);
    reactor_cancel(channel->http->reactor, &channel->pulse);
    channel->silence = SILENCE_NONE;
    channel->unread = channel->awaits_room = false;
    channel->retiring = channel->broken = channel->proven = false;
    LIST_EACH(exchange, &channel->under_way, struct exchange, link)
        exchange->stream = 0;
    list_add_all(&channel->ended, &channel->under_way);
    list_add_all(&channel->ended, &channel->waiting);
}

static void tell_ended(struct channel *channel)
{
    for (struct exchange *exchange; (exchange = LIST_POP(&channel->ended, struct exchange, link));)
        channel->hooks->ended(exchange);
}

/* The verdict waits for the turn, which reads first: it may be this process that was frozen. */
static void on_pulse(struct timer *timer)
{
    struct channel *channel = CONTAINER_OF(timer, struct channel, pulse);

    channel->silence++;
    channel->unread = true;
    want_turn(channel);
}

static void check_pulse(struct channel *channel)
{
    struct reactor *reactor = channel->http->reactor;

    if (timer_is_scheduled(&channel->pulse))
        return;
    if (channel->silence == SILENCE_FATAL) {
        channel->broken = true;
    } else if (channel->silence == SILENCE_SUSPECT) {
        nghttp2_submit_ping(channel->session, NGHTTP2_FLAG_NONE, NULL);
        /* In real time, whatever the speed of the clock. */
        reactor_schedule(reactor, &channel->pulse, PING_PATIENCE_MS * reactor->speed);
    } else if (channel->under_way.count || channel->waiting.count) {
        reactor_schedule(reactor, &channel->pulse, QUIET_MS);
    }
}

/* Reads first, so that nothing is sent into a connection whose end has already arrived. Those who
 * hear of an answer may ask again in the same turn. */
static void take_turn(struct timer *timer)
{
    struct channel *channel = CONTAINER_OF(timer, struct channel, turn);

    if (channel->session && channel->unread && !channel->broken)
        channel->broken = !read_input(channel);
    tell_ended(channel);
    if (channel->session)
        check_pulse(channel);
    if (channel->session && !channel->broken) {
        submit_waiting(channel);
        channel->broken = !write_output(channel) || !nghttp2_session_want_read(channel->session);
    }
    if (channel->broken && !channel->proven)
        shun(channel, SHUN_MS);
    if (channel->broken || (channel->retiring && !channel->under_way.count))
        hang_up(channel);
    tell_ended(channel);
}

static nghttp2_session *new_session(struct channel *channel)
{
    static const nghttp2_settings_entry settings[] = {
        {NGHTTP2_SETTINGS_ENABLE_PUSH, 0},
        {NGHTTP2_SETTINGS_INITIAL_WINDOW_SIZE, WINDOW_BYTES},
    };
    nghttp2_session_callbacks *callbacks;
    nghttp2_session *session;

    if (nghttp2_session_callbacks_new(&callbacks))
        abort(); /* out of memory */
    nghttp2_session_callbacks_set_on_header_callback(callbacks, on_header);
    nghttp2_session_callbacks_set_on_data_chunk_recv_callback(callbacks, on_data);
    nghttp2_session_callbacks_set_on_frame_recv_callback(callbacks, on_frame);
    nghttp2_session_callbacks_set_on_stream_close_callback(callbacks, on_stream_closed);
    if (nghttp2_session_client_new(&session, callbacks, channel))
        abort();
    nghttp2_session_callbacks_del(callbacks);
    nghttp2_submit_settings(session, NGHTTP2_FLAG_NONE, settings, ARRAY_LEN(settings));
    nghttp2_session_set_local_window_size(session, NGHTTP2_FLAG_NONE, 0, WINDOW_BYTES);
    return session;
}

/* Offered behind libcurl's back, so that it leaves the protocol to us. */
static CURLcode offer_http2(CURL *handle, void *tls, void *context)
{
    static const unsigned char protocols[] = "\2h2\10http/1.1";

    (void)handle, (void)context;
    SSL_CTX_set_mode(tls, SSL_MODE_ENABLE_PARTIAL_WRITE | SSL_MODE_ACCEPT_MOVING_WRITE_BUFFER);
    SSL_CTX_set_read_ahead(tls, 1);
    SSL_CTX_set_default_read_buffer_len(tls, READ_AHEAD_BYTES);
    return SSL_CTX_set_alpn_protos(tls, protocols, sizeof(protocols) - 1) ? CURLE_OUT_OF_MEMORY
                                                                          : CURLE_OK;
}

static bool speaks_http2(CURL *handle)
{
    const struct curl_tlssessioninfo *tls = NULL;
    const unsigned char *protocol = NULL;
    unsigned length = 0;
    size_t none;

    /* libcurl knows the connection again only once it is used. */
    curl_easy_send(handle, "", 0, &none);
    curl_easy_getinfo(handle, CURLINFO_TLS_SSL_PTR, &tls);
    if (tls && tls->backend == CURLSSLBACKEND_OPENSSL && tls->internals)
        SSL_get0_alpn_selected(tls->internals, &protocol, &length);
    return length == 2 && memcmp(protocol, "h2", 2) == 0;
}

static void on_dialled(struct http_call *call, CURLcode result)
{
    struct channel *channel = CONTAINER_OF(call, struct channel, call);

    curl_easy_getinfo(call->handle, CURLINFO_ACTIVESOCKET, &channel->descriptor);
    if (result == CURLE_OK && !speaks_http2(call->handle))
        shun(channel, LONG_SHUN_MS);
    else if (result == CURLE_OK &&
             reactor_watch(channel->http->reactor, channel->descriptor, EPOLLIN))
        channel->session = new_session(channel);
    channel->broken |= !channel->session;
    channel->unread = true;
    want_turn(channel);
}

static void dial(struct channel *channel, const struct credentials *credentials)
{
    http_call_init(channel->http, &channel->call, on_dialled);

    CURL *handle = channel->call.handle;

    channel->call.keeps_connection = true;
    xstrset(&channel->certificate_pem, credentials->certificate_pem);
    http_set_pem(handle, CURLOPT_SSLCERT_BLOB, credentials->certificate_pem);
    http_set_pem(handle, CURLOPT_SSLKEY_BLOB, credentials->key_pem);
    curl_easy_setopt(handle, CURLOPT_URL, channel->http->config->base_url);
    curl_easy_setopt(handle, CURLOPT_CONNECT_ONLY, 1L);
    curl_easy_setopt(handle, CURLOPT_SSL_ENABLE_ALPN, 0L);
    curl_easy_setopt(handle, CURLOPT_SSL_CTX_FUNCTION, offer_http2);
    http_start(channel->http, handle);
}

bool channel_start(struct channel *channel, struct exchange *exchange,
                   const struct credentials *credentials)
{
    if (!channel->call.handle) {
        if (reactor_now_ms(channel->http->reactor) < channel->shunned_until_ms)
            return false;
        dial(channel, credentials);
    }
    channel->retiring |= !str_equal(channel->certificate_pem, credentials->certificate_pem);
    want_turn(channel);
    if (channel->retiring || channel->broken)
        return false;
    list_add(&channel->waiting, &exchange->link);
    return true;
}

void channel_abandon(struct channel *channel, struct exchange *exchange)
{
    list_remove(&exchange->link);
    if (!exchange->stream)
        return;
    cancel_stream(channel, exchange);
    /* Some of it may be among the output, which cannot be taken back in part. */
    channel->broken |= channel->output.length > 0;
    /* Whoever gives up on all of it may have reason to doubt the connection. */
    channel->retiring |= !channel->under_way.count;
    want_turn(channel);
}

bool channel_on_ready(struct channel *channel, const struct epoll_event *event)
{
    if (!channel->session || event->data.fd != channel->descriptor)
        return false;
    channel->unread = true;
    want_turn(channel);
    return true;
}

/* libcurl would offer HTTP/2 to such a proxy as well, and then not speak it. */
static bool may_have_tls_proxy(const struct kubeconfig *config)
{
    static const char *const variables[] = {"https_proxy", "HTTPS_PROXY", "all_proxy", "ALL_PROXY"};
    const char *proxy = config->proxy_url;

    for (size_t i = 0; str_empty(proxy) && !config->loopback && i < ARRAY_LEN(variables); i++)
        proxy = getenv(variables[i]);
    return str_starts(proxy, "https://");
}

void channel_init(struct channel *channel, struct http *http, const struct exchange_hooks *hooks)
{
    const char *tls = curl_version_info(CURLVERSION_NOW)->ssl_version;

    *channel = (struct channel){
        .http = http, .hooks = hooks, .turn.fire = take_turn, .pulse.fire = on_pulse};
    if (!str_starts(http->config->base_url, "https://") || !str_starts(tls, "OpenSSL/") ||
        may_have_tls_proxy(http->config))
        channel->shunned_until_ms = INT64_MAX;
}

void channel_release(struct channel *channel)
{
    if (channel->call.handle)
        hang_up(channel);
    if (channel->http)
        reactor_cancel(channel->http->reactor, &channel->turn);
}

#include "kube/transfer.h"

#include <assert.h>

/* The server gives up on an ordinary request after 60 s. */
#define REQUEST_TIME_LIMIT_MS (65 * SECOND_MS)
/* For all the pauses of one request together. */
#define PAUSE_BUDGET_MS MINUTE_MS

enum {
    MAX_RETRIES = 10,
    /* A 429 without Retry-After may be a verdict. */
    MAX_UNINVITED_RETRIES = 3,
    MAX_FAILURE_BODY_BYTES = 1 << 20,
};

static struct reactor *reactor_of(const struct transfer *transfer)
{
    return transfer->transport->http.reactor;
}

void outcome_read_status(struct outcome *outcome, const struct doc *status)
{
    /* The second is the word of allot's own API, which the proxy of a Service passes on. */
    const char *message = str_or(doc_string(status, "message"), doc_string(status, "error"));
    int64_t seconds = doc_int(status, "details.retryAfterSeconds", 0);

    if (!str_empty(message))
        error_set(&outcome->problem, "%s", message);
    snprintf(outcome->reason, sizeof(outcome->reason), "%s",
             str_or(doc_string(status, "reason"), ""));
    outcome->version_too_new =
        doc_find(doc_at(status, "details.causes"), "reason", "ResourceVersionTooLarge") != NULL;
    outcome->by_budget =
        doc_find(doc_at(status, "details.causes"), "reason", "DisruptionBudget") != NULL;
    if (!outcome->retry_after_ms && seconds > 0)
        outcome->retry_after_ms = LESSER(seconds, DAY_MS / SECOND_MS) * SECOND_MS;
}

void outcome_describe(const struct outcome *outcome, struct kube_message *message)
{
    message->status = outcome->status;
    message->problem = arena_strdup(&message->arena, outcome->problem.message);
    message->reason = arena_strdup(&message->arena, str_or(outcome->reason, NULL));
}

static void add_header(struct transfer *transfer, const char *start, const char *rest)
{
    AUTO_FREE char *line = str_printf("%s%s", start, rest);

    transfer->headers = curl_slist_append(transfer->headers, line);
    if (!transfer->headers)
        abort(); /* out of memory */
}

static void set_headers(struct transfer *transfer)
{
    const struct credentials *credentials = &transfer->transport->credentials;
    const struct transfer_request *request = &transfer->request;
    const char *content_type = str_or(request->content_type, "application/json");

    if (transfer->generation == credentials->generation && transfer->accept == request->accept &&
        str_equal(transfer->content_type, request->body ? content_type : NULL))
        return;
    if (transfer->generation != credentials->generation) {
        http_set_pem(transfer->call.handle, CURLOPT_SSLCERT_BLOB, credentials->certificate_pem);
        http_set_pem(transfer->call.handle, CURLOPT_SSLKEY_BLOB, credentials->key_pem);
    }
    transfer->generation = credentials->generation;
    transfer->accept = request->accept;
    xstrset(&transfer->content_type, request->body ? content_type : NULL);

    curl_slist_free_all(STEAL(transfer->headers));
    add_header(transfer, "Expect:", ""); /* or a large body waits for "100 Continue" */
    add_header(transfer, "Accept: ", str_or(request->accept, "application/json"));
    if (request->body)
        add_header(transfer, "Content-Type: ", content_type);
    if (credentials->token)
        add_header(transfer, "Authorization: Bearer ", credentials->token);
    VEC_EACH(line, &credentials->config->headers)
        add_header(transfer, *line, "");
    curl_easy_setopt(transfer->call.handle, CURLOPT_HTTPHEADER, transfer->headers);
}

static void forget_attempt(struct transfer *transfer)
{
    reactor_cancel(reactor_of(transfer), &transfer->deadline);
    transfer->answer = 0;
    transfer->oversized = false;
    transfer->curl_error[0] = '\0';
    text_release(&transfer->body);
}

static void set_url(struct transfer *transfer)
{
    const struct transfer_request *request = &transfer->request;

    text_truncate(&transfer->url, 0);
    text_add(&transfer->url, transfer->transport->http.config->base_url);
    text_add(&transfer->url, request->path);
    if (request->fence)
        text_printf(&transfer->url, "%ctimeout=%lldms", strchr(request->path, '?') ? '&' : '?',
                    (long long)GREATER(request->fence->cutoff_ms - transfer->launched_ms, 1));
}

/* The last moment before a request's first byte. */
static bool may_send(struct transfer *transfer)
{
    const struct fence *fence = transfer->request.fence;

    if (fence && reactor_now_ms(reactor_of(transfer)) >= fence->deadline_ms)
        return false;
    transfer->unanswered++;
    return true;
}

/* Also when libcurl repeats a request by itself. */
/* NOLINTNEXTLINE(readability-non-const-parameter): libcurl fixes the type */
static int on_connected(void *context, char *address, char *own_address, int port, int own_port)
{
    (void)address;
    (void)own_address;
    (void)port;
    (void)own_port;
    return may_send(context) ? CURL_PREREQFUNC_OK : CURL_PREREQFUNC_ABORT;
}

/* Returns the channel that took it, or NULL. */
static struct channel *start_exchange(struct transfer *transfer)
{
    struct transport *transport = transfer->transport;
    struct channel *channel = transfer->request.stream ? &transport->watches : &transport->writes;

    if (!transfer->request.multiplexed)
        return NULL;
    transfer->exchange = (struct exchange){
        .method = transfer->request.method,
        .path = transfer->url.bytes + strlen(transport->http.config->base_url),
        .body = transfer->request.body,
        .headers = transfer->headers,
    };
    return channel_start(channel, &transfer->exchange, &transport->credentials) ? channel : NULL;
}

static void start_call(struct transfer *transfer)
{
    const struct transfer_request *request = &transfer->request;
    CURL *handle = transfer->call.handle;

    curl_easy_setopt(handle, CURLOPT_URL, transfer->url.bytes);
    curl_easy_setopt(handle, CURLOPT_POSTFIELDS, request->body);
    if (!request->body)
        curl_easy_setopt(handle, CURLOPT_HTTPGET, 1L);
    curl_easy_setopt(handle, CURLOPT_CUSTOMREQUEST, request->method);
    curl_easy_setopt(handle, CURLOPT_FORBID_REUSE, (long)request->own_connection);
    curl_easy_setopt(handle, CURLOPT_FRESH_CONNECT, (long)transfer->avoids_pool);
    http_start(&transfer->transport->http, handle);
}

static void launch(struct transfer *transfer)
{
    transfer->launched_ms = reactor_now_ms(reactor_of(transfer));
    set_url(transfer);
    set_headers(transfer);
    reactor_schedule(reactor_of(transfer), &transfer->deadline, transfer->request.time_limit_ms);
    transfer->channel = start_exchange(transfer);
    if (!transfer->channel)
        start_call(transfer);
}

static void attempt(struct transfer *transfer)
{
    forget_attempt(transfer);
    if (credentials_prepare(&transfer->transport->credentials))
        launch(transfer);
    else
        list_add(&transfer->transport->waiting, &transfer->link);
}

static void on_credentials_settled(struct credentials *credentials, const struct error *failure)
{
    struct transport *transport = CONTAINER_OF(credentials, struct transport, credentials);

    /* Those that `done` starts join the end of the list, and wait for the next run. */
    for (size_t left = transport->waiting.count; left > 0 && transport->waiting.count; left--) {
        struct transfer *transfer = LIST_POP(&transport->waiting, struct transfer, link);

        if (failure)
            transfer->request.done(transfer, &(struct outcome){.problem = *failure});
        else
            launch(transfer);
    }
}

static void note_answer(struct transfer *transfer)
{
    long status = 0;

    if (transfer->channel)
        status = transfer->exchange.status;
    else
        curl_easy_getinfo(transfer->call.handle, CURLINFO_RESPONSE_CODE, &status);
    transfer->answer = (int)status;
}

static size_t on_header(char *bytes, size_t one, size_t length, void *context)
{
    struct transfer *transfer = context;

    (void)one;
    if (transfer->request.stream && length && (*bytes == '\r' || *bytes == '\n')) {
        long status = 0;

        /* Not kept: these may be the headers of a proxy, or of an interim answer. */
        curl_easy_getinfo(transfer->call.handle, CURLINFO_RESPONSE_CODE, &status);
        if (status_is_success((int)status))
            transfer->request.stream(transfer, bytes, 0);
    }
    return length;
}

static bool take_body(struct transfer *transfer, const char *bytes, size_t length)
{
    if (!transfer->answer)
        note_answer(transfer);
    if (!status_is_success(transfer->answer)) {
        if (transfer->body.length < MAX_FAILURE_BODY_BYTES)
            text_add_bytes(&transfer->body, bytes, length);
    } else if (transfer->request.stream) {
        return transfer->request.stream(transfer, bytes, length);
    } else if (transfer->request.keep_body) {
        transfer->oversized = transfer->body.length + length > TRANSFER_MAX_BODY_BYTES;
        if (transfer->oversized)
            return false;
        text_add_bytes(&transfer->body, bytes, length);
    }
    return true;
}

static size_t on_body(char *bytes, size_t one, size_t length, void *context)
{
    (void)one;
    return take_body(context, bytes, length) ? length : 0;
}

struct text transfer_take_body(struct transfer *transfer)
{
    struct text body = transfer->body;

    transfer->body = (struct text){0};
    return body;
}

struct doc *transfer_parse(struct transfer *transfer, struct arena *arena, struct error *err)
{
    SCOPED(text) struct text body = transfer_take_body(transfer);

    return json_read(transfer->transport->reader, arena, text_string(&body), body.length, err);
}

/* The API server refuses with a Status; its outer filters and proxies do so in plain text. */
static void read_refusal(struct transfer *transfer, struct outcome *outcome)
{
    const char *body = text_string(&transfer->body),
               *token = transfer->transport->credentials.token;
    int line_length = (int)strcspn(body, "\r\n");
    SCOPED(arena) struct arena arena = {0};
    curl_off_t seconds = transfer->exchange.retry_after_seconds;
    struct error ignored;

    if (!transfer->channel)
        curl_easy_getinfo(transfer->call.handle, CURLINFO_RETRY_AFTER, &seconds);
    if (seconds > 0)
        outcome->retry_after_ms = LESSER(seconds, DAY_MS / SECOND_MS) * SECOND_MS;

    /* Some proxies quote the request that they refuse. */
    AUTO_FREE char *quoted = token ? str_printf("Bearer %s", token) : NULL;
    bool leaks = quoted && strstr(body, quoted);

    error_set(&outcome->problem, "the server answered %d%s%.*s", outcome->status,
              line_length && !leaks ? ": " : "", leaks ? 0 : LESSER(line_length, 200), body);
    if (!leaks)
        outcome_read_status(outcome, transfer_parse(transfer, &arena, &ignored));
}

/* Arranges another attempt, if this refusal deserves one. */
static bool retry(struct transfer *transfer, const struct outcome *outcome)
{
    if (outcome->status == 401 && !transfer->reauthenticated &&
        credentials_refused(&transfer->transport->credentials, transfer->generation)) {
        transfer->reauthenticated = true;
        attempt(transfer);
        return true;
    }

    bool invited = outcome->retry_after_ms > 0 && !outcome->version_too_new;
    int64_t pause_ms = invited ? outcome->retry_after_ms : SECOND_MS;

    if (outcome->by_budget || transfer->request.never_pauses ||
        (outcome->status != 429 && !(outcome->status >= 500 && invited)))
        return false;
    if (transfer->retries >= (invited ? MAX_RETRIES : MAX_UNINVITED_RETRIES) ||
        transfer->paused_ms + pause_ms > PAUSE_BUDGET_MS)
        return false;
    transfer->retries++;
    transfer->paused_ms += pause_ms;
    reactor_schedule(reactor_of(transfer), &transfer->pause,
                     reactor_jitter(reactor_of(transfer), pause_ms, pause_ms / 4));
    return true;
}

/* libcurl may learn only by using a pooled connection that the server has closed it. It then takes
 * another, but gives up after five, and a restart or a load balancer closes them all. */
static bool retry_past_dead_pool(struct transfer *transfer, CURLcode result)
{
    long new_connections = 0;

    curl_easy_getinfo(transfer->call.handle, CURLINFO_NUM_CONNECTS, &new_connections);
    if (result != CURLE_SEND_ERROR || transfer->answer || new_connections || transfer->avoids_pool)
        return false;
    transfer->avoids_pool = true;
    attempt(transfer);
    return true;
}

/* `problem` is NULL if the whole answer came. */
static void conclude(struct transfer *transfer, const char *problem)
{
    struct outcome outcome = {.oversized = transfer->oversized};

    reactor_cancel(reactor_of(transfer), &transfer->deadline);
    if (transfer->oversized) {
        error_set(&outcome.problem, "the answer is larger than the limit of %d MiB",
                  TRANSFER_MAX_BODY_BYTES >> 20);
    } else if (problem) {
        error_set(&outcome.problem, "%s", problem);
    } else {
        outcome.status = transfer->answer;
        transfer->unanswered--;
        if (!status_is_success(outcome.status)) {
            read_refusal(transfer, &outcome);
            if (retry(transfer, &outcome))
                return;
        }
    }
    if (!status_is_success(outcome.status))
        text_release(&transfer->body);
    transfer->request.done(transfer, &outcome);
}

static void on_call_done(struct http_call *call, CURLcode result)
{
    struct transfer *transfer = CONTAINER_OF(call, struct transfer, call);

    note_answer(transfer);
    if (result == CURLE_OK)
        conclude(transfer, NULL);
    else if (result == CURLE_ABORTED_BY_CALLBACK)
        conclude(transfer, FENCE_PROBLEM);
    else if (!retry_past_dead_pool(transfer, result))
        conclude(transfer, str_or(transfer->curl_error, curl_easy_strerror(result)));
}

static struct transfer *transfer_of(struct exchange *exchange)
{
    return CONTAINER_OF(exchange, struct transfer, exchange);
}

static bool exchange_may_send(struct exchange *exchange)
{
    return may_send(transfer_of(exchange));
}

static bool on_exchange_body(struct exchange *exchange, const char *bytes, size_t length)
{
    return take_body(transfer_of(exchange), bytes, length);
}

static void on_exchange_ended(struct exchange *exchange)
{
    struct transfer *transfer = transfer_of(exchange);

    note_answer(transfer);
    if (exchange->status) {
        conclude(transfer, exchange->complete ? NULL : "the answer broke off");
        return;
    }
    transfer->unanswered -= exchange->refused;
    transfer->request.multiplexed = false;
    attempt(transfer);
}

static void on_deadline(struct timer *timer)
{
    struct transfer *transfer = CONTAINER_OF(timer, struct transfer, deadline);
    struct outcome outcome = {0};

    note_answer(transfer);
    transfer_abandon(transfer);
    text_release(&transfer->body);
    error_set(&outcome.problem, "the server did not finish answering within %.3g s",
              (double)transfer->request.time_limit_ms / SECOND_MS);
    transfer->request.done(transfer, &outcome);
}

static void on_pause_over(struct timer *timer)
{
    attempt(CONTAINER_OF(timer, struct transfer, pause));
}

void transfer_start(struct transfer *transfer, const struct transfer_request *request)
{
    assert(request->path[0] == '/'); /* anything else could change the host */
    transfer->request = *request;
    if (!request->time_limit_ms)
        transfer->request.time_limit_ms = REQUEST_TIME_LIMIT_MS;
    transfer->avoids_pool = request->own_connection;
    transfer->reauthenticated = false;
    transfer->retries = transfer->unanswered = 0;
    transfer->paused_ms = 0;
    attempt(transfer);
}

void transfer_init(struct transfer *transfer, struct transport *transport)
{
    *transfer = (struct transfer){
        .transport = transport,
        .deadline.fire = on_deadline,
        .pause.fire = on_pause_over,
    };
    http_call_init(&transport->http, &transfer->call, on_call_done);
    curl_easy_setopt(transfer->call.handle, CURLOPT_WRITEFUNCTION, on_body);
    curl_easy_setopt(transfer->call.handle, CURLOPT_WRITEDATA, transfer);
    curl_easy_setopt(transfer->call.handle, CURLOPT_HEADERFUNCTION, on_header);
    curl_easy_setopt(transfer->call.handle, CURLOPT_HEADERDATA, transfer);
    curl_easy_setopt(transfer->call.handle, CURLOPT_PREREQFUNCTION, on_connected);
    curl_easy_setopt(transfer->call.handle, CURLOPT_PREREQDATA, transfer);
    curl_easy_setopt(transfer->call.handle, CURLOPT_ERRORBUFFER, transfer->curl_error);
}

void transfer_abandon(struct transfer *transfer)
{
    list_remove(&transfer->link);
    reactor_cancel(reactor_of(transfer), &transfer->deadline);
    reactor_cancel(reactor_of(transfer), &transfer->pause);
    if (transfer->channel)
        channel_abandon(transfer->channel, &transfer->exchange);
    http_abandon(&transfer->transport->http, transfer->call.handle);
}

void transfer_release(struct transfer *transfer)
{
    transfer_abandon(transfer);
    curl_easy_cleanup(transfer->call.handle);
    curl_slist_free_all(transfer->headers);
    text_release(&transfer->url);
    text_release(&transfer->body);
    free(transfer->content_type);
}

bool transport_init(struct transport *transport, const struct kubeconfig *config,
                    struct reactor *reactor, const char *user_agent, struct error *err)
{
    static const struct exchange_hooks hooks = {exchange_may_send, on_exchange_body,
                                                on_exchange_ended};

    *transport = (struct transport){.reader = json_reader_new()};
    credentials_init(&transport->credentials, config, reactor, on_credentials_settled);
    if (!http_init(&transport->http, config, reactor, user_agent, err))
        return false;
    channel_init(&transport->writes, &transport->http, &hooks);
    channel_init(&transport->watches, &transport->http, &hooks);
    return true;
}

void transport_on_ready(struct transport *transport, const struct epoll_event *event)
{
    if (!channel_on_ready(&transport->writes, event) &&
        !channel_on_ready(&transport->watches, event))
        http_on_ready(&transport->http, event);
}

void transport_release(struct transport *transport)
{
    channel_release(&transport->writes);
    channel_release(&transport->watches);
    http_release(&transport->http);
    credentials_release(&transport->credentials);
    json_reader_free(transport->reader);
}

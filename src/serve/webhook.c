#include "serve/webhook.h"

#include "format/json.h"
#include "serve/admission.h"
#include "serve/connections.h"

#include <event2/buffer.h>
#include <event2/bufferevent.h>
#include <event2/bufferevent_ssl.h>
#include <event2/event.h>
#include <event2/http.h>
#include <openssl/err.h>
#include <openssl/ssl.h>
#include <pthread.h>
#include <signal.h>
#include <sys/eventfd.h>
#include <unistd.h>

enum {
    MOST_HEADER_BYTES = 16384,
    /* A review holds two objects of up to 3 MiB. */
    MOST_BODY_BYTES = 7 << 20,
    /* The API server drops an idle connection after 90 s. Closing first could lose a request. */
    PATIENCE_SECONDS = 100,
    /* An API server has at most 600 requests under way, by default. */
    MOST_CONNECTIONS = 2048,
    MOST_UNANSWERED_BYTES = 64 << 20
};

struct webhook {
    pthread_t thread;
    bool running;
    int stop_bell;

    pthread_mutex_t lock; /* over these two, and never held during a review */
    SSL_CTX *tls;
    struct review_context *next_context;

    /* The thread's own while it runs. */
    struct event_base *loop;
    struct event *stop;
    struct evhttp *http;
    struct connections *connections;
    struct json_reader *reader;
    struct review_context *context;
};

static SSL_CTX *tls_new(void)
{
    SSL_CTX *tls = SSL_CTX_new(TLS_server_method());

    if (!tls || !SSL_CTX_set_min_proto_version(tls, TLS1_2_VERSION))
        abort();
    SSL_CTX_set_options(tls, SSL_OP_NO_RENEGOTIATION);
    return tls;
}

/* Given NULL, evhttp would serve the connection in plain text. */
static struct bufferevent *accept_tls(struct event_base *loop, void *argument)
{
    struct webhook *webhook = argument;

    pthread_mutex_lock(&webhook->lock);

    SSL *session = SSL_new(webhook->tls);

    pthread_mutex_unlock(&webhook->lock);

    struct bufferevent *connection =
        session ? bufferevent_openssl_socket_new(loop, -1, session, BUFFEREVENT_SSL_ACCEPTING,
                                                 BEV_OPT_CLOSE_ON_FREE)
                : NULL;

    if (!connection)
        abort();
    bufferevent_openssl_set_allow_dirty_shutdown(connection, 1);
    return connection;
}

static const struct review_context *latest_context(struct webhook *webhook)
{
    pthread_mutex_lock(&webhook->lock);

    struct review_context *next = STEAL(webhook->next_context);

    pthread_mutex_unlock(&webhook->lock);
    if (next) {
        review_context_free(webhook->context);
        webhook->context = next;
    }
    return webhook->context;
}

static void reply(struct evhttp_request *request, int status, const char *type, const char *body)
{
    evhttp_add_header(evhttp_request_get_output_headers(request), "Content-Type", type);
    evbuffer_add(evhttp_request_get_output_buffer(request), body, strlen(body));
    evhttp_send_reply(request, status, NULL, NULL);
}

static void answer_review(struct webhook *webhook, struct evhttp_request *request,
                          enum review_phase phase)
{
    struct evbuffer *body = evhttp_request_get_input_buffer(request);
    size_t length = evbuffer_get_length(body);
    const char *bytes = length ? (const char *)evbuffer_pullup(body, -1) : "";
    SCOPED(arena) struct arena arena = {0};
    SCOPED(text) struct text out = {0};
    struct error err;
    const struct doc *answer = admission_answer(
        &arena, webhook->context, phase, json_read(webhook->reader, &arena, bytes, length, &err));

    if (!answer) {
        reply(request, HTTP_BADREQUEST, "text/plain", "expected an AdmissionReview\n");
        return;
    }
    json_write(&out, answer);
    reply(request, HTTP_OK, "application/json", out.bytes);
}

/* The URL may have a path of its own, which a proxy may or may not pass on. */
static void on_request(struct evhttp_request *request, void *argument)
{
    struct webhook *webhook = argument;
    const char *path = str_or(evhttp_uri_get_path(evhttp_request_get_evhttp_uri(request)), "");
    bool mutates = str_ends(path, review_phase_path(REVIEW_MUTATE));

    connections_note_request(webhook->connections, request);
    if (!mutates && !str_ends(path, review_phase_path(REVIEW_VALIDATE)))
        reply(request, HTTP_NOTFOUND, "text/plain", "not found\n");
    else if (!latest_context(webhook))
        reply(request, HTTP_SERVUNAVAIL, "text/plain", "not ready\n");
    else
        answer_review(webhook, request, mutates ? REVIEW_MUTATE : REVIEW_VALIDATE);
}

static void on_stop(evutil_socket_t descriptor, short what, void *loop)
{
    (void)descriptor;
    (void)what;
    event_base_loopbreak(loop);
}

static void *run(void *argument)
{
    struct webhook *webhook = argument;

    event_base_dispatch(webhook->loop);
    /* Here the SIGPIPE that a TLS farewell can raise is blocked. */
    evhttp_free(STEAL(webhook->http));
    return NULL;
}

static bool start_thread(struct webhook *webhook, struct error *err)
{
    sigset_t all, before;

    webhook->stop = event_new(webhook->loop, webhook->stop_bell, EV_READ, on_stop, webhook->loop);
    if (!webhook->stop || event_add(webhook->stop, NULL) != 0)
        abort();

    /* A thread starts with its creator's mask, and signals are the caller's business. */
    sigfillset(&all);
    pthread_sigmask(SIG_SETMASK, &all, &before);

    int code = pthread_create(&webhook->thread, NULL, run, webhook);

    pthread_sigmask(SIG_SETMASK, &before, NULL);
    webhook->running = !code;
    return !code || error_set(err, "cannot start a thread: %s", strerror(code));
}

struct webhook *webhook_listen(const struct listen_address *address, struct error *err)
{
    AUTO(webhook) struct webhook *webhook = NEW(struct webhook);

    pthread_mutex_init(&webhook->lock, NULL);
    webhook->stop_bell = eventfd(0, EFD_CLOEXEC);
    webhook->tls = tls_new();
    webhook->reader = json_reader_new();
    webhook->loop = event_base_new();
    webhook->http = webhook->loop ? evhttp_new(webhook->loop) : NULL;
    if (!webhook->http || webhook->stop_bell < 0)
        abort();
    evhttp_set_allowed_methods(webhook->http, EVHTTP_REQ_POST);
    evhttp_set_max_headers_size(webhook->http, MOST_HEADER_BYTES);
    evhttp_set_max_body_size(webhook->http, MOST_BODY_BYTES);
    evhttp_set_gencb(webhook->http, on_request, webhook);
    webhook->connections = connections_listen(
        webhook->loop, webhook->http, address,
        (struct connection_limits){MOST_CONNECTIONS, MOST_UNANSWERED_BYTES, PATIENCE_SECONDS},
        accept_tls, webhook, err);
    return webhook->connections && start_thread(webhook, err) ? STEAL(webhook) : NULL;
}

void webhook_free(struct webhook *webhook)
{
    if (!webhook)
        return;
    if (webhook->running) {
        eventfd_write(webhook->stop_bell, 1);
        pthread_join(webhook->thread, NULL);
    }
    if (webhook->http)
        evhttp_free(webhook->http);
    connections_free(webhook->connections);
    if (webhook->stop)
        event_free(webhook->stop);
    event_base_free(webhook->loop);
    close(webhook->stop_bell);
    json_reader_free(webhook->reader);
    review_context_free(webhook->context);
    review_context_free(webhook->next_context);
    SSL_CTX_free(webhook->tls);
    pthread_mutex_destroy(&webhook->lock);
    free(webhook);
}

static bool use_certificate(SSL_CTX *tls, const char *certificate_pem, const char *key_pem)
{
    BIO *certificate_in = BIO_new_mem_buf(certificate_pem, -1);
    BIO *key_in = BIO_new_mem_buf(key_pem, -1);
    /* The empty pass phrase keeps OpenSSL from asking at the terminal. */
    X509 *certificate = PEM_read_bio_X509(certificate_in, NULL, NULL, "");
    EVP_PKEY *key = PEM_read_bio_PrivateKey(key_in, NULL, NULL, "");
    bool ok = certificate && key && SSL_CTX_use_cert_and_key(tls, certificate, key, NULL, 1) == 1;

    EVP_PKEY_free(key);
    X509_free(certificate);
    BIO_free(key_in);
    BIO_free(certificate_in);
    return ok;
}

bool webhook_set_certificate(struct webhook *webhook, const char *certificate, const char *key,
                             struct error *err)
{
    SSL_CTX *tls = tls_new();

    if (!use_certificate(tls, certificate, key)) {
        error_set(err, "%s", str_or(ERR_reason_error_string(ERR_get_error()), "it is malformed"));
        ERR_clear_error();
        SSL_CTX_free(tls);
        return false;
    }
    pthread_mutex_lock(&webhook->lock);
    /* Each open connection holds a reference of its own. */
    SSL_CTX_free(webhook->tls);
    webhook->tls = tls;
    pthread_mutex_unlock(&webhook->lock);
    return true;
}

void webhook_set_context_take(struct webhook *webhook, struct review_context *context)
{
    pthread_mutex_lock(&webhook->lock);
    review_context_free(webhook->next_context);
    webhook->next_context = context;
    pthread_mutex_unlock(&webhook->lock);
}

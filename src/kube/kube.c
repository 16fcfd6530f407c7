/* The client's thread, and the calls that cross to it.
 *
 *     caller --- sources, writes ---> follower, write_queue ---> transfer ---> http ---> server
 *            --- Lease orders ------> lease                      credentials   channel
 *            <------- outbox --------
 *
 * The threads share only the mailboxes, the atomic flags and the kubeconfig, which is constant. */
#include "kube/kube.h"

#include "kube/follower.h"
#include "kube/lease.h"
#include "kube/stream.h"

#include <errno.h>
#include <signal.h>

struct kube {
    struct kubeconfig config;
    struct mailbox new_writes;
    struct mailbox new_sources; /* also rung for the flags, and when the receiver catches up */
    struct mailbox lease_orders;
    atomic_bool retry_absent, stopping;
    _Atomic uint64_t relists_wanted;
    _Atomic int64_t pinged_ms; /* 0 once the thread has responded */
    struct outbox outbox;
    pthread_t thread;
    bool running;

    /* The thread's own while it runs. */
    struct reactor reactor;
    struct transport transport;
    struct followers followers;
    struct write_queue writes;
    struct leases leases;
    uint64_t relists_begun;
};

static void take_writes(struct kube *kube)
{
    struct list taken = {0};

    mailbox_take_all(&kube->new_writes, &taken);
    write_queue_add_take(&kube->writes, &taken);
}

static void take_sources(struct kube *kube)
{
    struct list taken = {0};

    mailbox_take_all(&kube->new_sources, &taken);

    uint64_t wanted = atomic_load(&kube->relists_wanted);

    atomic_store(&kube->pinged_ms, 0);
    if (wanted != kube->relists_begun) {
        outbox_add(&kube->outbox, KUBE_RELISTING, NULL)->serial = kube->relists_begun = wanted;
        followers_relist(&kube->followers);
    }
    followers_add_take(&kube->followers, &taken);
    if (atomic_exchange(&kube->retry_absent, false))
        followers_retry_absent(&kube->followers);
    followers_resume(&kube->followers);
}

static void take_lease_orders(struct kube *kube)
{
    struct list taken = {0};

    mailbox_take_all(&kube->lease_orders, &taken);
    leases_obey_take(&kube->leases, &taken);
}

static void *run(void *context)
{
    struct kube *kube = context;

    while (!atomic_load(&kube->stopping)) {
        struct epoll_event events[64];
        int count = reactor_wait(&kube->reactor, events, ARRAY_LEN(events));

        /* The sleep may have outlasted a term, whose requests must not move another byte. */
        leases_tend(&kube->leases);
        for (int i = 0; i < count; i++) {
            if (events[i].data.fd == kube->new_writes.bell)
                take_writes(kube);
            else if (events[i].data.fd == kube->new_sources.bell)
                take_sources(kube);
            else if (events[i].data.fd == kube->lease_orders.bell)
                take_lease_orders(kube);
            else
                transport_on_ready(&kube->transport, &events[i]);
        }
        reactor_fire_due(&kube->reactor);
        leases_tend(&kube->leases);
        outbox_flush(&kube->outbox);
        reactor_rest(&kube->reactor, write_queue_rest_ms(&kube->writes));
    }

    /* What is still in the mail is taken only to be freed. Connections close on this thread,
     * where the SIGPIPE that a TLS farewell can raise is blocked. */
    take_writes(kube);
    take_sources(kube);
    take_lease_orders(kube);
    write_queue_release(&kube->writes);
    leases_release(&kube->leases);
    followers_release(&kube->followers);
    transport_release(&kube->transport);
    return NULL;
}

static bool start_thread(struct kube *kube, struct error *err)
{
    sigset_t all, before;

    if (!reactor_watch(&kube->reactor, kube->new_writes.bell, EPOLLIN) ||
        !reactor_watch(&kube->reactor, kube->lease_orders.bell, EPOLLIN) ||
        !reactor_watch(&kube->reactor, kube->new_sources.bell, EPOLLIN))
        return error_set(err, "cannot wait on an eventfd: %s", strerror(errno));

    /* A thread starts with its creator's mask, and signals are the caller's business. */
    sigfillset(&all);
    pthread_sigmask(SIG_SETMASK, &all, &before);

    int code = pthread_create(&kube->thread, NULL, run, kube);

    pthread_sigmask(SIG_SETMASK, &before, NULL);
    if (code)
        return error_set(err, "cannot start a thread: %s", strerror(code));
    pthread_setname_np(kube->thread, "api-client");
    kube->running = true;
    return true;
}

struct kube *kube_open(const struct kube_options *options, struct error *err)
{
    if (curl_global_init(CURL_GLOBAL_DEFAULT) != CURLE_OK) {
        error_set(err, "cannot start libcurl");
        return NULL;
    }

    AUTO(kube) struct kube *kube = NEW(struct kube);
    const char *user_agent = arena_strdup(&kube->config.arena, options->user_agent);

    /* All are tried, so that kube_free finds each fit to release. */
    bool ok = reactor_init(&kube->reactor, options->clock_speed, err);

    ok = mailbox_init(&kube->new_writes, err) && ok;
    ok = mailbox_init(&kube->new_sources, err) && ok;
    ok = mailbox_init(&kube->lease_orders, err) && ok;
    ok = outbox_init(&kube->outbox, err) && ok;
    if (!ok || !kubeconfig_load(&kube->config, options, err))
        return NULL;

    kube->followers = (struct followers){.transport = &kube->transport, .outbox = &kube->outbox};
    kube->writes = (struct write_queue){.transport = &kube->transport, .outbox = &kube->outbox};
    kube->writes.read_only = options->read_only;
    kube->leases.writes = &kube->writes;
    if (!transport_init(&kube->transport, &kube->config, &kube->reactor, user_agent, err) ||
        !start_thread(kube, err)) {
        transport_release(&kube->transport);
        return NULL;
    }
    return STEAL(kube);
}

void kube_free(struct kube *kube)
{
    if (!kube)
        return;
    if (kube->running) {
        atomic_store(&kube->stopping, true);
        mailbox_ring(&kube->new_sources);
        pthread_join(kube->thread, NULL);
    }
    outbox_release(&kube->outbox);
    mailbox_release(&kube->lease_orders);
    mailbox_release(&kube->new_sources);
    mailbox_release(&kube->new_writes);
    reactor_release(&kube->reactor);
    kubeconfig_release(&kube->config);
    free(kube);
    curl_global_cleanup();
}

bool kube_stream(const struct kube *kube, const char *path, kube_stream_fn take, void *context,
                 struct kube_message *outcome)
{
    return stream_read(&kube->config, kube->transport.http.user_agent, path, take, context,
                       outcome);
}

const char *kube_server(const struct kube *kube)
{
    return kube->config.server;
}

const char *kube_own_namespace(const struct kube *kube)
{
    return kube->config.own_namespace;
}

const char *kube_context(const struct kube *kube)
{
    return kube->config.context;
}

const char *kube_context_namespace(const struct kube *kube)
{
    return kube->config.context_namespace;
}

void kube_follow(struct kube *kube, const struct kube_source *source)
{
    mailbox_put(&kube->new_sources, follower_new(source));
}

void kube_retry_absent(struct kube *kube)
{
    if (!atomic_exchange(&kube->retry_absent, true))
        mailbox_ring(&kube->new_sources);
}

uint64_t kube_relist(struct kube *kube)
{
    uint64_t serial = atomic_fetch_add(&kube->relists_wanted, 1) + 1;

    mailbox_ring(&kube->new_sources);
    return serial;
}

int64_t kube_stalled_ms(struct kube *kube)
{
    int64_t now_ms = reactor_now_ms(&kube->reactor), pinged_ms = 0;

    if (!atomic_compare_exchange_strong(&kube->pinged_ms, &pinged_ms, now_ms))
        return now_ms - pinged_ms;
    mailbox_ring(&kube->new_sources);
    return 0;
}

void kube_contend(struct kube *kube, const struct kube_lease *lease)
{
    mailbox_put(&kube->lease_orders, lease_order_new(LEASE_CONTEND, lease, NULL));
}

static void order(struct kube *kube, enum lease_verb verb, const void *tag, const char *text)
{
    mailbox_put(&kube->lease_orders, lease_order_new(verb, &(struct kube_lease){.tag = tag}, text));
}

void kube_lease_hint(struct kube *kube, const void *tag, const char *version)
{
    order(kube, LEASE_HINT, tag, version);
}

void kube_lease_note(struct kube *kube, const void *tag, const char *note)
{
    order(kube, LEASE_NOTE, tag, note);
}

void kube_resign(struct kube *kube, const void *tag)
{
    order(kube, LEASE_RESIGN, tag, NULL);
}

void kube_send(struct kube *kube, const struct kube_request *request)
{
    mailbox_put(&kube->new_writes, queued_write_new(request));
}

int kube_descriptor(const struct kube *kube)
{
    return kube->outbox.mailbox.bell;
}

struct kube_message *kube_receive(struct kube *kube)
{
    bool relieved;
    struct kube_message *message = outbox_receive(&kube->outbox, &relieved);

    if (relieved)
        mailbox_ring(&kube->new_sources);
    return message;
}

static bool is_unreserved(char c)
{
    return (c >= 'a' && c <= 'z') || (c >= 'A' && c <= 'Z') || (c >= '0' && c <= '9') || c == '-' ||
           c == '.' || c == '_' || c == '~';
}

void kube_add_escaped(struct text *out, const char *segment)
{
    bool climbs = str_equal(segment, ".") || str_equal(segment, "..");

    for (const char *c = segment; *c; c++) {
        if (is_unreserved(*c) && !climbs)
            text_add_char(out, *c);
        else
            text_printf(out, "%%%02X", (unsigned char)*c);
    }
}

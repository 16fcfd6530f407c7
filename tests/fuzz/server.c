/* The bytes of one connection to the HTTP server, which runs in this process on a port of loopback,
 * with all its routes. Inputs of odd length meet a server that wants a token. */
#include "cluster.h"

#include "format/documents.h"
#include "serve/dashboard.h"
#include "serve/metrics.h"
#include "serve/usage.h"

#include <arpa/inet.h>
#include <errno.h>
#include <event2/event.h>
#include <signal.h>
#include <unistd.h>

static const char manifests[] =
    "{apiVersion: v1, kind: Node, metadata: {name: node},\n"
    " status: {allocatable: {cpu: 8, memory: 8Gi, pods: 9, nvidia.com/gpu: 8}}}\n"
    "---\n"
    "{apiVersion: scheduling.run.ai/v2, kind: Queue, metadata: {name: default-queue}}\n"
    "---\n"
    "{apiVersion: v1, kind: Pod, metadata: {name: train}, spec: {schedulerName: allot,\n"
    " nodeName: node, containers: [{resources: {limits: {nvidia.com/gpu: 1}}}]}}\n";

static const char *no_trouble(void *shards)
{
    (void)shards;
    return NULL;
}

static struct shards *settled(void *shards, uint64_t *round)
{
    *round = 1;
    return shards;
}

static void decides(void *context, struct scrape *scrape)
{
    (void)context;
    (void)scrape;
}

static void review_token(void *context, const char *token, void *review)
{
    (void)context;
    guard_conclude(review, str_equal(token, "good") ? 200 : 401, "nobody has this token");
}

static struct shards *cluster_new(struct ledger *ledger)
{
    SCOPED(arena) struct arena arena = {0};
    SCOPED(run_batch) struct run_batch runs = {0};
    struct shards *shards = fuzz_shards_new();
    struct error err;

    DOC_EACH(object, documents_parse(&arena, "cluster", manifests, strlen(manifests), &err))
        shards_put(shards, fuzz_store(&arena, object), object);
    fuzz_settle(shards, FUZZ_NOW_MS);
    REQUIRE(shards_take_runs(shards, true, &runs));
    ledger_add_take(ledger, &runs);
    return shards;
}

/* It lives as long as the process. */
struct site {
    struct event_base *loop;
    struct metrics_source metrics;
    struct sockaddr_in address;
};

static void site_init(struct site *site, bool wants_token)
{
    struct error err;
    struct ledger *ledger = ledger_new(&(struct ledger_options){0});
    struct guard *guard = guard_new(&(struct guard_options){wants_token, "none"}, &err);
    struct server_source source = {.context = cluster_new(ledger),
                                   .unhealthy = no_trouble,
                                   .unready = no_trouble,
                                   .settled = settled};

    *site = (struct site){event_base_new(), {"fuzz", ledger, .scrape = decides}};

    struct server *server =
        server_listen(site->loop, &(struct listen_address){"127.0.0.1"}, &source, guard, &err);

    REQUIRE(server);
    site->address =
        (struct sockaddr_in){AF_INET, htons(server_port(server)), {htonl(INADDR_LOOPBACK)}};
    guard_set_reviewer(guard, review_token, NULL);
    server_lift_rate_limit(server);
    server_add_routes(server, usage_routes, ledger);
    server_add_routes(server, metrics_routes, &site->metrics);
    dashboard_add_routes(dashboard_new(), server);
    signal(SIGPIPE, SIG_IGN);
}

static void on_answer(evutil_socket_t client, short what, void *over)
{
    char block[1 << 16];
    ssize_t length = recv(client, block, sizeof(block), MSG_DONTWAIT);

    (void)what;
    *(bool *)over = !length || (length < 0 && errno != EAGAIN);
}

/* libFuzzer's alarm interrupts it, and thousands of connections a second use up the ports. */
static int dial(const struct sockaddr_in *address)
{
    for (int tries = 1;; tries++) {
        int client = socket(AF_INET, SOCK_STREAM, 0);

        if (connect(client, (const struct sockaddr *)address, sizeof(*address)) == 0)
            return client;
        if ((errno != EINTR && errno != EADDRNOTAVAIL) || tries == 100)
            fuzz_fail(strerror(errno), __FILE__, __LINE__);
        close(client);
        usleep(100 * 1000);
    }
}

void fuzz_one(const char *bytes, size_t length)
{
    static struct site sites[2];
    struct site *site = &sites[length % 2];
    bool over = false;

    if (!site->loop)
        site_init(site, length % 2);

    int client = dial(&site->address);

    send(client, bytes, length, MSG_DONTWAIT);
    shutdown(client, SHUT_WR);

    struct event *answer = event_new(site->loop, client, EV_READ | EV_PERSIST, on_answer, &over);

    event_add(answer, NULL);
    while (!over)
        event_base_loop(site->loop, EVLOOP_ONCE);
    event_free(answer);
    close(client);
}

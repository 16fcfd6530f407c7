#include "control/scheduler.h"

#include "base/duration.h"
#include "control/bookkeeper.h"
#include "control/crew.h"
#include "control/deployer.h"
#include "control/leftovers.h"
#include "control/log.h"
#include "format/json.h"
#include "reconcile/metrics/series.h"
#include "reconcile/shadow/report.h"
#include "reconcile/shards/views.h"

#include <event2/event.h>

enum {
    MESSAGES_PER_ROUND = 1000,
    STOP_PATIENCE_SECONDS = 10,
};

struct scheduler {
    struct event_base *loop;
    struct event *readable, *timer, *ledger_news;
    struct kube *kube;
    struct shards *shards;
    const char *shard; /* the only ones that it serves, or NULL */
    struct crew *crew;
    struct election *election; /* or NULL */
    struct feed *feed;
    struct leftovers *leftovers;
    struct registrar *registrar;  /* or NULL */
    struct deployer *deployer;    /* or NULL */
    struct bookkeeper bookkeeper; /* its ledger may be NULL */
    char *system_namespace;
    const struct shadow_report *shadow; /* or NULL */
    uint64_t rounds, logged_difference;
    int64_t stall_limit_ms;
    enum log_level log_level;
    bool loaded, settled, stopping;
    bool asked_for_namespace, was_ready;
    bool backs_webhook; /* a Service sends the API server here only while this is ready */
};

/* The reply's tag is the name itself. */
static void request_system_namespace(struct scheduler *scheduler, bool create)
{
    SCOPED(text) struct text path = {0}, body = {0};

    text_add(&path, "/api/v1/namespaces");
    if (create) {
        text_add(&body, "{\"apiVersion\":\"v1\",\"kind\":\"Namespace\",\"metadata\":{\"name\":");
        json_write_string(&body, scheduler->system_namespace);
        text_add(&body, "}}");
    } else {
        text_add_char(&path, '/');
        kube_add_escaped(&path, scheduler->system_namespace);
    }
    kube_send(scheduler->kube,
              &(struct kube_request){.method = create ? "POST" : "GET",
                                     .path = path.bytes,
                                     .content_type = create ? "application/json" : NULL,
                                     .body = body.bytes,
                                     .priority = KUBE_URGENT,
                                     .tag = scheduler->system_namespace});
}

static void on_namespace_reply(struct scheduler *scheduler, const struct kube_message *reply)
{
    if (reply->status == 404 && str_equal(reply->reason, "NotFound")) {
        request_system_namespace(scheduler, true);
        return;
    }
    /* Only now, since the Lease lies in it, and one who cannot read the cluster must not lead. */
    crew_stand_for_election(scheduler->crew);
    if (reply->status == 201)
        log_info("created namespace %s", scheduler->system_namespace);
    else if (reply->status != 200 && reply->status != 409)
        log_warning("cannot make sure of namespace %s: %s", scheduler->system_namespace,
                    reply->problem);
}

/* Returns whether it received all there was. */
static bool receive(struct scheduler *scheduler, int64_t now_ms)
{
    for (int i = 0; i < MESSAGES_PER_ROUND; i++) {
        AUTO(kube_message) struct kube_message *message = kube_receive(scheduler->kube);

        if (!message)
            return true;
        if ((scheduler->election && election_apply(scheduler->election, message)) ||
            leftovers_apply(scheduler->leftovers, message) ||
            (scheduler->deployer && deployer_apply(scheduler->deployer, message)) ||
            (scheduler->registrar && registrar_apply(scheduler->registrar, message)))
            continue;
        if (message->type != KUBE_REPLY)
            feed_apply(scheduler->feed, message);
        else if (message->tag == scheduler->system_namespace)
            on_namespace_reply(scheduler, message);
        else
            crew_hear_reply(scheduler->crew, message, now_ms);
    }
    return false;
}

static void announce_loaded(struct scheduler *scheduler)
{
    struct cluster_view decided = {0};
    bool deciding = false;

    SHARD_EACH(shard, scheduler->shards) {
        deciding |= shard->deciding;
        if (shard->deciding)
            cluster_view_add(&decided, shard->reconciler);
    }

    size_t nodes = deciding ? decided.nodes : shards_view_cluster(scheduler->shards).nodes;

    scheduler->loaded = true;
    if (shards_count(scheduler->shards))
        log_info("ready: %s %zu node%s",
                 deciding && !scheduler->shadow ? "scheduling on" : "following", nodes,
                 plural((int64_t)nodes));
    else
        log_warning("there is no SchedulingShard '%s' that governs a node pool; waiting for it",
                    scheduler->shard);
    if (!scheduler->asked_for_namespace && !scheduler->shadow)
        request_system_namespace(scheduler, false);
    scheduler->asked_for_namespace = true;
}

/* Whoever decides for the first of its pools also keeps the webhook's registration. */
static void tell_registrar(const struct scheduler *scheduler)
{
    const struct shard *first = shards_at(scheduler->shards, 0);

    if (scheduler->registrar)
        registrar_set_role(scheduler->registrar, !first || !first->deciding,
                           first ? crew_term(first) : 0);
}

static void follow_roles(struct scheduler *scheduler)
{
    bool regrouped = feed_regroup(scheduler->feed);

    if (!crew_follow_roles(scheduler->crew) && !regrouped)
        return;
    scheduler->loaded = false;
    tell_registrar(scheduler);
    if (scheduler->bookkeeper.ledger)
        ledger_want_census(scheduler->bookkeeper.ledger);
}

static void follow_verbosity(const struct scheduler *scheduler)
{
    int64_t most = -1;

    SHARD_EACH(shard, scheduler->shards)
        most = GREATER(most, reconciler_verbosity(shard->reconciler));
    log_set_level(most < 0   ? scheduler->log_level
                  : !most    ? LOG_WARNING
                  : most < 4 ? LOG_INFO
                             : LOG_DEBUG);
}

static void end_if_done(struct scheduler *scheduler)
{
    if (!scheduler->stopping || crew_has_decisions_out(scheduler->crew))
        return;
    if (scheduler->election)
        election_leave_all(scheduler->election);
    if (!scheduler->election || election_is_over(scheduler->election))
        event_base_loopbreak(scheduler->loop);
}

/* What keeps it from being ready for the first time, or NULL. */
static const char *missing_at_start(const struct scheduler *scheduler)
{
    if (!scheduler->loaded)
        return "it is still reading the cluster";
    if (!shards_count(scheduler->shards))
        return "its SchedulingShard does not exist";
    if (crew_awaits_election(scheduler->crew))
        return "it has neither taken the Lease nor seen another hold it";
    if (scheduler->registrar && !registrar_in_force(scheduler->registrar))
        return "the webhook is not in force";
    return NULL;
}

/* Returns when it is next needed. */
static int64_t tend_webhook(struct scheduler *scheduler, int64_t now_ms)
{
    if (!scheduler->registrar)
        return NEVER;

    struct review_context *context = shards_take_review_context(scheduler->shards);

    if (context)
        registrar_set_context_take(scheduler->registrar, context);
    return registrar_tend(scheduler->registrar, now_ms);
}

/* Returns when it is next needed. */
static int64_t tend_deployments(struct scheduler *scheduler, int64_t now_ms)
{
    const struct shard *first = shards_at(scheduler->shards, 0);

    return scheduler->deployer && first->deciding
               ? deployer_tend(scheduler->deployer, crew_term(first), now_ms)
               : NEVER;
}

static void log_differences(struct scheduler *scheduler)
{
    for (const struct difference *next;
         (next = shadow_report_after(scheduler->shadow, scheduler->logged_difference));) {
        SCOPED(text) struct text words = {0};

        difference_add_words(&words, next);
        log_info("%s", words.bytes);
        scheduler->logged_difference = next->serial;
    }
}

static void wake_at(struct scheduler *scheduler, int64_t deadline_ms, int64_t now_ms)
{
    if (deadline_ms == NEVER) {
        event_del(scheduler->timer);
        return;
    }

    int64_t wait_ms = GREATER(deadline_ms - now_ms, 0);

    event_add(scheduler->timer, &(struct timeval){wait_ms / 1000, wait_ms % 1000 * 1000});
}

static void run_round(evutil_socket_t descriptor, short what, void *argument)
{
    struct scheduler *scheduler = argument;
    int64_t now_ms = wall_clock_ms();

    (void)descriptor;
    (void)what;
    scheduler->rounds++;
    shards_set_time(scheduler->shards, now_ms);

    bool done = receive(scheduler, now_ms);

    if (!scheduler->stopping)
        follow_roles(scheduler);

    bool deciding = feed_consistent(scheduler->feed) && !scheduler->stopping;
    int64_t webhook_ms = NEVER, deployments_ms = NEVER;

    if (deciding) {
        follow_verbosity(scheduler);
        if (!scheduler->loaded)
            announce_loaded(scheduler);
        webhook_ms = tend_webhook(scheduler, now_ms);
        deployments_ms = tend_deployments(scheduler, now_ms);
        done &= crew_decide(scheduler->crew);
    }
    if (scheduler->shadow)
        log_differences(scheduler);
    else
        crew_send(scheduler->crew, scheduler->stopping);
    if (deciding && scheduler->bookkeeper.ledger)
        bookkeeper_pass_on(&scheduler->bookkeeper, scheduler->shards);
    /* Drafting may find more to do without a write, whose answer would bring the next round. */
    done &= !deciding || crew_is_settled(scheduler->crew);
    scheduler->settled = deciding && shards_decide(scheduler->shards, 0);
    scheduler->was_ready |= !missing_at_start(scheduler);
    end_if_done(scheduler);

    int64_t tending_ms = LESSER(webhook_ms, deployments_ms);
    int64_t deadline_ms = LESSER(crew_deadline(scheduler->crew, now_ms), tending_ms);

    wake_at(scheduler, !done ? now_ms : deciding ? deadline_ms : NEVER, now_ms);
}

struct scheduler *scheduler_new(struct event_base *loop, struct kube *kube,
                                const struct scheduler_options *options)
{
    struct scheduler *scheduler = NEW(struct scheduler);
    struct reconciler_options reconciler = options->reconciler;

    reconciler.passive = options->election != NULL;
    scheduler->loop = loop;
    scheduler->kube = kube;
    scheduler->shard = options->shard;
    scheduler->shards = shards_new(&reconciler, options->shard);
    scheduler->system_namespace = xstrdup(options->reconciler.system_namespace);
    scheduler->stall_limit_ms = options->stall_limit_ms;
    scheduler->shadow = reconciler.shadow;
    scheduler->log_level = options->log_level;
    scheduler->backs_webhook = options->webhook && options->webhook->service;
    if (options->election)
        scheduler->election = election_new(kube, scheduler->system_namespace, options->election);
    if (options->webhook)
        scheduler->registrar = registrar_new(kube, scheduler->system_namespace, options->webhook);
    if (options->shard_deployments)
        scheduler->deployer = deployer_new(kube, scheduler->system_namespace);
    scheduler->feed = feed_new(kube, scheduler->shards, scheduler->system_namespace, false);
    scheduler->crew = crew_new(kube, scheduler->shards, scheduler->feed, scheduler->election,
                               options->shard_deployments);
    tell_registrar(scheduler);
    scheduler->leftovers = leftovers_new(kube);
    scheduler->timer = evtimer_new(loop, run_round, scheduler);
    scheduler->readable =
        event_new(loop, kube_descriptor(kube), EV_READ | EV_PERSIST, run_round, scheduler);
    if (!scheduler->timer || !scheduler->readable || event_add(scheduler->readable, NULL) != 0)
        abort();
    return scheduler;
}

static void on_ledger_news(evutil_socket_t descriptor, short what, void *argument)
{
    struct scheduler *scheduler = argument;

    bookkeeper_hear_news(&scheduler->bookkeeper);
    run_round(descriptor, what, scheduler);
}

void scheduler_keep_ledger(struct scheduler *scheduler, struct ledger *ledger)
{
    scheduler->bookkeeper.ledger = ledger;
    scheduler->ledger_news = event_new(scheduler->loop, ledger_descriptor(ledger),
                                       EV_READ | EV_PERSIST, on_ledger_news, scheduler);
    if (!scheduler->ledger_news || event_add(scheduler->ledger_news, NULL) != 0)
        abort();
}

void scheduler_free(struct scheduler *scheduler)
{
    if (!scheduler)
        return;
    if (scheduler->ledger_news)
        event_free(scheduler->ledger_news);
    event_free(scheduler->readable);
    event_free(scheduler->timer);
    registrar_free(scheduler->registrar);
    deployer_free(scheduler->deployer);
    election_free(scheduler->election);
    leftovers_free(scheduler->leftovers);
    feed_free(scheduler->feed);
    crew_free(scheduler->crew);
    shards_free(scheduler->shards);
    free(scheduler->system_namespace);
    free(scheduler);
}

/* That it is asked at all shows that the scheduling thread turns. */
const char *scheduler_unhealthy(const struct scheduler *scheduler)
{
    return kube_stalled_ms(scheduler->kube) >= scheduler->stall_limit_ms
               ? "the thread that talks to the API server hangs"
               : NULL;
}

const char *scheduler_unready(const struct scheduler *scheduler)
{
    if (scheduler->stopping)
        return "it is stopping";
    if (!scheduler->was_ready)
        return missing_at_start(scheduler);
    /* An outage cuts off all replicas at once, and without any the webhook would refuse work. */
    if (!scheduler->backs_webhook &&
        feed_failing_since_ms(scheduler->feed) <= steady_clock_ms() - scheduler->stall_limit_ms)
        return "it cannot follow the cluster";
    return scheduler_unhealthy(scheduler);
}

static void scrape_lease(void *scrape, const char *lease, bool leads)
{
    scrape_gauge(scrape, (struct series_name){METRIC_LEADER, LABELS(lease)}, leads);
}

void scheduler_scrape(const struct scheduler *scheduler, struct scrape *scrape)
{
    if (scheduler->election)
        election_visit(scheduler->election, scrape_lease, scrape);
    else if (!scheduler->shadow)
        scrape_lease(scrape, "", true);
    scrape_gauge(scrape, (struct series_name){METRIC_IN_TOUCH},
                 feed_failing_since_ms(scheduler->feed) == NEVER);
}

struct shards *scheduler_settled(const struct scheduler *scheduler)
{
    return scheduler->settled ? scheduler->shards : NULL;
}

uint64_t scheduler_rounds(const struct scheduler *scheduler)
{
    return scheduler->rounds;
}

void scheduler_stop(struct scheduler *scheduler)
{
    if (scheduler->stopping) {
        event_base_loopbreak(scheduler->loop);
        return;
    }
    log_info("stopping");
    scheduler->stopping = true;
    SHARD_EACH(shard, scheduler->shards) {
        if (scheduler->loaded && shard->started)
            reconciler_flush(shard->reconciler);
    }
    event_base_loopexit(scheduler->loop, &(struct timeval){.tv_sec = STOP_PATIENCE_SECONDS});
    wake_at(scheduler, 0, 0);
}

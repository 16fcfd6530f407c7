#include "control/scheduler.h"

#include "base/duration.h"
#include "control/bookkeeper.h"
#include "control/feed.h"
#include "control/leftovers.h"
#include "control/log.h"
#include "control/send.h"
#include "format/json.h"
#include "reconcile/metrics/series.h"
#include "reconcile/view.h"

#include <event2/event.h>

enum {
    MESSAGES_PER_ROUND = 1000,
    DECISIONS_PER_ROUND = 1000,
    /* Enough to keep the client's connections busy. The rest stay undrafted, and so coalesce. */
    MOST_DECISIONS_OUT = 128,
    MOST_OTHER_WRITES_OUT = 12,
    STOP_PATIENCE_SECONDS = 10,
    FAILURE_LOG_INTERVAL_MS = 10000,
};

struct scheduler {
    struct event_base *loop;
    struct event *readable, *timer, *ledger_news;
    struct kube *kube;
    struct reconciler_options options;
    struct reconciler *reconciler;
    struct election *election; /* or NULL */
    uint64_t term;             /* for which the reconciler was made, or 0 */
    struct feed *feed;
    struct leftovers *leftovers;
    struct registrar *registrar;  /* or NULL */
    struct bookkeeper bookkeeper; /* its ledger may be NULL */
    char *system_namespace;
    size_t decisions_out, other_writes_out;
    uint64_t rounds;
    int64_t stall_limit_ms;
    bool loaded, settled, stopping;
    bool asked_for_namespace, was_ready;
    bool backs_webhook; /* a Service sends the API server here only while this is ready */
    int64_t quiet_until_ms[INTENT_EVENT + 1]; /* for the log of each type's failures */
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
    if (scheduler->election && !scheduler->stopping)
        election_join(scheduler->election, NULL);
    if (reply->status == 201)
        log_info("created namespace %s", scheduler->system_namespace);
    else if (reply->status != 200 && reply->status != 409)
        log_warning("cannot make sure of namespace %s: %s", scheduler->system_namespace,
                    reply->problem);
}

static void log_about(const char *before, const struct reference *subject, const char *message)
{
    log_warning("%s%s%s %s%s%s: %s", before, *before ? " " : "", subject->kind,
                str_or(subject->namespace, ""), subject->namespace ? "/" : "", subject->name,
                message);
}

static bool is_standby(const struct scheduler *scheduler)
{
    return scheduler->election && !scheduler->term;
}

/* Whether the reconciler was made for a role that is over. */
static bool is_outdated(const struct scheduler *scheduler)
{
    return scheduler->election && scheduler->term != election_term(scheduler->election, NULL);
}

static void on_reply(struct scheduler *scheduler, const struct kube_message *reply, int64_t now_ms)
{
    struct intent *intent = (struct intent *)reply->tag;
    struct outcome outcome = {reply->status, reply->problem, reply->object};
    int64_t *quiet_until_ms = &scheduler->quiet_until_ms[intent->type];

    log_debug("%s %s %s%s%s: %d %s", intent_verb(intent), intent->subject.kind,
              str_or(intent->subject.namespace, ""), intent->subject.namespace ? "/" : "",
              intent->subject.name, outcome.status, str_or(outcome.problem, "ok"));
    /* Losing a race with a change or a deletion is routine. */
    if (!outcome_ok(&outcome) && outcome.status != 404 && outcome.status != 409 &&
        now_ms >= *quiet_until_ms && !is_outdated(scheduler)) {
        AUTO_FREE char *attempt = str_printf("cannot %s", intent_verb(intent));

        log_about(attempt, &intent->subject, outcome.problem);
        *quiet_until_ms = now_ms + FAILURE_LOG_INTERVAL_MS;
    }
    --*(intent->urgency == URGENCY_DECISION ? &scheduler->decisions_out
                                            : &scheduler->other_writes_out);
    reconciler_finish(scheduler->reconciler, intent, &outcome);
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
            (scheduler->registrar && registrar_apply(scheduler->registrar, message)))
            continue;
        if (message->type != KUBE_REPLY)
            feed_apply(scheduler->feed, message);
        else if (message->tag == scheduler->system_namespace)
            on_namespace_reply(scheduler, message);
        else
            on_reply(scheduler, message, now_ms);
    }
    return false;
}

static void send_intents(struct scheduler *scheduler, enum urgency urgency, size_t *out,
                         size_t most)
{
    struct intent *intent;

    while (*out < most && (intent = reconciler_next_intent(scheduler->reconciler, urgency))) {
        if (intent->warning)
            log_about("", &intent->subject, intent->warning);
        if (intent->type == INTENT_EVICT)
            log_info("evicting pod %s/%s: %s%s%s", intent->subject.namespace, intent->subject.name,
                     intent->reason, intent->by ? " for " : "", str_or(intent->by, ""));
        feed_address(scheduler->feed, intent);
        intent_send(scheduler->kube, intent, scheduler->term);
        ++*out;
    }
}

static void send_all(struct scheduler *scheduler)
{
    size_t *out = &scheduler->other_writes_out;

    if (is_standby(scheduler) || is_outdated(scheduler))
        return;
    send_intents(scheduler, URGENCY_DECISION, &scheduler->decisions_out, MOST_DECISIONS_OUT);
    if (scheduler->stopping || scheduler->decisions_out == MOST_DECISIONS_OUT)
        return;
    /* Records come first, but leave reports some room. */
    send_intents(scheduler, URGENCY_RECORD, out, MOST_OTHER_WRITES_OUT - 1);
    send_intents(scheduler, URGENCY_REPORT, out, MOST_OTHER_WRITES_OUT);
}

static void announce_loaded(struct scheduler *scheduler)
{
    size_t nodes = view_cluster(scheduler->reconciler).nodes;

    scheduler->loaded = true;
    log_info("ready: %s %zu node%s", is_standby(scheduler) ? "following" : "scheduling on", nodes,
             plural((int64_t)nodes));
    if (!scheduler->asked_for_namespace)
        request_system_namespace(scheduler, false);
    scheduler->asked_for_namespace = true;
}

static void take_role(struct scheduler *scheduler, uint64_t term)
{
    scheduler->term = term;
    scheduler->options.passive = is_standby(scheduler);
    scheduler->reconciler = reconciler_new(&scheduler->options);
    scheduler->loaded = false;
    if (scheduler->registrar)
        registrar_set_role(scheduler->registrar, is_standby(scheduler), term);
}

/* The old reconciler goes once it has all its intents back, which the end of a term hastens. */
static void follow_election(struct scheduler *scheduler, int64_t now_ms)
{
    if (!is_outdated(scheduler) || scheduler->stopping || scheduler->decisions_out ||
        scheduler->other_writes_out)
        return;

    struct reconciler *former = scheduler->reconciler;

    take_role(scheduler, election_term(scheduler->election, NULL));
    reconciler_set_time(scheduler->reconciler, now_ms);
    feed_start_over(scheduler->feed, scheduler->reconciler);
    reconciler_free(former);
    if (scheduler->bookkeeper.ledger)
        ledger_want_census(scheduler->bookkeeper.ledger);
}

static void end_if_done(struct scheduler *scheduler)
{
    if (!scheduler->stopping || scheduler->decisions_out)
        return;
    if (scheduler->election)
        election_leave_all(scheduler->election);
    if (!scheduler->election || election_is_over(scheduler->election))
        event_base_loopbreak(scheduler->loop);
}

/* What keeps it from being ready for the first time, or NULL. */
static const char *missing_at_start(const struct scheduler *scheduler)
{
    const struct election *election = scheduler->election;

    if (!scheduler->loaded)
        return "it is still reading the cluster";
    if (is_standby(scheduler) &&
        (!election_holder(election, NULL) ||
         str_equal(election_holder(election, NULL), election_identity(election))))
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

    struct review_context *context = reconciler_take_review_context(scheduler->reconciler);

    if (context)
        registrar_set_context_take(scheduler->registrar, context);
    return registrar_tend(scheduler->registrar, now_ms);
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
    reconciler_set_time(scheduler->reconciler, now_ms);

    bool done = receive(scheduler, now_ms);

    follow_election(scheduler, now_ms);

    struct reconciler *reconciler = scheduler->reconciler;
    bool deciding =
        feed_consistent(scheduler->feed) && !scheduler->stopping && !is_outdated(scheduler);
    int64_t webhook_ms = NEVER;

    if (deciding) {
        if (!scheduler->loaded)
            announce_loaded(scheduler);
        webhook_ms = tend_webhook(scheduler, now_ms);
        done &= reconciler_decide(reconciler, DECISIONS_PER_ROUND);
        reconciler_report(reconciler);
    }
    send_all(scheduler);
    if (deciding && scheduler->bookkeeper.ledger)
        bookkeeper_pass_on(&scheduler->bookkeeper, reconciler);
    /* Drafting may find more to do without a write, whose answer would bring the next round. */
    scheduler->settled = deciding && reconciler_decide(reconciler, 0);
    done &= !deciding || scheduler->settled;
    scheduler->was_ready |= !missing_at_start(scheduler);
    end_if_done(scheduler);

    int64_t deadline_ms = LESSER(reconciler_deadline(reconciler), reconciler_next_tick(reconciler));

    wake_at(scheduler, !done ? now_ms : deciding ? LESSER(deadline_ms, webhook_ms) : NEVER, now_ms);
}

struct scheduler *scheduler_new(struct event_base *loop, struct kube *kube,
                                const struct scheduler_options *options)
{
    struct scheduler *scheduler = NEW(struct scheduler);

    scheduler->loop = loop;
    scheduler->kube = kube;
    scheduler->options = options->reconciler;
    scheduler->system_namespace = xstrdup(options->reconciler.system_namespace);
    scheduler->stall_limit_ms = options->stall_limit_ms;
    scheduler->backs_webhook = options->webhook && options->webhook->service;
    if (options->election)
        scheduler->election = election_new(kube, scheduler->system_namespace, options->election);
    if (options->webhook)
        scheduler->registrar = registrar_new(kube, scheduler->system_namespace, options->webhook);
    take_role(scheduler, 0);
    scheduler->feed = feed_new(kube, scheduler->reconciler, scheduler->system_namespace, false);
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
    election_free(scheduler->election);
    leftovers_free(scheduler->leftovers);
    feed_free(scheduler->feed);
    reconciler_free(scheduler->reconciler);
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
        return "it cannot follow the cluster's pods or nodes";
    return scheduler_unhealthy(scheduler);
}

static void scrape_lease(void *scrape, const char *lease, bool leads)
{
    scrape_gauge(scrape, (struct series_name){METRIC_LEADER, LABELS(lease)}, leads);
}

bool scheduler_scrape(const struct scheduler *scheduler, struct scrape *scrape)
{
    if (scheduler->election)
        election_visit(scheduler->election, scrape_lease, scrape);
    else
        scrape_lease(scrape, "", true);
    scrape_gauge(scrape, (struct series_name){METRIC_IN_TOUCH},
                 feed_failing_since_ms(scheduler->feed) == NEVER);
    return !is_standby(scheduler);
}

struct reconciler *scheduler_settled(const struct scheduler *scheduler)
{
    return scheduler->settled ? scheduler->reconciler : NULL;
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
    if (scheduler->loaded)
        reconciler_flush(scheduler->reconciler);
    event_base_loopexit(scheduler->loop, &(struct timeval){.tv_sec = STOP_PATIENCE_SECONDS});
    wake_at(scheduler, 0, 0);
}

#include "control/scheduler.h"

#include "base/duration.h"
#include "control/bookkeeper.h"
#include "control/feed.h"
#include "control/leftovers.h"
#include "control/log.h"
#include "control/send.h"
#include "format/json.h"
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
    struct reconciler *reconciler;
    struct feed *feed;
    struct leftovers *leftovers;
    struct registrar *registrar;  /* or NULL */
    struct bookkeeper bookkeeper; /* its ledger may be NULL */
    char *system_namespace;
    size_t decisions_out, other_writes_out;
    uint64_t rounds;
    bool loaded, settled, stopping;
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
    if (reply->status == 404 && str_equal(reply->reason, "NotFound"))
        request_system_namespace(scheduler, true);
    else if (reply->status == 201)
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

static void on_reply(struct scheduler *scheduler, const struct kube_message *reply, int64_t now_ms)
{
    struct intent *intent = (struct intent *)reply->tag;
    struct outcome outcome = {reply->status, reply->problem, reply->object};
    int64_t *quiet_until_ms = &scheduler->quiet_until_ms[intent->type];

    /* Losing a race with a change or a deletion is routine. */
    if (!outcome_ok(&outcome) && outcome.status != 404 && outcome.status != 409 &&
        now_ms >= *quiet_until_ms) {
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
        if (leftovers_apply(scheduler->leftovers, message) ||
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
        intent_send(scheduler->kube, intent);
        ++*out;
    }
}

static void send_all(struct scheduler *scheduler)
{
    size_t *out = &scheduler->other_writes_out;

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
    log_info("ready: scheduling on %zu node%s", nodes, plural((int64_t)nodes));
    request_system_namespace(scheduler, false);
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
    struct reconciler *reconciler = scheduler->reconciler;
    int64_t now_ms = wall_clock_ms();

    (void)descriptor;
    (void)what;
    scheduler->rounds++;
    reconciler_set_time(reconciler, now_ms);

    bool done = receive(scheduler, now_ms);
    bool deciding = feed_consistent(scheduler->feed) && !scheduler->stopping;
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
    if (scheduler->stopping && !scheduler->decisions_out)
        event_base_loopbreak(scheduler->loop);

    int64_t deadline_ms = LESSER(reconciler_deadline(reconciler), reconciler_next_tick(reconciler));

    wake_at(scheduler, !done ? now_ms : deciding ? LESSER(deadline_ms, webhook_ms) : NEVER, now_ms);
}

struct scheduler *scheduler_new(struct event_base *loop, struct kube *kube,
                                const struct reconciler_options *options,
                                const struct registrar_options *webhook)
{
    struct scheduler *scheduler = NEW(struct scheduler);

    scheduler->loop = loop;
    scheduler->kube = kube;
    scheduler->system_namespace = xstrdup(options->system_namespace);
    scheduler->reconciler = reconciler_new(options);
    scheduler->feed = feed_new(kube, scheduler->reconciler, options->system_namespace, false);
    scheduler->leftovers = leftovers_new(kube);
    if (webhook)
        scheduler->registrar = registrar_new(kube, scheduler->system_namespace, webhook);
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
    leftovers_free(scheduler->leftovers);
    feed_free(scheduler->feed);
    reconciler_free(scheduler->reconciler);
    free(scheduler->system_namespace);
    free(scheduler);
}

bool scheduler_ready(const struct scheduler *scheduler)
{
    return scheduler->loaded && !scheduler->stopping &&
           (!scheduler->registrar || registrar_in_force(scheduler->registrar));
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

#include "control/scheduler.h"
#include "cli/command.h"
#include "cli/visitors.h"
#include "control/log.h"
#include "reconcile/shadow/report.h"
#include "serve/dashboard.h"
#include "serve/metrics.h"
#include "serve/shadow.h"
#include "serve/usage.h"
#include "serve/webhook.h"

#include <event2/event.h>
#include <signal.h>

#define LEASE_DURATION "leader-elect-lease-duration"
#define RENEW_DEADLINE "leader-elect-renew-deadline"
#define RETRY_PERIOD "leader-elect-retry-period"

DEFINE_AUTO(event_base)

static const char *unhealthy(void *scheduler)
{
    return scheduler_unhealthy(scheduler);
}

static const char *unready(void *scheduler)
{
    return scheduler_unready(scheduler);
}

static void scrape_process(void *scheduler, struct scrape *scrape)
{
    scheduler_scrape(scheduler, scrape);
}

static struct shards *settled_shards(void *scheduler, uint64_t *round)
{
    *round = scheduler_rounds(scheduler);
    return scheduler_settled(scheduler);
}

static bool set_certificate(void *webhook, const char *certificate, const char *key,
                            struct error *err)
{
    return webhook_set_certificate(webhook, certificate, key, err);
}

static void set_context_take(void *webhook, struct review_context *context)
{
    webhook_set_context_take(webhook, context);
}

static void on_signal(evutil_socket_t number, short what, void *scheduler)
{
    (void)number;
    (void)what;
    scheduler_stop(scheduler);
}

static void run_until_signalled(struct event_base *loop, struct scheduler *scheduler)
{
    struct event *signals[] = {evsignal_new(loop, SIGTERM, on_signal, scheduler),
                               evsignal_new(loop, SIGINT, on_signal, scheduler)};

    signal(SIGPIPE, SIG_IGN);
    signal(SIGXFSZ, SIG_IGN);
    for (size_t i = 0; i < ARRAY_LEN(signals); i++)
        event_add(signals[i], NULL);
    event_base_dispatch(loop);
    for (size_t i = 0; i < ARRAY_LEN(signals); i++)
        event_free(signals[i]);
}

static bool read_webhook_flags(const struct arguments *arguments, struct listen_address *address,
                               struct error *err)
{
    const char *listen = arguments_value(arguments, "webhook-listen");
    const char *url = arguments_value(arguments, "webhook-url");
    const char *service = arguments_value(arguments, "webhook-service");

    if (!listen)
        return (!url && !service) ||
               error_set(err, "--webhook-%s needs --webhook-listen", url ? "url" : "service");
    if (!url == !service)
        return error_set(err, "--webhook-listen needs either --webhook-url or --webhook-service");
    if (!listen_address_parse(listen, address, err))
        return error_wrap(err, "--webhook-listen");
    if (url)
        return registrar_check_url(url, err) || error_wrap(err, "--webhook-url");
    return registrar_check_service(service, err) || error_wrap(err, "--webhook-service");
}

/* Leaves `*ms` as it is if the flag has no value. */
static bool read_duration(const struct arguments *arguments, const char *name, int64_t *ms,
                          struct error *err)
{
    const char *text = arguments_value(arguments, name);

    if (text && !duration_parse(text, ms, err))
        return error_wrap(err, "--%s", name);
    if (text && (*ms < 10 || *ms > DAY_MS))
        return error_set(err, "--%s: expected 10ms to 24h, got '%.64s'", name, text);
    return true;
}

static bool read_timing(const struct arguments *arguments, struct election_timing *timing,
                        struct error *err)
{
    if (!read_duration(arguments, "stall-limit", &timing->stall_limit_ms, err) ||
        !read_duration(arguments, LEASE_DURATION, &timing->duration_ms, err))
        return false;
    if (timing->duration_ms % SECOND_MS)
        return error_set(err, "--" LEASE_DURATION ": expected whole seconds, got '%.64s'",
                         arguments_value(arguments, LEASE_DURATION));
    timing->deadline_ms = timing->duration_ms * 2 / 3;
    if (!read_duration(arguments, RENEW_DEADLINE, &timing->deadline_ms, err))
        return false;
    if (timing->deadline_ms >= timing->duration_ms)
        return error_set(err, "--" RENEW_DEADLINE " must be shorter than --" LEASE_DURATION);
    timing->retry_ms = timing->deadline_ms / 5;
    if (!read_duration(arguments, RETRY_PERIOD, &timing->retry_ms, err))
        return false;
    return timing->retry_ms * 6 / 5 < timing->deadline_ms ||
           error_set(err, "--" RENEW_DEADLINE " must be longer than 1.2 times --" RETRY_PERIOD);
}

static bool check_shard_flags(const struct arguments *arguments, struct error *err)
{
    if (!arguments_has(arguments, "shard-deployments"))
        return true;
    if (arguments_has(arguments, "shard"))
        return error_set(err, "--shard-deployments cannot be given with --shard");
    return arguments_has(arguments, "leader-elect") ||
           error_set(err, "--shard-deployments needs --leader-elect");
}

/* Leaves `*report` NULL without --shadow. */
static bool read_shadow_flags(const struct arguments *arguments, struct shadow_report **report,
                              struct error *err)
{
    static const char *const writers[] = {"leader-elect", "webhook-listen"};
    int64_t grace_ms = 0;

    if (!arguments_has(arguments, "shadow"))
        return !arguments_has(arguments, "shadow-grace") ||
               error_set(err, "--shadow-grace needs --shadow");
    for (size_t i = 0; i < ARRAY_LEN(writers); i++) {
        if (arguments_has(arguments, writers[i]))
            return error_set(err, "--shadow writes nothing, so it cannot go with --%s", writers[i]);
    }
    if (!read_duration(arguments, "shadow-grace", &grace_ms, err))
        return false;
    *report = shadow_report_new(grace_ms);
    return true;
}

static int serve(const struct arguments *arguments, struct error *err)
{
    struct listen_address address, webhook_address;
    struct election_timing timing = {0};
    AUTO(shadow_report) struct shadow_report *shadow = NULL;

    if (!listen_address_parse(arguments_value(arguments, "listen"), &address, err)) {
        error_wrap(err, "--listen");
        return EXIT_USAGE;
    }
    if (!read_webhook_flags(arguments, &webhook_address, err) ||
        !read_timing(arguments, &timing, err) || !check_shard_flags(arguments, err) ||
        !read_shadow_flags(arguments, &shadow, err))
        return EXIT_USAGE;

    AUTO(guard) struct guard *guard = visitors_guard_new(arguments, err);

    if (!guard)
        return EXIT_USAGE;

    struct kube_options access = arguments_kube_options(arguments);

    access.read_only = shadow != NULL;

    AUTO(kube) struct kube *kube = kube_open(&access, err);

    if (!kube)
        return EXIT_FAILURE;

    struct reconciler_options options = {arguments_value(arguments, "scheduler-names"),
                                         arguments_system_namespace(arguments, kube),
                                         .image = arguments_value(arguments, "reservation-image"),
                                         .installs_classes = true,
                                         .records_runs = true,
                                         .shadow = shadow,
                                         .webhook = arguments_has(arguments, "webhook-listen")};
    AUTO(webhook) struct webhook *webhook = NULL;

    if (options.webhook)
        webhook = webhook_listen(&webhook_address, err);
    if (options.webhook && !webhook)
        return EXIT_FAILURE;

    struct registrar_options registration = {
        .url = arguments_value(arguments, "webhook-url"),
        .service = arguments_value(arguments, "webhook-service"),
        .service_namespace = str_or(kube_own_namespace(kube), options.system_namespace),
        .server = webhook,
        .set_certificate = set_certificate,
        .set_context_take = set_context_take,
    };
    AUTO(event_base) struct event_base *loop = event_base_new();
    SCOPED(text) struct text shards = {0};
    size_t cursor = 0;

    for (const char *name; (name = arguments_next(arguments, "shard", &cursor));)
        text_printf(&shards, "%s%s", shards.length ? "," : "", name);

    struct scheduler_options duties = {
        .reconciler = options,
        .webhook = webhook ? &registration : NULL,
        .election = arguments_has(arguments, "leader-elect") ? &timing : NULL,
        .shard = shards.bytes,
        .shard_deployments = arguments_has(arguments, "shard-deployments"),
        .stall_limit_ms = timing.stall_limit_ms,
        .log_level = log_level_named(arguments_value(arguments, "log-level")),
    };
    AUTO(scheduler) struct scheduler *scheduler = scheduler_new(loop, kube, &duties);
    struct server_source source = {scheduler, unhealthy, unready, settled_shards};
    AUTO(server) struct server *server = server_listen(loop, &address, &source, guard, err);
    AUTO(vouching) struct vouching *vouching = NULL;

    if (!server || !visitors_connect(arguments, &address, loop, guard, &vouching, err))
        return EXIT_FAILURE;

    AUTO(ledger)
    struct ledger *ledger =
        ledger_new(&(struct ledger_options){arguments_value(arguments, "ledger")});
    struct metrics_source metrics = {ALLOT_VERSION, ledger, scheduler, scrape_process, shadow};

    scheduler_keep_ledger(scheduler, ledger);
    server_add_routes(server, usage_routes, ledger);
    server_add_routes(server, metrics_routes, &metrics);
    if (shadow)
        server_add_routes(server, shadow_routes, shadow);

    AUTO(dashboard) struct dashboard *dashboard = dashboard_new();

    dashboard_add_routes(dashboard, server);
    log_info("allot %s: %s the pods of %s at %s", ALLOT_VERSION,
             shadow ? "writing nothing, and shadowing" : "placing", options.scheduler_names,
             kube_server(kube));
    run_until_signalled(loop, scheduler);
    return EXIT_SUCCESS;
}

static int run(const struct arguments *arguments, struct error *err)
{
    bool json = str_equal(arguments_value(arguments, "log-format"), "json");

    log_set_level(log_level_named(arguments_value(arguments, "log-level")));
    if (json)
        log_use_json();

    int status = serve(arguments, err);

    /* Whoever collects the lines expects the last to be like the others. */
    if (json && status == EXIT_FAILURE) {
        log_error("%s", err->message);
        *err = (struct error){0};
    }
    return status;
}

static const struct option option_table[] = {
    {0, "listen", "ADDR:PORT", "of the dashboard, its API, metrics and health", "127.0.0.1:8080"},
    VISITOR_OPTIONS,
    SCHEDULER_NAMES_OPTION,
    SYSTEM_NAMESPACE_OPTION,
    {0, "ledger", "PATH", "the SQLite file of usage records (else they are kept in memory)",
     .names = NAMES_OF_FILES},
    {0, "reservation-image", "IMAGE",
     "of the pods that hold shared GPUs, unless a setting names one", "allot:" ALLOT_VERSION},
    {0, "webhook-listen", "ADDR:PORT", "serve the admission webhook there"},
    {0, "webhook-url", "URL", "register the webhook under this https URL"},
    {0, "webhook-service", "NAME", "or: the Service that it is registered under"},
    {0, "shard", "NAME", "serve only this SchedulingShard's node pool; may be repeated"},
    {0, "shard-deployments", NULL, "serve the default pool, and keep a Deployment for each other"},
    {0, "shadow", NULL, "write nothing, and report where the present scheduler does otherwise"},
    {0, "shadow-grace", "DURATION", "that it has to do the same as allot", "10s"},
    {0, "leader-elect", NULL, "decide only while holding the Lease, and else stand by"},
    {0, LEASE_DURATION, "DURATION", "after which a standby takes an unrenewed Lease", "15s"},
    {0, RENEW_DEADLINE, "DURATION", "after which its holder stops writing (2/3 of that)"},
    {0, RETRY_PERIOD, "DURATION", "between renewals (1/5 of the deadline)"},
    {0, "stall-limit", "DURATION", "of a hanging thread or a lost API server, until probes fail",
     "30s"},
    {0, "log-level", "LEVEL", "debug, info, warning or error", "info", .choices = LOG_LEVEL_NAMES},
    {0, "log-format", "FORMAT", "text or json", "text", .choices = "text json"},
    {0},
};

const struct command scheduler_command = {
    .name = "scheduler",
    .summary = "schedule the pods of a cluster",
    .usage = "[--listen ADDR:PORT] [--scheduler-names NAMES] [--system-namespace NAME]\n"
             "    [--ledger PATH] [--require-token] [--trusted-proxies RANGES]\n"
             "    [--webhook-listen ADDR:PORT (--webhook-url URL | --webhook-service NAME)]\n"
             "    [--shard NAME ... | --shard-deployments] [--leader-elect | --shadow]\n"
             "    [--log-level LEVEL] [--log-format text|json]",
    .description = "Binds pods to nodes by quota, weight and dominant-resource fairness, and keeps "
                   "Queues, PodGroups and waiting pods told why. Run one for a cluster, or several "
                   "with --leader-elect. Settings "
                   "are read live, so it needs no restart.",
    .examples =
        "  kubectl apply --server-side -f deploy/crds\n"
        "  kubectl apply -f deploy/defaults.yaml\n"
        "  allot scheduler --kubeconfig ~/.kube/config\n\n"
        "  allot scheduler --scheduler-names allot    # beside KAI, leaving it its pods\n"
        "  allot scheduler --shadow                   # beside KAI, only comparing\n"
        "  allot scheduler --webhook-listen 127.0.0.1:9443 --webhook-url https://127.0.0.1:9443\n",
    .options = option_table,
    .for_operator = true,
    .run = run,
};

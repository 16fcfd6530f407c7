#include "control/scheduler.h"
#include "cli/command.h"
#include "control/log.h"
#include "serve/health.h"

#include <event2/event.h>
#include <signal.h>

DEFINE_AUTO(event_base)

static bool is_ready(const void *scheduler)
{
    return scheduler_ready(scheduler);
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
    for (size_t i = 0; i < ARRAY_LEN(signals); i++)
        event_add(signals[i], NULL);
    event_base_dispatch(loop);
    for (size_t i = 0; i < ARRAY_LEN(signals); i++)
        event_free(signals[i]);
}

static int run(const struct arguments *arguments, struct error *err)
{
    struct listen_address address;

    if (!listen_address_parse(arguments->values[OPTION_LISTEN], &address, err)) {
        error_wrap(err, "--listen");
        return EXIT_USAGE;
    }

    AUTO(kube) struct kube *kube = arguments_open_kube(arguments, err);

    if (!kube)
        return EXIT_FAILURE;

    struct reconciler_options options = {arguments->values[OPTION_SCHEDULER_NAMES],
                                         arguments_system_namespace(arguments, kube)};
    AUTO(event_base) struct event_base *loop = event_base_new();
    AUTO(scheduler) struct scheduler *scheduler = scheduler_new(loop, kube, &options);
    AUTO(health) struct health *health = health_listen(loop, &address, is_ready, scheduler, err);

    if (!health)
        return EXIT_FAILURE;
    log_info("allot %s: placing the pods of %s at %s", ALLOT_VERSION, options.scheduler_names,
             kube_server(kube));
    run_until_signalled(loop, scheduler);
    return EXIT_SUCCESS;
}

const struct command scheduler_command = {
    .name = "scheduler",
    .summary = "schedule the pods of a cluster",
    .usage = "[--listen ADDR:PORT] [--scheduler-names NAMES] [--system-namespace NAME]",
    .description = "Binds pods to nodes by quota, weight and dominant-resource fairness, and keeps "
                   "Queues, PodGroups and waiting pods told why. Run one for a cluster. Settings "
                   "are read live, so it needs no restart.",
    .examples = "  kubectl apply --server-side -f deploy/crds\n"
                "  kubectl apply -f deploy/defaults.yaml\n"
                "  allot scheduler --kubeconfig ~/.kube/config\n\n"
                "  allot scheduler --scheduler-names allot    # beside KAI, leaving it its pods\n",
    .options = OPTION_BIT(OPTION_LISTEN) | OPTION_BIT(OPTION_SCHEDULER_NAMES) |
               OPTION_BIT(OPTION_SYSTEM_NAMESPACE),
    .run = run,
};

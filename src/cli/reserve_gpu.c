#include "cli/command.h"
#include "control/log.h"
#include "control/nvml.h"
#include "control/send.h"
#include "dialect/kai/gpu_reservation.h"
#include "format/json.h"

#include <errno.h>
#include <poll.h>
#include <signal.h>
#include <sys/signalfd.h>
#include <unistd.h>

enum {
    MOST_TRIES = 6,
    FIRST_RETRY_MS = 250
};

/* Waits until `descriptor`, which may be -1, is readable or the time is up. */
static bool is_told_to_stop(int signals, int descriptor, int timeout_ms)
{
    struct pollfd watched[] = {{signals, POLLIN}, {descriptor, POLLIN}};

    return poll(watched, ARRAY_LEN(watched), timeout_ms) > 0 && watched[0].revents;
}

static void send_report(struct kube *kube, const struct reference *self, const char *uuid)
{
    SCOPED(arena) struct arena arena = {0};
    SCOPED(text) struct text path = {0}, body = {0};

    path_add_collection(&path, "v1", self->namespace, "pods");
    text_add_char(&path, '/');
    kube_add_escaped(&path, self->name);
    json_write(&body, gpu_reservation_report(&arena, self->uid, uuid));
    kube_send(kube, &(struct kube_request){.method = "PATCH",
                                           .path = path.bytes,
                                           .content_type = "application/merge-patch+json",
                                           .body = body.bytes,
                                           .priority = KUBE_URGENT});
}

/* Being told to stop is no failure. */
static bool report(struct kube *kube, int signals, const struct reference *self, const char *uuid,
                   struct error *err)
{
    for (int tries = 1;; tries++) {
        AUTO(kube_message) struct kube_message *reply = NULL;

        send_report(kube, self, uuid);
        while (!(reply = kube_receive(kube))) {
            if (is_told_to_stop(signals, kube_descriptor(kube), -1))
                return true;
        }
        if (reply->status == 200) {
            log_info("holding %s", uuid);
            return true;
        }
        if (tries == MOST_TRIES || (reply->status && reply->status < 500))
            return error_set(err, "cannot report %s on pod %s/%s: %s", uuid, self->namespace,
                             self->name, reply->problem);
        if (is_told_to_stop(signals, -1, FIRST_RETRY_MS << (tries - 1)))
            return true;
    }
}

static bool announce_device(const struct arguments *arguments, int signals,
                            const struct reference *self, struct error *err)
{
    struct gpu_uuid uuid;

    if (!nvml_only_device(&uuid, err))
        return false;

    AUTO(kube) struct kube *kube = arguments_open_kube(arguments, err);

    return kube && report(kube, signals, self, uuid.text, err);
}

/* A descriptor that is readable from the first SIGTERM or SIGINT on, or -1. */
static int catch_signals(void)
{
    sigset_t set;

    sigemptyset(&set);
    sigaddset(&set, SIGTERM);
    sigaddset(&set, SIGINT);
    sigprocmask(SIG_BLOCK, &set, NULL);
    signal(SIGPIPE, SIG_IGN);
    return signalfd(-1, &set, SFD_CLOEXEC);
}

static int run(const struct arguments *arguments, struct error *err)
{
    struct reference self = {
        .namespace = str_or(arguments_value(arguments, "namespace"),
                            str_or(getenv(POD_NAMESPACE_VARIABLE), GPU_RESERVATION_NAMESPACE)),
        .name = getenv(POD_NAME_VARIABLE),
        .uid = str_or(getenv(POD_UID_VARIABLE), NULL)};

    if (str_empty(self.name)) {
        error_write(err, false, "the variable " POD_NAME_VARIABLE " must name the pod it runs in");
        return EXIT_USAGE;
    }

    int signals = catch_signals();

    if (signals < 0) {
        error_write(err, false, "cannot wait for signals: %s", strerror(errno));
        return EXIT_FAILURE;
    }

    bool announced = announce_device(arguments, signals, &self, err);

    while (announced && !is_told_to_stop(signals, -1, -1))
        continue;
    close(signals);
    return announced ? EXIT_SUCCESS : EXIT_FAILURE;
}

const struct command reserve_gpu_command = {
    .name = GPU_RESERVATION_COMMAND,
    .summary = "hold a shared GPU; run by the pods that the scheduler makes",
    .usage = "[-n NAME]",
    .description = "Asks NVIDIA's library which GPU its container was given, writes the UUID on "
                   "its own pod, and idles until it is stopped. The pod is named by the variables "
                   "POD_NAME and, optionally, POD_NAMESPACE and POD_UID.",
    .examples = "  POD_NAME=gpu-reservation-1f0c allot reserve-gpu\n",
    .for_operator = true,
    .run = run,
};

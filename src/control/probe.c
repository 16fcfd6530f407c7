#include "control/probe.h"

#include "base/duration.h"
#include "base/timestamp.h"
#include "control/log.h"
#include "control/send.h"
#include "format/json.h"
#include "reconcile/review_hooks.h"

enum {
    FIRST_PAUSE_MS = 20,
    MOST_DOUBLINGS = 7,
    ATTEMPTS_BEFORE_WARNING = 7,
    ATTEMPTS_BEFORE_WARNING_AFTER_READINESS = 18 /* half a minute */
};

int64_t probe_next_ms(const struct probe *probe)
{
    return probe->passed || probe->under_way ? NEVER : probe->next_ms;
}

/* An Event, because allot may create those anyway. */
static void add_event(struct text *body, const char *namespace, const char *revision,
                      int64_t now_ms)
{
    text_add(body, "{\"apiVersion\":\"events.k8s.io/v1\",\"kind\":\"Event\",\"type\":\"Normal\","
                   "\"action\":\"Probe\",\"reason\":\"Probe\",\"reportingController\":\"allot\","
                   "\"reportingInstance\":\"allot\",\"regarding\":{\"namespace\":");
    json_write_string(body, namespace);
    text_add(body, "},\"metadata\":{\"name\":\"allot-probe\",\"labels\":{\"" PROBE_KEY "\":");
    json_write_string(body, revision);
    text_add(body, "}},\"eventTime\":\"");
    timestamp_add(body, now_ms * MS_NS, 6);
    text_add(body, "\"}");
}

void probe_send(struct probe *probe, const char *revision, int64_t now_ms)
{
    SCOPED(text) struct text path = {0}, body = {0};

    path_add_collection(&path, "events.k8s.io/v1", probe->namespace, "events");
    text_add(&path, "?dryRun=All");
    add_event(&body, probe->namespace, revision, now_ms);
    kube_send(probe->kube,
              &(struct kube_request){"POST", path.bytes, "application/json", body.bytes,
                                     KUBE_URGENT, .tag = probe, .term = probe->term});
    probe->under_way = true;
    probe->next_ms = now_ms + (FIRST_PAUSE_MS << LESSER(probe->attempts, MOST_DOUBLINGS));
    probe->attempts++;
}

bool probe_apply(struct probe *probe, const struct kube_message *message)
{
    if (message->tag != probe)
        return false;
    probe->under_way = false;
    probe->passed |= message->problem && strstr(message->problem, PROBE_ANSWER);
    if (probe->passed)
        log_info("the webhook is in force");
    else if (probe->attempts == (probe->after_readiness ? ATTEMPTS_BEFORE_WARNING_AFTER_READINESS
                                                        : ATTEMPTS_BEFORE_WARNING))
        log_warning("the webhook is registered but not in force: %s",
                    message->status / 100 == 2
                        ? "the API server does not reach it; check --webhook-listen against "
                          "--webhook-url or --webhook-service"
                        : message->problem);
    return true;
}

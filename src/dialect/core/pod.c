#include "dialect/core/pod.h"

#include "base/duration.h"
#include "base/timestamp.h"
#include "dialect/core/conditions.h"
#include "dialect/core/meta.h"
#include "dialect/core/request.h"

#include <stdio.h>

int64_t seconds_at(const struct doc *doc, const char *path, int64_t fallback)
{
    int64_t seconds = doc_int(doc, path, fallback);

    return GREATER(0, LESSER(seconds, DURATION_MAX_MS / SECOND_MS)) * SECOND_MS;
}

/* When the last of its containers ended, or 0. */
static int64_t finished_ms(const struct doc *pod)
{
    int64_t last_ms = 0;

    DOC_EACH(container, doc_at(pod, "status.containerStatuses")) {
        int64_t at_ms = time_at(container, "state.terminated.finishedAt");

        last_ms = GREATER(last_ms, at_ms);
    }
    return last_ms;
}

struct pod_times pod_read_times(const struct doc *pod)
{
    enum {
        DEFAULT_GRACE_SECONDS = 30
    };
    const struct doc *scheduled =
        doc_find(doc_at(pod, "status.conditions"), "type", "PodScheduled");
    int64_t started_ns = 0, gone_by_ns = 0;

    if (!str_empty(doc_string(pod, "spec.nodeName")) &&
        !timestamp_parse(doc_string(scheduled, "lastTransitionTime"), &started_ns) &&
        !timestamp_parse(doc_string(pod, "status.startTime"), &started_ns))
        started_ns = meta_age(pod);
    timestamp_parse(doc_string(pod, "metadata.deletionTimestamp"), &gone_by_ns);

    struct pod_times times = {
        .started_ms = started_ns / MS_NS,
        .gone_by_ms = gone_by_ns / MS_NS,
        .stopped_ms = pod_read_phase(pod) == PHASE_LIVE ? 0 : finished_ms(pod),
        .grace_ms = seconds_at(pod, "spec.terminationGracePeriodSeconds", DEFAULT_GRACE_SECONDS),
        .deadline_ms = seconds_at(pod, "spec.activeDeadlineSeconds", 0),
    };

    times.finished_ms = times.stopped_ms;
    if (!times.gone_by_ms)
        return times;
    times.deletion_grace_ms =
        seconds_at(pod, "metadata.deletionGracePeriodSeconds", times.grace_ms / SECOND_MS);
    if (!times.stopped_ms || times.gone_by_ms - times.deletion_grace_ms < times.stopped_ms)
        times.stopped_ms = times.gone_by_ms - times.deletion_grace_ms;
    return times;
}

enum pod_phase pod_read_phase(const struct doc *pod)
{
    const char *phase = doc_string(pod, "status.phase");

    return str_equal(phase, "Succeeded") ? PHASE_SUCCEEDED
           : str_equal(phase, "Failed")  ? PHASE_FAILED
                                         : PHASE_LIVE;
}

const char *pod_read_kubelet_refusal(const struct doc *pod)
{
    static const char *const beginnings[] = {"OutOf", "NodeAffinity", "NodePorts",
                                             "TopologyAffinityError", "UnexpectedAdmissionError"};
    const char *reason = doc_string(pod, "status.reason");

    for (size_t i = 0; reason && i < ARRAY_LEN(beginnings); i++) {
        if (str_starts(reason, beginnings[i]) && pod_read_phase(pod) == PHASE_FAILED)
            return reason;
    }
    return NULL;
}

bool pod_names_scheduler(const struct doc *pod, const char *names)
{
    const char *name = str_or(doc_string(pod, "spec.schedulerName"), "default-scheduler");

    for (const char *at = names, *end; *at; at = *end ? end + 1 : end) {
        end = strchrnul(at, ',');
        if (strlen(name) == (size_t)(end - at) && strncmp(at, name, strlen(name)) == 0)
            return true;
    }
    return false;
}

/* Returns how many host ports the containers have, and stores them unless `ports` is NULL. */
static size_t read_ports(const struct doc *spec, bool init, struct host_port *ports)
{
    bool host_network = doc_bool(spec, "hostNetwork", false);
    size_t count = 0;

    DOC_EACH(container, doc_get(spec, init ? "initContainers" : "containers")) {
        DOC_EACH(port,
                 !init || container_is_sidecar(container) ? doc_get(container, "ports") : NULL) {
            int64_t number = doc_int(port, "hostPort", 0);
            const char *address = str_or(doc_string(port, "hostIP"), "");

            if (!number && host_network)
                number = doc_int(port, "containerPort", 0);
            if (number <= 0 || number > UINT16_MAX)
                continue;
            if (ports) {
                ports[count].number = (uint16_t)number;
                snprintf(ports[count].protocol, sizeof(ports->protocol), "%s",
                         str_or(doc_string(port, "protocol"), "TCP"));
                snprintf(ports[count].address, sizeof(ports->address), "%s",
                         str_equal(address, "0.0.0.0") ? "" : address);
            }
            count++;
        }
    }
    return count;
}

bool pod_read_shape(struct arena *arena, const struct doc *pod, struct shape_spec *shape,
                    struct error *err)
{
    const struct doc *spec = doc_get(pod, "spec"), *containers = doc_get(spec, "containers");
    size_t count = read_ports(spec, false, NULL) + read_ports(spec, true, NULL);
    struct host_port *ports = ARENA_NEW(arena, struct host_port, count);

    if (count)
        read_ports(spec, true, ports + read_ports(spec, false, ports));
    *shape = (struct shape_spec){.ports = ports, .port_count = count};
    return request_of_pod(arena, pod, &shape->request, err) &&
           ((doc_is(containers, DOC_ARRAY) && doc_is(doc_first(containers), DOC_OBJECT)) ||
            error_set(err, "spec.containers must list at least one container"));
}

const char *pod_unchecked_constraint(const struct doc *pod)
{
    return doc_first(doc_at(pod, "spec.resourceClaims"))
               ? "a resource claim (dynamic resource allocation)"
               : NULL;
}

#include "cli/submit_report.h"

#include "dialect/core/conditions.h"

/* Reasons that a new job often has for a moment, and that are told only if they last. */
#define PASSING_REASONS                                                                            \
    "GangIncomplete OwnerNotFound SchedulingGated PendingEvaluation VolumeNotReady "               \
    "WaitingForVolumes WaitingForGang WaitingForRoom WaitingForPreemptedWorkloads"

static const char *address_of(struct arena *arena, const struct manifest_set *set, size_t index,
                              const struct doc *service)
{
    const struct submitted_port *port = &set->ports[index];
    const struct doc *entry = doc_find(doc_at(service, "spec.ports"), "name",
                                       arena_printf(arena, "port-%lld", (long long)port->inside));

    if (port->path)
        return arena_printf(arena, "INGRESS%s", port->path);
    if (str_equal(set->service_type, "nodeport"))
        return arena_printf(arena, "NODE:%lld", (long long)doc_int(entry, "nodePort", 0));
    if (str_equal(set->service_type, "loadbalancer"))
        return arena_printf(arena, "BALANCER:%lld", (long long)port->outside);
    return arena_printf(arena, "%s.%s:%lld", set->service_name, object_namespace(service),
                        (long long)port->outside);
}

bool submit_report_ports(struct session *session, const struct submission *submission,
                         const struct manifest_set *set, const struct doc *stored,
                         struct error *err)
{
    struct arena *arena = &session->arena;
    const struct doc *service = NULL;
    SCOPED(text) struct text forward = {0};

    DOC_EACH(object, stored) {
        if (doc_at(object, "spec.ports"))
            service = object;
    }
    for (size_t i = 0; i < set->port_count; i++) {
        const struct submitted_port *port = &set->ports[i];

        if (service && !print_line(err, "its port %lld is served at %s", (long long)port->inside,
                                   address_of(arena, set, i, service)))
            return false;
        text_printf(&forward, " %lld:%lld", (long long)port->outside, (long long)port->inside);
    }
    if (set->port_count &&
        !print_line(err, "to reach it from here once it runs: %s%s",
                    session_command(session, "port-forward", submission->name), forward.bytes))
        return false;
    return !submission->notebook || print_line(err, "then open http://localhost:%lld%s/?token=%s",
                                               (long long)set->ports->outside,
                                               str_or(set->ports->path, ""), submission->token);
}

static bool is_settled(const struct job *job)
{
    if (job->state == JOB_PENDING)
        return job->reason && !word_is_among(job->reason, PASSING_REASONS);
    /* A gang's Bindings arrive one by one. */
    OBJECTS_EACH(pod, job->pods) {
        if (!doc_at(pod, "spec.nodeName") &&
            !condition_fails(doc_get(pod, "status"), "PodScheduled"))
            return false;
    }
    return true;
}

/* Such as a ResourceQuota's refusal of its pods, which only an event tells. */
static const char *creation_failure(struct session *session, const struct job *job)
{
    struct objects events;
    struct error ignored;
    const char *latest = NULL;

    job_events(session->client, job, &events, &ignored);
    OBJECTS_EACH(event, events) {
        if (str_equal(doc_string(event, "reason"), "FailedCreate"))
            latest = doc_string(event, "message");
    }
    return latest;
}

static bool tell_wait(struct session *session, const struct job *job, struct error *err)
{
    const char *why = str_or(job->message, job->reason);

    if (why && !str_equal(job->reason, "SchedulingGated"))
        return print_line(err, "it is waiting%s%s%s: %s", job->reason ? " (" : "",
                          str_or(job->reason, ""), job->reason ? ")" : "", why);
    why = job->pods.count ? NULL : creation_failure(session, job);
    if (why)
        return print_line(err, "it is waiting, since its pods cannot be made: %s", why);
    if (!job->pods.count && (!job->by_kueue || job->workloads.count))
        return print_line(err, "it is waiting for its pods to be made");
    return print_line(err,
                      "it is waiting, and no scheduler has looked at it yet; if that lasts, ask "
                      "whether allot is running");
}

static bool tell_start(const struct job *job, struct error *err)
{
    size_t unplaced = 0;

    OBJECTS_EACH(pod, job->pods)
        unplaced += !doc_at(pod, "spec.nodeName");
    return print_line(err, "it started on node%s %s", strchr(job->nodes, ',') ? "s" : "",
                      job->nodes) &&
           (!job->message || print_line(err, "but it is in trouble: %s", job->message)) &&
           (!unplaced ||
            print_line(err, "%zu of its %zu pods must wait", unplaced, job->pods.count));
}

bool submit_report_fate(struct session *session, const char *name, int64_t patience_ms,
                        struct error *err)
{
    const struct job *job;

    do
        job = session_look_again(session, name, err);
    while (job && !is_settled(job) && session->waited_ms < patience_ms);
    /* The job is there all the same, and a script must not submit it twice. */
    if (!job) {
        print_remark(session->arguments, "cannot tell whether it started: %s", err->message);
        return true;
    }
    if (job->state == JOB_PENDING)
        return tell_wait(session, job, err);
    if (job->state <= JOB_RUNNING && job->nodes)
        return tell_start(job, err);
    return print_line(err, "%s", session_describe_state(session, job));
}

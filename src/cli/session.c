#include "cli/session.h"

#include "base/duration.h"
#include "dialect/core/meta.h"
#include "dialect/kinds/pod_index.h"

#include <poll.h>

bool session_open(struct session *session, struct error *err)
{
    struct arena *arena = &session->arena;
    struct place found;

    if (!session->client)
        session->client = arguments_open_client(session->arguments, err);
    if (!session->client || !arguments_find_place(session->arguments, session->client, &found, err))
        return false;
    session->place = found;
    session->place.namespace = arena_strdup(arena, found.namespace);
    session->place.name = arena_strdup(arena, found.name);
    session->place.object = doc_copy(arena, found.object);
    session->place.label_value = arena_strdup(arena, found.label_value);
    return true;
}

void session_release(struct session *session)
{
    client_free(STEAL(session->client));
    arena_release(&session->arena);
}

struct job *session_look_again(struct session *session, const char *name, struct error *err)
{
    int64_t pause_ms = LESSER(50 + session->waited_ms / 3, 2 * SECOND_MS);

    poll(NULL, 0, (int)pause_ms);
    session->waited_ms += pause_ms;
    client_forget(session->client);
    return job_find(session->client, &session->place, name, err);
}

struct job *session_await_start(struct session *session, const char *name, struct error *err)
{
    struct job *job;

    do
        job = session_look_again(session, name, err);
    while (job && job->state < JOB_RUNNING);
    return job;
}

const char *session_command(struct session *session, const char *verb, const char *job)
{
    const char *project = arguments_value(session->arguments, "project"),
               *namespace = arguments_value(session->arguments, "namespace");

    return arena_printf(&session->arena, "%s %s %s%s%s%s%s", session->arguments->program, verb, job,
                        project ? " -p " : "", str_or(project, ""), namespace ? " -n " : "",
                        str_or(namespace, ""));
}

const char *session_describe_state(struct session *session, const struct job *job)
{
    const char *why = str_or(job->message, job->reason);

    return arena_printf(&session->arena, "its status is %s%s%s", job->status, why ? ": " : "",
                        str_or(why, ""));
}

static bool runs(const struct doc *pod)
{
    return str_equal(doc_string(pod, "status.phase"), "Running");
}

static bool has_started(const struct doc *pod)
{
    return !str_empty(doc_string(pod, "spec.nodeName")) &&
           (!str_equal(doc_string(pod, "status.phase"), "Pending") ||
            doc_first(doc_at(pod, "status.initContainerStatuses")));
}

static int merit(const struct doc *pod)
{
    bool stays = runs(pod) && !doc_at(pod, "metadata.deletionTimestamp");

    return 4 * has_started(pod) + 2 * stays +
           str_equal(meta_label(pod, COMPLETION_INDEX_LABEL), "0");
}

/* Pods come by name, which puts a head, a launcher or a master before its workers. */
static bool is_better(const struct doc *pod, const struct doc *best)
{
    if (!best || merit(pod) != merit(best))
        return !best || merit(pod) > merit(best);
    return !runs(pod) && meta_age(pod) > meta_age(best);
}

static const struct doc *choose_pod(const struct job *job, const char *name, struct error *err)
{
    struct suggestion suggestion = {name};
    const struct doc *best = NULL;

    OBJECTS_EACH(pod, job->pods) {
        if (name && !str_equal(name, object_name(pod)) &&
            !str_equal(name, meta_label(pod, COMPLETION_INDEX_LABEL)))
            suggestion_offer(&suggestion, object_name(pod));
        else if (is_better(pod, best))
            best = pod;
    }
    if (!best && name) {
        error_write(err, false, "job '%s' has no pod '%.64s'", job->name, name);
        suggestion_add(&suggestion, err);
    }
    return best;
}

static const struct doc *find_container(const struct doc *pod, const char *name)
{
    const struct doc *found = doc_find(doc_at(pod, "spec.containers"), "name", str_or(name, ""));

    return found ? found : doc_find(doc_at(pod, "spec.initContainers"), "name", str_or(name, ""));
}

bool session_choose(struct session *session, const struct job *job, const char *pod_name,
                    const char *container_name, bool must_run, struct container_choice *choice,
                    struct error *err)
{
    const struct doc *pod = choose_pod(job, pod_name, err);

    if (!pod && pod_name)
        return false;
    if (!pod || !(must_run ? runs(pod) : has_started(pod))) {
        if (pod_name)
            return error_set(err, "pod '%s' is %s", object_name(pod), pod_status_word(pod));
        return error_set(err, "job '%s' has no pod that %s; %s", job->name,
                         must_run ? "runs" : "has started", session_describe_state(session, job));
    }
    choice->pod = pod;
    choice->container = find_container(
        pod,
        str_or(container_name, meta_annotation(pod, "kubectl.kubernetes.io/default-container")));
    if (!choice->container && !container_name)
        choice->container = doc_first(doc_at(pod, "spec.containers"));
    return choice->container || error_set(err, "pod '%s' has no container '%.64s'",
                                          object_name(pod), str_or(container_name, ""));
}

int session_for_each_job(const struct arguments *arguments,
                         bool (*act)(struct session *session, const struct job *job,
                                     struct error *err),
                         struct error *err)
{
    SCOPED(session) struct session session = {arguments};
    bool all = arguments_has(arguments, "all");
    struct jobs jobs = {.count = arguments->words.count};
    int status = EXIT_SUCCESS;

    if (all == (jobs.count > 0)) {
        error_write(err, false, "%s needs the names of jobs, or else --all",
                    arguments->command->name);
        return EXIT_USAGE;
    }
    if (!session_open(&session, err) ||
        (all && !jobs_list(session.client, &session.place, &jobs, err)))
        return EXIT_FAILURE;
    if (!jobs.count)
        print_remark(arguments, "there are no jobs in %s",
                     place_describe(&session.arena, &session.place));
    for (size_t i = 0; i < jobs.count; i++) {
        struct error failure;
        const struct job *job =
            all ? &jobs.items[i]
                : job_find(session.client, &session.place, arguments->words.items[i], &failure);

        if (!job || !act(&session, job, &failure)) {
            print_remark(arguments, "%s", failure.message);
            status = EXIT_FAILURE;
        }
        if (!all)
            client_forget(session.client);
    }
    *err->message = '\0';
    return status;
}

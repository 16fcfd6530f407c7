#include "base/duration.h"
#include "base/timestamp.h"
#include "cli/session.h"
#include "control/send.h"
#include "format/log_filter.h"

#include <unistd.h>

struct reading {
    bool on_terminal, write_failed;
    struct log_filter filter;
    struct error *err;
};

static bool take(void *context, const char *bytes, size_t length)
{
    struct reading *reading = context;
    SCOPED(text) struct text out = {0};

    if (reading->on_terminal)
        log_filter_add(&reading->filter, &out, bytes, length);
    else
        text_add_bytes(&out, bytes, length);
    reading->write_failed = !print_text(&out, reading->err);
    return !reading->write_failed;
}

static bool write_query(const struct arguments *arguments, struct text *query, struct error *err)
{
    static const char *const switches[] = {"follow", "timestamps", "previous"};
    const char *tail = arguments_value(arguments, "tail"),
               *since = arguments_value(arguments, "since"),
               *since_time = arguments_value(arguments, "since-time");
    int64_t number;

    for (size_t i = 0; i < ARRAY_LEN(switches); i++) {
        if (arguments_has(arguments, switches[i]))
            text_printf(query, "&%s=true", switches[i]);
    }
    if (tail && (!str_to_int64(tail, &number) || number < -1))
        return error_set(err, "--tail: expected a number of lines, got '%.64s'", tail);
    if (tail && number >= 0)
        text_printf(query, "&tailLines=%lld", (long long)number);
    if (since && since_time)
        return error_set(err, "--since does not go with --since-time");
    if (since && !duration_parse(since, &number, err))
        return error_wrap(err, "--since");
    if (since && number)
        text_printf(query, "&sinceSeconds=%lld", (long long)((number + SECOND_MS - 1) / SECOND_MS));
    if (since_time && !timestamp_parse(since_time, &number))
        return error_set(err,
                         "--since-time: expected a time such as 2026-01-31T09:00:00Z, got "
                         "'%.64s'",
                         since_time);
    if (since_time) {
        text_add(query, "&sinceTime=");
        kube_add_escaped(query, since_time);
    }
    return true;
}

static bool copy_log(struct session *session, const struct container_choice *choice,
                     const char *query, struct error *err)
{
    static const struct kind log_kind = {"Pod", "pods/log", {"v1"}};
    struct call call = {VERB_GET, &log_kind, object_namespace(choice->pod),
                        object_name(choice->pod)};
    struct reading reading = {isatty(STDOUT_FILENO), .err = err};
    AUTO(kube_message) struct kube_message *outcome = NEW(struct kube_message);
    SCOPED(text) struct text path = {0}, rest = {0};

    path_add_collection(&path, "v1", call.namespace, "pods");
    text_add_char(&path, '/');
    kube_add_escaped(&path, call.name);
    text_add(&path, "/log?container=");
    kube_add_escaped(&path, str_or(doc_string(choice->container, "name"), ""));
    text_add(&path, query);

    bool whole = kube_stream(session->client->kube, path.bytes, take, &reading, outcome);

    log_filter_finish(&reading.filter, &rest);
    log_filter_release(&reading.filter);
    if (reading.write_failed || !print_text(&rest, err))
        return false;
    if (!whole)
        call_fail(session->client, &call, outcome->status, outcome->problem);
    return call_check(&call, err);
}

static bool show_log(struct session *session, const char *name, const char *query,
                     struct error *err)
{
    const struct arguments *arguments = session->arguments;
    const char *pod = arguments_value(arguments, "pod"),
               *container = arguments_value(arguments, "container");
    struct job *job = job_find(session->client, &session->place, name, err);
    struct container_choice choice;

    if (job && job->state < JOB_RUNNING && arguments_has(arguments, "follow")) {
        print_remark(arguments, "waiting for job '%s' to start; %s", job->name,
                     session_describe_state(session, job));
        job = session_await_start(session, name, err);
    }
    if (!job || !session_choose(session, job, pod, container, false, &choice, err))
        return false;
    if (!pod && job->pods.count > 1)
        print_remark(arguments, "this is pod '%s', one of %zu; --pod chooses another",
                     object_name(choice.pod), job->pods.count);
    return copy_log(session, &choice, query, err);
}

static int run(const struct arguments *arguments, struct error *err)
{
    SCOPED(session) struct session session = {arguments};
    SCOPED(text) struct text query = {0};

    if (!arguments->words.count) {
        error_write(err, false, "logs needs the name of a job");
        return EXIT_USAGE;
    }
    if (!write_query(arguments, &query, err))
        return EXIT_USAGE;
    return session_open(&session, err) &&
                   show_log(&session, arguments->words.items[0], text_string(&query), err)
               ? EXIT_SUCCESS
               : EXIT_FAILURE;
}

static const struct option option_table[] = {
    {'f', "follow", NULL, "wait for the job to start, and go on until its pod ends"},
    {'t', "tail", "LINES", "only so many of the last lines"},
    {0, "since", "DURATION", "only what is newer than this, such as 10m"},
    {0, "since-time", "TIME", "or than this time, such as 2026-01-31T09:00:00Z"},
    {0, "timestamps", NULL, "put the time before each line"},
    {0, "previous", NULL, "of the container's run before its last restart"},
    POD_OPTIONS,
    {0},
};

const struct command logs_command = {
    .name = "logs",
    .summary = "show what a job has printed",
    .usage = "NAME [-f] [--tail LINES] [--pod NAME]",
    .description =
        "Shows the output of the job's first running pod, or else of its latest. A file or "
        "a pipe gets every byte; a terminal gets no control codes but line ends and tabs.",
    .examples = "  allot logs train-1 -f\n"
                "  allot logs pretrain --pod 3 --tail 50\n",
    .options = option_table,
    .names = NAMES_OF_JOBS,
    .most_words = 1,
    .run = run,
};

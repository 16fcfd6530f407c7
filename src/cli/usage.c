#include "serve/usage.h"
#include "cli/command.h"
#include "cli/usage_report.h"
#include "client/scheduler_api.h"
#include "control/log.h"

struct inquiry {
    const struct arguments *arguments;
    struct usage_words words;
    struct usage_question question;
    struct arena arena;
    struct doc *answer;
    struct error *err;
};

static void inquiry_release(struct inquiry *inquiry)
{
    arena_release(&inquiry->arena);
}

static const char *joined_keys(struct inquiry *inquiry)
{
    const char *keys = NULL;
    size_t cursor = 0;

    for (const char *more; (more = arguments_next(inquiry->arguments, "by", &cursor));)
        keys = keys ? arena_printf(&inquiry->arena, "%s,%s", keys, more) : more;
    return keys;
}

static bool read_flags(struct inquiry *inquiry, struct error *err)
{
    const struct arguments *arguments = inquiry->arguments;
    const char *server = arguments_value(arguments, "server");
    bool trace = str_equal(arguments_value(arguments, "output"), "trace");

    if (arguments_has(arguments, "server") + arguments_has(arguments, "ledger") +
            arguments_has(arguments, "service") >
        1)
        return error_set(err, "give only one of --service, --server and --ledger");
    if (server && !str_starts(server, "http://") && !str_starts(server, "https://"))
        return error_set(err, "--server: expected an http:// or https:// URL, got '%.64s'", server);
    if (server && strpbrk(server, "@?#"))
        return error_set(err, "--server must not have a user, a password, a query or a fragment");
    if (!server && arguments_has(arguments, "token"))
        return error_set(err, "--token needs --server");
    if (trace && arguments_has(arguments, "by"))
        return error_set(err, "a trace has a row for each job, so --by does not apply");
    inquiry->words = (struct usage_words){joined_keys(inquiry),
                                          arguments_value(arguments, "from"),
                                          arguments_value(arguments, "to"),
                                          arguments_value(arguments, "since"),
                                          arguments_value(arguments, "month"),
                                          arguments_value(arguments, "namespace"),
                                          arguments_value(arguments, "queue")};
    inquiry->question.topic = trace ? TOPIC_TRACE : TOPIC_TOTALS;
    return usage_question_read(&inquiry->words, wall_clock_ms(), &inquiry->question, err);
}

static const char *path_of(struct inquiry *inquiry)
{
    const struct usage_words *words = &inquiry->words;
    const struct pair parameters[] = {{"by", words->by},       {"from", words->from},
                                      {"to", words->to},       {"since", words->since},
                                      {"month", words->month}, {"namespace", words->namespace},
                                      {"queue", words->queue}};
    SCOPED(text) struct text path = {0};

    text_add(&path,
             inquiry->question.topic == TOPIC_TRACE ? "/api/v1/usage/trace" : "/api/v1/usage");
    for (const struct pair *each = parameters; each < parameters + ARRAY_LEN(parameters); each++) {
        if (!each->value)
            continue;
        text_printf(&path, "%c%s=", strchr(path.bytes, '?') ? '&' : '?', each->key);
        kube_add_escaped(&path, each->value);
    }
    return arena_strdup(&inquiry->arena, path.bytes);
}

static void read_view(const struct ledger_view *view, void *context)
{
    struct inquiry *inquiry = context;

    inquiry->answer = usage_answer(&inquiry->arena, view, &inquiry->question, inquiry->err);
}

static struct doc *ask_service(struct inquiry *inquiry, struct error *err)
{
    const struct arguments *arguments = inquiry->arguments;
    AUTO(client) struct client *client = arguments_open_client(arguments, err);

    if (!client)
        return NULL;
    return doc_copy(
        &inquiry->arena,
        scheduler_get_by_service(client, arguments_system_namespace(arguments, client->kube),
                                 arguments_value(arguments, "service"), path_of(inquiry), err));
}

static bool inquire(struct inquiry *inquiry, struct error *err)
{
    const char *file = arguments_value(inquiry->arguments, "ledger");
    const char *server = arguments_value(inquiry->arguments, "server");
    const char *token = str_or(arguments_value(inquiry->arguments, "token"), getenv("ALLOT_TOKEN"));

    if (file)
        return ledger_read_file(file, read_view, inquiry, err) && inquiry->answer;
    inquiry->answer = server ? scheduler_get_by_url(&inquiry->arena, server, str_or(token, NULL),
                                                    path_of(inquiry), err)
                             : ask_service(inquiry, err);
    return inquiry->answer &&
           (doc_int(inquiry->answer, "version", 0) == USAGE_ANSWER_VERSION ||
            error_set(err, "the answer is not one that this version of allot reads"));
}

static void remark_on_gaps(const struct arguments *arguments, const struct doc *answer)
{
    DOC_EACH(gap, doc_get(answer, "gaps")) {
        print_remark(arguments, "there is a gap in the records from %s until %s: %s",
                     str_or(doc_string(gap, "from"), "the start"),
                     str_or(doc_string(gap, "to"), "now"), str_or(doc_string(gap, "reason"), ""));
    }
}

static int run(const struct arguments *arguments, struct error *err)
{
    SCOPED(inquiry) struct inquiry inquiry = {arguments, .err = err};
    SCOPED(text) struct text out = {0};
    const char *format = arguments_value(arguments, "output");

    if (!read_flags(&inquiry, err))
        return EXIT_USAGE;
    if (!inquire(&inquiry, err))
        return EXIT_FAILURE;
    remark_on_gaps(arguments, inquiry.answer);
    if (arguments_has(arguments, "queue") && doc_get(inquiry.answer, "rows") &&
        !doc_first(doc_get(inquiry.answer, "rows")))
        print_remark(arguments,
                     "--queue takes the very queue that work ran in, and not one above it "
                     "or a LocalQueue; without it, all that have records are listed");
    if (arguments_want_json(arguments))
        return print_document(inquiry.answer, format, err) ? EXIT_SUCCESS : EXIT_FAILURE;
    if (str_equal(format, "trace"))
        usage_write_trace(&out, inquiry.answer);
    else if (str_equal(format, "csv"))
        usage_write_csv(&out, inquiry.answer);
    else
        usage_write_table(&out, inquiry.answer);
    return print_text(&out, err) ? EXIT_SUCCESS : EXIT_FAILURE;
}

static const struct option option_table[] = {
    {0, "by", "KEYS", "any of queue (the default), namespace, user, model, workload and outcome",
     .alias = "group-by"},
    {0, "from", "TIME", "the start of the period: a date in UTC, or an RFC 3339 time"},
    {0, "to", "TIME", "its end, which is not in it (now)"},
    {0, "since", "DURATION", "or: start that long ago"},
    {0, "month", "MONTH", "or: a month in UTC, such as 2026-03, this or last"},
    {0, "queue", "NAME", "only that queue", .names = NAMES_OF_QUEUES},
    {'o', "output", "FORMAT", "table, json, csv, or trace to replay", "table",
     .choices = "table json csv trace"},
    {0, "service", "NAME[:PORT]", "the scheduler's Service", "allot"},
    SYSTEM_NAMESPACE_OPTION,
    {0, "server", "URL", "or: the scheduler's --listen address"},
    {0, "token", "TOKEN", "a bearer token for --server ($ALLOT_TOKEN)"},
    {0, "ledger", "PATH", "or: read this file", .names = NAMES_OF_FILES},
    {0},
};

const struct command usage_command = {
    .name = "usage",
    .summary = "show who used the GPUs, or export a period as a trace",
    .usage = "[--by KEYS] [--from TIME] [--to TIME] [--since DURATION] [--month MONTH]\n"
             "    [-o table|json|csv|trace] [--service NAME | --server URL | --ledger PATH]",
    .description = "Adds up the scheduler's records of runs, each cut at the edges of the period. "
                   "Without a period it covers all of them, and -n and --queue keep it to one "
                   "namespace or queue.",
    .examples = "  allot usage --month last\n"
                "  allot usage --by user,model --since 30d -o csv > usage.csv\n"
                "  allot usage --server http://127.0.0.1:8080 --since 7d -o trace > week.csv\n",
    .options = option_table,
    .for_operator = true,
    .run = run,
};

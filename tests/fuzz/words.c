/* Short texts, one a line: amounts, times, schedules, addresses, stored records, and command lines
 * with the values of `submit`. No command is run. */
#include "harness.h"

#include "base/amount.h"
#include "base/cron.h"
#include "base/timestamp.h"
#include "base/unicode.h"
#include "cli/command.h"
#include "control/registrar.h"
#include "dialect/kai/records.h"
#include "dialect/kai/time_record.h"
#include "dialect/runai/shell_words.h"
#include "dialect/runai/submission.h"
#include "format/json.h"
#include "kube/base64.h"
#include "serve/usage.h"
#include "sim/replay/trace.h"

enum {
    MOST_WORDS = 32
};

static void read_numbers(const char *word)
{
    SCOPED(text) struct text quantity = {0}, duration = {0}, time = {0};
    struct error err;
    struct cron cron;
    total nanos, nanos_again;
    int64_t value, again;

    if (quantity_parse(word, &nanos, &err) && nanos >= 0 &&
        amount_from_nanos(nanos, 1000, &value)) {
        amount_add_quantity(&quantity, value, 1000);
        REQUIRE(quantity_parse(quantity.bytes, &nanos_again, &err));
        REQUIRE(nanos_again >= nanos && nanos_again - nanos < NANO / 1000);
    }
    if (duration_parse(word, &value, &err)) {
        duration_add(&duration, value);
        REQUIRE(duration_parse(duration.bytes, &again, &err) && again == value);
    }
    if (timestamp_parse(word, &value)) {
        timestamp_add(&time, value, 9);
        REQUIRE(timestamp_parse(time.bytes, &again) && again == value);
    }
    if (cron_parse(word, &cron, &err))
        REQUIRE(cron_next(&cron, FUZZ_NOW_MS) > FUZZ_NOW_MS);
    str_to_int64(word, &value);
}

static void read_text(struct arena *arena, const char *word)
{
    SCOPED(text) struct text safe = {0}, quoted = {0}, encoded = {0}, decoded = {0};
    struct doc words = {.type = DOC_ARRAY}, one = {.type = DOC_ARRAY};
    struct error err;
    bool needs_shell = false;

    text_add_printable(&safe, word);
    REQUIRE(str_is_printable(text_string(&safe)));
    str_width(word);

    shell_add_word(&quoted, word);
    REQUIRE(shell_split(arena, quoted.bytes, &one, &needs_shell, &err));
    REQUIRE(doc_count(&one) == 1 && str_equal(one.first->text, word));
    shell_split(arena, word, &words, &needs_shell, &err);

    base64_encode(&encoded, word);
    REQUIRE(base64_decode(&decoded, text_string(&encoded)) &&
            str_equal(text_string(&decoded), word));
    base64_decode(&decoded, word);
}

static void read_places(const char *word)
{
    SCOPED(trace) struct trace trace = {0};
    struct listen_address address;
    struct ip_range range;
    struct error err;

    if (ip_range_parse(word, &range, &err))
        REQUIRE(ip_range_has(&range, &range.first));
    host_is_local(word);
    listen_address_parse(word, &address, &err);
    registrar_check_url(word, &err);
    registrar_check_service(word, &err);
    trace_add_node_spec(&trace, word, &err);
}

static void read_records(struct arena *arena, const char *word)
{
    struct usage_words questions[] = {
        {.by = word}, {.from = word}, {.to = word}, {.since = word}, {.month = word}};
    struct time_record record;
    struct error err;

    if (*word == '{') {
        record_read_hold(arena, word);
        record_read_timed_out(word);
        if (time_record_read(word, &record)) {
            time_record_used_ms(&record, FUZZ_NOW_MS);
            time_record_write(arena, &record);
        }
    }
    for (size_t i = 0; i < ARRAY_LEN(questions); i++)
        usage_question_read(&questions[i], FUZZ_NOW_MS, &(struct usage_question){0}, &err);
}

static struct strings values_of(struct arguments *arguments, const char *name)
{
    const char **items = ARENA_NEW(&arguments->arena, const char *, arguments->given.count + 1);
    size_t count = 0, cursor = 0;

    while ((items[count] = arguments_next(arguments, name, &cursor)))
        count++;
    return (struct strings){items, count};
}

static void draft_submission(struct arguments *a)
{
    struct submission submission = {
        .name = a->words.count ? a->words.items[0] : "job",
        .namespace = "default",
        .scheduler_name = "allot",
        .token = "token",
        .salt = "salt",
        .image = arguments_value(a, "image"),
        .pull_policy = arguments_value(a, "image-pull-policy"),
        .working_dir = arguments_value(a, "working-dir"),
        .command = str_or(arguments_value(a, "command"), NULL),
        .arguments = {a->rest.items, a->rest.count},
        .environment = values_of(a, "environment"),
        .interactive = arguments_has(a, "interactive"),
        .inference = arguments_has(a, "inference"),
        .notebook = arguments_has(a, "jupyter"),
        .priority = arguments_value(a, "priority"),
        .time_limit = arguments_value(a, "time-limit"),
        .gpus = arguments_value(a, "gpu"),
        .gpu_portion = arguments_value(a, "gpu-portion-request"),
        .gpu_memory = arguments_value(a, "gpu-memory"),
        .cpu = arguments_value(a, "cpu"),
        .cpu_limit = arguments_value(a, "cpu-limit"),
        .memory = arguments_value(a, "memory"),
        .memory_limit = arguments_value(a, "memory-limit"),
        .node_type = arguments_value(a, "node-type"),
        .host_paths = values_of(a, "volume"),
        .claims = values_of(a, "pvc"),
        .existing_claims = values_of(a, "existing-pvc"),
        .ports = values_of(a, "port"),
        .service_type = arguments_value(a, "service-type"),
        .workers = arguments_value(a, "workers"),
        .replicas = arguments_value(a, "replicas"),
        .parallelism = arguments_value(a, "parallelism"),
        .completions = arguments_value(a, "completions"),
        .backoff_limit = arguments_value(a, "backoff-limit"),
        .ttl = arguments_value(a, "ttl-after-finish"),
        .typed = {a->typed, a->typed_count},
    };
    SCOPED(text) struct text json = {0};
    struct manifest_set set;
    struct error err;

    if (submission_write(&a->arena, &submission, &set, &err))
        json_write(&json, set.objects);
}

static void read_command_line(struct words typed)
{
    SCOPED(arguments) struct arguments arguments = {.program = "allot"};
    struct error err;

    typed = spellings_rewrite(&arguments.arena, typed);
    if (arguments_parse(&arguments, typed.count, typed.items, &err) && arguments.command &&
        str_equal(arguments.command->name, "submit"))
        draft_submission(&arguments);
}

void fuzz_one(const char *bytes, size_t length)
{
    SCOPED(arena) struct arena arena = {0};
    char *rest = arena_strndup(&arena, bytes, length);
    const char *words[MOST_WORDS];
    size_t count = 0;

    while (rest && count < MOST_WORDS) {
        const char *word = words[count++] = arena_strdup(&arena, strsep(&rest, "\n"));

        read_numbers(word);
        read_text(&arena, word);
        read_places(word);
        read_records(&arena, word);
    }
    read_command_line((struct words){words, count});
}

/* Files: YAML, JSON and CSV in every encoding, traces and their replay, and a container's log. */
#include "harness.h"

#include "format/csv.h"
#include "format/documents.h"
#include "format/json.h"
#include "format/json_patch.h"
#include "format/log_filter.h"
#include "format/yaml_read.h"
#include "format/yaml_write.h"
#include "sim/replay/report.h"

enum {
    MOST_REPLAYED = 12, /* pods, and nodes */
    MOST_REWRITTEN_BYTES = 1 << 16
};

static void require_same(struct arena *arena, const struct text *written,
                         const struct doc *original)
{
    struct error err;
    const struct doc *again =
        documents_parse(arena, "output", text_string(written), written->length, &err);

    if (!again)
        fuzz_fail(err.message, text_string(written), 0);
    REQUIRE(doc_hash(doc_first(again), NULL) == doc_hash(original, NULL));
}

/* JSON keeps 2.50 as it is written, and YAML reads it as 2.5. */
static void respell_numbers(struct arena *arena, struct doc *doc)
{
    if (doc->type == DOC_NUMBER) {
        double value = strtod(doc->text, NULL);

        doc->type = DOC_STRING;
        yaml_resolve_scalar(arena, doc);
        REQUIRE(strtod(doc->text, NULL) == value);
    }
    DOC_EACH(child, doc)
        respell_numbers(arena, child);
}

static void read_documents(const char *bytes, size_t length)
{
    SCOPED(arena) struct arena arena = {0};
    struct error err;

    DOC_EACH(document, documents_parse(&arena, "input", bytes, length, &err)) {
        SCOPED(text) struct text json = {0}, yaml = {0};
        struct doc patch = {.type = DOC_ARRAY};

        json_write(&json, document);
        if (!doc_is(document, DOC_OBJECT) || json.length > MOST_REWRITTEN_BYTES)
            continue;
        require_same(&arena, &json, document);
        respell_numbers(&arena, document);
        if (yaml_write(&yaml, document, &err))
            require_same(&arena, &yaml, document);
        if (doc_is(document->next, DOC_OBJECT)) {
            json_patch_add_difference(&arena, &patch, document, document->next);
            doc_merge(&arena, document, document->next);
        }
    }
}

static void read_answer(const char *bytes, size_t length)
{
    AUTO(json_reader) struct json_reader *reader = json_reader_new();
    SCOPED(arena) struct arena arena = {0};
    struct error err;

    json_read(reader, &arena, bytes, length, &err);
    REQUIRE(json_value_length(bytes, length) <= length);
}

static void read_table(const char *bytes, size_t length)
{
    struct error err;
    AUTO(csv) struct csv *csv = csv_parse("input", bytes, length, &err);
    SCOPED(text) struct text out = {0};
    struct csv_writer writer = {&out};

    while (csv && csv_next(csv)) {
        for (int column = 0; column < csv_column_count(csv); column++) {
            csv_put_text(&writer, csv_cell(csv, column));
            csv_number(csv, column);
        }
        csv_end_row(&writer);
    }
}

static void read_trace(const char *bytes, size_t length)
{
    SCOPED(trace) struct trace trace = {0};
    SCOPED(manifests) struct manifests manifests = {0};
    SCOPED(replay_result) struct replay_result result = {0};
    SCOPED(text) struct text json = {0}, words = {0};
    struct replay_options options = {.until_ms = DAY_MS, .checkpoint_ms = NEVER, .check = true};
    struct replay_report report = {&trace, &options, &result, 1};
    struct error err;

    if (!trace_load(&trace, fuzz_file(bytes, length), &err) || !trace.jobs.count ||
        trace.pods > MOST_REPLAYED || trace.node_count > MOST_REPLAYED ||
        !trace_add_node_spec(&trace, "2x8", &err))
        return;
    trace_finish(&trace);
    if (!replay_run(&trace, &manifests, replay_policies, &options, &result, &err)) {
        REQUIRE(!strstr(err.message, "a fault in allot"));
        return;
    }
    replay_write_json(&json, &report);
    fuzz_require_json(&json);
    replay_write_table(&words, &report);
    replay_write_html(&words, &report);
}

static void read_log(const char *bytes, size_t length)
{
    SCOPED(log_filter) struct log_filter filter = {0};
    SCOPED(text) struct text out = {0};

    log_filter_add(&filter, &out, bytes, length / 2);
    log_filter_add(&filter, &out, bytes + length / 2, length - length / 2);
    log_filter_finish(&filter, &out);
    REQUIRE(!memchr(text_string(&out), '\033', out.length));
}

void fuzz_one(const char *bytes, size_t length)
{
    read_documents(bytes, length);
    read_answer(bytes, length);
    read_table(bytes, length);
    read_trace(bytes, length);
    read_log(bytes, length);
}

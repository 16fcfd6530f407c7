#include "dialect/kai/records.h"

#include "base/timestamp.h"
#include "dialect/core/writes.h"
#include "dialect/units.h"
#include "engine/engine.h"
#include "format/json.h"

#include <math.h>

/* An object's annotations may take 256 KiB. Nodes beyond this many bytes are left out. */
enum {
    MOST_HOLD_BYTES = 128 << 10,
    MOST_HELD_PODS = 1000000
};

const struct doc *record_parse(struct arena *arena, const char *text, struct error *err)
{
    AUTO(json_reader) struct json_reader *reader = json_reader_new();
    const struct doc *record = json_read(reader, arena, text, strlen(text), err);

    if (record && doc_int(record, "version", 0) != RECORD_VERSION) {
        error_set(err, "it has version %.20s, and this allot reads version %d",
                  str_or(doc_scalar(record, "version"), "none"), RECORD_VERSION);
        return NULL;
    }
    return record;
}

static void add_run(struct text *out, const struct node *node, int64_t pods)
{
    if (!node || out->length > MOST_HOLD_BYTES)
        return;
    text_add(out, out->length ? ",[" : "[");
    json_write_string(out, node->name);
    text_printf(out, ",%lld]", (long long)pods);
}

const char *record_write_hold(struct arena *arena, const struct workload *workload)
{
    SCOPED(text) struct text nodes = {0};
    const struct node *node = NULL;
    int64_t pods = 0, expires_ms = 0;

    LIST_EACH(hold, &workload->holds, struct room_hold, of_workload) {
        expires_ms = GREATER(expires_ms, hold->expires_ms);
        VEC_EACH(pod, &hold->pods) {
            if ((*pod)->promised_node != node) {
                add_run(&nodes, node, pods);
                node = (*pod)->promised_node;
                pods = 0;
            }
            pods++;
        }
    }
    add_run(&nodes, node, pods);
    return arena_printf(arena, "{\"version\":%d,\"expires\":\"%s\",\"nodes\":[%s]}", RECORD_VERSION,
                        write_time(arena, expires_ms, 0), text_string(&nodes));
}

const char *record_write_claim(struct arena *arena, int64_t expires_ms)
{
    return arena_printf(arena, "{\"version\":%d,\"expires\":\"%s\"}", RECORD_VERSION,
                        write_time(arena, expires_ms, 0));
}

static size_t pods_of_run(const struct doc *run)
{
    const struct doc *name = doc_first(run);
    int64_t pods = doc_is(name, DOC_STRING) ? doc_int(name->next, "", 0) : 0;

    return (size_t)GREATER(0, LESSER(pods, MOST_HELD_PODS));
}

struct hold_record record_read_hold(struct arena *arena, const char *text)
{
    struct error unused;
    const struct doc *doc = record_parse(arena, text, &unused), *runs = doc_get(doc, "nodes");
    struct hold_record record = {0};
    size_t pods = 0;
    int64_t expires_ns;

    DOC_EACH(run, runs)
        pods += pods_of_run(run);
    if (pods > MOST_HELD_PODS || !timestamp_parse(doc_string(doc, "expires"), &expires_ns))
        return record;
    record.expires_ms = expires_ns / MS_NS;
    record.nodes = ARENA_NEW(arena, const char *, pods);
    DOC_EACH(run, runs) {
        for (size_t i = pods_of_run(run); i > 0; i--)
            record.nodes[record.count++] = doc_string(doc_first(run), "");
    }
    return record;
}

const char *record_write_timed_out(struct arena *arena, int64_t limit_ms)
{
    return arena_printf(arena, "{\"version\":%d,\"limitMs\":%lld}", RECORD_VERSION,
                        (long long)limit_ms);
}

int64_t record_read_timed_out(const char *text)
{
    SCOPED(arena) struct arena arena = {0};
    struct error unused;

    return text ? doc_int(record_parse(&arena, text, &unused), "limitMs", 0) : 0;
}

static bool is_blank(const struct span *span)
{
    METER_EACH(meter) {
        if (span->above[meter] > 0 || span->unused[meter] > 0)
            return false;
    }
    return true;
}

static void add_spans(struct text *out, const struct history *history)
{
    VEC_EACH(span, &history->spans) {
        if (is_blank(span))
            continue;
        text_add(out, out->length ? ",[" : "[");
        amount_add_decimal(out, span->from_ms, SECOND_MS);
        text_add_char(out, ',');
        amount_add_decimal(out, span->to_ms, SECOND_MS);
        METER_EACH(meter)
            text_printf(out, ",%.6g", span->above[meter] / (double)unit_of(meter)->steps);
        METER_EACH(meter)
            text_printf(out, ",%.6g", span->unused[meter] / (double)unit_of(meter)->steps);
        text_add_char(out, ']');
    }
}

const char *record_write_history(struct arena *arena, const struct queue *queue)
{
    SCOPED(text) struct text whole = {0}, own = {0};

    add_spans(&whole, &queue->history);
    if (queue->children.count > 1)
        add_spans(&own, &queue->lane->history);
    if (!whole.length && !own.length)
        return NULL;
    return arena_printf(arena, "{\"version\":%d,\"queue\":[%s],\"own\":[%s]}", RECORD_VERSION,
                        text_string(&whole), text_string(&own));
}

static bool read_span(const struct doc *doc, int64_t after_ms, struct span *span)
{
    double numbers[2 + 2 * METER_COUNT] = {0};
    size_t count = 0;

    DOC_EACH(number, doc) {
        if (count == ARRAY_LEN(numbers) || number->type != DOC_NUMBER)
            return false;
        numbers[count] = strtod(number->text, NULL);
        if (numbers[count] < 0 || numbers[count] > (count < 2 ? 1e11 : 1e30))
            return false;
        count++;
    }
    *span = (struct span){llround(numbers[0] * 1000), llround(numbers[1] * 1000)};
    METER_EACH(meter) {
        span->above[meter] = numbers[2 + meter] * (double)unit_of(meter)->steps;
        span->unused[meter] = numbers[2 + METER_COUNT + meter] * (double)unit_of(meter)->steps;
    }
    return count == ARRAY_LEN(numbers) && after_ms <= span->from_ms && span->from_ms < span->to_ms;
}

static bool read_spans(struct engine *engine, struct queue *queue, const struct doc *list,
                       struct error *err)
{
    AUTO_FREE struct span *spans = xcalloc(doc_count(list), sizeof(*spans));
    size_t count = 0;

    DOC_EACH(entry, list) {
        if (!read_span(entry, count ? spans[count - 1].to_ms : 0, &spans[count]))
            return error_set(err, "its span %zu is malformed or out of order", count + 1);
        count++;
    }
    history_restore(engine, queue, spans, count);
    return true;
}

bool record_read_history(struct engine *engine, struct queue *queue, const char *text,
                         struct error *err)
{
    SCOPED(arena) struct arena arena = {0};
    const struct doc *record = record_parse(&arena, text, err);

    return record && read_spans(engine, queue, doc_get(record, "queue"), err) &&
           read_spans(engine, queue->lane, doc_get(record, "own"), err);
}

#include "reconcile/shadow/report.h"

#include "base/duration.h"
#include "dialect/core/writes.h"
#include "dialect/units.h"
#include "format/json.h"

enum {
    MOST_TEXT_BYTES = 600
};

static const char *const kind_names[] = {
    [STARTED_EARLIER] = "started-earlier", [PLACED_ELSEWHERE] = "placed-elsewhere",
    [KEPT_WAITING] = "kept-waiting",       [EVICTED] = "evicted",
    [NOT_EVICTED] = "not-evicted",
};
static const char *const agreement_names[] = {
    [AGREED_ON_START] = "start", [AGREED_ON_EVICTION] = "eviction"};

/* Each difference is one allocation with its strings. */
struct ring {
    struct difference *kept[SHADOW_KEPT];
    uint64_t added;
};

struct shadow_report {
    int64_t grace_ms;
    struct ring rings[DIFFERENCE_KINDS];
    uint64_t last_serial, agreements[AGREEMENT_KINDS];
    int64_t earlier_ms;
};

struct shadow_report *shadow_report_new(int64_t grace_ms)
{
    struct shadow_report *report = NEW(struct shadow_report);

    report->grace_ms = grace_ms;
    return report;
}

void shadow_report_free(struct shadow_report *report)
{
    for (size_t kind = 0; report && kind < DIFFERENCE_KINDS; kind++) {
        for (size_t i = 0; i < SHADOW_KEPT; i++)
            free(report->rings[kind].kept[i]);
    }
    free(report);
}

int64_t shadow_report_grace_ms(const struct shadow_report *report)
{
    return report->grace_ms;
}

static struct difference *copy_of(struct difference *difference)
{
    const char **strings[] = {&difference->namespace, &difference->name,        &difference->queue,
                              &difference->node,      &difference->actual_node, &difference->reason,
                              &difference->message};
    size_t size = sizeof(*difference);

    for (size_t i = 0; i < ARRAY_LEN(strings); i++)
        size += *strings[i] ? str_fitting_length(*strings[i], MOST_TEXT_BYTES) + 1 : 0;

    struct difference *copy = xcalloc(1, size);
    char *end = (char *)(copy + 1);

    for (size_t i = 0; i < ARRAY_LEN(strings); i++) {
        const char *string = *strings[i];

        if (string) {
            *strings[i] = end;
            end = (char *)mempcpy(end, string, str_fitting_length(string, MOST_TEXT_BYTES)) + 1;
        }
    }
    *copy = *difference;
    return copy;
}

uint64_t shadow_report_add(struct shadow_report *report, struct difference difference)
{
    struct ring *ring = &report->rings[difference.kind];
    struct difference **slot = &ring->kept[ring->added++ % SHADOW_KEPT];

    difference.serial = ++report->last_serial;
    free(*slot);
    *slot = copy_of(&difference);
    return difference.serial;
}

void shadow_report_agree(struct shadow_report *report, enum agreement agreement)
{
    report->agreements[agreement]++;
}

static uint64_t first_kept(const struct ring *ring)
{
    return ring->added - LESSER(ring->added, (uint64_t)SHADOW_KEPT);
}

static struct difference *first_after(const struct ring *ring, uint64_t serial)
{
    uint64_t low = first_kept(ring), high = ring->added;

    while (low < high) {
        uint64_t middle = low + (high - low) / 2;

        if (ring->kept[middle % SHADOW_KEPT]->serial > serial)
            high = middle;
        else
            low = middle + 1;
    }
    return low < ring->added ? ring->kept[low % SHADOW_KEPT] : NULL;
}

void shadow_report_late_start(struct shadow_report *report, uint64_t serial, int64_t earlier_ms)
{
    struct difference *found = first_after(&report->rings[STARTED_EARLIER], serial - 1);

    report->earlier_ms += GREATER(earlier_ms, 0);
    if (found && found->serial == serial)
        found->earlier_ms = GREATER(earlier_ms, 0);
}

const struct difference *shadow_report_after(const struct shadow_report *report, uint64_t serial)
{
    const struct difference *first = NULL;

    for (size_t kind = 0; serial < report->last_serial && kind < DIFFERENCE_KINDS; kind++) {
        const struct difference *next = first_after(&report->rings[kind], serial);

        if (next && (!first || next->serial < first->serial))
            first = next;
    }
    return first;
}

void difference_add_words(struct text *out, const struct difference *difference)
{
    static const char *const verbs[] = {
        [STARTED_EARLIER] = "have started", [PLACED_ELSEWHERE] = "have placed",
        [KEPT_WAITING] = "have kept",       [EVICTED] = "have evicted",
        [NOT_EVICTED] = "not have evicted",
    };

    text_printf(out, "would %s %s %s/%s", verbs[difference->kind], difference->object_kind,
                difference->namespace, difference->name);
    if (difference->node)
        text_printf(out, " on node %s", difference->node);
    if (difference->kind == STARTED_EARLIER)
        text_add(out, " by now");
    else if (difference->kind == PLACED_ELSEWHERE)
        text_printf(out, ", not on %s", difference->actual_node);
    else if (difference->kind == KEPT_WAITING)
        text_add(out, " waiting");
    if (difference->message)
        text_printf(out, ": %s", difference->message);
}

enum difference_kind difference_kind_named(const char *name)
{
    enum difference_kind kind = 0;

    while (kind < DIFFERENCE_KINDS && !str_equal(kind_names[kind], name))
        kind++;
    return kind;
}

static void put_difference(struct arena *arena, struct doc *row,
                           const struct difference *difference)
{
    doc_put_string(arena, row, "time", write_time(arena, difference->at_ms, 3));
    doc_put_string(arena, row, "would", kind_names[difference->kind]);
    doc_put_string(arena, row, "kind", difference->object_kind);
    doc_put_string(arena, row, "namespace", difference->namespace);
    doc_put_string(arena, row, "name", difference->name);
    doc_put_string(arena, row, "queue", difference->queue);
    doc_put_string(arena, row, "node", difference->node);
    doc_put_string(arena, row, "actualNode", difference->actual_node);
    doc_put_string(arena, row, "reason", difference->reason);
    doc_put_string(arena, row, "message", difference->message);
    if (difference->earlier_ms)
        doc_put(arena, row, "earlierBySeconds", DOC_NUMBER,
                unit_decimal(arena, difference->earlier_ms, SECOND_MS));
}

static int latest_first(const void *a, const void *b)
{
    return COMPARE((*(struct difference *const *)b)->serial,
                   (*(struct difference *const *)a)->serial);
}

void shadow_report_write(const struct shadow_report *report, enum difference_kind only,
                         int64_t most, struct text *json)
{
    SCOPED(arena) struct arena arena = {0};
    struct doc answer = {.type = DOC_OBJECT};
    VEC(const struct difference *) chosen = {0};

    doc_put_int(&arena, &answer, "version", 1);

    struct doc *agreed = doc_put_object(&arena, &answer, "agreed");
    struct doc *counts = doc_put_object(&arena, &answer, "would");
    struct doc *rows = doc_put_array(&arena, &answer, "differences");

    for (size_t kind = 0; kind < AGREEMENT_KINDS; kind++)
        doc_put_int(&arena, agreed, agreement_names[kind], (int64_t)report->agreements[kind]);
    for (enum difference_kind kind = 0; kind < DIFFERENCE_KINDS; kind++) {
        const struct ring *ring = &report->rings[kind];

        doc_put_int(&arena, counts, kind_names[kind], (int64_t)ring->added);
        for (uint64_t i = first_kept(ring);
             (only == kind || only == DIFFERENCE_KINDS) && i < ring->added; i++)
            VEC_PUSH(&chosen, ring->kept[i % SHADOW_KEPT]);
    }
    VEC_SORT(&chosen, latest_first);
    for (int64_t i = 0; i < chosen.count && i < most; i++)
        put_difference(&arena, doc_put_object(&arena, rows, NULL), chosen.items[i]);
    VEC_RELEASE(&chosen);
    json_write(json, &answer);
}

void shadow_report_scrape(const struct shadow_report *report, struct scrape *scrape)
{
    for (size_t kind = 0; kind < DIFFERENCE_KINDS; kind++)
        scrape_gauge(scrape,
                     (struct series_name){METRIC_SHADOW_DIFFERENCES, LABELS(kind_names[kind])},
                     (double)report->rings[kind].added);
    for (size_t kind = 0; kind < AGREEMENT_KINDS; kind++)
        scrape_gauge(scrape,
                     (struct series_name){METRIC_SHADOW_AGREEMENTS, LABELS(agreement_names[kind])},
                     (double)report->agreements[kind]);
    scrape_gauge(scrape, (struct series_name){METRIC_SHADOW_EARLIER},
                 (double)report->earlier_ms / SECOND_MS);
}

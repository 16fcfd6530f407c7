#include "serve/usage.h"

#include "base/amount.h"
#include "base/duration.h"
#include "base/timestamp.h"
#include "format/json.h"

#include <time.h>

enum {
    USUAL_POINTS = 96,
    MOST_POINTS = 2000,
    USUAL_EVICTIONS = 50,
    MOST_EVICTIONS = 1000
};

static void put_text(struct arena *arena, struct doc *parent, const char *key, const char *text)
{
    doc_put_string(arena, parent, key, arena_strdup(arena, text));
}

static void put_time(struct arena *arena, struct doc *parent, const char *key, int64_t ms)
{
    SCOPED(text) struct text time = {0};

    timestamp_add(&time, ms * MS_NS, ms % SECOND_MS ? 3 : 0);
    put_text(arena, parent, key, time.bytes);
}

static void put_decimal(struct arena *arena, struct doc *parent, const char *key, total value,
                        int64_t per_unit)
{
    SCOPED(text) struct text digits = {0};

    amount_add_decimal(&digits, value, per_unit);
    doc_put(arena, parent, key, DOC_NUMBER, arena_strdup(arena, digits.bytes));
}

/* To a millionth. */
static void put_real(struct arena *arena, struct doc *parent, const char *key, double value)
{
    put_decimal(arena, parent, key, (total)(GREATER(value, 0) * 1e6 + 0.5), 1000000);
}

static struct doc *add_element(struct arena *arena, struct doc *array)
{
    return doc_put(arena, array, NULL, DOC_OBJECT, NULL);
}

static void put_amounts(struct arena *arena, struct doc *object, const struct usage_row *row)
{
    put_real(arena, object, "gpuHours", row->gpu_hours);
    put_real(arena, object, "guaranteedGpuHours", row->gpu_hours - row->borrowed_gpu_hours);
    put_real(arena, object, "borrowedGpuHours", row->borrowed_gpu_hours);
    put_real(arena, object, "cpuHours", row->cpu_hours);
    doc_put_int(arena, object, "jobs", row->jobs);
    doc_put_int(arena, object, "runs", row->runs);
    doc_put_int(arena, object, "evictions", row->evictions);
}

static void put_totals(struct arena *arena, struct doc *body, const struct usage_question *question,
                       const struct ledger_answer *answer)
{
    struct doc *by = doc_put_array(arena, body, "by"), *rows = doc_put_array(arena, body, "rows");

    for (size_t i = 0; i < question->key_count; i++)
        doc_put_string(arena, by, NULL, usage_key_names[question->keys[i]]);
    VEC_EACH(row, &answer->rows) {
        struct doc *object = add_element(arena, rows);

        for (size_t i = 0; i < question->key_count; i++) {
            enum usage_key key = question->keys[i];

            put_text(arena, object, usage_key_names[key], row->keys[key]);
            if (key == USAGE_QUEUE)
                put_text(arena, object, "queueKind", row->queue_kind);
        }
        put_amounts(arena, object, row);
    }
    put_amounts(arena, doc_put_object(arena, body, "total"), &answer->total);
}

static void put_trace(struct arena *arena, struct doc *body, const struct ledger_answer *answer)
{
    struct doc *jobs = doc_put_array(arena, body, "jobs");

    VEC_EACH(job, &answer->jobs) {
        struct doc *object = add_element(arena, jobs);

        put_text(arena, object, "name", job->workload);
        put_text(arena, object, "namespace", job->namespace);
        put_text(arena, object, "queue", job->queue);
        put_text(arena, object, "user", job->user);
        put_time(arena, object, "submit", job->submitted_ms);
        put_decimal(arena, object, "duration", job->duration_ms, SECOND_MS);
        put_decimal(arena, object, "gpus", job->gpus, RUN_GPU_UNIT);
        doc_put_int(arena, object, "pods", job->pods);
        put_decimal(arena, object, "cpu", job->millicores, 1000);
        doc_put_int(arena, object, "memory", job->memory_bytes);
        doc_put_int(arena, object, "priority", job->priority);
        doc_put_bool(arena, object, "preemptible", job->preemptible);
        put_text(arena, object, "model", job->model);
    }
}

static void put_series(struct arena *arena, struct doc *body, const struct usage_question *question,
                       const struct ledger_answer *answer)
{
    int64_t length_ms = question->selection.period.to_ms - question->selection.period.from_ms;

    put_real(arena, body, "stepSeconds", (double)length_ms / SECOND_MS / (double)question->points);

    struct doc *queues = doc_put_array(arena, body, "series");

    VEC_EACH(series, &answer->series) {
        struct doc *object = add_element(arena, queues);

        put_text(arena, object, "queue", series->queue);
        put_text(arena, object, "queueKind", series->queue_kind);

        struct doc *gpus = doc_put_array(arena, object, "gpus");

        for (int64_t step = 0; step < question->points; step++)
            put_real(arena, gpus, NULL, series->gpus[step]);
    }
}

static void put_evictions(struct arena *arena, struct doc *body, const struct ledger_answer *answer)
{
    struct doc *evictions = doc_put_array(arena, body, "evictions");

    VEC_EACH(eviction, &answer->evictions) {
        struct doc *object = add_element(arena, evictions);

        put_time(arena, object, "time", eviction->time_ms);
        put_text(arena, object, "namespace", eviction->namespace);
        put_text(arena, object, "workload", eviction->workload);
        put_text(arena, object, "queue", eviction->queue);
        put_text(arena, object, "queueKind", eviction->queue_kind);
        doc_put_int(arena, object, "pods", eviction->pods);
        put_real(arena, object, "gpus", eviction->gpus);
        put_text(arena, object, "cause", eviction->cause);
        put_text(arena, object, "by", eviction->claimant);
        put_text(arena, object, "message", eviction->note);
    }
}

static void put_health(struct arena *arena, struct doc *body, const struct ledger_view *view,
                       const struct ledger_answer *answer)
{
    struct doc *gaps = doc_put_array(arena, body, "gaps");
    struct doc *ledger = doc_put_object(arena, body, "ledger");

    VEC_EACH(gap, &answer->gaps) {
        struct doc *object = add_element(arena, gaps);

        put_time(arena, object, "from", gap->period.from_ms);
        if (!gap->open)
            put_time(arena, object, "to", gap->period.to_ms);
        put_text(arena, object, "reason", gap->reason);
    }
    doc_put_bool(arena, ledger, "onDisk", view->status.on_disk);
    doc_put_bool(arena, ledger, "healthy", !view->status.failing_since_ms);
    if (view->status.failing_since_ms)
        put_text(arena, ledger, "problem", view->status.problem.message);
    doc_put_int(arena, ledger, "waitingRecords", view->status.waiting);
    doc_put_int(arena, ledger, "droppedRecords", view->status.dropped);
}

static bool find(const struct ledger_view *view, const struct usage_question *question,
                 struct ledger_answer *answer, struct error *err)
{
    unsigned keys = 0;

    if (question->topic == TOPIC_EVICTIONS)
        return ledger_find_evictions(view, question->limit, answer, err);
    if (question->topic == TOPIC_SERIES)
        return ledger_find_series(view, &question->selection, question->points, answer, err);
    if (question->topic == TOPIC_TRACE)
        return ledger_find_jobs(view, &question->selection, answer, err);
    for (size_t i = 0; i < question->key_count; i++)
        keys |= 1U << question->keys[i];
    return ledger_find_usage(view, &question->selection, keys, answer, err);
}

struct doc *usage_answer(struct arena *arena, const struct ledger_view *view,
                         const struct usage_question *question, struct error *err)
{
    SCOPED(ledger_answer) struct ledger_answer answer = {0};
    struct doc *body = doc_new(arena, DOC_OBJECT, NULL);

    if (!find(view, question, &answer, err) ||
        !ledger_find_gaps(view, question->selection.period, &answer, err))
        return NULL;
    doc_put_int(arena, body, "version", USAGE_ANSWER_VERSION);
    if (question->selection.period.from_ms)
        put_time(arena, body, "from", question->selection.period.from_ms);
    put_time(arena, body, "to", question->selection.period.to_ms);
    if (question->topic == TOPIC_EVICTIONS)
        put_evictions(arena, body, &answer);
    else if (question->topic == TOPIC_SERIES)
        put_series(arena, body, question, &answer);
    else if (question->topic == TOPIC_TRACE)
        put_trace(arena, body, &answer);
    else
        put_totals(arena, body, question, &answer);
    put_health(arena, body, view, &answer);
    return body;
}

/* It lies in its request's arena. */
struct errand {
    struct request *request;
    struct usage_question question;
};

/* On the ledger's thread. */
static void run_errand(const struct ledger_view *view, void *context)
{
    const struct errand *errand = context;
    SCOPED(arena) struct arena arena = {0};
    struct text json = {0};
    struct error err;
    struct doc *body = usage_answer(&arena, view, &errand->question, &err);
    int status = body ? 200 : 500;

    if (!body) {
        body = doc_new(&arena, DOC_OBJECT, NULL);
        doc_put_string(&arena, body, "error", err.message);
    }
    json_write(&json, body);
    server_post_json_take(errand->request, status, text_take(&json));
}

static void ask(struct request *request, struct ledger *ledger, enum usage_topic topic)
{
    struct errand *errand = ARENA_NEW(&request->arena, struct errand, 1);
    struct usage_question *question = &errand->question;
    struct usage_words words = {
        request_query(request, "by"),    request_query(request, "from"),
        request_query(request, "to"),    request_query(request, "since"),
        request_query(request, "month"), request_query(request, "namespace"),
        request_query(request, "queue")};
    struct timespec now;
    struct error err;

    *errand = (struct errand){request, {topic, .points = USUAL_POINTS, .limit = USUAL_EVICTIONS}};
    if (topic == TOPIC_SERIES && !words.from && !words.since && !words.month)
        words.since = "24h";
    clock_gettime(CLOCK_REALTIME, &now);
    if (!usage_question_read(&words, now.tv_sec * SECOND_MS + now.tv_nsec / MS_NS, question,
                             &err) ||
        !request_query_int(request, "points", 1, MOST_POINTS, &question->points, &err) ||
        !request_query_int(request, "limit", 1, MOST_EVICTIONS, &question->limit, &err))
        request_fail(request, 400, "%s", err.message);
    else if (!ledger_ask(ledger, run_errand, errand))
        request_fail(request, 503, "too many questions wait for the ledger; try again");
}

static void answer_totals(struct request *request, void *ledger)
{
    ask(request, ledger, TOPIC_TOTALS);
}

static void answer_trace(struct request *request, void *ledger)
{
    ask(request, ledger, TOPIC_TRACE);
}

static void answer_series(struct request *request, void *ledger)
{
    ask(request, ledger, TOPIC_SERIES);
}

static void answer_evictions(struct request *request, void *ledger)
{
    ask(request, ledger, TOPIC_EVICTIONS);
}

const struct route usage_routes[] = {
    {"/api/v1/usage", answer_totals},
    {"/api/v1/usage/trace", answer_trace},
    {"/api/v1/usage/series", answer_series},
    {"/api/v1/evictions", answer_evictions},
    {0},
};

/* A report as JSON. Times are seconds. */
#include "dialect/units.h"
#include "format/json.h"
#include "sim/replay/report.h"

static void put_real(struct arena *arena, struct doc *object, const char *key, double value)
{
    doc_put(arena, object, key, DOC_NUMBER,
            unit_decimal(arena, (total)(value * GPU_UNIT + 0.5), GPU_UNIT));
}

static void put_seconds(struct arena *arena, struct doc *object, const char *key, int64_t ms)
{
    doc_put(arena, object, key, DOC_NUMBER, unit_decimal(arena, ms, SECOND_MS));
}

static void put_group(struct arena *arena, struct doc *object, const struct replay_group *group)
{
    doc_put_int(arena, object, "jobs", group->jobs);
    doc_put_int(arena, object, "finished", group->finished);
    doc_put_int(arena, object, "timedOut", group->timed_out);
    doc_put_int(arena, object, "neverStart", group->stuck);
    put_seconds(arena, object, "medianWait", group->median_wait_ms);
    put_seconds(arena, object, "p95Wait", group->p95_wait_ms);
    put_seconds(arena, object, "longestWait", group->longest_wait_ms);
    put_seconds(arena, object, "meanWait", group->mean_wait_ms);
    put_seconds(arena, object, "meanDelay", group->mean_delay_ms);
    doc_put_int(arena, object, "evictions", group->evictions);
    put_real(arena, object, "gpuHours", group->gpu_hours);
    put_real(arena, object, "lostGpuHours", group->lost_gpu_hours);
}

static void put_parts(struct arena *arena, struct doc *object, const struct trace *trace,
                      const struct replay_result *result)
{
    struct doc *reasons = doc_put_object(arena, object, "evictionsByReason");
    struct doc *queues = doc_put_array(arena, object, "queues");
    struct doc *sizes = doc_put_array(arena, object, "sizes");

    for (size_t i = 0; i < REPLAY_EVICTION_REASONS; i++) {
        if (result->evictions_by_reason[i])
            doc_put_int(arena, reasons, replay_eviction_reasons[i], result->evictions_by_reason[i]);
    }
    for (size_t i = 0; i < trace->queues.count; i++) {
        struct doc *queue = doc_put_object(arena, queues, NULL);

        doc_put_string(arena, queue, "name", trace->queues.items[i]->name);
        put_real(arena, queue, "quota", result->queues[i].quota);
        put_real(arena, queue, "fairGpuHours", result->queues[i].fair_gpu_hours);
        put_real(arena, queue, "quotaHonoured", result->queues[i].quota_kept);
        put_group(arena, queue, &result->queues[i].group);
    }
    for (size_t i = 0; i < REPLAY_SIZES; i++) {
        if (!result->sizes[i].jobs)
            continue;

        struct doc *size = doc_put_object(arena, sizes, NULL);

        doc_put_string(arena, size, "name", replay_size_names[i]);
        put_group(arena, size, &result->sizes[i]);
    }
}

void replay_write_json(struct text *out, const struct replay_report *report)
{
    SCOPED(arena) struct arena arena = {0};
    struct doc *top = doc_new(&arena, DOC_OBJECT, NULL);

    doc_put_int(&arena, top, "jobs", report->trace->jobs.count);
    if (report->options->checkpoint_ms != NEVER)
        put_seconds(&arena, top, "checkpoint", report->options->checkpoint_ms);

    struct doc *policies = doc_put_array(&arena, top, "policies");

    RESULTS_EACH(result, report) {
        struct doc *policy = doc_put_object(&arena, policies, NULL);

        doc_put_string(&arena, policy, "name", result->policy->name);
        doc_put_int(&arena, policy, "nodes", (int64_t)result->nodes);
        put_real(&arena, policy, "gpus", result->gpus);
        put_seconds(&arena, policy, "start", result->start_ms);
        put_seconds(&arena, policy, "end", result->end_ms);
        put_real(&arena, policy, "utilisation", result->utilisation);
        put_real(&arena, policy, "arrivalUtilisation", result->arrival_utilisation);
        put_real(&arena, policy, "fairness", result->fairness);
        put_real(&arena, policy, "quotaHonoured", result->quota_kept);
        put_group(&arena, policy, &result->all);
        put_parts(&arena, policy, report->trace, result);
    }
    json_write_indented(out, top);
}

#include "dialect/kai/queue.h"

#include "dialect/core/meta.h"
#include "dialect/kai/names.h"
#include "dialect/restriction.h"
#include "dialect/units.h"
#include "engine/policy.h"

enum {
    MEGABYTE = 1000000
};

static const struct field allowance_fields[] = {{"quota"}, {"limit"}, {"overQuotaWeight"}, {0}};

static const struct field resource_fields[] = {
    {"gpu", FIELD_MAP, .members = allowance_fields},
    {"cpu", FIELD_MAP, .members = allowance_fields},
    {"memory", FIELD_MAP, .members = allowance_fields},
    {0},
};

static const struct field credit_fields[] = {
    {"enabled", FIELD_BOOL}, {"windowDuration", FIELD_DURATION}, {0}};

static const struct field spec_fields[] = {
    {"displayName", FIELD_STRING},
    {"parentQueue", FIELD_STRING},
    {"priority", FIELD_INTEGER},
    {"resources", FIELD_MAP, .members = resource_fields},
    {"resourceQuota", FIELD_MAP, .members = resource_fields},
    {"preemptMinRuntime", FIELD_DURATION},
    {"reclaimMinRuntime", FIELD_DURATION},
    {"timeBasedFairshare", FIELD_MAP, .members = credit_fields},
    {0},
};

bool queue_counts_cores(const struct doc *spec)
{
    DOC_EACH(block, doc_get(spec, "resources")) {
        if (doc_string(block, "quota") || doc_string(block, "limit"))
            return true;
    }
    return doc_get(spec, "resourceQuota") != NULL;
}

static bool read_number(const struct doc *value, total *nanos, struct error *err)
{
    if (value->type != DOC_NUMBER && value->type != DOC_STRING)
        return error_set(err, "expected a number or a quantity, got %s", doc_type_name(value));
    return quantity_parse(value->text, nanos, err);
}

bool queue_read_amount(const struct doc *value, enum meter meter, bool cores, int64_t *amount,
                       struct error *err)
{
    int64_t steps = unit_of(meter)->steps;
    total nanos;

    if (!read_number(value, &nanos, err))
        return false;
    if (nanos == -NANO || (nanos < 0 && meter == METER_MEMORY && value->type == DOC_NUMBER)) {
        *amount = AMOUNT_UNLIMITED;
        return true;
    }
    if (nanos < 0)
        return error_set(err, "expected 0 or more, or -1 for unlimited, got '%.64s'", value->text);
    if (value->type == DOC_NUMBER && meter == METER_MEMORY)
        steps = MEGABYTE;
    if (value->type == DOC_NUMBER && meter == METER_CPU && !cores)
        steps = 1;
    return amount_from_nanos(nanos, steps, amount) ||
           error_set(err, "'%.64s' is too large", value->text);
}

bool queue_read_weight(const struct doc *value, int64_t *weight, struct error *err)
{
    total nanos;

    if (!read_number(value, &nanos, err))
        return false;
    if (nanos < 0 || nanos > (total)WEIGHT_MAX / WEIGHT_UNIT * NANO) {
        return error_set(err, "expected a weight from 0 to %lld, got '%.64s'",
                         (long long)(WEIGHT_MAX / WEIGHT_UNIT), value->text);
    }
    return amount_from_nanos(nanos, WEIGHT_UNIT, weight);
}

static void read_block(struct queue_reading *reading, const struct doc *block, const char *section,
                       enum meter meter, bool cores)
{
    struct allowance *allowance = &reading->spec.allowances[meter];
    int64_t *const slots[] = {&allowance->quota, &allowance->limit, &allowance->weight};

    for (size_t i = 0; i < ARRAY_LEN(slots); i++) {
        const struct doc *value = doc_get(block, allowance_fields[i].name);
        struct error err;
        int64_t number;

        if (!value) {
            reading->has_omissions |= slots[i] != &allowance->quota;
        } else if (slots[i] == &allowance->weight
                       ? queue_read_weight(value, &number, &err)
                       : queue_read_amount(value, meter, cores, &number, &err)) {
            *slots[i] = number;
        } else {
            remark(&reading->remarks, SEVERITY_ERROR, "spec.%s.%s.%s: %s", section,
                   unit_of(meter)->key, value->key, err.message);
        }
    }
}

static void read_meter(struct queue_reading *reading, const struct doc *spec, enum meter meter,
                       bool strict)
{
    const char *key = unit_of(meter)->key;
    const struct doc *usual = doc_get(doc_get(spec, "resources"), key);
    const struct doc *other = doc_get(doc_get(spec, "resourceQuota"), key);
    struct allowance *allowance = &reading->spec.allowances[meter];

    if (!strict) {
        *allowance = (struct allowance){.limit = AMOUNT_UNLIMITED, .weight = WEIGHT_UNIT};
        if (!usual && !other && meter != METER_GPU) {
            allowance->quota_waived = true;
            allowance->weight = reading->spec.allowances[METER_GPU].weight;
        }
    }
    if (usual && other) {
        remark(&reading->remarks, SEVERITY_ERROR,
               "%s is given in both spec.resources and spec.resourceQuota; keep one", key);
    }
    read_block(reading, usual ? usual : other, usual ? "resources" : "resourceQuota", meter,
               queue_counts_cores(spec));
}

void queue_finish_reading(struct queue_reading *reading, const struct doc *object)
{
    restriction_check(object, &reading->remarks);
    reading->spec.unusable = remarks_error(&reading->remarks) != NULL;
}

struct queue_reading queue_read(const struct doc *queue, bool strict)
{
    const struct doc *spec = doc_get(queue, "spec");
    struct queue_reading reading = {
        .spec = {.priority = doc_int(spec, "priority", QUEUE_DEFAULT_PRIORITY),
                 .age = meta_age(queue),
                 .preempt_min_runtime_ms = field_duration(spec, "preemptMinRuntime", INHERITED),
                 .reclaim_min_runtime_ms = field_duration(spec, "reclaimMinRuntime", INHERITED)},
        .parent = str_or(doc_string(spec, "parentQueue"), NULL),
    };

    remarks_check_fields(&reading.remarks, spec, "spec", spec_fields);
    METER_EACH(meter)
        read_meter(&reading, spec, meter, strict);
    if (doc_bool(spec, "timeBasedFairshare.enabled", doc_get(spec, "timeBasedFairshare") != NULL)) {
        reading.spec.credit_window_ms =
            field_duration(spec, "timeBasedFairshare.windowDuration", 7 * DAY_MS);
        if (reading.spec.credit_window_ms < MINUTE_MS)
            remark(&reading.remarks, SEVERITY_ERROR,
                   "spec.timeBasedFairshare.windowDuration: expected at least 1m");
    }
    queue_finish_reading(&reading, queue);
    return reading;
}

#include "dialect/kai/settings.h"

#include "base/timestamp.h"
#include "dialect/core/meta.h"
#include "dialect/core/writes.h"
#include "dialect/kai/names.h"
#include "dialect/kai/shard_tuning.h"
#include "dialect/units.h"
#include "format/documents.h"

#define CONFIG_KEY "config.yaml"
#define NOT_NEEDED "not needed, since allot has no Go heap"
#define NO_PROMETHEUS "allot keeps the history itself"
#define FIXED_ORDER "only reclaim and preempt can change places"

enum {
    MOST_EVICTIONS_PER_MINUTE = 1000000,
    MOST_K = 1000000,
    TURNS_IN_WINDOW = 6
};

static const char *const strategy_names[] = {[STRATEGY_BINPACK] = "binpack",
                                             [STRATEGY_SPREAD] = "spread",
                                             [STRATEGY_FRAGMENTATION_AWARE] = "fragmentation-aware",
                                             NULL};
static const char *const window_names[] = {
    [WINDOW_SLIDING] = "sliding", [WINDOW_TUMBLING] = "tumbling", [WINDOW_CRON] = "cron", NULL};

static const struct field preemption_fields[] = {
    {"enabled", FIELD_BOOL}, {"withinQueue", FIELD_BOOL}, {"crossQueue", FIELD_BOOL}, {0}};
static const struct field consolidation_fields[] = {
    {"enabled", FIELD_BOOL}, {"interval", FIELD_DURATION}, {0}};
static const struct field history_fields[] = {{"enabled", FIELD_BOOL},
                                              {"windowDuration", FIELD_DURATION},
                                              {"minimumTurn", FIELD_DURATION},
                                              {0}};
static const struct field eviction_fields[] = {
    {"paused", FIELD_BOOL}, {"maxPerMinute", FIELD_INTEGER}, {0}};
static const struct field min_runtime_fields[] = {
    {"preemptMinRuntime", FIELD_DURATION}, {"reclaimMinRuntime", FIELD_DURATION}, {0}};

static const struct field gpu_sharing_fields[] = {
    {"enabled", FIELD_BOOL},
    {"image", FIELD_STRING},
    {"runtimeClass", FIELD_STRING},
    {"reservationTimeout", FIELD_DURATION},
    {"cdi", FIELD_BOOL},
    {"memoryLimitVariable", FIELD_BOOL},
    {0},
};

static const struct field config_fields[] = {
    {"fairnessPolicy", FIELD_STRING},
    {"strictKai", FIELD_BOOL},
    {"autoscaling", FIELD_BOOL},
    {"jobRetryRule", FIELD_BOOL},
    {"restrictProjects", FIELD_BOOL},
    {"nodePoolLabelKey", FIELD_STRING},
    {"gpuSharing", FIELD_MAP, .members = gpu_sharing_fields},
    {"knativeGangs", FIELD_BOOL},
    {"workloadDefaults", FIELD_LIST, .members = kind_default_fields},
    {"preemption", FIELD_MAP, .members = preemption_fields},
    {"consolidation", FIELD_MAP, .members = consolidation_fields},
    {"timeBasedFairshare", FIELD_MAP, .members = history_fields},
    {"evictions", FIELD_MAP, .members = eviction_fields},
    {"minRuntime", FIELD_MAP, .members = min_runtime_fields},
    {0},
};

static const struct field data_fields[] = {
    {CONFIG_KEY, FIELD_STRING}, {KUEUE_CONFIG_KEY, FIELD_STRING}, {0}};

static const struct field strategy_fields[] = {{"gpu", FIELD_STRING}, {"cpu", FIELD_STRING}, {0}};
static const struct field ranked_action_fields[] = {
    {"enabled", FIELD_BOOL}, {"priority", FIELD_INTEGER}, {0}};
static const struct field fixed_action_fields[] = {
    {"enabled", FIELD_BOOL}, {"priority", FIELD_INTEGER, FIXED_ORDER}, {0}};
static const struct field reserve_fields[] = {{"enabled", FIELD_BOOL},
                                              {"after", FIELD_DURATION},
                                              {"priority", FIELD_INTEGER, FIXED_ORDER},
                                              {0}};

static const struct field action_fields[] = {
    {"allocate", FIELD_MAP, .members = fixed_action_fields},
    {"reclaim", FIELD_MAP, .members = ranked_action_fields},
    {"preempt", FIELD_MAP, .members = ranked_action_fields},
    {"consolidation", FIELD_MAP, .members = fixed_action_fields},
    {"stalegangeviction", FIELD_MAP, .members = fixed_action_fields},
    {"reserve", FIELD_MAP, .members = reserve_fields},
    {0},
};

static const struct field usage_fields[] = {
    {"windowType", FIELD_STRING},
    {"windowSize", FIELD_DURATION},
    {"halfLifePeriod", FIELD_DURATION},
    {"tumblingWindowStartTime", FIELD_STRING},
    {"cronString", FIELD_STRING},
    {"fetchInterval", FIELD_ANY, NO_PROMETHEUS},
    {"stalenessPeriod", FIELD_ANY, NO_PROMETHEUS},
    {"waitTimeout", FIELD_ANY, NO_PROMETHEUS},
    {"extraParams", FIELD_ANY, NO_PROMETHEUS},
    {0},
};

static const struct field database_fields[] = {
    {"clientType", FIELD_STRING, NO_PROMETHEUS},
    {"connectionString", FIELD_STRING, NO_PROMETHEUS},
    {"connectionStringEnvVar", FIELD_STRING, NO_PROMETHEUS},
    {"usageParams", FIELD_MAP, .members = usage_fields},
    {0},
};

static const struct field shard_fields[] = {
    {"partitionLabelValue", FIELD_STRING},
    {"placementStrategy", FIELD_MAP, .members = strategy_fields},
    {"actions", FIELD_MAP, .members = action_fields},
    {"minRuntime", FIELD_MAP, .members = min_runtime_fields},
    {"kValue", FIELD_NUMBER},
    {"usageDBConfig", FIELD_MAP, .members = database_fields},
    {"queueDepthPerAction", FIELD_ANY},
    {"scenarioSearchBudgets", FIELD_MAP, "not needed, since allot bounds its searches in steps"},
    {"args", FIELD_ANY},
    {"plugins", FIELD_ANY},
    {"goMemLimit", FIELD_ANY, NOT_NEEDED},
    {"goMemLimitRatio", FIELD_ANY, NOT_NEEDED},
    {0},
};

/* The index of the name at `path`, the first if there is none, or -1. */
static int choice_at(const struct doc *doc, const char *path, const char *const *names)
{
    for (int i = 0; names[i]; i++) {
        if (str_equal(names[i], str_or(doc_string(doc, path), names[0])))
            return i;
    }
    return -1;
}

static void check_window(struct remarks *remarks, const struct doc *doc, const char *path,
                         const char *prefix)
{
    if (field_duration(doc, path, MINUTE_MS) < MINUTE_MS)
        remark(remarks, SEVERITY_ERROR, "%s%s: expected at least 1m, got '%.64s'", prefix, path,
               doc_scalar(doc, path));
}

const struct doc *settings_read_config_map(struct arena *arena, const struct doc *config_map,
                                           struct remarks *remarks)
{
    const struct doc *data = doc_get(config_map, "data");
    const char *text = str_or(doc_string(doc_get(data, CONFIG_KEY), ""), "");
    struct error err;
    const struct doc *documents = documents_parse(arena, CONFIG_KEY, text, strlen(text), &err);
    const struct doc *config = doc_first(documents);
    const char *fairness = str_or(doc_string(config, "fairnessPolicy"), "DRF");
    const char *pool_label = doc_string(config, "nodePoolLabelKey");
    int64_t cap = doc_int(config, "evictions.maxPerMinute", 0);

    remarks_check_fields(remarks, data, "data", data_fields);
    if (!documents)
        remark(remarks, SEVERITY_ERROR, "%s", err.message);
    if (config && config->next)
        remark(remarks, SEVERITY_ERROR, "%s holds more than one document", CONFIG_KEY);
    if (config && config->type != DOC_OBJECT)
        remark(remarks, SEVERITY_ERROR, "%s: expected a map, got %s", CONFIG_KEY,
               doc_type_name(config));
    else
        remarks_check_fields(remarks, config, "", config_fields);
    if (strcasecmp(fairness, "DRF") != 0)
        remark(remarks, SEVERITY_ERROR, "fairnessPolicy: expected DRF, got '%.64s'", fairness);
    if (cap < 0 || cap > MOST_EVICTIONS_PER_MINUTE) {
        remark(remarks, SEVERITY_ERROR,
               "evictions.maxPerMinute: expected 0 (no cap) to %d, got %lld",
               MOST_EVICTIONS_PER_MINUTE, (long long)cap);
    }
    if (field_duration(config, "gpuSharing.reservationTimeout", SECOND_MS) < SECOND_MS) {
        remark(remarks, SEVERITY_ERROR,
               "gpuSharing.reservationTimeout: expected at least 1s, got '%.64s'",
               doc_scalar(config, "gpuSharing.reservationTimeout"));
    }
    if (!str_empty(pool_label) && !meta_is_label_key(pool_label)) {
        remark(remarks, SEVERITY_ERROR,
               "nodePoolLabelKey: expected a label's key such as " NODE_POOL_LABEL ", got '%.64s'",
               pool_label);
    }
    check_window(remarks, config, "timeBasedFairshare.windowDuration", "");
    return config;
}

static bool read_window(const struct doc *params, struct history_policy *history, struct error *err)
{
    int type = choice_at(params, "windowType", window_names);
    int64_t start_ns;

    if (type < 0)
        return error_set(err, "windowType: expected sliding, tumbling or cron, got '%.64s'",
                         doc_string(params, "windowType"));
    history->type = type;
    history->window_ms = field_duration(params, "windowSize", history->window_ms);
    history->half_life_ms = field_duration(params, "halfLifePeriod", 0);
    if (type == WINDOW_TUMBLING) {
        if (!timestamp_parse(doc_string(params, "tumblingWindowStartTime"), &start_ns))
            return error_set(
                err, "tumblingWindowStartTime: expected a time such as 2026-01-01T00:00:00Z");
        history->tumbling_start_ms = start_ns / MS_NS;
    }
    return type != WINDOW_CRON ||
           cron_parse(str_or(doc_string(params, "cronString"), ""), &history->cron, err) ||
           error_wrap(err, "cronString");
}

const struct doc *settings_read_shard(struct arena *arena, const struct doc *shard,
                                      struct remarks *remarks)
{
    const struct doc *spec = doc_get(shard, "spec"),
                     *params = doc_at(spec, "usageDBConfig.usageParams");
    const char *pool = settings_shard_pool(shard);
    struct history_policy unused = {0};
    struct error err;

    remarks_check_fields(remarks, spec, "spec", shard_fields);
    if (pool && !meta_is_label_value(pool))
        remark(remarks, SEVERITY_ERROR,
               "spec.partitionLabelValue: no label can have the value '%.64s'; expected up to 63 "
               "letters and digits, with '-', '_' or '.' between them",
               pool);
    for (int meter = 0; meter < STRATEGY_METERS; meter++) {
        const struct doc *strategies = doc_get(spec, "placementStrategy");
        const char *key = unit_of(meter)->key;
        int strategy = choice_at(strategies, key, strategy_names);

        if (strategy < 0 || (strategy == STRATEGY_FRAGMENTATION_AWARE && meter != METER_GPU)) {
            remark(
                remarks, SEVERITY_ERROR, "spec.placementStrategy.%s: expected %s, got '%.64s'", key,
                meter == METER_GPU ? "binpack, spread or fragmentation-aware" : "binpack or spread",
                doc_string(strategies, key));
        }
    }
    if (str_starts(doc_scalar(spec, "kValue"), "-"))
        remark(remarks, SEVERITY_WARNING, "spec.kValue is negative, and counts as 0");
    check_window(remarks, params, "windowSize", "spec.usageDBConfig.usageParams.");
    if (!read_window(params, &unused, &err))
        remark(remarks, SEVERITY_ERROR, "spec.usageDBConfig.usageParams.%s", err.message);
    shard_tuning_check(remarks, spec);
    return doc_copy(arena, shard_tuning_fold(arena, spec));
}

static void apply_min_runtime(struct engine_policy *policy, const struct doc *doc)
{
    policy->preempt_min_runtime_ms =
        field_duration(doc, "minRuntime.preemptMinRuntime", policy->preempt_min_runtime_ms);
    policy->reclaim_min_runtime_ms =
        field_duration(doc, "minRuntime.reclaimMinRuntime", policy->reclaim_min_runtime_ms);
}

static void apply_config(struct engine_policy *policy, const struct doc *config)
{
    bool preemption = doc_bool(config, "preemption.enabled", true);

    policy->preempt = preemption && doc_bool(config, "preemption.withinQueue", true);
    policy->reclaim = preemption && doc_bool(config, "preemption.crossQueue", true);
    policy->consolidate = doc_bool(config, "consolidation.enabled", policy->consolidate);
    policy->consolidation_interval_ms = field_duration(config, "consolidation.interval", 0);
    policy->paused = doc_bool(config, "evictions.paused", false);
    policy->evictions_per_minute = doc_int(config, "evictions.maxPerMinute", 0);
    policy->history.enabled = doc_bool(config, "timeBasedFairshare.enabled",
                                       doc_get(config, "timeBasedFairshare") != NULL);
    policy->history.window_ms =
        field_duration(config, "timeBasedFairshare.windowDuration", policy->history.window_ms);
    apply_min_runtime(policy, config);
}

static void apply_shard(struct engine_policy *policy, const struct doc *spec)
{
    const struct doc *actions = doc_get(spec, "actions");
    double k = strtod(str_or(doc_scalar(spec, "kValue"), "1"), NULL);
    struct error unused;

    policy->allocate = doc_bool(actions, "allocate.enabled", true);
    policy->reclaim = doc_bool(actions, "reclaim.enabled", policy->reclaim);
    policy->preempt = doc_bool(actions, "preempt.enabled", policy->preempt);
    policy->consolidate = doc_bool(actions, "consolidation.enabled", policy->consolidate);
    policy->release_broken_gangs = doc_bool(actions, "stalegangeviction.enabled", true);
    policy->reserve = doc_bool(actions, "reserve.enabled", true);
    policy->reserve_after_ms = field_duration(actions, "reserve.after", policy->reserve_after_ms);
    /* KAI's own priorities for the two. */
    policy->preempt_first =
        doc_int(actions, "preempt.priority", 200) > doc_int(actions, "reclaim.priority", 300);
    policy->history.k = GREATER(0, LESSER(k, MOST_K));
    policy->history.enabled |= doc_get(spec, "usageDBConfig") != NULL;
    read_window(doc_at(spec, "usageDBConfig.usageParams"), &policy->history, &unused);
    apply_min_runtime(policy, spec);
}

static struct gpu_sharing_policy gpu_sharing_of(const struct doc *block)
{
    const char *runtime_class = doc_string(block, "runtimeClass");

    return (struct gpu_sharing_policy){
        .enabled = doc_bool(block, "enabled", true),
        .tells_memory_limit = doc_bool(block, "memoryLimitVariable", false),
        .cdi = doc_bool(block, "cdi", false),
        .cdi_is_set = doc_get(block, "cdi") != NULL,
        .image = str_or(doc_string(block, "image"), NULL),
        .runtime_class = runtime_class ? str_or(runtime_class, NULL) : "nvidia",
        .reservation_timeout_ms = field_duration(block, "reservationTimeout", 40 * SECOND_MS),
    };
}

struct policy settings_policy(const struct doc *config, const struct doc *kueue,
                              const struct doc *shard_spec)
{
    struct policy policy = {
        doc_bool(config, "strictKai", false), doc_bool(config, "autoscaling", false),
        doc_bool(config, "jobRetryRule", true), engine_default_policy(), kueue_policy_of(kueue)};
    struct history_policy *history = &policy.engine.history;

    for (int meter = 0; meter < STRATEGY_METERS; meter++) {
        policy.engine.strategies[meter] = choice_at(doc_get(shard_spec, "placementStrategy"),
                                                    unit_of(meter)->key, strategy_names);
        /* Packing pods together would undo the spreading, unless it is asked for. */
        policy.engine.consolidate &= policy.engine.strategies[meter] != STRATEGY_SPREAD;
    }
    policy.gpu_sharing = gpu_sharing_of(doc_get(config, "gpuSharing"));
    policy.restricts_projects = doc_bool(config, "restrictProjects", false);
    policy.pool_label = str_or(doc_string(config, "nodePoolLabelKey"), NODE_POOL_LABEL);
    policy.grouping = grouping_policy_of(config);
    policy.engine.fair_sharing = policy.kueue.fair_sharing;
    apply_config(&policy.engine, config);
    apply_shard(&policy.engine, shard_spec);
    shard_tuning_apply(&policy, shard_spec);
    if (history->enabled)
        history->turn_ms = LESSER(history->turn_ms, history->window_ms / TURNS_IN_WINDOW);
    history->turn_ms = GREATER(
        field_duration(config, "timeBasedFairshare.minimumTurn", history->turn_ms), MINUTE_MS);
    return policy;
}

const char *settings_shard_pool(const struct doc *shard)
{
    return str_or(doc_string(shard, "spec.partitionLabelValue"), NULL);
}

struct doc *settings_shard_status(struct arena *arena, const struct doc *shard,
                                  const struct policy *policy, const struct remarks *remarks,
                                  const struct pool_size *size, int64_t now_ms)
{
    struct doc *status = doc_new(arena, DOC_OBJECT, NULL);
    const char *error = remarks_error(remarks);
    SCOPED(text) struct text message = {0};

    if (error) {
        text_add(&message, error);
    } else {
        text_printf(&message, "GPU pods are placed by %s, and others by %s",
                    strategy_names[policy->engine.strategies[METER_GPU]],
                    strategy_names[policy->engine.strategies[METER_CPU]]);
        VEC_EACH(entry, &remarks->list)
            text_printf(&message, "; %s", entry->message);
    }
    /* KAI's CRD has no fields for it. */
    if (size)
        text_printf(&message, "; its pool has %lld node%s with %lld GPU%s", (long long)size->nodes,
                    plural(size->nodes), (long long)size->gpus, plural(size->gpus));

    struct condition ready = {"Ready", !error, error ? "NotApplied" : "Applied",
                              arena_strdup(arena, text_string(&message))};
    struct doc *condition = write_condition(arena, doc_put_array(arena, status, "conditions"),
                                            &ready, doc_at(shard, "status.conditions"), now_ms);

    doc_put_int(arena, condition, "observedGeneration", doc_int(shard, "metadata.generation", 1));

    /* If all the rest stands as it was written, the fields were pruned, and would be again. */
    bool pruned = doc_hash(status, NULL) == doc_hash(doc_get(shard, "status"), NULL);

    if (size && !pruned) {
        doc_put_int(arena, status, "nodes", size->nodes);
        doc_put_int(arena, status, "gpus", size->gpus);
    }
    return status;
}

#include "dialect/kai/shard_tuning.h"

#include <math.h>

#define NO_CYCLE "not needed, since allot reacts to each change"
#define NO_RATE "not needed, since allot bounds the requests under way and obeys the server's 429"
#define ALWAYS "not needed, since allot always does so"
#define NEVER_DOES "allot does not do that"
#define OF_PROCESS "it is a matter of the process, whose flag is "

static const char *const depth_names[DEPTH_COUNT] = {
    [DEPTH_ALLOCATE] = "allocate",         [DEPTH_RECLAIM] = "reclaim", [DEPTH_PREEMPT] = "preempt",
    [DEPTH_CONSOLIDATE] = "consolidation", [DEPTH_RESERVE] = "reserve",
};

static const struct field depth_fields[] = {
    {"allocate", FIELD_INTEGER},
    {"reclaim", FIELD_INTEGER},
    {"preempt", FIELD_INTEGER},
    {"consolidation", FIELD_INTEGER},
    {"reserve", FIELD_INTEGER},
    {"stalegangeviction", FIELD_INTEGER, "it looks at no waiting work"},
    {0},
};

/* Their values are strings, so numbers are checked apart. */
static const struct field arg_fields[] = {
    {"v", FIELD_ANY},
    {"max-consolidation-preemptees", FIELD_ANY},
    {"default-staleness-grace-period", FIELD_SIGNED_DURATION},
    {"stuck-in-releasing-threshold", FIELD_DURATION},
    {"leader-elect", FIELD_ANY, OF_PROCESS "--leader-elect"},
    {"scheduler-name", FIELD_ANY, OF_PROCESS "--scheduler-names"},
    {"listen-address", FIELD_ANY, OF_PROCESS "--listen"},
    {"qps", FIELD_ANY, NO_RATE},
    {"burst", FIELD_ANY, NO_RATE},
    {"schedule-period", FIELD_ANY, NO_CYCLE},
    {"use-scheduling-signatures", FIELD_ANY, ALWAYS},
    {"full-hierarchy-fairness", FIELD_ANY, ALWAYS},
    {"update-pod-eviction-condition", FIELD_ANY, ALWAYS},
    {"detailed-fit-errors", FIELD_ANY, ALWAYS},
    {"schedule-csi-storage", FIELD_ANY, ALWAYS},
    {"allow-consolidating-reclaim", FIELD_ANY, "allot judges every victim of a reclaim alike"},
    {"restrict-node-scheduling", FIELD_ANY, "use taints, or a node pool, to keep pods off nodes"},
    {0},
};

static const struct field proportion_arguments[] = {
    {"kValue", FIELD_ANY},
    {"relcaimerSaturationMultiplier", FIELD_ANY, "not needed, since no reclaim can be turned back"},
    {0},
};
static const struct field min_runtime_arguments[] = {
    {"defaultPreemptMinRuntime", FIELD_DURATION},
    {"defaultReclaimMinRuntime", FIELD_DURATION},
    {"reclaimResolveMethod", FIELD_STRING, .choices = "lca, queue"},
    {0},
};
static const struct field placement_arguments[] = {
    {"gpu", FIELD_STRING, .choices = "binpack, spread, fragmentation-aware"},
    {"cpu", FIELD_STRING, .choices = "binpack, spread"},
    {0},
};
static const struct field no_arguments[] = {{0}};

enum presence {
    SWITCHED, /* `enabled` counts */
    BUILT_IN,
    ABSENT
};

static const struct plugin {
    const char *name;
    enum presence presence;
    const struct field *arguments; /* or NULL */
} plugins[] = {
    {"minruntime", SWITCHED, min_runtime_arguments},
    {"gpupack", SWITCHED},
    {"gpuspread", SWITCHED},
    {"gpusharingorder", SWITCHED},
    {"proportion", BUILT_IN, proportion_arguments},
    {"nodeplacement", BUILT_IN, placement_arguments},
    {"predicates", BUILT_IN},
    {"priority", BUILT_IN},
    {"nodeavailability", BUILT_IN},
    {"resourcetype", BUILT_IN},
    {"podaffinity", BUILT_IN},
    {"elastic", BUILT_IN},
    {"kubeflow", BUILT_IN},
    {"ray", BUILT_IN},
    {"subgrouporder", BUILT_IN},
    {"taskorder", BUILT_IN},
    {"topology", BUILT_IN},
    {"snapshot", BUILT_IN},
    {"sg-nodelocalgreedy", BUILT_IN},
    {"sg-multinodegang", BUILT_IN},
    {"nominatednode", BUILT_IN},
    {"dynamicresources", ABSENT},
    {"numa", ABSENT},
    {"reflectjoborder", ABSENT},
};

static int64_t arg_number(const struct doc *spec, const char *name, int64_t fallback)
{
    int64_t number;

    return str_to_int64(doc_scalar(doc_get(spec, "args"), name), &number) ? number : fallback;
}

static void check_number(struct remarks *remarks, const struct doc *spec, const char *name,
                         int64_t least)
{
    const struct doc *value = doc_get(doc_get(spec, "args"), name);

    if (value && arg_number(spec, name, INT64_MIN) < least)
        remark(remarks, SEVERITY_ERROR,
               "spec.args.%s: expected a whole number from %lld, got '%.64s'", name,
               (long long)least, str_or(doc_scalar(value, ""), doc_type_name(value)));
}

static void check_k(struct remarks *remarks, const struct doc *value)
{
    const char *text = str_or(doc_scalar(value, ""), "");
    char *end;

    if (value && (!isfinite(strtod(text, &end)) || *end || !*text))
        remark(remarks, SEVERITY_ERROR,
               "spec.plugins.proportion.arguments.kValue: expected a number, got '%.64s'", text);
}

static void check_plugin(struct remarks *remarks, const struct plugin *plugin,
                         const struct doc *given)
{
    AUTO_FREE char *path = str_printf("spec.plugins.%s", plugin->name);
    const struct field fields[] = {
        {"enabled", FIELD_BOOL},
        {"priority", FIELD_INTEGER, "not needed, since allot's rules have one order"},
        {"arguments", FIELD_MAP, .members = plugin->arguments ? plugin->arguments : no_arguments},
        {0},
    };
    bool enabled = doc_bool(given, "enabled", true);

    if (plugin->presence == ABSENT) {
        remark(remarks, enabled ? SEVERITY_WARNING : SEVERITY_NOTE, "%s is ignored: %s", path,
               enabled ? NEVER_DOES : "not needed, since " NEVER_DOES);
        return;
    }
    remarks_check_fields(remarks, given, path, fields);
    if (plugin->presence == BUILT_IN && doc_get(given, "enabled"))
        remark(remarks, enabled ? SEVERITY_NOTE : SEVERITY_WARNING, "%s.enabled is ignored: %s",
               path, enabled ? ALWAYS : "in allot it cannot be turned off");
}

static void check_plugins(struct remarks *remarks, const struct doc *given)
{
    struct field names[ARRAY_LEN(plugins) + 1] = {{0}};

    for (size_t i = 0; i < ARRAY_LEN(plugins); i++) {
        names[i].name = plugins[i].name;
        if (doc_get(given, plugins[i].name))
            check_plugin(remarks, &plugins[i], doc_get(given, plugins[i].name));
    }
    remarks_check_fields(remarks, given, "spec.plugins", names);
    check_k(remarks, doc_at(given, "proportion.arguments.kValue"));
}

void shard_tuning_check(struct remarks *remarks, const struct doc *spec)
{
    const struct doc *depths = doc_get(spec, "queueDepthPerAction");

    remarks_check_fields(remarks, depths, "spec.queueDepthPerAction", depth_fields);
    for (int action = 0; action < DEPTH_COUNT; action++) {
        if (!doc_int(depths, depth_names[action], -1))
            remark(remarks, SEVERITY_WARNING,
                   "spec.queueDepthPerAction.%s is 0, so that action looks at no work; -1 is no "
                   "limit",
                   depth_names[action]);
    }
    remarks_check_fields(remarks, doc_get(spec, "args"), "spec.args", arg_fields);
    check_number(remarks, spec, "v", 0);
    check_number(remarks, spec, "max-consolidation-preemptees", -1);
    check_plugins(remarks, doc_get(spec, "plugins"));
}

const struct doc *shard_tuning_fold(struct arena *arena, const struct doc *spec)
{
    const struct doc *proportion = doc_at(spec, "plugins.proportion.arguments"),
                     *runtime = doc_at(spec, "plugins.minruntime.arguments"),
                     *placement = doc_at(spec, "plugins.nodeplacement.arguments");
    struct doc *folded = doc_copy_top(arena, spec);

    if (proportion)
        doc_put_string(arena, folded, "kValue", str_or(doc_scalar(proportion, "kValue"), "1"));
    if (runtime) {
        struct doc *times = doc_put(arena, folded, "minRuntime", DOC_OBJECT, NULL);

        doc_put_string(arena, times, "preemptMinRuntime",
                       doc_scalar(runtime, "defaultPreemptMinRuntime"));
        doc_put_string(arena, times, "reclaimMinRuntime",
                       doc_scalar(runtime, "defaultReclaimMinRuntime"));
    }
    if (placement)
        doc_set(folded, "placementStrategy", doc_copy(arena, placement));
    return folded;
}

static int64_t or_no_limit(int64_t number)
{
    return number < 0 ? NO_LIMIT : number;
}

static void apply_plugins(struct engine_policy *policy, const struct doc *given)
{
    bool spreads = policy->strategies[METER_GPU] == STRATEGY_SPREAD;
    bool packs = doc_bool(given, "gpupack.enabled", !spreads);

    /* Of the two, the one that is asked for wins; and the other if one is turned off. */
    spreads =
        doc_bool(given, "gpuspread.enabled", !packs) && !doc_bool(given, "gpupack.enabled", false);
    policy->spreads_devices = spreads;
    policy->prefers_open_devices = doc_bool(given, "gpusharingorder.enabled", !spreads);
    policy->waives_min_runtimes = !doc_bool(given, "minruntime.enabled", true);
    policy->reclaim_runtime_from_leaf =
        str_equal(doc_string(given, "minruntime.arguments.reclaimResolveMethod"), "queue");
}

void shard_tuning_apply(struct policy *policy, const struct doc *spec)
{
    const struct doc *args = doc_get(spec, "args");
    struct engine_policy *engine = &policy->engine;

    for (int action = 0; action < DEPTH_COUNT; action++)
        engine->depths[action] =
            or_no_limit(doc_int(doc_get(spec, "queueDepthPerAction"), depth_names[action], -1));
    policy->verbosity = arg_number(spec, "v", INHERITED);
    engine->most_moved = or_no_limit(arg_number(spec, "max-consolidation-preemptees", -1));
    engine->consolidate &= engine->most_moved > 0;
    engine->patience_ms = field_duration(args, "stuck-in-releasing-threshold", engine->patience_ms);
    /* A hold lasts this long beyond its victims' grace, and needs a moment to be stored. */
    engine->patience_ms = GREATER(engine->patience_ms, SECOND_MS);
    engine->gang_grace_ms =
        str_starts(doc_scalar(args, "default-staleness-grace-period"), "-")
            ? NEVER
            : field_duration(args, "default-staleness-grace-period", engine->gang_grace_ms);
    apply_plugins(engine, doc_get(spec, "plugins"));
}

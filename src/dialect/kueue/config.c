#include "dialect/kueue/config.h"

#include "dialect/core/pod.h"
#include "dialect/kinds/table.h"
#include "dialect/kueue/demands.h"
#include "format/documents.h"

#define OF_THE_PROCESS "allot's flags set up its process"
#define NOT_YET "this version of allot does not have it"
#define BY_FINAL_SHARE "LessThanOrEqualToFinalShare"
#define BY_INITIAL_SHARE "LessThanInitialShare"

static const struct field integration_fields[] = {
    {"frameworks", FIELD_LIST},
    {"labelKeysToCopy", FIELD_LIST},
    {"externalFrameworks", FIELD_LIST, "allot admits the Workloads of any controller"},
    {"podOptions", FIELD_MAP, "use managedJobsNamespaceSelector"},
    {0}};
static const struct field requeuing_fields[] = {
    {"timestamp", FIELD_STRING, .choices = "Eviction, Creation"},
    {"backoffLimitCount", FIELD_INTEGER},
    {"backoffBaseSeconds", FIELD_INTEGER},
    {"backoffMaxSeconds", FIELD_INTEGER},
    {0}};
static const struct field readiness_fields[] = {
    {"enable", FIELD_BOOL},
    {"timeout", FIELD_DURATION},
    {"recoveryTimeout", FIELD_DURATION},
    {"blockAdmission", FIELD_BOOL},
    {"requeuingStrategy", FIELD_MAP, .members = requeuing_fields},
    {0}};
static const struct field fair_sharing_fields[] = {
    {"enable", FIELD_BOOL}, {"preemptionStrategies", FIELD_LIST}, {0}};
static const struct field usage_fields[] = {{"usageHalfLifeTime", FIELD_DURATION},
                                            {"usageSamplingInterval", FIELD_DURATION},
                                            {"resourceWeights", FIELD_MAP},
                                            {0}};
static const struct field transformation_fields[] = {
    {"input", FIELD_STRING},
    {"strategy", FIELD_STRING, .choices = "Retain, Replace"},
    {"multiplyBy", FIELD_STRING},
    {"outputs", FIELD_MAP},
    {0}};
static const struct field resource_fields[] = {
    {"excludeResourcePrefixes", FIELD_LIST},
    {"quotaCheckStrategy", FIELD_STRING, .choices = "BlockUndeclared, IgnoreUndeclared"},
    {"transformations", FIELD_LIST, .members = transformation_fields},
    {"deviceClassMappings", FIELD_LIST, NOT_YET},
    {0}};
static const struct field kept_fields[] = {
    {"afterFinished", FIELD_DURATION}, {"afterDeactivatedByKueue", FIELD_DURATION}, {0}};
static const struct field retention_fields[] = {{"workloads", FIELD_MAP, .members = kept_fields},
                                                {0}};

static const struct field config_fields[] = {
    {"apiVersion", FIELD_STRING,
     .choices = "config.kueue.x-k8s.io/v1beta2, config.kueue.x-k8s.io/v1beta1"},
    {"kind", FIELD_STRING, .choices = "Configuration"},
    {"metadata"},
    {"integrations", FIELD_MAP, .members = integration_fields},
    {"manageJobsWithoutQueueName", FIELD_BOOL},
    {"managedJobsNamespaceSelector", FIELD_MAP},
    {"waitForPodsReady", FIELD_MAP, .members = readiness_fields},
    {"fairSharing", FIELD_MAP, .members = fair_sharing_fields},
    {"admissionFairSharing", FIELD_MAP, .members = usage_fields},
    {"resources", FIELD_MAP, .members = resource_fields},
    {"objectRetentionPolicies", FIELD_MAP, .members = retention_fields},
    {"multiKueue", FIELD_ANY, NOT_YET},
    {"queueVisibility", FIELD_ANY, NOT_YET},
    {"visibilityServer", FIELD_ANY, NOT_YET},
    {"featureGates", FIELD_ANY, "allot has no feature gates"},
    {"namespace", FIELD_ANY, OF_THE_PROCESS},
    {"health", FIELD_ANY, OF_THE_PROCESS},
    {"metrics", FIELD_ANY, OF_THE_PROCESS},
    {"webhook", FIELD_ANY, OF_THE_PROCESS},
    {"tls", FIELD_ANY, OF_THE_PROCESS},
    {"leaderElection", FIELD_ANY, OF_THE_PROCESS},
    {"controller", FIELD_ANY, OF_THE_PROCESS},
    {"clientConnection", FIELD_ANY, OF_THE_PROCESS},
    {"internalCertManagement", FIELD_ANY, OF_THE_PROCESS},
    {"pprofBindAddress", FIELD_ANY, OF_THE_PROCESS},
    {0},
};

/* 0 for a name that no kind has. */
static uint64_t framework_bit(const char *framework)
{
    for (size_t id = 0; id < kind_count(); id++) {
        const struct admission_rule *rule = kind_admission(kind_at(id));

        if (str_equal(framework, id == KIND_POD ? "pod" : rule ? rule->framework : ""))
            return str_empty(framework) ? 0 : kind_bit(kind_at(id));
    }
    return 0;
}

static void check_amounts(struct remarks *remarks, const struct doc *amounts, const char *path)
{
    DOC_EACH(value, doc_is(amounts, DOC_OBJECT) ? amounts : NULL) {
        struct error err;
        int64_t unused;

        if (!demand_read(value, value->key, true, &unused, &err))
            remark(remarks, SEVERITY_ERROR, "%s.%.100s: %s", path, value->key, err.message);
    }
}

static void check_values(struct remarks *remarks, const struct doc *config)
{
    const struct doc *strategies = doc_at(config, "fairSharing.preemptionStrategies"),
                     *first = doc_first(strategies);
    const struct doc *usage = doc_get(config, "admissionFairSharing");
    bool by_final = str_equal(doc_string(first, ""), BY_FINAL_SHARE);
    size_t known =
        by_final + str_equal(doc_string(by_final ? first->next : first, ""), BY_INITIAL_SHARE);

    if (known != doc_count(strategies))
        remark(remarks, SEVERITY_ERROR,
               "fairSharing.preemptionStrategies: expected %s, %s, or both in that order",
               BY_FINAL_SHARE, BY_INITIAL_SHARE);
    if (usage && (!doc_get(usage, "usageHalfLifeTime") ||
                  field_duration(usage, "usageSamplingInterval", SECOND_MS) < SECOND_MS))
        remark(remarks, SEVERITY_ERROR,
               "admissionFairSharing needs a usageHalfLifeTime, and a usageSamplingInterval of 1s "
               "or more");
    if (!field_duration(config, "waitForPodsReady.timeout", 1))
        remark(remarks, SEVERITY_ERROR, "waitForPodsReady.timeout must be above 0");
    check_amounts(remarks, doc_get(usage, "resourceWeights"),
                  "admissionFairSharing.resourceWeights");
    DOC_EACH(rule, doc_at(config, "resources.transformations"))
        check_amounts(remarks, doc_get(rule, "outputs"), "resources.transformations.outputs");
    DOC_EACH(name, doc_at(config, "integrations.frameworks")) {
        if (!framework_bit(doc_string(name, "")))
            remark(remarks, SEVERITY_NOTE, "integrations.frameworks: '%.100s' is ignored: %s",
                   str_or(doc_scalar(name, ""), ""), NOT_YET);
    }
}

const struct doc *kueue_config_read(struct arena *arena, const char *text, struct remarks *remarks)
{
    SCOPED(remarks) struct remarks own = {0};
    struct error err;
    const struct doc *documents =
        documents_parse(arena, KUEUE_CONFIG_KEY, str_or(text, ""), strlen(str_or(text, "")), &err);
    const struct doc *config = doc_first(documents);

    if (!documents)
        remark(remarks, SEVERITY_ERROR, "%s", err.message);
    if (config && config->next)
        remark(&own, SEVERITY_ERROR, "it holds more than one document");
    remarks_check_fields(&own, config, "", config_fields);
    check_values(&own, config);
    VEC_EACH(item, &own.list)
        remark(remarks, item->severity, "%s: %s", KUEUE_CONFIG_KEY, item->message);
    return config;
}

static struct readiness_policy read_readiness(const struct doc *config, bool former_version)
{
    const struct doc *given = doc_get(config, "waitForPodsReady"),
                     *requeuing = doc_get(given, "requeuingStrategy");
    bool enabled = doc_bool(given, "enable", config && !former_version);
    int64_t timeout_ms = field_duration(given, "timeout", (former_version ? 5 : 30) * MINUTE_MS);

    return (struct readiness_policy){
        enabled,
        enabled && doc_bool(given, "blockAdmission", former_version),
        timeout_ms,
        field_duration(given, "recoveryTimeout", timeout_ms),
        str_equal(doc_string(requeuing, "timestamp"), "Creation"),
        doc_int(requeuing, "backoffLimitCount", INT64_MAX),
        seconds_at(requeuing, "backoffBaseSeconds", 60),
        seconds_at(requeuing, "backoffMaxSeconds", 3600),
    };
}

static struct fair_sharing_policy read_fair_sharing(const struct doc *given, bool former_version)
{
    const struct doc *strategies = doc_get(given, "preemptionStrategies");

    return (struct fair_sharing_policy){
        doc_bool(given, "enable", given && !former_version),
        !doc_first(strategies) || doc_find(strategies, "", BY_FINAL_SHARE),
        !doc_first(strategies) || doc_find(strategies, "", BY_INITIAL_SHARE)};
}

struct kueue_policy kueue_policy_of(const struct doc *config)
{
    const struct doc *frameworks = doc_at(config, "integrations.frameworks");
    const struct doc *usage = doc_get(config, "admissionFairSharing");
    const struct doc *retention = doc_at(config, "objectRetentionPolicies.workloads");
    bool former_version = str_ends(str_or(doc_string(config, "apiVersion"), ""), "v1beta1");
    struct kueue_policy policy = {
        .managed_kinds = doc_first(frameworks) ? 0 : UINT64_MAX,
        .manages_unlabelled = doc_bool(config, "manageJobsWithoutQueueName", false),
        .namespaces = doc_get(config, "managedJobsNamespaceSelector"),
        .copied_labels = doc_at(config, "integrations.labelKeysToCopy"),
        .resources = doc_get(config, "resources"),
        .readiness = read_readiness(config, former_version),
        .fair_sharing = read_fair_sharing(doc_get(config, "fairSharing"), former_version),
        .usage_half_life_ms = field_duration(usage, "usageHalfLifeTime", 0),
        .usage_sampling_ms =
            usage ? field_duration(usage, "usageSamplingInterval", 5 * MINUTE_MS) : 0,
        .usage_weights = doc_get(usage, "resourceWeights"),
        .keep_finished_ms = field_duration(retention, "afterFinished", NEVER),
        .keep_deactivated_ms = field_duration(retention, "afterDeactivatedByKueue", NEVER),
    };

    DOC_EACH(name, frameworks) {
        uint64_t bit = framework_bit(doc_string(name, ""));

        policy.managed_kinds |= bit;
        /* A kind whose pods are gated needs them managed too. */
        if (bit && __builtin_ctzll(bit) != KIND_POD &&
            kind_admission(kind_at((size_t)__builtin_ctzll(bit)))->gates_pods)
            policy.managed_kinds |= kind_bit(kind_at(KIND_POD));
    }
    return policy;
}

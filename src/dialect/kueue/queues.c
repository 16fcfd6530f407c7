#include "dialect/kueue/queues.h"

#include "dialect/core/affinity.h"
#include "dialect/kueue/resource_groups.h"
#include "dialect/kueue/workload.h"
#include "dialect/levels.h"
#include "dialect/restriction.h"

#define STOP_POLICY                                                                                \
    {                                                                                              \
        "stopPolicy", FIELD_STRING, .choices = "None, Hold, HoldAndDrain"                          \
    }
#define STRATEGY                                                                                   \
    {                                                                                              \
        "queueingStrategy", FIELD_STRING, .choices = "BestEffortFIFO, StrictFIFO"                  \
    }

static const struct field weight_fields[] = {{"weight"}, {0}};
static const struct field fungibility_fields[] = {
    {"whenCanBorrow", FIELD_STRING, .choices = "MayStopSearch, TryNextFlavor, Borrow"},
    {"whenCanPreempt", FIELD_STRING, .choices = "MayStopSearch, TryNextFlavor, Preempt"},
    {"preference", FIELD_STRING, .choices = "BorrowingOverPreemption, PreemptionOverBorrowing"},
    {0},
};
static const struct field borrow_fields[] = {
    {"policy", FIELD_STRING, .choices = "Never, LowerPriority"},
    {"maxPriorityThreshold", FIELD_INTEGER},
    {0}};
static const struct field preemption_fields[] = {
    {"withinClusterQueue", FIELD_STRING,
     .choices = "Never, LowerPriority, LowerOrNewerEqualPriority"},
    {"reclaimWithinCohort", FIELD_STRING, .choices = "Never, LowerPriority, Any"},
    {"borrowWithinCohort", FIELD_MAP, .members = borrow_fields},
    {0},
};
static const struct field check_rule_fields[] = {
    {"name", FIELD_STRING}, {"onFlavors", FIELD_LIST}, {0}};
static const struct field check_strategy_fields[] = {
    {"admissionChecks", FIELD_LIST, .members = check_rule_fields}, {0}};
static const struct field scope_fields[] = {
    {"admissionMode", FIELD_STRING,
     .choices = "UsageBasedAdmissionFairSharing, NoAdmissionFairSharing"},
    {0}};
static const struct field selector_fields[] = {
    {"matchLabels", FIELD_MAP}, {"matchExpressions", FIELD_LIST}, {0}};

static const struct field cluster_queue_fields[] = {
    {"resourceGroups", FIELD_LIST, .members = resource_group_fields},
    {"resources", FIELD_LIST, .members = resource_quota_fields},
    {"cohortName", FIELD_STRING},
    {"cohort", FIELD_STRING},
    {"namespaceSelector", FIELD_MAP, .members = selector_fields},
    STRATEGY,
    {"flavorFungibility", FIELD_MAP, .members = fungibility_fields},
    {"preemption", FIELD_MAP, .members = preemption_fields},
    {"admissionChecks", FIELD_LIST},
    {"admissionChecksStrategy", FIELD_MAP, .members = check_strategy_fields},
    STOP_POLICY,
    {"fairSharing", FIELD_MAP, .members = weight_fields},
    {"admissionScope", FIELD_MAP, .members = scope_fields},
    {"concurrentAdmissionPolicy", FIELD_MAP, "a workload is admitted to one flavor at a time"},
    {0},
};
static const struct field cohort_fields[] = {
    {"parentName", FIELD_STRING},
    {"resourceGroups", FIELD_LIST, .members = resource_group_fields},
    {"fairSharing", FIELD_MAP, .members = weight_fields},
    {0},
};
static const struct field local_queue_fields[] = {
    {"clusterQueue", FIELD_STRING},
    STOP_POLICY,
    STRATEGY,
    {"fairSharing", FIELD_MAP, .members = weight_fields},
    {0}};
static const struct field taint_fields[] = {
    {"key", FIELD_STRING},
    {"value", FIELD_STRING},
    {"effect", FIELD_STRING, .choices = "NoSchedule, PreferNoSchedule, NoExecute"},
    {"timeAdded", FIELD_ANY, "a flavor's taint only decides what is admitted"},
    {0}};
static const struct field flavor_fields[] = {
    {"nodeLabels", FIELD_MAP},
    {"nodeTaints", FIELD_LIST, .members = taint_fields},
    {"tolerations", FIELD_LIST},
    {"topologyName", FIELD_STRING},
    {0},
};
static const struct field admission_check_fields[] = {
    {"controllerName", FIELD_STRING},
    {"parameters", FIELD_ANY, "it is for the check's controller, and allot only keeps it"},
    {"retryDelayMinutes", FIELD_ANY, "the check's controller sets requeueAfterSeconds instead"},
    {0},
};

static bool says(const struct doc *doc, const char *path, const char *word)
{
    return str_equal(doc_string(doc, path), word);
}

static enum stop_policy read_stop(const struct doc *spec)
{
    return says(spec, "stopPolicy", "Hold")           ? STOP_HOLD
           : says(spec, "stopPolicy", "HoldAndDrain") ? STOP_DRAIN
                                                      : STOP_NONE;
}

static double read_weight(const struct doc *spec, struct remarks *remarks)
{
    const struct doc *value = doc_at(spec, "fairSharing.weight");
    total nanos = NANO;
    struct error err;

    if (value && (!quantity_parse(str_or(doc_scalar(value, ""), ""), &nanos, &err) || nanos < 0)) {
        remark(remarks, SEVERITY_ERROR,
               "spec.fairSharing.weight: expected a number from 0 up, got '%.64s'",
               str_or(doc_scalar(value, ""), ""));
        return 1;
    }
    return (double)nanos / NANO;
}

static enum reach read_reach(const struct doc *spec, const char *path)
{
    return says(spec, path, "Any")                         ? REACH_ANY
           : says(spec, path, "LowerOrNewerEqualPriority") ? REACH_LOWER_OR_NEWER
           : says(spec, path, "LowerPriority")             ? REACH_LOWER
                                                           : REACH_NONE;
}

static struct quota_rules read_rules(const struct doc *spec, struct remarks *remarks)
{
    const struct doc *fungibility = doc_get(spec, "flavorFungibility");
    struct quota_rules rules = {
        .strict = says(spec, "queueingStrategy", "StrictFIFO"),
        .by_usage = says(spec, "admissionScope.admissionMode", "UsageBasedAdmissionFairSharing"),
        .next_when_borrowing = says(fungibility, "whenCanBorrow", "TryNextFlavor"),
        .next_when_preempting = !doc_get(fungibility, "whenCanPreempt") ||
                                says(fungibility, "whenCanPreempt", "TryNextFlavor"),
        .prefers_preemption = says(fungibility, "preference", "PreemptionOverBorrowing"),
        .within_queue = read_reach(spec, "preemption.withinClusterQueue"),
        .within_cohort = read_reach(spec, "preemption.reclaimWithinCohort"),
        .preempts_to_borrow = says(spec, "preemption.borrowWithinCohort.policy", "LowerPriority"),
        .highest_victim_to_borrow =
            doc_int(spec, "preemption.borrowWithinCohort.maxPriorityThreshold", INT64_MAX),
    };

    if (doc_get(fungibility, "preference") &&
        !(rules.next_when_borrowing && rules.next_when_preempting))
        remark(remarks, SEVERITY_ERROR,
               "spec.flavorFungibility.preference needs whenCanBorrow and whenCanPreempt to be "
               "TryNextFlavor");
    if (rules.preempts_to_borrow && !rules.within_cohort)
        remark(remarks, SEVERITY_ERROR,
               "spec.preemption.borrowWithinCohort needs a reclaimWithinCohort other than Never");
    return rules;
}

static bool lists_flavor(const struct quota_spec *spec, const char *flavor)
{
    for (size_t i = 0; i < spec->grant_count; i++) {
        if (str_equal(spec->grants[i].flavor, flavor))
            return true;
    }
    return false;
}

static void read_checks(struct arena *arena, const struct doc *spec,
                        struct cluster_queue_reading *reading, struct remarks *remarks)
{
    const struct doc *names = doc_get(spec, "admissionChecks");
    const struct doc *list =
        doc_first(names) ? names : doc_at(spec, "admissionChecksStrategy.admissionChecks");

    reading->checks = ARENA_NEW(arena, struct check_rule, doc_count(list));
    DOC_EACH(entry, list) {
        struct check_rule rule = {str_or(doc_string(entry, list == names ? "" : "name"), ""),
                                  doc_get(entry, "onFlavors")};

        reading->checks[reading->check_count++] = rule;
        DOC_EACH(flavor, rule.flavors) {
            if (!lists_flavor(&reading->spec, doc_string(flavor, "")))
                remark(remarks, SEVERITY_ERROR,
                       "admission check '%.100s' is for flavor '%.100s', which the queue does not "
                       "list",
                       rule.name, str_or(doc_string(flavor, ""), ""));
        }
    }
}

struct cluster_queue_reading cluster_queue_read(struct arena *arena, const struct doc *object,
                                                struct remarks *remarks)
{
    const struct doc *spec = doc_get(object, "spec");
    const char *former_spelling = str_or(doc_string(spec, "cohort"), NULL);
    struct cluster_queue_reading reading = {
        .cohort = str_or(doc_string(spec, "cohortName"), former_spelling),
        .stop = read_stop(spec),
        .has_implicit_flavor = doc_first(doc_get(spec, "resources")) != NULL,
        .namespaces = affinity_read_label_selector(arena, doc_get(spec, "namespaceSelector")),
    };

    remarks_check_fields(remarks, spec, "spec", cluster_queue_fields);
    restriction_check(object, remarks);
    resource_groups_read(arena, spec, reading.cohort, &reading.spec, remarks);
    reading.spec.weight = read_weight(spec, remarks);
    reading.spec.rules = read_rules(spec, remarks);
    read_checks(arena, spec, &reading, remarks);
    for (const struct quota_grant *grant = reading.spec.grants;
         grant < reading.spec.grants + reading.spec.grant_count; grant++) {
        if (grant->lending_limit != AMOUNT_UNLIMITED && grant->lending_limit > grant->nominal)
            remark(remarks, SEVERITY_ERROR,
                   "%.100s in flavor '%.100s': lendingLimit is above nominalQuota", grant->resource,
                   grant->flavor);
    }
    if (former_spelling && !str_equal(former_spelling, reading.cohort))
        remark(remarks, SEVERITY_WARNING, "spec.cohort is ignored: spec.cohortName says '%.100s'",
               reading.cohort);
    if (!doc_get(spec, "namespaceSelector"))
        remark(
            remarks, SEVERITY_WARNING,
            "it has no spec.namespaceSelector, so it admits from no namespace; {} admits from all");
    /* A queue that cannot be read lends nothing. */
    if (remarks_error(remarks))
        reading.spec.grant_count = 0;
    return reading;
}

struct cluster_queue_reading cohort_read(struct arena *arena, const struct doc *object,
                                         struct remarks *remarks)
{
    const struct doc *spec = doc_get(object, "spec");
    struct cluster_queue_reading reading = {str_or(doc_string(spec, "parentName"), NULL)};

    remarks_check_fields(remarks, spec, "spec", cohort_fields);
    restriction_check(object, remarks);
    resource_groups_read(arena, spec, reading.cohort, &reading.spec, remarks);
    reading.spec.weight = read_weight(spec, remarks);
    reading.spec.unusable = remarks_error(remarks);
    if (reading.spec.unusable)
        reading.spec.grant_count = 0;
    return reading;
}

struct local_queue_reading local_queue_read(const struct doc *object, struct remarks *remarks)
{
    const struct doc *spec = doc_get(object, "spec");

    remarks_check_fields(remarks, spec, "spec", local_queue_fields);
    restriction_check(object, remarks);
    if (str_empty(doc_string(spec, "clusterQueue")))
        remark(remarks, SEVERITY_ERROR, "spec.clusterQueue must name a ClusterQueue");
    return (struct local_queue_reading){str_or(doc_string(spec, "clusterQueue"), ""),
                                        doc_string(spec, "queueingStrategy"), read_stop(spec),
                                        read_weight(spec, remarks)};
}

struct flavor_spec flavor_read(struct arena *arena, const struct doc *object,
                               struct remarks *remarks)
{
    const struct doc *spec = doc_get(object, "spec"), *listed = doc_get(spec, "nodeTaints");
    struct doc *as_pod = doc_new(arena, DOC_OBJECT, NULL);
    struct taint *taints = ARENA_NEW(arena, struct taint, doc_count(listed));
    size_t taint_count = 0;
    const char *topology = str_or(doc_string(spec, "topologyName"), NULL);

    remarks_check_fields(remarks, spec, "spec", flavor_fields);
    if (doc_get(spec, "topologyName") && !doc_first(doc_get(spec, "nodeLabels")))
        remark(remarks, SEVERITY_ERROR, "spec.topologyName needs at least one of spec.nodeLabels");
    if (doc_is(doc_get(spec, "nodeLabels"), DOC_OBJECT))
        doc_set(as_pod, "nodeSelector", doc_copy(arena, doc_get(spec, "nodeLabels")));
    DOC_EACH(taint, listed) {
        if (!says(taint, "effect", "PreferNoSchedule"))
            taints[taint_count++] = (struct taint){
                str_or(doc_string(taint, "key"), ""), str_or(doc_string(taint, "value"), ""),
                str_or(doc_string(taint, "effect"), "NoSchedule")};
    }

    struct constraint_spec constraint = affinity_read_constraint(arena, as_pod);

    affinity_read_tolerations(arena, doc_get(spec, "tolerations"), &constraint);
    return (struct flavor_spec){constraint.required,
                                taints,
                                taint_count,
                                constraint.tolerations,
                                constraint.toleration_count,
                                topology ? arena_printf(arena, KUEUE_TOPOLOGY_PREFIX "%s", topology)
                                         : NULL};
}

const char *check_unsupported(const struct doc *check)
{
    if (says(check, "spec.controllerName", "kueue.x-k8s.io/multikueue"))
        return "it needs MultiKueue, which this version of allot does not have";
    return says(check, "spec.controllerName", "kueue.x-k8s.io/provisioning-request")
               ? "it needs ProvisioningRequests, which this version of allot does not make"
               : NULL;
}

static void admission_check_check(const struct doc *check, struct remarks *remarks)
{
    if (str_empty(doc_string(check, "spec.controllerName"))) {
        remark(remarks, SEVERITY_ERROR, "spec.controllerName must name its controller");
        return;
    }
    if (check_unsupported(check))
        remark(remarks, SEVERITY_WARNING, "%s", check_unsupported(check));
    remarks_check_fields(remarks, doc_get(check, "spec"), "spec", admission_check_fields);
}

static void workload_class_check(const struct doc *class, struct remarks *remarks)
{
    int64_t value = doc_int(class, "value", INT64_MIN);

    if (value < INT32_MIN || value > INT32_MAX)
        remark(remarks, SEVERITY_ERROR, "value: expected a whole number from %d to %d", INT32_MIN,
               INT32_MAX);
    if (doc_get(class, "description"))
        remark(remarks, SEVERITY_NOTE, "description is ignored: it is for people");
}

void kueue_object_check(const struct kind *kind, const struct doc *object, struct remarks *remarks)
{
    SCOPED(arena) struct arena arena = {0};
    size_t id = kind_id(kind);

    if (id == KIND_CLUSTER_QUEUE)
        cluster_queue_read(&arena, object, remarks);
    else if (id == KIND_COHORT)
        cohort_read(&arena, object, remarks);
    else if (id == KIND_LOCAL_QUEUE)
        local_queue_read(object, remarks);
    else if (id == KIND_FLAVOR)
        flavor_read(&arena, object, remarks);
    else if (id == KIND_TOPOLOGY)
        levels_read(object, false, remarks);
    else if (id == KIND_WORKLOAD)
        workload_check(object, remarks);
    else if (id == KIND_WORKLOAD_CLASS)
        workload_class_check(object, remarks);
    else if (id == KIND_CHECK)
        admission_check_check(object, remarks);
}

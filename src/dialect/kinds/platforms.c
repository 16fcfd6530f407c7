/* The kinds of Azure ML, Run:ai and other platforms, of which little has to be read. */
#include "dialect/kinds/rows.h"

#define NODE_COUNT_PATH "spec.job.options.envs.AZUREML_NODE_COUNT"

static bool aml_gang(const struct doc *object, const struct doc *spec, struct gang_rule *rule,
                     struct error *err)
{
    const char *text = str_or(doc_scalar(object, NODE_COUNT_PATH), "1");
    int64_t count;

    (void)spec;
    if (!str_to_int64(text, &count) || count < 1 || count > INT32_MAX)
        return error_set(err, "%s: expected a number of nodes, got '%.64s'", NODE_COUNT_PATH, text);
    gang_add(&rule->gang, 0, NULL, count);
    return true;
}

const struct workload_kind aml_job_kind = {.spec_path = "spec", .read_gang = aml_gang};

const struct workload_kind runai_job_kind = {
    .named_by_pods = true,
    .spec_path = "spec",
    .suspend_path = "spec.suspend",
    .read_templates = row_job_templates,
};

const struct workload_kind spot_request_kind = {.default_class = "inference"};
const struct workload_kind wrapper_kind = {.grouping = GROUP_AS_CHILD};
const struct workload_kind plain_kind = {0};

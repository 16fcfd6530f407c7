#include "dialect/kai/kind_defaults.h"

#include "base/map.h"
#include "base/text.h"

const struct field kind_default_fields[] = {
    {"typeName", FIELD_STRING},
    {"group", FIELD_STRING},
    {"priorityName", FIELD_STRING},
    {"preemptibility", FIELD_STRING, .choices = "preemptible, non-preemptible"},
    {0},
};

struct grouping_policy grouping_policy_of(const struct doc *config)
{
    struct grouping_policy policy = {doc_get(config, "workloadDefaults"),
                                     !doc_bool(config, "knativeGangs", true)};

    policy.hash = hash_number(doc_hash(policy.kind_defaults, NULL), policy.splits_revisions);
    return policy;
}

const struct doc *kind_default_for(const struct grouping_policy *policy,
                                   const struct reference *owner)
{
    const struct doc *of_any_group = NULL;

    DOC_EACH(entry, policy->kind_defaults) {
        const char *group = doc_string(entry, "group");

        if (!str_equal(doc_string(entry, "typeName"), owner->kind))
            continue;
        if (str_empty(group))
            of_any_group = entry;
        else if (str_starts(owner->api_version, group) && owner->api_version[strlen(group)] == '/')
            return entry;
    }
    return of_any_group;
}

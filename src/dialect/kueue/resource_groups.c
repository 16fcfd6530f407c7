#include "dialect/kueue/resource_groups.h"

#include "dialect/kueue/demands.h"
#include "dialect/kueue/queues.h"

enum {
    MOST_GROUPS = 16,
    MOST_IN_GROUP = 64 /* flavors, and resources */
};

const struct field resource_quota_fields[] = {
    {"name", FIELD_STRING}, {"nominalQuota"}, {"borrowingLimit"}, {"lendingLimit"}, {0}};
static const struct field flavor_quota_fields[] = {
    {"name", FIELD_STRING}, {"resources", FIELD_LIST, .members = resource_quota_fields}, {0}};
const struct field resource_group_fields[] = {
    {"coveredResources", FIELD_LIST}, {"flavors", FIELD_LIST, .members = flavor_quota_fields}, {0}};

struct reader {
    struct arena *arena;
    struct remarks *remarks;
    bool borrower;
    VEC(struct quota_grant) grants;
    struct map flavors, resources;
};

static int64_t read_amount(struct reader *reader, const char *where, const struct doc *entry,
                           const char *key)
{
    const struct doc *value = doc_get(entry, key);
    bool is_limit = str_ends(key, "Limit");
    int64_t amount = is_limit ? AMOUNT_UNLIMITED : 0;
    struct error err;

    if (!value && !is_limit)
        remark(reader->remarks, SEVERITY_ERROR, "%s: it has no %s", where, key);
    else if (value && !demand_read(value, doc_string(entry, "name"), false, &amount, &err))
        remark(reader->remarks, SEVERITY_ERROR, "%s: %s: %s", where, key, err.message);
    else if (value && is_limit && !reader->borrower)
        remark(reader->remarks, SEVERITY_ERROR, "%s: %s needs a cohort above it", where, key);
    return amount;
}

static void add_grants(struct reader *reader, const char *flavor, size_t group,
                       const struct doc *resources)
{
    DOC_EACH(entry, resources) {
        const char *resource = str_or(doc_string(entry, "name"), "");
        const char *where =
            arena_printf(reader->arena, "%.100s in flavor '%.100s'", resource, flavor);

        VEC_PUSH(&reader->grants,
                 {flavor, resource, group, read_amount(reader, where, entry, "nominalQuota"),
                  read_amount(reader, where, entry, "borrowingLimit"),
                  read_amount(reader, where, entry, "lendingLimit")});
    }
}

static void note_name(struct reader *reader, struct map *seen, const char *what, const char *name)
{
    if (str_empty(name))
        remark(reader->remarks, SEVERITY_ERROR, "a %s has no name", what);
    else if (map_get(seen, name))
        remark(reader->remarks, SEVERITY_ERROR, "%s '%.100s' is listed twice", what, name);
    else
        map_put(seen, name, reader);
}

static bool lists_exactly(const struct doc *resources, const struct doc *covered)
{
    DOC_EACH(name, covered) {
        if (!doc_find(resources, "name", doc_string(name, "")))
            return false;
    }
    return doc_count(resources) == doc_count(covered);
}

static void read_group(struct reader *reader, const struct doc *group, size_t index)
{
    const struct doc *covered = doc_get(group, "coveredResources"),
                     *flavors = doc_get(group, "flavors");

    if (!doc_first(covered) || !doc_first(flavors) || doc_count(covered) > MOST_IN_GROUP ||
        doc_count(flavors) > MOST_IN_GROUP) {
        remark(
            reader->remarks, SEVERITY_ERROR,
            "spec.resourceGroups[%zu]: expected from 1 to %d coveredResources, and as many flavors",
            index, MOST_IN_GROUP);
        return;
    }
    DOC_EACH(name, covered)
        note_name(reader, &reader->resources, "resource", doc_string(name, ""));
    DOC_EACH(flavor, flavors) {
        const char *name = str_or(doc_string(flavor, "name"), "");

        note_name(reader, &reader->flavors, "flavor", name);
        if (lists_exactly(doc_get(flavor, "resources"), covered))
            add_grants(reader, name, index, doc_get(flavor, "resources"));
        else
            remark(reader->remarks, SEVERITY_ERROR,
                   "flavor '%.100s' must list exactly the coveredResources of its group", name);
    }
}

void resource_groups_read(struct arena *arena, const struct doc *spec, bool borrower,
                          struct quota_spec *quota, struct remarks *remarks)
{
    const struct doc *groups = doc_get(spec, "resourceGroups"), *plain = doc_get(spec, "resources");
    struct reader reader = {arena, remarks, borrower};
    size_t index = 0;

    if (doc_first(groups) && doc_first(plain)) {
        remark(remarks, SEVERITY_ERROR,
               "spec.resources and spec.resourceGroups cannot both be given; move the resources "
               "into a group");
    } else if (doc_count(groups) > MOST_GROUPS || doc_count(plain) > MOST_IN_GROUP) {
        remark(remarks, SEVERITY_ERROR,
               "it may have at most %d resource groups, of %d resources each", MOST_GROUPS,
               MOST_IN_GROUP);
    } else {
        DOC_EACH(group, groups)
            read_group(&reader, group, index++);
        DOC_EACH(entry, plain)
            note_name(&reader, &reader.resources, "resource", doc_string(entry, "name"));
        add_grants(&reader, IMPLICIT_FLAVOR, 0, plain);
    }

    struct quota_grant *grants = ARENA_NEW(arena, struct quota_grant, reader.grants.count);

    for (size_t i = 0; i < reader.grants.count; i++)
        grants[i] = reader.grants.items[i];
    quota->grants = grants;
    quota->grant_count = reader.grants.count;
    VEC_RELEASE(&reader.grants);
    map_release(&reader.flavors);
    map_release(&reader.resources);
}

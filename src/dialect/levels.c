#include "dialect/levels.h"

#include "base/text.h"

static const struct field plain_fields[] = {{"nodeLabel", FIELD_STRING}, {0}};
static const struct field aliased_fields[] = {
    {"nodeLabel", FIELD_STRING}, {"alias", FIELD_STRING}, {0}};

static void check_level(const struct doc *list, const struct doc *entry,
                        struct topology_level level, struct remarks *remarks)
{
    if (str_empty(level.label) || doc_find(list, "nodeLabel", level.label) != entry)
        remark(remarks, SEVERITY_ERROR, "spec.levels: each needs a nodeLabel of its own");
    else if (entry->next && str_equal(level.label, HOSTNAME_LABEL))
        remark(remarks, SEVERITY_ERROR, "spec.levels: %s may only be the last", HOSTNAME_LABEL);
    if (level.alias &&
        (doc_find(list, "alias", level.alias) != entry || doc_find(list, "nodeLabel", level.alias)))
        remark(remarks, SEVERITY_ERROR,
               "spec.levels: the alias '%.64s' is already the name of a level", level.alias);
}

struct levels levels_read(const struct doc *topology, bool with_aliases, struct remarks *remarks)
{
    const struct field spec_fields[] = {
        {"levels", FIELD_LIST, .members = with_aliases ? aliased_fields : plain_fields}, {0}};
    const struct doc *list = doc_at(topology, "spec.levels");
    struct levels levels = {0};

    if (!doc_first(list) || doc_count(list) > TOPOLOGY_MAX_LEVELS) {
        remark(remarks, SEVERITY_ERROR, "spec.levels: expected from 1 to %d levels",
               TOPOLOGY_MAX_LEVELS);
        return levels;
    }
    remarks_check_fields(remarks, doc_get(topology, "spec"), "spec", spec_fields);
    DOC_EACH(entry, list) {
        struct topology_level level = {doc_string(entry, "nodeLabel"),
                                       with_aliases ? str_or(doc_string(entry, "alias"), NULL)
                                                    : NULL};

        check_level(list, entry, level, remarks);
        levels.items[levels.count++] = level;
    }
    levels.count = remarks_error(remarks) ? 0 : levels.count;
    return levels;
}

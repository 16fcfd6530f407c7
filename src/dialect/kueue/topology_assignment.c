#include "dialect/kueue/topology_assignment.h"

#include "base/text.h"
#include "dialect/levels.h"

enum {
    MOST_DOMAINS_IN_SLICE = 100000
};

static int by_values(const void *left, const void *right)
{
    const char **a = ((const struct assigned_domain *)left)->values,
               **b = ((const struct assigned_domain *)right)->values;
    int order = 0;

    while (!order && *a && *b)
        order = strcmp(*a++, *b++);
    return order;
}

static struct assigned_domain *add_domain(struct arena *arena,
                                          struct topology_assignment *assignment, int64_t pods)
{
    struct assigned_domain *domain = &assignment->domains[assignment->domain_count++];

    *domain =
        (struct assigned_domain){ARENA_NEW(arena, const char *, assignment->level_count + 1), pods};
    assignment->pods += pods;
    return domain;
}

static void sort_and_merge(struct topology_assignment *assignment)
{
    struct assigned_domain *domains = assignment->domains;
    size_t count = 0;

    qsort(domains, assignment->domain_count, sizeof(*domains), by_values);
    for (size_t i = 0; i < assignment->domain_count; i++) {
        if (count && by_values(&domains[count - 1], &domains[i]) == 0)
            domains[count - 1].pods += domains[i].pods;
        else
            domains[count++] = domains[i];
    }
    assignment->domain_count = count;
}

static bool has_every_level(const struct topology *topology, const struct node *node)
{
    for (int i = 0; i < topology->level_count; i++) {
        if (!pairs_get(node->labels, topology->levels[i].label))
            return false;
    }
    return true;
}

struct topology_assignment assignment_of_nodes(struct arena *arena, const struct topology *topology,
                                               const struct node *const *nodes, size_t count)
{
    struct topology_assignment assignment = {
        .domains = ARENA_NEW(arena, struct assigned_domain, count + 1)};
    int last = topology->level_count - 1;

    for (int i = str_equal(topology->levels[last].label, HOSTNAME_LABEL) ? last : 0; i <= last; i++)
        assignment.levels[assignment.level_count++] = topology->levels[i].label;
    for (size_t i = 0; i < count; i++) {
        const char **values =
            has_every_level(topology, nodes[i]) ? add_domain(arena, &assignment, 1)->values : NULL;

        for (size_t level = 0; values && level < assignment.level_count; level++)
            values[level] = pairs_get(nodes[i]->labels, assignment.levels[level]);
    }
    sort_and_merge(&assignment);
    return assignment;
}

static int64_t pods_at(const struct doc *doc, const char *path)
{
    int64_t pods = doc_int(doc, path, 0);

    return GREATER(LESSER(pods, INT32_MAX), 0);
}

/* By its longest column, so that no claim of the object's makes work. */
static size_t slice_length(const struct doc *slice)
{
    size_t length = 1;

    DOC_EACH(column, doc_get(slice, "valuesPerLevel"))
        length = GREATER(length, doc_count(doc_at(column, "individual.roots")));
    return length;
}

static void read_slice(struct arena *arena, const struct doc *slice,
                       struct topology_assignment *assignment)
{
    struct assigned_domain *domains = assignment->domains + assignment->domain_count;
    const struct doc *count = doc_first(doc_at(slice, "podCounts.individual"));
    const struct doc *column = doc_first(doc_get(slice, "valuesPerLevel"));
    size_t length = slice_length(slice);

    for (size_t i = 0; i < length; i++, count = count ? count->next : NULL)
        add_domain(arena, assignment,
                   count ? pods_at(count, "") : pods_at(slice, "podCounts.universal"));
    for (size_t level = 0; level < assignment->level_count;
         level++, column = column ? column->next : NULL) {
        const struct doc *root = doc_first(doc_at(column, "individual.roots"));

        for (size_t i = 0; i < length; i++, root = root ? root->next : NULL)
            domains[i].values[level] =
                root ? arena_printf(arena, "%s%s%s",
                                    str_or(doc_string(column, "individual.prefix"), ""),
                                    str_or(doc_string(root, ""), ""),
                                    str_or(doc_string(column, "individual.suffix"), ""))
                     : str_or(doc_string(column, "universal"), "");
    }
}

struct topology_assignment assignment_read(struct arena *arena, const struct doc *stored)
{
    struct topology_assignment assignment = {0};
    size_t most = doc_count(doc_get(stored, "domains"));

    DOC_EACH(level, doc_get(stored, "levels")) {
        if (assignment.level_count < TOPOLOGY_MAX_LEVELS)
            assignment.levels[assignment.level_count++] = str_or(doc_string(level, ""), "");
    }
    DOC_EACH(slice, doc_get(stored, "slices"))
        most += slice_length(slice);
    assignment.domains = ARENA_NEW(arena, struct assigned_domain, most + 1);
    DOC_EACH(slice, doc_get(stored, "slices"))
        read_slice(arena, slice, &assignment);
    DOC_EACH(domain, doc_get(stored, "domains")) {
        const char **values = add_domain(arena, &assignment, pods_at(domain, "count"))->values;
        const struct doc *value = doc_first(doc_get(domain, "values"));

        for (size_t level = 0; level < assignment.level_count;
             level++, value = value ? value->next : NULL)
            values[level] = str_or(doc_string(value, ""), "");
    }
    sort_and_merge(&assignment);
    return assignment;
}

static void put_column(struct arena *arena, struct doc *column,
                       const struct assigned_domain *domains, size_t count, size_t level)
{
    size_t same = 1;

    while (same < count && str_equal(domains[same].values[level], domains->values[level]))
        same++;
    if (same == count) {
        doc_put_string(arena, column, "universal", arena_strdup(arena, domains->values[level]));
        return;
    }

    struct doc *roots = doc_put_array(arena, doc_put_object(arena, column, "individual"), "roots");

    for (size_t i = 0; i < count; i++)
        doc_put_string(arena, roots, NULL, arena_strdup(arena, domains[i].values[level]));
}

static void put_slice(struct arena *arena, struct doc *slice, const struct assigned_domain *domains,
                      size_t count, size_t level_count)
{
    struct doc *columns = doc_put_array(arena, slice, "valuesPerLevel"),
               *counts = doc_put_object(arena, slice, "podCounts");
    size_t same = 1;

    doc_put_int(arena, slice, "domainCount", (int64_t)count);
    for (size_t level = 0; level < level_count; level++)
        put_column(arena, doc_put_object(arena, columns, NULL), domains, count, level);
    while (same < count && domains[same].pods == domains->pods)
        same++;
    if (same == count)
        doc_put_int(arena, counts, "universal", domains->pods);
    for (size_t i = 0; same < count && i < count; i++)
        doc_put_int(arena, doc_ensure_array(arena, counts, "individual"), NULL, domains[i].pods);
}

static void put_domain(struct arena *arena, struct doc *entry, const struct assigned_domain *domain)
{
    struct doc *values = doc_put_array(arena, entry, "values");

    for (const char **value = domain->values; *value; value++)
        doc_put_string(arena, values, NULL, arena_strdup(arena, *value));
    doc_put_int(arena, entry, "count", domain->pods);
}

struct doc *assignment_write(struct arena *arena, const struct topology_assignment *assignment,
                             const char *api_version)
{
    bool as_list = str_ends(str_or(api_version, ""), "/v1beta1");
    struct doc *doc = doc_new(arena, DOC_OBJECT, NULL),
               *levels = doc_put_array(arena, doc, "levels");
    struct doc *list = doc_put_array(arena, doc, as_list ? "domains" : "slices");

    for (size_t i = 0; i < assignment->level_count; i++)
        doc_put_string(arena, levels, NULL, arena_strdup(arena, assignment->levels[i]));
    for (size_t i = 0; i < assignment->domain_count; i += as_list ? 1 : MOST_DOMAINS_IN_SLICE) {
        struct doc *entry = doc_put_object(arena, list, NULL);

        if (as_list)
            put_domain(arena, entry, &assignment->domains[i]);
        else
            put_slice(arena, entry, &assignment->domains[i],
                      LESSER(assignment->domain_count - i, (size_t)MOST_DOMAINS_IN_SLICE),
                      assignment->level_count);
    }
    return doc;
}

bool assignment_covers(const struct topology_assignment *whole,
                       const struct topology_assignment *part)
{
    if (whole->level_count != part->level_count)
        return false;
    for (size_t i = 0; i < part->domain_count; i++) {
        const struct assigned_domain *found = bsearch(
            &part->domains[i], whole->domains, whole->domain_count, sizeof(*found), by_values);

        if (!found || found->pods < part->domains[i].pods)
            return false;
    }
    return true;
}

bool assignment_is_of_hosts(const struct topology_assignment *assignment)
{
    return assignment->level_count &&
           str_equal(assignment->levels[assignment->level_count - 1], HOSTNAME_LABEL);
}

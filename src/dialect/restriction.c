#include "dialect/restriction.h"

#include "base/map.h"
#include "base/text.h"
#include "dialect/core/meta.h"

#define SEPARATORS ", \t\r\n"
#define NAME_CHARACTERS "abcdefghijklmnopqrstuvwxyz0123456789-"

struct restriction restriction_of(const struct doc *queue)
{
    return (struct restriction){meta_annotation(queue, NAMESPACES_ANNOTATION),
                                meta_annotation(queue, MAX_PRIORITY_ANNOTATION)};
}

/* Moves to the next name, and returns its length; 0 at the end. */
static size_t next_name(const char **cursor)
{
    *cursor += strspn(*cursor, SEPARATORS);
    return strcspn(*cursor, SEPARATORS);
}

static void check_namespaces(const char *name, struct remarks *remarks)
{
    for (size_t length; (length = next_name(&name)); name += length) {
        if (strspn(name, NAME_CHARACTERS) + (name[length - 1] == '*') != length) {
            remark(remarks, SEVERITY_ERROR,
                   "annotation %s: expected namespaces such as 'vision, lab-*', got '%.*s'",
                   NAMESPACES_ANNOTATION, (int)str_fitting_length(name, LESSER(length, (size_t)64)),
                   name);
            return;
        }
    }
}

void restriction_check(const struct doc *queue, struct remarks *remarks)
{
    struct restriction restriction = restriction_of(queue);
    const char *highest = restriction.max_priority;

    if (restriction.namespaces)
        check_namespaces(restriction.namespaces, remarks);
    if (highest && (!*highest || highest[strspn(highest, NAME_CHARACTERS ".")])) {
        remark(remarks, SEVERITY_ERROR,
               "annotation %s: expected a number or the name of a priority class, got '%.64s'",
               MAX_PRIORITY_ANNOTATION, highest);
    }
}

uint64_t restriction_hash(const struct doc *queue)
{
    struct restriction restriction = restriction_of(queue);

    return hash_string(hash_string(0, restriction.namespaces), restriction.max_priority);
}

bool restriction_admits_namespace(const struct restriction *restriction, const char *namespace)
{
    const char *name = restriction->namespaces;

    if (!name)
        return true;
    for (size_t length; (length = next_name(&name)); name += length) {
        bool prefix = name[length - 1] == '*';

        if (strncmp(name, namespace, length - prefix) == 0 && (prefix || !namespace[length]))
            return true;
    }
    return false;
}

#include "dialect/kinds/rows.h"

#include "dialect/core/conditions.h"
#include "dialect/core/meta.h"

#include <ctype.h>

int64_t row_count(const struct doc *doc, const char *path, int64_t fallback)
{
    int64_t count = doc_int(doc, path, fallback);

    return count < 0 ? 0 : LESSER(count, INT32_MAX);
}

bool row_min_member(const struct doc *object, int64_t *minimum, struct error *err)
{
    const char *text = meta_annotation(object, BATCH_MIN_MEMBER);

    return !text || (str_to_int64(text, minimum) && *minimum >= 0 && *minimum <= INT32_MAX) ||
           error_set(err, "annotation %s: expected a number of pods, got '%.64s'", BATCH_MIN_MEMBER,
                     text);
}

int64_t row_job_parallelism(const struct doc *spec)
{
    int64_t parallelism = row_count(spec, "parallelism", 1);
    int64_t completions = row_count(spec, "completions", parallelism);

    return LESSER(parallelism, completions);
}

const char *row_lower(struct arena *arena, const char *name)
{
    char *lower = arena_strdup(arena, name);

    for (char *c = lower; c && *c; c++)
        *c = (char)tolower((unsigned char)*c);
    return lower;
}

struct pod_template *row_add_template(struct pod_templates *templates, const char *suffix,
                                      const struct doc *template, int64_t parallelism)
{
    VEC_PUSH(&templates->list, {.suffix = suffix,
                                .template = template,
                                .labels = doc_new(templates->arena, DOC_OBJECT, NULL),
                                .parallelism = parallelism});
    return &VEC_LAST(&templates->list);
}

struct job_set *row_add_set(struct arena *arena, struct job_sets *sets, const char *name,
                            const struct doc *template, int64_t count)
{
    struct job_set *set = &sets->items[LESSER(sets->count, (size_t)JOB_MAX_SETS)];

    sets->count++;
    *set = (struct job_set){row_lower(arena, name), doc_at(template, ""), LESSER(count, INT32_MAX)};
    return set;
}

bool row_has_condition(const struct doc *object, const char *type)
{
    return condition_holds(doc_get(object, "status"), type);
}

struct job_progress row_read_end(const struct doc *object, const char *succeeded,
                                 const char *failed)
{
    bool success = row_has_condition(object, succeeded);
    const struct doc *end =
        doc_find(doc_at(object, "status.conditions"), "type", success ? succeeded : failed);

    return (struct job_progress){success || row_has_condition(object, failed), success,
                                 doc_string(end, "message")};
}

#include "dialect/kinds/pause.h"

#include "dialect/core/meta.h"
#include "dialect/kinds/rows.h"
#include "format/json.h"

#define NOTEBOOK_STOPPED_ANNOTATION "kubeflow-resource-stopped"

static const char *flag_path(const struct kind *kind)
{
    if (str_equal(kind->name, "RunaiJob") || str_equal(kind->name, "Workflow"))
        return "spec.suspend";
    return kind->workload ? kind->workload->suspend_path : NULL;
}

static bool scales(const struct kind *kind)
{
    const struct workload_kind *row = kind->workload;

    return row == &deployment_kind || row == &replica_set_kind || row == &stateful_set_kind ||
           row == &leader_worker_set_kind;
}

bool pause_is_on(const struct kind *kind, const struct doc *object)
{
    if (flag_path(kind))
        return doc_bool(object, flag_path(kind), false);
    if (scales(kind))
        return doc_int(object, "spec.replicas", 1) == 0;
    return kind->workload == &notebook_kind && meta_annotation(object, NOTEBOOK_STOPPED_ANNOTATION);
}

/* A NULL value removes it. */
static void annotate(struct arena *arena, struct doc *patch, const char *key, const char *value)
{
    doc_put(arena, doc_put_object(arena, doc_put_object(arena, patch, "metadata"), "annotations"),
            key, value ? DOC_STRING : DOC_NULL, value);
}

/* 1 where it was scaled down by other means. */
static int64_t former_size(struct arena *arena, const struct doc *object)
{
    const char *text = str_or(meta_annotation(object, PAUSED_SIZE_ANNOTATION), "{}");
    AUTO(json_reader) struct json_reader *reader = json_reader_new();
    struct error ignored;
    const struct doc *record = json_read(reader, arena, text, strlen(text), &ignored);

    return doc_int(record, "version", 0) == 1 ? GREATER(doc_int(record, "replicas", 1), 1) : 1;
}

struct doc *pause_write(struct arena *arena, const struct kind *kind, const struct doc *object,
                        bool paused)
{
    struct doc *patch = doc_new(arena, DOC_OBJECT, NULL), *holder = patch;
    const char *path = flag_path(kind);

    if (path) {
        for (const char *dot; (dot = strchr(path, '.')); path = dot + 1)
            holder =
                doc_put_object(arena, holder, arena_strndup(arena, path, (size_t)(dot - path)));
        doc_put_bool(arena, holder, path, paused);
    } else if (scales(kind)) {
        annotate(arena, patch, PAUSED_SIZE_ANNOTATION,
                 paused ? arena_printf(arena, "{\"version\":1,\"replicas\":%lld}",
                                       (long long)doc_int(object, "spec.replicas", 1))
                        : NULL);
        doc_put_int(arena, doc_put_object(arena, patch, "spec"), "replicas",
                    paused ? 0 : former_size(arena, object));
    } else if (kind->workload == &notebook_kind) {
        annotate(arena, patch, NOTEBOOK_STOPPED_ANNOTATION, paused ? "true" : NULL);
    }
    return doc_first(patch) ? patch : NULL;
}

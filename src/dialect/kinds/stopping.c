#include "dialect/kinds/stopping.h"

#include "dialect/core/conditions.h"
#include "dialect/core/meta.h"
#include "dialect/kinds/rows.h"

struct off_switch off_switch_read(const struct kind *kind, const struct doc *owner)
{
    const struct workload_kind *row = kind->workload;
    const struct doc *status = doc_get(owner, "status");

    if (row->stop_annotation)
        return (struct off_switch){.present = true,
                                   .off = meta_annotation(owner, row->stop_annotation) != NULL,
                                   .size = 1};
    if (kind->metadata_only)
        return (struct off_switch){.present = row->suspend_path || row->replicas_path,
                                   .unread = true,
                                   .size = row->suspend_path != NULL};
    if (row->suspend_path)
        return (struct off_switch){.present = true,
                                   .off = doc_bool(owner, row->suspend_path, false),
                                   .size = 1,
                                   .suspended_ms = condition_holds(status, "Suspended")
                                                       ? condition_since_ms(status, "Suspended")
                                                       : 0};
    /* Scaling down such a StatefulSet would delete its volumes. */
    if (!row->replicas_path ||
        str_equal(doc_string(owner, "spec.persistentVolumeClaimRetentionPolicy.whenScaled"),
                  "Delete"))
        return (struct off_switch){0};

    int64_t replicas = row_count(owner, row->replicas_path, 1);

    return (struct off_switch){.present = true, .off = !replicas, .size = replicas};
}

static struct doc *patch_at(struct arena *arena, const char *path, enum doc_type type,
                            const char *text)
{
    struct doc *patch = doc_new(arena, DOC_OBJECT, NULL), *parent = patch;

    for (const char *dot; (dot = strchr(path, '.')); path = dot + 1)
        parent = doc_put_object(arena, parent, arena_strndup(arena, path, (size_t)(dot - path)));
    doc_put(arena, parent, path, type, text);
    return patch;
}

struct doc *off_switch_patch(struct arena *arena, const struct kind *kind, int64_t size,
                             int64_t now_ms)
{
    const struct workload_kind *row = kind->workload;

    if (row->suspend_path)
        return patch_at(arena, row->suspend_path, DOC_BOOL, size ? "false" : "true");
    if (!row->stop_annotation)
        return patch_at(arena, row->replicas_path, DOC_NUMBER,
                        arena_printf(arena, "%lld", (long long)size));

    struct doc *patch = patch_at(arena, "metadata.annotations", DOC_OBJECT, NULL);

    doc_put(arena, doc_at(patch, "metadata.annotations"), row->stop_annotation,
            size ? DOC_NULL : DOC_STRING, size ? NULL : write_time(arena, now_ms, 0));
    return patch;
}

struct doc *deadline_patch(struct arena *arena, const struct kind *kind)
{
    return patch_at(arena, kind->workload->deadline_path, DOC_NUMBER, "1");
}

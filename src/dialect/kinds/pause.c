#include "dialect/kinds/pause.h"

#include "dialect/core/meta.h"
#include "dialect/kinds/rows.h"
#include "dialect/kinds/stopping.h"
#include "format/json.h"

/* A kind as its user has it: the whole object, and two more switches, which a time limit cannot
 * use since they stop other groups too, or stop no pod that runs. */
static struct kind seen_whole(const struct kind *kind, struct workload_kind *row)
{
    *row = kind->workload ? *kind->workload : plain_kind;
    if (kind->workload == &leader_worker_set_kind)
        row->replicas_path = "spec.replicas";
    if (str_equal(kind->name, "Workflow"))
        row->suspend_path = "spec.suspend";
    return (struct kind){.workload = row};
}

bool pause_is_on(const struct kind *kind, const struct doc *object)
{
    struct workload_kind row;
    struct kind whole = seen_whole(kind, &row);

    return off_switch_read(&whole, object).off;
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
                        bool paused, int64_t now_ms)
{
    struct workload_kind row;
    struct kind whole = seen_whole(kind, &row);
    struct off_switch state = off_switch_read(&whole, object);

    if (!state.present)
        return NULL;

    struct doc *patch =
        off_switch_patch(arena, &whole, paused ? 0 : former_size(arena, object), now_ms);

    if (row.replicas_path)
        doc_put(
            arena, doc_put_object(arena, doc_put_object(arena, patch, "metadata"), "annotations"),
            PAUSED_SIZE_ANNOTATION, paused ? DOC_STRING : DOC_NULL,
            paused ? arena_printf(arena, "{\"version\":1,\"replicas\":%lld}", (long long)state.size)
                   : NULL);
    return patch;
}

#include "dialect/core/conditions.h"

#include "base/timestamp.h"

struct doc *condition_find(const struct doc *status, const char *type)
{
    return doc_find(doc_get(status, "conditions"), "type", type);
}

bool condition_holds(const struct doc *status, const char *type)
{
    return str_equal(doc_string(condition_find(status, type), "status"), "True");
}

bool condition_fails(const struct doc *status, const char *type)
{
    return str_equal(doc_string(condition_find(status, type), "status"), "False");
}

const char *condition_reason(const struct doc *status, const char *type)
{
    return doc_string(condition_find(status, type), "reason");
}

int64_t time_at(const struct doc *doc, const char *path)
{
    int64_t ns;

    return timestamp_parse(doc_string(doc, path), &ns) ? ns / MS_NS : 0;
}

int64_t condition_since_ms(const struct doc *status, const char *type)
{
    return time_at(condition_find(status, type), "lastTransitionTime");
}

struct status_edit status_edit_of(struct arena *arena, const struct doc *object, int64_t now_ms,
                                  int digits)
{
    const struct doc *status = doc_get(object, "status");

    return (struct status_edit){arena,
                                doc_is(status, DOC_OBJECT) ? doc_copy(arena, status)
                                                           : doc_new(arena, DOC_OBJECT, NULL),
                                doc_int(object, "metadata.generation", 1), now_ms, digits};
}

void condition_set(struct status_edit *edit, const char *type, bool holds, const char *reason,
                   const char *message)
{
    struct arena *arena = edit->arena;
    struct doc *entry = condition_find(edit->status, type);
    const char *truth = holds ? "True" : "False";
    bool flips = !str_equal(doc_string(entry, "status"), truth);

    if (!flips && str_equal(doc_string(entry, "reason"), reason) &&
        str_equal(doc_string(entry, "message"), message))
        return;
    if (!entry)
        entry = doc_put_object(arena, doc_ensure_array(arena, edit->status, "conditions"), NULL);
    doc_put_string(arena, entry, "type", type);
    doc_put_string(arena, entry, "status", truth);
    doc_put_string(arena, entry, "reason", reason);
    doc_put_string(arena, entry, "message", message);
    doc_put_int(arena, entry, "observedGeneration", edit->generation);
    if (flips)
        doc_put_string(arena, entry, "lastTransitionTime",
                       write_time(arena, edit->now_ms, edit->digits));
}

void condition_remove(struct status_edit *edit, const char *type)
{
    doc_remove_element(doc_get(edit->status, "conditions"), condition_find(edit->status, type));
}

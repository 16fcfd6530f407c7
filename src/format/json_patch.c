#include "format/json_patch.h"

#include "base/text.h"

void json_patch_add(struct arena *arena, struct doc *patch, const char *operation, const char *path,
                    const struct doc *value)
{
    struct doc *entry = doc_put_object(arena, patch, NULL);

    doc_put_string(arena, entry, "op", operation);
    doc_put_string(arena, entry, "path", arena_strdup(arena, path));
    if (value)
        doc_set(entry, "value", doc_copy(arena, value));
}

static void add_step(struct text *path, const char *key, size_t index)
{
    text_add_char(path, '/');
    if (!key)
        text_printf(path, "%zu", index);
    for (; key && *key; key++) {
        if (*key == '~' || *key == '/')
            text_add(path, *key == '~' ? "~0" : "~1");
        else
            text_add_char(path, *key);
    }
}

static void compare(struct arena *arena, struct doc *patch, struct text *path,
                    const struct doc *from, const struct doc *to);

static void compare_members(struct arena *arena, struct doc *patch, struct text *path,
                            const struct doc *from, const struct doc *to)
{
    size_t length = path->length;

    for (int added = 0; added < 2; added++) {
        DOC_EACH(member, added ? to : from) {
            const struct doc *other = doc_get(added ? from : to, member->key);

            if (member->type == DOC_NULL)
                continue;
            add_step(path, member->key, 0);
            if (!other)
                json_patch_add(arena, patch, added ? "add" : "remove", path->bytes,
                               added ? member : NULL);
            else if (added)
                compare(arena, patch, path, other, member);
            text_truncate(path, length);
        }
    }
}

static void compare(struct arena *arena, struct doc *patch, struct text *path,
                    const struct doc *from, const struct doc *to)
{
    size_t length = path->length, index = 0;

    if (from->type != to->type || !str_equal(doc_scalar(from, ""), doc_scalar(to, "")) ||
        (from->type == DOC_ARRAY && doc_count(from) != doc_count(to))) {
        json_patch_add(arena, patch, "replace", text_string(path), to);
    } else if (from->type == DOC_OBJECT) {
        compare_members(arena, patch, path, from, to);
    } else {
        for (const struct doc *a = doc_first(from), *b = doc_first(to); a && b;
             a = a->next, b = b->next) {
            add_step(path, NULL, index++);
            compare(arena, patch, path, a, b);
            text_truncate(path, length);
        }
    }
}

void json_patch_add_difference(struct arena *arena, struct doc *patch, const struct doc *from,
                               const struct doc *to)
{
    SCOPED(text) struct text path = {0};

    compare(arena, patch, &path, from, to);
}

#include "format/doc.h"

#include "base/map.h"
#include "base/text.h"

size_t doc_count(const struct doc *doc)
{
    size_t count = 0;

    DOC_EACH(child, doc)
        count++;
    return count;
}

/* The member named by *key up to `stop` or its end. If there is one, *key moves to there. */
static struct doc *member(const struct doc *doc, const char **key, char stop)
{
    if (!doc_is(doc, DOC_OBJECT))
        return NULL;
    DOC_EACH(child, doc) {
        const char *own = child->key, *wanted = *key;

        for (; *own && *own == *wanted && *own != stop; wanted++)
            own++;
        if (!*own && (!*wanted || *wanted == stop)) {
            *key = wanted;
            return child->type == DOC_NULL ? NULL : child;
        }
    }
    return NULL;
}

struct doc *doc_get(const struct doc *doc, const char *key)
{
    return member(doc, &key, '\0');
}

struct doc *doc_at(const struct doc *doc, const char *path)
{
    while (doc && *path) {
        doc = member(doc, &path, '.');
        path += *path == '.';
    }
    return (struct doc *)doc;
}

const char *doc_string(const struct doc *doc, const char *path)
{
    doc = doc_at(doc, path);
    return doc_is(doc, DOC_STRING) ? doc->text : NULL;
}

const char *doc_scalar(const struct doc *doc, const char *path)
{
    doc = doc_at(doc, path);
    return doc && doc->type >= DOC_BOOL && doc->type <= DOC_STRING ? doc->text : NULL;
}

int64_t doc_int(const struct doc *doc, const char *path, int64_t fallback)
{
    int64_t value;

    doc = doc_at(doc, path);
    return doc_is(doc, DOC_NUMBER) && str_to_int64(doc->text, &value) ? value : fallback;
}

bool doc_bool(const struct doc *doc, const char *path, bool fallback)
{
    doc = doc_at(doc, path);
    return doc_is(doc, DOC_BOOL) ? doc->text[0] == 't' : fallback;
}

struct doc *doc_find(const struct doc *array, const char *path, const char *value)
{
    DOC_EACH(element, array) {
        if (str_equal(doc_string(element, path), value))
            return element;
    }
    return NULL;
}

struct pairs *doc_pairs(const struct doc *object, const char *skipped_key)
{
    if (!doc_is(object, DOC_OBJECT))
        return NULL;

    AUTO_FREE struct pair *items = xcalloc(doc_count(object), sizeof(*items));
    size_t count = 0;

    DOC_EACH(child, object) {
        if (doc_scalar(child, "") && !str_equal(child->key, skipped_key))
            items[count++] = (struct pair){child->key, child->text};
    }
    return pairs_new(items, count);
}

uint64_t doc_hash(const struct doc *doc, const char *skipped_key)
{
    uint64_t hash = 0;

    if (doc_scalar(doc, ""))
        return hash_string(doc->type, doc->text);
    DOC_EACH(child, doc) {
        uint64_t part = doc_hash(child, skipped_key);

        if (doc->type == DOC_ARRAY)
            hash = hash_number(hash, part);
        else if (part && !str_equal(child->key, skipped_key))
            hash += hash_string(part, child->key);
    }
    return hash;
}

const char *doc_type_name(const struct doc *doc)
{
    static const char *const names[] = {"nothing",  "a boolean", "a number",
                                        "a string", "a list",    "a map"};

    return names[doc ? doc->type : DOC_NULL];
}

struct doc *doc_new(struct arena *arena, enum doc_type type, const char *text)
{
    struct doc *doc = ARENA_NEW(arena, struct doc, 1);

    doc->type = type;
    doc->text = text;
    return doc;
}

struct doc *doc_append(struct doc *parent, const char *key, struct doc *child)
{
    child->key = key;
    child->next = NULL;
    *(parent->last ? &parent->last->next : &parent->first) = child;
    parent->last = child;
    return child;
}

/* Empties the container and returns what it held. */
static struct doc *take_children(struct doc *parent)
{
    parent->last = NULL;
    return STEAL(parent->first);
}

void doc_remove(struct doc *object, const char *key)
{
    if (!doc_is(object, DOC_OBJECT))
        return;
    for (struct doc *child = take_children(object), *next; child; child = next) {
        next = child->next;
        if (!str_equal(child->key, key))
            doc_append(object, child->key, child);
    }
}

void doc_remove_element(struct doc *array, const struct doc *element)
{
    for (struct doc *child = doc_first(array) ? take_children(array) : NULL, *next; child;
         child = next) {
        next = child->next;
        if (child != element)
            doc_append(array, child->key, child);
    }
}

struct doc *doc_set(struct doc *object, const char *key, struct doc *child)
{
    doc_remove(object, key);
    return doc_append(object, key, child);
}

void doc_drop_repeated_keys(struct doc *object)
{
    SCOPED(map) struct map latest = {0};

    if (object->first == object->last)
        return;
    DOC_EACH(child, object)
        map_put(&latest, child->key, child);
    for (struct doc *child = take_children(object), *next; child; child = next) {
        next = child->next;
        if (map_get(&latest, child->key) == child)
            doc_append(object, child->key, child);
    }
}

struct doc *doc_copy(struct arena *arena, const struct doc *doc)
{
    if (!doc)
        return NULL;

    struct doc *copy = doc_new(arena, doc->type, arena_strdup(arena, doc_scalar(doc, "")));

    copy->line = doc->line;
    DOC_EACH(child, doc)
        doc_append(copy, arena_strdup(arena, child->key), doc_copy(arena, child));
    return copy;
}

struct doc *doc_put(struct arena *arena, struct doc *parent, const char *key, enum doc_type type,
                    const char *text)
{
    struct doc *child = doc_new(arena, type, text);

    return key ? doc_set(parent, key, child) : doc_append(parent, NULL, child);
}

void doc_put_string(struct arena *arena, struct doc *parent, const char *key, const char *string)
{
    if (string)
        doc_put(arena, parent, key, DOC_STRING, string);
}

void doc_put_int(struct arena *arena, struct doc *parent, const char *key, int64_t number)
{
    doc_put(arena, parent, key, DOC_NUMBER, arena_printf(arena, "%lld", (long long)number));
}

void doc_put_bool(struct arena *arena, struct doc *parent, const char *key, bool truth)
{
    doc_put(arena, parent, key, DOC_BOOL, truth ? "true" : "false");
}

struct doc *doc_put_array(struct arena *arena, struct doc *parent, const char *key)
{
    return doc_put(arena, parent, key, DOC_ARRAY, NULL);
}

struct doc *doc_ensure_array(struct arena *arena, struct doc *object, const char *key)
{
    struct doc *present = doc_get(object, key);

    return doc_is(present, DOC_ARRAY) ? present : doc_put_array(arena, object, key);
}

struct doc *doc_put_object(struct arena *arena, struct doc *parent, const char *key)
{
    struct doc *present = key ? doc_get(parent, key) : NULL;

    return doc_is(present, DOC_OBJECT) ? present : doc_put(arena, parent, key, DOC_OBJECT, NULL);
}

struct doc *doc_copy_top(struct arena *arena, const struct doc *object)
{
    struct doc *copy = doc_new(arena, DOC_OBJECT, NULL);

    DOC_EACH(child, doc_is(object, DOC_OBJECT) ? object : NULL) {
        struct doc *alias = ARENA_NEW(arena, struct doc, 1);

        *alias = *child;
        doc_append(copy, child->key, alias);
    }
    return copy;
}

struct doc *doc_open(struct arena *arena, struct doc *object, const char *key)
{
    return doc_set(object, key, doc_copy_top(arena, doc_get(object, key)));
}

struct doc *doc_merge(struct arena *arena, const struct doc *target, const struct doc *patch)
{
    if (patch->type != DOC_OBJECT)
        return doc_copy(arena, patch);

    struct doc *result = doc_copy_top(arena, target);

    DOC_EACH(change, patch) {
        if (change->type == DOC_NULL)
            doc_remove(result, change->key);
        else
            doc_set(result, arena_strdup(arena, change->key),
                    doc_merge(arena, doc_get(target, change->key), change));
    }
    return result;
}

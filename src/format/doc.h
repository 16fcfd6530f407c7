/* doc.h - the one document tree that JSON and YAML are read into and JSON is written from.
 *
 * Every node lives in an arena. Every getter accepts NULL and a node of the wrong type, and then
 * finds nothing, so lookups chain without checks. A null value reads as absent. */
#pragma once

#include "base/arena.h"
#include "base/pairs.h"

/* The deepest nesting that a reader builds, which bounds every recursion over a tree. */
enum {
    DOC_MAX_DEPTH = 100
};

enum doc_type {
    DOC_NULL,
    DOC_BOOL,
    DOC_NUMBER,
    DOC_STRING,
    DOC_ARRAY,
    DOC_OBJECT
};

struct doc {
    enum doc_type type;
    uint32_t line;   /* in its file, from 1; 0 if unknown */
    const char *key; /* within an object */
    struct doc *next;
    union {
        const char *text; /* of a scalar; a number keeps its digits, so nothing is rounded */
        struct doc *first;
    };
    struct doc *last;
};

static inline bool doc_is(const struct doc *doc, enum doc_type type)
{
    return doc && doc->type == type;
}

static inline struct doc *doc_first(const struct doc *doc)
{
    return doc && doc->type >= DOC_ARRAY ? doc->first : NULL;
}

/* Visits the elements of an array or the members of an object. */
#define DOC_EACH(child, parent)                                                                    \
    for (struct doc *child = doc_first(parent); child; child = child->next)

size_t doc_count(const struct doc *doc);
/* The member named `key`, dots and all. */
struct doc *doc_get(const struct doc *doc, const char *key);
/* The value at a dotted path, such as "metadata.name". "" is the node itself. */
struct doc *doc_at(const struct doc *doc, const char *path);
/* The string at a dotted path, or NULL. */
const char *doc_string(const struct doc *doc, const char *path);
/* The spelling of a string, number or boolean at a dotted path, or NULL. */
const char *doc_scalar(const struct doc *doc, const char *path);
int64_t doc_int(const struct doc *doc, const char *path, int64_t fallback);
bool doc_bool(const struct doc *doc, const char *path, bool fallback);
/* The first element of `array` whose string at `path` is `value`. */
struct doc *doc_find(const struct doc *array, const char *path, const char *value);
/* An object's scalar members, less `skipped_key`, which may be NULL. The caller frees them. */
struct pairs *doc_pairs(const struct doc *object, const char *skipped_key);
/* Equal for equal content, whatever the order of members. Null and empty members, and any that is
 * named `skipped_key`, count as absent. */
uint64_t doc_hash(const struct doc *doc, const char *skipped_key);
/* "a string", "a list" and so on, for messages. */
const char *doc_type_name(const struct doc *doc);

/* Building. Keys and strings are borrowed and must live as long as the arena. */
struct doc *doc_new(struct arena *arena, enum doc_type type, const char *text);
/* Adds `child` last, without looking for an earlier `key`, which is NULL in an array. */
struct doc *doc_append(struct doc *parent, const char *key, struct doc *child);
/* Adds `child` to an object, in place of any member of that name. */
struct doc *doc_set(struct doc *object, const char *key, struct doc *child);
void doc_remove(struct doc *object, const char *key);
/* Either may be NULL. */
void doc_remove_element(struct doc *array, const struct doc *element);
/* Keeps only the last member of each name. */
void doc_drop_repeated_keys(struct doc *object);
/* A deep copy, strings included. NULL stays NULL. */
struct doc *doc_copy(struct arena *arena, const struct doc *doc);

/* These append to an array if `key` is NULL, and otherwise set a member. */
struct doc *doc_put(struct arena *arena, struct doc *parent, const char *key, enum doc_type type,
                    const char *text);
/* A NULL `string` adds nothing. */
void doc_put_string(struct arena *arena, struct doc *parent, const char *key, const char *string);
void doc_put_int(struct arena *arena, struct doc *parent, const char *key, int64_t number);
void doc_put_bool(struct arena *arena, struct doc *parent, const char *key, bool truth);
struct doc *doc_put_array(struct arena *arena, struct doc *parent, const char *key);
/* Returns the array that is there already, if there is one. */
struct doc *doc_ensure_array(struct arena *arena, struct doc *object, const char *key);
/* Returns the object that is there already, if there is one. */
struct doc *doc_put_object(struct arena *arena, struct doc *parent, const char *key);

/* Changing a document that others share. The results share what they do not change. */

/* A new object whose members can be set and removed. Anything but an object gives an empty one. */
struct doc *doc_copy_top(struct arena *arena, const struct doc *object);
/* Replaces a member of such a copy with such a copy, and returns it. */
struct doc *doc_open(struct arena *arena, struct doc *object, const char *key);
/* Applies a JSON merge patch. */
struct doc *doc_merge(struct arena *arena, const struct doc *target, const struct doc *patch);

/* selector.h - tests on labels. */
#pragma once

#include "base/arena.h"
#include "base/pairs.h"
#include "base/text.h"

enum match_operator {
    MATCH_IN,
    MATCH_NOT_IN,
    MATCH_EXISTS,
    MATCH_ABSENT,
    MATCH_GREATER,
    MATCH_LESS,
    MATCH_NEVER, /* what a malformed requirement becomes */
};

struct requirement {
    const char *key; /* NULL: the object's name */
    enum match_operator match;
    const char **values;
    size_t value_count;
};

/* Passes when all its requirements do, so an empty one passes everything. */
struct selector {
    struct requirement *requirements;
    size_t count;
};

/* `value` is NULL for a label that is absent. */
bool requirement_holds(const struct requirement *requirement, const char *value);
bool selector_matches(const struct selector *selector, const char *name,
                      const struct pairs *labels);
struct selector selector_copy(struct arena *arena, const struct selector *selector);
/* Adds bytes that are equal only for equal selectors. */
void selector_add_key(struct text *key, const struct selector *selector);
/* The same for a string, which may be NULL, and for a number. */
void key_add_string(struct text *key, const char *string);
void key_add_number(struct text *key, int64_t number);

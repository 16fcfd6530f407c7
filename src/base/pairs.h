/* pairs.h - an immutable string-to-string map in one allocation, for labels and annotations.
 * NULL is the empty map, and free() frees one. */
#pragma once

#include "base/mem.h"

struct pair {
    const char *key, *value;
};

struct pairs {
    size_t count;
    struct pair items[]; /* sorted by key; the strings follow */
};

/* Copies the strings. Keys must be distinct. */
struct pairs *pairs_new(const struct pair *items, size_t count);
struct pairs *pairs_copy(const struct pairs *pairs);
/* NULL if the key is absent. */
const char *pairs_get(const struct pairs *pairs, const char *key);
bool pairs_equal(const struct pairs *a, const struct pairs *b);

static inline size_t pairs_count(const struct pairs *pairs)
{
    return pairs ? pairs->count : 0;
}

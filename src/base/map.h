/* map.h - a hash table from byte strings to non-NULL pointers. A zeroed map is empty.
 *
 * Keys are borrowed: they usually live in the value. No decision may depend on iteration order. */
#pragma once

#include "base/mem.h"

#include <string.h>

struct map_slot {
    const void *key;
    void *value;
    uint32_t hash, key_length;
};

struct map {
    struct map_slot *slots;
    size_t count, capacity;
};

uint64_t hash_bytes(uint64_t seed, const void *bytes, size_t length);
/* NULL hashes differently from every string. */
uint64_t hash_string(uint64_t seed, const char *string);
uint64_t hash_number(uint64_t seed, uint64_t number);

void *map_get_bytes(const struct map *map, const void *key, size_t length);
/* Replaces the key and value of an equal key. */
void map_put_bytes(struct map *map, const void *key, size_t length, void *value);
/* Returns the removed value, or NULL. */
void *map_remove_bytes(struct map *map, const void *key, size_t length);
/* The next value from *cursor on, or NULL at the end. Start at 0. */
void *map_next(const struct map *map, size_t *cursor);
void map_release(struct map *map);

/* A NULL key finds nothing. */
static inline void *map_get(const struct map *map, const char *key)
{
    return key ? map_get_bytes(map, key, strlen(key)) : NULL;
}

static inline void map_put(struct map *map, const char *key, void *value)
{
    map_put_bytes(map, key, strlen(key), value);
}

static inline void *map_remove(struct map *map, const char *key)
{
    return map_remove_bytes(map, key, strlen(key));
}

/* The body must not add or remove keys, and leaves early by `return`, not `break`. */
#define MAP_EACH(value, map, type)                                                                 \
    for (size_t value##_cursor = 0; value##_cursor < (map)->capacity;)                             \
        for (type * value; (value = map_next(map, &value##_cursor));)

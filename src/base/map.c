#include "base/map.h"

uint64_t hash_number(uint64_t seed, uint64_t number)
{
    uint64_t x = (seed * 0x9e3779b97f4a7c15U + 0x632be59bd9b4e019U) ^ number;

    x = (x ^ (x >> 30)) * 0xbf58476d1ce4e5b9U;
    x = (x ^ (x >> 27)) * 0x94d049bb133111ebU;
    return x ^ (x >> 31);
}

uint64_t hash_bytes(uint64_t seed, const void *bytes, size_t length)
{
    const char *at = bytes;
    uint64_t hash = seed + length, word = 0;

    for (; length >= sizeof(word); at += sizeof(word), length -= sizeof(word)) {
        memcpy(&word, at, sizeof(word));
        hash = hash_number(hash, word);
    }
    word = 0;
    if (length)
        memcpy(&word, at, length);
    return hash_number(hash, word);
}

uint64_t hash_string(uint64_t seed, const char *string)
{
    return string ? hash_bytes(seed, string, strlen(string)) : hash_number(seed, UINT64_MAX);
}

/* Quicker than hash_bytes, whose values must never change since names derive from them. */
static uint32_t hash_key(const char *key, size_t length)
{
    uint64_t hash = length, word = 0;

    if (length < sizeof(word)) {
        for (size_t i = 0; i < length; i++)
            word = word << 8 | (uint8_t)key[i];
        return (uint32_t)hash_number(hash, word);
    }
    for (size_t i = 0; i + sizeof(word) < length; i += sizeof(word)) {
        memcpy(&word, key + i, sizeof(word));
        hash = (hash ^ word) * 0x9e3779b97f4a7c15U;
        hash ^= hash >> 32;
    }
    memcpy(&word, key + length - sizeof(word), sizeof(word));
    return (uint32_t)hash_number(hash, word);
}

/* The slot that holds the key, or the empty one where it belongs. */
static struct map_slot *probe(const struct map *map, const void *key, size_t length, uint32_t hash)
{
    for (size_t i = hash;; i++) {
        struct map_slot *slot = &map->slots[i & (map->capacity - 1)];

        if (!slot->value || (slot->hash == hash && slot->key_length == length &&
                             memcmp(slot->key, key, length) == 0))
            return slot;
    }
}

static void grow(struct map *map)
{
    struct map old = *map;

    map->capacity = old.capacity ? 2 * old.capacity : 8;
    map->slots = xcalloc(map->capacity, sizeof(*map->slots));
    for (size_t i = 0; i < old.capacity; i++) {
        const struct map_slot *slot = &old.slots[i];

        if (slot->value)
            *probe(map, slot->key, slot->key_length, slot->hash) = *slot;
    }
    free(old.slots);
}

void *map_get_bytes(const struct map *map, const void *key, size_t length)
{
    if (!map->count)
        return NULL;
    return probe(map, key, length, hash_key(key, length))->value;
}

void map_put_bytes(struct map *map, const void *key, size_t length, void *value)
{
    if (4 * (map->count + 1) > 3 * map->capacity)
        grow(map);

    uint32_t hash = hash_key(key, length);
    struct map_slot *slot = probe(map, key, length, hash);

    map->count += !slot->value;
    *slot = (struct map_slot){key, value, hash, (uint32_t)length};
}

void *map_remove_bytes(struct map *map, const void *key, size_t length)
{
    if (!map->count)
        return NULL;

    struct map_slot *slot = probe(map, key, length, hash_key(key, length));
    size_t mask = map->capacity - 1, hole = (size_t)(slot - map->slots);
    void *value = slot->value;

    if (!value)
        return NULL;
    /* Shift later entries back over the hole, so that no tombstones pile up under churn. */
    for (size_t i = (hole + 1) & mask; map->slots[i].value; i = (i + 1) & mask) {
        if (((i - map->slots[i].hash) & mask) >= ((i - hole) & mask)) {
            map->slots[hole] = map->slots[i];
            hole = i;
        }
    }
    map->slots[hole] = (struct map_slot){0};
    map->count--;
    return value;
}

void *map_next(const struct map *map, size_t *cursor)
{
    while (*cursor < map->capacity) {
        void *value = map->slots[(*cursor)++].value;

        if (value)
            return value;
    }
    return NULL;
}

void map_release(struct map *map)
{
    free(map->slots);
    *map = (struct map){0};
}

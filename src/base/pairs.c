#include "base/pairs.h"

#include <string.h>

static int by_key(const void *a, const void *b)
{
    return strcmp(((const struct pair *)a)->key, ((const struct pair *)b)->key);
}

struct pairs *pairs_new(const struct pair *items, size_t count)
{
    size_t size = sizeof(struct pairs) + count * sizeof(struct pair);

    if (!count)
        return NULL;
    for (size_t i = 0; i < count; i++)
        size += strlen(items[i].key) + strlen(items[i].value) + 2;

    struct pairs *pairs = xmalloc(size);
    char *at = (char *)&pairs->items[count];

    pairs->count = count;
    for (size_t i = 0; i < count; i++) {
        pairs->items[i].key = at;
        at = stpcpy(at, items[i].key) + 1;
        pairs->items[i].value = at;
        at = stpcpy(at, items[i].value) + 1;
    }
    qsort(pairs->items, count, sizeof(struct pair), by_key);
    return pairs;
}

struct pairs *pairs_copy(const struct pairs *pairs)
{
    return pairs ? pairs_new(pairs->items, pairs->count) : NULL;
}

const char *pairs_get(const struct pairs *pairs, const char *key)
{
    const struct pair wanted = {.key = key};
    const struct pair *found =
        pairs ? bsearch(&wanted, pairs->items, pairs->count, sizeof(wanted), by_key) : NULL;

    return found ? found->value : NULL;
}

bool pairs_equal(const struct pairs *a, const struct pairs *b)
{
    if (!a || !b || a->count != b->count)
        return a == b;
    for (size_t i = 0; i < a->count; i++) {
        if (strcmp(a->items[i].key, b->items[i].key) != 0 ||
            strcmp(a->items[i].value, b->items[i].value) != 0)
            return false;
    }
    return true;
}

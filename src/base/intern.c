#include "base/intern.h"

struct interned {
    size_t users;
    char string[];
};

const char *intern(struct interns *interns, const char *string)
{
    struct interned *entry = map_get(&interns->strings, string);

    if (!entry) {
        size_t size = strlen(string) + 1;

        entry = xcalloc(1, sizeof(*entry) + size);
        memcpy(entry->string, string, size);
        map_put(&interns->strings, entry->string, entry);
    }
    entry->users++;
    return entry->string;
}

void intern_drop(struct interns *interns, const char *interned)
{
    struct interned *entry = CONTAINER_OF(interned, struct interned, string);

    if (--entry->users == 0)
        free(map_remove(&interns->strings, interned));
}

void interns_release(struct interns *interns)
{
    MAP_EACH(entry, &interns->strings, struct interned)
        free(entry);
    map_release(&interns->strings);
}

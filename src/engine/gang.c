#include "engine/gang.h"

#include "base/text.h"

uint32_t gang_add(struct gang *gang, uint32_t parent, const char *name, int64_t minimum)
{
    VEC_PUSH(&gang->sets, {xstrdup(name), parent, minimum});
    return gang->sets.count - 1;
}

struct gang gang_copy(const struct gang *gang)
{
    struct gang copy = {0};

    VEC_EACH(set, &gang->sets)
        gang_add(&copy, set->parent, set->name, set->minimum);
    return copy;
}

bool gang_equal(const struct gang *a, const struct gang *b)
{
    if (a->sets.count != b->sets.count)
        return false;
    for (size_t i = 0; i < a->sets.count; i++) {
        const struct gang_set *x = &a->sets.items[i], *y = &b->sets.items[i];

        if (x->parent != y->parent || x->minimum != y->minimum || !str_equal(x->name, y->name))
            return false;
    }
    return true;
}

void gang_release(struct gang *gang)
{
    VEC_EACH(set, &gang->sets)
        free(set->name);
    VEC_RELEASE(&gang->sets);
}

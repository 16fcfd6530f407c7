#include "engine/gang.h"

#include "base/text.h"

uint32_t gang_add(struct gang *gang, uint32_t parent, const char *name, int64_t minimum)
{
    VEC_PUSH(&gang->sets, {xstrdup(name), parent, minimum});
    return gang->sets.count - 1;
}

static void wish_release(struct topology_wish *wish)
{
    free((char *)wish->topology);
    free((char *)wish->required);
    free((char *)wish->preferred);
}

void gang_wish(struct gang *gang, uint32_t set, struct topology_wish wish)
{
    struct topology_wish former = gang->sets.items[set].wish;

    gang->sets.items[set].wish = (struct topology_wish){
        xstrdup(wish.topology), xstrdup(wish.required), xstrdup(wish.preferred)};
    wish_release(&former);
}

struct gang gang_copy(const struct gang *gang)
{
    struct gang copy = {0};

    VEC_EACH(set, &gang->sets)
        gang_wish(&copy, gang_add(&copy, set->parent, set->name, set->minimum), set->wish);
    return copy;
}

bool gang_equal(const struct gang *a, const struct gang *b)
{
    if (a->sets.count != b->sets.count)
        return false;
    for (size_t i = 0; i < a->sets.count; i++) {
        const struct gang_set *x = &a->sets.items[i], *y = &b->sets.items[i];

        if (x->parent != y->parent || x->minimum != y->minimum || !str_equal(x->name, y->name) ||
            !str_equal(x->wish.topology, y->wish.topology) ||
            !str_equal(x->wish.required, y->wish.required) ||
            !str_equal(x->wish.preferred, y->wish.preferred))
            return false;
    }
    return true;
}

void gang_release(struct gang *gang)
{
    VEC_EACH(set, &gang->sets) {
        free(set->name);
        wish_release(&set->wish);
    }
    VEC_RELEASE(&gang->sets);
}

#include "dialect/kai/wishes.h"

#include "base/text.h"

static bool is_blank(struct topology_wish wish)
{
    return !wish.topology && !wish_has_level(wish);
}

struct gang *gang_borrow(struct arena *arena, const struct gang *gang)
{
    struct gang *copy = ARENA_NEW(arena, struct gang, 1);

    *copy = *gang;
    copy->sets.items = memcpy(ARENA_NEW(arena, struct gang_set, gang->sets.count), gang->sets.items,
                              gang->sets.count * sizeof(struct gang_set));
    return copy;
}

struct settled_gang wishes_settle(struct arena *arena, const struct gang *gang,
                                  struct topology_wish whole)
{
    bool blank = is_blank(whole), any_level = false;

    for (size_t i = 0; blank && i < gang->sets.count; i++)
        blank = is_blank(gang->sets.items[i].wish);
    if (blank)
        return (struct settled_gang){gang};

    struct gang *copy = gang_borrow(arena, gang);
    struct gang_set *sets = copy->sets.items;
    struct settled_gang settled = {copy};

    if (wish_has_level(whole))
        sets->wish = whole;
    sets->wish.topology = str_or(sets->wish.topology, whole.topology);
    for (struct gang_set *set = sets; set < sets + copy->sets.count; set++) {
        set->wish.topology = str_or(set->wish.topology, sets[set->parent].wish.topology);
        any_level |= wish_has_level(set->wish);
    }
    for (struct gang_set *set = sets; set < sets + copy->sets.count; set++) {
        if (!set->wish.topology)
            settled.idle_level =
                str_or(settled.idle_level, str_or(set->wish.required, set->wish.preferred));
        if (!any_level)
            settled.idle_topology = str_or(settled.idle_topology, set->wish.topology);
        if (!set->wish.topology || !wish_has_level(set->wish))
            set->wish = (struct topology_wish){0};
    }
    return settled;
}

struct topology_wish wish_read(const struct doc *holder)
{
    const struct doc *constraint = doc_get(holder, "topologyConstraint");

    return (struct topology_wish){str_or(doc_string(constraint, "topology"), NULL),
                                  str_or(doc_string(constraint, "requiredTopologyLevel"), NULL),
                                  str_or(doc_string(constraint, "preferredTopologyLevel"), NULL)};
}

void wish_put(struct arena *arena, struct doc *holder, struct topology_wish wish)
{
    struct doc *constraint =
        wish.topology ? doc_put_object(arena, holder, "topologyConstraint") : NULL;

    if (!constraint)
        return;
    doc_put_string(arena, constraint, "topology", wish.topology);
    doc_put_string(arena, constraint, "requiredTopologyLevel", wish.required);
    doc_put_string(arena, constraint, "preferredTopologyLevel", wish.preferred);
}

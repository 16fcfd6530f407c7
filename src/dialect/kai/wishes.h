/* wishes.h - the topology constraints of a whole gang, from the places where they are written. */
#pragma once

#include "dialect/kinds/segments.h"

struct settled_gang {
    const struct gang *gang;
    const char *idle_level;    /* one that is ignored, since no topology is named for it; or NULL */
    const char *idle_topology; /* that is named, although no set asks for a level; or NULL */
};

/* `whole` goes before the root's own wish, if it has a level. A set that names no topology takes
 * that of the nearest above it. The result lies in the arena, and borrows from both. */
struct settled_gang wishes_settle(struct arena *arena, const struct gang *gang,
                                  struct topology_wish whole);
/* A copy in the arena whose sets may be changed. It borrows their strings. */
struct gang *gang_borrow(struct arena *arena, const struct gang *gang);

/* As a PodGroup and its subgroups spell it. Reading borrows, and a wish without a topology is not
 * written. */
struct topology_wish wish_read(const struct doc *holder);
void wish_put(struct arena *arena, struct doc *holder, struct topology_wish wish);

/* seeded.h - for random tests whose model has a `seed`, and numbers its objects: "n0", "q3". */
#pragma once

#include "world.h"

#define REQUIRE(model, condition)                                                                  \
    do {                                                                                           \
        if (!(condition))                                                                          \
            fail_msg("ALLOT_SEED=%llu: %s", (unsigned long long)(model)->seed, #condition);        \
    } while (0)

static inline const char *name_of(struct world *world, char letter, int number)
{
    return arena_printf(&world->arena, "%c%d", letter, number);
}

static inline int number_of(const char *name)
{
    return (int)strtol(name + 1, NULL, 10);
}

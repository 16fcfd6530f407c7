/* explain.h - why a waiting ticket cannot be admitted, in words. */
#pragma once

#include "engine/offer.h"

struct refusal_words {
    const char *reason, *message; /* both NULL if it could be */
    bool lasting;                 /* no other work's end would help */
};

/* O(nodes) if it lacks room. */
struct refusal_words explain_ticket(struct arena *arena, struct engine *engine,
                                    struct ticket *ticket);

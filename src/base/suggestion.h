/* suggestion.h - the name that a person most likely meant by one that does not exist. */
#pragma once

#include "base/error.h"

struct suggestion {
    const char *typed;
    const char *best; /* borrowed; NULL while nothing comes close */
    size_t score;
};

void suggestion_offer(struct suggestion *suggestion, const char *name);
/* Ends the message with "; did you mean 'NAME'?", if there is such a name. Returns false. */
bool suggestion_add(const struct suggestion *suggestion, struct error *err);

/* intern.h - counted strings, one copy of each, so that equal strings are equal pointers. */
#pragma once

#include "base/map.h"

struct interns {
    struct map strings;
};

/* Each call is matched by one intern_drop. */
const char *intern(struct interns *interns, const char *string);
void intern_drop(struct interns *interns, const char *interned);
void interns_release(struct interns *interns);

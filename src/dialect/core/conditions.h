/* conditions.h - reading an object's conditions, and editing those of a copied status. */
#pragma once

#include "dialect/core/writes.h"

/* Each takes the status. */
struct doc *condition_find(const struct doc *status, const char *type);
bool condition_holds(const struct doc *status, const char *type);
/* Whether it is there, and false. */
bool condition_fails(const struct doc *status, const char *type);
/* Both are NULL, or 0, for one that is not there. */
const char *condition_reason(const struct doc *status, const char *type);
int64_t condition_since_ms(const struct doc *status, const char *type);
/* 0 for a time that is absent or malformed. */
int64_t time_at(const struct doc *doc, const char *path);

/* A status that is being changed. It shares nothing with the object's. */
struct status_edit {
    struct arena *arena;
    struct doc *status;
    int64_t generation, now_ms;
    int digits; /* of a second, in the times that it writes */
};

struct status_edit status_edit_of(struct arena *arena, const struct doc *object, int64_t now_ms,
                                  int digits);
/* Keeps its transition time unless its truth flips. */
void condition_set(struct status_edit *edit, const char *type, bool holds, const char *reason,
                   const char *message);
void condition_remove(struct status_edit *edit, const char *type);

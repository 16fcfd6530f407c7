/* json_patch.h - the JSON patch that turns one document into another. */
#pragma once

#include "format/doc.h"

/* Appends the operations to the array `patch`. A list whose length changes is replaced whole. */
void json_patch_add_difference(struct arena *arena, struct doc *patch, const struct doc *from,
                               const struct doc *to);
/* Copies the value, which is NULL for a removal. */
void json_patch_add(struct arena *arena, struct doc *patch, const char *operation, const char *path,
                    const struct doc *value);

/* yaml_read.h - YAML as kubectl reads it: YAML 1.1 scalars, anchors and merge keys. */
#pragma once

#include "base/error.h"
#include "format/doc.h"

/* Aliases may add this many values to one input, and this many bytes of text. */
enum {
    YAML_MAX_ALIASED_VALUES = 1000000,
    YAML_MAX_ALIASED_BYTES = 64 << 20
};

/* Appends each non-empty document of UTF-8 text to the array `documents`. *line is the number of
 * the first line and, on failure, of the line at fault. */
bool yaml_read(struct arena *arena, const char *bytes, size_t length, struct doc *documents,
               uint32_t *line, struct error *err);

/* Gives an unquoted scalar, held as a string, the type and JSON spelling that it stands for. */
void yaml_resolve_scalar(struct arena *arena, struct doc *scalar);

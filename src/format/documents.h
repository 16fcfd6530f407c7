/* documents.h - files as people save them: YAML or JSON, one document or many, in UTF-8 or, with
 * its mark, UTF-16. Errors start with the name and the line. */
#pragma once

#include "base/error.h"
#include "base/text.h"
#include "format/doc.h"

enum {
    DOCUMENTS_MAX_BYTES = 256 << 20
};

/* Returns an array of the non-empty documents, or NULL. */
struct doc *documents_parse(struct arena *arena, const char *name, const char *bytes, size_t length,
                            struct error *err);
/* The same from a file; "-" is standard input. */
struct doc *documents_load(struct arena *arena, const char *path, struct error *err);
/* Adds a file's bytes to `out`, and refuses more than `max_bytes`. */
bool file_read(const char *path, size_t max_bytes, struct text *out, struct error *err);
/* Makes UTF-8 of UTF-16, and drops byte order marks. */
bool file_decode(const char *name, struct text *text, struct error *err);

static inline const char *file_display_name(const char *path)
{
    return str_equal(path, "-") ? "standard input" : path;
}

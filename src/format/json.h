/* json.h - JSON to and from document trees. */
#pragma once

#include "base/error.h"
#include "base/text.h"
#include "format/doc.h"

/* Holds buffers that are reused from one read to the next. One thread uses it at a time. */
struct json_reader;

struct json_reader *json_reader_new(void);
void json_reader_free(struct json_reader *reader);
DEFINE_AUTO(json_reader)

/* Reads one object or array from the API server. Members named managedFields are skipped, and
 * what is nested beyond DOC_MAX_DEPTH becomes null, so that one odd object cannot spoil a list. */
struct doc *json_read(struct json_reader *reader, struct arena *arena, const char *bytes,
                      size_t length, struct error *err);

/* The same for a file: nodes carry line numbers counted from `first_line`, the last of repeated
 * keys wins, and excess nesting is an error. */
struct doc *json_read_numbered(struct json_reader *reader, struct arena *arena, const char *bytes,
                               size_t length, uint32_t first_line, struct error *err);

/* How many bytes the leading object or array takes, going by its brackets and strings alone.
 * 0 if the input starts with something else, or the brackets never close. */
size_t json_value_length(const char *bytes, size_t length);

/* Adds the document on one line. */
void json_write(struct text *out, const struct doc *doc);
/* Adds the document in indented lines, for a person. */
void json_write_indented(struct text *out, const struct doc *doc);
/* Adds a quoted string. */
void json_write_string(struct text *out, const char *string);

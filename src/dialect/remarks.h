/* remarks.h - what allot has to say about an object's fields, so that no guess is silent. */
#pragma once

#include "base/error.h"
#include "base/vec.h"
#include "format/doc.h"

enum severity {
    SEVERITY_NOTE,    /* worth knowing; nothing is wrong */
    SEVERITY_WARNING, /* probably not what was meant */
    SEVERITY_ERROR,   /* allot cannot use the object */
};

struct remark {
    enum severity severity;
    char *message;
};

/* A zeroed list is empty. */
struct remarks {
    VEC(struct remark) list;
};

PRINTF_LIKE(3, 4)
void remark(struct remarks *remarks, enum severity severity, const char *format, ...);
/* The first error, or NULL. */
const char *remarks_error(const struct remarks *remarks);
uint64_t remarks_hash(const struct remarks *remarks);
void remarks_release(struct remarks *remarks);

enum field_type {
    FIELD_ANY,
    FIELD_STRING,
    FIELD_BOOL,
    FIELD_INTEGER,
    FIELD_NUMBER,
    FIELD_DURATION,
    FIELD_SIGNED_DURATION,
    FIELD_MAP,
    FIELD_LIST /* with `members`, of maps */
};

/* A list of fields ends with one that has no name. */
struct field {
    const char *name;
    enum field_type type;
    const char *without_effect; /* why it is ignored, or NULL if it is honoured */
    const struct field *members;
    const char *choices; /* of a string, separated by ", "; or NULL */
};

/* The duration at a path, 0 if it is negative, or `fallback` if it is absent or malformed. */
int64_t field_duration(const struct doc *doc, const char *path, int64_t fallback);
int64_t text_duration(const char *text, int64_t fallback);

/* Remarks on every member of `object`, which lies at `path`, that is unknown, of the wrong type or
 * without effect. */
void remarks_check_fields(struct remarks *remarks, const struct doc *object, const char *path,
                          const struct field *fields);

/* text.h - a growable string, and helpers for strings that may be NULL. A zeroed text is empty. */
#pragma once

#include "base/mem.h"

#include <stdarg.h>
#include <string.h>

struct text {
    char *bytes; /* NUL-terminated once anything was added */
    size_t length, capacity;
};

/* Makes room for so many more bytes and the NUL. */
void text_grow(struct text *text, size_t more);

static inline void text_add_bytes(struct text *text, const void *bytes, size_t length)
{
    if (!text->bytes || text->length + length >= text->capacity)
        text_grow(text, length);
    if (length)
        memcpy(text->bytes + text->length, bytes, length);
    text->length += length;
    text->bytes[text->length] = '\0';
}

static inline void text_add(struct text *text, const char *string)
{
    text_add_bytes(text, string, strlen(string));
}

static inline void text_add_char(struct text *text, char c)
{
    text_add_bytes(text, &c, 1);
}

PRINTF_LIKE(2, 3) void text_printf(struct text *text, const char *format, ...);
PRINTF_LIKE(2, 0) void text_vprintf(struct text *text, const char *format, va_list arguments);
/* Adds `string` with control characters, marks of direction and bytes that are not UTF-8 spelled
 * \xNN or \uNNNN, so that it is safe on a terminal. */
void text_add_printable(struct text *text, const char *string);
/* Shortens to at most `length` bytes, never within a UTF-8 character. */
void text_truncate(struct text *text, size_t length);
/* Never NULL. Valid until the text changes. */
const char *text_string(const struct text *text);
/* The caller frees the result; the text becomes empty. */
char *text_take(struct text *text);
void text_release(struct text *text);

/* The caller frees the result. */
PRINTF_LIKE(1, 2) char *str_printf(const char *format, ...);
/* The same for strings end to end, at a fraction of the cost. */
#define STR_JOIN(...) str_join((const char *const[]){__VA_ARGS__, NULL})
char *str_join(const char *const *parts);
/* The longest prefix of the string, at most `limit` bytes, that ends between UTF-8 characters. */
size_t str_fitting_length(const char *string, size_t limit);
/* The whole string as a decimal integer, with an optional sign. False for NULL. */
bool str_to_int64(const char *string, int64_t *value);
/* Whether a person could have meant one word by the other: at most two slips, fewer if short. */
bool str_resembles(const char *a, const char *b);

/* NULL equals only NULL. */
static inline bool str_equal(const char *a, const char *b)
{
    return a && b ? strcmp(a, b) == 0 : a == b;
}

static inline bool str_empty(const char *string)
{
    return !string || !*string;
}

static inline const char *str_or(const char *string, const char *fallback)
{
    return str_empty(string) ? fallback : string;
}

static inline bool str_starts(const char *string, const char *prefix)
{
    return string && strncmp(string, prefix, strlen(prefix)) == 0;
}

static inline bool str_ends(const char *string, const char *suffix)
{
    size_t length = strlen(string), suffix_length = strlen(suffix);

    return length >= suffix_length && strcmp(string + length - suffix_length, suffix) == 0;
}

static inline const char *plural(int64_t count)
{
    return count == 1 ? "" : "s";
}

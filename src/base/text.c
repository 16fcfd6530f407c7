#include "base/text.h"

#include "base/unicode.h"

#include <ctype.h>
#include <errno.h>
#include <stdio.h>

void text_grow(struct text *text, size_t more)
{
    if (text->bytes && text->length + more < text->capacity)
        return;
    text->capacity = GREATER(2 * text->capacity, text->length + more + 100);
    text->bytes = xreallocarray(text->bytes, text->capacity, 1);
}

void text_vprintf(struct text *text, const char *format, va_list arguments)
{
    va_list again;

    text_grow(text, 0);
    va_copy(again, arguments);
    size_t room = text->capacity - text->length;
    size_t length = (size_t)vsnprintf(text->bytes + text->length, room, format, again);
    va_end(again);
    if (length >= room) {
        text_grow(text, length);
        vsnprintf(text->bytes + text->length, length + 1, format, arguments);
    }
    text->length += length;
}

void text_printf(struct text *text, const char *format, ...)
{
    va_list arguments;

    va_start(arguments, format);
    text_vprintf(text, format, arguments);
    va_end(arguments);
}

void text_add_printable(struct text *text, const char *string)
{
    while (*string) {
        const char *start = string;
        uint32_t code = unicode_next(&string);

        if (code == UNICODE_INVALID)
            text_printf(text, "\\x%02x", (unsigned char)*start);
        else if (!unicode_is_control(code))
            text_add_bytes(text, start, (size_t)(string - start));
        else if (code <= UINT8_MAX)
            text_printf(text, "\\x%02x", code);
        else
            text_printf(text, "\\u%04x", code);
    }
}

size_t str_fitting_length(const char *string, size_t limit)
{
    size_t length = strnlen(string, limit);

    while (length > 0 && (string[length] & 0xc0) == 0x80)
        length--;
    return length;
}

void text_truncate(struct text *text, size_t length)
{
    if (length >= text->length)
        return;
    while (length > 0 && (text->bytes[length] & 0xc0) == 0x80)
        length--;
    text->length = length;
    text->bytes[length] = '\0';
}

const char *text_string(const struct text *text)
{
    return text->bytes ? text->bytes : "";
}

char *text_take(struct text *text)
{
    char *string = text->bytes ? text->bytes : xstrdup("");

    *text = (struct text){0};
    return string;
}

void text_release(struct text *text)
{
    free(text->bytes);
    *text = (struct text){0};
}

char *str_printf(const char *format, ...)
{
    struct text text = {0};
    va_list arguments;

    va_start(arguments, format);
    text_vprintf(&text, format, arguments);
    va_end(arguments);
    return text_take(&text);
}

char *str_join(const char *const *parts)
{
    size_t size = 1;

    for (const char *const *part = parts; *part; part++)
        size += strlen(*part);

    char *string = xmalloc(size), *end = string;

    for (*end = '\0'; *parts; parts++)
        end = stpcpy(end, *parts);
    return string;
}

bool str_to_int64(const char *string, int64_t *value)
{
    char *end;

    if (str_empty(string) || isspace((unsigned char)*string))
        return false;
    errno = 0;
    long long parsed = strtoll(string, &end, 10);
    if (errno || *end)
        return false;
    *value = parsed;
    return true;
}

static bool within_edits(const char *a, const char *b, int edits)
{
    while (*a && tolower((unsigned char)*a) == tolower((unsigned char)*b)) {
        a++;
        b++;
    }
    if (!*a || !*b)
        return strlen(a) + strlen(b) <= (size_t)edits;
    if (edits-- == 0)
        return false;
    return within_edits(a + 1, b, edits) || within_edits(a, b + 1, edits) ||
           within_edits(a + 1, b + 1, edits) ||
           (a[0] == b[1] && a[1] == b[0] && within_edits(a + 2, b + 2, edits));
}

bool str_resembles(const char *a, const char *b)
{
    size_t shorter = LESSER(strlen(a), strlen(b));

    return within_edits(a, b, shorter < 3 ? 0 : shorter < 6 ? 1 : 2);
}

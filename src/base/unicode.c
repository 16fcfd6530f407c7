#include "base/unicode.h"

#include <locale.h>
#include <wchar.h>

uint32_t unicode_next(const char **string)
{
    static const uint32_t least[] = {0, 0x80, 0x800, 0x10000};
    const unsigned char *bytes = (const unsigned char *)(*string)++;

    if (*bytes < 0x80)
        return *bytes;
    if (*bytes < 0xc0 || *bytes >= 0xf8)
        return UNICODE_INVALID;

    int more = *bytes >= 0xf0 ? 3 : *bytes >= 0xe0 ? 2 : 1;
    uint32_t code = *bytes & (0x3fU >> more);

    for (int i = 1; i <= more; i++) {
        if ((bytes[i] & 0xc0) != 0x80)
            return UNICODE_INVALID;
        code = code << 6 | (bytes[i] & 0x3f);
    }
    if (code < least[more] || code > 0x10ffff || (code >= 0xd800 && code <= 0xdfff))
        return UNICODE_INVALID;
    *string += more;
    return code;
}

bool unicode_is_control(uint32_t code)
{
    return code < 0x20 || (code >= 0x7f && code <= 0x9f) || code == 0x61c || code == 0x200e ||
           code == 0x200f || (code >= 0x2028 && code <= 0x202e) ||
           (code >= 0x2066 && code <= 0x2069);
}

bool str_is_printable(const char *string)
{
    while (*string) {
        uint32_t code = unicode_next(&string);

        if (code == UNICODE_INVALID || unicode_is_control(code))
            return false;
    }
    return true;
}

/* The C library knows the widths, but only within a locale of UTF-8. */
static size_t unicode_width(uint32_t code)
{
    locale_t utf8 = newlocale(LC_CTYPE_MASK, "C.UTF-8", NULL);

    if (!utf8)
        return 1;

    locale_t before = uselocale(utf8);
    int width = wcwidth((wchar_t)code);

    uselocale(before);
    freelocale(utf8);
    return width < 0 ? 1 : (size_t)width;
}

size_t str_width(const char *string)
{
    size_t width = 0;

    while (*string) {
        uint32_t code = unicode_next(&string);

        width += code < 0x80 || code == UNICODE_INVALID ? 1 : unicode_width(code);
    }
    return width;
}

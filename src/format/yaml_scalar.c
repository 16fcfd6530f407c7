#include "format/yaml_read.h"

#include "base/text.h"

#include <ctype.h>
#include <errno.h>

static bool is_one_of(const char *text, const char *const *words)
{
    for (; *words; words++) {
        if (str_equal(text, *words))
            return true;
    }
    return false;
}

/* Reads 0x1f, 0o17, 017 and 0b11 as well as decimals. */
static const char *spell_integer(struct arena *arena, const char *digits, bool negative)
{
    int base = 10;
    char *end;

    if (digits[0] == '0' && digits[1]) {
        int mark = tolower((unsigned char)digits[1]);

        base = mark == 'x' ? 16 : mark == 'b' ? 2 : 8;
        digits += strchr("xbo", mark) ? 2 : 1;
    }
    if (!isxdigit((unsigned char)*digits))
        return NULL;
    errno = 0;
    unsigned long long value = strtoull(digits, &end, base);
    if (errno || *end)
        return NULL;
    return arena_printf(arena, "%s%llu", negative && value ? "-" : "", value);
}

/* JSON wants a digit on both sides of the point and no leading zero. A fraction of zeros is
 * dropped, as kubectl drops it, so that 2.0 serves as an integer. */
static const char *spell_float(struct arena *arena, const char *digits, bool negative)
{
    int whole = (int)strspn(digits, "0123456789");
    const char *fraction = digits + whole + (digits[whole] == '.');
    int places = (int)strspn(fraction, "0123456789");
    const char *exponent = fraction + places;
    int64_t power;

    if (whole + places == 0)
        return NULL;
    if (*exponent &&
        (tolower((unsigned char)*exponent) != 'e' || !str_to_int64(exponent + 1, &power)))
        return NULL;
    for (; whole && *digits == '0'; whole--)
        digits++;
    while (places && fraction[places - 1] == '0')
        places--;
    return arena_printf(arena, "%s%.*s%s%.*s%s", negative ? "-" : "", whole ? whole : 1,
                        whole ? digits : "0", places ? "." : "", places, fraction, exponent);
}

static const char *spell_number(struct arena *arena, const char *text)
{
    char digits[128] = "";
    size_t length = 0;
    bool negative = *text == '-';

    if (!*text || !strchr("+-.0123456789", *text))
        return NULL;
    for (text += negative || *text == '+'; *text; text++) {
        if (length == sizeof(digits) - 1)
            return NULL;
        if (*text != '_')
            digits[length++] = *text;
    }

    const char *integer = spell_integer(arena, digits, negative);

    return integer ? integer : spell_float(arena, digits, negative);
}

void yaml_resolve_scalar(struct arena *arena, struct doc *scalar)
{
    static const char *const nulls[] = {"", "~", "null", "Null", "NULL", NULL};
    static const char *const trues[] = {"y",  "Y",  "yes",  "Yes",  "YES",  "on",
                                        "On", "ON", "true", "True", "TRUE", NULL};
    static const char *const falses[] = {"n",   "N",   "no",    "No",    "NO",    "off",
                                         "Off", "OFF", "false", "False", "FALSE", NULL};
    const char *text = scalar->text, *number = spell_number(arena, text);

    if (number) {
        scalar->type = DOC_NUMBER;
        scalar->text = number;
    } else if (strlen(text) > strlen("false")) {
        return;
    } else if (is_one_of(text, nulls)) {
        scalar->type = DOC_NULL;
        scalar->text = NULL;
    } else if (is_one_of(text, trues) || is_one_of(text, falses)) {
        scalar->type = DOC_BOOL;
        scalar->text = is_one_of(text, trues) ? "true" : "false";
    }
}

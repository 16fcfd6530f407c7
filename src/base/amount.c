#include "base/amount.h"

#include <ctype.h>

#define NANOS_MAX ((total)AMOUNT_MAX * NANO)

enum {
    MOST_DIGITS = 100
};

static const char *const binary_suffixes[] = {"", "Ki", "Mi", "Gi", "Ti", "Pi", "Ei"};
static const char *const decimal_suffixes[] = {"n", "u", "m", "", "k", "M", "G", "T", "P", "E"};
enum {
    NO_DECIMAL_SUFFIX = 3
};

/* digits x 10^exponent, least significant digit first, so that any spelling is read exactly. */
struct decimal {
    uint8_t digits[MOST_DIGITS + 4 * ARRAY_LEN(binary_suffixes)];
    int count, exponent;
};

static const char *read_digits(const char *text, struct decimal *number)
{
    const char *end = text + strspn(text, "0123456789"), *point = *end == '.' ? end : NULL;

    if (point) {
        end += 1 + strspn(end + 1, "0123456789");
        number->exponent = -(int)LESSER(end - point - 1, MOST_DIGITS);
    }
    if (end - text > MOST_DIGITS)
        return NULL;
    for (const char *c = end; c > text; c--) {
        if (c - 1 != point)
            number->digits[number->count++] = (uint8_t)(c[-1] - '0');
    }
    return number->count ? end : NULL;
}

static void multiply_by_1024(struct decimal *number)
{
    unsigned carry = 0;

    for (int i = 0; i < number->count || carry; i++) {
        carry += 1024U * number->digits[i];
        number->digits[i] = (uint8_t)(carry % 10);
        carry /= 10;
        number->count = GREATER(number->count, i + 1);
    }
}

static bool apply_suffix(const char *suffix, struct decimal *number)
{
    int64_t exponent;

    for (size_t i = 0; i < ARRAY_LEN(decimal_suffixes); i++) {
        if (str_equal(suffix, decimal_suffixes[i])) {
            number->exponent += 3 * ((int)i - NO_DECIMAL_SUFFIX);
            return true;
        }
    }
    for (size_t i = 1; i < ARRAY_LEN(binary_suffixes); i++) {
        if (str_equal(suffix, binary_suffixes[i])) {
            while (i--)
                multiply_by_1024(number);
            return true;
        }
    }
    if (tolower((unsigned char)*suffix) != 'e' || !str_to_int64(suffix + 1, &exponent))
        return false;
    number->exponent += (int)GREATER(-1000, LESSER(exponent, 1000));
    return true;
}

static bool to_nanos(const struct decimal *number, total *nanos)
{
    int shift = number->exponent + 9;
    bool inexact = false;

    *nanos = 0;
    for (int i = number->count - 1; i >= LESSER(0, -shift); i--) {
        int digit = i >= 0 ? number->digits[i] : 0;

        if (i + shift < 0)
            inexact |= digit != 0;
        else if ((*nanos = *nanos * 10 + digit) > NANOS_MAX)
            return false;
    }
    *nanos += inexact;
    return *nanos <= NANOS_MAX;
}

bool quantity_parse(const char *text, total *nanos, struct error *err)
{
    struct decimal number = {0};
    const char *suffix = read_digits(text + (*text == '-' || *text == '+'), &number);

    if (!suffix || !apply_suffix(suffix, &number))
        return error_set(err, "expected a quantity such as 4, 500m or 8Gi, got '%.64s'", text);
    if (!to_nanos(&number, nanos))
        return error_set(err, "'%.64s' is too large", text);
    if (*text == '-')
        *nanos = -*nanos;
    return true;
}

bool amount_from_nanos(total nanos, int64_t per_unit, int64_t *amount)
{
    total steps = nanos / NANO * per_unit + (nanos % NANO * per_unit + NANO - 1) / NANO;

    *amount = amount_clamp(steps);
    return steps <= AMOUNT_MAX;
}

static void add_integer(struct text *out, total value)
{
    const int64_t chunk = (int64_t)NANO * NANO;

    if (value >= chunk)
        text_printf(out, "%lld%018lld", (long long)(value / chunk), (long long)(value % chunk));
    else
        text_printf(out, "%lld", (long long)value);
}

void amount_add_decimal(struct text *out, total value, int64_t per_unit)
{
    if (value < 0) {
        text_add_char(out, '-');
        value = -value;
    }
    add_integer(out, value / per_unit);
    value %= per_unit;
    if (value)
        text_add_char(out, '.');
    for (; value; value = value * 10 % per_unit)
        text_add_char(out, (char)('0' + value * 10 / per_unit));
}

void amount_add_quantity(struct text *out, total value, int64_t per_unit)
{
    size_t suffix = NO_DECIMAL_SUFFIX;

    for (; value % per_unit; suffix--)
        value *= 1000;
    add_integer(out, value / per_unit);
    text_add(out, decimal_suffixes[suffix]);
}

void amount_add_bytes(struct text *out, total bytes)
{
    total binary = bytes, decimal = bytes;
    size_t twos = 0, tens = NO_DECIMAL_SUFFIX;

    for (; binary && binary % 1024 == 0 && twos + 1 < ARRAY_LEN(binary_suffixes); twos++)
        binary /= 1024;
    for (; decimal && decimal % 1000 == 0 && tens + 1 < ARRAY_LEN(decimal_suffixes); tens++)
        decimal /= 1000;
    add_integer(out, LESSER(binary, decimal));
    text_add(out, binary < decimal ? binary_suffixes[twos] : decimal_suffixes[tens]);
}

void amount_add_rounded_bytes(struct text *out, total bytes)
{
    total unit = 1;
    size_t suffix = 0;

    for (; bytes >= unit * 1024 && suffix + 1 < ARRAY_LEN(binary_suffixes); suffix++)
        unit *= 1024;
    amount_add_decimal(out, (bytes * 100 + unit / 2) / unit, 100);
    text_add(out, binary_suffixes[suffix]);
}

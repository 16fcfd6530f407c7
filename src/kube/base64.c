#include "kube/base64.h"

#include <ctype.h>

static const char alphabet[] = "ABCDEFGHIJKLMNOPQRSTUVWXYZabcdefghijklmnopqrstuvwxyz0123456789+/";

bool base64_decode(struct text *out, const char *encoded)
{
    uint32_t bits = 0;
    int bit_count = 0;

    for (; *encoded && *encoded != '='; encoded++) {
        const char *digit = strchr(alphabet, *encoded);

        if (isspace((unsigned char)*encoded))
            continue;
        if (!digit)
            return false;
        bits = bits << 6 | (uint32_t)(digit - alphabet);
        bit_count += 6;
        if (bit_count >= 8) {
            bit_count -= 8;
            text_add_char(out, (char)(bits >> bit_count & 0xff));
        }
    }
    return bit_count < 6 && !encoded[strspn(encoded, "= \t\r\n")];
}

void base64_encode(struct text *out, const char *string)
{
    size_t length = strlen(string);

    for (size_t at = 0; at < length; at += 3) {
        uint32_t bits = 0;

        for (size_t i = 0; i < 3; i++)
            bits = bits << 8 | (at + i < length ? (uint8_t)string[at + i] : 0);
        for (size_t i = 0; i < 4; i++)
            text_add_bytes(out, at + i <= length ? &alphabet[bits >> (18 - 6 * i) & 0x3f] : "=", 1);
    }
}

#include "base/sha1.h"

#include <string.h>

static uint32_t rotate(uint32_t word, int bits)
{
    return word << bits | word >> (32 - bits);
}

static void absorb(uint32_t state[5], uint32_t words[80])
{
    static const uint32_t constants[] = {0x5a827999, 0x6ed9eba1, 0x8f1bbcdc, 0xca62c1d6};
    uint32_t v[5];

    memcpy(v, state, sizeof(v));
    for (int i = 0; i < 80; i++) {
        uint32_t mixed = i < 20        ? (v[1] & v[2]) | (~v[1] & v[3])
                         : i / 20 == 2 ? (v[1] & v[2]) | (v[1] & v[3]) | (v[2] & v[3])
                                       : v[1] ^ v[2] ^ v[3];

        if (i >= 16)
            words[i] = rotate(words[i - 3] ^ words[i - 8] ^ words[i - 14] ^ words[i - 16], 1);

        uint32_t next[] = {rotate(v[0], 5) + mixed + v[4] + constants[i / 20] + words[i], v[0],
                           rotate(v[1], 30), v[2], v[3]};

        memcpy(v, next, sizeof(v));
    }
    for (int i = 0; i < 5; i++)
        state[i] += v[i];
}

uint32_t sha1_prefix(const char *string)
{
    uint32_t state[] = {0x67452301, 0xefcdab89, 0x98badcfe, 0x10325476, 0xc3d2e1f0};
    uint64_t length = strlen(string), padded = (length + 8) / 64 * 64 + 64;

    for (uint64_t block = 0; block < padded; block += 64) {
        uint32_t words[80] = {0};

        for (uint64_t at = block; at < block + 64; at++) {
            uint8_t byte = at < length        ? (uint8_t)string[at]
                           : at == length     ? 0x80
                           : at >= padded - 8 ? (uint8_t)(length * 8 >> 8 * (padded - 1 - at))
                                              : 0;

            words[at % 64 / 4] = words[at % 64 / 4] << 8 | byte;
        }
        absorb(state, words);
    }
    return state[0];
}

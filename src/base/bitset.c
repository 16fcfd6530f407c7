#include "base/bitset.h"

void bitset_set(struct bitset *set, size_t bit, bool member)
{
    if (bitset_has(set, bit) == member)
        return;
    while (set->words.count <= bit / 64)
        VEC_PUSH(&set->words, 0);
    set->words.items[bit / 64] ^= (uint64_t)1 << (bit % 64);
    set->count = member ? set->count + 1 : set->count - 1;
}

size_t bitset_next(const struct bitset *set, size_t from)
{
    for (size_t word = from / 64; word < set->words.count; word++) {
        uint64_t bits = set->words.items[word];

        if (word == from / 64)
            bits &= UINT64_MAX << (from % 64);
        if (bits)
            return word * 64 + (size_t)__builtin_ctzll(bits);
    }
    return BITSET_END;
}

void bitset_release(struct bitset *set)
{
    VEC_RELEASE(&set->words);
    set->count = 0;
}

/* bitset.h - a set of small integers that grows as needed. A zeroed set is empty. */
#pragma once

#include "base/vec.h"

#define BITSET_END SIZE_MAX

struct bitset {
    VEC(uint64_t) words;
    size_t count;
};

static inline bool bitset_has(const struct bitset *set, size_t bit)
{
    return bit / 64 < set->words.count && (set->words.items[bit / 64] >> (bit % 64) & 1);
}

void bitset_set(struct bitset *set, size_t bit, bool member);
/* The least member that is at least `from`, or BITSET_END. */
size_t bitset_next(const struct bitset *set, size_t from);
void bitset_release(struct bitset *set);

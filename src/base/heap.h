/* heap.h - a binary min-heap whose entries know their position, so any of them can be removed or
 * re-keyed in O(log n). An entry embeds a zeroed `struct heap_slot`. */
#pragma once

#include "base/vec.h"

struct heap_slot {
    uint32_t position; /* from 1; 0 outside any heap */
};

typedef bool (*heap_before_fn)(const struct heap_slot *a, const struct heap_slot *b);

struct heap {
    heap_before_fn before;
    VEC(struct heap_slot *) slots; /* every entry, in no useful order */
};

/* Inserts the entry, or moves it to where its changed key belongs. */
void heap_put(struct heap *heap, struct heap_slot *slot);
/* Does nothing for an entry that is in no heap. */
void heap_remove(struct heap *heap, struct heap_slot *slot);
/* Removes every entry and frees the storage. The heap stays usable. */
void heap_release(struct heap *heap);

static inline void *heap_entry(const struct heap *heap, size_t index, size_t offset)
{
    return index < heap->slots.count ? (char *)heap->slots.items[index] - offset : NULL;
}

#define HEAP_AT(heap, index, type, member) ((type *)heap_entry(heap, index, offsetof(type, member)))
#define HEAP_TOP(heap, type, member) HEAP_AT(heap, 0, type, member)

#include "base/heap.h"

static void place(struct heap *heap, size_t index, struct heap_slot *slot)
{
    heap->slots.items[index] = slot;
    slot->position = (uint32_t)index + 1;
}

static void sift(struct heap *heap, size_t index, struct heap_slot *slot)
{
    struct heap_slot **slots = heap->slots.items;

    while (index > 0 && heap->before(slot, slots[(index - 1) / 2])) {
        place(heap, index, slots[(index - 1) / 2]);
        index = (index - 1) / 2;
    }
    for (size_t child; (child = 2 * index + 1) < heap->slots.count; index = child) {
        if (child + 1 < heap->slots.count && heap->before(slots[child + 1], slots[child]))
            child++;
        if (!heap->before(slots[child], slot))
            break;
        place(heap, index, slots[child]);
    }
    place(heap, index, slot);
}

void heap_put(struct heap *heap, struct heap_slot *slot)
{
    if (!slot->position) {
        VEC_PUSH(&heap->slots, slot);
        slot->position = heap->slots.count;
    }
    sift(heap, slot->position - 1, slot);
}

void heap_remove(struct heap *heap, struct heap_slot *slot)
{
    if (!slot->position)
        return;

    struct heap_slot *last = VEC_POP(&heap->slots);

    if (last != slot)
        sift(heap, slot->position - 1, last);
    slot->position = 0;
}

void heap_release(struct heap *heap)
{
    VEC_EACH(slot, &heap->slots)
        (*slot)->position = 0;
    VEC_RELEASE(&heap->slots);
}

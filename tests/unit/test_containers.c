/* Random operations on each container, against a plain array. */
#include "base/bitset.h"
#include "base/heap.h"
#include "base/map.h"
#include "testing.h"

enum {
    ITEMS = 300,
    OPERATIONS = 20000
};

struct item {
    uint64_t id, key;
    bool present;
    struct heap_slot slot;
};

static bool lower_key(const struct heap_slot *a, const struct heap_slot *b)
{
    return CONTAINER_OF(a, struct item, slot)->key < CONTAINER_OF(b, struct item, slot)->key;
}

static void compare(struct item *items, const struct map *map, const struct heap *heap,
                    const struct bitset *set)
{
    struct item *least = NULL;
    size_t count = 0, next = bitset_next(set, 0);

    for (struct item *item = items; item < items + ITEMS; item++) {
        assert_ptr_equal(map_get_bytes(map, &item->id, sizeof(item->id)),
                         item->present ? item : NULL);
        if (!item->present)
            continue;
        assert_int_equal(next, item->id);
        next = bitset_next(set, next + 1);
        least = !least || item->key < least->key ? item : least;
        count++;
    }
    assert_true(next == BITSET_END && map->count == count && set->count == count);
    assert_ptr_equal(HEAP_TOP(heap, struct item, slot), least);
}

TEST(map_heap_and_bitset_agree_with_an_array)
{
    struct item items[ITEMS];
    SCOPED(map) struct map map = {0};
    SCOPED(heap) struct heap heap = {.before = lower_key};
    SCOPED(bitset) struct bitset set = {0};

    for (size_t i = 0; i < ITEMS; i++)
        items[i] = (struct item){.id = i};
    for (uint64_t step = 0; step < OPERATIONS; step++) {
        struct item *item = &items[hash_number(step, 1) % ITEMS];

        item->present = hash_number(step, 2) % 3;
        bitset_set(&set, item->id, item->present);
        if (item->present) {
            item->key = hash_number(step, 3);
            map_put_bytes(&map, &item->id, sizeof(item->id), item);
            heap_put(&heap, &item->slot);
        } else {
            map_remove_bytes(&map, &item->id, sizeof(item->id));
            heap_remove(&heap, &item->slot);
        }
        if (step % 10 == 0)
            compare(items, &map, &heap, &set);
    }
}

TEST(text_is_cut_between_characters_and_shown_without_control_codes)
{
    SCOPED(text) struct text text = {0};

    text_add_printable(&text, "a\x1b[0m\n\xc2\x9b\xc3\xa9");
    expect_text("escaped", text.bytes, "a\\x1b[0m\\x0a\\x9b\xc3\xa9");
    text_truncate(&text, text.length - 1);
    expect_text("cut", text.bytes, "a\\x1b[0m\\x0a\\x9b");
}

RUN_TESTS(cmocka_unit_test(map_heap_and_bitset_agree_with_an_array),
          cmocka_unit_test(text_is_cut_between_characters_and_shown_without_control_codes))

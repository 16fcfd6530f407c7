/* Mutates manifests as trees, since nearly every change to their bytes is only a syntax error. */
#include "base/vec.h"
#include "format/documents.h"
#include "format/json.h"

enum {
    MOST_SCALAR_BYTES = 400,
    MOST_CHANGES = 3
};

size_t LLVMFuzzerMutate(uint8_t *bytes, size_t length, size_t most);
size_t LLVMFuzzerCustomMutator(uint8_t *bytes, size_t length, size_t most, unsigned seed);
size_t LLVMFuzzerCustomCrossOver(const uint8_t *first, size_t first_length, const uint8_t *second,
                                 size_t second_length, uint8_t *out, size_t most, unsigned seed);

struct place {
    struct doc *parent, *node;
};

struct tree {
    struct arena arena;
    struct doc *documents;
    VEC(struct place) places;
};

static void tree_release(struct tree *tree)
{
    arena_release(&tree->arena);
    VEC_RELEASE(&tree->places);
}

static void gather(struct tree *tree, struct doc *parent)
{
    DOC_EACH(node, parent) {
        VEC_PUSH(&tree->places, {parent, node});
        gather(tree, node);
    }
}

static bool tree_read(struct tree *tree, const uint8_t *bytes, size_t length)
{
    struct error err;

    tree->documents = documents_parse(&tree->arena, "input", (const char *)bytes, length, &err);
    gather(tree, tree->documents);
    return tree->places.count;
}

/* 0 if it does not fit. */
static size_t tree_write(const struct tree *tree, uint8_t *out, size_t most)
{
    SCOPED(text) struct text text = {0};

    DOC_EACH(document, tree->documents) {
        json_write(&text, document);
        text_add_char(&text, '\n');
    }
    if (text.length > most)
        return 0;
    memcpy(out, text_string(&text), text.length);
    return text.length;
}

static size_t below(size_t bound, unsigned *seed)
{
    return (size_t)rand_r(seed) % bound;
}

static struct place any_place(const struct tree *tree, unsigned *seed)
{
    return tree->places.items[below(tree->places.count, seed)];
}

static const char *mutated(struct arena *arena, const char *text)
{
    char *copy = arena_alloc(arena, MOST_SCALAR_BYTES + 1);
    size_t length = strnlen(text, MOST_SCALAR_BYTES);

    memcpy(copy, text, length);
    copy[LLVMFuzzerMutate((uint8_t *)copy, GREATER(length, 1), MOST_SCALAR_BYTES)] = '\0';
    for (char *c = copy; *c; c++)
        *c &= 0x7f;
    return copy;
}

static void replace(struct doc *node, const struct doc *value)
{
    *node = (struct doc){value->type, 0, node->key, node->next, {value->text}, value->last};
}

static void change(struct tree *tree, unsigned *seed)
{
    static const char *const numbers[] = {"0",
                                          "-1",
                                          "1",
                                          "2",
                                          "3",
                                          "8",
                                          "0.5",
                                          "1e-9",
                                          "1e18",
                                          "1e300",
                                          "2147483647",
                                          "-2147483648",
                                          "4611686018427387904",
                                          "9223372036854775807",
                                          "-9223372036854775808"};
    struct arena *arena = &tree->arena;
    struct place place = any_place(tree, seed);
    struct doc *node = place.node;
    const char *number = numbers[below(ARRAY_LEN(numbers), seed)];

    switch (below(8, seed)) {
    case 0:
        doc_remove_element(place.parent, node);
        break;
    case 1:
        replace(node, doc_copy(arena, any_place(tree, seed).node));
        break;
    case 2:
        doc_append(place.parent, node->key ? mutated(arena, node->key) : NULL,
                   doc_copy(arena, node));
        break;
    case 3:
    case 4:
        replace(node, doc_new(arena, node->type == DOC_STRING ? DOC_STRING : DOC_NUMBER, number));
        break;
    default:
        if (node->type == DOC_BOOL)
            node->text = str_equal(node->text, "true") ? "false" : "true";
        else if (node->type == DOC_STRING)
            node->text = mutated(arena, node->text);
        else if (node->type == DOC_NUMBER)
            node->text = number;
    }
}

size_t LLVMFuzzerCustomMutator(uint8_t *bytes, size_t length, size_t most, unsigned seed)
{
    SCOPED(tree) struct tree tree = {0};

    if (!below(20, &seed) || !tree_read(&tree, bytes, length))
        return LLVMFuzzerMutate(bytes, length, most);
    for (size_t left = 1 + below(MOST_CHANGES, &seed); left && tree.places.count; left--) {
        change(&tree, &seed);
        tree.places.count = 0;
        gather(&tree, tree.documents);
    }
    return tree_write(&tree, bytes, most);
}

/* Grafts a part of the second onto a parent of the same name in the first. */
size_t LLVMFuzzerCustomCrossOver(const uint8_t *first, size_t first_length, const uint8_t *second,
                                 size_t second_length, uint8_t *out, size_t most, unsigned seed)
{
    SCOPED(tree) struct tree stock = {0}, donor = {0};

    if (!tree_read(&stock, first, first_length) || !tree_read(&donor, second, second_length))
        return 0;

    struct place graft = any_place(&donor, &seed);
    struct doc *copy = doc_copy(&stock.arena, graft.node);

    for (size_t i = 0; i < stock.places.count; i++) {
        struct doc *parent = any_place(&stock, &seed).parent;

        if (parent->type != graft.parent->type || !str_equal(parent->key, graft.parent->key))
            continue;
        if (graft.node->key)
            doc_set(parent, graft.node->key, copy);
        else
            doc_append(parent, NULL, copy);
        return tree_write(&stock, out, most);
    }
    DOC_EACH(document, donor.documents)
        doc_append(stock.documents, NULL, doc_copy(&stock.arena, document));
    return tree_write(&stock, out, most);
}

#include "base/arena.h"

#include <stdio.h>
#include <string.h>

/* ASan knows only of blocks, so it is told which bytes are in use, and a gap follows each use. */
#ifndef __has_feature
#define __has_feature(feature) 0
#endif
/* clang-tidy may be installed without the header. */
#if (defined(__SANITIZE_ADDRESS__) || __has_feature(address_sanitizer)) &&                         \
    __has_include(<sanitizer/asan_interface.h>)
#include <sanitizer/asan_interface.h>
#define GAP_BYTES 8
#else
#define GAP_BYTES 0
#define ASAN_POISON_MEMORY_REGION(start, size) ((void)0)
#define ASAN_UNPOISON_MEMORY_REGION(start, size) ((void)0)
#endif

/* Blocks start small, because most arenas hold one small object, and double up to this size. */
enum {
    FIRST_BLOCK_BYTES = 256,
    LARGEST_BLOCK_BYTES = 64 * 1024
};

struct arena_block {
    struct arena_block *older;
    size_t size;
    _Alignas(max_align_t) char bytes[];
};

static void add_block(struct arena *arena, size_t size)
{
    struct arena_block *block = xmalloc(sizeof(*block) + size);

    block->older = arena->newest;
    block->size = arena->left = size;
    arena->newest = block;
    ASAN_POISON_MEMORY_REGION(block->bytes, block->size);
}

void arena_expect(struct arena *arena, size_t size)
{
    if (!arena->newest)
        add_block(arena, LESSER(size, (size_t)LARGEST_BLOCK_BYTES));
}

/* Blocks are used from their end backward. */
static char *take(struct arena *arena, size_t size, size_t alignment)
{
    size_t room = size + GAP_BYTES;

    if (!arena->newest || room > arena->left) {
        size_t usual = arena->newest ? LESSER(2 * arena->newest->size, (size_t)LARGEST_BLOCK_BYTES)
                                     : FIRST_BLOCK_BYTES;

        add_block(arena, GREATER(room, usual));
    }
    arena->left = (arena->left - room) & ~((alignment - 1) | (GAP_BYTES ? GAP_BYTES - 1 : 0));
    ASAN_UNPOISON_MEMORY_REGION(arena->newest->bytes + arena->left, size);
    return arena->newest->bytes + arena->left;
}

void *arena_alloc(struct arena *arena, size_t size)
{
    /* A type's size is a multiple of its alignment. */
    size_t alignment = size % _Alignof(max_align_t) ? sizeof(int64_t) : _Alignof(max_align_t);

    return memset(take(arena, size, alignment), 0, size);
}

char *arena_strndup(struct arena *arena, const char *string, size_t length)
{
    char *copy = memcpy(take(arena, length + 1, 1), string, length);

    copy[length] = '\0';
    return copy;
}

char *arena_strdup(struct arena *arena, const char *string)
{
    return string ? arena_strndup(arena, string, strlen(string)) : NULL;
}

char *arena_vprintf(struct arena *arena, const char *format, va_list arguments)
{
    char brief[256];
    va_list again;

    va_copy(again, arguments);
    size_t size = (size_t)vsnprintf(brief, sizeof(brief), format, again) + 1;
    va_end(again);

    char *string = take(arena, size, 1);

    if (size <= sizeof(brief))
        return memcpy(string, brief, size);
    vsnprintf(string, size, format, arguments);
    return string;
}

char *arena_printf(struct arena *arena, const char *format, ...)
{
    va_list arguments;

    va_start(arguments, format);
    char *string = arena_vprintf(arena, format, arguments);
    va_end(arguments);
    return string;
}

void arena_absorb(struct arena *arena, struct arena *other)
{
    struct arena_block **end = &other->newest;

    if (!*end)
        return;
    while (*end)
        end = &(*end)->older;
    *end = arena->newest;
    *arena = *other;
    *other = (struct arena){0};
}

void arena_release(struct arena *arena)
{
    for (struct arena_block *block = arena->newest, *older; block; block = older) {
        older = block->older;
        free(block);
    }
    *arena = (struct arena){0};
}

void *arena_join(struct arena *arena, const void *a, size_t a_count, const void *b, size_t b_count,
                 size_t size)
{
    char *both = arena_alloc(arena, (a_count + b_count) * size);

    if (a_count)
        memcpy(both, a, a_count * size);
    if (b_count)
        memcpy(both + a_count * size, b, b_count * size);
    return both;
}

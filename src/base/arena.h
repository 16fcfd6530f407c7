/* arena.h - memory that is freed all at once. A zeroed arena is empty. */
#pragma once

#include "base/mem.h"

#include <stdarg.h>

struct arena {
    struct arena_block *newest;
    size_t left; /* bytes unused in the newest block */
};

/* Zeroed, and aligned for any type of that size. */
__attribute__((returns_nonnull)) void *arena_alloc(struct arena *arena, size_t size);
char *arena_strndup(struct arena *arena, const char *string, size_t length);
/* NULL stays NULL. */
char *arena_strdup(struct arena *arena, const char *string);
PRINTF_LIKE(2, 3) char *arena_printf(struct arena *arena, const char *format, ...);
PRINTF_LIKE(2, 0) char *arena_vprintf(struct arena *arena, const char *format, va_list arguments);
/* The items of `a` and then those of `b`, each of that size. */
void *arena_join(struct arena *arena, const void *a, size_t a_count, const void *b, size_t b_count,
                 size_t size);
/* For an empty arena that will take about so much: spares it the small blocks. */
void arena_expect(struct arena *arena, size_t size);
/* Takes over all that `other` holds, and leaves it empty. */
void arena_absorb(struct arena *arena, struct arena *other);
/* Frees everything. The arena stays usable. */
void arena_release(struct arena *arena);

#define ARENA_NEW(arena, type, count) ((type *)arena_alloc(arena, (count) * sizeof(type)))

/* mem.h - allocation that aborts when memory runs out, and cleanup tied to scope. */
#pragma once

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>
#include <stdlib.h>

#define ARRAY_LEN(array) (sizeof(array) / sizeof((array)[0]))
#define CONTAINER_OF(pointer, type, member)                                                        \
    ((type *)(void *)((char *)(pointer)-offsetof(type, member)))
#define PRINTF_LIKE(format_at, first_at) __attribute__((format(printf, format_at, first_at)))
#define LESSER(a, b) ((a) < (b) ? (a) : (b))
#define GREATER(a, b) ((a) > (b) ? (a) : (b))
/* -1, 0 or 1, for comparison functions. */
#define COMPARE(a, b) (((a) > (b)) - ((a) < (b)))

/* `AUTO(x) struct x *p` calls x_free(p) at the end of the scope, given DEFINE_AUTO(x). */
#define AUTO(name) __attribute__((cleanup(name##_auto_free)))
#define DEFINE_AUTO(name)                                                                          \
    static inline void name##_auto_free(struct name **pointer)                                     \
    {                                                                                              \
        name##_free(*pointer);                                                                     \
    }
/* `SCOPED(x) struct x value` calls x_release(&value) at the end of the scope. */
#define SCOPED(name) __attribute__((cleanup(name##_release)))
#define AUTO_FREE __attribute__((cleanup(mem_auto_free)))
#define STEAL(pointer)                                                                             \
    __extension__({                                                                                \
        __typeof__(pointer) stolen_ = (pointer);                                                   \
        (pointer) = NULL;                                                                          \
        stolen_;                                                                                   \
    })
#define NEW(type) ((type *)xcalloc(1, sizeof(type)))

static inline void mem_auto_free(void *pointer)
{
    free(*(void **)pointer);
}

__attribute__((returns_nonnull)) void *xmalloc(size_t size);
__attribute__((returns_nonnull)) void *xcalloc(size_t count, size_t size);
__attribute__((returns_nonnull)) void *xreallocarray(void *memory, size_t count, size_t size);
/* NULL stays NULL. */
char *xstrdup(const char *string);
/* Frees *slot and stores a copy of `string`, which may be NULL or *slot itself. */
void xstrset(char **slot, const char *string);

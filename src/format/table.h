/* table.h - aligned columns for a terminal. Cells cannot carry control codes. */
#pragma once

#include "base/arena.h"
#include "base/text.h"
#include "base/vec.h"

/* Each is its number in a terminal's escape sequence. */
enum tint {
    TINT_NONE,
    TINT_BOLD,
    TINT_RED = 31,
    TINT_GREEN,
    TINT_YELLOW
};

struct cell {
    const char *text;
    enum tint tint;
};

struct table {
    const char *alignment; /* a letter for each column: 'l' or 'r' */
    struct arena arena;
    VEC(struct cell) cells;
};

/* Adds the next cell. Rows fill from left to right. */
PRINTF_LIKE(2, 3) void table_cell(struct table *table, const char *format, ...);
/* Colours the last cell. Only for a terminal that wants colour. */
void table_tint(struct table *table, enum tint tint);
/* Adds the cells that tabs separate in `headings`. */
void table_headings(struct table *table, const char *headings);
void table_write(struct text *out, const struct table *table);
void table_release(struct table *table);

/* Adds `message` in indented lines that suit a terminal. */
void paragraph_write(struct text *out, const char *message, int indent);

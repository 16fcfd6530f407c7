#include "format/table.h"

#include "base/unicode.h"

enum {
    COLUMN_GAP = 2,
    LINE_WIDTH = 100
};

void table_cell(struct table *table, const char *format, ...)
{
    SCOPED(text) struct text raw = {0}, safe = {0};
    va_list arguments;

    va_start(arguments, format);
    text_vprintf(&raw, format, arguments);
    va_end(arguments);
    text_add_printable(&safe, text_string(&raw));
    VEC_PUSH(&table->cells, {arena_strdup(&table->arena, text_string(&safe))});
}

void table_tint(struct table *table, enum tint tint)
{
    VEC_LAST(&table->cells).tint = tint;
}

void table_headings(struct table *table, const char *headings)
{
    for (const char *end; *headings; headings = *end ? end + 1 : end) {
        end = strchrnul(headings, '\t');
        table_cell(table, "%.*s", (int)(end - headings), headings);
    }
}

void table_write(struct text *out, const struct table *table)
{
    size_t columns = strlen(table->alignment);
    AUTO_FREE size_t *widths = xcalloc(columns, sizeof(*widths));
    size_t owed = 0; /* spaces are written only before text, so no line ends in them */

    for (size_t i = 0; i < table->cells.count; i++)
        widths[i % columns] = GREATER(widths[i % columns], str_width(table->cells.items[i].text));
    for (size_t i = 0; i < table->cells.count; i++) {
        const char *cell = table->cells.items[i].text;
        enum tint tint = table->cells.items[i].tint;
        size_t column = i % columns, padding = widths[column] - str_width(cell);
        bool right = table->alignment[column] == 'r';

        owed += right ? padding : 0;
        if (*cell) {
            text_printf(out, "%*s", (int)owed, "");
            if (tint)
                text_printf(out, "\033[%dm%s\033[0m", tint, cell);
            else
                text_add(out, cell);
            owed = 0;
        }
        owed += (right ? 0 : padding) + COLUMN_GAP;
        if (column == columns - 1) {
            text_add_char(out, '\n');
            owed = 0;
        }
    }
}

void table_release(struct table *table)
{
    VEC_RELEASE(&table->cells);
    arena_release(&table->arena);
}

void paragraph_write(struct text *out, const char *message, int indent)
{
    SCOPED(text) struct text safe = {0};
    size_t room = (size_t)(LINE_WIDTH - indent);

    text_add_printable(&safe, message);
    for (const char *line = text_string(&safe), *end; *line; line = end + (*end == ' ')) {
        end = strnlen(line, room + 1) > room ? memrchr(line, ' ', room + 1) : strchr(line, '\0');
        if (!end)
            end = strchrnul(line, ' ');
        text_printf(out, "%*s%.*s\n", indent, "", (int)(end - line), line);
    }
}

/* csv.h - tables as spreadsheets save them, and as they can safely open them.
 *
 * The reader takes commas, semicolons or tabs, any line end, UTF-8, UTF-16 with its mark or else
 * Latin-1, and quotes. It drops blank rows and the spaces around a cell. The first row is the
 * header. Errors start with the name and the line. */
#pragma once

#include "base/error.h"
#include "base/text.h"

enum {
    CSV_MAX_BYTES = 256 << 20,
    CSV_MAX_COLUMNS = 256,
    CSV_MAX_CELL_BYTES = 4096,
    CSV_NO_COLUMN = -1
};

struct csv;

/* Reads the header. "-" is standard input. Returns NULL on failure. */
struct csv *csv_open(const char *path, struct error *err);
/* The same from memory. */
struct csv *csv_parse(const char *name, const char *bytes, size_t length, struct error *err);
void csv_free(struct csv *csv);
DEFINE_AUTO(csv)

int csv_column_count(const struct csv *csv);
/* In lower case, with '_' for spaces and hyphens. */
const char *csv_heading(const struct csv *csv, int column);
/* Or CSV_NO_COLUMN. */
int csv_column(const struct csv *csv, const char *heading);

/* Moves to the next row. False at the end, or at a fault, which csv_finish then tells. */
bool csv_next(struct csv *csv);
bool csv_finish(const struct csv *csv, struct error *err);
/* Where the row starts. */
uint32_t csv_line(const struct csv *csv);
/* Empty for CSV_NO_COLUMN and past the end of a short row. Valid until the next row. */
const char *csv_cell(const struct csv *csv, int column);
/* The same with a decimal comma made a point. In a file with commas between its cells, "1,500"
 * could be either number, and is left as it is. */
const char *csv_number(struct csv *csv, int column);
/* Puts the name, the line and the column before the message. Returns false. */
bool csv_blame(const struct csv *csv, int column, struct error *err);

/* Zeroed but for `out`, it is at the start of a row. */
struct csv_writer {
    struct text *out;
    bool in_row;
};

/* Text that a spreadsheet would run as a formula gets an apostrophe before it, which the reader
 * takes off again. Control characters are spelled out. NULL is an empty cell. */
void csv_put_text(struct csv_writer *writer, const char *text);
/* For numbers and times that we spell ourselves: it is written as it is. */
PRINTF_LIKE(2, 3) void csv_put_plain(struct csv_writer *writer, const char *format, ...);
void csv_end_row(struct csv_writer *writer);

#include "format/csv.h"

#include "base/unicode.h"
#include "base/vec.h"
#include "format/documents.h"

#include <ctype.h>

#define DELIMITERS ",;\t"
#define NO_BREAK_SPACE "\xc2\xa0"

struct csv {
    char *name;
    struct text input;
    const char *at;
    char delimiter;
    uint32_t line, row_line;
    VEC(char *) headings;
    struct text cells;  /* those of the row, each with its NUL */
    VEC(size_t) starts; /* in `cells` */
    bool failed;
    struct error fault;
};

static bool is_utf8(const char *string)
{
    while (*string) {
        if (unicode_next(&string) == UNICODE_INVALID)
            return false;
    }
    return true;
}

static void decode_latin1(struct text *text)
{
    SCOPED(text) struct text encoded = *text;

    *text = (struct text){0};
    for (size_t i = 0; i < encoded.length; i++) {
        uint8_t byte = (uint8_t)encoded.bytes[i];

        if (byte >= 0x80)
            text_add_char(text, (char)(0xc0 | byte >> 6));
        text_add_char(text, (char)(byte >= 0x80 ? 0x80 | (byte & 0x3f) : byte));
    }
}

static size_t space_length(const struct csv *csv, const char *at)
{
    if (*at == ' ' || (*at == '\t' && csv->delimiter != '\t'))
        return 1;
    return str_starts(at, NO_BREAK_SPACE) ? strlen(NO_BREAK_SPACE) : 0;
}

static const char *skip_spaces(const struct csv *csv, const char *at)
{
    while (space_length(csv, at))
        at += space_length(csv, at);
    return at;
}

static bool ends_line(const char *at)
{
    return *at == '\n' || (*at == '\r' && at[1 + strspn(at + 1, "\r")] != '\n');
}

static bool ends_cell(const struct csv *csv)
{
    return !*csv->at || *csv->at == csv->delimiter || *csv->at == '\r' || *csv->at == '\n';
}

/* Whether a spreadsheet would run it, were it not for any apostrophes at its start. */
static bool is_formula(const char *text)
{
    text += strspn(text, "' ");
    return *text && strchr("=+-@", *text);
}

static void trim_cell(struct csv *csv, size_t start)
{
    char *cell = csv->cells.bytes + start;
    const char *first = skip_spaces(csv, cell), *end = first;

    first += *first == '\'' && is_formula(first);
    for (const char *at = first; *at; at = skip_spaces(csv, at))
        end = ++at;
    memmove(cell, first, (size_t)(end - first));
    cell[end - first] = '\0';
    csv->cells.length = start + (size_t)(end - first) + 1;
}

static bool read_quoted(struct csv *csv, size_t limit)
{
    for (csv->at++; *csv->at != '"' || *++csv->at == '"'; csv->at++) {
        if (!*csv->at || csv->cells.length > limit)
            return error_set(&csv->fault, "its quote is not closed within %d bytes",
                             CSV_MAX_CELL_BYTES);
        csv->line += ends_line(csv->at);
        text_add_char(&csv->cells, *csv->at);
    }
    csv->at = skip_spaces(csv, csv->at);
    return ends_cell(csv) || error_set(&csv->fault, "there is text after its closing quote");
}

static bool read_cell(struct csv *csv)
{
    size_t start = csv->cells.length, limit = start + CSV_MAX_CELL_BYTES;

    VEC_PUSH(&csv->starts, start);
    if (csv->starts.count > CSV_MAX_COLUMNS)
        return error_set(&csv->fault, "it is past the limit of %d columns", CSV_MAX_COLUMNS);
    csv->at = skip_spaces(csv, csv->at);
    if (*csv->at == '"' && !read_quoted(csv, limit))
        return false;
    while (!ends_cell(csv) && csv->cells.length <= limit)
        text_add_char(&csv->cells, *csv->at++);
    if (csv->cells.length > limit)
        return error_set(&csv->fault, "it is longer than the limit of %d bytes",
                         CSV_MAX_CELL_BYTES);
    text_add_char(&csv->cells, '\0');
    trim_cell(csv, start);
    if (csv->headings.count && csv->starts.count > csv->headings.count && csv->cells.bytes[start])
        return error_set(&csv->fault, "the header has only %u columns", csv->headings.count);
    return true;
}

static void skip_line_end(struct csv *csv)
{
    const char *after = csv->at + strspn(csv->at, "\r");

    csv->at = *after == '\n' ? after + 1 : after;
    csv->line += *after == '\n' || after[-1] == '\r';
}

static bool read_row(struct csv *csv)
{
    csv->cells.length = csv->starts.count = 0;
    csv->row_line = csv->line;
    for (;; csv->at++) {
        if (!read_cell(csv))
            return csv_blame(csv, (int)csv->starts.count - 1, &csv->fault);
        if (*csv->at != csv->delimiter)
            break;
    }
    skip_line_end(csv);
    return true;
}

/* Files that were joined with `cat` have their header more than once. */
static bool repeats_header(const struct csv *csv)
{
    for (int column = 0; column < csv_column_count(csv); column++) {
        if (strcasecmp(csv_cell(csv, column), csv_heading(csv, column)) != 0)
            return false;
    }
    return csv->headings.count > 1;
}

bool csv_next(struct csv *csv)
{
    while (*csv->at && !csv->failed) {
        csv->failed = !read_row(csv);
        if (!csv->failed && csv->cells.length > csv->starts.count && !repeats_header(csv))
            return true;
    }
    return false;
}

bool csv_finish(const struct csv *csv, struct error *err)
{
    if (csv->failed)
        *err = csv->fault;
    return !csv->failed;
}

/* Excel's line "sep=;" says it. Otherwise it is the commonest in the header. */
static void choose_delimiter(struct csv *csv)
{
    const char *header = csv->at + strspn(csv->at, DELIMITERS " \"\r\n");
    size_t length = strcspn(header, "\r\n"), most = 0;

    csv->delimiter = ',';
    if (strncasecmp(header, "sep=", 4) == 0 && length > 4) {
        csv->delimiter = header[4];
        csv->at = header + length;
        return;
    }
    for (const char *delimiter = DELIMITERS; *delimiter; delimiter++) {
        size_t count = 0;

        for (size_t i = 0; i < length; i++)
            count += header[i] == *delimiter;
        if (count > most)
            csv->delimiter = *delimiter;
        most = GREATER(most, count);
    }
}

static bool read_header(struct csv *csv, struct error *err)
{
    if (!csv_next(csv))
        return csv_finish(csv, err) && error_set(err, "%s: it has no header", csv->name);
    for (int column = 0; column < (int)csv->starts.count; column++) {
        char *heading = xstrdup(csv_cell(csv, column));

        for (char *at = heading; *at; at++)
            *at = (char)(*at == ' ' || *at == '-' ? '_' : tolower((unsigned char)*at));
        VEC_PUSH(&csv->headings, heading);
        if (*heading && csv_column(csv, heading) != column) {
            error_set(err, "the header has it twice");
            return csv_blame(csv, column, err);
        }
    }
    return true;
}

static bool start(struct csv *csv, struct error *err)
{
    if (!file_decode(csv->name, &csv->input, err))
        return false;
    if (strlen(text_string(&csv->input)) != csv->input.length)
        return error_set(err, "%s: it is not text; save it as CSV in UTF-8", csv->name);
    if (!is_utf8(text_string(&csv->input)))
        decode_latin1(&csv->input);
    csv->at = text_string(&csv->input);
    csv->line = 1;
    choose_delimiter(csv);
    return read_header(csv, err);
}

struct csv *csv_open(const char *path, struct error *err)
{
    AUTO(csv) struct csv *csv = NEW(struct csv);

    csv->name = xstrdup(file_display_name(path));
    return file_read(path, CSV_MAX_BYTES, &csv->input, err) && start(csv, err) ? STEAL(csv) : NULL;
}

struct csv *csv_parse(const char *name, const char *bytes, size_t length, struct error *err)
{
    AUTO(csv) struct csv *csv = NEW(struct csv);

    csv->name = xstrdup(name);
    text_add_bytes(&csv->input, bytes, length);
    return start(csv, err) ? STEAL(csv) : NULL;
}

void csv_free(struct csv *csv)
{
    if (!csv)
        return;
    VEC_EACH(heading, &csv->headings)
        free(*heading);
    VEC_RELEASE(&csv->headings);
    VEC_RELEASE(&csv->starts);
    text_release(&csv->cells);
    text_release(&csv->input);
    free(csv->name);
    free(csv);
}

int csv_column_count(const struct csv *csv)
{
    return (int)csv->headings.count;
}

const char *csv_heading(const struct csv *csv, int column)
{
    return column >= 0 && column < csv_column_count(csv) ? csv->headings.items[column] : "";
}

int csv_column(const struct csv *csv, const char *heading)
{
    for (int column = 0; column < csv_column_count(csv); column++) {
        if (str_equal(csv_heading(csv, column), heading))
            return column;
    }
    return CSV_NO_COLUMN;
}

uint32_t csv_line(const struct csv *csv)
{
    return csv->row_line;
}

const char *csv_cell(const struct csv *csv, int column)
{
    bool present = column >= 0 && column < (int)csv->starts.count;

    return present ? csv->cells.bytes + csv->starts.items[column] : "";
}

const char *csv_number(struct csv *csv, int column)
{
    const char *cell = csv_cell(csv, column);
    size_t whole = strspn(cell, "0123456789");

    if (cell[whole] != ',' || strpbrk(cell + whole + 1, ",."))
        return cell;
    if (csv->delimiter != ',' || *cell == '0' || strspn(cell + whole + 1, "0123456789") != 3)
        csv->cells.bytes[csv->starts.items[column] + whole] = '.';
    return cell;
}

bool csv_blame(const struct csv *csv, int column, struct error *err)
{
    const char *heading = csv_heading(csv, column);

    if (column == CSV_NO_COLUMN)
        return error_wrap(err, "%s:%u", csv->name, csv->row_line);
    if (!*heading)
        return error_wrap(err, "%s:%u: column %d", csv->name, csv->row_line, column + 1);
    return error_wrap(err, "%s:%u: column %d (%.64s)", csv->name, csv->row_line, column + 1,
                      heading);
}

static void start_cell(struct csv_writer *writer)
{
    if (writer->in_row)
        text_add_char(writer->out, ',');
    writer->in_row = true;
}

void csv_put_text(struct csv_writer *writer, const char *text)
{
    SCOPED(text) struct text safe = {0};

    text = str_or(text, "");
    text_add(&safe, is_formula(text) ? "'" : "");
    text_add_printable(&safe, text);
    text = text_string(&safe);

    const char *quote = strpbrk(text, DELIMITERS "\" ") ? "\"" : "";

    start_cell(writer);
    text_add(writer->out, quote);
    for (; *text; text++) {
        /* A spreadsheet that splits at semicolons ignores quotes that began within its cell. */
        bool exposed = *text == ';' && is_formula(text + 1 + strspn(text + 1, "\""));

        text_add_char(writer->out, *text);
        text_add(writer->out, *text == '"' ? "\"" : exposed ? "'" : "");
    }
    text_add(writer->out, quote);
}

void csv_put_plain(struct csv_writer *writer, const char *format, ...)
{
    va_list arguments;

    start_cell(writer);
    va_start(arguments, format);
    text_vprintf(writer->out, format, arguments);
    va_end(arguments);
}

void csv_end_row(struct csv_writer *writer)
{
    text_add_char(writer->out, '\n');
    writer->in_row = false;
}

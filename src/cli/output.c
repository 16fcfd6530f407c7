#include "cli/command.h"
#include "format/json.h"
#include "format/yaml_write.h"

#include <errno.h>
#include <stdio.h>

bool print_text(const struct text *text, struct error *err)
{
    return (fwrite(text_string(text), 1, text->length, stdout) == text->length &&
            fflush(stdout) == 0) ||
           error_set(err, "cannot write the output: %s", strerror(errno));
}

PRINTF_LIKE(2, 0) static void add_line(struct text *out, const char *format, va_list values)
{
    SCOPED(text) struct text raw = {0};

    text_vprintf(&raw, format, values);
    text_add_printable(out, text_string(&raw));
    text_add_char(out, '\n');
}

bool print_line(struct error *err, const char *format, ...)
{
    SCOPED(text) struct text line = {0};
    va_list values;

    va_start(values, format);
    add_line(&line, format, values);
    va_end(values);
    return print_text(&line, err);
}

void print_remark(const struct arguments *arguments, const char *format, ...)
{
    SCOPED(text) struct text line = {0};
    va_list values;

    va_start(values, format);
    add_line(&line, format, values);
    va_end(values);
    fprintf(stderr, "%s: %s", arguments->program, line.bytes);
}

bool print_document(const struct doc *document, const char *format, struct error *err)
{
    SCOPED(text) struct text out = {0};

    if (!str_equal(format, "yaml"))
        json_write_indented(&out, document);
    else if (!yaml_write(&out, document, err))
        return false;
    return print_text(&out, err);
}

#include "format/documents.h"

#include "format/json.h"
#include "format/yaml_read.h"

#include <errno.h>
#include <stdio.h>
#include <sys/stat.h>

static const char utf8_mark[] = "\xef\xbb\xbf";

static void add_utf8(struct text *out, uint32_t point)
{
    static const uint8_t leads[] = {0x00, 0xc0, 0xe0, 0xf0};
    int more = point < 0x80 ? 0 : point < 0x800 ? 1 : point < 0x10000 ? 2 : 3;

    text_add_char(out, (char)(leads[more] | point >> (6 * more)));
    while (more--)
        text_add_char(out, (char)(0x80 | (point >> (6 * more) & 0x3f)));
}

static bool decode_utf16(const uint8_t *bytes, size_t length, struct text *out)
{
    size_t high = bytes[0] == 0xff;
    uint32_t lead = 0;

    for (size_t i = 2; i + 1 < length; i += 2) {
        uint32_t unit = (uint32_t)bytes[i + high] << 8 | bytes[i + 1 - high];

        if ((lead != 0) != (unit >= 0xdc00 && unit <= 0xdfff))
            return false;
        if (unit >= 0xd800 && unit <= 0xdbff) {
            lead = unit;
            continue;
        }
        add_utf8(out, lead ? 0x10000 + ((lead - 0xd800) << 10) + (unit - 0xdc00) : unit);
        lead = 0;
    }
    return !lead && length % 2 == 0;
}

/* Drops byte order marks that start a line, as in concatenated files, and a final Ctrl-Z. */
static void drop_marks(struct text *text)
{
    size_t kept = 0;

    for (size_t i = 0; i < text->length; i++) {
        bool line_start = kept == 0 || text->bytes[kept - 1] == '\n';

        if (line_start && str_starts(text->bytes + i, utf8_mark))
            i += strlen(utf8_mark) - 1;
        else
            text->bytes[kept++] = text->bytes[i];
    }
    text->length = kept - (kept && text->bytes[kept - 1] == '\x1a');
    text->bytes[text->length] = '\0';
}

static uint32_t count_lines(const char *bytes, size_t length)
{
    uint32_t lines = 0;

    for (size_t i = 0; i < length; i++)
        lines += bytes[i] == '\n';
    return lines;
}

/* JSON values one after another are not YAML, so they are taken first. Whatever follows them is
 * left to the YAML reader: like kubectl's it forgives more, and its errors have lines. */
static bool parse_text(struct arena *arena, const char *at, size_t left, struct doc *documents,
                       uint32_t *line, struct error *err)
{
    AUTO(json_reader) struct json_reader *reader = json_reader_new();

    for (size_t length; (length = json_value_length(at, left)); at += length, left -= length) {
        struct doc *document = json_read_numbered(reader, arena, at, length, *line, err);

        if (document)
            doc_append(documents, NULL, document);
        else
            break;
        *line += count_lines(at, length);
    }
    return strspn(at, " \t\r\n") == left || yaml_read(arena, at, left, documents, line, err);
}

bool file_decode(const char *name, struct text *text, struct error *err)
{
    if (str_starts(text->bytes, "\xff\xfe") || str_starts(text->bytes, "\xfe\xff")) {
        SCOPED(text) struct text encoded = *text;

        *text = (struct text){0};
        if (!decode_utf16((const uint8_t *)encoded.bytes, encoded.length, text))
            return error_set(err, "%s:%u: malformed UTF-16", name,
                             1 + count_lines(text->bytes, text->length));
    }
    if (text->length)
        drop_marks(text);
    return true;
}

/* Parses `text`, which it may change. */
static struct doc *parse(struct arena *arena, const char *name, struct text *text,
                         struct error *err)
{
    struct doc *documents = doc_new(arena, DOC_ARRAY, NULL);
    uint32_t line = 1;

    if (!file_decode(name, text, err))
        return NULL;
    if (!text->length)
        return documents;
    if (!parse_text(arena, text->bytes, text->length, documents, &line, err)) {
        error_wrap(err, "%s:%u", name, line);
        return NULL;
    }
    return documents;
}

struct doc *documents_parse(struct arena *arena, const char *name, const char *bytes, size_t length,
                            struct error *err)
{
    SCOPED(text) struct text text = {0};

    text_add_bytes(&text, bytes, length);
    return parse(arena, name, &text, err);
}

static bool read_stream(FILE *file, size_t max_bytes, struct text *out, struct error *err)
{
    char block[65536];
    struct stat status;
    size_t length, read = 0;
    bool too_large = fstat(fileno(file), &status) == 0 && (size_t)status.st_size > max_bytes;

    while (!too_large && (length = fread(block, 1, sizeof(block), file))) {
        text_add_bytes(out, block, length);
        too_large = (read += length) > max_bytes;
    }
    if (too_large)
        return error_set(err, "it is larger than the limit of %zu MiB", max_bytes >> 20);
    return !ferror(file) || error_set(err, "%s", strerror(errno));
}

bool file_read(const char *path, size_t max_bytes, struct text *out, struct error *err)
{
    FILE *file = str_equal(path, "-") ? stdin : fopen(path, "rbe");
    bool ok = file ? read_stream(file, max_bytes, out, err) : error_set(err, "%s", strerror(errno));

    if (file && file != stdin)
        fclose(file);
    return ok || error_wrap(err, "cannot read %s", file_display_name(path));
}

struct doc *documents_load(struct arena *arena, const char *path, struct error *err)
{
    SCOPED(text) struct text text = {0};

    if (!file_read(path, DOCUMENTS_MAX_BYTES, &text, err))
        return NULL;
    return parse(arena, file_display_name(path), &text, err);
}

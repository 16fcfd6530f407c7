#include "format/json.h"

#include "base/unicode.h"

void json_write_string(struct text *out, const char *string)
{
    text_add_char(out, '"');
    for (;;) {
        const char *plain = string;

        while ((unsigned char)*string >= 0x20 && (unsigned char)*string < 0x7f && *string != '"' &&
               *string != '\\')
            string++;
        text_add_bytes(out, plain, (size_t)(string - plain));
        if (!*string)
            break;

        const char *start = string;
        uint32_t code = unicode_next(&string);

        if (code == '"' || code == '\\')
            text_printf(out, "\\%c", *start);
        else if (unicode_is_control(code))
            text_printf(out, "\\u%04x", code);
        else
            text_add_bytes(out, start, (size_t)(string - start));
    }
    text_add_char(out, '"');
}

void json_write(struct text *out, const struct doc *doc)
{
    if (!doc || doc->type == DOC_NULL) {
        text_add(out, "null");
    } else if (doc->type == DOC_STRING) {
        json_write_string(out, doc->text);
    } else if (doc->type == DOC_BOOL || doc->type == DOC_NUMBER) {
        text_add(out, doc->text);
    } else {
        text_add_char(out, doc->type == DOC_ARRAY ? '[' : '{');
        DOC_EACH(child, doc) {
            if (doc->type == DOC_OBJECT) {
                json_write_string(out, child->key);
                text_add_char(out, ':');
            }
            json_write(out, child);
            if (child->next)
                text_add_char(out, ',');
        }
        text_add_char(out, doc->type == DOC_ARRAY ? ']' : '}');
    }
}

static void write_indented(struct text *out, const struct doc *doc, int indent)
{
    if (!doc_first(doc)) {
        json_write(out, doc);
        return;
    }
    text_add(out, doc->type == DOC_ARRAY ? "[\n" : "{\n");
    DOC_EACH(child, doc) {
        text_printf(out, "%*s", indent + 2, "");
        if (doc->type == DOC_OBJECT) {
            json_write_string(out, child->key);
            text_add(out, ": ");
        }
        write_indented(out, child, indent + 2);
        text_add(out, child->next ? ",\n" : "\n");
    }
    text_printf(out, "%*s%c", indent, "", doc->type == DOC_ARRAY ? ']' : '}');
}

void json_write_indented(struct text *out, const struct doc *doc)
{
    write_indented(out, doc, 0);
    text_add_char(out, '\n');
}

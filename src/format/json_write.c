#include "format/json.h"

void json_write_string(struct text *out, const char *string)
{
    text_add_char(out, '"');
    for (;; string++) {
        const char *plain = string;

        while ((unsigned char)*string >= 0x20 && *string != '"' && *string != '\\' &&
               *string != 0x7f)
            string++;
        text_add_bytes(out, plain, (size_t)(string - plain));
        if (!*string)
            break;
        if (*string == '"' || *string == '\\')
            text_printf(out, "\\%c", *string);
        else
            text_printf(out, "\\u%04x", (unsigned)*string);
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

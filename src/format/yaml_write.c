#include "format/yaml_write.h"

#include "base/unicode.h"
#include "format/yaml_read.h"

#include <ctype.h>
#include <yaml.h>

static int on_output(void *out, unsigned char *bytes, size_t length)
{
    text_add_bytes(out, bytes, length);
    return 1;
}

/* Whether some reader would take it for more than a string: a number, a date, a truth, a merge. */
static bool looks_typed(const char *string)
{
    SCOPED(arena) struct arena arena = {0};
    struct doc scalar = {.type = DOC_STRING, .text = string};

    yaml_resolve_scalar(&arena, &scalar);
    return scalar.type != DOC_STRING || strchr("+-.<=", *string) ||
           (isdigit((unsigned char)*string) && strpbrk(string, ":-_"));
}

static bool emit_scalar(yaml_emitter_t *emitter, const char *text, bool is_string)
{
    yaml_event_t event;

    return yaml_scalar_event_initialize(&event, NULL, NULL, (yaml_char_t *)text, -1, 1, 1,
                                        is_string && (looks_typed(text) || !str_is_printable(text))
                                            ? YAML_DOUBLE_QUOTED_SCALAR_STYLE
                                            : YAML_ANY_SCALAR_STYLE) &&
           yaml_emitter_emit(emitter, &event);
}

static bool emit_node(yaml_emitter_t *emitter, const struct doc *doc)
{
    yaml_event_t event;

    if (!doc || doc->type == DOC_NULL)
        return emit_scalar(emitter, "null", false);
    if (doc->type < DOC_ARRAY)
        return emit_scalar(emitter, doc->text, doc->type == DOC_STRING);
    if (doc->type == DOC_ARRAY)
        yaml_sequence_start_event_initialize(&event, NULL, NULL, 1, YAML_BLOCK_SEQUENCE_STYLE);
    else
        yaml_mapping_start_event_initialize(&event, NULL, NULL, 1, YAML_BLOCK_MAPPING_STYLE);
    if (!yaml_emitter_emit(emitter, &event))
        return false;
    DOC_EACH(child, doc) {
        if ((doc->type == DOC_OBJECT && !emit_scalar(emitter, child->key, true)) ||
            !emit_node(emitter, child))
            return false;
    }
    if (doc->type == DOC_ARRAY)
        yaml_sequence_end_event_initialize(&event);
    else
        yaml_mapping_end_event_initialize(&event);
    return yaml_emitter_emit(emitter, &event);
}

static bool is_printable(const struct doc *doc)
{
    if (!doc)
        return true;
    if (!str_is_printable(str_or(doc->key, "")) ||
        (doc->type == DOC_STRING && !str_is_printable(doc->text)))
        return false;
    DOC_EACH(child, doc) {
        if (!is_printable(child))
            return false;
    }
    return true;
}

bool yaml_write(struct text *out, const struct doc *doc, struct error *err)
{
    yaml_emitter_t emitter;
    yaml_event_t event;

    if (!yaml_emitter_initialize(&emitter))
        abort(); /* out of memory */
    yaml_emitter_set_output(&emitter, on_output, out);
    yaml_emitter_set_width(&emitter, -1);
    /* libyaml lets marks of direction through, unless it escapes all but ASCII. */
    yaml_emitter_set_unicode(&emitter, is_printable(doc));

    bool written = yaml_emitter_open(&emitter) &&
                   yaml_document_start_event_initialize(&event, NULL, NULL, NULL, 1) &&
                   yaml_emitter_emit(&emitter, &event) && emit_node(&emitter, doc) &&
                   yaml_document_end_event_initialize(&event, 1) &&
                   yaml_emitter_emit(&emitter, &event);

    yaml_emitter_delete(&emitter);
    return written || error_set(err, "cannot write YAML: some text is not UTF-8");
}

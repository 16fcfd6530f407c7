#include "format/yaml_read.h"

#include "base/map.h"
#include "base/text.h"

#include <yaml.h>

struct reader {
    yaml_parser_t parser;
    yaml_event_t event;
    const char *bytes;
    size_t length;
    struct arena *arena;
    struct map anchors;
    size_t aliased_values, aliased_bytes;
    uint32_t first_line, line;
    struct error *err;
};

static struct doc *read_value(struct reader *reader, int depth);

/* Text pasted from a page fails in ways that the parser's own words do not explain. The slip may be
 * on the line before the one that fails. */
static const char *likely_slip(const struct reader *reader, size_t line)
{
    static const struct pair slips[] = {
        {"```", "this is a Markdown code fence; remove it"},
        {"\xc2\xa0", "a no-break space stands here or on the line above; use a plain space"},
        {"// ", "a // comment stands here or on the line above; comments start with #"},
    };
    size_t start = 0, end = 0;

    for (size_t passed = 0; end < reader->length && passed <= line; end++) {
        if (reader->bytes[end] == '\n' && ++passed + 1 == line)
            start = end + 1;
    }
    for (size_t i = 0; i < ARRAY_LEN(slips); i++) {
        if (memmem(reader->bytes + start, end - start, slips[i].key, strlen(slips[i].key)))
            return slips[i].value;
    }
    return NULL;
}

static bool syntax_error(struct reader *reader)
{
    const yaml_parser_t *parser = &reader->parser;
    const char *problem = parser->problem ? parser->problem : "malformed YAML";

    reader->line = reader->first_line;
    if (parser->error == YAML_READER_ERROR) {
        for (size_t i = 0; i < LESSER(parser->problem_offset, reader->length); i++)
            reader->line += reader->bytes[i] == '\n';
        return error_set(reader->err, "%s; the file must be UTF-8 text, or UTF-16 with its mark",
                         problem);
    }
    reader->line += (uint32_t)parser->problem_mark.line;
    if (parser->buffer.pointer && *parser->buffer.pointer == '\t')
        return error_set(reader->err, "a tab cannot indent YAML; use spaces");
    if (likely_slip(reader, parser->problem_mark.line))
        return error_set(reader->err, "%s", likely_slip(reader, parser->problem_mark.line));
    if (parser->context && parser->context_mark.line != parser->problem_mark.line)
        return error_set(reader->err, "%s %s that starts on line %zu", problem, parser->context,
                         reader->first_line + parser->context_mark.line);
    return error_set(reader->err, "%s", problem);
}

static bool advance(struct reader *reader)
{
    yaml_event_delete(&reader->event);
    if (!yaml_parser_parse(&reader->parser, &reader->event))
        return syntax_error(reader);
    reader->line = reader->first_line + (uint32_t)reader->event.start_mark.line;
    return true;
}

static bool within_depth(struct reader *reader, int depth)
{
    return depth <= DOC_MAX_DEPTH ||
           error_set(reader->err, "values are nested more than %d deep", DOC_MAX_DEPTH);
}

/* Copies the nodes, which can have only one parent, and shares their strings. */
static struct doc *expand(struct reader *reader, const struct doc *original, int depth)
{
    struct doc *copy = doc_new(reader->arena, original->type, doc_scalar(original, ""));

    copy->line = reader->line;
    reader->aliased_bytes += strlen(str_or(copy->text, "")) + strlen(str_or(original->key, ""));
    if (++reader->aliased_values > YAML_MAX_ALIASED_VALUES ||
        reader->aliased_bytes > YAML_MAX_ALIASED_BYTES) {
        error_set(reader->err, "aliases expand to more than %d values or %d MiB",
                  YAML_MAX_ALIASED_VALUES, YAML_MAX_ALIASED_BYTES >> 20);
        return NULL;
    }
    if (!within_depth(reader, depth))
        return NULL;
    DOC_EACH(child, original) {
        struct doc *expanded = expand(reader, child, depth + 1);

        if (!expanded)
            return NULL;
        doc_append(copy, child->key, expanded);
    }
    return copy;
}

static struct doc *read_alias(struct reader *reader, int depth)
{
    const char *name = (const char *)reader->event.data.alias.anchor;
    const struct doc *original = map_get(&reader->anchors, name);

    if (!original) {
        error_set(reader->err, "the alias '*%.64s' has no anchor that ends before it", name);
        return NULL;
    }
    return expand(reader, original, depth);
}

static bool read_scalar(struct reader *reader, struct doc *scalar)
{
    const yaml_event_t *event = &reader->event;
    const char *tag = (const char *)event->data.scalar.tag;

    scalar->type = DOC_STRING;
    scalar->text = arena_strndup(reader->arena, (const char *)event->data.scalar.value,
                                 event->data.scalar.length);
    if (strlen(scalar->text) != event->data.scalar.length)
        return error_set(reader->err, "a string holds a NUL character");
    if (tag ? str_equal(tag, YAML_INT_TAG) || str_equal(tag, YAML_FLOAT_TAG) ||
                  str_equal(tag, YAML_BOOL_TAG) || str_equal(tag, YAML_NULL_TAG)
            : event->data.scalar.style == YAML_PLAIN_SCALAR_STYLE)
        yaml_resolve_scalar(reader->arena, scalar);
    return true;
}

static bool read_sequence(struct reader *reader, struct doc *array, int depth)
{
    array->type = DOC_ARRAY;
    while (advance(reader)) {
        if (reader->event.type == YAML_SEQUENCE_END_EVENT)
            return true;

        struct doc *element = read_value(reader, depth + 1);

        if (!element)
            return false;
        doc_append(array, NULL, element);
    }
    return false;
}

static void move_members(struct doc *to, struct doc *from)
{
    for (struct doc *member = from->first, *next; member; member = next) {
        next = member->next;
        doc_append(to, member->key, member);
    }
}

/* Adds what `<<` names to `inherited`, where later members win; so of a list, the first map goes
 * last. It is copied because an anchor may still point at it. */
static bool merge(struct reader *reader, struct doc *inherited, const struct doc *value, int depth)
{
    struct doc *copy = expand(reader, value, depth), *reversed = NULL;

    if (!copy)
        return false;
    for (struct doc *map = copy->type == DOC_ARRAY ? copy->first : copy, *next; map; map = next) {
        if (map->type != DOC_OBJECT)
            return error_set(reader->err, "'<<' needs a map or a list of maps");
        next = map->next;
        map->next = reversed;
        reversed = map;
    }
    for (; reversed; reversed = reversed->next)
        move_members(inherited, reversed);
    return true;
}

static bool read_member(struct reader *reader, struct doc *object, struct doc *inherited, int depth)
{
    bool plain = reader->event.type == YAML_SCALAR_EVENT &&
                 reader->event.data.scalar.style == YAML_PLAIN_SCALAR_STYLE;
    struct doc *key = read_value(reader, depth + 1), *value;

    if (!key)
        return false;
    if (!doc_scalar(key, ""))
        return error_set(reader->err, "a key must be a string, not %s", doc_type_name(key));
    /* Elsewhere the last of repeated keys wins, as in kubectl. Here it would lose an object. */
    if (depth == 1 && str_equal(key->text, "kind") && doc_get(object, "kind"))
        return error_set(reader->err, "'kind' is given twice; is a '---' line missing?");
    if (!advance(reader) || !(value = read_value(reader, depth + 1)))
        return false;
    if (plain && str_equal(key->text, "<<"))
        return merge(reader, inherited, value, depth);
    doc_append(object, key->text, value)->line = key->line;
    return true;
}

static bool read_mapping(struct reader *reader, struct doc *object, int depth)
{
    struct doc own = {.type = DOC_OBJECT};

    object->type = DOC_OBJECT;
    while (advance(reader)) {
        if (reader->event.type == YAML_MAPPING_END_EVENT) {
            move_members(object, &own);
            doc_drop_repeated_keys(object);
            return true;
        }
        if (!read_member(reader, &own, object, depth))
            return false;
    }
    return false;
}

/* Reads the value that starts at the present event, and stops on its last. */
static struct doc *read_value(struct reader *reader, int depth)
{
    const yaml_event_t *event = &reader->event;
    yaml_event_type_t type = event->type;

    if (type == YAML_ALIAS_EVENT)
        return read_alias(reader, depth);

    const yaml_char_t *name = type == YAML_SCALAR_EVENT ? event->data.scalar.anchor
                              : type == YAML_MAPPING_START_EVENT
                                  ? event->data.mapping_start.anchor
                                  : event->data.sequence_start.anchor;
    const char *anchor = arena_strdup(reader->arena, (const char *)name);
    struct doc *value = doc_new(reader->arena, DOC_NULL, NULL);

    value->line = reader->line;
    if (!within_depth(reader, depth) ||
        !(type == YAML_SCALAR_EVENT          ? read_scalar(reader, value)
          : type == YAML_MAPPING_START_EVENT ? read_mapping(reader, value, depth)
                                             : read_sequence(reader, value, depth)))
        return NULL;
    if (anchor)
        map_put(&reader->anchors, anchor, value);
    return value;
}

static bool read_stream(struct reader *reader, struct doc *documents)
{
    while (advance(reader)) {
        if (reader->event.type == YAML_STREAM_END_EVENT)
            return true;
        if (reader->event.type != YAML_DOCUMENT_START_EVENT)
            continue;
        map_release(&reader->anchors);

        struct doc *document = advance(reader) ? read_value(reader, 1) : NULL;

        if (!document)
            return false;
        if (document->type != DOC_NULL)
            doc_append(documents, NULL, document);
    }
    return false;
}

bool yaml_read(struct arena *arena, const char *bytes, size_t length, struct doc *documents,
               uint32_t *line, struct error *err)
{
    struct reader reader = {
        .bytes = bytes, .length = length, .arena = arena, .first_line = *line, .err = err};

    if (!yaml_parser_initialize(&reader.parser))
        abort();
    yaml_parser_set_encoding(&reader.parser, YAML_UTF8_ENCODING);
    yaml_parser_set_input_string(&reader.parser, (const unsigned char *)bytes, length);

    bool ok = read_stream(&reader, documents);

    *line = reader.line;
    map_release(&reader.anchors);
    yaml_event_delete(&reader.event);
    yaml_parser_delete(&reader.parser);
    return ok;
}

#include "dialect/remarks.h"

#include "base/duration.h"
#include "base/map.h"

enum {
    MOST_REMARKS = 50,
    LONGEST_REMARK_BYTES = 600
};

void remark(struct remarks *remarks, enum severity severity, const char *format, ...)
{
    struct text message = {0};
    va_list arguments;

    if (remarks->list.count >= MOST_REMARKS &&
        (severity != SEVERITY_ERROR || remarks_error(remarks)))
        return;
    va_start(arguments, format);
    text_vprintf(&message, format, arguments);
    va_end(arguments);
    text_truncate(&message, LONGEST_REMARK_BYTES);
    VEC_PUSH(&remarks->list, {severity, text_take(&message)});
}

const char *remarks_error(const struct remarks *remarks)
{
    VEC_EACH(entry, &remarks->list) {
        if (entry->severity == SEVERITY_ERROR)
            return entry->message;
    }
    return NULL;
}

uint64_t remarks_hash(const struct remarks *remarks)
{
    uint64_t hash = 0;

    VEC_EACH(entry, &remarks->list)
        hash = hash_string(hash, entry->message);
    return hash;
}

void remarks_release(struct remarks *remarks)
{
    VEC_EACH(entry, &remarks->list)
        free(entry->message);
    VEC_RELEASE(&remarks->list);
}

int64_t text_duration(const char *text, int64_t fallback)
{
    struct error unused;
    int64_t ms;

    if (!text || !duration_parse(text + (*text == '-'), &ms, &unused))
        return fallback;
    return *text == '-' ? 0 : ms;
}

int64_t field_duration(const struct doc *doc, const char *path, int64_t fallback)
{
    return text_duration(doc_scalar(doc, path), fallback);
}

static bool check_type(const struct doc *value, enum field_type type, struct error *err)
{
    static const struct {
        enum doc_type type;
        const char *words;
    } expected[] = {
        [FIELD_STRING] = {DOC_STRING, "a string"},
        [FIELD_BOOL] = {DOC_BOOL, "true or false"},
        [FIELD_INTEGER] = {DOC_NUMBER, "a whole number"},
        [FIELD_NUMBER] = {DOC_NUMBER, "a number"},
        [FIELD_DURATION] = {DOC_STRING, "a duration such as 90s or 1h30m"},
        [FIELD_SIGNED_DURATION] = {DOC_STRING, "a duration such as 90s or -1s"},
        [FIELD_MAP] = {DOC_OBJECT, "a map"},
        [FIELD_LIST] = {DOC_ARRAY, "a list"},
    };
    const char *text = doc_scalar(value, "");
    int64_t number;

    if ((type == FIELD_DURATION || type == FIELD_SIGNED_DURATION) && text)
        return duration_parse(text + (*text == '-'), &number, err);
    if (type == FIELD_ANY || (value->type == expected[type].type &&
                              (type != FIELD_INTEGER || str_to_int64(text, &number))))
        return true;
    if (text) {
        return error_set(err, "expected %s, got %s, '%.64s'", expected[type].words,
                         doc_type_name(value), text);
    }
    return error_set(err, "expected %s, got %s", expected[type].words, doc_type_name(value));
}

static void remark_unknown(struct remarks *remarks, const char *path, const char *key,
                           const struct field *fields)
{
    while (fields->name && !str_resembles(fields->name, key))
        fields++;
    if (fields->name) {
        remark(remarks, SEVERITY_WARNING, "%s is unknown and ignored; did you mean '%s'?", path,
               fields->name);
    } else {
        remark(remarks, SEVERITY_WARNING, "%s is unknown and ignored", path);
    }
}

static bool is_among(const char *word, const char *choices)
{
    AUTO_FREE char *all = str_printf(", %s,", choices), *one = str_printf(" %s,", word);

    return !strchr(word, ',') && strstr(all, one);
}

static void check_members(struct remarks *remarks, const struct doc *value, const char *path,
                          const struct field *fields)
{
    size_t index = 0;

    if (value->type != DOC_ARRAY) {
        remarks_check_fields(remarks, value, path, fields);
        return;
    }
    DOC_EACH(element, value) {
        AUTO_FREE char *at = str_printf("%s[%zu]", path, index++);

        remarks_check_fields(remarks, element, at, fields);
    }
}

void remarks_check_fields(struct remarks *remarks, const struct doc *object, const char *path,
                          const struct field *fields)
{
    struct error err;

    if (object && !check_type(object, FIELD_MAP, &err)) {
        remark(remarks, SEVERITY_ERROR, "%s%s%s", path, *path ? ": " : "", err.message);
        return;
    }
    DOC_EACH(member, object) {
        AUTO_FREE char *at = str_printf("%s%s%.100s", path, *path ? "." : "", member->key);
        const struct field *field = fields;

        while (field->name && !str_equal(field->name, member->key))
            field++;
        if (member->type == DOC_NULL)
            continue;
        if (!field->name) {
            remark_unknown(remarks, at, member->key, fields);
        } else if (!check_type(member, field->type, &err)) {
            remark(remarks, SEVERITY_ERROR, "%s: %s", at, err.message);
        } else if (field->choices && !is_among(member->text, field->choices)) {
            remark(remarks, SEVERITY_ERROR, "%s: expected one of %s, got '%.64s'", at,
                   field->choices, member->text);
        } else {
            if (field->without_effect)
                remark(remarks, SEVERITY_NOTE, "%s is ignored: %s", at, field->without_effect);
            else if (field->type == FIELD_DURATION && str_starts(doc_scalar(member, ""), "-"))
                remark(remarks, SEVERITY_WARNING, "%s is negative, and counts as 0", at);
            if (field->members)
                check_members(remarks, member, at, field->members);
        }
    }
}

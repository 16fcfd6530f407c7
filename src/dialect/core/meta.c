#include "dialect/core/meta.h"

#include "base/timestamp.h"

struct doc *meta_owner_reference(const struct doc *object)
{
    const struct doc *references = doc_at(object, "metadata.ownerReferences");

    DOC_EACH(reference, references) {
        if (doc_bool(reference, "controller", false))
            return reference;
    }
    return doc_first(references);
}

static struct pairs *read_owner(const struct doc *reference)
{
    struct pair fields[] = {{"apiVersion"}, {"kind"}, {"name"}, {"uid"}};

    for (size_t i = 0; i < ARRAY_LEN(fields); i++)
        fields[i].value = str_or(doc_string(reference, fields[i].key), "");
    return reference ? pairs_new(fields, ARRAY_LEN(fields)) : NULL;
}

int64_t meta_age(const struct doc *object)
{
    int64_t ns;

    return timestamp_parse(doc_string(object, "metadata.creationTimestamp"), &ns) ? ns : 0;
}

bool meta_read(struct meta *meta, const struct doc *object)
{
    const struct doc *metadata = doc_get(object, "metadata");
    SCOPED(meta) struct meta old = *meta;

    *meta = (struct meta){
        .labels = doc_pairs(doc_get(metadata, "labels"), NULL),
        /* That one is a copy of the whole object. */
        .annotations = doc_pairs(doc_get(metadata, "annotations"),
                                 "kubectl.kubernetes.io/last-applied-configuration"),
        .owner = read_owner(meta_owner_reference(object)),
        .age = meta_age(object),
        .deleting = doc_get(metadata, "deletionTimestamp") != NULL,
    };
    return !pairs_equal(old.labels, meta->labels) ||
           !pairs_equal(old.annotations, meta->annotations) ||
           !pairs_equal(old.owner, meta->owner) || old.age != meta->age ||
           old.deleting != meta->deleting;
}

void meta_release(struct meta *meta)
{
    free(meta->labels);
    free(meta->annotations);
    free(meta->owner);
    *meta = (struct meta){0};
}

static bool is_word(const char *text, size_t length, size_t most, const char *letters,
                    const char *inner)
{
    for (size_t i = 0; i < length; i++) {
        if (!strchr(letters, text[i]) && (i == 0 || i == length - 1 || !strchr(inner, text[i])))
            return false;
    }
    return length > 0 && length <= most;
}

bool meta_is_label(const char *text, const char *letters, const char *inner)
{
    return is_word(text, strlen(text), LONGEST_LABEL_BYTES, letters, inner);
}

bool meta_is_label_value(const char *text)
{
    return meta_is_label(text, LETTERS_AND_DIGITS, "-_.");
}

bool meta_is_label_key(const char *text)
{
    const char *slash = strchr(text, '/');

    return meta_is_label_value(slash ? slash + 1 : text) &&
           (!slash || is_word(text, (size_t)(slash - text), LONGEST_DOMAIN_BYTES,
                              LOWER_CASE_AND_DIGITS, "-."));
}

const char *meta_label(const struct doc *object, const char *key)
{
    return doc_scalar(doc_get(doc_at(object, "metadata.labels"), key), "");
}

const char *meta_annotation(const struct doc *object, const char *key)
{
    return doc_scalar(doc_get(doc_at(object, "metadata.annotations"), key), "");
}

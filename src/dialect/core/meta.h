/* meta.h - what allot keeps of an object's labels, annotations and owner. */
#pragma once

#include "format/doc.h"

/* A zeroed meta is empty. */
#define LOWER_CASE_AND_DIGITS "abcdefghijklmnopqrstuvwxyz0123456789"
#define LETTERS_AND_DIGITS LOWER_CASE_AND_DIGITS "ABCDEFGHIJKLMNOPQRSTUVWXYZ"

enum {
    LONGEST_LABEL_BYTES = 63,
    LONGEST_DOMAIN_BYTES = 253
};

struct meta {
    struct pairs *labels, *annotations;
    struct pairs *owner; /* apiVersion, kind, name and uid of its controller; NULL if it has none */
    int64_t age;         /* its creation time */
    bool deleting;
};

/* Replaces *meta, and returns whether that changed it. */
bool meta_read(struct meta *meta, const struct doc *object);
void meta_release(struct meta *meta);

/* The object's controller or, failing that, its first owner. */
struct doc *meta_owner_reference(const struct doc *object);
int64_t meta_age(const struct doc *object);
/* Of 1 to 63 `letters`, with any of `inner` between them. */
bool meta_is_label(const char *text, const char *letters, const char *inner);
bool meta_is_label_key(const char *text);
bool meta_is_label_value(const char *text);
/* Straight from a document. NULL if absent. */
const char *meta_label(const struct doc *object, const char *key);
const char *meta_annotation(const struct doc *object, const char *key);

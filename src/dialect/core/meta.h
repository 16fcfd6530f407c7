/* meta.h - what allot keeps of an object's labels, annotations and owner. */
#pragma once

#include "format/doc.h"

/* A zeroed meta is empty. */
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
/* Straight from a document. NULL if absent. */
const char *meta_label(const struct doc *object, const char *key);
const char *meta_annotation(const struct doc *object, const char *key);

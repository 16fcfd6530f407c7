/* restriction.h - whose work a queue takes, and of what priority at most. Annotations say it, so
 * that it reads the same on every kind of queue and needs no field in anyone's schema. */
#pragma once

#include "dialect/remarks.h"

#define NAMESPACES_ANNOTATION "allot.scheduler/namespaces"
#define MAX_PRIORITY_ANNOTATION "allot.scheduler/max-priority"

/* Borrows from the queue. Each is NULL if it is not restricted. */
struct restriction {
    const char *namespaces;   /* names between commas or spaces; one may end in '*' */
    const char *max_priority; /* a number, or the name of a class */
};

struct restriction restriction_of(const struct doc *queue);
/* A malformed one is an error, so that a slip opens no queue to all. */
void restriction_check(const struct doc *queue, struct remarks *remarks);
uint64_t restriction_hash(const struct doc *queue);
bool restriction_admits_namespace(const struct restriction *restriction, const char *namespace);

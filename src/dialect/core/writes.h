/* writes.h - the bodies of Bindings, conditions and Events. Strings are borrowed. */
#pragma once

#include "format/doc.h"

/* Names one object. */
struct reference {
    const char *api_version, *kind, *namespace, *name, *uid;
};

struct condition {
    const char *type;
    bool holds;
    const char *reason, *message;
};

const char *write_time(struct arena *arena, int64_t ms, int digits);
/* Adds apiVersion, kind and metadata, and returns the metadata. */
struct doc *write_header(struct arena *arena, struct doc *object, const struct reference *self);
/* Gives the metadata that one owner. */
void write_owner(struct arena *arena, struct doc *metadata, const struct reference *owner);
struct doc *write_binding(struct arena *arena, const struct reference *pod, const char *node);
struct doc *write_eviction(struct arena *arena, const struct reference *pod);
/* Adds a condition to `list`. Its transition time is kept from `former` unless its
 * truth flipped. */
struct doc *write_condition(struct arena *arena, struct doc *list,
                            const struct condition *condition, const struct doc *former,
                            int64_t now_ms);
/* Events about one object have the same name only if they have the same `id`. */
struct doc *write_event(struct arena *arena, const struct reference *regarding, bool warning,
                        const char *reason, const char *note, int64_t now_ms, uint64_t id);
/* `name` and then `suffix`, with the name cut if need be so that the whole is a valid name. */
const char *write_name(struct arena *arena, const char *name, const char *suffix);
/* Gives a Job's spec the failure policy under which an eviction spends no retry. */
void write_retry_rule(struct arena *arena, struct doc *spec);

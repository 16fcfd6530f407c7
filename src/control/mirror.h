/* mirror.h - one named object that allot follows and writes.
 *
 * A write holds only if the object is still as it was seen, so of two racing replicas one wins and
 * the other sees its result. Writes are paced, ever more slowly, so that neither a refusal nor
 * another writer with other ideas makes a storm. */
#pragma once

#include "kube/kube.h"

struct mirror_target {
    const char *api_version, *kind, *plural;
    const char *namespace; /* or NULL */
    const char *name;
};

/* It must not move, since it is the tag of its messages. */
struct mirror {
    struct kube *kube;
    struct mirror_target target;
    struct arena arena;
    const struct doc *object; /* NULL if there is none */
    uint64_t term;            /* of its writes */
    bool loaded, writing;
    int64_t next_write_ms, pause_ms;
    char *problem; /* the last that was logged, or NULL */
};

/* Borrows the client and the target's strings. */
void mirror_init(struct mirror *mirror, struct kube *kube, struct mirror_target target);
void mirror_release(struct mirror *mirror);

/* Returns whether the message was the mirror's. */
bool mirror_apply(struct mirror *mirror, const struct kube_message *message);
/* Logs a problem with the object, unless it was the last to be logged. */
void mirror_complain(struct mirror *mirror, const char *attempt, const char *problem);

/* A copy of the object to change, or a new one. */
struct doc *mirror_draft(const struct mirror *mirror, struct arena *arena);
/* When it may next write; NEVER while it waits for a message. */
int64_t mirror_next_write_ms(const struct mirror *mirror);
void mirror_write(struct mirror *mirror, const struct doc *draft, int64_t now_ms);
/* Ends the pause, because there is something new to write. */
void mirror_hurry(struct mirror *mirror);

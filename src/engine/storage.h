/* storage.h - what a pod needs of a node's storage. Equal needs are one object, as shapes are.
 *
 * A *mount* takes one of the node's attachments (attachments.h). A *want* is a volume that has yet
 * to be found or made (disks.h). Each has an id if other pods may use the same volume, and is then
 * counted once for all of them. Without ids, pods that differ only in their own volumes stay
 * alike. */
#pragma once

#include "engine/constraint.h"

struct mount {
    const char *driver;
    uint64_t id; /* 0: no other pod has it */
};

enum making {
    MAKING_NEVER,
    MAKING_FREELY,
    MAKING_WITHIN_CAPACITY
};

struct want {
    uint64_t id; /* 0: no other pod has it */
    const char *pool;
    int64_t bytes;

    /* A disk that exists will do if it has these. */
    bool takes_disk;
    uint64_t form;      /* the same */
    unsigned abilities; /* all of them */
    struct selector labels;

    /* Failing that, one is made. */
    enum making making;
    struct node_choice made_on;
};

struct storage_spec {
    const struct mount *mounts; /* no id twice */
    const struct want *wants;   /* the smallest first */
    size_t mount_count, want_count;
};

struct storage {
    struct storage_spec spec; /* its drivers and pools are interned */
    const struct disks *disks;
    struct arena arena;
    const char *key;
    size_t key_length, users;
};

/* Copies the spec. NULL if it needs nothing. */
struct storage *storage_hold(struct engine *engine, const struct storage_spec *spec);
/* Accepts NULL. */
void storage_drop(struct engine *engine, struct storage *storage);

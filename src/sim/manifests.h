/* manifests.h - the objects of a set of files, in their order, with when each comes and goes.
 *
 * What an API server would refuse outright is an error here. */
#pragma once

#include "reconcile/view.h"

/* In all files together, counting those that owners will make. */
enum {
    MANIFESTS_MAX_PODS = 2000000
};

struct manifest {
    const struct kind *kind;
    struct doc *doc;
    const char *namespace, *name; /* the namespace is NULL for a cluster-scoped kind */
    const char *origin;           /* "file:line" */
    int64_t submit_ms, delete_ms; /* from the start; the second may be NEVER */
    struct manifest *owner;       /* among these, or NULL */
    bool recorded;                /* it comes from a snapshot, or changes an object that does */
    bool has_children;            /* among these, so that it need not make pods of its own */
};

/* Zeroed, it is empty. */
struct manifests {
    struct arena arena;
    VEC(struct manifest *) list;
    struct map first_by_key;
    struct findings skipped; /* objects that bear on scheduling, but that allot does not read */
    const struct doc *kueue_config; /* the last that was given by itself, or NULL */
    const char *kueue_config_origin;
    bool have_storage; /* a StorageClass or a PersistentVolume */
    int64_t taken_ms;  /* of the snapshot among them, or 0 */
    struct map latest_recorded;
    bool without_webhook; /* as that says of its cluster */
    size_t generated_names;
    int64_t pods;
};

/* Adds a file, "-" for standard input, or a folder's .yaml, .yml and .json files. */
bool manifests_load(struct manifests *manifests, const char *path, const char *default_namespace,
                    struct error *err);
/* The same for an array of documents, which it copies. `name` stands in for the file's. */
bool manifests_add_documents(struct manifests *manifests, const struct doc *documents,
                             const char *name, const char *default_namespace, struct error *err);
/* Fills empty manifests with a copy of some that are not yet linked. */
void manifests_copy(struct manifests *copy, const struct manifests *manifests);
/* Resolves owner references, once all files are loaded. One to an object of a kind that allot reads
 * but that is not among the manifests is dropped. */
void manifests_link(struct manifests *manifests);
/* Where an object was first given, or NULL. */
const char *manifests_origin(const struct manifests *manifests, const char *kind,
                             const char *namespace, const char *name);
void manifests_release(struct manifests *manifests);

/* The caller frees it. */
char *manifest_key(const struct kind *kind, const char *namespace, const char *name);
/* An object's or a template's run-time annotation, which loading has checked, or `fallback`. */
int64_t manifest_run_ms(const struct doc *object, int64_t fallback);
/* How long a StorageClass takes to make a volume. */
int64_t manifest_provision_ms(const struct doc *storage_class);

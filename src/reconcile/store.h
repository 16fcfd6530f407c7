/* store.h - the objects that the reconciler knows, by kind and name, and who depends on which. */
#pragma once

#include "base/list.h"
#include "base/map.h"
#include "dialect/core/writes.h"
#include "dialect/kinds/table.h"

struct reconciler;

/* The first member of every entry. A name that comes back with another UID is another object. */
struct object {
    const struct kind *kind;
    char *key; /* "namespace/name", or the name alone. It and the next three follow the entry. */
    const char *namespace, *name, *uid;
    int64_t version;  /* its resourceVersion, if that is a number */
    uint32_t listing; /* the last list of its kind that had it */
    bool ahead;       /* of its watch, by the answer to a write */
    bool elsewhere;   /* another pool's to write and to warn of; never set on a pod or an owner */
    struct finalizer_removal *removal; /* or NULL */
    struct counts *counts;             /* of the metrics about it; or NULL */
};

/* How the entries of one kind are kept. */
struct keeper {
    size_t entry_size;
    /* The entry is zeroed the first time. Returns whether pods that depend on it are affected. */
    bool (*update)(struct reconciler *reconciler, struct object *object, const struct doc *doc);
    /* The entry is already out of the store. */
    void (*release)(struct reconciler *reconciler, struct object *object);
};

struct shelf {
    struct map objects;
    uint32_t listing;
    int64_t adopted_version;     /* the highest that the answer to a write has brought */
    bool unserved, listing_done; /* the second once any list of it has ended */
};

/* An interest in an object, which need not exist: a pod's, unless it has `ring`. */
struct dependency {
    struct link link;
    struct managed_pod *pod;
    void (*ring)(struct reconciler *reconciler, struct dependency *dependency); /* takes a note */
};

void store_put(struct reconciler *reconciler, const struct kind *kind, const struct doc *doc);
/* Takes the object that a write was answered with, so that the next need not wait for the watch. */
struct intent;
struct outcome;
void store_adopt(struct reconciler *reconciler, const struct intent *intent,
                 const struct outcome *outcome);
void store_remove(struct reconciler *reconciler, const struct kind *kind, const struct doc *doc);
/* Removes the objects that the present listing did not have. */
void store_sweep(struct reconciler *reconciler, const struct kind *kind);
/* `namespace` is ignored for a cluster-scoped kind. */
void *store_find(const struct reconciler *reconciler, const struct kind *kind,
                 const char *namespace, const char *name);

/* Has the pod looked at again whenever that object comes, changes or goes. */
void store_depend(struct reconciler *reconciler, struct dependency *dependency,
                  const struct kind *kind, const char *namespace, const char *name);
void store_undepend(struct reconciler *reconciler, struct dependency *dependency);
size_t store_count_dependents(const struct reconciler *reconciler, const struct kind *kind,
                              const char *namespace, const char *name);

void store_notify(struct reconciler *reconciler, const struct kind *kind, const char *namespace,
                  const char *name);

struct reference object_reference(const struct object *object);

/* grouping.h - which group a pod belongs to, and what a generated group is, from the
 * pod's owners. */
#pragma once

#include "dialect/core/meta.h"
#include "dialect/core/writes.h"
#include "dialect/kai/kind_defaults.h"
#include "dialect/kinds/segments.h"

enum {
    LINEAGE_MAX_LENGTH = 10
};

/* A pod or one of its owners. */
struct ancestor {
    struct reference self;
    const struct meta *meta;
    const struct kind *kind;      /* NULL for an owner known only by the reference to it */
    const struct gang_rule *rule; /* or NULL */
    const char *problem;          /* why its gang could not be read, or NULL */
    int64_t deadline_ms;          /* that its controller enforces, or 0 */
    bool replaces_pods;
};

/* The pod first, and its top owner last. A part that the pod names comes just before its owner. */
struct lineage {
    struct ancestor chain[LINEAGE_MAX_LENGTH];
    size_t length;
    const struct pairs *namespace_labels;
    const char *project; /* whose namespace it is, or NULL */
    const struct grouping_policy *policy;
    const char *pool_label; /* NULL if the pool is of no interest */
};

struct membership {
    const char *group; /* its name; NULL if the pod opts out of grouping and names none */
    bool generated;    /* by allot, rather than written by hand */
    const char *role;
    bool lead; /* a master, launcher, head or leader */
    int64_t rank;
};

struct membership grouping_place(struct arena *arena, const struct lineage *lineage);
/* For a pod whose owner is gone: the group that it was last in. */
struct membership grouping_place_stray(struct arena *arena, const struct lineage *lineage);

/* The name that a group of all that owner's pods has. */
const char *grouping_name_of(struct arena *arena, const struct ancestor *owner);

/* What the owners say of a group. Everything is borrowed from the lineage. */
struct group_source {
    const struct ancestor *top;       /* the highest that is no mere wrapper */
    const struct ancestor *outermost; /* the last of the wrappers above it, or the top itself */
    const struct ancestor *anchor;    /* owns the PodGroup, and gives it its name and age */
    const struct ancestor *described; /* gives it its labels and annotations */
    const struct ancestor *ruler;     /* gives it its gang, if it has a rule; or NULL */
    const char *queue;
    const char *queue_kind;  /* Queue or Project: which of that name to look for first */
    const char *class_asked; /* by a label, or NULL */
    const char *class_set;   /* for its kind by the settings, or NULL */
    const char *default_class;
    const char *preemptibility;    /* or NULL */
    const char *pool, *pool_label; /* the first may be NULL */
    const char *delay, *grace;     /* well-formed durations, or NULL */
    const char *time_limit;        /* as written, or NULL */
    const char *min_member;        /* that a wrapper gives it, as written; or NULL */
    bool each_pod;                 /* the top owner has a group for each of its pods */
    struct topology_wish wish;
    const char *default_topology; /* for levels that name none; or NULL */
};

struct group_source grouping_source(struct arena *arena, const struct lineage *lineage);

/* Whether the object's labels name a queue. */
bool grouping_names_queue(const struct doc *object);

enum {
    DEFAULT_PRIORITY = 50,
    LEAST_NON_PREEMPTIBLE_PRIORITY = 100
};

/* table.h - every kind of object that allot reads.
 *
 * A kind that owns pods is one row with a `workload`: that makes allot watch it, group its pods,
 * and play its controller in the simulator. */
#pragma once

#include "base/error.h"
#include "engine/gang.h"
#include "format/doc.h"

/* The kinds that allot knows by name. The rows of the other workload kinds follow them. */
enum kind_id {
    KIND_NAMESPACE,
    KIND_PRIORITY_CLASS,
    KIND_SETTINGS,
    KIND_SHARD,
    KIND_NODE,
    KIND_QUEUE,
    KIND_POD_GROUP,
    KIND_BUDGET,
    KIND_POD,
    KIND_FIRST_OWNER,
};

/* Which of a top owner's pods make up one group. */
enum grouping {
    GROUP_ALL_PODS,
    GROUP_EACH_POD,
    GROUP_EACH_CHILD,   /* the pods of each object that it owns */
    GROUP_EACH_REPLICA, /* the pods that agree on `replica_label` */
};

/* Some operators create part of a gang only after another part has started. */
enum opening {
    OPENING_NONE,
    OPENING_UNTIL_LEAD_EXISTS,
    OPENING_WHILE_LEAD_ALONE
};

struct gang_rule {
    struct gang gang;
    struct gang opening_gang; /* applies instead while `opening` says so */
    enum opening opening;
};

/* Pods that an owner's controller makes from one template. */
struct pod_template {
    const char *suffix;         /* of their names, or NULL */
    const struct doc *template; /* with metadata and spec */
    struct doc *labels;         /* that the controller adds */
    int64_t parallelism;
    int64_t completions;   /* how many must succeed; 0 if none follows a pod that did */
    uint32_t after, until; /* made only once the templates from `after` up to `until` are running */
    bool one_by_one;
};

enum {
    JOB_DEFAULT_RETRIES = 6
};

/* More than this many are not listed. */
enum {
    MOST_POD_TEMPLATES = 100000
};

struct pod_templates {
    struct arena *arena;
    VEC(struct pod_template) list;
};

struct workload_kind {
    enum grouping grouping;
    const char *default_class; /* NULL: train */
    const char *class_label;   /* on the owner, overriding every other source; or NULL */
    const char *replica_label;
    const char *spec_path;     /* where the two functions below find what they need */
    const char *suspend_path;  /* or NULL */
    const char *deadline_path; /* of the seconds after which its controller stops it; or NULL */
    const char *schedule_path; /* of a cron schedule on which it makes Jobs; or NULL */
    const char *gang_from;     /* the kind of child whose gang applies, once there is one */
    bool rolls;                /* whether a changed template replaces running pods */

    void (*read_templates)(const struct doc *spec, struct pod_templates *templates);
    /* Whether its controller would replace one more evicted pod. NULL: always. */
    bool (*replaces_pods)(const struct doc *object);
    /* NULL for a gang of 1. */
    bool (*read_gang)(const struct doc *object, const struct doc *spec, struct gang_rule *rule,
                      struct error *err);
    /* The leaf set of a pod with these labels. NULL for a helper pod, which is no part of the gang
     * and is grouped by itself. The function is NULL where the gang is a single set. */
    const char *(*role_of)(struct arena *arena, const struct pairs *labels);
};

struct kind {
    const char *name, *plural;
    const char *api_versions[2]; /* the preferred one first */
    bool cluster_scoped;
    bool metadata_only; /* a live scheduler needs no more of it */
    const struct workload_kind *workload;
};

size_t kind_count(void);
const struct kind *kind_at(size_t id);
size_t kind_id(const struct kind *kind);
/* NULL for a kind that allot does not read. Any version of the right group will do. */
const struct kind *kind_find(const char *api_version, const char *name);

void gang_rule_release(struct gang_rule *rule);

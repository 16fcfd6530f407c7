/* table.h - every kind of object that allot reads.
 *
 * A kind that owns pods is one row with a `workload`: that makes allot watch it, group its pods,
 * and play its controller in the simulator. */
#pragma once

#include "base/error.h"
#include "base/map.h"
#include "engine/gang.h"
#include "format/doc.h"

/* The kinds that allot knows by name. The rows of the other workload kinds follow them. */
enum kind_id {
    KIND_NAMESPACE,
    KIND_PRIORITY_CLASS,
    KIND_SETTINGS,
    KIND_SHARD,
    KIND_NODE,
    KIND_QUEUE, /* these three are in the order of their spaces; see queue_spaces.h */
    KIND_PROJECT,
    KIND_DEPARTMENT,
    KIND_POD_GROUP,
    KIND_BUDGET,
    KIND_LIMIT_RANGE,
    KIND_RUNTIME_CLASS,
    KIND_GPU_OPERATOR,
    KIND_KAI_TOPOLOGY,
    KIND_CLAIM, /* the first of storage */
    KIND_VOLUME,
    KIND_STORAGE_CLASS,
    KIND_CSI_NODE,
    KIND_CSI_DRIVER,
    KIND_CAPACITY,
    KIND_ATTACHMENT, /* the last */
    KIND_FLAVOR,     /* the first of Kueue's */
    KIND_TOPOLOGY,
    KIND_CHECK,
    KIND_WORKLOAD_CLASS,
    KIND_COHORT,
    KIND_CLUSTER_QUEUE,
    KIND_LOCAL_QUEUE,
    KIND_WORKLOAD, /* the last */
    KIND_POD,
    KIND_FIRST_OWNER,
};

/* Which of a top owner's pods make up one group. */
enum grouping {
    GROUP_ALL_PODS,
    GROUP_EACH_POD,
    GROUP_EACH_CHILD,   /* the pods of each object that it owns */
    GROUP_EACH_REPLICA, /* the pods that agree on `replica_label` */
    GROUP_EACH_PART,    /* the pods of each object of `part_kind` below it */
    GROUP_AS_CHILD,     /* it only wraps other work, which inherits its labels and annotations */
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
    int64_t pods;      /* that its controller makes in all; or 0, or UNLIKE_PODS_FOLLOW */
    int64_t last_pods; /* that have yet to succeed, once they may be too few for a gang; else 0 */

    struct arena arena;
    const char *class_name;  /* that goes before every other; or NULL */
    struct map cuts;         /* by role; see segments.h */
    struct map roles_by_pod; /* where the object lists its pods by name */
    uint64_t hash;           /* of the last three */
};

/* How a controller numbers the pods of one template: in `label`, from `first`. With a `stride`
 * that label starts again after so many pods, and `outer_label` counts the rounds. */
struct numbering {
    const char *label, *outer_label;
    int64_t first, stride;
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
    struct numbering numbering; /* zeroed if its pods have no index */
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
    struct doc *parts; /* a list of the other objects that the controller makes, or NULL */
};

/* Pods that are admitted together, from one template. */
struct job_set {
    const char *name;
    struct doc *template;
    int64_t count;
    int64_t least;             /* that it may be admitted with; 0 if it needs all */
    int64_t reclaimable;       /* pods that have done their part, and will not be replaced */
    const struct doc *sidecar; /* a container that the operator adds to each pod, or NULL */
    struct doc *home; /* if the operator makes the template up: where one would override it */
    const char *home_key;
    struct numbering numbering;
};

enum {
    JOB_MAX_SETS = 18
};

struct job_sets {
    struct job_set items[JOB_MAX_SETS + 1]; /* the last takes any that are too many */
    size_t count;
};

/* What a job's status says. */
struct job_progress {
    bool finished, succeeded;
    const char *message; /* of its end, or NULL */
    bool active, ready;
};

/* How a kind is admitted whole. */
struct admission_rule {
    const char *framework; /* its name in Kueue's configuration */
    /* Where it has no suspend flag its pods are gated, and are grouped as `grouping` says. */
    bool gates_pods;
    bool (*read_sets)(struct arena *arena, const struct doc *object, const struct doc *spec,
                      struct job_sets *sets, struct error *err);
    struct job_progress (*read_progress)(const struct doc *object); /* NULL where pods are gated */
    const char *done_condition; /* that its controller sets on success, or NULL */
    bool frozen_once_started;   /* its templates can change only while it has no status.startTime */
    const char *class_path;     /* of a PriorityClass that goes before its pods' own; or NULL */
    const char *unsupported;    /* why it is only held, and has no `read_sets`; or NULL */
};

struct workload_kind {
    enum grouping grouping;
    const char *default_class; /* NULL: train */
    const char *class_label;   /* on the owner, overriding every other source; or NULL */
    const char *replica_label;
    const char *part_kind;
    const char *part_label; /* in which a pod names its part, where that is not among its owners */
    bool named_by_pods;     /* a group is named after its pods, less their last dash and beyond */
    const char *spec_path;  /* where the two functions below find what they need */
    const char *suspend_path;    /* or NULL */
    const char *replicas_path;   /* where it is stopped by scaling it to 0; or NULL */
    const char *stop_annotation; /* that stops it while it is there; or NULL */
    const char *deadline_path;   /* of the seconds after which its controller stops it; or NULL */
    const char *schedule_path;   /* of a cron schedule on which it makes Jobs; or NULL */
    const char *gang_from;       /* the kind of child whose gang applies, once there is one */
    const struct admission_rule *admission; /* or NULL */
    bool rolls;                             /* whether a changed template replaces running pods */

    /* NULL for a kind that is not simulated. */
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
    /* While it cannot be listed, what lies below it is grouped as if allot did not know it. */
    bool optional;
    const struct workload_kind *workload;
    const char *full_name; /* where an earlier kind has the same name; else NULL */
};

size_t kind_count(void);
const struct kind *kind_at(size_t id);
size_t kind_id(const struct kind *kind);
/* In a set of kinds. Only pods and the kinds that are admitted whole are sure to have one. */
uint64_t kind_bit(const struct kind *kind);
/* NULL for a kind that allot does not read. Any version of the right group will do. */
const struct kind *kind_find(const char *api_version, const char *name);

/* The kind of the objects that a row's pods name by its `part_label`. */
const struct kind *kind_named_by_pods(const struct workload_kind *row);

static inline bool kind_is_storage(const struct kind *kind)
{
    return kind_id(kind) >= KIND_CLAIM && kind_id(kind) <= KIND_ATTACHMENT;
}

static inline bool kind_is_runai_queue(const struct kind *kind)
{
    return kind_id(kind) == KIND_PROJECT || kind_id(kind) == KIND_DEPARTMENT;
}

static inline bool kind_is_kueue(const struct kind *kind)
{
    return kind_id(kind) >= KIND_FLAVOR && kind_id(kind) <= KIND_WORKLOAD;
}

/* Whether only some work needs it: that of a workload kind, of Projects or of Kueue, or pods with
 * volumes. */
static inline bool kind_is_dispensable(const struct kind *kind)
{
    return kind->workload || kind_is_runai_queue(kind) ||
           (kind_id(kind) >= KIND_LIMIT_RANGE && kind_id(kind) <= KIND_WORKLOAD);
}

/* NULL for a kind that is not admitted whole. */
static inline const struct admission_rule *kind_admission(const struct kind *kind)
{
    return kind && kind->workload ? kind->workload->admission : NULL;
}

bool gang_rule_equal(const struct gang_rule *a, const struct gang_rule *b);
void gang_rule_release(struct gang_rule *rule);

/* tenancy.h - whose work goes to which queue and nodes, and what runs outside every queue. */
#pragma once

#include "dialect/queue_spaces.h"
#include "dialect/runai/classes.h"
#include "engine/shape.h"
#include "reconcile/chore.h"

struct findings;
struct group;
struct hold;
struct pod_entry;
struct queue_entry;

struct tenancy_state {
    bool rules_stale, homes_stale;
    struct list new_outsiders, outsiders;
};

/* rules.c */

/* For when a queue comes or goes, or changes what it asks of work. */
void tenancy_touch(struct reconciler *reconciler);
void tenancy_settle(struct reconciler *reconciler);

/* The space in which a queue of that name exists, looking in `first` first; else `first`. */
enum queue_space tenancy_find_queue(const struct reconciler *reconciler, const char *name,
                                    enum queue_space first);

/* Work before the queues that it would be charged to. */
struct applicant {
    const char *namespace;
    int64_t priority;    /* lowered to the highest that they allow, for what runs already */
    bool bars_inference; /* their highest priority is below that of the class */
    const char *reason, *message; /* of the first rule that it breaks; or NULL */
};

/* These use the scratch arena. The first applies one queue's restriction, of any dialect, and the
 * second those of a divided queue and of all above it. */
void tenancy_apply(struct reconciler *reconciler, const struct object *queue, const struct doc *doc,
                   struct applicant *applicant);
void tenancy_judge(struct reconciler *reconciler, enum queue_space space, const char *queue,
                   struct applicant *applicant);

/* node_types.c */

/* Differs whenever the types that the group is confined to do. */
uint64_t node_types_hash(const struct group *group);
/* Returns whether it confined the pod. */
bool node_types_shape(struct arena *arena, const struct group *group, struct shape_spec *spec);
/* Such as "; project 'a' keeps training work to node types x, y"; or "". */
const char *node_types_words(struct arena *arena, const struct engine *engine,
                             const struct group *group, const struct shape *shape);

/* homes.c: the namespaces of Projects. */

struct project_home {
    VEC(char *) namespaces; /* the oldest first */
    bool unlabelled;        /* the first is the Project's by its name alone */
    bool wanting;           /* a namespace or its label */
    char *refusal;          /* of the last attempt to make one, or NULL */
    struct chore making;
};

/* The Project that exists and whose namespace this is, or NULL. */
const char *homes_project_of(const struct reconciler *reconciler, const char *namespace);
void homes_touch(struct reconciler *reconciler);
void homes_settle(struct reconciler *reconciler);
/* Why the Project has no namespace, or NULL. Uses the scratch arena. */
const char *home_trouble(struct reconciler *reconciler, const struct queue_entry *project);
void home_put_status(struct reconciler *reconciler, const struct queue_entry *project,
                     struct doc *status);
void home_release(struct reconciler *reconciler, struct project_home *home);

/* outsiders.c: pods that hold GPUs and are charged to no queue. */

/* After the facts of another scheduler's pod were set. `doc` is NULL for one that is gone. */
void outsider_observe(struct reconciler *reconciler, struct pod_entry *entry,
                      const struct doc *doc);
void outsiders_report(struct reconciler *reconciler);
void outsiders_audit(struct reconciler *reconciler, struct findings *findings);
/* Theirs, and those of work whose queue is gone. */
total outsiders_gpus(const struct reconciler *reconciler);

/* objects.h - Kueue's queues and the objects that they refer to, as the reconciler keeps them. */
#pragma once

#include "dialect/kueue/queue_status.h"
#include "dialect/kueue/queues.h"
#include "reconcile/state.h"

/* An object that is kept whole. What is read from it lies in its arena. */
struct kept {
    struct object object;
    struct arena arena;
    struct doc *doc;
    uint64_t hash; /* of what bears on others */
    struct remarks remarks;
    struct status_memo memo;
    struct chore status;
    struct link unreported;
};

/* A Cohort's too. */
struct cluster_queue_entry {
    struct kept kept;
    struct cluster_queue_reading reading;
    struct queue *queue;
    struct hold inactive;
    uint64_t applied_hash;
    struct arrival arrival;
    struct list admissions;
};

struct consumption {
    char *resource;
    double amount; /* in cores, bytes or devices */
};

/* It outlives its LocalQueue while tickets point at it. */
struct local_usage {
    struct entrance entrance;
    VEC(struct consumption) consumed;
    int64_t sampled_ms;
    size_t users;
};

struct local_queue_entry {
    struct kept kept;
    struct local_queue_reading reading;
    struct local_usage *usage;
    struct list admissions;
};

/* objects.c */

/* Keeps a copy, and leaves the remarks empty. */
void kept_replace(struct reconciler *reconciler, struct kept *kept, const struct doc *doc);
/* After reading it: if it was edited, warns of its remarks and has what depends on it looked at. */
bool kept_review(struct reconciler *reconciler, struct kept *kept);
/* Has its status written, or no longer. */
void kept_set_elsewhere(struct reconciler *reconciler, struct kept *kept, bool elsewhere);
void kept_release(struct reconciler *reconciler, struct object *object);
/* NULL if there is none. */
const struct doc *kept_doc(const struct reconciler *reconciler, enum kind_id kind,
                           const char *name);
bool kept_finish_status(struct reconciler *reconciler, struct chore *chore,
                        const struct intent *intent, const struct outcome *outcome);
extern const struct chore_type check_status_chore;
struct status_edit kueue_edit(struct reconciler *reconciler, const struct doc *object);

/* cluster_queues.c */

struct cluster_queue_entry *cluster_queue_find(const struct reconciler *reconciler,
                                               const char *name);
/* One that does not exist is the default pool's. */
bool cluster_queue_is_elsewhere(const struct reconciler *reconciler,
                                const struct cluster_queue_entry *entry);
void cluster_queues_review(struct reconciler *reconciler);
/* Why it admits nothing; zeroed if it does. Uses the scratch arena. */
struct queue_trouble cluster_queue_trouble(struct reconciler *reconciler,
                                           const struct cluster_queue_entry *entry);
struct tally admissions_tally(const struct list *admissions, bool local);
extern const struct chore_type cluster_queue_status_chore;

/* local_queues.c */

struct local_queue_entry *local_queue_find(const struct reconciler *reconciler,
                                           const char *namespace, const char *name);
/* It belongs to the pool of its ClusterQueue. */
void local_queue_follow_pool(struct reconciler *reconciler, struct local_queue_entry *entry);
struct queue_trouble local_queue_trouble(struct reconciler *reconciler,
                                         const struct local_queue_entry *entry);
/* What is surprising in it, or NULL. */
const char *local_queue_note(struct reconciler *reconciler, const struct local_queue_entry *entry);
extern const struct chore_type local_queue_status_chore;

/* local_usage.c: the past use by which a ClusterQueue may order its LocalQueues. */

/* From what the LocalQueue's status has stored. */
struct local_usage *local_usage_new(const struct doc *status);
/* Accepts NULL. */
void local_usage_drop(struct local_usage *usage);
/* For a ticket that has just been admitted through it. */
void local_usage_penalise(struct reconciler *reconciler, struct local_queue_entry *entry,
                          const struct ticket *ticket);
/* Takes a sample of every LocalQueue if that is due, or else only weighs them anew if `edited`. */
void local_usage_settle(struct reconciler *reconciler, bool edited);
void local_usage_put(struct status_edit *edit, const struct local_usage *usage);

/* kueue.h - what the rest of the reconciler asks of its Kueue part. */
#pragma once

#include "dialect/kai/explain.h"
#include "dialect/kai/grouping.h"
#include "engine/engine.h"
#include "reconcile/store.h"

struct admission;
struct findings;
struct group;
struct owner_entry;

struct kueue_state {
    struct map admissions;         /* by the key of their Workload */
    struct map workloads_by_owner; /* by the UID of their controller */
    int64_t arrivals;

    bool all_stale, context_stale;
    struct map stale_namespaces;
    struct list kept_owners, stale_owners, stale_admissions;
    struct list unreported_admissions, unreported_objects;
    struct list unready;    /* admissions that hold back all others, where the policy says so */
    struct list in_domains; /* admissions that hold nodes by a topology */
    uint64_t nodes_version; /* that they were last looked at for */
    int64_t sampled_ms;
};

extern const struct keeper kept_keeper, flavor_keeper, cluster_queue_keeper, local_queue_keeper,
    workload_keeper;

/* Has all that lies in the namespace looked at again; with NULL, everything. */
void kueue_touch(struct reconciler *reconciler, const char *namespace);
/* The first comes before pods find their place, and the second after. */
void kueue_settle_owners(struct reconciler *reconciler);
void kueue_settle(struct reconciler *reconciler);
/* So that a restart does not set a ring of evictions going again. */
void kueue_restore_cascades(struct reconciler *reconciler);
/* `group` is the one that the decision evicts for, or NULL. */
void kueue_follow_decision(struct reconciler *reconciler, const struct decision *decision,
                           struct group *group);
/* Has its waiting pods told their reason anew. */
void kueue_note_changed(struct reconciler *reconciler, const struct ticket *ticket);
bool kueue_has_news(const struct reconciler *reconciler);
/* Returns how many objects it looked at. */
size_t kueue_report(struct reconciler *reconciler);
/* When past use is next sampled, or NEVER. */
int64_t kueue_next_sample(const struct reconciler *reconciler);
void kueue_release(struct kueue_state *kueue);

/* `doc` is NULL for one that is gone. Returns whether its pods are affected. */
bool kueue_observe_owner(struct reconciler *reconciler, struct owner_entry *owner,
                         const struct doc *doc);

/* Whether a pod of another scheduler may still belong to an admission. */
bool kueue_marks_pod(const struct doc *pod);
/* `doc` is NULL for one that is gone. */
void kueue_observe_pod(struct reconciler *reconciler, struct managed_pod *pod,
                       const struct doc *doc);
/* Has the pod join or leave an admission. Returns whether it is Kueue's, and so of no group. */
bool kueue_place_pod(struct reconciler *reconciler, struct managed_pod *pod,
                     const struct lineage *lineage, bool complete);
/* For a pod of an admission: changes the facts that it would have by itself. */
void kueue_adjust_facts(const struct managed_pod *pod, struct pod_facts *facts);
/* Leaves the explanation alone if its admission does not hold the pod back. */
void kueue_explain_pod(struct reconciler *reconciler, const struct managed_pod *pod,
                       struct explanation *explanation);

/* claims.c: tickets that are evicted for a group, and pods that are evicted for a ticket. */

/* Notes that the hold which they wait for is being stored. Returns whether any did wait. */
bool ousts_begin(struct list *ousted);
void ousts_release(struct reconciler *reconciler, struct list *ousted, bool only_recorded);
void ousts_spare(struct reconciler *reconciler, struct list *ousted);
/* For the eviction of a pod that the API server refused. */
void kueue_give_up_claim(struct reconciler *reconciler, struct link *of_claimant);
const char *kueue_title(const struct workload *workload);

/* finalizers.c: Kueue's own are taken off whatever has them. `doc` is NULL for an object that is
 * gone. */
void finalizers_observe(struct reconciler *reconciler, struct object *object,
                        const struct doc *doc);

/* views.c */
struct queue_view;
void view_describe_cohort_tree(struct reconciler *reconciler, struct arena *arena,
                               struct queue_view *view);
void kueue_audit_configuration(struct reconciler *reconciler, struct findings *findings);
void kueue_audit_work(struct reconciler *reconciler, struct findings *findings);

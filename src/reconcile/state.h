/* state.h - the reconciler's state, for its own files.
 *
 * Putting an object only records it and notes what it touched. Before deciding, the notes are
 * worked off in order: pods find their group, groups become workloads, and their pods
 * become facts. */
#pragma once

#include "base/duration.h"
#include "dialect/core/pod.h"
#include "dialect/kai/pod_group.h"
#include "dialect/kai/queue.h"
#include "dialect/kai/settings.h"
#include "dialect/kinds/stopping.h"
#include "dialect/runai/classes.h"
#include "engine/engine.h"
#include "reconcile/chore.h"
#include "reconcile/company.h"
#include "reconcile/kueue/kueue.h"
#include "reconcile/limits/limits.h"
#include "reconcile/metrics/metrics.h"
#include "reconcile/reconciler.h"
#include "reconcile/runs/runs.h"
#include "reconcile/shadow/shadow.h"
#include "reconcile/shards/pools.h"
#include "reconcile/sharing/sharing.h"
#include "reconcile/tenancy/tenancy.h"
#include "reconcile/volumes/volumes.h"

/* Changes gather for this long before they are reported. */
enum {
    REPORT_DELAY_MS = 200
};

/* Why work is kept from the engine. Zeroed: nothing holds it. */
struct hold {
    const char *reason; /* a literal */
    char *message;
};

/* Each returns whether that changed it. */
PRINTF_LIKE(3, 4) bool hold_set(struct hold *hold, const char *reason, const char *format, ...);
bool hold_clear(struct hold *hold);
/* For a hard constraint that allot does not check. */
bool hold_unchecked(struct hold *hold, const char *constraint);

struct reconciler {
    struct engine *engine;
    struct policy policy;
    struct good_settings {
        struct arena arena;
        const struct doc *doc;
    } good_config, good_kueue, good_shard; /* the last that had no error */
    char *scheduler_names, *system_namespace;
    int64_t now_ms, epoch_ms;
    bool silent, webhook, finite;
    struct arena scratch; /* released after each object, group and draft */

    struct shelf *shelves; /* by kind */
    struct map dependents, groups;
    struct companies companies;
    uint64_t device_sizes_version;
    struct map budgets;          /* by namespace */
    struct budget closed_budget; /* lets nothing go */
    struct list waiting_pods, evictions;
    bool holds_restored;
    uint64_t stored_ticks;
    int64_t history_stored_ms;

    struct pools_state pools;
    struct kueue_state kueue;
    struct limits_state limits;
    struct class_installer {
        bool enabled;
        uint32_t wanted, sent; /* a bit for each built-in class */
        struct chore chore;
    } class_installer;
    struct volumes_state volumes;
    struct sharing_state sharing;
    struct tenancy_state tenancy;
    struct runs_state runs;
    struct shadow_report *shadow; /* borrowed; or NULL */

    struct list due_convoys, open_gangs; /* see binding.c */
    struct list stale_pods, stale_groups;
    bool settled; /* nothing is stale, and the engine has nothing to decide */
    uint64_t warned_forest_version;

    struct chores chores;
    struct counts *counts; /* of the metrics about no object; or NULL */
    struct list unreported_groups;
    int64_t report_at_ms;   /* NEVER while nothing has changed */
    int64_t quiet_until_ms; /* no report before then */
    uint64_t reviewed_ledger_version, reported_forest_version, events_written;
};

/* nodes.c */

struct node_entry {
    struct object object;
    struct node *node;
    uint64_t hash;
    struct remarks remarks;
    struct chore pardon; /* ends its back-off */
    int64_t back_off_ms, pardoned_ms;
    struct node_arrival *arrival; /* or NULL */
};

extern const struct keeper node_keeper;

/* Keeps pods off a node whose kubelet has refused one, for longer each time. */
void node_back_off(struct reconciler *reconciler, const struct node *node, const char *reason);

/* topologies.c */

extern const struct keeper topology_keeper;

/* owners.c: what pods inherit from. */

struct owner_entry {
    struct object object;
    struct meta meta;
    struct gang_rule rule;
    char *problem; /* with its gang, or NULL */
    int64_t deadline_ms;
    bool replaces_pods;
    struct off_switch off_switch;

    /* Only of one that may be admitted whole. */
    struct arena arena;
    struct doc *doc;
    struct admission *admission;
    struct link kept, stale;
};

struct namespace_entry {
    struct object object;
    struct pairs *labels;
    int64_t age;
    bool deleting, imposes_scheduler;
    uint64_t tenant;        /* a hash of the name of its Project, or 0 */
    int64_t quiet_until_ms; /* no warning of outsiders before then */
};

extern const struct keeper owner_keeper, namespace_keeper, priority_class_keeper;

/* The value of an installed class, or else of a built-in one. */
bool priority_of_class(const struct reconciler *reconciler, const char *name, int64_t *value);
/* The lowest of the classes that are the global default, or NULL. */
const char *priority_default_class(const struct reconciler *reconciler);
int64_t priority_by_default(const struct reconciler *reconciler);

/* class_installer.c */

void class_installer_start(struct reconciler *reconciler);
void class_installer_observe(struct reconciler *reconciler, const struct doc *owner);

/* settings.c */

/* The ConfigMap or a SchedulingShard. */
struct settings_entry {
    struct object object;
    struct arena arena;
    struct doc *doc;
    struct remarks remarks;
    struct status_memo memo;
    struct chore status;
};

extern const struct keeper config_map_keeper, shard_keeper;

/* Of the shards that name the pool, the one called "default", or else the oldest. For the default
 * pool, and within a second, the first by name. */
const struct settings_entry *settings_governing_shard(const struct reconciler *reconciler,
                                                      const char *pool);
/* For when the pool has gained or lost a node. */
void settings_report_shard(struct reconciler *reconciler);
bool settings_concern(const struct reconciler *reconciler, const struct doc *config_map);

/* queues.c */

/* A Queue, a Project or a Department. */
struct queue_entry {
    struct object object;
    struct arena arena;
    struct doc *doc;
    uint64_t spec_hash, rules_hash, warned_hash;
    bool restricts;
    struct project_home home;
    struct queue *queue;
    struct queue_reading reading;
    struct status_memo memo;
    struct chore status, history;
    char
        *foreign_history; /* why its stored history cannot be read, and so is left alone; or NULL */
};

extern const struct keeper queue_keeper;

#define QUEUE_ENTRY_EACH(entry, reconciler)                                                        \
    for (size_t entry##_kind = KIND_QUEUE; entry##_kind <= KIND_DEPARTMENT; entry##_kind++)        \
        MAP_EACH(entry, &(reconciler)->shelves[entry##_kind].objects, struct queue_entry)

void queues_reread(struct reconciler *reconciler);
/* NULL if it has none, or that does not exist. Parents may form a cycle. */
const struct queue_entry *queues_parent(const struct queue_entry *entry);
/* The shorter of a Project's and its Department's, or 0. Groups are touched when it changes. */
int64_t queues_time_limit(const struct queue *queue, enum work_class work_class);
/* Zeroed for a sound queue. */
struct queue_trouble queues_trouble(const struct reconciler *reconciler, struct arena *arena,
                                    const struct queue *queue);
void queues_warn(struct reconciler *reconciler);
/* Has the usage histories stored; at a stop, urgently. */
void queues_store_history(struct reconciler *reconciler, bool urgently);
/* Returns how many it looked at. */
size_t queues_report(struct reconciler *reconciler);

/* pods.c */

struct pod_entry {
    struct object object;
    struct pod pod;
    struct managed_pod
        *managed;        /* NULL for another scheduler's, unless it may be of an admission */
    struct shape *shape; /* as the pod itself says; NULL for another scheduler's that has no node */
    struct company company;
    struct pairs *labels;                /* unless it is managed */
    struct volume_user *volumes;         /* or NULL */
    struct sharer *sharer;               /* if it asks for a fraction */
    struct reservation_pod *reservation; /* if it holds a shared GPU for others */
    struct outsider *outsider;           /* if it holds GPUs outside any queue */
    struct pairs *misdirected; /* kind and name of whoever names a queue but another scheduler */
};

enum binding {
    BINDING_NONE,
    BINDING_PREPARING, /* the pod holds its node from here on, until the cluster says otherwise */
    BINDING_SENDING,
    BINDING_CHECKING, /* it failed repeatedly, yet may have happened: the pod is being read */
    BINDING_DONE,     /* the watch has yet to show it */
    BINDING_REFUSED,  /* the node is let go, and the pod backs off */
};

/* A pod that allot schedules. */
struct managed_pod {
    struct pod_entry *entry;

    /* As observed. */
    struct meta meta;
    struct node *node;
    enum pod_phase phase;
    bool gated, ready;
    bool foreign; /* another scheduler binds it */
    struct pod_times times;
    const char *class_name; /* interned, or NULL */
    int64_t priority;       /* that admission copied from the class, or INT64_MIN */
    struct hold flaw;
    char *version;
    uint64_t condition_hash;
    int64_t unscheduled_since_ms; /* 0 unless it has PodScheduled=False */

    /* As derived. */
    struct dependency *dependencies;
    size_t dependency_count;
    struct hold unshared;   /* why it may not have its fraction */
    struct hold unresolved; /* why it has no group */
    struct group *group;
    struct heap_slot seniority;
    bool generated;
    const char *role; /* interned, or NULL */
    int64_t rank;
    int64_t deadline_ms; /* the shortest that an owner enforces, or 0 */
    bool recreated;
    bool anchors;                  /* it is counted among its group's bound members */
    bool hastened;                 /* its grace period has been cut short */
    struct pod_eviction *eviction; /* or NULL */
    struct admission *admission;   /* in place of a group; or NULL */
    struct gated_pod *own;         /* if it may stand for itself in an admission; or NULL */
    struct pod_run *run;           /* once it is seen bound, if runs are recorded; or NULL */
    struct shadow_case *shadow;    /* or NULL */
    int64_t last_pods;             /* of its controller's gang rule */
    struct link stale, unsynced, lead, borrower, ending, waiting, of_admission, timed;

    enum binding binding;
    unsigned unprepared; /* a bit for each preparer that it waits for */
    struct link of_convoy;
    struct hold refusal;
    uint8_t refusals;
    uint16_t dry_runs;
    bool barred; /* the API server refused its Binding, and has passed no dry run since */
    uint32_t reasons_announced; /* a bit for each reason that had its event */
    char *scheduled_note;       /* of an event that it is owed, or NULL */
    struct chore bind, condition, event;
};

extern const struct keeper pod_keeper;

void pod_touch(struct reconciler *reconciler, struct managed_pod *pod);
void pods_touch_all(struct reconciler *reconciler);
void pods_settle(struct reconciler *reconciler);
/* Tells the engine what is now true of the pod. */
void pod_sync(struct reconciler *reconciler, struct managed_pod *pod);
/* Whether it still wants a node. */
bool pod_waits(const struct managed_pod *pod);

static inline struct managed_pod *managed_of(const struct pod *pod)
{
    return CONTAINER_OF(pod, struct pod_entry, pod)->managed;
}

/* lineage.c */

/* Fails, with the lineage cut to the pod, if an owner or the namespace has not been seen. */
bool lineage_of(const struct reconciler *reconciler, const struct managed_pod *pod,
                struct lineage *lineage);
/* The same, and has the pod depend on all that was looked up, and says what is missing. */
bool lineage_follow(struct reconciler *reconciler, struct managed_pod *pod,
                    struct lineage *lineage);
void lineage_forget(struct reconciler *reconciler, struct managed_pod *pod);

/* shaping.c */

/* After the pod's metadata has been read. `doc` is NULL for a pod that is gone. */
void shaping_observe(struct reconciler *reconciler, struct pod_entry *entry, const struct doc *doc);
/* Holds the shape that the engine is to have for the pod. */
struct shape *shaping_hold(struct reconciler *reconciler, const struct pod_entry *entry);
/* For when something that it depends on has changed. */
void shaping_redo(struct reconciler *reconciler, struct pod_entry *entry);
void shaping_settle(struct reconciler *reconciler);

/* groups.c */

struct pod_group_entry {
    struct object object;
    struct pod_group_reading reading;
    uint64_t hash; /* of all but its status */
    char *pool;    /* by its label, or NULL */
    struct waiting_since waiting;
    struct status_memo memo;
};

/* Lives while it has members or a PodGroup. */
struct group {
    struct workload workload;
    struct pod_group_entry *entry; /* or NULL */
    struct heap members;           /* the first speaks for the group */
    struct list leads, unsynced;
    struct list borrowers; /* the running members that were bound as preemptible */
    struct list ending;    /* the members whose controller is down to its last pods */
    struct hold hold;
    struct link stale, unreported;
    uint64_t node_types_hash;
    enum work_class work_class;

    uint32_t bound_members;
    uint32_t reasons_announced;
    bool hold_stored, creation_sent;
    bool elsewhere; /* its workload is then zeroed */
    bool departing; /* it will be, once the watch shows the Bindings that are under way */
    struct arrival arrival;

    struct stopwatch *stopwatch; /* or NULL; the next three hold only with one */
    struct link of_stopwatch;
    int64_t declared_limit_ms, imposed_limit_ms; /* by its annotation and its Project; or 0 */

    struct list victims; /* evictions for it that have yet to be answered */
    struct list ousted;  /* the same, of tickets */

    uint64_t patch_sent;
    struct chore record, hold_record, status, event;
    char key[]; /* "namespace/name" */
};

/* What a group is, by its first member's owners and its PodGroup. Borrows from both. */
struct group_facts {
    struct lineage lineage;
    struct group_source source;
    struct generated_group generated; /* its `source` is NULL unless allot generates the PodGroup */
    struct workload_spec spec;
    struct applicant applicant;
    enum work_class work_class;
    const char *time_limit;                 /* as written, or NULL */
    int64_t limit_ms;                       /* 0 if there is none, or it is malformed */
    const char *unknown_class;              /* that was asked for and does not exist, or NULL */
    const char *idle_level, *idle_topology; /* see wishes.h */
};

extern const struct keeper pod_group_keeper;

/* `membership` is NULL to leave. */
void group_join(struct reconciler *reconciler, struct managed_pod *pod,
                const struct membership *membership);
void group_touch(struct reconciler *reconciler, struct group *group);
/* Also has the engine told of each member anew. */
void group_touch_members(struct reconciler *reconciler, struct group *group);
void groups_settle(struct reconciler *reconciler);

/* The name of its top owner, or of its hand-written PodGroup. */
const char *group_title(const struct reconciler *reconciler, const struct group *group);

/* NULL for a ticket's workload, and for NULL. */
static inline struct group *group_of(const struct workload *workload)
{
    return workload && !workload->ticket ? CONTAINER_OF(workload, struct group, workload) : NULL;
}

static inline const char *group_name(const struct group *group)
{
    return strchr(group->key, '/') + 1;
}

/* group_facts.c */

/* The group must have a member. Uses the scratch arena. */
void group_derive(struct reconciler *reconciler, const struct group *group,
                  struct group_facts *facts);

/* group_pools.c */

/* Has the group follow its pool. `facts` is NULL if it has no member. Returns that pool. */
const char *group_follow_pool(struct reconciler *reconciler, struct group *group,
                              const struct group_facts *facts);

/* group_reports.c */

void group_want_record(struct reconciler *reconciler, struct group *group);
/* The waiting member that goes first, or NULL. */
const struct managed_pod *group_first_waiting(const struct group *group);
/* Returns how many groups and pods it looked at. */
size_t groups_report(struct reconciler *reconciler);

/* pod_reports.c */

/* For a pod that waits or is being prepared, once the reconciler has settled. Uses the scratch
 * arena. */
void pod_explain(struct reconciler *reconciler, const struct managed_pod *pod,
                 struct explanation *explanation);
void pod_observe_condition(struct managed_pod *pod, const struct doc *doc);
void pod_report(struct reconciler *reconciler, struct managed_pod *pod, int64_t delay_ms);
void pod_announce_scheduled(struct reconciler *reconciler, struct managed_pod *pod);
/* Whether a reason has yet to have its event; notes that it now has. */
bool reason_is_news(uint32_t *announced, const char *reason);

/* binding.c */

/* A step between a pod's placement and its Binding. Each is listed in binding.c. */
struct preparer {
    /* For every pod that is placed. Returns whether its Binding is to wait, in which case
     * binding_prepared or binding_fail must follow, in a later call. */
    bool (*begin)(struct reconciler *reconciler, struct managed_pod *pod);
    /* For every such pod, once it is seen bound, is gone or lets go of its node. */
    void (*end)(struct reconciler *reconciler, struct managed_pod *pod);
    /* May be NULL. The message follows "waits for", and may lie in the scratch arena. */
    void (*explain)(struct reconciler *reconciler, const struct managed_pod *pod,
                    struct explanation *explanation);
};

/* For the pods that the engine has just placed in one decision. */
void binding_start(struct reconciler *reconciler, struct pod *const *pods, size_t count);
/* These two only take a note, and do nothing unless the pod is BINDING_PREPARING. A failure has
 * all the pods of that decision let go of their nodes, say why, and back off. `reason` is a
 * literal. */
void binding_prepared(struct reconciler *reconciler, struct managed_pod *pod,
                      const struct preparer *preparer);
void binding_fail(struct reconciler *reconciler, struct managed_pod *pod, const char *reason,
                  const char *message);
/* For a pod that is BINDING_PREPARING. Uses the scratch arena. */
void binding_explain(struct reconciler *reconciler, const struct managed_pod *pod,
                     struct explanation *explanation);
void bindings_settle(struct reconciler *reconciler);
/* Ends whatever is under way, and tells the engine nothing. */
void binding_forget(struct reconciler *reconciler, struct managed_pod *pod);
/* Ends the binding if what was just observed of the pod settles it. */
void binding_observe(struct reconciler *reconciler, struct managed_pod *pod, const struct doc *doc);
/* At first sight: takes over a refusal that an earlier run wrote in its condition. */
void binding_recall(struct reconciler *reconciler, struct managed_pod *pod, const struct doc *doc);

/* Cancels a Binding that has not been sent, and returns whether there was one. */
bool binding_withdraw(struct reconciler *reconciler, struct managed_pod *pod);

static inline bool binding_holds_node(enum binding binding)
{
    return binding != BINDING_NONE && binding != BINDING_REFUSED;
}

/* eviction.c */

enum eviction_state {
    EVICTION_PLANNED,
    EVICTION_RECORDING,
    EVICTION_READY,
    EVICTION_DONE,
    EVICTION_REFUSED
};

struct pod_eviction {
    struct managed_pod *pod;
    enum eviction_state state;
    enum eviction_cause cause;
    bool deletes; /* the pod, since a budget that must not protect it refused the Eviction */
    int64_t not_before_ms, gone_by_ms;
    struct budget *budget; /* that counts it as taken, or NULL */
    char *by, *note;
    struct chore chore;
    struct link of_claimant, of_admission, listed; /* it is in one of the first two at most */
};

/* For a pod that the engine has just evicted. `claimant` may be NULL. One that is a ticket's has
 * yet to be told of it. */
void eviction_start(struct reconciler *reconciler, const struct eviction *decided,
                    struct workload *claimant);
const char *eviction_word(enum eviction_cause cause);
/* As KAI calls it. */
const char *eviction_action(enum eviction_cause cause);
/* The caller frees it. */
char *eviction_note(enum eviction_cause cause, const struct workload *claimant, const char *title);
/* The "namespace/name" that such a note says it was for, or NULL. `note` may be NULL. */
const char *eviction_note_claimant(struct arena *arena, const char *note);
/* Lets it be sent. */
void eviction_release(struct reconciler *reconciler, struct pod_eviction *eviction);
/* Frees it, and has the pod count as running again. */
void eviction_spare(struct reconciler *reconciler, struct pod_eviction *eviction);
/* The same, and its claim is given up. */
void eviction_call_off(struct reconciler *reconciler, struct pod_eviction *eviction);
void eviction_forget(struct reconciler *reconciler, struct managed_pod *pod);
void eviction_observe(struct reconciler *reconciler, struct managed_pod *pod);
/* Calls off every eviction that has not been sent. */
void evictions_stop(struct reconciler *reconciler);
/* Drops the claims that wait for the cap and whose right may have gone, by the settings or by the
 * edit of that queue, which may be NULL. Those that still have it are made anew. */
void evictions_review(struct reconciler *reconciler, const struct queue *edited);

/* The group that still awaits it, or NULL. */
static inline struct group *eviction_claimant(const struct pod_eviction *eviction)
{
    struct list *victims = eviction->of_claimant.list;

    return victims ? CONTAINER_OF(victims, struct group, victims) : NULL;
}

static inline bool eviction_is_unsent(const struct pod_eviction *eviction)
{
    return eviction->state <= EVICTION_READY && !eviction->chore.in_flight;
}

/* budgets.c */

extern const struct keeper budget_keeper;

/* NULL if none covers the pod. */
struct budget *budget_of(struct reconciler *reconciler, const struct managed_pod *pod);

/* group_holds.c */

void group_add_victim(struct reconciler *reconciler, struct group *group,
                      struct pod_eviction *eviction);
/* Returns the group that it was for, or NULL. */
struct group *group_remove_victim(struct reconciler *reconciler, struct pod_eviction *eviction);
void group_want_hold_record(struct reconciler *reconciler, struct group *group);
/* For a group that holds no room any more: spares its victims that have not been told. Others
 * that count on their room must claim it by a right of their own. */
void group_end_claims(struct reconciler *reconciler, struct group *group);
/* Keeps it from starting while victims are being told, but not while they wait for the cap. */
void group_await_victims(struct reconciler *reconciler, struct group *group);
void groups_follow_holds(struct reconciler *reconciler);
/* Once, before the first decision. */
void groups_restore_holds(struct reconciler *reconciler);

/* world.h - the simulated cluster, for the simulator's own files. */
#pragma once

#include "base/duration.h"
#include "base/heap.h"
#include "sim/sim.h"

/* Time 0, unless there is a snapshot: 2024-01-01T00:00:00Z. */
#define SIM_EPOCH_MS ((int64_t)1704067200000)

/* Within one instant things end, then are deleted, then are created; and only then is anything
 * decided. */
enum turn {
    TURN_END,
    TURN_DELETE,
    TURN_CREATE
};

struct alarm {
    int64_t at_ms;
    enum turn turn;
    uint64_t sequence;
    void (*ring)(struct sim *sim, struct alarm *alarm);
    struct heap_slot slot;
};

enum sim_phase {
    SIM_PENDING,
    SIM_RUNNING,
    SIM_TERMINATING,
    SIM_SUCCEEDED,
    SIM_FAILED
};

/* The pods of one template. */
struct batch {
    struct pod_template template;
    const struct doc *pod; /* what each is made from */
    uint64_t hash;
    struct list active; /* pending or running, oldest first */
    int64_t running, succeeded, failed, made;
    int64_t next_index;
    int64_t withheld; /* the pods that its controller had not made when the snapshot was taken */
    struct sim_object *owner;
    struct heap vacancies; /* the indexes of pods that went without succeeding */
};

struct sim_object {
    const struct kind *kind;
    char *key;
    struct arena *arena;          /* the simulation's, or that of the replayed job it is part of */
    const char *namespace, *name; /* live as long as that */
    const char *uid;
    int64_t created_ns;
    const struct doc *doc;           /* as given; sim_publish adds what the cluster would */
    const struct manifest *manifest; /* or NULL */
    struct sim_object *owner;
    struct list owned;
    struct link sibling, listed, unowned;
    struct alarm deletion, timer;

    /* A pod. */
    enum sim_phase phase;
    const char *node;
    const char *pod_group, *bound_queue, *bound_queue_kind; /* from its Binding */
    bool bound_preemptible;
    int64_t run_ms, started_ms;
    struct batch *batch;
    const struct numbering *numbering; /* or NULL */
    int64_t index;                     /* by that, from 0 */
    const char *reserved_group;        /* of a reservation pod: its key in `reserved_groups` */
    const char *evicted_as;            /* the reason, or NULL */
    struct link came_bound;
    struct link active; /* in its batch; for some other kinds, in a list of the simulation */

    struct volume_reading *volume; /* of a PersistentVolume */

    /* An owner. */
    VEC(struct batch *) batches;
    bool recorded; /* it ran before time 0; of any kind */
    bool stopped;  /* by its deadline */
    struct link unsynced;
    struct watcher *watcher; /* or NULL */
};

/* Hears when the pods of an owner start and stop running. */
struct watcher {
    void (*tell)(struct watcher *watcher, const struct sim_object *pod, bool running);
};

struct sim_event {
    int64_t time_ms;
    const char *type, *namespace, *pod, *workload, *node, *reason, *by;
    struct device_list devices;
    const char *note; /* of an eviction, or NULL */
};

/* What the scheduler has told the owner of some work. */
struct sim_notice {
    int64_t time_ms;
    const char *kind, *namespace, *name, *reason, *message;
};

/* GPUs times milliseconds, up to `since_ms`. */
struct gpu_time {
    total sum, gpus;
    int64_t since_ms;
};

struct sim {
    struct sim_options options;
    struct manifests *manifests;
    struct shards *shards;
    struct arena arena;
    int64_t epoch_ms, now_ms, last_created_ns;
    uint64_t sequence;
    struct heap alarms;
    struct map objects;
    struct list pods, others, unsynced_owners, budgets, limit_ranges;
    struct list pods_with_volumes, stale_claims, stale_volumes; /* by `unsynced` */
    struct list storage_classes, unbound_claims, loose_volumes; /* by `active` */
    bool storage_gained, nodes_changed;
    struct review_context *review;
    int64_t active_ms;      /* when something last happened */
    struct list unowned;    /* objects whose owner is among the manifests, and yet to come */
    struct list came_bound; /* pods whose groups may have no reservation yet */
    struct list unresumed;  /* recorded owners whose controllers have yet to take over */
    struct map reserved_groups;
    VEC(char *) garbage;
    VEC(struct batch *) batches; /* all that there ever were in `arena` */
    int64_t pods_made;

    VEC(struct sim_event) events;
    VEC(struct sim_notice) notices;
    struct map gpu_times; /* by queue */
    struct findings warnings;
};

/* sim.c */

/* Sets it anew if it was set. NEVER clears it. */
void alarm_set(struct sim *sim, struct alarm *alarm, int64_t at_ms, enum turn turn,
               void (*ring)(struct sim *sim, struct alarm *alarm));
void sim_record(struct sim *sim, const char *type, const struct sim_object *pod);
/* Those of one instant come after the ones that were added before. */
void sim_add_manifests(struct sim *sim, struct manifests *manifests);
/* For going on after sim_run, an instant at a time. The next may be NEVER. */
int64_t sim_next_instant_ms(const struct sim *sim);
bool sim_run_instant(struct sim *sim, int64_t at_ms, struct error *err);

/* intents.c */

void sim_apply(struct sim *sim, const struct intent *intent);

/* tap.c */

/* As the tap has it. Returns false if the scheduler crashes. */
bool sim_apply_tapped(struct sim *sim, const struct intent *intent, struct arena *arena,
                      struct outcome *outcome);
void sim_tell_tap(struct sim *sim, const struct sim_object *object, bool removed);

/* admission.c */

/* The object as it would be stored. `former` is NULL at its creation. */
const struct doc *sim_admit(struct sim *sim, const struct kind *kind, const char *namespace,
                            const struct doc *doc, const struct doc *former);
const struct doc *sim_admit_in(struct sim *sim, struct arena *home, const struct kind *kind,
                               const char *namespace, const struct doc *doc,
                               const struct doc *former);
/* As kubectl applies: what others have set since `former` was given stays. `former` may be NULL. */
const struct doc *sim_reapply(struct arena *arena, const struct doc *present,
                              const struct doc *former, const struct doc *given);

/* progress.c */

void controller_report(struct sim *sim, struct sim_object *owner, bool given_up);

/* objects.c: the API server and its garbage collector. */

struct sim_object *sim_find(const struct sim *sim, const struct kind *kind, const char *namespace,
                            const char *name);
/* Borrows `doc` and the names. The object is not yet published. */
struct sim_object *sim_create(struct sim *sim, const struct kind *kind, const char *namespace,
                              const char *name, const struct doc *doc);
/* The same for an object whose memory is to come from `home`. */
struct sim_object *sim_create_in(struct sim *sim, struct arena *home, const struct kind *kind,
                                 const char *namespace, const char *name, const struct doc *doc);
void sim_ensure_namespace(struct sim *sim, const char *namespace);
/* Copies the status, and publishes. */
void sim_publish_all(struct sim *sim);
void sim_set_status(struct sim *sim, struct sim_object *object, const struct doc *status);
/* A copy whose top and metadata can be changed, with the reference to its owner. */
struct doc *sim_owned_by(struct arena *arena, const struct doc *doc,
                         const struct sim_object *owner);
void sim_adopt(struct sim_object *owner, struct sim_object *object);
/* The object as a client would read it. */
struct doc *sim_describe(const struct sim *sim, struct arena *arena,
                         const struct sim_object *object);
/* Shows the object, as it now is, to the reconciler. */
void sim_publish(struct sim *sim, const struct sim_object *object);
void sim_submit(struct sim *sim, const struct manifest *manifest);
/* As a user would: a running pod goes only after its grace period. */
void sim_delete(struct sim *sim, struct sim_object *object);
/* At once. */
void sim_remove(struct sim *sim, struct sim_object *object);
/* Deletes what was left without its owner, namespace or node. */
void sim_collect_garbage(struct sim *sim);
void sim_find_late_owners(struct sim *sim);
void sim_object_free(struct sim_object *object);

/* kubelet.c */

/* Publishes a pod that was submitted, in the phase and on the node that its document gives. */
void kubelet_admit(struct sim *sim, struct sim_object *pod);
void kubelet_start(struct sim *sim, struct sim_object *pod, const char *node);
/* For a pod of a snapshot that is given a run time, which counts from its start. */
void kubelet_limit_run(struct sim *sim, struct sim_object *pod, int64_t run_ms);
void kubelet_terminate(struct sim *sim, struct sim_object *pod);
/* Shortens the grace period of a pod that is terminating. */
void kubelet_hasten(struct sim *sim, struct sim_object *pod, int64_t grace_ms);
/* Adds the pod's node and phase to its document. */
void kubelet_describe(const struct sim *sim, struct arena *arena, const struct sim_object *pod,
                      struct doc *doc);

/* shared_gpus.c */

/* Runs and publishes it, if it is a reservation pod. */
bool reservation_start(struct sim *sim, struct sim_object *pod);
/* Makes the reservations that the pods which were submitted as running must have had. */
void reservations_supply(struct sim *sim);

/* controllers.c */

/* For an owner that was created or replaced. */
void controller_start(struct sim *sim, struct sim_object *owner);
/* For a pod that has just started, or has just stopped being pending or running. */
void controller_pod_started(struct sim *sim, struct sim_object *pod);
void controller_pod_ended(struct sim *sim, struct sim_object *pod, bool was_running);
/* Makes the pods that are missing. */
void controllers_sync(struct sim *sim);

/* For an owner of a snapshot: adopts the pods, and makes none of those that it lacked. */
void controller_resume(struct sim *sim, struct sim_object *owner, struct sim_object *const *pods,
                       size_t count);

/* resumption.c: what was under way when a snapshot was taken. */

/* For an object that was just created from one. */
void resumption_date(struct sim *sim, struct sim_object *object);
/* Once all of its objects are there. */
void resumption_finish(struct sim *sim);
/* From time 0, so that it is negative for the past; `fallback` if it is absent or malformed. */
int64_t resumption_time_ms(const struct sim *sim, const char *timestamp, int64_t fallback);
/* Without --until, a snapshot is not followed to the distant end of its work. */
bool resumption_is_brief(const struct sim *sim);

/* claims.c */

void claims_make_ephemeral(struct sim *sim, struct sim_object *pod);
/* For a pod that its owner has just made, and that is not yet published. */
void claims_make_stateful(struct sim *sim, struct sim_object *pod);

/* storage.c */

/* For an object of any kind that was created or changed. */
void storage_touch(struct sim *sim, struct sim_object *object);
void storage_sync(struct sim *sim);
/* For a claim that is being removed. */
void storage_release(struct sim *sim, const struct sim_object *claim);

/* budgets.c */

void budgets_sync(struct sim *sim);

/* result.c: what both kinds of output show. */

struct pod_result {
    const struct sim_object *pod;
    struct pod_view view;
    const char *phase;
};

struct sim_result {
    struct arena arena;
    struct pod_result *pods;
    struct queue_view *queues;
    struct admission_view *admissions;
    size_t pod_count, queue_count, admission_count;
    int64_t by_phase[SIM_FAILED + 1];
    struct cluster_view cluster;
};

struct sim_result sim_result_of(struct sim *sim);
void sim_result_release(struct sim_result *result);
/* Brings the GPU time of queues up to date with what was just decided. */
void sim_account(struct sim *sim);
double sim_gpu_hours(const struct sim *sim, const struct queue *queue);

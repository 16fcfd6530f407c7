/* admission.h - one Workload, the job or the pods that it stands for, and its ticket.
 *
 * The objects are the truth. Each time that any of them changes the ticket is derived again, and
 * one write is drafted: the first that is missing. So a restart between any two writes goes on from
 * there.
 *
 *     start   create the Workload, write its admission, unsuspend the job with its flavors added
 *     stop    mark it Evicted, suspend the job, restore it, and once its pods are gone clear the
 *             admission
 *
 * The ticket does not wait for the Workload to be created, so that work which arrives together is
 * judged together. While a write is in flight the ticket is left as it is. */
#pragma once

#include "dialect/kueue/explain.h"
#include "dialect/kueue/inject.h"
#include "dialect/kueue/workload_status.h"
#include "reconcile/kueue/objects.h"

struct workload_entry {
    struct object object;
    struct arena arena;
    struct doc *doc;
};

/* Of an eviction that the engine has decided. It may be written once its claimant's hold is. */
struct oust {
    enum eviction_state state;
    enum eviction_cause cause;
    bool pending, for_group;
    char *by, *note;
    struct link of_claimant;
    char *by_queue; /* the claimant's ClusterQueue, or NULL */
};

struct announcement {
    bool about_job, warning;
    char *reason, *note;
};

/* Lives while it has a Workload, a job or pods. */
struct admission {
    char *key; /* "namespace/name" of the Workload */
    char *namespace;
    const char *name;
    int64_t arrival; /* orders those that were created within one second */

    struct workload_entry *entry; /* or NULL */
    struct owner_entry *job;      /* with a suspend flag; or NULL */
    struct list pods, unsynced;
    struct volume_user *volumes; /* of its templates, or NULL */
    size_t gated_pods;           /* those that stand for themselves, with no such job */
    bool lost_workload, saw_workload, deletion_sent;
    int64_t orphaned_ms; /* since when its Workload has had no owner, or 0 */
    uint64_t class_hash; /* of the priority class whose value it last took */

    struct ticket ticket;
    VEC(struct set_company *) companies; /* of its pod sets */
    struct local_usage *usage;           /* held, or NULL */
    struct hold barrier;                 /* why it is not in its queue */
    struct hold refusal;                 /* of its creation, by the API server */
    char *failure;                       /* why a pod of it cannot start, or NULL */
    char *title;                         /* the name of its job */
    bool queued;                         /* it counts as pending */
    bool elsewhere; /* its ticket is then idle, and has neither its sets nor its pods */
    bool may_run, leaving;
    int64_t leaving_ms;     /* since when */
    int64_t short_since_ms; /* of nodes in a domain that it requires; or 0 */
    bool resumes_claim;
    int64_t ends_ms; /* by its time limit or its maximum execution time; or 0 */

    struct shadow_case *shadow; /* or NULL */
    struct oust oust;
    struct list ousted, evicted; /* for it, and yet to be told: admissions, and pods */

    struct chore step, report, timer;
    VEC(struct announcement) announcements; /* once the write in flight has succeeded */
    bool owes_creation_event;
    uint64_t warned_hash, sent_hash;
    int64_t doubted_version; /* see admission_is_in_doubt; or 0 */
    struct link stale, unreported, unready, in_domains, of_cluster_queue, of_local_queue;
};

/* A pod's part in an admission. */
enum errand {
    ERRAND_NONE,
    ERRAND_RELEASE,
    ERRAND_UNGATE, /* a job's pod, from a template in which Kueue left a gate */
    ERRAND_MARK,   /* and then delete */
    ERRAND_DELETE,
    ERRAND_DONE
};

/* A pod that has no job to be suspended, and is held back itself. */
struct gated_pod {
    struct managed_pod *pod;
    struct arena arena;
    struct doc *doc;
    uint64_t request_hash, role_hash;
    bool counted; /* among its admission's gated pods */
    char *set;    /* that it is released into, or NULL */
    enum errand errand;
    bool surplus;
    struct chore chore;
};

/* All that is known of an admission at one moment. It lies in the scratch arena. */
struct situation {
    struct reconciler *reconciler;
    struct admission *admission;
    struct arena *arena;

    const struct object
        *subject;                /* the job, the parent of the pods or the first of them; or NULL */
    const struct doc *described; /* the subject's */
    struct job_sets sets;
    struct job_progress progress;
    bool prebuilt, is_pod_group;

    struct doc *wanted;                   /* the Workload that it calls for, or NULL */
    const char *problem_reason, *problem; /* why none is created, or NULL */
    const struct doc *stored, *status;    /* or NULL */
    bool orphaned;
};

static inline struct admission *admission_of(const struct ticket *ticket)
{
    return CONTAINER_OF(ticket, struct admission, ticket);
}

/* admissions.c */

struct admission *admission_for(struct reconciler *reconciler, const char *namespace,
                                const char *name);
void admission_touch(struct reconciler *reconciler, struct admission *admission);
/* The name of the Workload that the object owns, or else of the one that it should. */
const char *admission_name_for(struct reconciler *reconciler, const struct reference *owner);
bool kueue_manages(const struct reconciler *reconciler, const struct kind *kind,
                   const char *namespace);

/* situation.c */

void situation_of(struct reconciler *reconciler, struct admission *admission,
                  struct situation *situation);
/* Fills in `wanted` once the subject and the sets are known. */
void situation_want(struct situation *situation, const char *queue);
void situation_add_pod_owners(const struct situation *situation, struct doc *workload);
/* Whether its job has changed, so that the Workload no longer covers it. */
bool situation_drifted(const struct situation *situation);
/* When its pods will no longer be waited for: 0 if none is left, NEVER if some are yet to be told.
 */
int64_t situation_active_until_ms(const struct situation *situation);
/* For an orphan: whether its owner is still there, and may be about to make its next pod. */
bool situation_between_pods(const struct situation *situation);
bool situation_ready(const struct situation *situation);

static inline const struct doc *situation_job(const struct situation *situation)
{
    return situation->admission->job ? situation->admission->job->doc : NULL;
}

static inline bool situation_reserved(const struct situation *situation)
{
    return doc_get(situation->status, "admission") &&
           !condition_holds(situation->status, "Finished");
}

/* gated_pods.c */

/* For an admission that has some. */
void gated_pods_describe(struct situation *situation);
/* Decides which are released, and which deleted. */
void gated_pods_direct(const struct situation *situation);
/* pods.c */

/* The top owner by which a gated pod is grouped, or NULL. */
const struct owner_entry *gated_pod_parent(const struct reconciler *reconciler,
                                           const struct lineage *lineage);
bool gated_pod_is_released(const struct managed_pod *pod);

/* tickets.c */

/* Tells the engine what is now true of it. */
void admission_sync(struct situation *situation);
/* Takes it out of the counts of its queues. */
/* Keeps only the first `count` of its companies. */
void admission_keep_companies(struct reconciler *reconciler, struct admission *admission,
                              size_t count);
void admission_leave_queues(struct reconciler *reconciler, struct admission *admission);

/* domains.c */

/* After its ticket was set: has it looked at whenever nodes change, if it holds some by a topology.
 */
void admission_watch_nodes(struct reconciler *reconciler, struct admission *admission);
void admissions_follow_nodes(struct reconciler *reconciler);
/* Brings its topologyAssignment and unhealthyNodes up to date. */
void admission_describe_domains(const struct situation *situation, struct status_edit *edit);
/* After that: why it has to give up its domain, or NULL. */
const char *admission_beyond_mending(struct situation *situation, const struct status_edit *edit);

/* claims.c */

/* Notes that the claimant's hold is being stored. Returns whether any victim waited for that. */
bool admission_victims_begin(struct admission *claimant);
/* The hold is stored. */
void admission_victims_release(struct reconciler *reconciler, struct admission *claimant);
void admission_victims_spare(struct reconciler *reconciler, struct admission *claimant);
/* Its eviction has been written, or is moot. */
void admission_oust_done(struct reconciler *reconciler, struct admission *admission);

/* steps.c */

extern const struct chore_type admission_step_chore;

/* Whether the write of its admission seemed to fail, and may have happened. Its ticket then keeps
 * its quota until the watch or a fresh read tells. */
bool admission_is_in_doubt(const struct admission *admission);

/* For the drafts of an admission's writes. The status is written only if it differs. */
bool step_set_status(struct situation *situation, struct intent *intent,
                     const struct status_edit *edit);
bool step_finish(struct reconciler *reconciler, struct admission *admission,
                 const struct intent *intent, const struct outcome *outcome);
PRINTF_LIKE(5, 6)
void step_announce(struct situation *situation, bool about_job, bool warning, const char *reason,
                   const char *format, ...);
void step_forget_announcements(struct admission *admission);
/* Whether that time has come. If not, the admission is looked at again when it has. */
bool step_is_due(struct situation *situation, int64_t at_ms);
/* Why its pods are being stopped. The second gives the same to a write that stops them. */
const char *admission_stop_words(const struct admission *admission);
void admission_label_stop(const struct admission *admission, struct intent *intent);
struct injection step_injection(struct reconciler *reconciler, const struct admission *admission);

/* life_cycle.c */

/* Makes the next change that the Workload's status is owed, if there is one. */
void life_cycle_advance(struct situation *situation, struct status_edit *edit,
                        struct intent *intent);

/* Of the condition Preempted. */
const char *oust_reason(enum eviction_cause cause);

/* time_limit.c */

/* For one that is admitted: warns, or has it deactivated. Returns whether it is out of time. */
bool time_limit_advance(struct situation *situation, struct status_edit *edit);
/* Marks a Workload that has timed out, and activates it when its limit is raised. */
void time_limit_edit_workload(const struct situation *situation, struct doc *edited);
/* Sets `ends_ms`, from which the engine expects its room to come free. */
void time_limit_note_end(const struct situation *situation);

/* reports.c */

/* For one that may not run. Uses the scratch arena. */
struct refusal_words admission_explain(struct reconciler *reconciler, struct admission *admission);

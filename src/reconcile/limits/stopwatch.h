/* stopwatch.h - the time that limited work has run, and what follows from it.
 *
 *     counting --a notice before the limit--> warned --the notice has passed--> timed out
 *         ^-------------------- the limit is raised -------------------------------+
 *
 * It counts while any pod of the work is bound and has neither ended nor been deleted. There is one
 * for each group that has or had a limit, and one for all the groups of an owner that makes a group
 * of each pod. Its record is stored on the PodGroup, which researchers cannot edit, and is read
 * from there once. */
#pragma once

#include "reconcile/state.h"

struct stopwatch {
    char *key, *namespace;
    struct time_record record;
    int64_t expired_ms; /* the limit that it has used up, or 0 */
    bool restored;      /* its record was read, and has yet to be compared with its pods */

    struct list groups;
    struct list running, waiting, ended; /* of pods; the last are yet to be counted */
    const struct object *pod_group;      /* or NULL */
    struct pairs *anchor;                /* a reference to the owner that it is for, or NULL */
    bool shared;                         /* its PodGroup has no members, and is only for it */
    struct dependency owner_watch;       /* while a raise would resume its owner */

    /* What its groups were last told. */
    struct allowance_left {
        int64_t verdict;  /* an enum time_out */
        int64_t left_ms;  /* at the start of the run; 0 if there is no limit */
        int64_t until_ms; /* 0 unless it runs */
    } told;

    uint64_t stored_hash;
    bool creation_sent, stop_sent, stop_owed;
    bool evicting; /* some evictions wait for its writes */
    struct link stale;
    struct chore timer, write;
};

static inline const char *stopwatch_name(const struct stopwatch *watch)
{
    return strchr(watch->key, '/') + 1;
}

/* stopwatch.c */

void stopwatch_touch(struct reconciler *reconciler, struct stopwatch *watch);

/* counting.c */

/* Puts the pod in the list that it belongs in. */
void stopwatch_sort_pod(struct stopwatch *watch, struct managed_pod *pod);
/* Brings the time used up to date with the lists. */
void stopwatch_count(const struct reconciler *reconciler, struct stopwatch *watch);

/* owners.c */

/* The owner that stands for the work: the anchor, or the last wrapper above it. May be NULL. */
const struct owner_entry *stopwatch_owner(const struct reconciler *reconciler,
                                          const struct stopwatch *watch);
/* The annotation on the anchor or on a wrapper above it, as written; or NULL. */
const char *stopwatch_owners_limit(const struct reconciler *reconciler,
                                   const struct stopwatch *watch);
/* Whether its owner has yet to be kept from replacing its pods. If so, and a raise can undo that,
 * the record says how. */
bool stopwatch_plan_stop(const struct reconciler *reconciler, struct stopwatch *watch);
/* The patch that stops the owner, or that resumes it. */
struct doc *stopwatch_owner_patch(struct reconciler *reconciler, const struct stopwatch *watch,
                                  bool stop);

/* writes.c */

uint64_t stopwatch_hash(const char *record, int64_t expired_ms);
/* After each review: has the next write drafted, and once none is owed lets the evictions go. */
void stopwatch_advance(struct reconciler *reconciler, struct stopwatch *watch);
/* A Warning event for the work, its PodGroup and its running pods. */
void stopwatch_announce(struct reconciler *reconciler, const struct stopwatch *watch,
                        const char *reason, const char *note);

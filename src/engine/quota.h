/* quota.h - the accounts of a cohort tree, one for each flavor and resource.
 *
 * For a queue n with parent p and children c:
 *
 *     S(n) = nominal(n) + sum of (S(c) - G(c))      what its subtree has
 *     G(n) = max(0, S(n) - lending limit)           what it never lends
 *     U(n) = what its tickets hold, or the sum of max(0, U(c) - G(c))
 *
 *     available(n) = max(0, G - U) + min(available(p), S - G - max(0, U - G) + borrowing limit)
 *     potential(n) = min(G + potential(p), S + borrowing limit)
 *
 * A has 9 and may borrow 1; B has 12 and lends 4. So G(B) = 8 and their cohort has 13. While B uses
 * 15 the cohort uses 7, and each has 6 available.
 *
 * Use is kept in both views: now, with the tickets that are leaving; and soon, with those that wait
 * for them instead. */
#pragma once

#include "base/arena.h"
#include "base/heap.h"
#include "base/list.h"
#include "base/map.h"
#include "engine/resources.h"

struct engine;
struct queue;
struct ticket;

/* Amounts are millicores, or whole units of any other resource. */
struct quota_grant {
    const char *flavor, *resource;
    size_t group; /* a pod set takes one flavor for all the resources of a group */
    int64_t nominal;
    int64_t borrowing_limit, lending_limit; /* or AMOUNT_UNLIMITED */
};

/* Whom a queue's work may evict. */
enum reach {
    REACH_NONE,
    REACH_LOWER,
    REACH_LOWER_OR_NEWER,
    REACH_ANY
};

struct quota_rules {
    bool admits;
    bool strict;   /* a first ticket that cannot start holds back the others */
    bool by_usage; /* the entrance that has used least goes first */
    bool next_when_borrowing, next_when_preempting; /* flavor */
    bool prefers_preemption;                        /* to borrowing, between flavors */
    enum reach within_queue, within_cohort;
    bool preempts_to_borrow;
    int64_t highest_victim_to_borrow; /* priority */
};

struct quota_spec {
    const struct quota_grant *grants; /* by group, and in it by flavor, in order of preference */
    size_t grant_count;
    double weight;
    bool unusable;
    struct quota_rules rules;
};

struct quota_account {
    const char *flavor, *resource;
    struct queue *queue;
    struct quota_account *parent; /* NULL at the root */
    int64_t nominal, borrowing_limit, lending_limit;
    total subtree, kept; /* S and G */
    total used[VIEW_COUNT];
    total coming; /* what its subtree is charged soon for admissions that are not stored yet */
    total largest_ranked; /* see contest.h */
    char key[];
};

struct quota_charge {
    struct quota_account *account;
    total amount;
};

/* The largest part of any resource that a queue borrows, in thousandths, and its weight. */
struct dominant_share {
    double borrowed, weight;
};

/* A queue's part in the tournament of contest.h, under fair sharing. */
struct round {
    bool played;             /* or the rest is out of date */
    bool borrows;            /* with its champion, as is the share */
    struct ticket *champion; /* of its subtree, or NULL */
    struct dominant_share share;
};

/* What a queue of a cohort tree has in place of allowances. */
struct quota {
    struct quota_spec spec;
    struct arena arena;

    /* Set by quota_rebuild. */
    struct map accounts_by_key;
    VEC(struct quota_account *) accounts;
    struct queue *root;
    VEC(struct queue *) leaves; /* in a root: the admitting queues of its tree */
    int height;
    bool halted; /* it or a cohort above it is on a cycle, or unusable */

    /* Of an admitting queue; see ticket.h. */
    struct heap lines;
    struct list all_lines, holders;
    size_t claims;
    struct ticket *next; /* while it is among the ready queues */
    struct heap_slot ready;

    /* In a root. */
    struct list parked;
    uint64_t version; /* of its use */
    bool freed;       /* since its lines were last woken */

    struct round round;
    uint64_t rank_version; /* of all that the ranks of its lines depend on */

    /* Scratch, of candidates.c. */
    size_t next_candidate, end_of_candidates;
    uint64_t open; /* the search that still has candidates under it */
};

/* For a cohort or an admitting queue. `parent` names a cohort, which need not be set. A NULL spec
 * makes the queue absent. */
void quota_set(struct engine *engine, struct queue *queue, const char *parent,
               const struct quota_spec *spec);
void quota_free(struct quota *quota);
/* Makes every account anew, empty, once the forest is linked. */
void quota_rebuild(struct engine *engine);

/* An account that the queue does not list is made with no quota. */
struct quota_account *quota_account(struct queue *queue, const char *flavor, const char *resource);
/* The first grant of that resource, or NULL if the queue does not cover it. */
const struct quota_grant *quota_covering(const struct quota *quota, const char *resource);

/* O(depth) for each charge. */
void quota_charge(const struct quota_charge *charges, size_t count, enum view view, int sign);
void quota_charge_coming(const struct quota_charge *charges, size_t count, int sign);
total quota_available(const struct quota_account *account, enum view view);
total quota_potential(const struct quota_account *account);

/* The lowest queue from the account's upward that holds the amount without borrowing, or NULL. */
const struct queue *quota_holder(const struct quota_account *account, total amount);
/* 0 if it does not borrow, and else the height of the cohort that it borrows from. */
int quota_borrow_level(const struct quota_account *account, total amount);

static inline bool quota_borrows(const struct quota_account *account)
{
    return account->used[VIEW_SOON] > account->subtree;
}

/* Whether any admitting queue of the root's tree is above its nominal quota. */
bool quota_tree_borrows(const struct queue *root);
struct dominant_share quota_share(const struct queue *queue);
/* A weight of 0 is above all others. */
int quota_compare_shares(struct dominant_share a, struct dominant_share b);

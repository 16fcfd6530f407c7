/* pools.h - which part of the cluster is one reconciler's to decide.
 *
 * Every reconciler sees every object, so that it can tell what a label on an owner means for a pod
 * and what runs on a node that it is given. What belongs to another pool is `elsewhere`: it is
 * followed, takes room where it runs, and is never written.
 *
 *     node, queue, Cohort, ClusterQueue   its label
 *     LocalQueue, Workload                its ClusterQueue's
 *     group                               its queue's while a pod of it runs; else its label
 *     all else                            the default pool's
 *
 * The default pool's reconciler also speaks for pools that no shard serves, but uses nothing in
 * them. */
#pragma once

#include "base/list.h"
#include "base/map.h"
#include "format/doc.h"

struct managed_pod;
struct queue;
struct reconciler;

/* How the cluster is divided. Whoever changes it must then put every object again. */
struct partition {
    char *label;
    struct map pools; /* that a SchedulingShard serves, by name */
};

struct served_pool {
    char *name;  /* "" for the default one */
    char *shard; /* the one that governs it */
};

enum pool_standing {
    POOL_OWN,
    POOL_ELSEWHERE,
    POOL_UNSERVED /* only ever for the default pool's reconciler */
};

/* Something that was another pool's, and is not used until that one has let go of it. Zeroed, it
 * waits for nothing. */
struct arrival {
    struct link link;
    void (*welcome)(struct reconciler *reconciler, struct arrival *arrival);
};

struct pools_state {
    const struct partition *partition; /* NULL: there is only the default pool */
    char *own;                         /* NULL for the default pool */
    struct list arriving, awaited;     /* the peers are being asked about the second */
    struct list binding_pods;          /* whose Binding the watch has yet to show */
};

/* Whether any shard serves another pool than the default one. */
bool pools_are_divided(const struct reconciler *reconciler);
const char *pool_label(const struct reconciler *reconciler);
/* By the object's label; NULL for the default pool. */
const char *pool_of(const struct reconciler *reconciler, const struct doc *object);
enum pool_standing pool_standing(const struct reconciler *reconciler, const char *pool);
/* Changes with whatever the pool means to this reconciler. */
uint64_t pool_hash(const struct reconciler *reconciler, uint64_t seed, const char *pool);
/* As KAI calls the reconciler's own. */
const char *pool_own_name(const struct reconciler *reconciler);
bool pod_is_elsewhere(const struct reconciler *reconciler, const struct managed_pod *pod);
/* A node that does not exist is the default pool's. */
bool node_is_elsewhere(const struct reconciler *reconciler, const char *name);
bool queue_is_elsewhere(const struct reconciler *reconciler, const struct queue *queue);

/* "node pool 'a'", or "the default node pool". */
const char *pool_words(struct arena *arena, const char *pool);
/* Follows "is in" or "asks for". */
const char *pool_unserved_words(struct arena *arena, const char *pool);
#define POOL_NOT_SERVED "NodePoolNotServed"
#define POOL_CHANGING "ChangingNodePool"

void arrival_begin(struct reconciler *reconciler, struct arrival *arrival,
                   void (*welcome)(struct reconciler *reconciler, struct arrival *arrival));
/* Ends the wait of all that is awaited. */
void arrivals_welcome(struct reconciler *reconciler);
/* Whether no write is under way that would put work into what is no longer its own. It must have
 * caught up. */
bool pool_has_let_go(const struct reconciler *reconciler);

static inline bool arrival_waits(const struct arrival *arrival)
{
    return arrival->link.list != NULL;
}

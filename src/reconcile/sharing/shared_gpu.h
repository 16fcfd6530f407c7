/* shared_gpu.h - one shared GPU, its users and its reservations, for the files of this folder.
 *
 * It exists while it has a user, a reservation, or an order for one that may yet arrive, and for as
 * long keeps its slot open. So the engine gives the whole GPU to nobody else until the watch has
 * shown the reservation gone. */
#pragma once

#include "dialect/kai/gpu_reservation.h"
#include "reconcile/state.h"

/* A node that has shared GPUs. They are settled together. */
struct gpu_host {
    struct node *node;
    struct list gpus;
    struct link stale;
    struct chore alarm;
};

/* A reservation pod that has been asked for, and that the watch has yet to show. */
struct reservation_order {
    char *name;    /* NULL if there is none */
    bool accepted; /* the API server has it */
    bool unsure;   /* a request for it had no clear answer */
    int64_t check_ms;
};

struct shared_gpu {
    struct gpu_host *host;
    uint16_t slot;
    uint16_t number; /* by which people know it */
    char *group;
    char *device; /* that its bound users were given, or NULL if that is not known */
    struct list uses, reservations;
    struct link of_host;

    struct reservation_order order;
    uint64_t orders;
    char *problem;       /* with the last order, or NULL */
    int64_t deadline_ms; /* for a report that is awaited, or 0 */
    struct chore chore;

    bool lost;          /* pods run on it, and no reservation holds it */
    int64_t resting_ms; /* until when it is not looked for again */
};

struct reservation_pod {
    struct pod_entry *entry;
    struct shared_gpu *gpu;
    struct shape *shape;
    char *device, *wanted, *trouble; /* as in struct gpu_reservation */
    bool ended, failing;
    bool condemned; /* it is never relied on again */
    bool deleted;   /* the watch has yet to show it */
    struct link of_gpu;
};

struct gpu_use {
    struct sharer *sharer;
    struct shared_gpu *gpu;
    struct link of_gpu;
};

enum sharer_step {
    SHARER_UNPLACED,
    SHARER_FAILED,
    SHARER_AWAITS_DEVICES,
    SHARER_LABELS,
    SHARER_MAIN_MAP,
    SHARER_EXTRA_MAP,
    SHARER_PREPARED,
    SHARER_BOUND
};

/* A pod that asks for a fraction. */
struct sharer {
    struct pod_entry *entry;
    enum sharer_step step;
    struct fraction fraction; /* it stays as it was when the pod was placed */
    struct gpu_use *uses;
    size_t use_count;
    char *map;                /* its main ConfigMap; NULL if no webhook has wired it */
    VEC(char *) failed_nodes; /* on which its workload got no GPU; the latest last */
    bool map_exists;          /* the one of the present step */
    struct chore chore;
};

/* shared_gpu.c */

/* Each finds it or makes it. A new one is named after `seed`. */
struct shared_gpu *shared_gpu_of_group(struct reconciler *reconciler, const char *node,
                                       const char *group);
struct shared_gpu *shared_gpu_of_slot(struct reconciler *reconciler, const struct node *node,
                                      uint16_t slot, uint64_t seed);
void host_touch(struct reconciler *reconciler, struct gpu_host *host);
void hosts_touch(struct reconciler *reconciler);

/* The reservation that holds it, or will once it has reported; or NULL. */
struct reservation_pod *shared_gpu_holder(const struct shared_gpu *gpu);
/* Whether a pod may have been told its device, which must then not change. */
bool shared_gpu_is_pinned(const struct shared_gpu *gpu);
/* Whether a pod waits for it. */
bool shared_gpu_is_awaited(const struct shared_gpu *gpu);
/* Turns back the pods that are being prepared for it. */
void shared_gpu_fail(struct reconciler *reconciler, struct shared_gpu *gpu, const char *why);

/* reservations.c */

/* Books them, judges them, and has the write made that is missing. Returns when that is next
 * needed, or NEVER. */
int64_t reservations_settle(struct reconciler *reconciler, struct shared_gpu *gpu);

/* lost_gpu.c */

/* Notes whether it is lost, and says so. Returns when that is next needed, or NEVER. */
int64_t lost_gpu_settle(struct reconciler *reconciler, struct shared_gpu *gpu);
/* Whether one more reservation is to be made in search of it. */
bool lost_gpu_wants_reservation(const struct reconciler *reconciler, const struct shared_gpu *gpu);
/* Ends the search for a while. */
void lost_gpu_rest(struct reconciler *reconciler, struct shared_gpu *gpu);

/* sharers.c */

/* `uses` has room for one more. */
void sharer_join(struct sharer *sharer, struct shared_gpu *gpu);
/* Has the pods of its workload prefer any other node to the one that it has. */
void sharer_note_failure(struct reconciler *reconciler, const struct sharer *sharer);
/* Leaves it unplaced. */
void sharer_leave(struct reconciler *reconciler, struct sharer *sharer);

/* handover.c */

/* Goes on if all its devices are known, and turns it back if one that was known no longer is. */
void sharer_settle(struct reconciler *reconciler, struct sharer *sharer);
void sharer_fail(struct reconciler *reconciler, struct sharer *sharer, const char *why);

/* prerequisites.c */

/* Has the namespace, account and role of reservation pods made, unless that was tried lately.
 * Returns whether it is under way; every host is touched when it ends. */
bool prerequisites_want(struct reconciler *reconciler);
bool prerequisites_under_way(const struct reconciler *reconciler);

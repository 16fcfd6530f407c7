/* node.h - the one ledger of nodes: what each has, and what pods hold of it.
 *
 * A node lives while it is present or a pod names it, so pods may arrive before their node and
 * outlast it. Use may exceed capacity, because others bind pods too and capacity can drop. */
#pragma once

#include "engine/attachments.h"
#include "engine/disks.h"
#include "engine/node_index.h"
#include "engine/shape.h"

struct node_spec {
    const struct pairs *labels;
    const struct taint *taints;
    size_t taint_count;
    struct resources capacity;
    bool usable; /* whether its capacity is there to be shared between queues */
    struct device_spec devices;
};

struct account {
    int64_t capacity;
    total booked[BOOKING_COUNT];
};

struct port_booking {
    struct host_port port;
    enum booking booking;
};

struct named_account {
    const char *name; /* interned */
    struct account account;
};

struct node {
    int64_t free[VIEW_COUNT][INDEXED_COUNT]; /* never negative */
    uint64_t marks, name_hash;
    uint32_t id;
    bool present, usable;
    bool shunned; /* for a while, since its kubelet refused a pod */
    char *name;
    struct index_entry entries[INDEX_COUNT];
    struct account accounts[DIMENSION_COUNT];
    total foreign[METER_COUNT]; /* the part of its use that no queue is charged for */
    VEC(struct named_account) named;
    VEC(struct port_booking) ports;
    struct device_spec device_spec; /* its resource is interned */
    bool devices_closed;
    VEC(struct device) devices;
    VEC(struct presence) presences;
    struct attachments attachments;
    struct node_disks disks;
    struct list pods, promised;
    struct pairs *labels;
    VEC(struct taint) taints; /* their strings are interned */
    size_t users;
    struct link listed, gained, promising;
};

struct node *node_hold(struct engine *engine, const char *name);
/* Accepts NULL. */
void node_drop(struct engine *engine, struct node *node);
/* Makes the node present, as `spec` says, or absent if that is NULL. The caller holds it. */
void node_set(struct engine *engine, struct node *node, const struct node_spec *spec);

/* Keeps new pods off it, or lets them on again. */
void node_shun(struct engine *engine, struct node *node, bool shunned);

/* Books (1) or frees (-1) one pod's room, and tells nobody: trials use this. A fraction must have
 * landed. */
void node_book(struct engine *engine, struct node *node, const struct shape *shape,
               enum booking booking, int sign);
/* For the accounts that node_book keeps in other files. The name is interned. */
void node_book_named(struct engine *engine, struct node *node, const char *name,
                     enum booking booking, int64_t amount);
void node_refresh_free(struct engine *engine, struct node *node);
/* Counts (1) or uncounts (-1) a used pod as one that no queue is charged for. */
void node_count_foreign(struct engine *engine, struct node *node, const struct shape *shape,
                        int sign);
/* Says that the node really changed, and whether work may now fit that did not. */
void node_note_change(struct engine *engine, struct node *node, bool gained);

/* What the node lacks for the shape. For REFUSAL_LACKS_NAMED, *name says which resource. */
enum refusal node_shortage(const struct node *node, const struct shape *shape, enum view view,
                           const char **name);
/* The most pods of the shape that it could take, if their rules let them; at most `limit`. The
 * shape's constraint must be cached. */
int64_t node_room_for(const struct node *node, const struct shape *shape, enum view view,
                      int64_t limit);
/* Whether a pod that is booked as promised will have its room. Rules to join and to spread depend
 * on the order of pods, and are judged only when it starts. */
bool node_keeps_promise(struct engine *engine, struct node *node, const struct shape *shape);
/* When the last pod that is leaving it should be gone; 0 if none is. */
int64_t node_last_leaver_ms(const struct node *node);
/* An empty account if the node has nothing of that interned name. */
struct account node_named_account(const struct node *node, const char *name);

/* The shape's constraint must be cached. */
static inline bool node_takes(const struct node *node, const struct shape *shape, enum view view)
{
    const char *unused;

    return bitset_has(&shape->constraint->nodes, node->id) &&
           node_shortage(node, shape, view, &unused) == REFUSAL_NONE;
}

/* A quick test on what is free: a fraction needs room on an open device, or a whole one. */
static inline bool node_may_have_device(const int64_t free[INDEXED_COUNT],
                                        const struct fraction *fraction)
{
    return free[METER_GPU] >= GPU_UNIT || free[INDEXED_SHARE] >= GREATER(fraction->share, 1);
}

/* Whether the shape has a fraction that fits on devices which are open already. */
static inline bool node_shares_device(const struct node *node, const struct shape *shape,
                                      enum view view)
{
    uint16_t slots[FRACTION_MAX_DEVICES];
    int fresh;

    return shape->fraction.count &&
           devices_choose(node, &shape->fraction, view, STRATEGY_BINPACK, slots, &fresh) && !fresh;
}

/* Negative where the node is overcommitted. */
static inline total account_room(struct account account, enum view view)
{
    total now = account.capacity - account.booked[BOOK_USED];
    total soon = now + account.booked[BOOK_LEAVING] - account.booked[BOOK_PROMISED];

    return view == VIEW_SOON ? soon : LESSER(now, soon);
}

static inline int64_t account_free(struct account account, enum view view)
{
    total room = account_room(account, view);

    return (int64_t)GREATER(room, 0);
}

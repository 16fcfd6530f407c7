/* ticket.h - work that is admitted whole, before its pods exist.
 *
 *     waiting --quota and nodes are free--------------------------> holding --evicted--> leaving
 *        |  ^                                                          ^
 *        |  +--the room is lost, or time runs out--+                   |
 *        +--others are evicted for it---------> claiming --they go-----+
 *
 * From `claiming` on it has its quota, and a seat (seats.h) for each pod that does not run. */
#pragma once

#include "engine/quota.h"
#include "engine/workload.h"

enum {
    TICKET_MAX_SETS = 18
};

enum ticket_state {
    TICKET_IDLE,
    TICKET_WAITING,
    TICKET_CLAIMING,
    TICKET_HOLDING,
    TICKET_LEAVING
};

/* What each pod of a set is charged. */
struct demand {
    const char *resource;
    int64_t amount;
    bool optional;      /* it is not charged where the queue does not cover it */
    const char *flavor; /* that it is charged to, or NULL */
    unsigned meters;    /* a bit for the meter that it is, if any */
};

struct ticket_set {
    const char *name; /* the role of its pods */
    struct shape *shape;
    int64_t count, least; /* it may be admitted with fewer pods, down to the least */
    bool placed;          /* false if it is admitted on quota alone */
    struct demand *demands;
    size_t demand_count;
    struct set_wish wish;

    /* The engine's own. */
    int64_t granted, running;
    struct shape *confined; /* to its flavors; held, or NULL */
    struct list seats;
};

/* One of several ways into a queue. The caller owns it. */
struct entrance {
    double usage; /* for its weight; call ticket_lines_reorder after changing it */
};

struct ticket_spec {
    enum ticket_state state; /* any but TICKET_CLAIMING */
    const char *queue;
    const struct entrance *entrance; /* or NULL */
    int64_t priority;
    int64_t queued_ns, reserved_ms;
    uint64_t family;
    bool resumes_claim; /* others were evicted for it before a restart */
    const struct ticket_set *sets;
    size_t set_count;
};

struct ticket {
    struct workload workload; /* its seats and its pods; the caller gives the name */
    enum ticket_state state;
    const struct entrance *entrance;
    int64_t queued_ns, reserved_ms;
    bool resumes_claim;
    struct ticket_set *sets;
    size_t set_count;
    struct arena arena;
    uint64_t hash; /* of what it asks for */

    bool decided;        /* by the engine, and the caller has yet to say so too */
    bool seats_in_doubt; /* some may have lost their room */
    int64_t won_ms;      /* when it got what others were evicted from, or 0 */
    int64_t expires_ms;  /* while claiming */
    VEC(struct quota_charge) charges;

    struct ticket_line *line;
    struct heap_slot slot;
    struct link listed, holder, claim, stale, seating, short_of_seats, lapsed;
};

/* The engine's tickets. */
struct tickets {
    struct map flavors, lines_by_key;
    struct list all, lines;
    struct heap ready_queues; /* by their next tickets, as if none borrowed */
    struct list stale, short_of_seats, to_seat, unseated;
    struct list claims, claims_to_review; /* each claim is in one of the two */
    struct list lapsed; /* for the caller to empty: those whose claim has come to nothing */
    int64_t first_expiry_ms;
    uint64_t serial;
    bool quota_freed;
    bool blocked;
};

/* A zeroed ticket whose workload has a name is set before pods join it. Setting it to wait for what
 * it has just been granted changes nothing. */
void ticket_set(struct engine *engine, struct ticket *ticket, const struct ticket_spec *spec);
/* Its pods must have left it. */
void ticket_clear(struct engine *engine, struct ticket *ticket);
/* For the engine's decisions. Its flavors and counts must be those that it is to hold. */
void ticket_move(struct engine *engine, struct ticket *ticket, enum ticket_state state);
void ticket_note_decided(struct engine *engine, struct ticket *ticket, bool decided);
/* Adds up what the first `set_count` sets are granted, in the flavors that they have so far. */
void ticket_add_up(struct ticket *ticket, size_t set_count);
/* Sets `confined` from the set's flavors. */
void ticket_confine(struct engine *engine, struct ticket_set *set);
/* The name of the topology of the set's flavors, or NULL. */
const char *ticket_set_topology(const struct engine *engine, const struct ticket_set *set);
/* Whether it holds quota and requires a level, but the flavor that named the topology is gone. */
bool ticket_set_is_adrift(const struct engine *engine, const struct ticket *ticket,
                          const struct ticket_set *set);
/* Charges every ticket to accounts that were made anew. */
void tickets_recharge(struct engine *engine);

/* For trials: takes what a holder is charged off the accounts (1), or puts it back (-1). */
void ticket_lift(const struct ticket *ticket, int sign);
/* Whether an account at or above its queue borrows, with it and the stored admissions alone. */
bool ticket_surely_borrows(const struct ticket *ticket, const struct quota_account *account);
/* For the accounts of divided queues: whether it holds some of that meter on loan. */
bool ticket_borrows(const struct ticket *ticket, enum meter meter);

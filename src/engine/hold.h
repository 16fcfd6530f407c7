/* hold.h - room that is promised to waiting pods while others leave it.
 *
 *     promised --its nodes and queues have real room, or other nodes do--> placed
 *        |
 *        +--a pod or a node changes, the room is lost, or time runs out--> waiting again
 *
 * A promised pod counts on its node, in its queues and in its gang as if it ran, but only in the
 * view of what will be. So nobody can take the room, and nobody evicts a second time for the same
 * need. */
#pragma once

#include "engine/placement.h"

struct room_hold {
    struct workload *workload;
    VEC(struct pod *) pods;
    bool blocks; /* the workload's later holds need it to start first */
    bool cost_evictions;
    bool has_rules; /* pods on other nodes can take its room away */
    int64_t made_ms, expires_ms;
    struct link of_workload, of_shape, to_review;
    struct heap_slot timer;
};

/* Promises the plan's nodes to the bid's pods. Its victims must be leaving already. */
struct room_hold *hold_make(struct engine *engine, const struct bid *bid, const struct plan *plan);
/* Promises room to the workload's next bids on these nodes, as far as they will have it. */
void holds_restore(struct engine *engine, struct workload *workload, const char *const *nodes,
                   size_t count, int64_t expires_ms);
void hold_drop(struct engine *engine, struct room_hold *hold);
void holds_drop_all(struct engine *engine, struct workload *workload);

/* While some of its victims have yet to be told, none of a workload's holds starts. */
void holds_await_victims(struct engine *engine, struct workload *workload, bool pending);
/* For a leaving pod that stays after all: drops the holds that counted on it to keep a queue's
 * limit. Those that counted on its node are reviewed like any others. */
void holds_make_way(struct engine *engine, const struct pod *pod);

/* Notes the holds that the nodes which changed bear on. */
void holds_note_nodes(struct engine *engine);
/* Drops the holds that expired or lost their room, and starts one that can, if there is one. Its
 * pods are added to the decision. */
struct decision;
bool holds_start_next(struct engine *engine, struct decision *decision);
bool hold_expires_first(const struct heap_slot *a, const struct heap_slot *b);

/* Whether more of the workload may only be promised, since what it needs first has not started. */
bool holds_block(const struct workload *workload);

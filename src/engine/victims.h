/* victims.h - the pods that a trial has marked for eviction, in pieces that go together.
 *
 * A marked pod counts as leaving on its node, in its queues and in its gang. An elastic pod is a
 * piece by itself. Taking a pod that its gang needs takes the gang: first its elastic pods one by
 * one, each of which must be lawful, and then its core. Pieces are undone in the reverse of their
 * order. */
#pragma once

#include "engine/rights.h"

/* What evicting costs; the first difference decides. */
struct cost {
    int64_t ready_ms; /* with ACTION_WAIT: when the last of them ends */
    bool guaranteed;  /* some victim is within its guarantee */
    bool provokes;    /* some victim would come back and evict others in turn */
    total gpus;
    enum tier tier;
    int64_t priority; /* the highest */
    double lost_work;
    int64_t cores, pods;
    int64_t age; /* of the oldest; the younger go first */
};

struct piece {
    uint32_t first, count; /* of `pods` */
    bool core, spared;
    struct right right;
    struct cost cost;
    total former_largest[2][METER_COUNT]; /* of its lane and its rival */
};

struct victims {
    struct claimant *claimant;
    VEC(struct piece) pieces;
    VEC(struct pod *) pods;
};

/* Takes the pod, and whatever must go with it. Takes nothing if any of that is not lawful. */
bool victims_take(struct victims *victims, struct pod *pod);
/* What taking that pod would cost if it went alone, with TIER_NO_RIGHT if it may not be taken. */
struct cost victims_quote(const struct claimant *claimant, const struct pod *pod);
/* Leaves that many pieces. */
void victims_undo_to(struct victims *victims, size_t mark);
/* Gives a piece back, or takes it again. Returns false, and does nothing, if it is an elastic pod
 * that would be left without its gang. */
bool victims_spare(struct victims *victims, struct piece *piece, bool spared);
/* Of the pieces from `mark` on that are not spared. */
struct cost victims_cost(const struct victims *victims, size_t mark);
/* Undoes everything. */
void victims_release(struct victims *victims);

int cost_compare(const struct cost *a, const struct cost *b);

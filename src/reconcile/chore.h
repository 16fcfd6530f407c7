/* chore.h - a write that may be owed for one object.
 *
 *     idle --want--> due --draft--> in flight --success--> idle
 *                     ^                 | failure
 *                     +---- waiting <---+   (backing off, or told to wait)
 *
 * A chore is drafted only when the caller has room, and yields nothing if the object already says
 * the same. Wanting one that is in flight has it drafted again afterwards. A zeroed chore
 * is idle. */
#pragma once

#include "base/heap.h"
#include "reconcile/intent.h"
#include "reconcile/store.h"

struct chore_type {
    enum urgency urgency;
    /* Fills the intent, or returns false if there is nothing to write. */
    bool (*draft)(struct reconciler *reconciler, struct chore *chore, struct intent *intent);
    /* Returns whether to back off and try again. NULL: never. */
    bool (*finish)(struct reconciler *reconciler, struct chore *chore, const struct intent *intent,
                   const struct outcome *outcome);
    /* Called instead of drafting when a wait ends. May be NULL. */
    void (*wake)(struct reconciler *reconciler, struct chore *chore);
};

struct chore {
    const struct chore_type *type;
    struct link due;
    struct intent *in_flight;
    int64_t not_before_ms;
    struct heap_slot timer;
    uint8_t failures;
    bool wanted_again;
};

/* The due chores of one type. Types take turns, so that a flood of one cannot starve another. */
struct chore_queue {
    const struct chore_type *type;
    struct list chores;
    struct link turn;
};

struct chores {
    struct map queues; /* by type */
    struct list turns[URGENCY_COUNT];
    struct heap timers;
    struct list events[URGENCY_COUNT], in_flight; /* of intents; the events are drafted already */
};

void chore_want(struct reconciler *reconciler, struct chore *chore, const struct chore_type *type);
void chore_want_after(struct reconciler *reconciler, struct chore *chore,
                      const struct chore_type *type, int64_t delay_ms);
/* Leaves it idle. The outcome of an intent in flight is then ignored. */
void chore_cancel(struct reconciler *reconciler, struct chore *chore);

/* Queues a Warning event about the configuration, for the object and for the log. */
void chores_warn(struct reconciler *reconciler, const struct object *about, const char *reason,
                 const char *message);
/* Queues an event about an eviction, whose object may be gone before there is room to send it. */
void chores_announce(struct reconciler *reconciler, const struct object *about, const char *reason,
                     const char *note, const char *action);
/* The same for any other routine event. */
void chores_tell(struct reconciler *reconciler, const struct object *about, bool warning,
                 const char *reason, const char *note);
/* A Warning event that is not put off for routine ones, and that a silent caller gets too. */
void chores_alert(struct reconciler *reconciler, const struct object *about, const char *reason,
                  const char *note);
/* Makes the chores due whose wait has ended. */
void chores_advance(struct reconciler *reconciler);
int64_t chores_deadline(const struct chores *chores);
struct intent *chores_next(struct reconciler *reconciler, enum urgency urgency);
void chores_finish(struct reconciler *reconciler, struct intent *intent,
                   const struct outcome *outcome);
void chores_release(struct chores *chores);

/* For drafts. The intent keeps its own copy of the subject and the body. */
bool intent_fill(struct intent *intent, enum intent_type type, const struct object *subject,
                 const struct doc *body);
/* What must not have changed since `from` was seen. The status may change under a generation. */
enum guard {
    GUARD_VERSION,
    GUARD_GENERATION
};
bool intent_fill_edit(struct intent *intent, const struct object *subject, const struct doc *from,
                      const struct doc *to, enum guard guard);
bool intent_fill_deletion(struct intent *intent, const struct object *subject);
bool intent_fill_event(struct reconciler *reconciler, struct intent *intent,
                       const struct object *subject, bool warning, const char *reason,
                       const char *note);

/* Keeps a status from being written twice, also where the object's schema drops part of it. */
struct status_memo {
    uint64_t observed;     /* what the object has */
    uint64_t sent, stored; /* what was last written, and what the server kept of that */
};

/* Returns whether the object's status is not the one that was last seen. */
bool status_observe(struct status_memo *memo, const struct doc *object);
bool status_draft(const struct status_memo *memo, struct intent *intent,
                  const struct object *subject, const struct doc *status);
/* Returns whether to try again. */
bool status_finish(struct status_memo *memo, const struct intent *intent,
                   const struct outcome *outcome);

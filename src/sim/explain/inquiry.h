/* inquiry.h - one piece of work under question, for the files of this folder. */
#pragma once

#include "reconcile/contenders.h"
#include "sim/explain/explain.h"
#include "sim/world.h"

/* How many entries a list of an answer has at most. */
enum {
    MOST_LISTED = 10
};

/* The simulation at the present, which only trials take further. */
struct scene {
    struct sim *sim;
    struct arena *arena;
    const struct question *question;
    struct contender *contenders;
    size_t contender_count;
    int64_t patience_ms; /* how long a change may take to work: until any victim has gone */
    size_t first_event;  /* of the submission, if there is one */
};

struct tally {
    int64_t pods[SIM_FAILED + 1]; /* by phase */
    const struct sim_object *first_waiting, *any_pod;
    struct contender contender;
};

/* A top owner, a bare pod, or the bare pods of one group. */
struct inquiry {
    struct scene *scene;
    const struct sim_object **roots;
    size_t root_count;
    const char *pod; /* the one that was asked about, or NULL */
    struct tally tally;
    struct obstacle obstacle;
};

/* inquiry.c */

/* About the work that the object is a part of, unless it is a pod and meant `by_itself`. */
struct inquiry inquiry_open(struct scene *scene, const struct sim_object *object, bool by_itself);
void tally_work(struct sim *sim, struct tally *tally, const struct sim_object *object);
/* Whether the object is one of its roots, or lies below one. */
bool inquiry_covers(const struct inquiry *inquiry, const struct sim_object *object);
/* The object as its user gave it. */
const struct doc *given_doc(const struct sim_object *object);
void put_seconds(struct arena *arena, struct doc *record, const char *key, int64_t ms);
void put_gpus(struct arena *arena, struct doc *record, const char *key, total amount);

/* change.c */

enum edit_action {
    EDIT_CREATE,
    EDIT_PATCH,
    EDIT_RESUBMIT /* it is deleted, and created anew */
};

struct edit {
    enum edit_action action;
    const struct kind *kind;
    const char *namespace, *name;
    const struct doc *before; /* NULL for a creation */
    struct doc *after;
    struct edit *next;
};

/* Zeroed but for the arena, it changes nothing. */
struct change {
    struct arena *arena;
    struct edit *first, *last;
    struct text words;
};

/* The object's document as changed so far, to be changed further. */
struct doc *change_edit(struct change *change, const struct sim_object *object,
                        enum edit_action action);
/* A new object with only its names. */
struct doc *change_create(struct change *change, const struct kind *kind, const char *namespace,
                          const char *name);
/* Adds a clause to its description. */
PRINTF_LIKE(2, 3) void change_say(struct change *change, const char *format, ...);
/* Makes it, in the next two instants. Fails also if the webhook would refuse it. */
bool change_make(struct sim *sim, const struct change *change, struct error *err);
/* As an array of manifests and JSON patches. */
struct doc *change_describe(struct arena *arena, const struct change *change);
void change_release(struct change *change);

/* trial.c */

/* What follows from a change, or from none, until the work starts or `span_ms` have passed. The
 * result has `startsInSeconds` if it starts, and `placement`, `evicts` and `startsFirst`. It is
 * NULL only if no trial could be run. */
struct doc *trial_run(const struct inquiry *inquiry, const struct change *change, int64_t span_ms,
                      struct error *err);
/* Adds `placement` and `evicts` for the events from that one on. */
void trial_put_effects(const struct inquiry *inquiry, size_t first_event, struct doc *record);

/* remedies_*.c: the ideas, the least intrusive first. */

enum {
    MOST_VARIANTS = 8, /* of one type of remedy */
    GIBIBYTE = 1 << 30
};

/* One way to change things. A higher level, from 1 to `most`, is a larger change. */
struct remedy {
    const char *type; /* of neighbours with one type, only the first that works is suggested */
    void (*apply)(const struct inquiry *inquiry, const struct remedy *remedy, int64_t level,
                  struct change *change);
    int64_t most;
    bool combines; /* with others, where none is enough alone */
    bool by_administrator;
    bool diminishes; /* the work, which is the last thing to combine with an administrator's */

    /* What `apply` works on. */
    const struct sim_object *object;
    const struct doc *doc;
    const char *key, *value;
    int64_t amount, step;
};

struct remedies {
    VEC(struct remedy) list;
};

void remedies_of_work(const struct inquiry *inquiry, struct remedies *remedies);
void remedies_of_queues(const struct inquiry *inquiry, struct remedies *remedies);
/* For work that names a LocalQueue. */
void remedies_of_admission(const struct inquiry *inquiry, struct remedies *remedies);
void remedies_of_nodes(const struct inquiry *inquiry, struct remedies *remedies);

static inline int64_t steps_for(total amount, int64_t step)
{
    return amount_clamp((amount + step - 1) / step);
}

/* suggest.c */

/* Adds `suggestions` and `trials`. `unchanged` is the trial of no change. */
bool suggest(const struct inquiry *inquiry, const struct doc *unchanged, struct doc *answer,
             struct error *err);

/* evictions.c */

/* Adds the evictions of what had that name, or of the work if `inquiry` is not NULL. */
void evictions_recall(const struct scene *scene, const struct inquiry *inquiry,
                      const char *namespace, const char *name, struct doc *answer);

/* answer_work.c and answer_queue.c */

struct doc *answer_work(const struct inquiry *inquiry, struct error *err);
/* Adds a contender to an array. */
struct doc *answer_list(struct arena *arena, struct doc *list, const struct contender *contender);
/* For a LocalQueue, `view` is its ClusterQueue's or NULL. */
struct doc *answer_queue(struct scene *scene, const struct queue_view *view,
                         const struct sim_object *local_queue, struct error *err);

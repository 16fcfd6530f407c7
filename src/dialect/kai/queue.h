/* queue.h - a Queue as the engine's facts, and the engine's state as its status. */
#pragma once

#include "dialect/remarks.h"
#include "engine/queue.h"

struct queue_reading {
    struct queue_spec spec; /* unusable if the remarks hold an error */
    const char *parent;     /* borrowed from the document, or NULL */
    bool has_omissions;     /* whether strictKai reads it differently */
    struct remarks remarks;
};

/* With `strict`, whatever is omitted is zero, as in KAI. */
struct queue_reading queue_read(const struct doc *queue, bool strict);

/* A Queue that KAI could not have stored is written in Kubernetes quantities. */
bool queue_counts_cores(const struct doc *spec);

/* The parts of that which Projects and Departments share. A bare CPU number counts millicores
 * unless `cores`. */
bool queue_read_amount(const struct doc *value, enum meter meter, bool cores, int64_t *amount,
                       struct error *err);
bool queue_read_weight(const struct doc *value, int64_t *weight, struct error *err);
/* Judges the metadata, and whether the whole is usable. */
void queue_finish_reading(struct queue_reading *reading, const struct doc *object);

/* Why a faulty queue starts no work. `reading` is that of the queue at fault, or NULL if that one
 * does not exist. */
struct queue_trouble {
    const char *reason, *message;
};

struct queue_trouble queue_trouble(struct arena *arena, const struct queue *queue,
                                   const struct queue_reading *reading);

/* "40 GPUs", "unlimited", or "not tested". */
const char *queue_quota_words(struct arena *arena, const struct queue *queue, enum meter meter);
const char *queue_limit_words(struct arena *arena, const struct queue *queue, enum meter meter);
const char *queue_weight_words(struct arena *arena, const struct queue *queue, enum meter meter);
/* Adds all of those as the member "understood", unless the queue is unusable. */
void queue_put_understood(struct arena *arena, struct doc *parent, const struct queue *queue);

/* `trouble` is zeroed for a sound queue, and `former` is its present status. */
struct doc *queue_status(struct arena *arena, const struct queue *queue,
                         const struct queue_reading *reading, struct queue_trouble trouble,
                         const struct doc *former, int64_t now_ms);

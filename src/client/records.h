/* records.h - what commands show of jobs, queues and nodes. A record is what -o json prints, and
 * tables are drawn from it. Amounts are numbers of GPUs, cores and bytes; what is unknown, or has
 * no bound, is left out. */
#pragma once

#include "client/jobs.h"
#include "engine/resources.h"

/* job_records.c */

struct doc *job_record(struct arena *arena, const struct job *job, const struct doc *services,
                       int64_t now_ms);
/* Adds its pods, its events and its last preemption. */
void job_record_add_details(struct arena *arena, struct doc *record, const struct job *job,
                            struct objects events, int64_t now_ms);

/* queue_records.c */

enum queue_selection {
    SELECT_PROJECTS = 1,
    SELECT_DEPARTMENTS = 2,
    SELECT_ALL_QUEUES = 7
};

/* An array, in which each is followed by those below it. LocalQueues are those of `namespace`, or
 * of all if that is NULL. A kind that may not be listed is left out and named in *gap; that is a
 * failure only if none may. */
struct doc *queue_records(struct client *client, enum queue_selection selection,
                          const char *namespace, const char **gap, struct error *err);

/* node_records.c */

/* An array. What is allocated is left out, and *gap says why, if not all pods may be listed. */
struct doc *node_records(struct client *client, const char **gap, struct error *err);

/* records.c */

void record_put_amount(struct arena *arena, struct doc *record, const char *key, enum meter meter,
                       total amount);
/* The amount that a quantity stands for, in the engine's unit; 0 if it is absent or malformed. */
total quantity_amount(const struct doc *quantity, enum meter meter);
/* As a person says it, such as 45s, 3m, 5h or 12d. */
const char *age_words(struct arena *arena, int64_t ms);
const char *duration_words(struct arena *arena, int64_t ms);

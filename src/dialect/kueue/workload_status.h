/* workload_status.h - the changes of a Workload's life, each as an edit of its status. */
#pragma once

#include "dialect/kueue/queues.h"
#include "dialect/kueue/workload.h"
#include "engine/ticket.h"

/* Gives it what the ticket was granted. */
void status_reserve(struct status_edit *edit, const struct doc *workload,
                    const struct ticket *ticket);
/* Sets Admitted by its checks. Returns whether it now is. */
bool status_admit(struct status_edit *edit, const struct ticket *ticket);
/* Says why it has no quota, and what it asks for. */
void status_wait(struct status_edit *edit, const char *reason, const char *message,
                 const struct ticket *ticket);
/* It keeps its quota. `cause` may be NULL. */
void status_evict(struct status_edit *edit, const char *reason, const char *cause,
                  const char *message);
/* Takes its quota back, once what was evicted has stopped. */
void status_release(struct status_edit *edit);
/* Keeps it out of the queue until then. */
void status_requeue_at(struct status_edit *edit, int64_t at_ms, bool counts);
/* Counts only grow. */
void status_reclaim(struct status_edit *edit, const struct doc *workload,
                    const struct job_sets *sets);

/* Gives it an entry for each check that applies, and no other. */
void status_sync_checks(struct status_edit *edit, const struct check_rule *rules, size_t count);
/* The first of its checks in that state, or NULL. */
const struct doc *status_check_in(const struct doc *status, const char *state);
/* The latest time that a check which says Retry asks it to wait for. */
int64_t status_retry_at_ms(const struct doc *status);
/* In earlier admissions. */
int64_t status_past_execution_ms(const struct doc *status);

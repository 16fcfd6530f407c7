/* submit_report.h - what submit says once the job is stored. */
#pragma once

#include "cli/session.h"
#include "dialect/runai/submission.h"

/* How to reach its ports. `stored` is the set's objects as the server answered them. */
bool submit_report_ports(struct session *session, const struct submission *submission,
                         const struct manifest_set *set, const struct doc *stored,
                         struct error *err);

/* Waits up to `patience_ms` for the scheduler's answer, and tells it. `name` is KIND/NAME. */
bool submit_report_fate(struct session *session, const char *name, int64_t patience_ms,
                        struct error *err);

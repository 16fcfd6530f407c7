/* cron.h - five-field cron schedules, in UTC. */
#pragma once

#include "base/error.h"

struct cron {
    uint64_t minutes, hours, days, months, weekdays; /* a bit for each value */
    bool either_day; /* both day fields are restricted, so one matching is enough */
};

/* Reads lists, ranges, steps, the names of months and days, and @hourly and its kin. */
bool cron_parse(const char *text, struct cron *cron, struct error *err);
/* The first match after that time, in milliseconds since 1970, or NEVER. */
int64_t cron_next(const struct cron *cron, int64_t after_ms);

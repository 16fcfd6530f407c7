/* time_record.h - how long limited work has run, as it is stored on its PodGroup:
 *
 *     {"version": 1, "limitMs": MS, "limitOf": "owner", "classes": ["training"], "usedMs": MS,
 *      "runningSince" or "stoppedAt": TIME, "endsAtMs": MS, "resumeWith": REPLICAS}
 *
 * It does not change while the work goes on running. */
#pragma once

#include "base/arena.h"
#include "base/duration.h"

enum limit_source {
    LIMIT_OF_OWNER, /* the annotation on an owner, or on a hand-written PodGroup */
    LIMIT_OF_POD,
    LIMIT_OF_PROJECT
};

struct time_record {
    int64_t limit_ms; /* 0 if there is none any more */
    enum limit_source source;
    unsigned classes; /* a bit for each work class that it has run as */
    bool running;
    int64_t used_ms, at_ms; /* the time used up to then; the second is 0 until it has run */
    int64_t ends_ms;        /* the time used at which it ends, once it has been warned; or 0 */
    int64_t resume_with;    /* the size of the owner that was stopped, if a raise resumes it */
};

/* NULL if there is nothing to store. */
const char *time_record_write(struct arena *arena, const struct time_record *record);
/* Fails if the text is NULL, malformed or of an unknown version. */
bool time_record_read(const char *text, struct time_record *record);

static inline int64_t time_record_used_ms(const struct time_record *record, int64_t now_ms)
{
    return record->used_ms + (record->running ? GREATER(now_ms - record->at_ms, 0) : 0);
}

/* How long before its end work is warned: a tenth of its limit, from a minute to an hour, and at
 * most half of the limit. */
static inline int64_t time_limit_notice_ms(int64_t limit_ms)
{
    return LESSER(limit_ms / 2, GREATER(MINUTE_MS, LESSER(limit_ms / 10, HOUR_MS)));
}

/* Of two limits, where 0 is none. */
static inline int64_t time_limit_shorter(int64_t a_ms, int64_t b_ms)
{
    return a_ms && b_ms ? LESSER(a_ms, b_ms) : a_ms + b_ms;
}

#define TIME_LIMIT_NEAR "TimeLimitNear"
#define TIMED_OUT "TimedOut"

/* Such as "its Project's time limit of 8h". */
const char *time_limit_words(struct arena *arena, int64_t limit_ms, enum limit_source source);
/* The note of the warning. */
const char *time_limit_warning(struct arena *arena, int64_t limit_ms, enum limit_source source,
                               int64_t left_ms);

/* records.h - what allot stores in the cluster, as versioned JSON in annotations. */
#pragma once

#include "base/error.h"
#include "engine/hold.h"
#include "format/doc.h"

enum {
    RECORD_VERSION = 1
};

/* NULL if the text is malformed or of another version. */
const struct doc *record_parse(struct arena *arena, const char *text, struct error *err);

/* On a PodGroup: {"version": 1, "expires": TIME, "nodes": [[NAME, PODS], ...]} */
const char *record_write_hold(struct arena *arena, const struct workload *workload);

/* The same on a Workload, with no nodes: it is the first to look for them after a restart. */
const char *record_write_claim(struct arena *arena, int64_t expires_ms);

struct hold_record {
    const char **nodes; /* one for each pod */
    size_t count;
    int64_t expires_ms;
};

/* Empty if the text is malformed or of an unknown version. */
struct hold_record record_read_hold(struct arena *arena, const char *text);

/* On a PodGroup: {"version": 1, "limitMs": MS}, the time limit that it has used up. */
const char *record_write_timed_out(struct arena *arena, int64_t limit_ms);
/* 0 if the text is NULL, malformed or of an unknown version. */
int64_t record_read_timed_out(const char *text);

/* On a Queue: {"version": 1, "queue": [SPAN, ...], "own": [SPAN, ...]}, the second for the work of
 * a queue that has children. A span is [FROM, TO, then the mean amounts above quota and of unused
 * quota, each as GPUs, cores and bytes], with times in seconds since 1970. NULL if there is nothing
 * to store. */
const char *record_write_history(struct arena *arena, const struct queue *queue);
bool record_read_history(struct engine *engine, struct queue *queue, const char *text,
                         struct error *err);

/* pod.h - a Pod as the engine's facts. Results borrow from the document. */
#pragma once

#include "engine/shape.h"
#include "format/doc.h"

enum pod_phase {
    PHASE_LIVE,
    PHASE_SUCCEEDED,
    PHASE_FAILED
};

/* In milliseconds. */
struct pod_times {
    int64_t started_ms;  /* when it was bound; 0 if it was not */
    int64_t gone_by_ms;  /* 0 unless it is being deleted */
    int64_t stopped_ms;  /* when it ended or was deleted; 0 if that is not known */
    int64_t finished_ms; /* when its last container ended; 0 until the pod has */
    int64_t grace_ms;
    int64_t deletion_grace_ms; /* that it was deleted with, or 0 */
    int64_t deadline_ms;       /* that its kubelet enforces, or 0 */
};

struct pod_times pod_read_times(const struct doc *pod);
/* A number of seconds as milliseconds, within what a duration may be. */
int64_t seconds_at(const struct doc *doc, const char *path, int64_t fallback);
enum pod_phase pod_read_phase(const struct doc *pod);
/* The reason for which its kubelet would not run it, or NULL. */
const char *pod_read_kubelet_refusal(const struct doc *pod);
/* `names` are separated by commas. */
bool pod_names_scheduler(const struct doc *pod, const char *names);
/* The request and host ports; the constraint is left empty. Fills `shape` even when it fails. */
bool pod_read_shape(struct arena *arena, const struct doc *pod, struct shape_spec *shape,
                    struct error *err);
/* Words for the first hard constraint of the pod that allot does not check, or NULL. */
const char *pod_unchecked_constraint(const struct doc *pod);

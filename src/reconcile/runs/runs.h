/* runs.h - what the rest of the reconciler tells its records of runs. Each call only takes a note,
 * and does nothing unless the options ask for records. */
#pragma once

#include "base/run_record.h"
#include "reconcile/store.h"

struct managed_pod;

struct runs_state {
    bool enabled;
    struct list stale, due; /* of runs: to be looked at, and to be told of */
    struct map guarantees;
    struct list stale_guarantees;
    uint64_t forest_version;
    struct run_batch batch;
};

/* Once all else has been read from the document. */
void runs_observe(struct reconciler *reconciler, struct managed_pod *pod, const struct doc *doc);
/* Its queue may have changed. */
void runs_touch(struct reconciler *reconciler, const struct managed_pod *pod);
/* For a pod that is gone, while it still has its group or its admission. */
void runs_forget(struct reconciler *reconciler, struct managed_pod *pod);
/* False while the queues or their work are not up to date. */
bool runs_can_tell(const struct reconciler *reconciler);
/* Once every pod is forgotten. */
void runs_release(struct runs_state *runs);

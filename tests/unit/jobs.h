/* jobs.h - the Job controller, the kubelet and the garbage collector, played on a world. */
#pragma once

#include "world.h"

/* A suspended Job in that LocalQueue. `priority` names the WorkloadPriorityClass "p<priority>". */
void jobs_submit(struct world *world, const char *name, const char *queue, int pods, int gpus,
                 int priority);
/* Plays them until nothing changes, while that much time passes. */
void jobs_run(struct world *world, int64_t ms);

const struct doc *jobs_workload(const struct world *world, const char *job);
/* Those that are bound, and not being deleted. */
int jobs_running_pods(const struct world *world, const char *job);
/* Fails the test on a write that the API server would refuse. For `interfere`. */
void jobs_check_write(const struct world *world, const struct intent *intent);

#define WORLD_EACH(doc_, world, kind_name)                                                         \
    for (size_t doc_##_at = 0; doc_##_at < (world)->objects.count; doc_##_at++)                    \
        for (const struct doc *doc_ = (world)->objects.items[doc_##_at].doc;                       \
             doc_ && str_equal(doc_string(doc_, "kind"), kind_name); doc_ = NULL)

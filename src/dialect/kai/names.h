/* names.h - the labels, annotations and object names that more than one file uses. */
#pragma once

#define QUEUE_LABEL "kai.scheduler/queue"
#define OLD_QUEUE_LABEL "runai/queue"
#define NODE_POOL_LABEL "kai.scheduler/node-pool"

#define POD_GROUP_ANNOTATION "pod-group-name"
#define SKIP_GROUPER_ANNOTATION "kai.scheduler/skip-podgrouper"
#define TOP_OWNER_ANNOTATION "kai.scheduler/top-owner-metadata"
/* The queue that a pod was charged to when it was bound. It stays charged there if its owner and
 * its PodGroup go before it does. */
#define BOUND_QUEUE_ANNOTATION "allot.scheduler/queue"
/* Beside that, or on a generated PodGroup: which kind of that name to look for first. */
#define QUEUE_KIND_ANNOTATION "allot.scheduler/queue-kind"

/* "true" on a pod that was bound as preemptible, and so may be borrowing. */
#define BOUND_PREEMPTIBLE_ANNOTATION "allot.scheduler/preemptible"

#define TIME_LIMIT_ANNOTATION "allot.scheduler/time-limit"
#define PREEMPTION_DELAY_ANNOTATION "kai.scheduler/preemption-delay"
#define GANG_GRACE_ANNOTATION "kai.scheduler/staleness-grace-period"
/* See records.h. */
#define TIMED_OUT_ANNOTATION "allot.scheduler/timed-out"
#define TIME_USED_ANNOTATION "allot.scheduler/time-used"
#define HOLD_ANNOTATION "allot.scheduler/hold"
#define HISTORY_ANNOTATION "allot.scheduler/usage-history"

#define DEFAULT_QUEUE "default-queue"
#define SETTINGS_NAME "kai-scheduler-config"
#define DEFAULT_SYSTEM_NAMESPACE "kai-scheduler"
#define DEFAULT_SCHEDULER_NAMES "allot,kai-scheduler,runai-scheduler"

/* names.h - Kueue's labels, annotations, gates and finalizers. */
#pragma once

#define KUEUE_GROUP "kueue.x-k8s.io"
#define KUEUE KUEUE_GROUP "/"

/* What users write. */
#define KUEUE_QUEUE KUEUE "queue-name"
#define KUEUE_PRIORITY_CLASS KUEUE "priority-class"
#define KUEUE_MAX_EXEC_TIME KUEUE "max-exec-time-seconds"
#define KUEUE_PREBUILT KUEUE "prebuilt-workload-name"
#define KUEUE_MIN_PARALLELISM KUEUE "job-min-parallelism"
#define KUEUE_COMPLETIONS_FOLLOW KUEUE "job-completions-equal-parallelism"
#define KUEUE_GATED_BY KUEUE "admission-gated-by"
#define KUEUE_ELASTIC KUEUE "elastic-job"
#define KUEUE_POD_GROUP KUEUE "pod-group-name"
#define KUEUE_GROUP_SIZE KUEUE "pod-group-total-count"
#define KUEUE_FAST_ADMISSION KUEUE "pod-group-fast-admission"
#define KUEUE_SERVING KUEUE "pod-group-serving"
#define KUEUE_RETRIABLE KUEUE "retriable-in-group"
#define KUEUE_REQUIRED_LEVEL KUEUE "podset-required-topology"
#define KUEUE_PREFERRED_LEVEL KUEUE "podset-preferred-topology"
#define KUEUE_UNCONSTRAINED KUEUE "podset-unconstrained-topology"
#define KUEUE_SLICE_LEVEL KUEUE "podset-slice-required-topology"
#define KUEUE_SLICE_SIZE KUEUE "podset-slice-size"
#define KUEUE_SLICINGS KUEUE "podset-slice-required-topology-constraints"
#define KUEUE_SET_GROUP KUEUE "podset-group-name"

/* What allot writes. */
#define KUEUE_JOB_UID KUEUE "job-uid"
#define KUEUE_IS_GROUP KUEUE "is-group-workload"
#define KUEUE_POD_SET KUEUE "podset"
#define KUEUE_LOCAL_QUEUE KUEUE "local-queue-name"
#define KUEUE_CLUSTER_QUEUE KUEUE "cluster-queue-name"
#define KUEUE_WORKLOAD KUEUE "workload"
#define KUEUE_MANAGED KUEUE "managed"
#define KUEUE_ROLE_HASH KUEUE "role-hash"
#define KUEUE_SUSPENDING_PARENT KUEUE "pod-suspending-parent"
#define KUEUE_STOPPING KUEUE "stopping"
#define KUEUE_GATE KUEUE "admission"

/* What Kueue leaves behind. */
#define KUEUE_TOPOLOGY_GATE KUEUE "topology"
#define KUEUE_FINALIZER KUEUE "resource-in-use"

/* The LocalQueue and the WorkloadPriorityClass that work gets if it names none. */
#define KUEUE_DEFAULT_NAME "default"

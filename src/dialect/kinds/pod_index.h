/* pod_index.h - a pod's place in the order that its controller gives to the pods of a template. */
#pragma once

#include "dialect/core/meta.h"

#define COMPLETION_INDEX_LABEL "batch.kubernetes.io/job-completion-index"
#define STATEFUL_INDEX_LABEL "apps.kubernetes.io/pod-index"
#define KUBEFLOW_INDEX_LABEL "training.kubeflow.org/replica-index"
#define JOBSET_INDEX_LABEL "jobset.sigs.k8s.io/job-index"
#define LWS_INDEX_LABEL "leaderworkerset.sigs.k8s.io/worker-index"
#define RAY_REPLICA_LABEL "ray.io/worker-group-replica-index"
#define RAY_HOST_LABEL "ray.io/replica-host-index"
#define GROVE_INDEX_LABEL "grove.io/podclique-pod-index"

enum {
    NO_INDEX = -1
};

/* A whole number from 0 under that key, which may be NULL, among the labels or else the
 * annotations; or NO_INDEX. */
int64_t pod_index_at(const struct meta *pod, const char *key);
/* By the usual labels; or NO_INDEX. A Ray group has `hosts` pods to a replica, 0 if that is not
 * known; the indexes then have gaps. */
int64_t pod_index(const struct meta *pod, int64_t hosts);

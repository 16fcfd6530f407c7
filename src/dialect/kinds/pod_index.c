#include "dialect/kinds/pod_index.h"

#include "base/text.h"

enum {
    MOST_HOSTS = 1 << 20
};

int64_t pod_index_at(const struct meta *pod, const char *key)
{
    int64_t index;

    return key &&
                   str_to_int64(
                       str_or(pairs_get(pod->labels, key), pairs_get(pod->annotations, key)),
                       &index) &&
                   index >= 0 && index <= INT32_MAX
               ? index
               : NO_INDEX;
}

int64_t pod_index(const struct meta *pod, int64_t hosts)
{
    /* An operator's own label comes before that of the kind by which it makes its pods. */
    static const char *const keys[] = {"kueue.x-k8s.io/pod-group-pod-index",
                                       LWS_INDEX_LABEL,
                                       KUBEFLOW_INDEX_LABEL,
                                       GROVE_INDEX_LABEL,
                                       COMPLETION_INDEX_LABEL,
                                       STATEFUL_INDEX_LABEL};
    int64_t index =
        pod_index_at(pod, pairs_get(pod->annotations, "kueue.x-k8s.io/pod-group-pod-index-label"));

    for (size_t i = 0; index == NO_INDEX && i < ARRAY_LEN(keys); i++)
        index = pod_index_at(pod, keys[i]);
    if (index != NO_INDEX)
        return index;

    int64_t replica = pod_index_at(pod, RAY_REPLICA_LABEL),
            host = pod_index_at(pod, RAY_HOST_LABEL);

    if (replica == NO_INDEX || host == NO_INDEX)
        return replica;
    return replica * (hosts ? hosts : MOST_HOSTS) + host;
}

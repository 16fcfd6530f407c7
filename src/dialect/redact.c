#include "dialect/redact.h"

#include "base/text.h"

/* Each list has a space before and after every word. */

static const char metadata_keys[] =
    " name namespace uid generation creationTimestamp deletionTimestamp deletionGracePeriodSeconds "
    "labels ownerReferences ";
static const char annotation_names[] =
    " pod-group-name received-resource-type user mps runai-mig-device kubeflow-resource-stopped "
    "gpu-fraction gpu-memory gpu-fraction-num-devices gpu-fraction-container-name "
    "run.ai/reserve_for_gpu_index runai/shared-gpu-configmap runai/enforce-scheduler-name ";
static const char annotation_domains[] =
    " allot.scheduler kai.scheduler kueue.x-k8s.io batch.kubernetes.io jobset.sigs.k8s.io "
    "leaderworkerset.sigs.k8s.io grove.io autoscaling.knative.dev pv.kubernetes.io "
    "volume.kubernetes.io volume.beta.kubernetes.io storageclass.kubernetes.io "
    "storage.alpha.kubernetes.io ";
/* A cluster ignores these, and the simulator would not. */
static const char annotations_of_simulation[] =
    " allot.scheduler/submit-at allot.scheduler/delete-at allot.scheduler/run-time ";

static const char pod_spec_keys[] =
    " schedulerName nodeName nodeSelector affinity tolerations topologySpreadConstraints priority "
    "priorityClassName runtimeClassName overhead resources resourceClaims schedulingGates "
    "hostNetwork restartPolicy terminationGracePeriodSeconds activeDeadlineSeconds ";
static const char container_keys[] = " name image resources ports restartPolicy ";
static const char volume_sources[] =
    " persistentVolumeClaim ephemeral awsElasticBlockStore azureDisk cinder gcePersistentDisk "
    "iscsi portworxVolume rbd ";

/* Their keys are the user's, and what they hold is labels or amounts. */
static const char kept_whole[] =
    " labels matchLabels selector nodeSelector nodeLabels resources allocatedResources flavors "
    "resourceUsage ";
static const char never_kept[] =
    " env envs envFrom args arguments command parameters volumeAttributes mountOptions options "
    "attachmentMetadata connectionString connectionStringEnvVar extraParams keyring images "
    "addresses nodeInfo daemonEndpoints binaryData ";
/* The only text that is kept of a workload outside its pods' specs. */
static const char workload_words[] =
    " name groupName kind type status reason state phase action operator schedule timeZone "
    "concurrencyPolicy completionMode podManagementPolicy podReplacementPolicy startupPolicy "
    "startupPolicyOrder subGroupPolicyType launcherCreationPolicy submissionMode whenScaled "
    "priorityClassName priorityClass queue cliqueNames podGroupNames required preferred packDomain "
    "topologyName namespace jobStatus jobDeploymentStatus startTime completionTime finishedAt "
    "lastTransitionTime ";

static bool is_listed(const char *list, const char *word, size_t length)
{
    for (const char *at = list; (at = strchr(at, ' ')) && at[1]; at++) {
        if (strncmp(at + 1, word, length) == 0 && at[1 + length] == ' ')
            return length > 0;
    }
    return false;
}

static bool lists(const char *list, const char *word)
{
    return word && !strchr(word, ' ') && is_listed(list, word, strlen(word));
}

/* Adds it unless it is NULL. */
static void keep(struct arena *arena, struct doc *parent, const char *key, struct doc *child)
{
    if (child)
        doc_append(parent, arena_strdup(arena, key), child);
}

static struct doc *only(struct arena *arena, const struct doc *object, const char *keys)
{
    struct doc *copy = doc_new(arena, DOC_OBJECT, NULL);

    DOC_EACH(member, object) {
        if (lists(keys, member->key))
            keep(arena, copy, member->key, doc_copy(arena, member));
    }
    return copy;
}

static bool is_read(const char *annotation)
{
    const char *slash = strchr(annotation, '/');

    return lists(annotation_names, annotation) ||
           (slash && is_listed(annotation_domains, annotation, (size_t)(slash - annotation)) &&
            !lists(annotations_of_simulation, annotation));
}

static struct doc *of_metadata(struct arena *arena, const struct doc *metadata)
{
    struct doc *copy = only(arena, metadata, metadata_keys);

    /* So that a patch made from the copy adds to them, and does not replace them. */
    if (doc_first(doc_get(metadata, "annotations")))
        doc_put_object(arena, copy, "annotations");
    DOC_EACH(annotation, doc_get(metadata, "annotations")) {
        if (annotation->key && is_read(annotation->key))
            keep(arena, doc_put_object(arena, copy, "annotations"), annotation->key,
                 doc_copy(arena, annotation));
    }
    return copy;
}

/* A reference to a ConfigMap is no value, and shows that the pod is wired for a shared GPU. */
static struct doc *of_container(struct arena *arena, const struct doc *container)
{
    struct doc *copy = only(arena, container, container_keys);

    DOC_EACH(variable, doc_get(container, "env")) {
        if (doc_at(variable, "valueFrom.configMapKeyRef"))
            doc_append(doc_ensure_array(arena, copy, "env"), NULL,
                       only(arena, variable, " name valueFrom "));
    }
    return copy;
}

static struct doc *of_any(struct arena *arena, const struct doc *value, const char *key,
                          bool strict);

static struct doc *of_pod_spec(struct arena *arena, const struct doc *spec)
{
    static const char *const lists_of_containers[] = {"initContainers", "containers"};
    struct doc *copy = only(arena, spec, pod_spec_keys);

    for (size_t i = 0; i < ARRAY_LEN(lists_of_containers); i++) {
        DOC_EACH(container, doc_get(spec, lists_of_containers[i]))
            doc_append(doc_ensure_array(arena, copy, lists_of_containers[i]), NULL,
                       of_container(arena, container));
    }
    DOC_EACH(volume, doc_get(spec, "volumes")) {
        DOC_EACH(source, volume) {
            if (!lists(volume_sources, source->key))
                continue;

            struct doc *kept = only(arena, volume, " name ");

            keep(arena, kept, source->key, of_any(arena, source, source->key, false));
            doc_append(doc_ensure_array(arena, copy, "volumes"), NULL, kept);
        }
    }
    return copy;
}

/* NULL for what is left out. The elements of a list go by the list's `key`. */
static struct doc *of_any(struct arena *arena, const struct doc *value, const char *key,
                          bool strict)
{
    if (!value || lists(never_kept, key) || strcasestr(key, "secret"))
        return NULL;
    if (value->type < DOC_ARRAY)
        return strict && value->type == DOC_STRING && !lists(workload_words, key)
                   ? NULL
                   : doc_copy(arena, value);
    if (value->type == DOC_OBJECT && lists(kept_whole, key))
        return doc_copy(arena, value);
    if (str_equal(key, "metadata"))
        return of_metadata(arena, value);
    if (doc_get(value, "containers"))
        return of_pod_spec(arena, value);

    struct doc *copy = doc_new(arena, value->type, NULL);

    strict &= !str_equal(key, "volumeClaimTemplates");
    DOC_EACH(member, value)
        keep(arena, copy, member->key, of_any(arena, member, str_or(member->key, key), strict));
    return copy;
}

static struct doc *of_pod_status(struct arena *arena, const struct doc *status)
{
    struct doc *brief = only(arena, status, " phase reason startTime conditions ");

    DOC_EACH(list, status) {
        DOC_EACH(container, str_ends(str_or(list->key, ""), "ontainerStatuses") ? list : NULL)
            doc_append(doc_ensure_array(arena, brief, list->key), NULL,
                       only(arena, container, " name state resources allocatedResources "));
    }
    return of_any(arena, brief, "status", true);
}

/* The one variable that is a count of pods. */
static void keep_node_count(struct arena *arena, struct doc *copy, const struct doc *object)
{
    static const char *const path[] = {"spec", "job", "options", "envs", "AZUREML_NODE_COUNT"};

    for (size_t i = 0; i < ARRAY_LEN(path) - 1; i++) {
        object = doc_get(object, path[i]);
        copy = doc_put_object(arena, copy, path[i]);
    }
    keep(arena, copy, path[ARRAY_LEN(path) - 1],
         doc_copy(arena, doc_get(object, path[ARRAY_LEN(path) - 1])));
}

struct doc *redact(struct arena *arena, const struct kind *kind, const struct doc *object)
{
    bool strict = kind->workload || kind_id(kind) == KIND_GPU_OPERATOR;
    bool described_only =
        kind->metadata_only && !(kind->workload && kind->workload->read_templates);
    struct doc *copy = only(arena, object, " apiVersion kind ");

    DOC_EACH(member, object) {
        if (doc_get(copy, member->key) || (described_only && !str_equal(member->key, "metadata")))
            continue;
        keep(arena, copy, member->key,
             kind_id(kind) == KIND_POD && str_equal(member->key, "status")
                 ? of_pod_status(arena, member)
                 : of_any(arena, member, member->key, strict));
    }
    if (kind_id(kind) == KIND_SETTINGS)
        doc_set(copy, "data", only(arena, doc_get(object, "data"), " config.yaml kueue.yaml "));
    if (str_equal(kind->name, "AmlJob"))
        keep_node_count(arena, copy, object);
    return copy;
}

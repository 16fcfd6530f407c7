#include "dialect/kai/gpu_reservation.h"

#include "base/map.h"
#include "dialect/core/meta.h"
#include "dialect/core/pod.h"
#include "dialect/units.h"
#include "format/documents.h"
#include "format/json.h"

/* The account, its role and their namespace all have one name. */
#define ACCOUNT GPU_RESERVATION_NAMESPACE
#define MANAGED_BY_LABEL "app.kubernetes.io/managed-by"
#define WANTED_ANNOTATION "allot.scheduler/wanted-gpu"

enum {
    DEVICES_VERSION = 1,
    LONGEST_DEVICE_BYTES = 128
};

/* It ends up in a list in the environment of other pods. */
static const char *sound_device(const char *device)
{
    static const char allowed[] =
        "abcdefghijklmnopqrstuvwxyzABCDEFGHIJKLMNOPQRSTUVWXYZ0123456789-_.:/";

    return str_empty(device) || device[strspn(device, allowed)] ||
                   strlen(device) > LONGEST_DEVICE_BYTES || str_equal(device, "all")
               ? NULL
               : device;
}

/* Of a pod's status, or of a state of its container. */
static const char *words_of(const struct doc *state, const char *fallback)
{
    return str_or(doc_string(state, "message"), str_or(doc_string(state, "reason"), fallback));
}

bool gpu_reservation_read(const struct doc *pod, struct gpu_reservation *reservation)
{
    if (!str_equal(doc_string(pod, "metadata.namespace"), GPU_RESERVATION_NAMESPACE))
        return false;

    const struct doc *container = doc_first(doc_at(pod, "status.containerStatuses"));
    const struct doc *exit = doc_at(container, "state.terminated");

    if (!exit)
        exit = doc_at(container, "lastState.terminated");
    *reservation = (struct gpu_reservation){
        .group = meta_label(pod, GPU_GROUP_LABEL),
        .node = doc_string(pod, "spec.nodeName"),
        .device = sound_device(meta_annotation(pod, GPU_REPORT_ANNOTATION)),
        .wanted = sound_device(meta_annotation(pod, WANTED_ANNOTATION)),
        .made_by_allot = str_equal(meta_label(pod, MANAGED_BY_LABEL), "allot"),
        .ended = pod_read_phase(pod) != PHASE_LIVE || doc_at(pod, "metadata.deletionTimestamp"),
        .failing = doc_int(exit, "exitCode", 0) != 0,
        .trouble = words_of(doc_get(pod, "status"),
                            words_of(exit, words_of(doc_at(container, "state.waiting"), NULL))),
    };
    return !str_empty(reservation->group) && !str_empty(reservation->node);
}

const char *gpu_group_name(struct arena *arena, uint64_t seed)
{
    unsigned long long high = hash_number(seed, 1), low = hash_number(seed, 2);

    return arena_printf(arena, "%08llx-%04llx-%04llx-%04llx-%012llx", high >> 32,
                        high >> 16 & 0xffff, high & 0xffff, low >> 48, low & 0xffffffffffff);
}

const char *gpu_reservation_name(struct arena *arena, const char *node, const char *group,
                                 uint64_t serial)
{
    return arena_printf(arena, "gpu-reservation-%016llx",
                        (unsigned long long)hash_string(hash_string(serial, node), group));
}

static void put_field_variable(struct arena *arena, struct doc *env, const char *name,
                               const char *path)
{
    struct doc *variable = doc_put_object(arena, env, NULL);

    doc_put_string(arena, variable, "name", name);
    doc_put_string(arena,
                   doc_put_object(arena, doc_put_object(arena, variable, "valueFrom"), "fieldRef"),
                   "fieldPath", path);
}

static void put_environment(struct arena *arena, struct doc *container)
{
    struct doc *env = doc_put_array(arena, container, "env");
    struct doc *capabilities = doc_put_object(arena, env, NULL);

    /* It has NVIDIA's runtime mount NVML. */
    doc_put_string(arena, capabilities, "name", "NVIDIA_DRIVER_CAPABILITIES");
    doc_put_string(arena, capabilities, "value", "utility");
    put_field_variable(arena, env, POD_NAME_VARIABLE, "metadata.name");
    put_field_variable(arena, env, POD_NAMESPACE_VARIABLE, "metadata.namespace");
    put_field_variable(arena, env, POD_UID_VARIABLE, "metadata.uid");
}

/* What the strictest Pod Security Standard asks. */
static void put_confinement(struct arena *arena, struct doc *container)
{
    enum {
        NOBODY = 65534
    };
    struct doc *security = doc_put_object(arena, container, "securityContext");

    doc_put_bool(arena, security, "runAsNonRoot", true);
    doc_put_int(arena, security, "runAsUser", NOBODY);
    doc_put_bool(arena, security, "allowPrivilegeEscalation", false);
    doc_put_bool(arena, security, "readOnlyRootFilesystem", true);
    doc_put_string(arena, doc_put_object(arena, security, "seccompProfile"), "type",
                   "RuntimeDefault");
    doc_put_string(arena,
                   doc_put_array(arena, doc_put_object(arena, security, "capabilities"), "drop"),
                   NULL, "ALL");
}

static void put_container(struct arena *arena, struct doc *spec, const char *image)
{
    struct doc *container = doc_put_object(arena, doc_put_array(arena, spec, "containers"), NULL);
    struct doc *resources = doc_put_object(arena, container, "resources");

    doc_put_string(arena, container, "name", "resource-reservation");
    doc_put_string(arena, container, "image", image);
    doc_put_string(arena, doc_put_array(arena, container, "command"), NULL, "allot");
    doc_put_string(arena, doc_put_array(arena, container, "args"), NULL, GPU_RESERVATION_COMMAND);
    doc_put_string(arena, container, "terminationMessagePolicy", "FallbackToLogsOnError");
    doc_put_string(arena, doc_put_object(arena, resources, "limits"), NVIDIA_GPU, "1");
    doc_put_string(arena, doc_put_object(arena, resources, "requests"), NVIDIA_GPU, "1");
    put_environment(arena, container);
    put_confinement(arena, container);
}

struct doc *gpu_reservation_write(struct arena *arena, const struct gpu_reservation_order *order)
{
    struct doc *pod = doc_new(arena, DOC_OBJECT, NULL);
    struct doc *metadata = write_header(
        arena, pod, &(struct reference){"v1", "Pod", GPU_RESERVATION_NAMESPACE, order->name});
    struct doc *labels = doc_put_object(arena, metadata, "labels");
    struct doc *annotations = doc_put_object(arena, metadata, "annotations");
    struct doc *spec = doc_put_object(arena, pod, "spec");

    doc_put_string(arena, labels, "app", "kai-resource-reservation");
    doc_put_string(arena, labels, MANAGED_BY_LABEL, "allot");
    doc_put_string(arena, labels, GPU_GROUP_LABEL, order->group);
    doc_put_string(arena, annotations, "karpenter.sh/do-not-disrupt", "true");
    doc_put_string(arena, annotations, WANTED_ANNOTATION, order->wanted);
    doc_put_string(arena, spec, "nodeName", order->node);
    doc_put_string(arena, spec, "serviceAccountName", ACCOUNT);
    doc_put_string(arena, spec, "runtimeClassName", order->runtime_class);
    /* It must outlast every pod on its GPU, whatever each of those tolerates. */
    doc_put_string(arena, doc_put_object(arena, doc_put_array(arena, spec, "tolerations"), NULL),
                   "operator", "Exists");
    put_container(arena, spec, order->image);
    return pod;
}

struct doc *gpu_reservation_report(struct arena *arena, const char *uid, const char *device)
{
    struct doc *patch = doc_new(arena, DOC_OBJECT, NULL);
    struct doc *metadata = doc_put_object(arena, patch, "metadata");

    doc_put_string(arena, metadata, "uid", uid);
    doc_put_string(arena, doc_put_object(arena, metadata, "annotations"), GPU_REPORT_ANNOTATION,
                   device);
    return patch;
}

struct doc *gpu_reservation_prerequisite(struct arena *arena, size_t index,
                                         const struct kind **kind)
{
    static const struct {
        struct kind kind;
        const char *content;
    } rows[GPU_RESERVATION_PREREQUISITES] = {
        {{"Namespace", "namespaces", {"v1"}, .cluster_scoped = true}, "{}"},
        {{"ServiceAccount", "serviceaccounts", {"v1"}}, "{}"},
        {{"Role", "roles", {"rbac.authorization.k8s.io/v1"}},
         "rules: [{apiGroups: [''], resources: [pods], verbs: [patch]}]"},
        {{"RoleBinding", "rolebindings", {"rbac.authorization.k8s.io/v1"}},
         "roleRef: {apiGroup: rbac.authorization.k8s.io, kind: Role, name: " ACCOUNT "}\n"
         "subjects: [{kind: ServiceAccount, name: " ACCOUNT
         ", namespace: " GPU_RESERVATION_NAMESPACE "}]"},
    };
    struct error unused;

    *kind = &rows[index].kind;

    const char *content = rows[index].content;
    struct doc *object = doc_first(documents_parse(arena, "", content, strlen(content), &unused));
    bool inside = !(*kind)->cluster_scoped;

    write_header(arena, object,
                 &(struct reference){(*kind)->api_versions[0], (*kind)->name,
                                     inside ? GPU_RESERVATION_NAMESPACE : NULL, ACCOUNT});
    return object;
}

bool gpu_is_group_label(const char *key)
{
    return str_equal(key, GPU_GROUP_LABEL) || str_starts(key, GPU_GROUP_LABEL "/");
}

static int by_string(const void *a, const void *b)
{
    return strcmp(*(const char *const *)a, *(const char *const *)b);
}

struct gpu_groups gpu_groups_read(struct arena *arena, const struct doc *pod)
{
    const struct doc *labels = doc_at(pod, "metadata.labels");
    struct gpu_groups groups = {ARENA_NEW(arena, const char *, doc_count(labels))};
    size_t found = 0;

    DOC_EACH(label, labels) {
        if (gpu_is_group_label(label->key) && !str_empty(doc_scalar(label, "")))
            groups.names[found++] = label->text;
    }
    qsort(groups.names, found, sizeof(*groups.names), by_string);
    for (size_t i = 0; i < found; i++) {
        if (!i || !str_equal(groups.names[i], groups.names[groups.count - 1]))
            groups.names[groups.count++] = groups.names[i];
    }
    return groups;
}

struct doc *gpu_groups_write(struct arena *arena, struct gpu_groups groups,
                             const struct pairs *present_labels)
{
    struct doc *labels = doc_new(arena, DOC_OBJECT, NULL);

    for (size_t i = 0; i < pairs_count(present_labels); i++) {
        if (gpu_is_group_label(present_labels->items[i].key))
            doc_put(arena, labels, present_labels->items[i].key, DOC_NULL, NULL);
    }
    for (size_t i = 0; i < groups.count; i++) {
        doc_put_string(arena, labels,
                       groups.count == 1
                           ? GPU_GROUP_LABEL
                           : arena_printf(arena, GPU_GROUP_LABEL "/%s", groups.names[i]),
                       groups.names[i]);
    }
    return labels;
}

void gpu_devices_write(struct arena *arena, struct doc *annotations, struct gpu_groups groups,
                       const char *const *devices)
{
    struct doc record = {.type = DOC_OBJECT};
    SCOPED(text) struct text json = {0};

    doc_put_int(arena, &record, "version", DEVICES_VERSION);
    for (size_t i = 0; i < groups.count; i++)
        doc_put_string(arena, doc_put_object(arena, &record, "groups"), groups.names[i],
                       devices[i]);
    json_write(&json, &record);
    doc_put_string(arena, annotations, GPU_DEVICES_ANNOTATION, arena_strdup(arena, json.bytes));
}

const char *gpu_devices_read(struct arena *arena, const struct doc *pod, const char *group)
{
    const char *text = meta_annotation(pod, GPU_DEVICES_ANNOTATION);
    struct error unused;
    const struct doc *record =
        text ? doc_first(documents_parse(arena, "", text, strlen(text), &unused)) : NULL;

    return doc_int(record, "version", 0) == DEVICES_VERSION
               ? sound_device(doc_string(doc_get(doc_get(record, "groups"), group), ""))
               : NULL;
}

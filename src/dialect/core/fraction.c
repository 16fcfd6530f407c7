#include "dialect/core/fraction.h"

#include "dialect/core/meta.h"
#include "dialect/core/request.h"
#include "dialect/units.h"

static bool read_share(const char *text, int64_t *share, struct error *err)
{
    total nanos;

    if (text[strspn(text, "0123456789.eE+-")] || !quantity_parse(text, &nanos, err) ||
        nanos < NANO / GPU_UNIT || nanos >= NANO)
        return error_set(
            err, "annotation gpu-fraction: expected a number from 0.000001 to below 1, got '%.64s'",
            text);
    *share = (int64_t)nanos;
    return true;
}

static bool read_count(const char *name, const char *text, int64_t most, int64_t *count,
                       struct error *err)
{
    return (str_to_int64(text, count) && *count >= 1 && *count <= most) ||
           error_set(err, "annotation %s: expected a whole number from 1 to %lld, got '%.64s'",
                     name, (long long)most, text);
}

static bool find_among(const struct doc *pod, bool init, const char *name,
                       struct gpu_container *container)
{
    size_t index = 0;

    DOC_EACH(each, doc_at(pod, init ? "spec.initContainers" : "spec.containers")) {
        if (doc_is(each, DOC_OBJECT) && (!name || str_equal(doc_string(each, "name"), name))) {
            *container = (struct gpu_container){each, index, init};
            return true;
        }
        index++;
    }
    return false;
}

bool fraction_container(const struct doc *pod, struct gpu_container *container, struct error *err)
{
    const char *name = meta_annotation(pod, FRACTION_CONTAINER_ANNOTATION);

    if (!name)
        return find_among(pod, false, NULL, container) ||
               error_set(err, "spec.containers must list at least one container");
    return find_among(pod, true, name, container) || find_among(pod, false, name, container) ||
           error_set(err,
                     "annotation " FRACTION_CONTAINER_ANNOTATION ": it has no container '%.64s'",
                     name);
}

bool fraction_is_asked(const struct doc *pod)
{
    return meta_annotation(pod, FRACTION_ANNOTATION) ||
           meta_annotation(pod, FRACTION_MEMORY_ANNOTATION);
}

static bool check_annotation(const struct doc *annotation, bool has_fraction, struct error *err)
{
    const char *key = annotation->key;

    if (request_mig_slices(key) || str_equal(key, "runai-mig-device"))
        return error_set(err,
                         "annotation %.64s: a MIG instance is not given by annotation; ask for it "
                         "in a container's resources",
                         key);
    if (!has_fraction && (str_equal(key, FRACTION_DEVICES_ANNOTATION) ||
                          (str_equal(key, FRACTION_MPS_ANNOTATION) &&
                           str_equal(doc_scalar(annotation, ""), "true"))))
        return error_set(err, "annotation %s needs gpu-fraction or gpu-memory", key);
    return true;
}

static bool asks_for_no_other_gpu(const struct doc *pod, struct error *err)
{
    SCOPED(arena) struct arena arena = {0};
    struct resources request;
    struct error reported_elsewhere;

    return !request_of_pod(&arena, pod, &request, &reported_elsewhere) ||
           !request.basic[METER_GPU] ||
           error_set(err, "it asks for part of a GPU, and for whole GPUs too");
}

bool fraction_read(const struct doc *pod, struct fraction *fraction, struct error *err)
{
    const char *share = meta_annotation(pod, FRACTION_ANNOTATION),
               *memory = meta_annotation(pod, FRACTION_MEMORY_ANNOTATION);
    struct fraction read = {0};
    struct gpu_container container;
    int64_t count = 1;

    *fraction = read;
    DOC_EACH(annotation, doc_at(pod, "metadata.annotations")) {
        if (!check_annotation(annotation, share || memory, err))
            return false;
    }
    if (!share && !memory)
        return true;

    const char *devices = meta_annotation(pod, FRACTION_DEVICES_ANNOTATION);

    if (share && memory)
        return error_set(err, "annotations gpu-fraction and gpu-memory cannot both be given");
    if ((share && !read_share(share, &read.share, err)) ||
        (memory &&
         !read_count(FRACTION_MEMORY_ANNOTATION, memory, DEVICE_MAX_MIB, &read.memory_mib, err)) ||
        (devices &&
         !read_count(FRACTION_DEVICES_ANNOTATION, devices, FRACTION_MAX_DEVICES, &count, err)) ||
        !fraction_container(pod, &container, err) || !asks_for_no_other_gpu(pod, err))
        return false;
    read.count = (int32_t)count;
    *fraction = read;
    return true;
}

static bool offers(const struct resources *capacity, const char *name)
{
    for (size_t i = 0; i < capacity->named_count; i++) {
        if (str_equal(capacity->named[i].name, name))
            return true;
    }
    return false;
}

/* The GPU Operator labels every node with the strategy `single`, MIG or not. The product tells. */
static bool uses_mig(const struct pairs *labels, const struct resources *capacity)
{
    const char *product = pairs_get(labels, "nvidia.com/gpu.product");

    return request_has_mig(capacity) ||
           str_equal(pairs_get(labels, "node-role.kubernetes.io/mig-enabled"), "true") ||
           (product ? strstr(product, "-MIG-") != NULL
                    : str_equal(pairs_get(labels, "nvidia.com/mig.strategy"), "single"));
}

static bool has_replicas(const struct pairs *labels, const struct resources *capacity)
{
    int64_t replicas;

    return offers(capacity, NVIDIA_GPU ".shared") ||
           (str_to_int64(pairs_get(labels, "nvidia.com/gpu.replicas"), &replicas) &&
            replicas > 1) ||
           !str_equal(str_or(pairs_get(labels, "nvidia.com/gpu.sharing-strategy"), "none"),
                      "none") ||
           str_ends(str_or(pairs_get(labels, "nvidia.com/gpu.product"), ""), "-SHARED");
}

struct device_spec fraction_read_devices(const struct pairs *node_labels,
                                         const struct resources *capacity)
{
    enum refusal why_not = uses_mig(node_labels, capacity)       ? REFUSAL_SLICES
                           : has_replicas(node_labels, capacity) ? REFUSAL_REPLICAS
                                                                 : REFUSAL_NONE;
    int64_t memory;

    if (!str_to_int64(pairs_get(node_labels, "nvidia.com/gpu.memory"), &memory) || memory < 0)
        memory = 0;
    /* Old releases of the device plugin wrote bytes. */
    memory = memory >= DEVICE_MAX_MIB ? memory >> 20 : memory;
    return (struct device_spec){NVIDIA_GPU, LESSER(memory, DEVICE_MAX_MIB),
                                !why_not && offers(capacity, NVIDIA_GPU), why_not};
}

#include "dialect/core/fraction.h"

#include "dialect/core/meta.h"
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

bool fraction_read(const struct doc *pod, struct fraction *fraction, struct error *err)
{
    const char *share = meta_annotation(pod, "gpu-fraction"),
               *memory = meta_annotation(pod, "gpu-memory");
    struct fraction read = {0};
    int64_t count = 1;

    *fraction = read;
    if (!share && !memory)
        return true;

    const char *devices = meta_annotation(pod, "gpu-fraction-num-devices");

    if (share && memory)
        return error_set(err, "annotations gpu-fraction and gpu-memory cannot both be given");
    if ((share && !read_share(share, &read.share, err)) ||
        (memory && !read_count("gpu-memory", memory, DEVICE_MAX_MIB, &read.memory_mib, err)) ||
        (devices &&
         !read_count("gpu-fraction-num-devices", devices, FRACTION_MAX_DEVICES, &count, err)))
        return false;
    read.count = (int32_t)count;
    *fraction = read;
    return true;
}

struct device_spec fraction_read_devices(const struct pairs *node_labels)
{
    int64_t memory;

    if (!str_to_int64(pairs_get(node_labels, "nvidia.com/gpu.memory"), &memory) || memory < 0)
        memory = 0;
    /* Old releases of the device plugin wrote bytes. */
    memory = memory >= DEVICE_MAX_MIB ? memory >> 20 : memory;
    return (struct device_spec){NVIDIA_GPU, LESSER(memory, DEVICE_MAX_MIB), true};
}

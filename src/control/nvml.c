#include "control/nvml.h"

#include <dlfcn.h>
#include <string.h>

#define LIBRARY "libnvidia-ml.so.1"

/* Each call returns 0 on success. */
struct nvml {
    int (*init)(void);
    int (*shutdown)(void);
    int (*count)(unsigned *count);
    int (*device)(unsigned index, void **device);
    int (*uuid)(void *device, char *text, unsigned size);
    const char *(*words)(int status);
};

static bool find(void *library, const char *name, void *function, struct error *err)
{
    void *symbol = dlsym(library, name);

    memcpy(function, &symbol, sizeof(symbol));
    return symbol || error_set(err, LIBRARY " has no function %s", name);
}

static bool succeeded(const struct nvml *nvml, int status, const char *attempt, struct error *err)
{
    return !status || error_set(err, "NVML cannot %s: %s (error %d)", attempt,
                                nvml->words ? nvml->words(status) : "no reason was given", status);
}

static bool read_uuid(const struct nvml *nvml, struct gpu_uuid *uuid, struct error *err)
{
    unsigned count = 0;
    void *device = NULL;

    if (!succeeded(nvml, nvml->count(&count), "count the GPUs", err))
        return false;
    if (!count)
        return error_set(err, "no GPU is visible, though the pod was given one; check the device "
                              "plugin and the runtime class");
    if (count > 1)
        return error_set(err,
                         "%u GPUs are visible, so the one that the pod was given is unknown; the "
                         "container must not be privileged or set NVIDIA_VISIBLE_DEVICES",
                         count);
    *uuid = (struct gpu_uuid){0};
    return succeeded(nvml, nvml->device(0, &device), "open the GPU", err) &&
           succeeded(nvml, nvml->uuid(device, uuid->text, sizeof(uuid->text) - 1),
                     "read the GPU's UUID", err);
}

static bool ask(void *library, struct gpu_uuid *uuid, struct error *err)
{
    struct nvml nvml;
    struct error optional;

    find(library, "nvmlErrorString", &nvml.words, &optional);
    if (!find(library, "nvmlInit_v2", &nvml.init, err) ||
        !find(library, "nvmlShutdown", &nvml.shutdown, err) ||
        !find(library, "nvmlDeviceGetCount_v2", &nvml.count, err) ||
        !find(library, "nvmlDeviceGetHandleByIndex_v2", &nvml.device, err) ||
        !find(library, "nvmlDeviceGetUUID", &nvml.uuid, err) ||
        !succeeded(&nvml, nvml.init(), "start", err))
        return false;

    bool found = read_uuid(&nvml, uuid, err);

    nvml.shutdown();
    return found;
}

bool nvml_only_device(struct gpu_uuid *uuid, struct error *err)
{
    void *library = dlopen(LIBRARY, RTLD_LAZY | RTLD_LOCAL);

    if (!library)
        return error_set(err,
                         "cannot load NVML: %s; the container must run under NVIDIA's runtime, or "
                         "be given its GPU by CDI",
                         dlerror());

    bool found = ask(library, uuid, err);

    dlclose(library);
    return found;
}

/* Stands in for NVML. It sees the GPUs that NVIDIA_VISIBLE_DEVICES lists; without that variable it
 * behaves as on a node with no driver. */
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

enum {
    SUCCESS,
    UNINITIALIZED,
    INVALID_ARGUMENT,
    INSUFFICIENT_SIZE = 7,
    DRIVER_NOT_LOADED = 9
};

static char *devices;

int nvmlInit_v2(void)
{
    devices = getenv("NVIDIA_VISIBLE_DEVICES");
    return devices ? SUCCESS : DRIVER_NOT_LOADED;
}

int nvmlShutdown(void)
{
    devices = NULL;
    return SUCCESS;
}

const char *nvmlErrorString(int status)
{
    return status == DRIVER_NOT_LOADED ? "Driver Not Loaded" : "Unknown Error";
}

int nvmlDeviceGetCount_v2(unsigned *count)
{
    if (!devices)
        return UNINITIALIZED;
    *count = *devices != '\0';
    for (const char *at = devices; *at; at++)
        *count += *at == ',';
    return SUCCESS;
}

int nvmlDeviceGetHandleByIndex_v2(unsigned index, void **device)
{
    char *at = devices;

    for (; at && index; index--)
        at = strchr(at, ',') ? strchr(at, ',') + 1 : NULL;
    *device = at;
    return at && *at ? SUCCESS : INVALID_ARGUMENT;
}

int nvmlDeviceGetUUID(void *device, char *text, unsigned size)
{
    return (unsigned)snprintf(text, size, "%.*s", (int)strcspn(device, ","), (char *)device) < size
               ? SUCCESS
               : INSUFFICIENT_SIZE;
}

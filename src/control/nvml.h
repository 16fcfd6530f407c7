/* nvml.h - asks NVIDIA's management library which GPU this process can see. The library belongs to
 * the node's driver, so it is loaded at run time. */
#pragma once

#include "base/error.h"

struct gpu_uuid {
    char text[96];
};

/* Fails unless exactly one GPU is visible. */
bool nvml_only_device(struct gpu_uuid *uuid, struct error *err);

/* units.h - the engine's amounts under their Kubernetes names, and in a person's words. */
#pragma once

#include "engine/usage.h"
#include "format/doc.h"

#define NVIDIA_GPU "nvidia.com/gpu"

struct unit {
    const char *key;      /* in a Queue: gpu, cpu, memory */
    const char *resource; /* in a pod */
    const char *noun;
    int64_t steps; /* of the engine's amount in one device, core or byte */
};

const struct unit *unit_of(enum meter meter);

/* "2", "0.5" or "7.63Gi". */
const char *unit_number(struct arena *arena, enum meter meter, total amount);
/* "1 GPU", "0.5 cores", "8Gi" or, where binary units are not exact, "8192M (7.63Gi)". */
const char *unit_words(struct arena *arena, enum meter meter, total amount);
/* The exact Kubernetes quantity. */
const char *unit_quantity(struct arena *arena, enum meter meter, total amount);
/* The exact number of devices, cores or bytes. */
const char *unit_decimal(struct arena *arena, total amount, int64_t steps);

enum use_part {
    USE_ALLOCATED,
    USE_NON_PREEMPTIBLE,
    USE_REQUESTED
};

/* Whole GPUs and fractions together, in the engine's unit. */
total usage_nvidia_gpus(const struct usage *usage, enum use_part part);
/* Fills a resource list with quantities: cpu, memory, nvidia.com/gpu, and whatever else is held. */
void usage_put(struct arena *arena, struct doc *list, const struct usage *usage,
               enum use_part part);

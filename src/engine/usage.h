/* usage.h - what a set of pods holds and asks for. A zeroed usage is empty. */
#pragma once

#include "base/intern.h"
#include "engine/resources.h"

struct use {
    total allocated;       /* by pods that hold a node, terminating ones included */
    total non_preemptible; /* the part of that which can never be taken back */
    total requested;       /* by running and waiting pods, terminating ones left out */
    total heading; /* allocated, once leaving pods are gone and promised ones have started */
    total firm;    /* the non-preemptible part of that */
    total coming;  /* the part of `heading` whose start is not stored yet */
};

struct named_use {
    const char *name; /* interned */
    struct use use;
};

struct usage {
    struct use meters[METER_COUNT];
    VEC(struct named_use) named; /* only those in use */
    struct use shares; /* exactly, in GPU_DUST. Rounded up, they are part of the GPU meter. */
    total requested_gpu_mib;
    int64_t running, waiting; /* pods */
};

/* How a pod counts: each field is 1, 0, or -1 to take it away again. */
struct charge {
    int allocated, non_preemptible, requested, heading, firm, running, waiting, coming;
};

/* The names in `request` are interned. */
void usage_charge(struct interns *names, struct usage *usage, const struct resources *request,
                  struct charge charge);
/* Changes only the meters. */
void usage_charge_meters(struct usage *usage, const struct resources *request,
                         struct charge charge);
/* The part of the GPU meter that is for fractions. */
struct use usage_shared_gpus(const struct usage *usage);
void usage_add(struct interns *names, struct usage *usage, const struct usage *part);
bool usage_equal(const struct usage *a, const struct usage *b);
/* Leaves it empty. */
void usage_clear(struct interns *names, struct usage *usage);

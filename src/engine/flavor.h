/* flavor.h - a kind of node that quota is kept for. Work that is given one is confined to it. */
#pragma once

#include "engine/shape.h"

struct flavor_spec {
    struct selector labels; /* each requirement is one label with one value */
    const struct taint *taints;
    size_t taint_count;
    const struct toleration *tolerations;
    size_t toleration_count;
    const char *topology; /* or NULL */
};

struct flavor {
    const char *name;
    struct flavor_spec spec;
    struct arena arena;
};

/* Copies the spec. NULL removes the flavor. */
void flavor_set(struct engine *engine, const char *name, const struct flavor_spec *spec);

/* REFUSAL_TAINT or REFUSAL_SELECTOR if such pods could run on none of its nodes. */
enum refusal flavor_refusal(const struct flavor *flavor, const struct shape *shape);
/* Holds the shape with the labels and tolerations of the flavor added. */
struct shape *flavor_confine(struct engine *engine, const struct flavor *flavor,
                             const struct shape *shape);

/* affinity.h - selectors, affinities and tolerations. Results borrow from the document. */
#pragma once

#include "engine/constraint.h"
#include "format/doc.h"

/* The node selector, required node affinity and tolerations of a pod's spec. */
struct constraint_spec affinity_read_constraint(struct arena *arena, const struct doc *spec);

void affinity_read_tolerations(struct arena *arena, const struct doc *list,
                               struct constraint_spec *constraint);

/* An absent label selector matches nothing, and an empty one everything. */
struct selector affinity_read_label_selector(struct arena *arena, const struct doc *selector);

/* One term of a pod's required anti-affinity: no pod that it selects may share its domain. */
struct anti_affinity {
    struct selector pods;
    struct selector named_namespaces, labelled_namespaces; /* either may pass */
    const char *topology_key;
};

const struct doc *affinity_required_terms(const struct doc *spec, const char *which);
struct anti_affinity affinity_read_anti(struct arena *arena, const struct doc *term,
                                        const char *own_namespace);

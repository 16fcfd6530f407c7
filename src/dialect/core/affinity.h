/* affinity.h - selectors, affinities and tolerations. Results borrow from the document. */
#pragma once

#include "engine/constraint.h"
#include "format/doc.h"

#define AFFINITY_REQUIRED "requiredDuringSchedulingIgnoredDuringExecution"
#define AFFINITY_PREFERRED "preferredDuringSchedulingIgnoredDuringExecution"

/* The node selector, node affinity and tolerations of a pod's spec. */
struct constraint_spec affinity_read_constraint(struct arena *arena, const struct doc *spec);

void affinity_read_tolerations(struct arena *arena, const struct doc *list,
                               struct constraint_spec *constraint);

/* An absent label selector matches nothing, and an empty one everything. */
struct selector affinity_read_label_selector(struct arena *arena, const struct doc *selector);

/* The choice that the `required` of a node affinity makes. */
struct node_choice affinity_read_node_choice(struct arena *arena, const struct doc *required);
/* From 0 to 100. */
int64_t affinity_read_weight(const struct doc *preferred);

struct selector selector_of_one(struct arena *arena, struct requirement requirement);
/* `key` is NULL for the object's name. */
struct requirement requirement_one_of(struct arena *arena, const char *key,
                                      const struct doc *values);
struct requirement requirement_equal_to(struct arena *arena, const char *key, const char *value);

/* company.h - which pods the terms of other pods select.
 *
 * Each distinct *selection* of pods that some term makes is one of the engine's crowds, and lives
 * as long as a pod carries such a term. Anti-affinity and preferences also bind the pods that they
 * select, so the carriers of such a term are a second crowd, its *echo*, on which every selected
 * pod gets the same rule.
 *
 * Labels reach a shape only as the crowds that they put it in. So pods stay alike to the engine
 * however their labels differ, and where no pod has terms all of this costs nothing. */
#pragma once

#include "base/list.h"
#include "dialect/core/pod_terms.h"
#include "engine/shape.h"

struct reconciler;

/* A pod, or a template for pods. Zeroed, it is nobody. */
struct company {
    const struct pairs *labels; /* the caller's */
    bool terminating;
    void (*reshape)(struct reconciler *reconciler, struct company *company);
    VEC(struct carried_term) terms;
    struct link of_namespace, stale;
};

struct companies {
    struct map namespaces, selections;
    struct map anchors; /* the selections that need some label to have a value, by that value */
    struct list unanchored, stale_selections, stale;
    uint64_t serial;
};

/* Says what it now is; `labels`, `terminating` and `reshape` are set already. It is not reshaped
 * for that, but only when the terms of others change what it is to them. */
void company_set(struct reconciler *reconciler, struct company *company, const char *namespace,
                 struct pod_terms terms);
void company_clear(struct reconciler *reconciler, struct company *company);

/* Adds its crowds to the spec, and its rules unless it only stands in the way of others. Returns
 * whether there were any. */
bool company_shape(struct reconciler *reconciler, const struct company *company, bool with_rules,
                   struct arena *arena, struct shape_spec *spec);

/* For a namespace whose labels changed. */
void companies_review(struct reconciler *reconciler, const char *namespace);
void companies_settle(struct reconciler *reconciler);
void companies_release(struct companies *companies);

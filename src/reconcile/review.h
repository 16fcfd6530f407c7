/* review.h - what the webhook does to an object. Each is judged alone, with the few facts of the
 * context, so a review never waits for the engine and may run on any thread. */
#pragma once

#include "base/arena.h"
#include "dialect/kinds/table.h"

/* Immutable. All of it lies in its arena. */
struct review_context {
    struct arena arena;
    const char *scheduler_names;   /* separated by commas; pods are handed to the first */
    const char *system_namespace;  /* or NULL */
    const char *gpu_runtime_class; /* for pods that share a GPU, or NULL */
    bool refuses_fractions;
    bool adds_retry_rule;
    bool blind_to_volumes;     /* allot may not read them, and so takes over no pod that has any */
    bool manages_unlabelled;   /* jobs that name no queue are held too */
    bool has_default_priority; /* a WorkloadPriorityClass named "default" exists */
    uint64_t managed_kinds;    /* a bit for each kind id, KIND_POD included */
    /* All sorted. */
    const char **unmanaged_namespaces, **default_queue_namespaces, **imposing_namespaces;
    size_t unmanaged_namespace_count, default_queue_namespace_count, imposing_namespace_count;
    uint64_t hash; /* equal for equal contexts */
};

void review_context_free(struct review_context *context);
DEFINE_AUTO(review_context)

/* `former` is NULL at creation. `namespace` is that of the request, which the object may not have
 * yet. Names that are made up differ with `request_id`. Returns a changed copy in the arena, or
 * NULL if nothing is to change. */
struct doc *review_mutate(struct arena *arena, const struct review_context *context,
                          const struct kind *kind, const char *namespace, const struct doc *object,
                          const struct doc *former, const char *request_id);
/* Fails, with a message for the user, if the object is to be refused. */
bool review_validate(const struct review_context *context, const struct kind *kind,
                     const char *namespace, const struct doc *object, const struct doc *former,
                     struct error *err);

#include "reconcile/review_scope.h"

#include "base/text.h"
#include "dialect/core/meta.h"
#include "dialect/kueue/job.h"
#include "dialect/kueue/names.h"

void review_context_free(struct review_context *context)
{
    if (!context)
        return;
    arena_release(&context->arena);
    free(context);
}

static int compare_names(const void *a, const void *b)
{
    return strcmp(*(const char *const *)a, *(const char *const *)b);
}

static bool is_among(const char *name, const char **sorted, size_t count)
{
    return name && count && bsearch(&name, sorted, count, sizeof(*sorted), compare_names);
}

bool review_manages_namespace(const struct review_context *context, const char *namespace)
{
    return !is_among(namespace, context->unmanaged_namespaces, context->unmanaged_namespace_count);
}

bool review_has_default_queue(const struct review_context *context, const char *namespace)
{
    return is_among(namespace, context->default_queue_namespaces,
                    context->default_queue_namespace_count);
}

bool review_imposes_scheduler(const struct review_context *context, const char *namespace)
{
    /* allot's own pods cannot wait for allot. */
    return is_among(namespace, context->imposing_namespaces, context->imposing_namespace_count) &&
           !str_equal(namespace, "kube-system") && !str_equal(namespace, context->system_namespace);
}

bool review_pod_is_admitted(const struct doc *pod)
{
    return meta_label(pod, KUEUE_POD_SET) && !meta_annotation(pod, KUEUE_SUSPENDING_PARENT);
}

/* A LeaderWorkerSet's workers come from a StatefulSet that their leader pod owns, so only its
 * template shows whose they are. */
static bool serves_another_parent(const struct kind *kind, const struct doc *object)
{
    const char *parent = meta_annotation(doc_at(object, "spec.template"), KUEUE_SUSPENDING_PARENT);

    return parent && meta_owner_reference(object) &&
           !str_equal(parent, kind_admission(kind)->framework);
}

/* Whether it would be managed if it named a queue. */
static bool review_may_manage(const struct review_context *context, const struct kind *kind,
                              const char *namespace, const struct doc *object)
{
    if (!review_manages_kind(context, kind) || !review_manages_namespace(context, namespace))
        return false;
    if (kind_id(kind) == KIND_POD)
        return !review_pod_is_admitted(object);
    /* A RayJob that selects a cluster runs on what was admitted already. */
    if (str_equal(kind->name, "RayJob") && doc_first(doc_at(object, "spec.clusterSelector")))
        return false;
    return !job_has_admitted_owner(object) && !serves_another_parent(kind, object);
}

/* A pod that has an owner is queued only at that owner's request. */
static bool speaks_for_itself(const struct kind *kind, const struct doc *object)
{
    return kind_id(kind) != KIND_POD || !meta_owner_reference(object);
}

bool review_takes_default_queue(const struct review_context *context, const struct kind *kind,
                                const char *namespace, const struct doc *object)
{
    return !job_queue_name(object) && review_has_default_queue(context, namespace) &&
           speaks_for_itself(kind, object) && review_may_manage(context, kind, namespace, object);
}

bool review_manages(const struct review_context *context, const struct kind *kind,
                    const char *namespace, const struct doc *object)
{
    return review_may_manage(context, kind, namespace, object) &&
           (job_queue_name(object) ||
            (kind_id(kind) == KIND_POD && meta_annotation(object, KUEUE_SUSPENDING_PARENT)) ||
            (context->manages_unlabelled && speaks_for_itself(kind, object)));
}

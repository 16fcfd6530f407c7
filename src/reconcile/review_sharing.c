#include "reconcile/review_sharing.h"

#include "base/map.h"
#include "dialect/core/fraction.h"
#include "dialect/core/meta.h"
#include "dialect/core/pod.h"
#include "dialect/kai/gpu_wiring.h"

static const char *const annotations[] = {FRACTION_ANNOTATION, FRACTION_MEMORY_ANNOTATION,
                                          FRACTION_DEVICES_ANNOTATION,
                                          FRACTION_CONTAINER_ANNOTATION, FRACTION_MPS_ANNOTATION};

static bool has_node(const struct doc *pod)
{
    return !str_empty(doc_string(pod, "spec.nodeName"));
}

void review_wire_gpu(struct arena *arena, const struct review_context *context, struct doc *pod,
                     const char *request_id)
{
    if (fraction_is_asked(pod) && !has_node(pod) &&
        pod_names_scheduler(pod, context->scheduler_names))
        gpu_wiring_add(arena, pod, hash_string(0, request_id), context->gpu_runtime_class);
}

static const char *changed_annotation(const struct doc *pod, const struct doc *former)
{
    for (size_t i = 0; i < ARRAY_LEN(annotations); i++) {
        if (!str_equal(meta_annotation(pod, annotations[i]),
                       meta_annotation(former, annotations[i])))
            return annotations[i];
    }
    return NULL;
}

bool review_check_fraction(const struct review_context *context, const struct doc *pod,
                           const struct doc *former, struct error *err)
{
    SCOPED(arena) struct arena arena = {0};
    const char *changed = changed_annotation(pod, former);
    struct fraction fraction;

    if (!changed || !pod_names_scheduler(pod, context->scheduler_names))
        return true;
    if (has_node(former) && (fraction_is_asked(pod) || fraction_is_asked(former)))
        return error_set(err, "annotation %s cannot change once the pod has a node", changed);
    if (!fraction_read(pod, &fraction, err))
        return false;
    if (fraction.count && context->refuses_fractions)
        return error_set(err, FRACTIONS_ARE_OFF);
    return !gpu_wiring_read(&arena, former) || (fraction.count && gpu_wiring_read(&arena, pod)) ||
           error_set(err, "its container was set up for a shared GPU when the pod was created; "
                          "create it again instead");
}

const char *review_asks_for_fraction(void)
{
    return "has(object.metadata.annotations) && ('" FRACTION_ANNOTATION
           "' in object.metadata.annotations || '" FRACTION_MEMORY_ANNOTATION
           "' in object.metadata.annotations)";
}

const char *review_changes_fraction(struct arena *arena)
{
#define VALUE_OF(object)                                                                           \
    "(" object " != null && has(" object ".metadata.annotations) && key in " object                \
    ".metadata.annotations ? [" object ".metadata.annotations[key]] : [])"
    SCOPED(text) struct text keys = {0};

    for (size_t i = 0; i < ARRAY_LEN(annotations); i++)
        text_printf(&keys, "%s'%s'", i ? ", " : "", annotations[i]);
    return arena_printf(
        arena, "[%s].exists(key, " VALUE_OF("object") " != " VALUE_OF("oldObject") ")", keys.bytes);
}

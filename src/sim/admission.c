/* What the simulated API server does to an object on its way in: the webhook, a pod's defaults, and
 * the merge of a manifest that is given again. */
#include "dialect/core/defaults.h"
#include "sim/world.h"

static const struct doc *with_pod_defaults(struct sim *sim, struct arena *home,
                                           const char *namespace, const struct doc *pod)
{
    const char *class_name = doc_string(pod, "spec.runtimeClassName");
    const struct sim_object *class =
        class_name ? sim_find(sim, kind_at(KIND_RUNTIME_CLASS), NULL, class_name) : NULL;
    struct error unused;

    if ((!class && !sim->limit_ranges.count) || !doc_is(doc_get(pod, "spec"), DOC_OBJECT))
        return pod;

    struct doc *copy = doc_copy(home, pod);

    if (class && !doc_at(pod, "spec.overhead"))
        defaults_of_runtime_class(home, doc_get(copy, "spec"), class->doc);
    LIST_EACH(range, &sim->limit_ranges, struct sim_object, active) {
        if (str_equal(range->namespace, namespace))
            defaults_of_limit_range(home, doc_get(copy, "spec"), range->doc, &unused);
    }
    return copy;
}

const struct doc *sim_admit(struct sim *sim, const struct kind *kind, const char *namespace,
                            const struct doc *doc, const struct doc *former)
{
    return sim_admit_in(sim, &sim->arena, kind, namespace, doc, former);
}

const struct doc *sim_admit_in(struct sim *sim, struct arena *home, const struct kind *kind,
                               const char *namespace, const struct doc *doc,
                               const struct doc *former)
{
    if (kind_id(kind) < KIND_POD)
        return doc;
    sim_ensure_namespace(sim, namespace);

    struct review_context *latest = shards_take_review_context(sim->shards);
    SCOPED(arena) struct arena arena = {0};

    if (latest) {
        review_context_free(sim->review);
        sim->review = latest;
    }
    if (kind_id(kind) == KIND_POD && !former)
        doc = with_pod_defaults(sim, home, namespace, doc);

    const struct doc *changed =
        sim->manifests->without_webhook
            ? NULL
            : review_mutate(&arena, sim->review, kind, namespace, doc, former, NULL);

    /* The API server's own defaults apply again to what a webhook has changed. */
    if (changed && kind_id(kind) == KIND_POD &&
        !str_equal(doc_string(changed, "spec.runtimeClassName"),
                   doc_string(doc, "spec.runtimeClassName")))
        changed = with_pod_defaults(sim, home, namespace, changed);
    return changed ? doc_copy(home, changed) : doc;
}

const struct doc *sim_reapply(struct arena *arena, const struct doc *present,
                              const struct doc *former, const struct doc *given)
{
    if (present && former && doc_hash(former, NULL) == doc_hash(given, NULL))
        return present;
    if (!doc_is(present, DOC_OBJECT) || !doc_is(given, DOC_OBJECT))
        return given;

    struct doc *merged = doc_copy_top(arena, present);

    DOC_EACH(member, doc_is(former, DOC_OBJECT) ? former : NULL) {
        if (!doc_get(given, member->key))
            doc_remove(merged, member->key);
    }
    DOC_EACH(member, given)
        doc_set(merged, member->key,
                doc_copy(arena, sim_reapply(arena, doc_get(present, member->key),
                                            doc_get(former, member->key), member)));
    return merged;
}

/* From a pod's own shape to the one that the engine is given, which also depends on other objects.
 */
#include "reconcile/state.h"

struct shape *shaping_hold(struct reconciler *reconciler, const struct pod_entry *entry)
{
    SCOPED(arena) struct arena arena = {0};
    struct shape_spec spec = shape_spec_of(&arena, entry->shape);
    bool ours = entry->managed && !entry->managed->foreign;
    /* What it is charged while it waits follows the sizes of the cluster's devices. */
    bool differs = spec.fraction.memory_mib;

    differs |= company_shape(reconciler, &entry->company, ours, &arena, &spec);
    differs |= volumes_shape_pod(reconciler, &arena, entry, &spec);
    differs |= ours && node_types_shape(&arena, entry->managed->group, &spec);
    differs |= sharer_shape(&arena, entry, &spec);
    return sharer_land(entry,
                       differs ? shape_hold(reconciler->engine, &spec) : shape_share(entry->shape));
}

void shaping_redo(struct reconciler *reconciler, struct pod_entry *entry)
{
    struct pod_facts facts = entry->pod.facts;

    if (entry->managed) {
        pod_touch(reconciler, entry->managed);
    } else if (facts.node) {
        facts.shape = shaping_hold(reconciler, entry);
        pod_set(reconciler->engine, &entry->pod, &facts);
        shape_drop(reconciler->engine, facts.shape);
    }
}

static void reshape(struct reconciler *reconciler, struct company *company)
{
    shaping_redo(reconciler, CONTAINER_OF(company, struct pod_entry, company));
}

/* Of a pod that allot will not place, only the terms that bind others matter. */
static struct pod_terms binding_others(struct pod_terms terms)
{
    size_t count = 0;

    for (size_t i = 0; i < terms.count; i++) {
        if (terms.items[i].rule.kind == RULE_AVOID || terms.items[i].rule.kind == RULE_LEAN)
            terms.items[count++] = terms.items[i];
    }
    return (struct pod_terms){terms.items, count};
}

void shaping_observe(struct reconciler *reconciler, struct pod_entry *entry, const struct doc *doc)
{
    struct company *company = &entry->company;
    const char *namespace = entry->object.namespace;
    bool ours = entry->managed && !entry->managed->foreign;

    volumes_observe_pod(reconciler, entry, doc);
    free(STEAL(entry->labels));
    company->labels = NULL;
    if (!doc || pod_read_phase(doc) != PHASE_LIVE ||
        (!ours && str_empty(doc_string(doc, "spec.nodeName")))) {
        company_clear(reconciler, company);
        return;
    }

    struct pod_terms terms = pod_terms_read(&reconciler->scratch, doc, namespace);

    if (!entry->managed)
        entry->labels = doc_pairs(doc_at(doc, "metadata.labels"), NULL);
    company->labels = entry->managed ? entry->managed->meta.labels : entry->labels;
    company->terminating = doc_at(doc, "metadata.deletionTimestamp") != NULL;
    company->reshape = reshape;
    company_set(reconciler, company, namespace, ours ? terms : binding_others(terms));
}

void shaping_settle(struct reconciler *reconciler)
{
    companies_settle(reconciler);
    if (reconciler->device_sizes_version == reconciler->engine->device_sizes_version)
        return;
    reconciler->device_sizes_version = reconciler->engine->device_sizes_version;
    LIST_EACH(pod, &reconciler->engine->pods, struct pod, listed) {
        if (pod->facts.shape->fraction.memory_mib && !pod->seat)
            shaping_redo(reconciler, CONTAINER_OF(pod, struct pod_entry, pod));
    }
}

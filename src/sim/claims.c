/* The simulated controllers that make claims: for a pod's ephemeral volumes, and for the pods of a
 * StatefulSet. */
#include "sim/world.h"

static void make_claim(struct sim *sim, const char *namespace, const char *name,
                       const struct doc *template, struct sim_object *owner)
{
    const struct kind *kind = kind_at(KIND_CLAIM);

    if (sim_find(sim, kind, namespace, name))
        return;

    struct doc *doc = doc_copy_top(&sim->arena, template);

    doc_remove(doc, "status");

    struct sim_object *claim = sim_create(sim, kind, namespace, name, doc);

    sim_adopt(owner, claim);
    sim_publish(sim, claim);
    storage_touch(sim, claim);
}

void claims_make_ephemeral(struct sim *sim, struct sim_object *pod)
{
    DOC_EACH(volume, doc_at(pod->doc, "spec.volumes")) {
        const struct doc *template = doc_at(volume, "ephemeral.volumeClaimTemplate");

        if (template)
            make_claim(sim, pod->namespace,
                       arena_printf(&sim->arena, "%s-%s", pod->name,
                                    str_or(doc_string(volume, "name"), "")),
                       template, pod);
    }
}

void claims_make_stateful(struct sim *sim, struct sim_object *pod)
{
    const struct sim_object *owner = pod->owner;
    const struct doc *templates = doc_at(owner->doc, "spec.volumeClaimTemplates");
    struct arena *arena = &sim->arena;

    if (!doc_first(templates))
        return;
    if (!sim->manifests->have_storage) {
        findings_add(&sim->warnings,
                     (struct finding){SEVERITY_WARNING, owner->kind->name, owner->namespace,
                                      owner->name,
                                      "its volumeClaimTemplates are left out: the input has no "
                                      "StorageClass and no PersistentVolume"});
        return;
    }

    long long ordinal =
        pod->index + LESSER(doc_int(owner->doc, "spec.ordinals.start", 0), (int64_t)INT32_MAX);
    struct doc *doc = doc_copy_top(arena, pod->doc);
    struct doc *volumes = doc_put_array(arena, doc_open(arena, doc, "spec"), "volumes");

    DOC_EACH(template, templates) {
        const char *name = str_or(doc_string(template, "metadata.name"), "");
        const char *claim = arena_printf(arena, "%s-%s-%lld", name, owner->name, ordinal);
        struct doc *volume = doc_put_object(arena, volumes, NULL);

        doc_put_string(arena, volume, "name", name);
        doc_put_string(arena, doc_put_object(arena, volume, "persistentVolumeClaim"), "claimName",
                       claim);
        make_claim(sim, pod->namespace, claim, template, NULL);
    }
    DOC_EACH(volume, doc_at(pod->doc, "spec.volumes")) {
        if (!doc_find(templates, "metadata.name", doc_string(volume, "name")))
            doc_append(volumes, NULL, doc_copy(arena, volume));
    }
    pod->doc = doc;
}

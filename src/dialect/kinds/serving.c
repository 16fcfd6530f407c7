/* Kubeflow's Notebook, and Knative's kinds, where each Revision is a gang of its least scale. */
#include "dialect/core/meta.h"
#include "dialect/kinds/rows.h"

static void notebook_templates(const struct doc *notebook, struct pod_templates *templates)
{
    row_add_template(templates, NULL, doc_at(notebook, "spec.template"),
                     !meta_annotation(notebook, notebook_kind.stop_annotation));
}

const struct workload_kind notebook_kind = {
    .default_class = "build",
    .spec_path = "",
    .stop_annotation = "kubeflow-resource-stopped",
    .rolls = true,
    .read_templates = notebook_templates,
};

/* Of a Revision, or of the template of one. */
static int64_t least_scale(const struct doc *revision)
{
    const char *text = str_or(meta_annotation(revision, "autoscaling.knative.dev/min-scale"),
                              meta_annotation(revision, "autoscaling.knative.dev/minScale"));
    int64_t scale;

    return str_to_int64(text, &scale) && scale > 1 ? LESSER(scale, INT32_MAX) : 1;
}

static void revision_templates(const struct doc *revision, struct pod_templates *templates)
{
    row_add_template(templates, NULL, revision, least_scale(revision));
}

static bool revision_gang(const struct doc *object, const struct doc *revision,
                          struct gang_rule *rule, struct error *err)
{
    (void)object;
    (void)err;
    gang_add(&rule->gang, 0, NULL, least_scale(revision));
    return true;
}

#define KNATIVE_KIND(revision_path)                                                                \
    {                                                                                              \
        .grouping = GROUP_EACH_PART, .part_kind = "Revision", .default_class = "inference",        \
        .spec_path = (revision_path), .rolls = true, .read_templates = revision_templates,         \
        .read_gang = revision_gang,                                                                \
    }

const struct workload_kind knative_kind = KNATIVE_KIND("spec.template");
const struct workload_kind knative_revision_kind = KNATIVE_KIND("");

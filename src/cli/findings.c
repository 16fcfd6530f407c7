#include "cli/command.h"

void findings_locate(struct findings *findings, const struct manifests *manifests)
{
    VEC_EACH(finding, &findings->list) {
        if (!finding->origin)
            finding->origin =
                manifests_origin(manifests, finding->kind, finding->namespace, finding->name);
    }
    VEC_EACH(finding, &manifests->skipped.list)
        findings_add(findings, *finding);
    findings_sort(findings);
}

void finding_add_subject(struct text *out, const struct finding *finding)
{
    text_printf(out, "%s%s%s%s%s", finding->kind, *finding->name ? " " : "",
                str_or(finding->namespace, ""), finding->namespace ? "/" : "", finding->name);
    if (finding->origin)
        text_printf(out, " (%s)", finding->origin);
}

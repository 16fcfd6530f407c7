/* Prints the RBAC rules that the workload kinds need, for scripts/manifests to put in the chart. */
#include "dialect/kinds/table.h"

#include <stdio.h>

static const char *verbs_for(const struct kind *kind)
{
    const struct workload_kind *row = kind->workload;
    const struct admission_rule *admission = row->admission;

    /* What is admitted whole is also deleted, when its retention has passed. */
    if (admission && !admission->gates_pods && !admission->unsupported)
        return "list, watch, patch, delete";
    return row->suspend_path || row->replicas_path || row->stop_annotation || row->deadline_path
               ? "list, watch, patch"
               : "list, watch";
}

int main(void)
{
    puts("# Made by scripts/manifests, from src/dialect/kinds/table.c.");
    for (size_t id = KIND_FIRST_OWNER; id < kind_count(); id++) {
        const struct kind *kind = kind_at(id);
        const char *version = kind->api_versions[0];

        printf("- {apiGroups: [%.*s], resources: [%s], verbs: [%s]}\n", (int)strcspn(version, "/"),
               version, kind->plural, verbs_for(kind));
    }
    return 0;
}

/* What a snapshot leaves out of kinds that the test cluster has no controller for. */
#include "dialect/redact.h"
#include "format/documents.h"
#include "format/json.h"
#include "testing.h"

TEST(no_kind_tells_what_is_secret)
{
    static const struct {
        const char *version, *kind, *yaml, *kept;
    } cases[] = {
        {"ray.io/v1", "RayJob",
         "spec: {entrypoint: HUSH, runtimeEnvYAML: HUSH, rayClusterSpec: {headGroupSpec: "
         "{rayStartParams: {redis-password: HUSH}}, workerGroupSpecs: [{groupName: g, replicas: "
         "2}]}}",
         "{\"groupName\":\"g\",\"replicas\":2}"},
        {"argoproj.io/v1alpha1", "Workflow",
         "{metadata: {labels: {env: prod}}, spec: {templates: [{name: HUSH, script: {source: "
         "HUSH}}]}}",
         "\"env\":\"prod\""},
        {"amlarc.azureml.com/v1alpha1", "AmlJob",
         "spec: {job: {options: {envs: {KEY: HUSH, AZUREML_NODE_COUNT: 3}}}}", "COUNT\":3"},
        {"v1", "Pod",
         "status: {phase: Failed, message: HUSH, containerStatuses: [{state: {terminated: "
         "{message: HUSH, finishedAt: then}}}]}",
         "\"finishedAt\":\"then\""},
        {"v1", "Pod",
         "{metadata: {annotations: {kubectl.kubernetes.io/last-applied-configuration: HUSH, "
         "allot.scheduler/delete-at: HUSH, gpu-fraction: '0.5'}}, spec: {containers: [], "
         "ephemeralContainers: [{command: [HUSH]}], volumes: [{name: v, csi: {driver: HUSH}}]}}",
         "\"gpu-fraction\":\"0.5\""},
        {"v1", "PersistentVolume",
         "spec: {mountOptions: [HUSH], csi: {driver: d, volumeAttributes: {key: HUSH}, "
         "nodeStageSecretRef: {name: HUSH}}}",
         "\"csi\":{\"driver\":\"d\"}"},
        {"storage.k8s.io/v1", "StorageClass", "{provisioner: p, parameters: {password: HUSH}}",
         "\"provisioner\":\"p\""},
        {"nvidia.com/v1", "ClusterPolicy",
         "spec: {cdi: {enabled: true}, driver: {env: [{name: HUSH}], repository: HUSH}}",
         "\"cdi\":{\"enabled\":true}"},
        {"kai.scheduler/v1", "SchedulingShard",
         "spec: {kValue: 2, usageDBConfig: {connectionString: HUSH}}", "\"kValue\":2"},
        {"v1", "ConfigMap", "data: {config.yaml: 'strictKai: true', token: HUSH}", "strictKai"},
    };

    for (size_t i = 0; i < ARRAY_LEN(cases); i++) {
        SCOPED(arena) struct arena arena = {0};
        SCOPED(text) struct text out = {0};
        struct error err;
        const struct doc *object = doc_first(
            documents_parse(&arena, cases[i].kind, cases[i].yaml, strlen(cases[i].yaml), &err));

        json_write(&out, redact(&arena, kind_find(cases[i].version, cases[i].kind), object));
        expect_within(cases[i].kind, out.bytes, cases[i].kept);
        if (strstr(out.bytes, "HUSH"))
            fail_msg("%s", out.bytes);
    }
}

RUN_TESTS(cmocka_unit_test(no_kind_tells_what_is_secret))

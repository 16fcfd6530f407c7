/* What suspend and resume write, for each way in which a kind is stopped. */
#include "dialect/kinds/pause.h"
#include "format/json.h"
#include "testing.h"

static struct doc *parse(struct arena *arena, const char *text)
{
    AUTO(json_reader) struct json_reader *reader = json_reader_new();
    char *json = arena_strdup(arena, text);
    struct error err;

    for (char *c = json; (c = strchr(c, '\''));)
        *c = '"';
    return json_read(reader, arena, json, strlen(json), &err);
}

TEST(resume_restores_what_suspend_changed)
{
    static const struct {
        const char *version, *kind, *object, *stopped; /* NULL if it cannot be */
    } cases[] = {
        {"kubeflow.org/v1", "PyTorchJob", "{'spec':{'runPolicy':{'suspend':false}}}",
         "\"runPolicy\":{\"suspend\":true}"},
        {"batch/v1", "CronJob", "{'spec':{'suspend':false}}", "\"suspend\":true"},
        {"argoproj.io/v1alpha1", "Workflow", "{'spec':{'suspend':false}}", "\"suspend\":true"},
        {"apps/v1", "Deployment", "{'spec':{'replicas':3}}", "\"spec\":{\"replicas\":0}"},
        {"leaderworkerset.x-k8s.io/v1", "LeaderWorkerSet", "{'spec':{'replicas':2}}",
         "\"spec\":{\"replicas\":0}"},
        {"kubeflow.org/v1", "Notebook", "{'metadata':{'annotations':{'a':'b'}}}",
         "\"kubeflow-resource-stopped\":\"1970"},
        {"apps/v1", "StatefulSet",
         "{'spec':{'persistentVolumeClaimRetentionPolicy':{'whenScaled':'Delete'}}}"},
        {"serving.knative.dev/v1", "Service", "{}"},
        {"v1", "Pod", "{}"},
    };

    for (size_t i = 0; i < ARRAY_LEN(cases); i++) {
        SCOPED(arena) struct arena arena = {0};
        SCOPED(text) struct text json = {0};
        const struct kind *kind = kind_find(cases[i].version, cases[i].kind);
        const struct doc *object = parse(&arena, cases[i].object),
                         *patch = pause_write(&arena, kind, object, true, 0);

        assert_false(pause_is_on(kind, object));
        assert_true(!patch == !cases[i].stopped);
        if (!patch)
            continue;

        const struct doc *stopped = doc_merge(&arena, object, patch),
                         *resumed = doc_merge(&arena, stopped,
                                              pause_write(&arena, kind, stopped, false, 0));

        json_write(&json, stopped);
        expect_within(cases[i].kind, json.bytes, cases[i].stopped);
        assert_true(pause_is_on(kind, stopped));
        assert_false(pause_is_on(kind, resumed));
        assert_true(doc_hash(doc_get(resumed, "spec"), NULL) ==
                    doc_hash(doc_get(object, "spec"), NULL));
    }
}

RUN_TESTS(cmocka_unit_test(resume_restores_what_suspend_changed))

#include "dialect/core/request.h"
#include "format/documents.h"
#include "testing.h"

#define ASKS(list) "resources: {requests: {" list "}}"
#define RESIZED                                                                                    \
    "spec: {containers: [{name: c, " ASKS(                                                         \
        "cpu: 4") "}]}\n"                                                                          \
                  "status: {containerStatuses: [{name: c, allocatedResources: {cpu: 2}, " ASKS(    \
                      "cpu: 1") "}]"

static void describe(struct text *out, const struct resources *request)
{
    text_printf(out, "gpu %lld, cpu %lld, memory %lld",
                (long long)(request->basic[METER_GPU] / GPU_UNIT),
                (long long)request->basic[METER_CPU], (long long)request->basic[METER_MEMORY]);
    for (size_t i = 0; i < request->named_count; i++)
        text_printf(out, ", %s %lld", request->named[i].name, (long long)request->named[i].amount);
}

TEST(effective_requests)
{
    static const struct {
        const char *claim, *pod, *request;
    } cases[] = {
        {"containers add up, and round up afterwards",
         "spec: {containers: [{" ASKS("cpu: 0.0004, memory: 0.5") "}, {" ASKS(
             "cpu: 0.0004, memory: 0.5") "}]}",
         "gpu 0, cpu 1, memory 1"},
        {"a limit stands in for a missing request",
         "spec: {containers: [{resources: {requests: {cpu: 0}, limits: {cpu: 2, amd.com/gpu: "
         "2}}}]}",
         "gpu 2, cpu 0, memory 0, amd.com/gpu 2"},
        {"the largest init container counts, for each resource alone",
         "spec: {containers: [{" ASKS("cpu: 1, memory: 9") "}], initContainers: [{" ASKS(
             "cpu: 3") "}, {" ASKS("cpu: 2") "}]}",
         "gpu 0, cpu 3000, memory 9"},
        {"a sidecar adds to the containers and to later init containers only",
         "spec: {containers: [{" ASKS("cpu: 1, memory: 1") "}], initContainers: [{" ASKS(
             "memory: 5") "}, "
                          "{restartPolicy: Always, " ASKS("cpu: 2, memory: 2") "}, {" ASKS(
                              "cpu: 4") "}]}",
         "gpu 0, cpu 6000, memory 5"},
        {"pod-level requests replace the sum, but not of GPUs; overhead is added",
         "spec: {containers: [{" ASKS(
             "cpu: 1, nvidia.com/gpu: 1") "}], overhead: {cpu: 250m}, " ASKS("cpu: 4, "
                                                                             "nvidia.com/gpu: "
                                                                             "8") "}",
         "gpu 1, cpu 4250, memory 0, nvidia.com/gpu 1"},
        {"a pod-level limit counts where nothing is requested",
         "spec: {containers: [{" ASKS("cpu: 1") "}], resources: {limits: {cpu: 4, memory: 7}}}",
         "gpu 0, cpu 1000, memory 7"},
        {"a resize counts at its largest", RESIZED "}", "gpu 0, cpu 4000, memory 0"},
        {"unless it is infeasible",
         RESIZED ", conditions: [{type: PodResizePending, reason: Infeasible}]}",
         "gpu 0, cpu 2000, memory 0"},
        {"a MIG instance costs its slices",
         "spec: {containers: [{" ASKS("nvidia.com/mig-3g.20gb: 2") "}]}",
         "gpu 6, cpu 0, memory 0, nvidia.com/mig-3g.20gb 2"},
        {"a sum cannot wrap",
         "spec: {containers: [{" ASKS("memory: 4Ei") "}, {" ASKS("memory: 4Ei") "}]}",
         "memory: the amount is too large"},
        {"nor can a conversion", "spec: {containers: [{" ASKS("nvidia.com/gpu: 1E") "}]}",
         "nvidia.com/gpu: the amount is too large"},
        {"negative", "spec: {containers: [{" ASKS("cpu: -1") "}]}", "cpu: '-1' is negative"},
        {"part of a device", "spec: {containers: [{" ASKS("nvidia.com/gpu: 0.5") "}]}",
         "nvidia.com/gpu: the amount must be a whole number"},
        {"a list for a map", "spec: {containers: [{resources: {limits: [cpu]}}]}",
         "limits: expected a map, got a list"},
    };

    for (size_t i = 0; i < ARRAY_LEN(cases); i++) {
        SCOPED(arena) struct arena arena = {0};
        SCOPED(text) struct text text = {0};
        struct resources request;
        struct error err;
        const struct doc *pod =
            doc_first(documents_parse(&arena, "pod", cases[i].pod, strlen(cases[i].pod), &err));

        if (pod && request_of_pod(&arena, pod, &request, &err))
            describe(&text, &request);
        expect_text(cases[i].claim, str_or(text.bytes, err.message), cases[i].request);
    }
}

RUN_TESTS(cmocka_unit_test(effective_requests))

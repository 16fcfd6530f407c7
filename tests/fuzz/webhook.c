/* The body of a request to the webhook. An input is tried as an AdmissionReview; and each manifest
 * in it is reviewed as new, and as a change to the one of its kind before it. */
#include "cluster.h"

#include "format/documents.h"
#include "format/json.h"
#include "serve/admission.h"

static const char *namespaces[] = {"default"};

static const struct review_context contexts[] = {
    {.scheduler_names = "allot,kai-scheduler",
     .adds_retry_rule = true,
     .managed_kinds = UINT64_MAX},
    {.scheduler_names = "allot",
     .system_namespace = "default",
     .refuses_fractions = true,
     .blind_to_volumes = true},
    {.scheduler_names = "allot",
     .gpu_runtime_class = "nvidia",
     .manages_unlabelled = true,
     .has_default_priority = true,
     .managed_kinds = UINT64_MAX,
     .default_queue_namespaces = namespaces,
     .default_queue_namespace_count = 1,
     .imposing_namespaces = namespaces,
     .imposing_namespace_count = 1},
};

static void answer(struct arena *arena, const struct doc *review)
{
    for (size_t i = 0; i < 2 * ARRAY_LEN(contexts); i++) {
        SCOPED(text) struct text json = {0};
        const struct doc *response = admission_answer(
            arena, &contexts[i / 2], i % 2 ? REVIEW_VALIDATE : REVIEW_MUTATE, review);

        REQUIRE(!response == !doc_string(review, "request.uid"));
        if (!response)
            continue;
        REQUIRE(doc_bool(response, "response.allowed", false) ||
                !str_empty(doc_string(response, "response.status.message")));
        json_write(&json, response);
        fuzz_require_json(&json);
    }
}

static void review_object(struct arena *arena, const struct doc *object, const struct doc *former)
{
    struct doc review = {.type = DOC_OBJECT}, *request = doc_put_object(arena, &review, "request");

    doc_put_string(arena, request, "uid", "1");
    doc_put_string(arena, request, "namespace",
                   str_or(doc_string(object, "metadata.namespace"), "default"));
    doc_set(request, "object", doc_copy_top(arena, object));
    if (former)
        doc_set(request, "oldObject", doc_copy_top(arena, former));
    answer(arena, &review);
}

void fuzz_one(const char *bytes, size_t length)
{
    AUTO(json_reader) struct json_reader *reader = json_reader_new();
    SCOPED(arena) struct arena arena = {0};
    const struct doc **latest = ARENA_NEW(&arena, const struct doc *, kind_count());
    struct error err;

    answer(&arena, json_read(reader, &arena, bytes, length, &err));
    DOC_EACH(object, documents_parse(&arena, "input", bytes, length, &err)) {
        const struct kind *kind =
            kind_find(doc_string(object, "apiVersion"), doc_string(object, "kind"));

        if (!kind || kind_id(kind) == KIND_NODE)
            continue;
        review_object(&arena, object, NULL);
        if (latest[kind_id(kind)])
            review_object(&arena, object, latest[kind_id(kind)]);
        latest[kind_id(kind)] = object;
    }
}

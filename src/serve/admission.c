#include "serve/admission.h"

#include "dialect/core/meta.h"
#include "format/json.h"
#include "format/json_patch.h"

#include <openssl/evp.h>

static void put_patch(struct arena *arena, struct doc *response, const struct doc *from,
                      const struct doc *to)
{
    struct doc patch = {.type = DOC_ARRAY};
    SCOPED(text) struct text json = {0};

    json_patch_add_difference(arena, &patch, from, to);
    json_write(&json, &patch);

    char *encoded = arena_alloc(arena, (json.length + 2) / 3 * 4 + 1);

    EVP_EncodeBlock((unsigned char *)encoded, (const unsigned char *)json.bytes, (int)json.length);
    doc_put_string(arena, response, "patchType", "JSONPatch");
    doc_put_string(arena, response, "patch", encoded);
}

static void refuse(struct arena *arena, struct doc *response, const char *message)
{
    struct doc *status = doc_put_object(arena, response, "status");

    doc_put_bool(arena, response, "allowed", false);
    doc_put_int(arena, status, "code", 403);
    doc_put_string(arena, status, "reason", "Forbidden");
    doc_put_string(arena, status, "message", arena_strdup(arena, message));
}

static void answer_probe(struct arena *arena, enum review_phase phase, const struct doc *probe,
                         struct doc *response)
{
    if (phase == REVIEW_MUTATE) {
        struct doc *marked = doc_copy_top(arena, probe);

        doc_put_string(arena, doc_open(arena, doc_open(arena, marked, "metadata"), "annotations"),
                       PROBE_KEY, meta_label(probe, PROBE_KEY));
        put_patch(arena, response, probe, marked);
    } else if (meta_annotation(probe, PROBE_KEY)) {
        refuse(arena, response, PROBE_ANSWER);
    }
}

static void answer_request(struct arena *arena, const struct review_context *context,
                           enum review_phase phase, const struct doc *request, struct doc *response)
{
    const struct doc *object = doc_get(request, "object"), *former = doc_get(request, "oldObject");
    const char *namespace = doc_string(request, "namespace");
    const struct kind *kind =
        kind_find(doc_string(object, "apiVersion"), doc_string(object, "kind"));
    struct error err;

    if (!str_empty(doc_string(request, "subResource")))
        return;
    if (!kind) {
        if (meta_label(object, PROBE_KEY))
            answer_probe(arena, phase, object, response);
    } else if (phase == REVIEW_MUTATE) {
        const struct doc *changed = review_mutate(arena, context, kind, namespace, object, former,
                                                  doc_string(request, "uid"));

        if (changed)
            put_patch(arena, response, object, changed);
    } else if (!review_validate(context, kind, namespace, object, former, &err)) {
        refuse(arena, response, err.message);
    }
}

struct doc *admission_answer(struct arena *arena, const struct review_context *context,
                             enum review_phase phase, const struct doc *review)
{
    const char *uid = doc_string(review, "request.uid");

    if (!uid)
        return NULL;

    struct doc *answer = doc_new(arena, DOC_OBJECT, NULL);

    doc_put_string(arena, answer, "apiVersion", "admission.k8s.io/v1");
    doc_put_string(arena, answer, "kind", "AdmissionReview");

    struct doc *response = doc_put_object(arena, answer, "response");

    doc_put_string(arena, response, "uid", uid);
    doc_put_bool(arena, response, "allowed", true);
    answer_request(arena, context, phase, doc_get(review, "request"), response);
    return answer;
}

#include "control/send.h"

#include "format/json.h"
#include "reconcile/review_hooks.h"

#define JSON "application/json"

static const struct {
    const char *verb, *method, *content_type;
    const char *suffix; /* after the object's name; NULL for its collection */
    bool wants_object;
} routes[] = {
    [INTENT_BIND] = {"bind", "POST", JSON, "/binding"},
    [INTENT_TRY_BIND] = {"try to bind", "POST", JSON, "/binding?dryRun=All"},
    [INTENT_EVICT] = {"evict", "POST", JSON, "/eviction"},
    [INTENT_READ] = {"read", "GET", NULL, "", true},
    [INTENT_CREATE] = {"create", "POST", JSON},
    [INTENT_UPDATE] = {"update", "PATCH", "application/merge-patch+json", ""},
    [INTENT_PATCH] = {"update", "PATCH", "application/json-patch+json", ""},
    [INTENT_DELETE] = {"delete", "DELETE", JSON, ""},
    [INTENT_SET_STATUS] = {"write the status of", "PATCH", "application/json-patch+json", "/status",
                           true},
    [INTENT_PATCH_STATUS] = {"write the status of", "PATCH",
                             "application/strategic-merge-patch+json", "/status"},
    [INTENT_EVENT] = {"record an event for", "POST", JSON},
};

const char *intent_verb(const struct intent *intent)
{
    return routes[intent->type].verb;
}

void path_add_collection(struct text *path, const char *api_version, const char *namespace,
                         const char *plural)
{
    text_printf(path, "/%s/%s", strchr(api_version, '/') ? "apis" : "api", api_version);
    if (namespace) {
        text_add(path, "/namespaces/");
        kube_add_escaped(path, namespace);
    }
    text_printf(path, "/%s", plural);
}

static void add_path(struct text *path, const struct intent *intent)
{
    const struct reference *subject = &intent->subject;

    if (intent->type == INTENT_EVENT) {
        path_add_collection(path, doc_string(intent->body, "apiVersion"),
                            doc_string(intent->body, "metadata.namespace"), "events");
        return;
    }
    path_add_collection(path, subject->api_version, subject->namespace, intent->kind->plural);
    if (routes[intent->type].suffix) {
        text_add_char(path, '/');
        kube_add_escaped(path, subject->name);
        text_add(path, routes[intent->type].suffix);
    }
    if (intent->type == INTENT_CREATE || intent->type == INTENT_UPDATE ||
        intent->type == INTENT_PATCH)
        text_add(path, "?fieldManager=" OWN_FIELD_MANAGER);
}

/* A status is replaced whole, and only on the very object that it was drafted for. */
static void add_body(struct text *body, const struct intent *intent)
{
    if (intent->type == INTENT_SET_STATUS) {
        text_add(body, "[{\"op\":\"test\",\"path\":\"/metadata/uid\",\"value\":");
        json_write_string(body, intent->subject.uid);
        if (intent->version) {
            text_add(body,
                     "},{\"op\":\"replace\",\"path\":\"/metadata/resourceVersion\",\"value\":");
            json_write_string(body, intent->version);
        }
        text_add(body, "},{\"op\":\"add\",\"path\":\"/status\",\"value\":");
        json_write(body, intent->body);
        text_add(body, "}]");
    } else if (intent->body) {
        json_write(body, intent->body);
    }
}

void intent_send(struct kube *kube, const struct intent *intent, uint64_t term)
{
    SCOPED(text) struct text path = {0}, body = {0};

    add_path(&path, intent);
    add_body(&body, intent);
    kube_send(kube,
              &(struct kube_request){
                  .method = routes[intent->type].method,
                  .path = path.bytes,
                  .content_type = routes[intent->type].content_type,
                  .body = body.bytes,
                  .priority = intent->urgency == URGENCY_DECISION ? KUBE_DECISION : KUBE_BACKGROUND,
                  .wants_object = routes[intent->type].wants_object || intent->wants_object,
                  .tag = intent,
                  .term = term,
              });
}

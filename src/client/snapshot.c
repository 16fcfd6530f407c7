#include "client/snapshot.h"

#include "control/log.h"
#include "dialect/core/writes.h"
#include "dialect/kai/names.h"
#include "dialect/redact.h"
#include "dialect/snapshot_header.h"

static struct call list_of(size_t id, const char *system_namespace)
{
    if (id != KIND_SETTINGS)
        return (struct call){VERB_LIST, kind_at(id)};
    return (struct call){VERB_LIST, kind_at(id), system_namespace,
                         .fields = "metadata.name=" SETTINGS_NAME};
}

static bool add_kind(struct arena *arena, struct doc *documents, const struct call *call,
                     struct error *err)
{
    if (call->status == 403 && kind_is_dispensable(call->kind)) {
        doc_put_string(arena, doc_ensure_array(arena, doc_first(documents), "unread"), NULL,
                       call->kind->plural);
        return true;
    }
    DOC_EACH(object, call->object)
        doc_append(documents, NULL, redact(arena, call->kind, object));
    return call_check(call, err);
}

/* True also where that cannot be known. */
static bool has_webhook(struct client *client)
{
    static const struct kind configurations = {"MutatingWebhookConfiguration",
                                               "mutatingwebhookconfigurations",
                                               {"admissionregistration.k8s.io/v1"},
                                               .cluster_scoped = true};
    struct call call = {VERB_LIST, &configurations};

    client_call_all(client, &call, 1);
    DOC_EACH(configuration, call.object) {
        DOC_EACH(hook, doc_get(configuration, "webhooks")) {
            if (str_ends(str_or(doc_string(hook, "name"), ""), ".allot.scheduler"))
                return true;
        }
    }
    return call.status != 200;
}

struct doc *snapshot_take(struct client *client, const char *system_namespace, struct error *err)
{
    struct arena *arena = &client->arena;
    struct call *calls = ARENA_NEW(arena, struct call, kind_count());
    struct doc *documents = doc_new(arena, DOC_ARRAY, NULL);
    struct doc *header = doc_put_object(arena, documents, NULL);

    /* Pods are read first, so that each has its owners, unless those have gone meanwhile. */
    struct call pods = list_of(KIND_POD, NULL);

    if (!client_call(client, &pods, err))
        return NULL;
    for (size_t id = 0; id < kind_count(); id++)
        calls[id] = id == KIND_POD ? (struct call){0} : list_of(id, system_namespace);
    client_call_all(client, calls, kind_count());
    doc_put_string(arena, header, "apiVersion", SNAPSHOT_VERSION);
    doc_put_string(arena, header, "kind", SNAPSHOT_KIND);
    doc_put_bool(arena, header, "webhook", has_webhook(client));
    doc_put_string(arena, header, "takenAt", write_time(arena, wall_clock_ms(), 3));
    for (size_t id = 0; id < kind_count(); id++) {
        if (id != KIND_POD && !add_kind(arena, documents, &calls[id], err))
            return NULL;
    }
    return add_kind(arena, documents, &pods, err) ? documents : NULL;
}

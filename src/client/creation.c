#include "client/creation.h"

#include "dialect/core/writes.h"

#include <poll.h>
#include <signal.h>

enum {
    MOST_TRIES = 15,
    PAUSE_MS = 200
};

static const struct kind review_kind = {"SelfSubjectReview",
                                        "selfsubjectreviews",
                                        {"authentication.k8s.io/v1"},
                                        .cluster_scoped = true};
static const struct kind secret_kind = {"Secret", "secrets", {"v1"}};
static const struct kind ingress_kind = {"Ingress", "ingresses", {"networking.k8s.io/v1"}};

const char *creation_user(struct client *client, bool *answered)
{
    struct doc *body = doc_new(&client->arena, DOC_OBJECT, NULL);
    struct call call = {VERB_CREATE, &review_kind, .body = body};

    write_header(&client->arena, body,
                 &(struct reference){review_kind.api_versions[0], review_kind.name});
    client_call_all(client, &call, 1);
    *answered = call.status != 0;
    return doc_string(call.object, "status.userInfo.username");
}

static const struct kind *kind_of(const struct doc *object)
{
    const struct kind *unwatched[] = {&service_kind, &secret_kind, &ingress_kind};
    const char *name = doc_string(object, "kind");

    for (size_t i = 0; i < ARRAY_LEN(unwatched); i++) {
        if (str_equal(unwatched[i]->name, name))
            return unwatched[i];
    }
    return kind_find(doc_string(object, "apiVersion"), name);
}

struct call creation_undo(struct arena *arena, const struct kind *kind, const char *namespace,
                          const char *name, const char *uid)
{
    struct doc *options = doc_new(arena, DOC_OBJECT, NULL);

    /* By default a Job would leave its pods running. */
    doc_put_string(arena, options, "propagationPolicy", "Background");
    doc_put_string(arena, doc_put_object(arena, options, "preconditions"), "uid", uid);
    return (struct call){VERB_DELETE, kind, namespace, name, .body = options};
}

static bool rehearse(struct client *client, const struct doc *objects, struct error *err)
{
    DOC_EACH(object, objects) {
        struct call call = {VERB_CREATE, kind_of(object), object_namespace(object),
                            .query = "dryRun=All", .body = object};

        /* The Service of a job that was just deleted takes a moment to follow it. */
        for (int tries = 1; !client_call(client, &call, err); tries++) {
            if (call.status != 409 || object == doc_first(objects) || tries == MOST_TRIES)
                return false;
            poll(NULL, 0, PAUSE_MS);
        }
    }
    return true;
}

static void take_back(struct client *client, const struct reference *owner, const struct kind *kind,
                      struct error *err)
{
    struct call call =
        creation_undo(&client->arena, kind, owner->namespace, owner->name, owner->uid);

    client_call_all(client, &call, 1);
    if (call.problem && call.status != 404)
        error_write(err, false, "%s; job '%s' is incomplete and could not be removed, so delete it",
                    err->message, owner->name);
}

static struct doc *create(struct client *client, struct doc *objects, struct error *err)
{
    struct arena *arena = &client->arena;
    struct doc *stored = doc_new(arena, DOC_ARRAY, NULL);
    struct reference owner = {0};

    DOC_EACH(object, objects) {
        struct call call = {VERB_CREATE, kind_of(object), object_namespace(object), .body = object};

        if (owner.uid)
            write_owner(arena, doc_get(object, "metadata"), &owner);
        if (!client_call(client, &call, err)) {
            if (owner.uid)
                take_back(client, &owner, kind_of(doc_first(objects)), err);
            else if (!call.status)
                error_wrap(err, "the job may or may not have been made");
            return NULL;
        }
        doc_append(stored, NULL, call.object);
        if (!owner.uid)
            owner =
                (struct reference){call.kind->api_versions[0], call.kind->name, call.namespace,
                                   object_name(object), doc_string(call.object, "metadata.uid")};
    }
    return stored;
}

struct doc *creation_make(struct client *client, const struct doc *objects, struct error *err)
{
    sigset_t stopping, before;

    /* A job that is taken back may have evicted others by then, so find refusals first. */
    if (doc_count(objects) > 1 && !rehearse(client, objects, err))
        return NULL;
    sigemptyset(&stopping);
    sigaddset(&stopping, SIGINT);
    sigaddset(&stopping, SIGTERM);
    sigaddset(&stopping, SIGHUP);
    pthread_sigmask(SIG_BLOCK, &stopping, &before);

    struct doc *stored = create(client, doc_copy(&client->arena, objects), err);

    pthread_sigmask(SIG_SETMASK, &before, NULL);
    return stored;
}

#include "client/client.h"

#include "control/send.h"
#include "format/json.h"

#include <errno.h>
#include <poll.h>

enum {
    MOST_SILENT_SECONDS = 20,
    PAGE_SIZE = 500
};

const struct kind event_kind = {"Event", "events", {"v1"}};
const struct kind service_kind = {"Service", "services", {"v1"}};

static const struct {
    const char *word, *method;
} verbs[] = {
    [VERB_GET] = {"get", "GET"},          [VERB_LIST] = {"list", "GET"},
    [VERB_CREATE] = {"create", "POST"},   [VERB_PATCH] = {"patch", "PATCH"},
    [VERB_DELETE] = {"delete", "DELETE"},
};

struct client *client_new_take(struct kube *kube)
{
    struct client *client = NEW(struct client);

    client->kube = kube;
    client->patience_seconds = MOST_SILENT_SECONDS;
    return client;
}

void client_forget(struct client *client)
{
    while (client->answers) {
        struct kube_message *answer = client->answers;

        client->answers = answer->next;
        kube_message_free(answer);
    }
    arena_release(&client->arena);
}

void client_free(struct client *client)
{
    if (!client)
        return;
    kube_free(client->kube);
    client_forget(client);
    bitset_release(&client->unserved_kinds);
    free(client);
}

static bool names_one(const struct call *call)
{
    return call->verb != VERB_LIST && call->verb != VERB_CREATE;
}

static const char *namespace_of(const struct call *call)
{
    return call->kind->cluster_scoped ? NULL : call->namespace;
}

static void add_parameter(struct text *query, const char *key, const char *value)
{
    if (str_empty(value))
        return;
    text_printf(query, "&%s=", key);
    kube_add_escaped(query, value);
}

static void send_call(struct client *client, struct call *call)
{
    SCOPED(text) struct text path = {0}, query = {0}, body = {0};

    path_add_collection(&path, call->kind->api_versions[call->version], namespace_of(call),
                        call->kind->plural);
    if (names_one(call)) {
        text_add_char(&path, '/');
        kube_add_escaped(&path, call->name);
    }
    if (call->verb == VERB_LIST)
        text_printf(&query, "&limit=%d", PAGE_SIZE);
    add_parameter(&query, "labelSelector", call->labels);
    add_parameter(&query, "fieldSelector", call->fields);
    add_parameter(&query, "continue", call->next_page);
    if (call->query)
        text_printf(&query, "&%s", call->query);
    if (query.length)
        text_printf(&path, "?%s", query.bytes + 1);
    if (call->body)
        json_write(&body, call->body);
    kube_send(client->kube,
              &(struct kube_request){
                  .method = verbs[call->verb].method,
                  .path = path.bytes,
                  .content_type = call->verb == VERB_PATCH ? "application/merge-patch+json" : NULL,
                  .body = body.bytes,
                  /* A few at a time, since a new connection costs more than a call. */
                  .priority = KUBE_BACKGROUND,
                  .wants_object = true,
                  .tag = call});
}

/* Such as "list jobs.batch in namespace 'vision'", as `kubectl auth can-i` would put it. */
static const char *describe(struct arena *arena, const struct call *call, bool with_name)
{
    const char *version = call->kind->api_versions[0], *slash = strchr(version, '/');
    SCOPED(text) struct text words = {0};

    text_printf(&words, "%s %s", verbs[call->verb].word, call->kind->plural);
    if (slash)
        text_printf(&words, ".%.*s", (int)(slash - version), version);
    if (with_name && names_one(call))
        text_printf(&words, " '%.64s'", call->name);
    if (namespace_of(call))
        text_printf(&words, " in namespace '%.64s'", call->namespace);
    else if (!call->kind->cluster_scoped)
        text_add(&words, " in all namespaces");
    return arena_strdup(arena, words.bytes);
}

void call_fail(struct client *client, struct call *call, int status, const char *problem)
{
    struct arena *arena = &client->arena;
    const char *server = kube_server(client->kube);

    call->object = NULL;
    call->status = status;
    if (status == 0) {
        call->problem =
            arena_printf(arena, "no answer from the cluster at %s: %s", server, problem);
    } else if (status == 401) {
        call->problem = arena_printf(
            arena, "the cluster at %s does not accept your credentials: %s", server, problem);
    } else if (status == 403 && strstr(problem, " cannot ") && strstr(problem, "User \"")) {
        /* A quota or an admission rule also answers 403, and no right would help there. */
        call->problem = arena_printf(
            arena,
            "forbidden: you lack the right to %s; an administrator can "
            "grant it, as deploy/researcher-role.yaml does in a project%s",
            describe(arena, call, false),
            str_equal(call->namespace, "default")
                ? "; to work in yours, give -p NAME or choose it with 'config project NAME'"
                : "");
    } else {
        call->problem = arena_printf(arena, "cannot %s: %s", describe(arena, call, true), problem);
    }
}

static void take_page(struct client *client, struct call *call, const struct doc *page)
{
    struct arena *arena = &client->arena;

    if (!call->object)
        call->object = doc_new(arena, DOC_ARRAY, NULL);
    for (struct doc *item = doc_first(doc_get(page, "items")), *next; item; item = next) {
        next = STEAL(item->next);
        if (!doc_is(item, DOC_OBJECT))
            continue;
        doc_put_string(arena, item, "apiVersion", call->kind->api_versions[call->version]);
        doc_put_string(arena, item, "kind", call->kind->name);
        doc_append(call->object, NULL, item);
    }
    call->next_page = str_or(doc_string(page, "metadata.continue"), NULL);
}

/* Returns whether the call needs another request. */
static bool take_answer(struct client *client, struct call *call, const struct kube_message *answer)
{
    if (answer->status == 404 && call->verb != VERB_CREATE && call->version == 0 &&
        call->kind->api_versions[1]) {
        call->version++;
        return true;
    }
    call->status = answer->status;
    call->reason = answer->reason;
    if (call->verb == VERB_LIST && (answer->object || answer->status == 404))
        take_page(client, call, answer->object);
    else if (answer->object)
        call->object = answer->object;
    else
        call_fail(client, call, answer->status, str_or(answer->problem, "it gave no reason"));
    return call->object && call->next_page;
}

static struct kube_message *await_answer(struct client *client)
{
    struct pollfd watched = {kube_descriptor(client->kube), POLLIN};
    struct kube_message *answer;

    while (!(answer = kube_receive(client->kube))) {
        int ready = poll(&watched, 1, client->patience_seconds * 1000);

        if (ready == 0 || (ready < 0 && errno != EINTR))
            return NULL;
    }
    answer->next = client->answers;
    return client->answers = answer;
}

void client_call_all(struct client *client, struct call *calls, size_t count)
{
    size_t open = 0;

    for (struct call *call = calls; call < calls + count; call++) {
        call->object = NULL;
        call->problem = call->reason = call->next_page = NULL;
        call->status = 0;
        call->version = 0;
        if (!call->kind || client->gave_up)
            continue;
        /* The path would be that of the whole collection. */
        if (names_one(call) && str_empty(call->name)) {
            call->name = "";
            call_fail(client, call, 404, "the name is empty");
            continue;
        }
        send_call(client, call);
        open++;
    }
    while (open) {
        const struct kube_message *answer = await_answer(client);

        if (!answer) {
            client->gave_up = true;
            break;
        }
        if (take_answer(client, (struct call *)answer->tag, answer))
            send_call(client, (struct call *)answer->tag);
        else
            open--;
    }
    for (struct call *call = calls; client->gave_up && call < calls + count; call++) {
        if (call->kind && !call->problem && (!call->object || call->next_page))
            call_fail(
                client, call, 0,
                arena_printf(&client->arena, "it was silent for %d s", client->patience_seconds));
    }
}

struct doc *client_call(struct client *client, struct call *call, struct error *err)
{
    client_call_all(client, call, 1);
    return call_check(call, err) ? call->object : NULL;
}

bool call_check(const struct call *call, struct error *err)
{
    return !call->problem || error_set(err, "%s", call->problem);
}

bool call_broke(const struct call *call)
{
    return call->problem && call->status != 403 && call->status != 404;
}

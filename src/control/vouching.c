#include "control/vouching.h"

#include "base/list.h"
#include "control/log.h"
#include "format/json.h"

#include <event2/event.h>

/* The right names no real resource. A path would not do: everyone may get those under /api. */
#define RIGHT_GROUP "allot.scheduler"
#define RIGHT_RESOURCE "dashboards"

enum {
    WARNING_INTERVAL_MS = 60000
};

struct question {
    struct link link;
    void *asker;
    char *user; /* once the token is known to be theirs */
};

struct vouching {
    struct kube *kube;
    struct event *readable;
    struct vouching_listener listener;
    struct list questions;
    bool listed_slice;
    int64_t quiet_until_ms;
};

static void send_review(struct vouching *vouching, struct question *question, struct arena *arena,
                        const char *path, struct doc *spec)
{
    struct doc *review = doc_new(arena, DOC_OBJECT, NULL);
    SCOPED(text) struct text body = {0};

    doc_set(review, "spec", spec);
    json_write(&body, review);
    kube_send(vouching->kube, &(struct kube_request){.method = "POST",
                                                     .path = path,
                                                     .content_type = "application/json",
                                                     .body = body.bytes,
                                                     .priority = KUBE_DECISION,
                                                     .wants_object = true,
                                                     .tag = question});
}

void vouching_ask(struct vouching *vouching, const char *token, void *asker)
{
    SCOPED(arena) struct arena arena = {0};
    struct question *question = NEW(struct question);
    struct doc *spec = doc_new(&arena, DOC_OBJECT, NULL);

    question->asker = asker;
    list_add(&vouching->questions, &question->link);
    doc_put_string(&arena, spec, "token", token);
    send_review(vouching, question, &arena, "/apis/authentication.k8s.io/v1/tokenreviews", spec);
}

static void ask_for_right(struct vouching *vouching, struct question *question,
                          const struct doc *user)
{
    SCOPED(arena) struct arena arena = {0};
    struct doc *spec = doc_copy_top(&arena, user);
    struct doc *right = doc_put_object(&arena, spec, "resourceAttributes");

    question->user = xstrdup(str_or(doc_string(user, "username"), ""));
    doc_remove(spec, "username");
    doc_put_string(&arena, spec, "user", question->user);
    doc_put_string(&arena, right, "verb", "get");
    doc_put_string(&arena, right, "group", RIGHT_GROUP);
    doc_put_string(&arena, right, "resource", RIGHT_RESOURCE);
    send_review(vouching, question, &arena, "/apis/authorization.k8s.io/v1/subjectaccessreviews",
                spec);
}

static void question_free(struct question *question)
{
    list_remove(&question->link);
    free(question->user);
    free(question);
}

static void conclude(struct vouching *vouching, struct question *question, int status,
                     const char *message)
{
    vouching->listener.conclude(question->asker, status, message);
    question_free(question);
}

static void warn(struct vouching *vouching, const char *failure, const char *cause)
{
    if (wall_clock_ms() < vouching->quiet_until_ms)
        return;
    vouching->quiet_until_ms = wall_clock_ms() + WARNING_INTERVAL_MS;
    log_warning("%s: %s", failure, cause);
}

static void on_reply(struct vouching *vouching, const struct kube_message *reply)
{
    struct question *question = (struct question *)reply->tag;
    const struct doc *status = doc_get(reply->object, "status");
    SCOPED(arena) struct arena arena = {0};

    if (reply->status / 100 != 2) {
        /* The server's own words might quote what it was sent. */
        warn(vouching, "cannot have a visitor's token checked",
             reply->status == 403 ? "allot may not create TokenReviews and SubjectAccessReviews"
             : reply->status      ? arena_printf(&arena, "status %d", reply->status)
                                  : reply->problem);
        conclude(vouching, question, 503, "the scheduler cannot have tokens checked; see its log");
    } else if (!question->user && doc_bool(status, "authenticated", false)) {
        ask_for_right(vouching, question, doc_get(status, "user"));
    } else if (!question->user) {
        conclude(vouching, question, 401, "Kubernetes does not know this token, or it has expired");
    } else if (doc_bool(status, "allowed", false)) {
        conclude(vouching, question, 200, "");
    } else {
        conclude(vouching, question, 403,
                 arena_printf(&arena, "user '%s' may not get " RIGHT_RESOURCE "." RIGHT_GROUP,
                              question->user));
    }
}

static void locate(const struct vouching_listener *listener, const struct doc *slice)
{
    SCOPED(text) struct text addresses = {0};

    DOC_EACH(endpoint, doc_get(slice, "endpoints")) {
        DOC_EACH(address, doc_get(endpoint, "addresses"))
            text_printf(&addresses, " %s", str_or(doc_string(address, ""), ""));
    }
    log_info("addresses of the API server, which need no token:%s",
             str_or(addresses.bytes, " none"));
    listener->locate_api_server(listener->context, slice);
}

static void on_slice(struct vouching *vouching, const struct kube_message *message)
{
    const struct vouching_listener *listener = &vouching->listener;

    if (message->type == KUBE_LIST_BEGIN) {
        vouching->listed_slice = false;
    } else if (message->type == KUBE_LIST_PAGE && doc_first(message->object)) {
        vouching->listed_slice = true;
        locate(listener, doc_first(message->object));
    } else if (message->type == KUBE_PUT) {
        locate(listener, message->object);
    } else if (message->type == KUBE_DELETE ||
               (message->type == KUBE_LIST_END && !vouching->listed_slice)) {
        locate(listener, NULL);
    } else if (message->type == KUBE_FAILED) {
        warn(vouching, "cannot learn the API server's addresses, to let its Service proxy in",
             message->problem);
    }
}

static void on_readable(evutil_socket_t descriptor, short what, void *argument)
{
    struct vouching *vouching = argument;

    (void)descriptor;
    (void)what;
    for (struct kube_message *message; (message = kube_receive(vouching->kube));) {
        (message->type == KUBE_REPLY ? on_reply : on_slice)(vouching, message);
        kube_message_free(message);
    }
}

struct vouching *vouching_new_take(struct event_base *loop, struct kube *kube,
                                   const struct vouching_listener *listener)
{
    struct vouching *vouching = NEW(struct vouching);

    vouching->kube = kube;
    vouching->listener = *listener;
    vouching->readable =
        event_new(loop, kube_descriptor(kube), EV_READ | EV_PERSIST, on_readable, vouching);
    if (!vouching->readable || event_add(vouching->readable, NULL) != 0)
        abort();
    if (listener->locate_api_server)
        kube_follow(kube,
                    &(struct kube_source){
                        .paths = {"/apis/discovery.k8s.io/v1/namespaces/default/endpointslices"},
                        .field_selector = "metadata.name=kubernetes"});
    return vouching;
}

void vouching_free(struct vouching *vouching)
{
    if (!vouching)
        return;
    event_free(vouching->readable);
    kube_free(vouching->kube);
    LIST_EACH(question, &vouching->questions, struct question, link)
        question_free(question);
    free(vouching);
}

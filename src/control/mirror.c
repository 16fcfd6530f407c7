#include "control/mirror.h"

#include "base/duration.h"
#include "control/log.h"
#include "control/send.h"
#include "format/json.h"

enum {
    LEAST_PAUSE_MS = 100,
    MOST_PAUSE_MS = 30000
};

static void add_collection(struct text *path, const struct mirror_target *target)
{
    path_add_collection(path, target->api_version, target->namespace, target->plural);
}

void mirror_init(struct mirror *mirror, struct kube *kube, struct mirror_target target)
{
    AUTO_FREE char *selector = str_printf("metadata.name=%s", target.name);
    SCOPED(text) struct text path = {0};

    *mirror = (struct mirror){kube, target};
    add_collection(&path, &target);
    kube_follow(kube, &(struct kube_source){{path.bytes}, selector, .tag = mirror});
}

void mirror_release(struct mirror *mirror)
{
    arena_release(&mirror->arena);
    free(mirror->problem);
}

void mirror_complain(struct mirror *mirror, const char *attempt, const char *problem)
{
    const struct mirror_target *target = &mirror->target;

    if (str_equal(mirror->problem, problem))
        return;
    xstrset(&mirror->problem, problem);
    log_warning("cannot %s %s %s%s%s: %s", attempt, target->kind, str_or(target->namespace, ""),
                target->namespace ? "/" : "", target->name, problem);
}

static void show(struct mirror *mirror, const struct doc *object)
{
    arena_release(&mirror->arena);
    mirror->object = doc_copy(&mirror->arena, object);
}

static void on_reply(struct mirror *mirror, const struct kube_message *reply)
{
    /* A race that was lost, or a namespace that is only now being created. */
    bool routine = (reply->status == 409 || reply->status == 404) && mirror->pause_ms < SECOND_MS;

    mirror->writing = false;
    if (reply->status / 100 == 2)
        free(STEAL(mirror->problem));
    else if (!routine)
        mirror_complain(mirror, "write", reply->problem);
}

bool mirror_apply(struct mirror *mirror, const struct kube_message *message)
{
    if (message->tag != mirror)
        return false;
    switch (message->type) {
    case KUBE_LIST_BEGIN:
        mirror->loaded = false;
        show(mirror, NULL);
        break;
    case KUBE_LIST_PAGE:
        DOC_EACH(item, message->object)
            show(mirror, item);
        break;
    case KUBE_LIST_END:
        mirror->loaded = true;
        break;
    case KUBE_PUT:
    case KUBE_DELETE:
        show(mirror, message->type == KUBE_PUT ? message->object : NULL);
        break;
    case KUBE_FAILED:
        mirror_complain(mirror, "follow", message->problem);
        break;
    case KUBE_REPLY:
        on_reply(mirror, message);
        break;
    default:
        break;
    }
    return true;
}

struct doc *mirror_draft(const struct mirror *mirror, struct arena *arena)
{
    struct doc *draft =
        mirror->object ? doc_copy(arena, mirror->object) : doc_new(arena, DOC_OBJECT, NULL);

    doc_put_string(arena, draft, "apiVersion", mirror->target.api_version);
    doc_put_string(arena, draft, "kind", mirror->target.kind);
    doc_put_string(arena, doc_put_object(arena, draft, "metadata"), "name", mirror->target.name);
    return draft;
}

int64_t mirror_next_write_ms(const struct mirror *mirror)
{
    return mirror->loaded && !mirror->writing ? mirror->next_write_ms : NEVER;
}

void mirror_write(struct mirror *mirror, const struct doc *draft, int64_t now_ms)
{
    SCOPED(text) struct text path = {0}, body = {0};
    bool in_a_row = now_ms - mirror->next_write_ms < MOST_PAUSE_MS;

    add_collection(&path, &mirror->target);
    if (mirror->object)
        text_printf(&path, "/%s", mirror->target.name);
    json_write(&body, draft);
    kube_send(mirror->kube, &(struct kube_request){mirror->object ? "PUT" : "POST", path.bytes,
                                                   "application/json", body.bytes, KUBE_URGENT,
                                                   .tag = mirror, .term = mirror->term});
    mirror->writing = true;
    mirror->pause_ms = in_a_row ? LESSER(2 * mirror->pause_ms, MOST_PAUSE_MS) : LEAST_PAUSE_MS;
    mirror->next_write_ms = now_ms + mirror->pause_ms;
}

void mirror_hurry(struct mirror *mirror)
{
    mirror->next_write_ms = 0;
}

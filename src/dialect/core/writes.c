#include "dialect/core/writes.h"

#include "base/timestamp.h"

enum {
    LONGEST_NAME_BYTES = 253,
    LONGEST_NOTE_BYTES = 1024
};

const char *write_time(struct arena *arena, int64_t ms, int digits)
{
    SCOPED(text) struct text text = {0};

    timestamp_add(&text, ms * MS_NS, digits);
    return arena_strdup(arena, text_string(&text));
}

const char *write_name(struct arena *arena, const char *name, const char *suffix)
{
    size_t length =
        str_fitting_length(name, LONGEST_NAME_BYTES - LESSER(strlen(suffix), (size_t)200));

    while (name[length] && length > 1 && (name[length - 1] == '.' || name[length - 1] == '-'))
        length--;
    return arena_printf(arena, "%.*s%s", (int)length, name, suffix);
}

static void put_identity(struct arena *arena, struct doc *type, struct doc *identity,
                         const struct reference *reference)
{
    doc_put_string(arena, type, "apiVersion", reference->api_version);
    doc_put_string(arena, type, "kind", reference->kind);
    doc_put_string(arena, identity, "namespace", reference->namespace);
    doc_put_string(arena, identity, "name", reference->name);
    doc_put_string(arena, identity, "uid", reference->uid);
}

struct doc *write_header(struct arena *arena, struct doc *object, const struct reference *self)
{
    struct doc *metadata = doc_put_object(arena, object, "metadata");

    put_identity(arena, object, metadata, self);
    return metadata;
}

void write_owner(struct arena *arena, struct doc *metadata, const struct reference *owner)
{
    struct doc *reference =
        doc_put_object(arena, doc_put_array(arena, metadata, "ownerReferences"), NULL);

    doc_put_string(arena, reference, "apiVersion", owner->api_version);
    doc_put_string(arena, reference, "kind", owner->kind);
    doc_put_string(arena, reference, "name", owner->name);
    doc_put_string(arena, reference, "uid", owner->uid);
}

struct doc *write_binding(struct arena *arena, const struct reference *pod, const char *node)
{
    struct doc *binding = doc_new(arena, DOC_OBJECT, NULL);
    struct doc *target = doc_put_object(arena, binding, "target");

    write_header(arena, binding,
                 &(struct reference){"v1", "Binding", pod->namespace, pod->name, pod->uid});
    put_identity(arena, target, target, &(struct reference){"v1", "Node", .name = node});
    return binding;
}

struct doc *write_eviction(struct arena *arena, const struct reference *pod)
{
    struct doc *eviction = doc_new(arena, DOC_OBJECT, NULL);
    struct doc *options = doc_put_object(arena, eviction, "deleteOptions");

    write_header(arena, eviction,
                 &(struct reference){"policy/v1", "Eviction", pod->namespace, pod->name});
    doc_put_string(arena, doc_put_object(arena, options, "preconditions"), "uid", pod->uid);
    return eviction;
}

struct doc *write_condition(struct arena *arena, struct doc *list,
                            const struct condition *condition, const struct doc *former,
                            int64_t now_ms)
{
    const struct doc *before = doc_find(former, "type", condition->type);
    const char *status = condition->holds ? "True" : "False";
    const char *since = str_equal(doc_string(before, "status"), status)
                            ? doc_string(before, "lastTransitionTime")
                            : NULL;
    struct doc *entry = doc_put_object(arena, list, NULL);

    doc_put_string(arena, entry, "type", condition->type);
    doc_put_string(arena, entry, "status", status);
    doc_put_string(arena, entry, "reason", condition->reason);
    doc_put_string(arena, entry, "message", condition->message);
    doc_put_string(arena, entry, "lastTransitionTime",
                   since ? arena_strdup(arena, since) : write_time(arena, now_ms, 0));
    return entry;
}

struct doc *write_event(struct arena *arena, const struct reference *regarding, bool warning,
                        const char *reason, const char *note, int64_t now_ms, uint64_t id)
{
    struct doc *event = doc_new(arena, DOC_OBJECT, NULL);
    struct doc *subject = doc_put_object(arena, event, "regarding");
    const char *suffix = arena_printf(arena, ".%llx", (unsigned long long)id);

    write_header(arena, event,
                 &(struct reference){"events.k8s.io/v1", "Event",
                                     str_or(regarding->namespace, "default"),
                                     write_name(arena, regarding->name, suffix)});
    put_identity(arena, subject, subject, regarding);
    doc_put_string(arena, event, "eventTime", write_time(arena, now_ms, 6));
    doc_put_string(arena, event, "type", warning ? "Warning" : "Normal");
    doc_put_string(arena, event, "action", "Scheduling");
    doc_put_string(arena, event, "reason", reason);
    doc_put_string(arena, event, "note",
                   arena_strndup(arena, note, str_fitting_length(note, LONGEST_NOTE_BYTES)));
    doc_put_string(arena, event, "reportingController", "allot");
    doc_put_string(arena, event, "reportingInstance", "allot");
    return event;
}

void write_retry_rule(struct arena *arena, struct doc *spec)
{
    struct doc *rules =
        doc_put_array(arena, doc_put_object(arena, spec, "podFailurePolicy"), "rules");
    struct doc *rule = doc_put_object(arena, rules, NULL);
    struct doc *condition =
        doc_put_object(arena, doc_put_array(arena, rule, "onPodConditions"), NULL);

    doc_put_string(arena, rule, "action", "Ignore");
    doc_put_string(arena, condition, "type", "DisruptionTarget");
    doc_put_string(arena, condition, "status", "True");
    doc_put_string(arena, spec, "podReplacementPolicy", "Failed");
}

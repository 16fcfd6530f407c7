#include "cluster.h"

#include "dialect/kai/names.h"
#include "format/json.h"

enum {
    MOST_WRITES = 100
};

struct reconciler *fuzz_reconciler_new(void)
{
    struct reconciler *reconciler = reconciler_new(&(struct reconciler_options){
        DEFAULT_SCHEDULER_NAMES, .image = "allot", .webhook = true, .records_runs = true});

    for (size_t id = 0; id < kind_count(); id++)
        reconciler_list_end(reconciler, kind_at(id), true);
    reconciler_set_time(reconciler, FUZZ_NOW_MS);
    return reconciler;
}

static struct intent *next_intent(struct reconciler *reconciler)
{
    struct intent *intent = NULL;

    reconciler_decide(reconciler, SIZE_MAX);
    reconciler_report(reconciler);
    for (enum urgency urgency = 0; !intent && urgency < URGENCY_COUNT; urgency++)
        intent = reconciler_next_intent(reconciler, urgency);
    return intent;
}

void fuzz_settle(struct reconciler *reconciler, int64_t now_ms)
{
    struct intent *intent;

    reconciler_set_time(reconciler, now_ms);
    for (int i = 0; i < MOST_WRITES && (intent = next_intent(reconciler)); i++) {
        if (intent->body) {
            SCOPED(text) struct text body = {0};

            json_write(&body, intent->body);
            fuzz_require_json(&body);
        }

        bool needs_object = intent->wants_object || intent->type == INTENT_SET_STATUS ||
                            intent->type == INTENT_READ;

        reconciler_finish(reconciler, intent,
                          &(struct outcome){needs_object ? 500 : 200, "refused"});
    }
    reconciler_decide(reconciler, SIZE_MAX);
}

static bool is_name(const char *name)
{
    return !str_empty(name) && !strchr(name, '/') && strlen(name) <= 253;
}

const struct kind *fuzz_store(struct arena *arena, struct doc *object)
{
    const struct kind *kind =
        kind_find(doc_string(object, "apiVersion"), doc_string(object, "kind"));
    struct doc *metadata = doc_get(object, "metadata");
    const char *name = doc_string(metadata, "name");
    const char *namespace = str_or(doc_string(metadata, "namespace"), "default");

    if (!kind || !is_name(name) || !is_name(namespace))
        return NULL;
    doc_remove(metadata, "namespace");
    if (!kind->cluster_scoped)
        doc_put_string(arena, metadata, "namespace", namespace);
    doc_put_string(arena, metadata, "uid",
                   arena_printf(arena, "%s-%s-%s", kind->plural, namespace, name));
    doc_put_string(arena, metadata, "resourceVersion", "1");
    return kind;
}

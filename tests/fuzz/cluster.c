#include "cluster.h"

#include "dialect/kai/names.h"
#include "format/json.h"

enum {
    MOST_WRITES = 100
};

struct shards *fuzz_shards_new(void)
{
    struct shards *shards =
        shards_new(&(struct reconciler_options){DEFAULT_SCHEDULER_NAMES, .image = "allot",
                                                .webhook = true, .records_runs = true},
                   NULL);

    for (size_t id = 0; id < kind_count(); id++)
        shards_list_end(shards, kind_at(id), true, NULL);
    shards_set_time(shards, FUZZ_NOW_MS);
    return shards;
}

static struct intent *next_intent(struct shards *shards)
{
    struct intent *intent = NULL;

    shards_decide(shards, SIZE_MAX);
    SHARD_EACH(shard, shards)
        reconciler_report(shard->reconciler);
    for (enum urgency urgency = 0; !intent && urgency < URGENCY_COUNT; urgency++)
        intent = shards_next_intent(shards, urgency);
    return intent;
}

void fuzz_settle(struct shards *shards, int64_t now_ms)
{
    struct intent *intent;

    shards_set_time(shards, now_ms);
    for (int i = 0; i < MOST_WRITES && (intent = next_intent(shards)); i++) {
        if (intent->body) {
            SCOPED(text) struct text body = {0};

            json_write(&body, intent->body);
            fuzz_require_json(&body);
        }

        bool needs_object = intent->wants_object || intent->type == INTENT_SET_STATUS ||
                            intent->type == INTENT_READ;

        shards_finish(intent, &(struct outcome){needs_object ? 500 : 200, "refused"});
    }
    shards_decide(shards, SIZE_MAX);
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

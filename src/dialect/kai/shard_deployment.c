#include "dialect/kai/shard_deployment.h"

#include "base/sha1.h"
#include "base/text.h"
#include "dialect/core/meta.h"
#include "dialect/core/writes.h"

#define SHARD_LABEL "kai.scheduler/shard"
#define REPLICAS_KEY "allot.scheduler/replicas"
#define MODEL_KIND "PodTemplate"

enum {
    MOST_LABEL_BYTES = 63,
    SUFFIX_BYTES = 9
};

static const char *label_of(struct arena *arena, const char *shard)
{
    int kept = MOST_LABEL_BYTES - SUFFIX_BYTES;

    if (strlen(shard) <= MOST_LABEL_BYTES)
        return shard;
    /* In a name, no dash may follow a dot. */
    kept -= shard[kept - 1] == '.';
    return arena_printf(arena, "%.*s-%08x", kept, shard, sha1_prefix(shard));
}

const char *shard_deployment_name(struct arena *arena, const char *shard)
{
    return arena_printf(arena, "kai-scheduler-%s", label_of(arena, shard));
}

static int64_t replicas_of(const struct doc *model)
{
    const char *text = meta_annotation(model, REPLICAS_KEY);
    int64_t replicas;

    return text && str_to_int64(text, &replicas) ? replicas : 1;
}

static void add_flags(struct arena *arena, struct doc *args, const char *shard)
{
    static const char elect[] = "--leader-elect";

    doc_put_string(arena, args, NULL, arena_printf(arena, "--shard=%s", shard));
    if (!doc_find(args, "", elect))
        doc_put_string(arena, args, NULL, elect);
}

struct doc *shard_deployment_write(struct arena *arena, const struct doc *model, const char *shard)
{
    const char *name = shard_deployment_name(arena, shard), *label = label_of(arena, shard);
    const char *namespace = doc_string(model, "metadata.namespace");
    struct doc *deployment = doc_new(arena, DOC_OBJECT, NULL);
    struct doc *metadata = write_header(
        arena, deployment, &(struct reference){"apps/v1", "Deployment", namespace, name});
    struct doc *spec = doc_put_object(arena, deployment, "spec");
    struct doc *template = doc_set(spec, "template", doc_copy(arena, doc_get(model, "template")));
    struct doc *labels =
        doc_put_object(arena, doc_put_object(arena, template, "metadata"), "labels");
    struct doc *selected =
        doc_put_object(arena, doc_put_object(arena, spec, "selector"), "matchLabels");
    struct doc *container = doc_first(doc_at(template, "spec.containers"));

    write_owner(arena, metadata,
                &(struct reference){"v1", MODEL_KIND, namespace, SHARD_MODEL_NAME,
                                    doc_string(model, "metadata.uid")});
    doc_put_string(arena, labels, SHARD_LABEL, label);
    doc_set(metadata, "labels", doc_copy(arena, labels));
    doc_put_string(arena, selected, SHARD_LABEL, label);
    doc_put_int(arena, spec, "replicas", replicas_of(model));
    doc_put_int(arena, spec, "revisionHistoryLimit", 3);
    if (container)
        add_flags(arena, doc_ensure_array(arena, container, "args"), shard);
    return deployment;
}

bool shard_deployment_is_ours(const struct doc *deployment)
{
    const struct doc *owner = meta_owner_reference(deployment);

    return str_equal(doc_string(owner, "kind"), MODEL_KIND) &&
           str_equal(doc_string(owner, "name"), SHARD_MODEL_NAME);
}

#include "control/deployer.h"

#include "base/duration.h"
#include "base/map.h"
#include "base/vec.h"
#include "control/log.h"
#include "control/mirror.h"
#include "control/send.h"
#include "dialect/kai/shard_deployment.h"
#include "format/json.h"
#include "reconcile/review_hooks.h"

enum {
    LEAST_PAUSE_MS = 100,
    MOST_PAUSE_MS = 30000
};

/* The name of a Deployment that a shard wants, or that exists. */
struct slot {
    char *name;
    char *shard; /* or NULL */
    char *uid;   /* of the Deployment, or NULL */
    bool ours, deleting;
    uint64_t seen;          /* its fingerprint */
    uint64_t sent, outcome; /* the last draft that was applied, and the fingerprint that it gave */
    int64_t next_write_ms, pause_ms;
    char *problem; /* the last that was logged, or NULL */
};

struct collection {
    const char *plural;
    bool loaded, failing;
};

struct deployer {
    struct kube *kube;
    const char *namespace;
    struct mirror model;
    struct collection shards, deployments; /* each is the tag of its messages */
    struct map slots;
    struct slot *writing; /* or NULL; one write at a time, whose tag is the deployer */
    int64_t due_ms;
};

struct deployer *deployer_new(struct kube *kube, const char *namespace)
{
    struct deployer *deployer = NEW(struct deployer);
    const struct kind *shard = kind_at(KIND_SHARD);
    SCOPED(text) struct text shards = {0}, deployments = {0};

    *deployer = (struct deployer){kube, namespace, .shards = {shard->plural},
                                  .deployments = {"deployments"}};
    mirror_init(
        &deployer->model, kube,
        (struct mirror_target){"v1", "PodTemplate", "podtemplates", namespace, SHARD_MODEL_NAME});
    path_add_collection(&shards, shard->api_versions[0], NULL, shard->plural);
    path_add_collection(&deployments, "apps/v1", namespace, "deployments");
    kube_follow(kube, &(struct kube_source){{shards.bytes}, .tag = &deployer->shards});
    kube_follow(kube, &(struct kube_source){{deployments.bytes},
                                            .metadata_only = true,
                                            .tag = &deployer->deployments});
    return deployer;
}

static void slot_free(struct slot *slot)
{
    free(slot->name);
    free(slot->shard);
    free(slot->uid);
    free(slot->problem);
    free(slot);
}

void deployer_free(struct deployer *deployer)
{
    if (!deployer)
        return;
    MAP_EACH(slot, &deployer->slots, struct slot)
        slot_free(slot);
    map_release(&deployer->slots);
    mirror_release(&deployer->model);
    free(deployer);
}

static struct slot *slot_named(struct deployer *deployer, const char *name)
{
    struct slot *slot = map_get(&deployer->slots, name);

    if (!slot) {
        slot = NEW(struct slot);
        slot->name = xstrdup(name);
        map_put(&deployer->slots, slot->name, slot);
    }
    return slot;
}

static void drop_empty_slots(struct deployer *deployer)
{
    VEC(struct slot *) empty = {0};

    MAP_EACH(slot, &deployer->slots, struct slot) {
        if (!slot->shard && !slot->uid && slot != deployer->writing)
            VEC_PUSH(&empty, slot);
    }
    VEC_EACH(slot, &empty)
        slot_free(map_remove(&deployer->slots, (*slot)->name));
    VEC_RELEASE(&empty);
}

/* Changes with all that is applied, and not with the status. */
static uint64_t fingerprint(const struct doc *deployment)
{
    const struct doc *metadata = doc_get(deployment, "metadata");
    uint64_t hash = hash_string(0, doc_string(metadata, "uid"));

    hash = hash_number(hash, (uint64_t)doc_int(metadata, "generation", 0));
    return hash_number(hash, doc_hash(doc_get(metadata, "labels"), NULL));
}

static void observe(struct deployer *deployer, const struct collection *collection,
                    const struct doc *object, bool exists)
{
    SCOPED(arena) struct arena arena = {0};
    const char *name = doc_string(object, "metadata.name");

    if (!name)
        return;
    if (collection == &deployer->shards) {
        bool wanted = exists && !str_empty(doc_string(object, "spec.partitionLabelValue"));

        xstrset(&slot_named(deployer, shard_deployment_name(&arena, name))->shard,
                wanted ? name : NULL);
        return;
    }

    struct slot *slot = slot_named(deployer, name);

    xstrset(&slot->uid, exists ? doc_string(object, "metadata.uid") : NULL);
    slot->ours = shard_deployment_is_ours(object);
    slot->deleting = doc_at(object, "metadata.deletionTimestamp") != NULL;
    slot->seen = fingerprint(object);
}

static void follow(struct deployer *deployer, struct collection *collection,
                   const struct kube_message *message)
{
    if (message->type == KUBE_LIST_BEGIN) {
        collection->loaded = false;
        MAP_EACH(slot, &deployer->slots, struct slot)
            xstrset(collection == &deployer->shards ? &slot->shard : &slot->uid, NULL);
    } else if (message->type == KUBE_LIST_PAGE) {
        DOC_EACH(item, message->object)
            observe(deployer, collection, item, true);
    } else if (message->type == KUBE_LIST_END) {
        collection->loaded = true;
    } else if (message->type != KUBE_FAILED) {
        observe(deployer, collection, message->object, message->type == KUBE_PUT);
    } else if (!collection->failing) {
        log_warning("cannot follow %s for --shard-deployments, and will try again: %s",
                    collection->plural, message->problem);
    }
    collection->failing = message->type == KUBE_FAILED;
}

static void complain(const struct deployer *deployer, struct slot *slot, const char *problem)
{
    if (!str_equal(slot->problem, problem))
        log_warning("cannot %s Deployment %s/%s: %s", slot->shard ? "keep" : "delete",
                    deployer->namespace, slot->name, problem);
    xstrset(&slot->problem, problem);
}

static void on_reply(struct deployer *deployer, const struct kube_message *reply)
{
    struct slot *slot = STEAL(deployer->writing);
    bool ok = reply->status / 100 == 2;

    slot->outcome = ok ? fingerprint(reply->object) : 0;
    if (ok)
        free(STEAL(slot->problem));
    else if (reply->status != 404 || slot->shard)
        complain(deployer, slot, reply->problem);
    if (reply->status == 201)
        log_info("created Deployment %s/%s", deployer->namespace, slot->name);
}

bool deployer_apply(struct deployer *deployer, const struct kube_message *message)
{
    if (message->tag == deployer)
        on_reply(deployer, message);
    else if (message->tag == &deployer->shards)
        follow(deployer, &deployer->shards, message);
    else if (message->tag == &deployer->deployments)
        follow(deployer, &deployer->deployments, message);
    else if (!mirror_apply(&deployer->model, message))
        return false;
    deployer->due_ms = 0;
    return true;
}

/* The Deployment to apply or the options of its deletion; NULL if nothing is to be done. */
static struct doc *draft_write(struct deployer *deployer, struct arena *arena, struct slot *slot)
{
    if (slot->uid && !slot->ours && slot->shard)
        complain(deployer, slot, "another has made one of that name; delete it to have allot's");
    if (slot->uid && (!slot->ours || slot->deleting))
        return NULL;
    if (!slot->shard) {
        struct doc *options = doc_new(arena, DOC_OBJECT, NULL);

        doc_put_string(arena, options, "propagationPolicy", "Background");
        doc_put_string(arena, doc_put_object(arena, options, "preconditions"), "uid", slot->uid);
        return options;
    }
    if (!deployer->model.object) {
        complain(deployer, slot, "its model, the PodTemplate " SHARD_MODEL_NAME ", does not exist");
        return NULL;
    }

    struct doc *wanted = shard_deployment_write(arena, deployer->model.object, slot->shard);

    return slot->uid && slot->seen == slot->outcome && slot->sent == doc_hash(wanted, NULL)
               ? NULL
               : wanted;
}

/* Ever more slowly, so that neither a refusal nor another writer makes a storm. */
static void pace(struct slot *slot, int64_t now_ms)
{
    bool in_a_row = now_ms - slot->next_write_ms < slot->pause_ms;

    slot->pause_ms = in_a_row ? LESSER(2 * slot->pause_ms, MOST_PAUSE_MS) : LEAST_PAUSE_MS;
    slot->next_write_ms = now_ms + slot->pause_ms;
}

static void send_write(struct deployer *deployer, struct slot *slot, const struct doc *draft,
                       uint64_t term)
{
    SCOPED(text) struct text path = {0}, body = {0};

    path_add_collection(&path, "apps/v1", deployer->namespace, "deployments/");
    kube_add_escaped(&path, slot->name);
    /* Without force, so as not to take over one that another has only just made. */
    if (slot->shard)
        text_printf(&path, "?fieldManager=" OWN_FIELD_MANAGER "&force=%s",
                    slot->uid ? "true" : "false");
    json_write(&body, draft);
    kube_send(deployer->kube, &(struct kube_request){slot->shard ? "PATCH" : "DELETE", path.bytes,
                                                     slot->shard ? "application/apply-patch+yaml"
                                                                 : "application/json",
                                                     body.bytes, KUBE_URGENT, .wants_object = true,
                                                     .tag = deployer, .term = term});
    slot->sent = doc_hash(draft, NULL);
    deployer->writing = slot;
}

int64_t deployer_tend(struct deployer *deployer, uint64_t term, int64_t now_ms)
{
    if (now_ms < deployer->due_ms)
        return deployer->due_ms;
    deployer->due_ms = NEVER;
    if (deployer->writing || !deployer->model.loaded || !deployer->shards.loaded ||
        !deployer->deployments.loaded)
        return NEVER;
    drop_empty_slots(deployer);
    MAP_EACH(slot, &deployer->slots, struct slot) {
        SCOPED(arena) struct arena arena = {0};
        const struct doc *draft = draft_write(deployer, &arena, slot);

        if (draft && slot->next_write_ms <= now_ms) {
            pace(slot, now_ms);
            send_write(deployer, slot, draft, term);
            return NEVER;
        }
        if (draft)
            deployer->due_ms = LESSER(deployer->due_ms, slot->next_write_ms);
    }
    return deployer->due_ms;
}

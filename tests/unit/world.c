#include "world.h"

#include "base/duration.h"
#include "format/documents.h"
#include "format/json.h"

static void start_reconciler(struct world *world)
{
    world->reconciler =
        reconciler_new(&(struct reconciler_options){.scheduler_names = "allot",
                                                    .webhook = true,
                                                    .records_runs = world->records_runs,
                                                    .shadow = world->shadow});
    for (size_t id = 0; id < kind_count(); id++)
        reconciler_list_end(world->reconciler, kind_at(id), true);
    reconciler_set_time(world->reconciler, world->now_ms);
}

struct world *world_new(uint64_t seed)
{
    struct world *world = NEW(struct world);

    world->random = seed;
    world->now_ms = 20000 * DAY_MS;
    start_reconciler(world);
    world_apply(world, "Namespace", "default", "{}");
    return world;
}

void world_free(struct world *world)
{
    reconciler_free(world->reconciler);
    VEC_RELEASE(&world->objects);
    VEC_RELEASE(&world->backlog);
    text_release(&world->last_write);
    arena_release(&world->arena);
    free(world);
}

int world_random(struct world *world, int bound)
{
    world->random = hash_number(world->random, 1);
    return (int)(world->random % (uint64_t)bound);
}

static const struct kind *kind_named(const char *name)
{
    size_t id = 0;

    while (!str_equal(str_or(kind_at(id)->full_name, kind_at(id)->name), name))
        id++;
    return kind_at(id);
}

static struct stored *find(const struct world *world, const struct kind *kind, const char *name)
{
    VEC_EACH(stored, &world->objects) {
        if (stored->kind == kind && str_equal(stored->key, name))
            return stored;
    }
    return NULL;
}

static void show_now(struct world *world, struct watch_event event)
{
    const struct kind *kind = event.object.kind;

    /* allot makes some kinds that it does not read. */
    kind = kind_find(kind->api_versions[0], kind->name);
    if (kind && event.removed)
        reconciler_remove(world->reconciler, kind, event.object.doc);
    else if (kind)
        reconciler_put(world->reconciler, kind, event.object.doc);
}

static void show(struct world *world, struct watch_event event)
{
    if (world->lags)
        VEC_PUSH(&world->backlog, event);
    else
        show_now(world, event);
}

void world_deliver(struct world *world, size_t count)
{
    size_t kept = 0;

    for (size_t i = 0; i < world->backlog.count; i++) {
        if (i < count)
            show_now(world, world->backlog.items[i]);
        else
            world->backlog.items[kept++] = world->backlog.items[i];
    }
    world->backlog.count = (uint32_t)kept;
}

static void replace(struct world *world, struct stored *stored, struct doc *doc, bool shown)
{
    struct arena *arena = &world->arena;
    struct doc *metadata = doc_open(arena, doc, "metadata");

    doc_put_string(arena, metadata, "resourceVersion",
                   arena_printf(arena, "%lld", (long long)++world->version));
    if (doc_hash(doc_get(doc, "spec"), NULL) != doc_hash(doc_get(stored->doc, "spec"), NULL))
        doc_put_int(arena, metadata, "generation", doc_int(metadata, "generation", 0) + 1);
    stored->doc = doc;
    if (shown)
        show(world, (struct watch_event){*stored});
}

static void store(struct world *world, const struct kind *kind, const char *name,
                  const struct doc *patch, bool shown)
{
    struct arena *arena = &world->arena;
    struct stored *stored = find(world, kind, name);

    if (!stored) {
        struct doc *doc = doc_new(arena, DOC_OBJECT, NULL);

        name = arena_strdup(arena, name);

        /* The UID is the name, so that tests can write owner references. */
        struct reference self = {kind->api_versions[0], kind->name,
                                 kind->cluster_scoped ? NULL : "default", name, name};

        doc_put_string(arena, write_header(arena, doc, &self), "creationTimestamp",
                       write_time(arena, world->now_ms - DAY_MS + (int64_t)world->serial++, 3));
        VEC_PUSH(&world->objects, {kind, name, doc});
        stored = &VEC_LAST(&world->objects);
    }
    replace(world, stored, doc_merge(arena, stored->doc, patch), shown);
}

void world_apply(struct world *world, const char *kind, const char *name, const char *format, ...)
{
    SCOPED(arena) struct arena arena = {0};
    struct error err;
    va_list arguments;

    va_start(arguments, format);
    const char *yaml = arena_vprintf(&arena, format, arguments);
    va_end(arguments);

    if (getenv("ALLOT_SEED"))
        print_message("%lld apply %s %s: %s\n", (long long)world->now_ms, kind, name, yaml);

    const struct doc *patch = doc_first(documents_parse(&arena, name, yaml, strlen(yaml), &err));

    if (patch)
        store(world, kind_named(kind), name, patch, true);
    else
        fail_msg("%s", err.message);
}

void world_delete(struct world *world, const char *kind, const char *name)
{
    struct stored *stored = find(world, kind_named(kind), name);

    if (!stored)
        return;
    show(world, (struct watch_event){*stored, true});
    VEC_SWAP_REMOVE(&world->objects, stored);
}

const struct doc *world_get(const struct world *world, const char *kind, const char *name)
{
    const struct stored *stored = find(world, kind_named(kind), name);

    return stored ? stored->doc : NULL;
}

void world_node(struct world *world, const char *name, int gpus)
{
    world_apply(world, "Node", name,
                "status: {allocatable: {cpu: 64, memory: 64Gi, pods: 110, nvidia.com/gpu: %d}}",
                gpus);
}

void world_queue(struct world *world, const char *name, int quota, int limit)
{
    world_apply(world, "Queue", name, "spec: {resources: {gpu: {quota: %d, limit: %d}}}", quota,
                limit);
}

void world_pod(struct world *world, const char *name, const char *queue, int gpus)
{
    world_apply(
        world, "Pod", name,
        "metadata: {labels: {kai.scheduler/queue: %s}}\n"
        "spec: {schedulerName: allot, containers: [{resources: {limits: {nvidia.com/gpu: %d}}}]}",
        queue, gpus);
}

const char *world_node_of(const struct world *world, const char *pod)
{
    return doc_string(world_get(world, "Pod", pod), "spec.nodeName");
}

const char *world_reason_of(const struct world *world, const char *pod)
{
    return doc_string(doc_first(doc_at(world_get(world, "Pod", pod), "status.conditions")),
                      "reason");
}

static struct doc *patch_for(struct arena *arena, const struct intent *intent, int64_t now_ms)
{
    struct doc *patch = doc_new(arena, DOC_OBJECT, NULL);

    if (intent->type == INTENT_SET_STATUS) {
        doc_set(patch, "status", doc_copy(arena, intent->body));
    } else if (intent->type == INTENT_BIND) {
        doc_set(patch, "metadata", doc_copy(arena, doc_get(intent->body, "metadata")));
        doc_put_string(arena, doc_put_object(arena, patch, "spec"), "nodeName",
                       doc_string(intent->body, "target.name"));
        doc_put(arena, doc_put_object(arena, patch, "status"), "conditions", DOC_NULL, NULL);
        doc_put_string(arena, doc_get(patch, "status"), "startTime", write_time(arena, now_ms, 3));
    } else if (intent->type == INTENT_EVICT) {
        doc_put_string(arena, doc_put_object(arena, patch, "metadata"), "deletionTimestamp",
                       write_time(arena, now_ms + 30 * SECOND_MS, 3));
    } else {
        patch = intent->body;
    }
    return patch;
}

static struct doc *step_into(struct arena *arena, struct doc *parent, const char **path,
                             const char **key)
{
    char *step = arena_strndup(arena, *path + 1, strcspn(*path + 1, "/")), *out = step;
    struct doc *child = doc_first(parent);

    *path += 1 + strlen(step);
    for (const char *in = step; *in; in++)
        *out++ = (char)(*in != '~' ? *in : *++in == '1' ? '/' : '~');
    *out = '\0';
    *key = step;
    for (long index = strtol(step, NULL, 10); doc_is(parent, DOC_ARRAY) && index > 0; index--)
        child = child->next;
    return doc_is(parent, DOC_ARRAY) ? child : doc_get(parent, step);
}

/* NULL if a test in it fails, or it names a version that the object no longer has. */
static struct doc *patched(struct arena *arena, const struct doc *object, const struct doc *patch)
{
    struct doc *copy = doc_copy(arena, object);

    DOC_EACH(operation, patch) {
        const char *path = doc_string(operation, "path"), *verb = doc_string(operation, "op"),
                   *key = NULL;
        struct doc *parent = NULL, *target = copy,
                   *value = doc_copy(arena, doc_get(operation, "value"));
        bool guards = str_equal(verb, "test") || str_equal(path, "/metadata/resourceVersion");

        while (*path) {
            parent = target;
            target = step_into(arena, parent, &path, &key);
        }
        if (!parent || (guards && doc_hash(target, NULL) != doc_hash(value, NULL)))
            return NULL;
        if (value && !guards)
            doc_set(parent, key, value);
        else if (!guards)
            doc_remove_element(parent, target);
    }
    return copy;
}

static int edit(struct world *world, struct stored *stored, const struct intent *intent)
{
    struct doc *doc = patched(&world->arena, stored->doc, intent->body);

    if (doc)
        replace(world, stored, doc, !world->holds_back_watch);
    return doc ? 200 : 409;
}

static int carry_out(struct world *world, const struct intent *intent)
{
    struct stored *stored = find(world, intent->kind, intent->subject.name);
    SCOPED(arena) struct arena arena = {0};

    if (intent->type == INTENT_EVENT)
        return 201;
    if (intent->type == INTENT_CREATE ? stored != NULL : !stored)
        return stored ? 409 : 404;
    if (intent->type == INTENT_READ || intent->type == INTENT_TRY_BIND)
        return 200;
    if (intent->type == INTENT_BIND && world_node_of(world, intent->subject.name))
        return 409;

    const char *version = intent->type == INTENT_UPDATE
                              ? doc_string(intent->body, "metadata.resourceVersion")
                              : intent->version;

    if (version && !str_equal(version, doc_string(stored->doc, "metadata.resourceVersion")))
        return 409;
    if (intent->type == INTENT_SET_STATUS) {
        stored->doc = doc_copy_top(&world->arena, stored->doc);
        doc_remove(stored->doc, "status");
    }
    world->writes++;
    world->bindings += intent->type == INTENT_BIND;
    world->evictions += intent->type == INTENT_EVICT;
    text_truncate(&world->last_write, 0);
    text_printf(&world->last_write, "%s %s: ", intent->subject.kind, intent->subject.name);
    json_write(&world->last_write, intent->body);
    if (getenv("ALLOT_SEED"))
        print_message("%lld %s\n", (long long)world->now_ms, world->last_write.bytes);
    if (intent->type == INTENT_PATCH)
        return edit(world, stored, intent);
    if (intent->type == INTENT_DELETE)
        world_delete(world, intent->kind->name, intent->subject.name);
    else
        store(world, intent->kind, intent->subject.name, patch_for(&arena, intent, world->now_ms),
              !world->holds_back_watch);
    return 200;
}

static void answer(struct world *world, struct intent *intent)
{
    int forced = world->interfere ? world->interfere(world, intent) : 0;
    int status = forced <= 0 ? carry_out(world, intent) : 0;
    const struct stored *stored = find(world, intent->kind, intent->subject.name);

    reconciler_finish(world->reconciler, intent,
                      &(struct outcome){forced ? abs(forced) : status, "told to fail",
                                        stored ? stored->doc : NULL});
}

void world_settle(struct world *world)
{
    for (int round = 0;; round++) {
        struct intent *intent = NULL;

        if (round > 100000)
            fail_msg("it never settles; the last write: %s", text_string(&world->last_write));
        for (int step = 0; !reconciler_decide(world->reconciler, 1); step++) {
            if (step > 1000000)
                fail_msg("it never stops deciding");
            if (world->after_decision)
                world->after_decision(world);
        }
        if (!world->after_decision)
            reconciler_report(world->reconciler);
        for (int urgency = 0; !intent && urgency < URGENCY_COUNT; urgency++)
            intent = reconciler_next_intent(world->reconciler, urgency);
        if (!intent)
            return;
        answer(world, intent);
        if (world->crash_after_write && world->writes >= world->crash_after_write) {
            world->crash_after_write = 0;
            world_restart(world);
        }
    }
}

void world_run(struct world *world, int64_t ms)
{
    int64_t end_ms = world->now_ms + ms;

    world_settle(world);
    while (world->now_ms < end_ms) {
        int64_t deadline_ms = reconciler_deadline(world->reconciler);

        world->now_ms = LESSER(GREATER(deadline_ms, world->now_ms + 1), end_ms);
        reconciler_set_time(world->reconciler, world->now_ms);
        world_settle(world);
    }
}

void world_catch_up(struct world *world)
{
    VEC_EACH(stored, &world->objects)
        show_now(world, (struct watch_event){*stored});
}

void world_restart(struct world *world)
{
    struct stored *objects = world->objects.items;

    reconciler_free(world->reconciler);
    start_reconciler(world);
    world->backlog.count = 0;
    for (int i = (int)world->objects.count - 1; i > 0; i--) {
        int other = world_random(world, i + 1);
        struct stored moved = objects[i];

        objects[i] = objects[other];
        objects[other] = moved;
    }
    world_catch_up(world);
}

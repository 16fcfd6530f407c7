#include "reconcile/shards/shards.h"

#include "dialect/kai/names.h"
#include "reconcile/shards/handover.h"
#include "reconcile/shards/state.h"

size_t shards_count(const struct shards *shards)
{
    return shards->all.count - 1;
}

struct shard *shards_at(const struct shards *shards, size_t index)
{
    return shards->all.items[index];
}

struct shard *const *shards_all(const struct shards *shards)
{
    return shards->all.items;
}

bool shard_is_finished(const struct shard *shard)
{
    return !shard->served && !shard->reconciler->chores.in_flight.count &&
           (shard->reconciler->shadow || !shard->reconciler->pools.binding_pods.count);
}

const char *shards_name_of(const struct shards *shards, const char *pool)
{
    const struct served_pool *served = map_get(&shards->partition.pools, str_or(pool, ""));

    return served ? served->shard : NULL;
}

static struct reconciler *reconciler_for(struct shards *shards, const char *pool, bool deciding)
{
    struct reconciler_options options = shards->options;

    options.partition = &shards->partition;
    options.pool = pool;
    options.passive = !deciding;
    options.installs_classes &= !pool;

    struct reconciler *reconciler = reconciler_new(&options);

    reconciler_set_time(reconciler, shards->now_ms);
    return reconciler;
}

static int by_pool(const void *a, const void *b)
{
    return strcmp(str_or((*(struct shard *const *)a)->pool, ""),
                  str_or((*(struct shard *const *)b)->pool, ""));
}

static void serve(struct shards *shards, const char *pool)
{
    SHARD_EACH(shard, shards) {
        if (str_equal(str_or(shard->pool, ""), str_or(pool, ""))) {
            shard->served = true;
            return;
        }
    }

    struct shard *shard = NEW(struct shard);
    bool deciding = !shards->options.passive;

    *shard = (struct shard){xstrdup(pool), reconciler_for(shards, pool, deciding), true, deciding};
    VEC_LAST(&shards->all) = shard;
    VEC_SORT(&shards->all, by_pool);
    VEC_PUSH(&shards->all, NULL);
}

static void shard_free(struct shard *shard)
{
    reconciler_free(shard->reconciler);
    free(shard->pool);
    free(shard);
}

static void partition_release(struct partition *partition)
{
    free(partition->label);
    MAP_EACH(pool, &partition->pools, struct served_pool) {
        free(pool->name);
        free(pool->shard);
        free(pool);
    }
    map_release(&partition->pools);
}

struct shards *shards_new(const struct reconciler_options *options, const char *only)
{
    struct shards *shards = NEW(struct shards);
    struct arena *arena = &shards->arena;

    shards->options = *options;
    shards->options.scheduler_names = arena_strdup(arena, options->scheduler_names);
    shards->options.system_namespace = arena_strdup(arena, options->system_namespace);
    shards->options.image = arena_strdup(arena, options->image);
    shards->only = arena_strdup(arena, only);
    shards->partition.label = xstrdup(NODE_POOL_LABEL);
    shards->registry = reconciler_for(shards, "", false);
    VEC_PUSH(&shards->all, NULL);
    if (!only)
        serve(shards, NULL);
    shards->registry_changed = true;
    return shards;
}

void shards_free(struct shards *shards)
{
    if (!shards)
        return;
    SHARD_EACH(shard, shards)
        shard_free(shard);
    VEC_RELEASE(&shards->all);
    reconciler_free(shards->registry);
    partition_release(&shards->partition);
    arena_release(&shards->arena);
    free(shards);
}

void shards_set_time(struct shards *shards, int64_t now_ms)
{
    shards->now_ms = now_ms;
    SHARD_EACH(shard, shards)
        reconciler_set_time(shard->reconciler, now_ms);
}

static bool concerns_registry(struct shards *shards, const struct kind *kind)
{
    bool concerns = kind_id(kind) == KIND_SETTINGS || kind_id(kind) == KIND_SHARD;

    shards->registry_changed |= concerns;
    return concerns;
}

static void note_version(struct shards *shards, const struct kind *kind, const char *text, bool put)
{
    size_t id = kind_id(kind);
    int64_t version;

    if (id >= KIND_FIRST_OWNER || !str_to_int64(text, &version))
        return;
    shards->seen[id] = GREATER(shards->seen[id], version);
    if (put)
        shards->put[id] = GREATER(shards->put[id], version);
}

void shards_put(struct shards *shards, const struct kind *kind, const struct doc *object)
{
    note_version(shards, kind, doc_string(object, "metadata.resourceVersion"), true);
    if (concerns_registry(shards, kind))
        reconciler_put(shards->registry, kind, object);
    SHARD_EACH(shard, shards)
        reconciler_put(shard->reconciler, kind, object);
}

void shards_remove(struct shards *shards, const struct kind *kind, const struct doc *object)
{
    note_version(shards, kind, doc_string(object, "metadata.resourceVersion"), false);
    if (concerns_registry(shards, kind))
        reconciler_remove(shards->registry, kind, object);
    SHARD_EACH(shard, shards)
        reconciler_remove(shard->reconciler, kind, object);
}

void shards_list_begin(struct shards *shards, const struct kind *kind)
{
    if (concerns_registry(shards, kind))
        reconciler_list_begin(shards->registry, kind);
    SHARD_EACH(shard, shards)
        reconciler_list_begin(shard->reconciler, kind);
}

void shards_list_end(struct shards *shards, const struct kind *kind, bool served,
                     const char *version)
{
    note_version(shards, kind, version, false);
    if (concerns_registry(shards, kind))
        reconciler_list_end(shards->registry, kind, served);
    SHARD_EACH(shard, shards)
        reconciler_list_end(shard->reconciler, kind, served);
}

static struct partition read_partition(const struct reconciler *registry)
{
    struct partition partition = {xstrdup(registry->policy.pool_label)};

    MAP_EACH(entry, &registry->shelves[KIND_SHARD].objects, struct settings_entry) {
        const char *name = settings_shard_pool(entry->doc);

        if (settings_governing_shard(registry, name) != entry)
            continue;

        struct served_pool *pool = NEW(struct served_pool);

        *pool = (struct served_pool){xstrdup(str_or(name, "")), xstrdup(entry->object.name)};
        map_put(&partition.pools, pool->name, pool);
    }
    return partition;
}

static bool serves_all_of(const struct partition *a, const struct partition *b)
{
    MAP_EACH(pool, &b->pools, struct served_pool) {
        if (*pool->name && !map_get(&a->pools, pool->name))
            return false;
    }
    return true;
}

static bool divides_alike(const struct partition *a, const struct partition *b)
{
    return str_equal(a->label, b->label) && serves_all_of(a, b) && serves_all_of(b, a);
}

static bool is_listed(const char *name, const char *names)
{
    AUTO_FREE char *all = str_printf(",%s,", names), *one = str_printf(",%s,", name);

    return strstr(all, one);
}

static void serve_partition(struct shards *shards)
{
    const char *only = shards->only;

    SHARD_EACH(shard, shards)
        shard->served = false;
    if (!only || (is_listed("default", only) &&
                  !map_get(&shards->registry->shelves[KIND_SHARD].objects, "default")))
        serve(shards, NULL);
    MAP_EACH(pool, &shards->partition.pools, struct served_pool) {
        if (!only || is_listed(pool->shard, only))
            serve(shards, str_or(pool->name, NULL));
    }
}

static void drop_finished(struct shards *shards)
{
    size_t kept = 0;

    SHARD_EACH(shard, shards) {
        if (shard->owner || !shard_is_finished(shard))
            shards->all.items[kept++] = shard;
        else
            shard_free(shard);
    }
    shards->all.count = kept;
    VEC_PUSH(&shards->all, NULL);
}

bool shards_regroup(struct shards *shards)
{
    bool changed = false;

    /* One that its owner has given up must not be served again as it is. */
    drop_finished(shards);
    if (shards->registry_changed) {
        struct partition latest = read_partition(shards->registry);
        size_t former_count = shards_count(shards);

        changed |= !divides_alike(&shards->partition, &latest);
        partition_release(&shards->partition);
        shards->partition = latest;
        serve_partition(shards);
        changed |= shards_count(shards) != former_count;
        drop_finished(shards);
    }
    shards->registry_changed = false;
    if (!changed)
        return false;
    SHARD_EACH(shard, shards) {
        pods_touch_all(shard->reconciler);
        tenancy_touch(shard->reconciler);
    }
    return true;
}

void shards_reset(struct shards *shards, struct shard *shard, bool deciding)
{
    reconciler_free(shard->reconciler);
    *shard = (struct shard){shard->pool, reconciler_for(shards, shard->pool, deciding),
                            shard->served, deciding, .owner = shard->owner};
}

bool shards_decide(struct shards *shards, size_t steps)
{
    bool settled = true;

    if (steps)
        shards_hand_over(shards, NULL, 0);
    SHARD_EACH(shard, shards)
        settled &= shard->started && reconciler_decide(shard->reconciler, steps);
    /* Catching up may have brought work from another pool. */
    if (steps && shards_hand_over(shards, NULL, 0))
        return shards_decide(shards, steps);
    return settled;
}

struct intent *shards_next_intent(struct shards *shards, enum urgency urgency)
{
    SHARD_EACH(shard, shards) {
        struct intent *intent =
            shard->started ? reconciler_next_intent(shard->reconciler, urgency) : NULL;

        if (intent)
            return intent;
    }
    return NULL;
}

void shards_finish(struct intent *intent, const struct outcome *outcome)
{
    reconciler_finish(intent->maker, intent, outcome);
}

bool shards_check(struct shards *shards, struct error *err)
{
    SHARD_EACH(shard, shards) {
        if (shard->started && !reconciler_check(shard->reconciler, err))
            return shard->pool ? error_wrap(err, "node pool '%s'", shard->pool) : false;
    }
    return true;
}

static int64_t earliest_ms(const struct shards *shards,
                           int64_t (*time_of)(const struct reconciler *))
{
    int64_t first_ms = NEVER;

    SHARD_EACH(shard, shards)
        first_ms = LESSER(first_ms, time_of(shard->reconciler));
    return first_ms;
}

int64_t shards_deadline(const struct shards *shards)
{
    return earliest_ms(shards, reconciler_deadline);
}

int64_t shards_next_tick(const struct shards *shards)
{
    return earliest_ms(shards, reconciler_next_tick);
}

struct review_context *shards_take_review_context(struct shards *shards)
{
    const struct shard *first = shards_at(shards, 0);

    return first ? reconciler_take_review_context(first->reconciler) : NULL;
}

bool shards_take_runs(struct shards *shards, bool census, struct run_batch *batch)
{
    /* A census that lacked a shard would end its runs. */
    SHARD_EACH(shard, shards) {
        if (census && !runs_can_tell(shard->reconciler))
            return false;
    }
    SHARD_EACH(shard, shards) {
        SCOPED(run_batch) struct run_batch part = {0};

        if (!reconciler_take_runs(shard->reconciler, census, &part))
            continue;
        /* A census is large, so the first part is not copied. */
        if (!batch->records.items) {
            batch->records = part.records;
            part.records = (struct run_batch){0}.records;
        }
        VEC_EACH(record, &part.records)
            VEC_PUSH(&batch->records, *record);
        arena_absorb(&batch->arena, &part.arena);
    }
    batch->census = census;
    return census || batch->records.count;
}

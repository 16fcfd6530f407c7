#include "reconcile/shards/views.h"

#include "reconcile/state.h"

struct queue_view *shards_view_queues(struct shards *shards, struct arena *arena, size_t *count)
{
    struct queue_view *all = NULL;

    *count = 0;
    SHARD_EACH(shard, shards) {
        size_t more;
        struct queue_view *views = view_queues(shard->reconciler, arena, &more);

        all = *count ? arena_join(arena, all, *count, views, more, sizeof(*all)) : views;
        *count += more;
    }
    return all;
}

const struct queue *shards_next_changed_queue(struct shards *shards)
{
    SHARD_EACH(shard, shards) {
        const struct queue *queue = view_next_changed_queue(shard->reconciler);

        if (queue)
            return queue;
    }
    return NULL;
}

struct pod_view shards_view_pod(struct shards *shards, struct arena *arena, const char *namespace,
                                const char *name)
{
    SHARD_EACH(shard, shards) {
        const struct pod_entry *entry =
            store_find(shard->reconciler, kind_at(KIND_POD), namespace, name);

        if (!entry || !entry->managed || !pod_is_elsewhere(shard->reconciler, entry->managed))
            return view_pod(shard->reconciler, arena, namespace, name);
    }
    return (struct pod_view){0};
}

static int by_arrival(const void *a, const void *b)
{
    return COMPARE(((const struct admission_view *)a)->arrival,
                   ((const struct admission_view *)b)->arrival);
}

struct admission_view *shards_view_admissions(struct shards *shards, struct arena *arena,
                                              size_t *count)
{
    struct admission_view *all = NULL;

    *count = 0;
    SHARD_EACH(shard, shards) {
        size_t more;
        struct admission_view *views = view_admissions(shard->reconciler, arena, &more);

        all = *count ? arena_join(arena, all, *count, views, more, sizeof(*all)) : views;
        *count += more;
    }
    if (*count)
        qsort(all, *count, sizeof(*all), by_arrival);
    return all;
}

struct cluster_view shards_view_cluster(const struct shards *shards)
{
    struct cluster_view sum = {0};

    SHARD_EACH(shard, shards)
        cluster_view_add(&sum, shard->reconciler);
    return sum;
}

void shards_audit_configuration(struct shards *shards, struct findings *findings)
{
    SHARD_EACH(shard, shards)
        audit_configuration(shard->reconciler, findings);
}

void shards_audit_work(struct shards *shards, struct findings *findings)
{
    SHARD_EACH(shard, shards)
        audit_work(shard->reconciler, findings);
}

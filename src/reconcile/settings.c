/* The policy, reloaded whenever its ConfigMap or a SchedulingShard changes. */
#include "dialect/kai/names.h"
#include "format/json.h"
#include "reconcile/state.h"

bool settings_concern(const struct reconciler *reconciler, const struct doc *config_map)
{
    return str_equal(doc_string(config_map, "metadata.name"), SETTINGS_NAME) &&
           (!reconciler->system_namespace ||
            str_equal(doc_string(config_map, "metadata.namespace"), reconciler->system_namespace));
}

/* `doc` is NULL for the defaults. */
static void adopt(struct reconciler *reconciler, struct good_settings *good, const struct doc *doc)
{
    bool was_strict = reconciler->policy.strict_kai;
    bool was_sharing = reconciler->policy.gpu_sharing.enabled;
    bool was_restricting = reconciler->policy.restricts_projects;
    uint64_t former_grouping = reconciler->policy.grouping.hash;
    SCOPED(text) struct text former = {0}, latest = {0};

    json_write(&former, good->doc);
    json_write(&latest, doc);
    if (str_equal(former.bytes, latest.bytes))
        return;
    arena_release(&good->arena);
    good->doc = doc_copy(&good->arena, doc);
    reconciler->policy = settings_policy(reconciler->good_config.doc, reconciler->good_kueue.doc,
                                         reconciler->good_shard.doc);
    kueue_touch(reconciler, NULL);
    engine_set_policy(reconciler->engine, &reconciler->policy.engine);
    if (reconciler->policy.engine.paused)
        evictions_stop(reconciler);
    evictions_review(reconciler, NULL);
    if (reconciler->policy.gpu_sharing.enabled != was_sharing)
        pods_touch_all(reconciler);
    if (reconciler->policy.strict_kai != was_strict)
        queues_reread(reconciler);
    if (reconciler->policy.restricts_projects != was_restricting)
        tenancy_touch(reconciler);
    if (reconciler->policy.grouping.hash != former_grouping)
        pods_touch_all(reconciler);
}

/* Warns of the remarks, unless the entry had the same ones before. */
static void keep_remarks_take(struct reconciler *reconciler, struct settings_entry *entry,
                              struct remarks remarks)
{
    bool news = remarks_hash(&remarks) != remarks_hash(&entry->remarks);

    remarks_release(&entry->remarks);
    entry->remarks = remarks;
    VEC_EACH(item, &remarks.list) {
        if (news && item->severity == SEVERITY_WARNING)
            chores_warn(reconciler, &entry->object, "IgnoredSetting", item->message);
    }
    if (news && remarks_error(&remarks)) {
        AUTO_FREE char *message =
            str_printf("%s; the last good settings stay in force", remarks_error(&remarks));

        chores_warn(reconciler, &entry->object, "InvalidSettings", message);
    }
}

static bool update_config_map(struct reconciler *reconciler, struct object *object,
                              const struct doc *doc)
{
    struct remarks remarks = {0};
    const struct doc *config = settings_read_config_map(&reconciler->scratch, doc, &remarks);
    const struct doc *kueue = kueue_config_read(
        &reconciler->scratch, doc_string(doc_get(doc_get(doc, "data"), KUEUE_CONFIG_KEY), ""),
        &remarks);

    if (!remarks_error(&remarks)) {
        adopt(reconciler, &reconciler->good_config, config);
        adopt(reconciler, &reconciler->good_kueue, kueue);
    }
    keep_remarks_take(reconciler, (struct settings_entry *)object, remarks);
    return false;
}

static void release_config_map(struct reconciler *reconciler, struct object *object)
{
    update_config_map(reconciler, object, NULL);
}

const struct keeper config_map_keeper = {sizeof(struct settings_entry), update_config_map,
                                         release_config_map};

static bool draft_status(struct reconciler *reconciler, struct chore *chore, struct intent *intent)
{
    struct settings_entry *entry = CONTAINER_OF(chore, struct settings_entry, status);
    bool governs = entry == settings_governing_shard(reconciler, reconciler->pools.own);
    struct pool_size size = {(int64_t)reconciler->engine->present_nodes.count};

    LIST_EACH(node, &reconciler->engine->present_nodes, struct node, listed)
        size.gpus += node->accounts[METER_GPU].capacity / GPU_UNIT;

    struct doc *status =
        settings_shard_status(&reconciler->scratch, entry->doc, &reconciler->policy,
                              &entry->remarks, governs ? &size : NULL, reconciler->now_ms);

    return status_draft(&entry->memo, intent, &entry->object, status);
}

static bool finish_status(struct reconciler *reconciler, struct chore *chore,
                          const struct intent *intent, const struct outcome *outcome)
{
    (void)reconciler;
    return status_finish(&CONTAINER_OF(chore, struct settings_entry, status)->memo, intent,
                         outcome);
}

static const struct chore_type status_chore = {URGENCY_REPORT, draft_status, finish_status};

static bool is_for_pool(const struct settings_entry *shard, const char *pool)
{
    const char *named = settings_shard_pool(shard->doc);

    return named ? str_equal(named, pool) : !pool;
}

/* A newcomer must not take a pool from the process that serves it by the shard's name. */
static bool precedes(const struct settings_entry *a, const struct settings_entry *b)
{
    if (settings_shard_pool(a->doc) && meta_age(a->doc) != meta_age(b->doc))
        return meta_age(a->doc) < meta_age(b->doc);
    return strcmp(a->object.name, b->object.name) < 0;
}

const struct settings_entry *settings_governing_shard(const struct reconciler *reconciler,
                                                      const char *pool)
{
    const struct settings_entry *first = NULL;

    MAP_EACH(entry, &reconciler->shelves[KIND_SHARD].objects, struct settings_entry) {
        if (!is_for_pool(entry, pool))
            continue;
        if (str_equal(entry->object.name, "default"))
            return entry;
        if (!first || precedes(entry, first))
            first = entry;
    }
    return first;
}

void settings_report_shard(struct reconciler *reconciler)
{
    MAP_EACH(entry, &reconciler->shelves[KIND_SHARD].objects, struct settings_entry) {
        /* The wait bounds the writes if another controller keeps replacing the status. */
        if (!entry->object.elsewhere)
            chore_want_after(reconciler, &entry->status, &status_chore, REPORT_DELAY_MS);
    }
}

static void review_shards(struct reconciler *reconciler)
{
    const char *pool = reconciler->pools.own;
    const struct settings_entry *governing = settings_governing_shard(reconciler, pool);

    if (!governing)
        adopt(reconciler, &reconciler->good_shard, NULL);
    MAP_EACH(entry, &reconciler->shelves[KIND_SHARD].objects, struct settings_entry) {
        struct remarks remarks = {0};

        entry->object.elsewhere = !is_for_pool(entry, pool);
        if (entry->object.elsewhere) {
            chore_cancel(reconciler, &entry->status);
        } else if (governing && entry != governing) {
            remark(&remarks, SEVERITY_ERROR, "shard '%s' already serves %s", governing->object.name,
                   pool_words(&reconciler->scratch, pool));
        } else {
            const struct doc *spec =
                settings_read_shard(&reconciler->scratch, entry->doc, &remarks);

            if (!remarks_error(&remarks))
                adopt(reconciler, &reconciler->good_shard, spec);
        }
        keep_remarks_take(reconciler, entry, remarks);
    }
    settings_report_shard(reconciler);
}

static bool update_shard(struct reconciler *reconciler, struct object *object,
                         const struct doc *doc)
{
    struct settings_entry *entry = (struct settings_entry *)object;

    arena_release(&entry->arena);
    entry->doc = doc_copy(&entry->arena, doc);
    status_observe(&entry->memo, doc);
    review_shards(reconciler);
    return false;
}

static void release_shard(struct reconciler *reconciler, struct object *object)
{
    struct settings_entry *entry = (struct settings_entry *)object;

    chore_cancel(reconciler, &entry->status);
    remarks_release(&entry->remarks);
    arena_release(&entry->arena);
    review_shards(reconciler);
}

const struct keeper shard_keeper = {sizeof(struct settings_entry), update_shard, release_shard};

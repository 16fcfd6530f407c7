#include "dialect/kai/names.h"
#include "dialect/kai/records.h"
#include "dialect/restriction.h"
#include "dialect/runai/project.h"
#include "format/json.h"
#include "reconcile/state.h"

static struct queue_reading read_entry(const struct reconciler *reconciler,
                                       const struct queue_entry *entry)
{
    if (entry->queue->space == SPACE_QUEUE)
        return queue_read(entry->doc, reconciler->policy.strict_kai);
    if (entry->queue->space == SPACE_DEPARTMENT)
        return department_read(entry->doc);

    const struct object *fallback =
        map_get(&reconciler->shelves[KIND_DEPARTMENT].objects, DEFAULT_DEPARTMENT);

    return project_read(entry->doc, fallback && !fallback->elsewhere);
}

/* Of all that it asks of work, beside its amounts. */
static uint64_t rules_hash(const struct queue_entry *entry)
{
    uint64_t hash = hash_string(restriction_hash(entry->doc), entry->reading.parent);

    for (enum work_class class = WORK_TRAINING; class <= WORK_INFERENCE; class ++) {
        hash = hash_number(hash, (uint64_t)project_time_limit_ms(entry->doc, class));
        hash = hash_number(hash, doc_hash(project_node_types(entry->doc, class), NULL));
    }
    return hash_number(hash, entry->reading.spec.unusable);
}

static void apply(struct reconciler *reconciler, struct queue_entry *entry)
{
    remarks_release(&entry->reading.remarks);
    evictions_review(reconciler, entry->queue);
    entry->reading = read_entry(reconciler, entry);

    const char *pool = pool_of(reconciler, entry->doc);

    if (pool_standing(reconciler, pool) == POOL_UNSERVED) {
        remark(&entry->reading.remarks, SEVERITY_ERROR, "it is in %s",
               pool_unserved_words(&reconciler->scratch, pool));
        entry->reading.spec.unusable = true;
    }

    struct restriction restriction = restriction_of(entry->doc);
    uint64_t hash = pool_hash(reconciler, rules_hash(entry), pool);

    if (hash != entry->rules_hash)
        tenancy_touch(reconciler);
    entry->rules_hash = hash;
    entry->restricts = restriction.namespaces || restriction.max_priority;

    const char *parent = STEAL(entry->reading.parent);

    if (entry->object.elsewhere)
        queue_set(reconciler->engine, entry->queue, NULL, NULL);
    else
        queue_set(reconciler->engine, entry->queue, parent, &entry->reading.spec);
}

static void note_coming_or_going(struct reconciler *reconciler, const struct object *object)
{
    tenancy_touch(reconciler);
    if (kind_id(object->kind) == KIND_PROJECT)
        homes_touch(reconciler);
    if (kind_id(object->kind) != KIND_DEPARTMENT || !str_equal(object->name, DEFAULT_DEPARTMENT))
        return;
    MAP_EACH(project, &reconciler->shelves[KIND_PROJECT].objects, struct queue_entry)
        apply(reconciler, project);
}

static void restore_history(struct reconciler *reconciler, struct queue_entry *entry)
{
    const char *text = meta_annotation(entry->doc, HISTORY_ANNOTATION);
    struct error err;

    if (!text || record_read_history(reconciler->engine, entry->queue, text, &err))
        return;
    free(entry->foreign_history);
    entry->foreign_history =
        str_printf("annotation %s cannot be read, and is not replaced until it is removed: %s",
                   HISTORY_ANNOTATION, err.message);
    chores_warn(reconciler, &entry->object, "InvalidHistory", entry->foreign_history);
}

static bool update(struct reconciler *reconciler, struct object *object, const struct doc *doc)
{
    struct queue_entry *entry = (struct queue_entry *)object;
    /* doc_hash would not tell an empty block from none, and they differ in meaning. */
    SCOPED(text) struct text spec = {0};

    json_write(&spec, doc_get(doc, "spec"));

    const char *pool = pool_of(reconciler, doc);
    uint64_t hash = pool_hash(reconciler, hash_string(restriction_hash(doc), spec.bytes), pool);
    bool edited = !entry->queue || hash != entry->spec_hash;
    bool elsewhere = pool_standing(reconciler, pool) == POOL_ELSEWHERE;
    bool came_or_went = !entry->queue || elsewhere != object->elsewhere;

    arena_release(&entry->arena);
    entry->doc = doc_copy(&entry->arena, doc);
    entry->spec_hash = hash;
    if (!entry->queue) {
        entry->queue = queue_hold(reconciler->engine, space_of_kind(object->kind), object->name);
        entry->queue->owner = entry;
    }
    object->elsewhere = elsewhere;
    if (came_or_went && elsewhere) {
        chore_cancel(reconciler, &entry->status);
        chore_cancel(reconciler, &entry->history);
    } else if (came_or_went) {
        restore_history(reconciler, entry);
    }
    if (came_or_went)
        note_coming_or_going(reconciler, object);
    if (!meta_annotation(doc, HISTORY_ANNOTATION))
        free(STEAL(entry->foreign_history));
    if (edited)
        apply(reconciler, entry);
    if (status_observe(&entry->memo, doc))
        list_add(&reconciler->engine->changed_queues, &entry->queue->changed);
    return false;
}

static void release(struct reconciler *reconciler, struct object *object)
{
    struct queue_entry *entry = (struct queue_entry *)object;

    entry->queue->owner = NULL;
    queue_set(reconciler->engine, entry->queue, NULL, NULL);
    queue_drop(reconciler->engine, entry->queue);
    chore_cancel(reconciler, &entry->status);
    chore_cancel(reconciler, &entry->history);
    home_release(reconciler, &entry->home);
    note_coming_or_going(reconciler, object);
    free(entry->foreign_history);
    remarks_release(&entry->reading.remarks);
    arena_release(&entry->arena);
}

const struct keeper queue_keeper = {sizeof(struct queue_entry), update, release};

void queues_reread(struct reconciler *reconciler)
{
    QUEUE_ENTRY_EACH(entry, reconciler)
        apply(reconciler, entry);
}

const struct queue_entry *queues_parent(const struct queue_entry *entry)
{
    return entry->queue->declared_parent ? entry->queue->declared_parent->owner : NULL;
}

int64_t queues_time_limit(const struct queue *queue, enum work_class work_class)
{
    int64_t least_ms = 0;

    for (; queue && queue->space != SPACE_QUEUE; queue = queue->declared_parent) {
        const struct queue_entry *entry = queue->owner;
        int64_t limit_ms = entry ? project_time_limit_ms(entry->doc, work_class) : 0;

        if (limit_ms && (!least_ms || limit_ms < least_ms))
            least_ms = limit_ms;
    }
    return least_ms;
}

struct queue_trouble queues_trouble(const struct reconciler *reconciler, struct arena *arena,
                                    const struct queue *queue)
{
    if (!queue->fault)
        return (struct queue_trouble){0};

    const struct queue_entry *culprit = queue->fault_at->owner;

    if (!culprit || !culprit->object.elsewhere)
        return queue_trouble(arena, queue, culprit ? &culprit->reading : NULL);

    const char *pool = pool_of(reconciler, culprit->doc), *label = pool_label(reconciler);
    struct queue_trouble trouble = queue_trouble(arena, queue, NULL);

    trouble.message =
        arena_printf(arena, "%s in %s: it is in %s, by %s %s", trouble.message,
                     pool_words(arena, reconciler->pools.own), pool_words(arena, pool),
                     pool ? "its label" : "its lack of the label", label);
    return trouble;
}

static void warn_of_news(struct reconciler *reconciler, struct queue_entry *entry)
{
    struct queue_trouble trouble = queues_trouble(reconciler, &reconciler->scratch, entry->queue);
    uint64_t hash = hash_string(remarks_hash(&entry->reading.remarks), trouble.message);

    if (hash == entry->warned_hash)
        return;
    entry->warned_hash = hash;
    if (trouble.reason)
        chores_warn(reconciler, &entry->object, trouble.reason, trouble.message);
    VEC_EACH(item, &entry->reading.remarks.list) {
        if (item->severity == SEVERITY_WARNING)
            chores_warn(reconciler, &entry->object, "IgnoredField", item->message);
    }
}

void queues_warn(struct reconciler *reconciler)
{
    if (reconciler->warned_forest_version == reconciler->engine->forest_version)
        return;
    reconciler->warned_forest_version = reconciler->engine->forest_version;
    VEC_EACH(queue, &reconciler->engine->forest) {
        if ((*queue)->owner && !queue_is_elsewhere(reconciler, *queue))
            warn_of_news(reconciler, (*queue)->owner);
        arena_release(&reconciler->scratch);
    }
}

static bool draft_status(struct reconciler *reconciler, struct chore *chore, struct intent *intent)
{
    struct queue_entry *entry = CONTAINER_OF(chore, struct queue_entry, status);
    struct arena *arena = &reconciler->scratch;
    struct doc *status = queue_status(arena, entry->queue, &entry->reading,
                                      queues_trouble(reconciler, arena, entry->queue),
                                      doc_get(entry->doc, "status"), reconciler->now_ms);

    if (entry->queue->space != SPACE_QUEUE)
        project_put_terms(arena, status, entry->doc);
    if (entry->queue->space == SPACE_PROJECT)
        home_put_status(reconciler, entry, status);
    return status_draft(&entry->memo, intent, &entry->object, status);
}

static bool finish_status(struct reconciler *reconciler, struct chore *chore,
                          const struct intent *intent, const struct outcome *outcome)
{
    (void)reconciler;
    return status_finish(&CONTAINER_OF(chore, struct queue_entry, status)->memo, intent, outcome);
}

static const struct chore_type status_chore = {URGENCY_REPORT, draft_status, finish_status};

static bool draft_history(struct reconciler *reconciler, struct chore *chore, struct intent *intent)
{
    struct queue_entry *entry = CONTAINER_OF(chore, struct queue_entry, history);
    struct arena *arena = &reconciler->scratch;
    struct doc *patch = doc_new(arena, DOC_OBJECT, NULL);
    struct doc *metadata = doc_put_object(arena, patch, "metadata");

    history_note(reconciler->engine, entry->queue);
    history_note(reconciler->engine, entry->queue->lane);

    const char *record = record_write_history(arena, entry->queue);

    if (entry->foreign_history ||
        str_equal(record, meta_annotation(entry->doc, HISTORY_ANNOTATION)))
        return false;
    doc_put_string(arena, metadata, "uid", entry->object.uid);
    doc_put(arena, doc_put_object(arena, metadata, "annotations"), HISTORY_ANNOTATION,
            record ? DOC_STRING : DOC_NULL, record);
    return intent_fill(intent, INTENT_UPDATE, &entry->object, patch);
}

/* One that fails is made good by the next. */
static const struct chore_type history_chore = {URGENCY_REPORT, draft_history};
static const struct chore_type last_history_chore = {URGENCY_DECISION, draft_history};

void queues_store_history(struct reconciler *reconciler, bool urgently)
{
    if (!reconciler->engine->history_kept_ms)
        return;
    QUEUE_ENTRY_EACH(entry, reconciler) {
        if (entry->object.elsewhere)
            continue;
        if (urgently)
            chore_cancel(reconciler, &entry->history);
        chore_want(reconciler, &entry->history, urgently ? &last_history_chore : &history_chore);
    }
}

size_t queues_report(struct reconciler *reconciler)
{
    size_t count = 0;
    struct queue *queue;

    while ((queue = LIST_POP(&reconciler->engine->changed_queues, struct queue, changed))) {
        struct queue_entry *entry = queue->owner;

        if (entry && !entry->object.elsewhere) {
            chore_want(reconciler, &entry->status, &status_chore);
            count++;
        }
    }
    return count;
}

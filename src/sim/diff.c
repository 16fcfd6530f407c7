/* What a change does: who starts, waits or is evicted, compared with a run without it. */
#include "dialect/units.h"
#include "format/table.h"
#include "sim/world.h"

enum side {
    BEFORE,
    AFTER,
    SIDES
};

static const char *const side_names[SIDES] = {"before", "after"};

struct fate {
    int64_t running, waiting, evicted;
    int64_t started_ms; /* when its first pod was bound in this run, or NEVER */
    total gpus;
    const char *message, *cause, *by;
};

struct work {
    const char *key, *namespace, *name, *queue;
    struct fate fates[SIDES];
};

struct comparison {
    struct arena *arena;
    struct map by_key;
    VEC(struct work *) works;
};

static void comparison_release(struct comparison *comparison)
{
    map_release(&comparison->by_key);
    VEC_RELEASE(&comparison->works);
}

static struct fate *fate_of(struct comparison *comparison, enum side side, const char *namespace,
                            const char *name, const struct queue *queue)
{
    struct arena *arena = comparison->arena;
    AUTO_FREE char *key = str_printf("%s/%s", namespace, name);
    struct work *work = map_get(&comparison->by_key, key);

    if (!work) {
        work = ARENA_NEW(arena, struct work, 1);
        *work = (struct work){arena_strdup(arena, key), arena_strdup(arena, namespace),
                              arena_strdup(arena, name),
                              .fates = {{.started_ms = NEVER}, {.started_ms = NEVER}}};
        map_put(&comparison->by_key, work->key, work);
        VEC_PUSH(&comparison->works, work);
    }
    if (queue && !str_equal(queue->name, work->queue))
        work->queue = arena_strdup(arena, queue->name);
    return &work->fates[side];
}

static void add_waiting(struct arena *arena, struct fate *fate, int64_t pods, const char *message)
{
    fate->waiting += pods;
    if (!fate->message)
        fate->message = arena_strdup(arena, message);
}

static void add_run(struct comparison *comparison, enum side side, const struct sim *sim,
                    const struct sim_result *result)
{
    struct arena *arena = comparison->arena;

    for (const struct pod_result *pod = result->pods; pod < result->pods + result->pod_count;
         pod++) {
        struct fate *fate =
            fate_of(comparison, side, pod->pod->namespace, pod->view.workload, pod->view.queue);

        fate->running += pod->pod->phase == SIM_RUNNING;
        fate->gpus += pod->pod->phase == SIM_RUNNING ? pod->view.gpus : 0;
        if (pod->pod->phase == SIM_PENDING)
            add_waiting(arena, fate, 1, pod->view.message);
    }
    for (const struct admission_view *view = result->admissions;
         view < result->admissions + result->admission_count; view++) {
        if (!view->message || view->waiting_pods || str_equal(view->phase, "Finished"))
            continue;

        struct fate *fate =
            fate_of(comparison, side, view->namespace, view->title, view->ticket->workload.queue);

        for (size_t i = 0; i < view->ticket->set_count; i++)
            add_waiting(arena, fate, view->ticket->sets[i].count, view->message);
    }
    VEC_EACH(event, &sim->events) {
        struct fate *fate =
            fate_of(comparison, side, event->namespace, str_or(event->workload, event->pod), NULL);

        if (str_equal(event->type, "bind"))
            fate->started_ms = LESSER(fate->started_ms, event->time_ms);
        if (!str_equal(event->type, "evict"))
            continue;
        fate->evicted++;
        fate->cause = arena_strdup(arena, event->reason);
        fate->by = arena_strdup(arena, event->by);
    }
}

/* The gravest difference, or NULL. */
static const char *change_of(const struct fate *before, const struct fate *after)
{
    if (after->evicted != before->evicted)
        return after->evicted > before->evicted ? "evicted" : "spared";
    if (before->started_ms == NEVER && after->started_ms != NEVER && before->running &&
        after->running <= before->running)
        return "restarts";
    if (after->running > before->running ||
        (before->started_ms == NEVER && after->started_ms != NEVER))
        return "starts";
    if (after->waiting > before->waiting)
        return "waits";
    if (after->running < before->running || after->waiting < before->waiting)
        return "leaves";
    if (after->started_ms != before->started_ms)
        return after->started_ms < before->started_ms ? "earlier" : "later";
    return NULL;
}

static void put_gpus(struct arena *arena, struct doc *parent, const char *key, total gpus)
{
    doc_put(arena, parent, key, DOC_NUMBER, unit_decimal(arena, gpus, GPU_UNIT));
}

static void put_work(struct arena *arena, struct doc *list, const struct work *work,
                     const char *change)
{
    struct doc *entry = doc_put_object(arena, list, NULL);

    doc_put_string(arena, entry, "change", change);
    doc_put_string(arena, entry, "namespace", work->namespace);
    doc_put_string(arena, entry, "workload", work->name);
    doc_put_string(arena, entry, "queue", str_or(work->queue, ""));
    for (enum side side = BEFORE; side < SIDES; side++) {
        const struct fate *fate = &work->fates[side];
        struct doc *part = doc_put_object(arena, entry, side_names[side]);

        doc_put_int(arena, part, "running", fate->running);
        doc_put_int(arena, part, "waiting", fate->waiting);
        doc_put_int(arena, part, "evicted", fate->evicted);
        put_gpus(arena, part, "gpus", fate->gpus);
        if (fate->started_ms != NEVER)
            doc_put(arena, part, "started", DOC_NUMBER,
                    unit_decimal(arena, fate->started_ms, SECOND_MS));
        doc_put_string(arena, part, "reason", fate->cause);
        doc_put_string(arena, part, "by", fate->by);
        doc_put_string(arena, part, "message", fate->message);
    }
}

static void put_queue(struct arena *arena, struct doc *list, const struct queue_view *const *views)
{
    const struct queue_view *either = views[AFTER] ? views[AFTER] : views[BEFORE];
    struct doc *entry = doc_new(arena, DOC_OBJECT, NULL);

    doc_put_string(arena, entry, "name", arena_strdup(arena, either->queue->name));
    doc_put_string(arena, entry, "kind", either->kind);
    for (enum side side = BEFORE; side < SIDES; side++) {
        const struct queue *queue = views[side] ? views[side]->queue : NULL;
        struct doc *part = doc_put_object(arena, entry, side_names[side]);

        put_gpus(arena, part, "allocated", queue ? queue->usage.meters[METER_GPU].allocated : 0);
        put_gpus(arena, part, "fairShare", queue ? queue->share[METER_GPU] : 0);
    }
    if (doc_hash(doc_get(entry, "before"), NULL) != doc_hash(doc_get(entry, "after"), NULL))
        doc_append(list, NULL, entry);
}

static void put_queues(struct arena *arena, struct doc *list, const struct sim_result *before,
                       const struct sim_result *after)
{
    SCOPED(map) struct map unmatched = {0};

    for (struct queue_view *view = before->queues; view < before->queues + before->queue_count;
         view++)
        map_put(&unmatched, view->queue->key, view);
    for (struct queue_view *view = after->queues; view < after->queues + after->queue_count; view++)
        put_queue(arena, list,
                  (const struct queue_view *[]){map_remove(&unmatched, view->queue->key), view});
    for (struct queue_view *view = before->queues; view < before->queues + before->queue_count;
         view++) {
        if (map_get(&unmatched, view->queue->key))
            put_queue(arena, list, (const struct queue_view *[]){view, NULL});
    }
}

static int by_key(const void *a, const void *b)
{
    return strverscmp((*(struct work *const *)a)->key, (*(struct work *const *)b)->key);
}

struct doc *sim_diff(struct arena *arena, struct sim *before, struct sim *after)
{
    SCOPED(sim_result) struct sim_result first = sim_result_of(before);
    SCOPED(sim_result) struct sim_result second = sim_result_of(after);
    SCOPED(comparison) struct comparison comparison = {arena};
    struct doc *diff = doc_new(arena, DOC_OBJECT, NULL);
    struct doc *workloads = doc_put_array(arena, diff, "workloads");

    add_run(&comparison, BEFORE, before, &first);
    add_run(&comparison, AFTER, after, &second);
    VEC_SORT(&comparison.works, by_key);
    VEC_EACH(work, &comparison.works) {
        const char *change = change_of(&(*work)->fates[BEFORE], &(*work)->fates[AFTER]);

        if (change)
            put_work(arena, workloads, *work, change);
    }
    put_queues(arena, doc_put_array(arena, diff, "queues"), &first, &second);
    return diff;
}

static void add_step(struct table *table, const struct doc *entry, const char *key)
{
    const char *before = doc_scalar(doc_get(entry, "before"), key);
    const char *after = doc_scalar(doc_get(entry, "after"), key);

    if (str_equal(before, after))
        table_cell(table, "%s", after);
    else
        table_cell(table, "%s -> %s", before, after);
}

static void add_why(struct table *table, const struct doc *entry)
{
    const char *change = doc_string(entry, "change");
    const struct doc *after = doc_get(entry, "after");
    const char *by = doc_string(after, "by");

    if (str_equal(change, "evicted"))
        table_cell(table, "%s pod%s %s%s%s", doc_scalar(after, "evicted"),
                   plural(doc_int(after, "evicted", 0)), str_or(doc_string(after, "reason"), ""),
                   by ? " for " : "", str_or(by, ""));
    else if (str_equal(change, "earlier") || str_equal(change, "later"))
        table_cell(table, "starts at %s s, not %s s", str_or(doc_scalar(after, "started"), "-"),
                   str_or(doc_scalar(entry, "before.started"), "-"));
    else
        table_cell(table, "%s", str_or(doc_string(after, "message"), ""));
}

void sim_write_diff_table(struct text *out, const struct doc *diff)
{
    SCOPED(table) struct table workloads = {.alignment = "lllrrrl"};
    SCOPED(table) struct table queues = {.alignment = "llrr"};

    table_headings(&workloads, "CHANGE\tWORKLOAD\tQUEUE\tRUNNING\tWAITING\tGPUS\tWHY");
    DOC_EACH(entry, doc_get(diff, "workloads")) {
        table_cell(&workloads, "%s", doc_string(entry, "change"));
        table_cell(&workloads, "%s/%s", doc_string(entry, "namespace"),
                   doc_string(entry, "workload"));
        table_cell(&workloads, "%s", str_or(doc_string(entry, "queue"), "-"));
        add_step(&workloads, entry, "running");
        add_step(&workloads, entry, "waiting");
        add_step(&workloads, entry, "gpus");
        add_why(&workloads, entry);
    }
    if (doc_first(doc_get(diff, "workloads")))
        table_write(out, &workloads);
    else
        text_add(out, "The change starts, delays and evicts nothing.\n");
    table_headings(&queues, "QUEUE\tKIND\tFAIR SHARE\tALLOCATED");
    DOC_EACH(entry, doc_get(diff, "queues")) {
        table_cell(&queues, "%s", doc_string(entry, "name"));
        table_cell(&queues, "%s", doc_string(entry, "kind"));
        add_step(&queues, entry, "fairShare");
        add_step(&queues, entry, "allocated");
    }
    if (!doc_first(doc_get(diff, "queues")))
        return;
    text_add_char(out, '\n');
    table_write(out, &queues);
}

/* The result for a person: the queue tree, the workloads, and why the rest waits. */
#include "dialect/units.h"
#include "format/table.h"
#include "sim/world.h"

enum {
    MOST_WORKLOADS = 60,
    MOST_REASONS = 30,
    MOST_NAMES = 3
};

/* A few names, and how many there are in all. */
struct sample {
    const char *names[MOST_NAMES];
    size_t count;
};

struct workload_row {
    const char *label, *queue;
    int64_t by_phase[SIM_FAILED + 1], started_ms;
    total gpus;
    struct sample nodes;
};

struct reason_row {
    const char *message;
    int64_t pods;
    struct sample workloads;
};

struct rows {
    struct arena *arena;
    struct map seen;
    int64_t unmade_pods;
    VEC(struct workload_row *) workloads;
    VEC(struct reason_row *) reasons;
};

/* The zeroed entry for a key, and whether this call made it. */
static void *entry_for(struct rows *rows, const char *scope, const char *key, size_t size,
                       bool *made)
{
    AUTO_FREE char *both = str_printf("%s\n%s", scope, key);
    void *entry = map_get(&rows->seen, both);

    *made = !entry;
    if (!entry) {
        entry = arena_alloc(rows->arena, size);
        map_put(&rows->seen, arena_strdup(rows->arena, both), entry);
    }
    return entry;
}

static void sample_add(struct rows *rows, struct sample *sample, const char *name)
{
    AUTO_FREE char *scope = str_printf("%p", (void *)sample);
    bool made;

    entry_for(rows, scope, name, 1, &made);
    if (made && sample->count++ < MOST_NAMES)
        sample->names[sample->count - 1] = name;
}

static const char *sample_words(struct arena *arena, const struct sample *sample)
{
    const char *words = "";

    for (size_t i = 0; i < LESSER(sample->count, (size_t)MOST_NAMES); i++)
        words = arena_printf(arena, "%s%s%s", words, i ? ", " : "", sample->names[i]);
    if (sample->count > MOST_NAMES)
        words = arena_printf(arena, "%s and %zu more", words, sample->count - MOST_NAMES);
    return words;
}

static struct workload_row *row_for(struct rows *rows, const char *namespace, const char *name,
                                    const struct queue *queue)
{
    const char *label = arena_printf(rows->arena, "%s/%s", namespace, name);
    bool made;
    struct workload_row *row = entry_for(rows, "workload", label, sizeof(*row), &made);

    if (made) {
        *row = (struct workload_row){label, str_or(queue ? queue->name : NULL, "-"),
                                     .started_ms = NEVER};
        VEC_PUSH(&rows->workloads, row);
    }
    return row;
}

static void add_reason(struct rows *rows, const struct workload_row *row, const char *message,
                       int64_t pods)
{
    bool made;
    struct reason_row *reason = entry_for(rows, "reason", message, sizeof(*reason), &made);

    if (made)
        VEC_PUSH(&rows->reasons, reason);
    reason->message = message;
    reason->pods += pods;
    sample_add(rows, &reason->workloads, row->label);
}

static void add_pod(struct rows *rows, const struct pod_result *result)
{
    const struct sim_object *pod = result->pod;
    struct workload_row *row =
        row_for(rows, pod->namespace, result->view.workload, result->view.queue);

    row->by_phase[pod->phase]++;
    if (pod->node)
        row->started_ms = LESSER(row->started_ms, pod->started_ms);
    if (pod->phase == SIM_RUNNING || pod->phase == SIM_TERMINATING) {
        row->gpus += result->view.gpus;
        sample_add(rows, &row->nodes, pod->node);
    }
    if (result->view.message)
        add_reason(rows, row, result->view.message, 1);
}

/* A job that waits for admission has no pods yet. */
static void add_admission(struct rows *rows, const struct admission_view *view)
{
    struct workload_row *row =
        row_for(rows, view->namespace, view->title, view->ticket->workload.queue);
    int64_t pods = 0;

    for (size_t i = 0; i < view->ticket->set_count; i++)
        pods += view->ticket->sets[i].count;
    row->by_phase[SIM_PENDING] += pods;
    rows->unmade_pods += pods;
    add_reason(rows, row, view->message, pods);
}

static const char *time_words(struct arena *arena, int64_t ms)
{
    SCOPED(text) struct text text = {0};

    if (ms == NEVER)
        return "-";
    duration_add(&text, ms < 0 ? -ms / SECOND_MS * SECOND_MS : ms);
    return arena_printf(arena, "%s%s", text.bytes, ms < 0 ? " ago" : "");
}

static const char *gpus(struct arena *arena, total amount)
{
    return amount == AMOUNT_UNLIMITED ? "-" : unit_number(arena, METER_GPU, amount);
}

static long long holding(const int64_t *by_phase)
{
    return by_phase[SIM_RUNNING] + by_phase[SIM_TERMINATING];
}

static long long done(const int64_t *by_phase)
{
    return by_phase[SIM_SUCCEEDED] + by_phase[SIM_FAILED];
}

static void write_summary(struct text *out, const struct sim *sim, struct sim_result *result)
{
    const struct cluster_view *cluster = &result->cluster;
    const int64_t *count = result->by_phase;

    text_printf(
        out, "At %s: %s of %s in use on %zu node%s. Pods: %lld running, %lld waiting, %lld done.\n",
        time_words(&result->arena, sim->now_ms), gpus(&result->arena, cluster->gpus_used),
        unit_words(&result->arena, METER_GPU, cluster->gpus), cluster->nodes,
        plural((int64_t)cluster->nodes), holding(count), (long long)count[SIM_PENDING],
        done(count));
    if (cluster->gpus_outside)
        text_printf(out, "In use outside any queue: %s.\n",
                    unit_words(&result->arena, METER_GPU, cluster->gpus_outside));
}

static void write_queues(struct text *out, const struct sim *sim, struct sim_result *result)
{
    SCOPED(table) struct table table = {.alignment = "lrrrrrrrl"};
    struct arena *arena = &result->arena;

    table_headings(
        &table, "QUEUE\tGPU QUOTA\tLIMIT\tWEIGHT\tREQUESTED\tFAIR SHARE\tALLOCATED\tGPU-HOURS\t");
    table_cell(&table, "%s", "");
    for (const struct queue_view *view = result->queues;
         view < result->queues + result->queue_count; view++) {
        const struct queue *queue = view->queue;
        const struct allowance *allowance = &view->gpus;
        const struct use *use = &queue->usage.meters[METER_GPU];
        bool borrows = use->allocated > allowance->quota;

        table_cell(&table, "%s", view->label);
        table_cell(&table, "%s", gpus(arena, allowance->quota));
        table_cell(&table, "%s", gpus(arena, allowance->limit));
        table_cell(&table, "%s", unit_decimal(arena, allowance->weight, WEIGHT_UNIT));
        table_cell(&table, "%s", gpus(arena, view->demand.meters[METER_GPU].requested));
        table_cell(&table, "%s", queue->quota ? "-" : gpus(arena, queue->share[METER_GPU]));
        table_cell(&table, "%s", gpus(arena, use->allocated));
        table_cell(&table, "%.1f", sim_gpu_hours(sim, queue));
        if (view->trouble || !borrows)
            table_cell(&table, "%s", view->trouble ? "not usable" : "");
        else
            table_cell(&table, "borrows %s", gpus(arena, use->allocated - allowance->quota));
    }
    text_add_char(out, '\n');
    table_write(out, &table);
}

static void write_omitted(struct text *out, size_t count, size_t shown, const char *what)
{
    if (count > shown)
        text_printf(out, "... and %zu more %s; -o json lists everything\n", count - shown, what);
}

static void write_workloads(struct text *out, const struct rows *rows)
{
    SCOPED(table) struct table table = {.alignment = "llrrrrrl"};

    table_headings(&table, "WORKLOAD\tQUEUE\tRUNNING\tWAITING\tDONE\tGPUS\tSTARTED\tNODES");
    for (size_t i = 0; i < LESSER(rows->workloads.count, (size_t)MOST_WORKLOADS); i++) {
        const struct workload_row *row = rows->workloads.items[i];
        const int64_t *count = row->by_phase;

        table_cell(&table, "%s", row->label);
        table_cell(&table, "%s", row->queue);
        table_cell(&table, "%lld", holding(count));
        table_cell(&table, "%lld", (long long)count[SIM_PENDING]);
        table_cell(&table, "%lld", done(count));
        table_cell(&table, "%s", gpus(rows->arena, row->gpus));
        table_cell(&table, "%s", time_words(rows->arena, row->started_ms));
        table_cell(&table, "%s", sample_words(rows->arena, &row->nodes));
    }
    text_add_char(out, '\n');
    table_write(out, &table);
    write_omitted(out, rows->workloads.count, MOST_WORKLOADS, "workloads");
}

/* One row for the pods that a workload lost at one time to one other. */
static void write_evictions(struct text *out, const struct sim *sim, const struct rows *rows)
{
    SCOPED(table) struct table table = {.alignment = "rlrll"};
    const struct sim_event *events = sim->events.items;
    size_t count = 0;

    table_headings(&table, "AT\tEVICTED\tPODS\tHOW\tFOR");
    for (size_t first = 0, end = 1; first < sim->events.count; first = end++) {
        const struct sim_event *event = &events[first];

        if (!str_equal(event->type, "evict"))
            continue;
        while (end < sim->events.count && events[end].time_ms == event->time_ms &&
               str_equal(events[end].reason, event->reason) &&
               str_equal(events[end].workload, event->workload) &&
               str_equal(events[end].by, event->by))
            end++;
        if (count++ >= MOST_REASONS)
            continue;
        table_cell(&table, "%s", time_words(rows->arena, event->time_ms));
        table_cell(&table, "%s/%s", event->namespace, str_or(event->workload, event->pod));
        table_cell(&table, "%zu", end - first);
        table_cell(&table, "%s", event->reason);
        table_cell(&table, "%s", str_or(event->by, ""));
    }
    if (!count)
        return;
    text_add_char(out, '\n');
    table_write(out, &table);
    write_omitted(out, count, MOST_REASONS, "evictions");
}

static void write_notices(struct text *out, const struct sim *sim, struct arena *arena)
{
    SCOPED(table) struct table table = {.alignment = "rlll"};

    table_headings(&table, "AT\tWORKLOAD\tNOTICE\tMESSAGE");
    for (size_t i = 0; i < LESSER(sim->notices.count, (size_t)MOST_REASONS); i++) {
        const struct sim_notice *notice = &sim->notices.items[i];

        table_cell(&table, "%s", time_words(arena, notice->time_ms));
        table_cell(&table, "%s/%s", notice->namespace, notice->name);
        table_cell(&table, "%s", notice->reason);
        table_cell(&table, "%s", notice->message);
    }
    text_add_char(out, '\n');
    table_write(out, &table);
    write_omitted(out, sim->notices.count, MOST_REASONS, "notices");
}

static void write_reasons(struct text *out, const struct rows *rows)
{
    text_add(out, "\nWHY PODS WAIT\n");
    for (size_t i = 0; i < LESSER(rows->reasons.count, (size_t)MOST_REASONS); i++) {
        const struct reason_row *row = rows->reasons.items[i];

        paragraph_write(out,
                        arena_printf(rows->arena, "%s (%lld pod%s)",
                                     sample_words(rows->arena, &row->workloads),
                                     (long long)row->pods, plural(row->pods)),
                        0);
        paragraph_write(out, row->message, 4);
    }
    write_omitted(out, rows->reasons.count, MOST_REASONS, "reasons");
}

void sim_write_table(struct text *out, struct sim *sim)
{
    SCOPED(sim_result) struct sim_result result = sim_result_of(sim);
    struct rows rows = {.arena = &result.arena};

    for (size_t i = 0; i < result.pod_count; i++)
        add_pod(&rows, &result.pods[i]);
    for (const struct admission_view *view = result.admissions;
         view < result.admissions + result.admission_count; view++) {
        if (!view->waiting_pods && view->message && !str_equal(view->phase, "Finished"))
            add_admission(&rows, view);
    }
    result.by_phase[SIM_PENDING] += rows.unmade_pods;
    write_summary(out, sim, &result);
    if (result.queue_count)
        write_queues(out, sim, &result);
    if (rows.workloads.count)
        write_workloads(out, &rows);
    write_evictions(out, sim, &rows);
    if (sim->notices.count)
        write_notices(out, sim, &result.arena);
    if (rows.reasons.count)
        write_reasons(out, &rows);
    map_release(&rows.seen);
    VEC_RELEASE(&rows.workloads);
    VEC_RELEASE(&rows.reasons);
}

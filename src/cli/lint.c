#include "cli/command.h"
#include "control/feed.h"
#include "control/leftovers.h"
#include "control/log.h"
#include "dialect/kai/queue.h"
#include "dialect/queue_spaces.h"
#include "dialect/units.h"
#include "format/json.h"
#include "format/table.h"
#include "sim/sim.h"

static const char *const severity_names[] = {"note", "warning", "error"};

struct report {
    struct arena arena;
    struct queue_view *queues;
    size_t queue_count;
    struct findings findings;
    int64_t by_severity[ARRAY_LEN(severity_names)];
};

static void report_release(struct report *report)
{
    findings_release(&report->findings);
    arena_release(&report->arena);
}

static void write_queues(struct text *out, struct report *report)
{
    SCOPED(table) struct table table = {.alignment = "lrrrrrrr"};

    table_headings(
        &table,
        "QUEUE\tGPU QUOTA\tGPU LIMIT\tWEIGHT\tCPU QUOTA\tCPU LIMIT\tMEMORY QUOTA\tMEMORY LIMIT");
    for (size_t i = 0; i < report->queue_count; i++) {
        const struct queue *queue = report->queues[i].queue;
        bool known = !queue->spec.unusable;

        if (queue->quota)
            continue;
        if (queue->space == SPACE_QUEUE)
            table_cell(&table, "%s", report->queues[i].label);
        else
            table_cell(&table, "%s (%s)", report->queues[i].label, report->queues[i].kind);
        METER_EACH(meter) {
            table_cell(&table, "%s", known ? queue_quota_words(&report->arena, queue, meter) : "?");
            table_cell(&table, "%s", known ? queue_limit_words(&report->arena, queue, meter) : "?");
            if (meter == METER_GPU)
                table_cell(&table, "%s",
                           known ? queue_weight_words(&report->arena, queue, meter) : "?");
        }
    }
    table_write(out, &table);
    text_add_char(out, '\n');
}

static void write_cohort_trees(struct text *out, const struct report *report)
{
    static const char *const keys[] = {"flavor", "resource", "nominalQuota", "borrowingLimit",
                                       "lendingLimit"};
    SCOPED(table) struct table table = {.alignment = "llllrrr"};

    table_headings(&table, "NAME\tKIND\tFLAVOR\tRESOURCE\tNOMINAL\tMAY BORROW\tMAY LEND");
    for (const struct queue_view *view = report->queues;
         view < report->queues + report->queue_count; view++) {
        const struct doc *first = doc_first(doc_get(view->understood, "quotas")), *quota = first;

        for (bool more = view->understood; more; more = quota && (quota = quota->next)) {
            table_cell(&table, "%s", quota == first ? view->label : "");
            table_cell(&table, "%s", quota == first ? view->kind : "");
            for (size_t i = 0; i < ARRAY_LEN(keys); i++)
                table_cell(&table, "%s",
                           str_or(doc_string(quota, keys[i]), quota && view->parent ? "all" : "-"));
        }
    }
    table_write(out, &table);
    text_add_char(out, '\n');
}

static bool says_the_same(const struct finding *a, const struct finding *b)
{
    return a->severity == b->severity && str_equal(a->kind, b->kind) &&
           str_equal(a->message, b->message);
}

/* Findings that say the same of several objects are shown as one. */
static void write_findings(struct text *out, const struct findings *findings)
{
    const struct finding *end = findings->list.items + findings->list.count;

    for (const struct finding *first = findings->list.items, *next; first < end; first = next) {
        SCOPED(text) struct text heading = {0};
        bool alone = first + 1 == end || !says_the_same(first, first + 1);

        text_printf(&heading, "%s: ", severity_names[first->severity]);
        for (next = first; next < end && says_the_same(first, next); next++) {
            struct finding shown = *next;

            shown.origin = alone || shown.severity != SEVERITY_NOTE ? shown.origin : NULL;
            shown.kind = next == first ? shown.kind : ",";
            finding_add_subject(&heading, &shown);
        }
        paragraph_write(out, heading.bytes, 0);
        paragraph_write(out, first->message, 4);
    }
    text_add_char(out, '\n');
}

static void write_table(struct text *out, struct report *report)
{
    size_t divided = 0;

    for (size_t i = 0; i < report->queue_count; i++)
        divided += !report->queues[i].understood;
    if (divided)
        write_queues(out, report);
    if (divided < report->queue_count)
        write_cohort_trees(out, report);
    if (report->findings.list.count)
        write_findings(out, &report->findings);
    text_printf(out, "%zu queue%s", report->queue_count, plural((int64_t)report->queue_count));
    for (size_t i = ARRAY_LEN(severity_names); i-- > 0;) {
        text_printf(out, ", %lld %s%s", (long long)report->by_severity[i], severity_names[i],
                    plural(report->by_severity[i]));
    }
    text_add_char(out, '\n');
}

static void write_json(struct text *out, struct report *report)
{
    struct arena *arena = &report->arena;
    struct doc root = {.type = DOC_OBJECT};
    struct doc *queues = doc_put_array(arena, &root, "queues");
    struct doc *findings = doc_put_array(arena, &root, "findings");

    for (const struct queue_view *view = report->queues;
         view < report->queues + report->queue_count; view++) {
        struct doc *entry = doc_put_object(arena, queues, NULL);

        doc_put_string(arena, entry, "name", view->queue->name);
        doc_put_string(arena, entry, "parent", str_or(view->parent, ""));
        doc_put_string(arena, entry, "kind", view->kind);
        if (view->understood)
            doc_set(entry, "understood", doc_copy(arena, view->understood));
        else
            queue_put_understood(arena, entry, view->queue);
    }
    VEC_EACH(finding, &report->findings.list) {
        struct doc *entry = doc_put_object(arena, findings, NULL);

        doc_put_string(arena, entry, "severity", severity_names[finding->severity]);
        doc_put_string(arena, entry, "kind", finding->kind);
        doc_put_string(arena, entry, "namespace", str_or(finding->namespace, ""));
        doc_put_string(arena, entry, "name", finding->name);
        doc_put_string(arena, entry, "origin", str_or(finding->origin, ""));
        doc_put_string(arena, entry, "message", finding->message);
    }
    json_write(out, &root);
    text_add_char(out, '\n');
}

/* `only` is the one namespace whose work is looked at, or NULL. */
static int lint(const struct arguments *arguments, struct shards *shards,
                const struct manifests *manifests, const char *only, struct error *err)
{
    SCOPED(report) struct report report = {0};
    SCOPED(findings) struct findings work = {0};
    SCOPED(text) struct text out = {0};

    report.queues = shards_view_queues(shards, &report.arena, &report.queue_count);
    shards_audit_configuration(shards, &report.findings);
    shards_audit_work(shards, &work);
    VEC_EACH(finding, &work.list) {
        if (!only || str_equal(finding->namespace, only))
            findings_add(&report.findings, *finding);
    }
    findings_locate(&report.findings, manifests);
    VEC_EACH(finding, &report.findings.list)
        report.by_severity[finding->severity]++;
    if (arguments_want_json(arguments))
        write_json(&out, &report);
    else
        write_table(&out, &report);
    return print_text(&out, err) && !report.by_severity[SEVERITY_ERROR] ? EXIT_SUCCESS
                                                                        : EXIT_FAILURE;
}

static int lint_files(const struct arguments *arguments, struct error *err)
{
    SCOPED(manifests) struct manifests manifests = {0};

    if (!arguments_load_files(arguments, &manifests, err))
        return EXIT_FAILURE;

    AUTO(sim)
    struct sim *sim =
        sim_new(&manifests, &(struct sim_options){arguments_value(arguments, "scheduler-names"),
                                                  .all_at_once = true});

    return sim_run(sim, err) ? lint(arguments, sim_shards(sim), &manifests, NULL, err)
                             : EXIT_FAILURE;
}

static int lint_cluster(const struct arguments *arguments, struct error *err)
{
    AUTO(kube) struct kube *kube = arguments_open_kube(arguments, err);

    if (!kube)
        return EXIT_FAILURE;

    struct reconciler_options options = {arguments_value(arguments, "scheduler-names"),
                                         arguments_system_namespace(arguments, kube)};
    AUTO(shards) struct shards *shards = shards_new(&options, NULL);
    SCOPED(manifests) struct manifests unread = {0}; /* only for what the reconciler does not see */

    leftovers_find(kube, &unread.skipped);
    shards_set_time(shards, wall_clock_ms());
    if (!feed_load_once(kube, shards, options.system_namespace, err)) {
        leftovers_explain(&unread.skipped, err);
        return EXIT_FAILURE;
    }
    /* Its intents are never sent. */
    shards_decide(shards, SIZE_MAX);
    return lint(arguments, shards, &unread, arguments_value(arguments, "namespace"), err);
}

static int run(const struct arguments *arguments, struct error *err)
{
    return arguments_has(arguments, "filename") ? lint_files(arguments, err)
                                                : lint_cluster(arguments, err);
}

static const struct option option_table[] = {
    FILENAME_OPTION, TABLE_OR_JSON_OPTION, SCHEDULER_NAMES_OPTION, SYSTEM_NAMESPACE_OPTION, {0},
};

const struct command lint_command = {
    .name = "lint",
    .summary = "show how queues and settings are understood, and what is wrong",
    .usage = "[-f FILE|DIR|- ...] [-o table|json]",
    .description = "Shows each queue's amounts as allot understands them, every field that it "
                   "ignores, and work that can never start. It reads the files or, without -f, "
                   "the cluster, and changes nothing. The exit status is 1 if there is an error.",
    .examples = "  allot lint -f queues.yaml\n"
                "  allot lint -f deploy/defaults.yaml -f jobs/ -o json\n"
                "  allot lint --context production\n",
    .options = option_table,
    .for_operator = true,
    .run = run,
};

#include "base/duration.h"
#include "cli/replay.h"
#include "sim/sim.h"

#include <stdio.h>

enum {
    MOST_WARNINGS = 100
};

static void print_warnings(struct sim *sim, const struct manifests *manifests)
{
    struct findings *findings = sim_warnings(sim);
    size_t count = 0;

    shards_audit_work(sim_shards(sim), findings);
    findings_locate(findings, manifests);
    VEC_EACH(finding, &findings->list) {
        SCOPED(text) struct text line = {0}, safe = {0};

        /* The result says as much of work that is merely too large. */
        if (finding->severity == SEVERITY_NOTE || finding->of_size || count++ >= MOST_WARNINGS)
            continue;
        finding_add_subject(&line, finding);
        text_printf(&line, ": %s", finding->message);
        text_add_printable(&safe, line.bytes);
        fprintf(stderr, "allot: warning: %s\n", safe.bytes);
    }
    if (count > MOST_WARNINGS)
        fprintf(stderr, "allot: %zu more warnings; 'allot lint' lists them all\n",
                count - MOST_WARNINGS);
}

/* The first file stands for no change. */
static bool load_both(const struct arguments *arguments, struct manifests *before,
                      struct manifests *after, struct error *err)
{
    const char *namespace = str_or(arguments_value(arguments, "namespace"), "default");
    size_t cursor = 0, count = 0;

    for (const char *path; (path = arguments_next(arguments, "filename", &cursor));) {
        if (!manifests_load(after, path, namespace, err))
            return false;
        if (!count++)
            manifests_copy(before, after);
    }
    return count > 1 ||
           error_set(err, "--diff needs the present state with one -f, and the changes with more");
}

static bool print_diff(const struct arguments *arguments, const struct sim_options *options,
                       struct error *err)
{
    SCOPED(manifests) struct manifests unchanged = {0};
    SCOPED(manifests) struct manifests changed = {0};

    if (!load_both(arguments, &unchanged, &changed, err))
        return false;

    AUTO(sim) struct sim *before = sim_new(&unchanged, options);
    AUTO(sim) struct sim *after = sim_new(&changed, options);
    SCOPED(arena) struct arena arena = {0};
    SCOPED(text) struct text out = {0};

    if (!sim_run(before, err) || !sim_run(after, err))
        return false;
    print_warnings(after, &changed);

    const struct doc *diff = sim_diff(&arena, before, after);

    if (arguments_want_json(arguments))
        return print_document(diff, "json", err);
    sim_write_diff_table(&out, diff);
    return print_text(&out, err);
}

static int run(const struct arguments *arguments, struct error *err)
{
    const char *until = arguments_value(arguments, "until");
    struct sim_options options = {.scheduler_names = arguments_value(arguments, "scheduler-names"),
                                  .until_ms = NEVER,
                                  .check = arguments_has(arguments, "check")};

    if (replay_is_wanted(arguments))
        return replay_command_run(arguments, err);
    if (!arguments_has(arguments, "filename")) {
        error_set(err, "simulate needs manifests; give them with -f");
        return EXIT_USAGE;
    }
    if (until && !duration_parse(until, &options.until_ms, err)) {
        error_wrap(err, "--until");
        return EXIT_USAGE;
    }
    if (arguments_has(arguments, "diff"))
        return print_diff(arguments, &options, err) ? EXIT_SUCCESS : EXIT_FAILURE;

    SCOPED(manifests) struct manifests manifests = {0};

    if (!arguments_load_files(arguments, &manifests, err))
        return EXIT_FAILURE;

    AUTO(sim) struct sim *sim = sim_new(&manifests, &options);
    SCOPED(text) struct text out = {0};

    if (!sim_run(sim, err))
        return EXIT_FAILURE;
    print_warnings(sim, &manifests);
    if (arguments_want_json(arguments))
        sim_write_json(&out, sim);
    else
        sim_write_table(&out, sim);
    return print_text(&out, err) ? EXIT_SUCCESS : EXIT_FAILURE;
}

static const struct option option_table[] = {
    FILENAME_OPTION,
    TABLE_OR_JSON_OPTION,
    {0, "until", "DURATION", "stop at this time, such as 90s or 2h"},
    {0, "diff", NULL, "show only what the later files change, compared with the first alone"},
    {0, "check", NULL, "recount everything after every step (slow)"},
    SCHEDULER_NAMES_OPTION,
    REPLAY_OPTIONS,
    {0},
};

const struct command simulate_command = {
    .name = "simulate",
    .summary = "rehearse manifests in virtual time, with no cluster",
    .usage = "-f FILE|DIR|- ... [--until DURATION] [-o table|json]",
    .description =
        "Runs the scheduler on ordinary manifests, Nodes included, and shows who got what and why "
        "the rest waits. The annotations allot.scheduler/submit-at, allot.scheduler/delete-at and "
        "allot.scheduler/run-time say when an object comes, when it goes and how long its pods "
        "run. Without --until it stops when nothing more can happen. A CSV file of jobs is "
        "replayed as a trace, under each --policy, and the report compares utilisation, waits, "
        "fairness and evictions.",
    .examples = "  allot simulate -f examples/quickstart.yaml\n"
                "  allot simulate -f nodes.yaml -f queues/ -f jobs/ --until 8h -o json\n"
                "  allot simulate -f jobs.csv --nodes 16x8 --policy all --html report.html\n"
                "  allot snapshot | allot simulate -f - -f new-quota.yaml --diff\n",
    .options = option_table,
    .for_operator = true,
    .run = run,
};

#include "base/duration.h"
#include "cli/command.h"
#include "sim/sim.h"

#include <stdio.h>

enum {
    MOST_WARNINGS = 100
};

static void print_warnings(struct sim *sim, const struct manifests *manifests)
{
    struct findings *findings = sim_warnings(sim);
    size_t count = 0;

    audit_work(sim_reconciler(sim), findings);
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

static int run(const struct arguments *arguments, struct error *err)
{
    const char *until = arguments_value(arguments, "until");
    struct sim_options options = {.scheduler_names = arguments_value(arguments, "scheduler-names"),
                                  .until_ms = NEVER,
                                  .check = arguments_has(arguments, "check")};

    if (!arguments_has(arguments, "filename")) {
        error_set(err, "simulate needs manifests; give them with -f");
        return EXIT_USAGE;
    }
    if (until && !duration_parse(until, &options.until_ms, err)) {
        error_wrap(err, "--until");
        return EXIT_USAGE;
    }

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
    {0, "check", NULL, "recount everything after every step (slow)"},
    SCHEDULER_NAMES_OPTION,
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
        "run. Without --until it stops when nothing more can happen.",
    .examples = "  allot simulate -f examples/quickstart.yaml\n"
                "  allot simulate -f nodes.yaml -f queues/ -f jobs/ --until 8h -o json\n"
                "  kubectl get nodes,queues -o yaml | allot simulate -f - -f new-job.yaml\n",
    .options = option_table,
    .for_operator = true,
    .run = run,
};

#include "cli/replay.h"

#include "base/suggestion.h"
#include "sim/replay/report.h"

#include <dirent.h>
#include <errno.h>
#include <stdio.h>
#include <time.h>
#include <unistd.h>

#define CLEAR_LINE "\r\033[K"

enum {
    MOST_POLICIES = 12,
    MOST_WARNINGS = 20,
    NEWS_INTERVAL_MS = 250
};

struct comparison {
    const struct arguments *arguments;
    struct trace trace;
    struct manifests manifests, overlays[MOST_POLICIES];
    struct replay_policy policies[MOST_POLICIES];
    struct replay_result results[MOST_POLICIES];
    size_t count, current;
    struct replay_options options;
    struct arena arena;
    int64_t news_ms; /* when progress is next shown */
    bool news_shown;
};

static void comparison_free(struct comparison *comparison)
{
    for (size_t i = 0; i < MOST_POLICIES; i++) {
        manifests_release(&comparison->overlays[i]);
        replay_result_release(&comparison->results[i]);
    }
    manifests_release(&comparison->manifests);
    trace_release(&comparison->trace);
    arena_release(&comparison->arena);
    free(comparison);
}
DEFINE_AUTO(comparison)

static bool has_ending(const char *path, const char *ending)
{
    const char *dot = strrchr(path, '.');

    return dot && strcasecmp(dot, ending) == 0;
}

static bool is_trace_name(const char *path)
{
    return has_ending(path, ".csv") || has_ending(path, ".tsv");
}

static bool is_manifest_name(const char *path)
{
    return has_ending(path, ".yaml") || has_ending(path, ".yml") || has_ending(path, ".json");
}

/* The trace at `path`, or those of a folder that has no manifests, as an array of paths. */
static struct doc *traces_at(struct arena *arena, const char *path)
{
    struct doc *paths = doc_new(arena, DOC_ARRAY, NULL);
    AUTO_FREE struct dirent **entries = NULL;
    int count = scandir(path, &entries, NULL, alphasort);
    bool has_manifests = false;

    if (count < 0 && is_trace_name(path))
        doc_put_string(arena, paths, NULL, path);
    for (int i = 0; i < count; i++) {
        const char *name = entries[i]->d_name;

        has_manifests |= *name != '.' && is_manifest_name(name);
        if (*name != '.' && is_trace_name(name))
            doc_put_string(
                arena, paths, NULL,
                arena_printf(arena, "%s%s%s", path, str_ends(path, "/") ? "" : "/", name));
        free(entries[i]);
    }
    return has_manifests || !doc_first(paths) ? NULL : paths;
}

bool replay_is_wanted(const struct arguments *arguments)
{
    static const struct option options[] = {REPLAY_OPTIONS, {0}};
    SCOPED(arena) struct arena arena = {0};
    size_t cursor = 0;

    OPTIONS_EACH(option, options) {
        if (arguments_has(arguments, option->name))
            return true;
    }
    for (const char *path; (path = arguments_next(arguments, "filename", &cursor));) {
        if (traces_at(&arena, path))
            return true;
    }
    return false;
}

static bool add_policy(struct comparison *comparison, struct replay_policy policy,
                       struct error *err)
{
    for (size_t i = 0; i < comparison->count; i++) {
        if (str_equal(comparison->policies[i].name, policy.name))
            return true;
    }
    if (comparison->count == MOST_POLICIES)
        return error_set(err, "at most %d policies can be compared", MOST_POLICIES);
    comparison->policies[comparison->count++] = policy;
    return true;
}

static bool choose_policy(struct comparison *comparison, const char *name, struct error *err)
{
    struct suggestion suggestion = {name};
    bool known = false;

    for (const struct replay_policy *policy = replay_policies; policy->name; policy++) {
        bool meant = str_equal(name, policy->name) || str_equal(name, "all");

        if (meant && !add_policy(comparison, *policy, err))
            return false;
        known |= meant;
        suggestion_offer(&suggestion, policy->name);
    }
    if (known)
        return true;
    if (!strpbrk(name, "./") && access(name, F_OK) != 0) {
        error_set(err, "'%.64s' is neither a policy nor a file", name);
        return suggestion_add(&suggestion, err);
    }
    return add_policy(comparison,
                      (struct replay_policy){name, "allot with these manifests given last",
                                             .overlay = &comparison->overlays[comparison->count]},
                      err);
}

static bool choose_policies(struct comparison *comparison, struct error *err)
{
    size_t cursor = 0;

    for (const char *names; (names = arguments_next(comparison->arguments, "policy", &cursor));) {
        for (char *rest = arena_strdup(&comparison->arena, names); rest;) {
            if (!choose_policy(comparison, strsep(&rest, ","), err))
                return error_wrap(err, "--policy");
        }
    }
    return comparison->count || choose_policy(comparison, "allot", err);
}

static bool read_span(const struct arguments *arguments, const char *name, int64_t *ms,
                      struct error *err)
{
    const char *text = arguments_value(arguments, name);

    *ms = NEVER;
    return !text || duration_parse(text, ms, err) || error_wrap(err, "--%s", name);
}

static bool read_options(struct comparison *comparison, struct error *err)
{
    const struct arguments *arguments = comparison->arguments;
    struct replay_options *options = &comparison->options;
    const char *quotas = arguments_value(arguments, "quotas");
    size_t cursor = 0;

    if (arguments_has(arguments, "diff"))
        return error_set(err, "--diff does not take a trace; compare with --policy FILE");
    options->check = arguments_has(arguments, "check");
    options->quotas = str_equal(quotas, "equal")  ? QUOTAS_EQUAL
                      : str_equal(quotas, "none") ? QUOTAS_NONE
                                                  : QUOTAS_BY_GPU_HOURS;
    if (!read_span(arguments, "until", &options->until_ms, err) ||
        !read_span(arguments, "checkpoint", &options->checkpoint_ms, err))
        return false;
    if (!options->checkpoint_ms)
        return error_set(err, "--checkpoint: expected a duration above 0");
    for (const char *spec; (spec = arguments_next(arguments, "nodes", &cursor));) {
        if (!trace_add_node_spec(&comparison->trace, spec, err))
            return error_wrap(err, "--nodes");
    }
    return choose_policies(comparison, err);
}

/* A snapshot's work would never end, and may well be in the trace too. */
static void drop_recorded_work(struct comparison *comparison)
{
    struct manifests *manifests = &comparison->manifests;
    uint32_t kept = 0;

    VEC_EACH(manifest, &manifests->list) {
        size_t id = kind_id((*manifest)->kind);

        if (!(*manifest)->recorded || (id < KIND_WORKLOAD && id != KIND_POD_GROUP))
            manifests->list.items[kept++] = *manifest;
    }
    if (kept < manifests->list.count)
        VEC_PUSH(&comparison->trace.notes, "the trace takes the place of the snapshot's work");
    manifests->list.count = kept;
}

static bool load_files(struct comparison *comparison, struct error *err)
{
    const struct arguments *arguments = comparison->arguments;
    const char *namespace = str_or(arguments_value(arguments, "namespace"), "default");

    VEC_EACH(given, &arguments->given) {
        bool is_file = str_equal(given->option->name, "filename");
        const struct doc *paths = is_file ? traces_at(&comparison->arena, given->value) : NULL;

        if (str_equal(given->option->name, "trace") &&
            !trace_load(&comparison->trace, given->value, err))
            return false;
        if (is_file && !paths &&
            !manifests_load(&comparison->manifests, given->value, namespace, err))
            return false;
        DOC_EACH(path, paths) {
            if (!trace_load(&comparison->trace, path->text, err))
                return false;
        }
    }
    for (size_t i = 0; i < comparison->count; i++) {
        const struct replay_policy *policy = &comparison->policies[i];

        if (policy->overlay && !manifests_load(policy->overlay, policy->name, namespace, err))
            return error_wrap(err, "--policy");
    }
    drop_recorded_work(comparison);
    trace_finish(&comparison->trace);
    return true;
}

static int64_t clock_ms(void)
{
    struct timespec now;

    clock_gettime(CLOCK_MONOTONIC, &now);
    return now.tv_sec * SECOND_MS + now.tv_nsec / 1000000;
}

static void show_progress(void *context, size_t ended, size_t jobs, int64_t now_ms)
{
    struct comparison *comparison = context;
    SCOPED(arena) struct arena arena = {0};

    if (clock_ms() < comparison->news_ms)
        return;
    comparison->news_ms = clock_ms() + NEWS_INTERVAL_MS;
    fprintf(stderr, CLEAR_LINE "policy %zu of %zu: %zu%%, %s of %s jobs ended after %s",
            comparison->current + 1, comparison->count, 100 * ended / jobs,
            report_count(&arena, (double)ended), report_count(&arena, (double)jobs),
            report_span(&arena, now_ms));
    comparison->news_shown = true;
}

static bool run_policies(struct comparison *comparison, struct error *err)
{
    bool ok = true;

    if (isatty(STDERR_FILENO) && !str_equal(getenv("TERM"), "dumb")) {
        comparison->options.progress = show_progress;
        comparison->options.context = comparison;
    }
    for (size_t i = 0; ok && i < comparison->count; i++) {
        comparison->current = i;
        ok = replay_run(&comparison->trace, &comparison->manifests, &comparison->policies[i],
                        &comparison->options, &comparison->results[i], err);
    }
    if (comparison->news_shown)
        fputs(CLEAR_LINE, stderr);
    return ok;
}

static void print_warnings(struct comparison *comparison)
{
    SCOPED(findings) struct findings findings = {0};

    for (size_t i = 0; i < comparison->count; i++) {
        VEC_EACH(warning, &comparison->results[i].warnings.list)
            findings_add(&findings, *warning);
        VEC_EACH(skipped, &comparison->overlays[i].skipped.list)
            findings_add(&findings, *skipped);
    }
    findings_locate(&findings, &comparison->manifests);
    for (size_t i = 0; i < LESSER(findings.list.count, MOST_WARNINGS); i++) {
        SCOPED(text) struct text subject = {0};

        finding_add_subject(&subject, &findings.list.items[i]);
        print_remark(comparison->arguments, "warning: %s: %s", subject.bytes,
                     findings.list.items[i].message);
    }
    if (findings.list.count > MOST_WARNINGS)
        print_remark(comparison->arguments, "%u more warnings",
                     findings.list.count - MOST_WARNINGS);
}

static bool write_file(const char *path, const char *mode, const char *content, struct error *err)
{
    FILE *file = fopen(path, mode);
    bool written = file && fputs(content, file) >= 0;

    return (file && fclose(file) == 0 && written) ||
           error_set(err, "cannot write %s: %s", path, strerror(errno));
}

static bool compare(struct comparison *comparison, struct error *err)
{
    const char *html = arguments_value(comparison->arguments, "html");
    const struct replay_report report = {&comparison->trace, &comparison->options,
                                         comparison->results, comparison->count};
    SCOPED(text) struct text out = {0}, page = {0};

    VEC_EACH(note, &comparison->trace.notes)
        print_remark(comparison->arguments, "warning: %s", *note);
    if (!comparison->trace.jobs.count)
        return error_set(err, "the trace has no jobs");
    /* A bad path should not cost a long run. */
    if ((html && !write_file(html, "ae", "", err)) || !run_policies(comparison, err))
        return false;
    print_warnings(comparison);
    if (arguments_want_json(comparison->arguments))
        replay_write_json(&out, &report);
    else
        replay_write_table(&out, &report);
    if (html)
        replay_write_html(&page, &report);
    return print_text(&out, err) && (!html || write_file(html, "we", text_string(&page), err));
}

int replay_command_run(const struct arguments *arguments, struct error *err)
{
    AUTO(comparison) struct comparison *comparison = NEW(struct comparison);

    comparison->arguments = arguments;
    if (!read_options(comparison, err))
        return EXIT_USAGE;
    if (!load_files(comparison, err))
        return EXIT_FAILURE;
    if (!comparison->trace.files.count) {
        error_set(err, "these options are for a trace; give one with -f jobs.csv");
        return EXIT_USAGE;
    }
    return compare(comparison, err) ? EXIT_SUCCESS : EXIT_FAILURE;
}
